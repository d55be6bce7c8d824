"""Try many settings, and find what each step towards the target costs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from provfair.api.common import DEFAULT_K, K, MinRating, TargetOption, TestTable, TrainTable, list_length
from provfair.api.gating import (
    Group,
    MaxDeltaE,
    MinLabelled,
    Require,
)
from provfair.api.inputs import Opener
from provfair.core.errors import ProvfairError
from provfair.core.limits import MAX_TRIALS
from provfair.core.options import Option, checked
from provfair.core.progress import Progress, silent
from provfair.core.text import count
from provfair.data.groups import by_for_run
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.evaluation.gate import DEFAULT_MIN_LABELLED, Gate
from provfair.files.source import Source, as_input
from provfair.io.tables import options as tables
from provfair.io.tables.options import TableOptions
from provfair.runtime.executors import Cluster, Jobs, executor_for
from provfair.sweeps.choice import Judge, best_passing, with_front
from provfair.sweeps.grid import key_of_stages
from provfair.sweeps.journal import Journal
from provfair.sweeps.plan import NO_CHANGE, WALK_STEPS, SweepPlan, walk
from provfair.sweeps.recipe import Recipe
from provfair.sweeps.result import Point, Sweep
from provfair.sweeps.runner import SweepRunner
from provfair.sweeps.trial import NDCG, SCORE_KEPT, Aim, Trial
from provfair.sweeps.vary import parse_vary


@checked
def sweep(
    source: Run | Source,
    *,
    vary: Annotated[
        Sequence[str] | Mapping[str, Any],
        Option(
            "An option of upsample, train or rerank, and the values to try: A,B,C or FIRST:LAST:COUNT. "
            "upsample.strategy=none and rerank.method=none skip a stage.",
            metavar="STAGE.OPTION=VALUES",
        ),
    ] = (),
    seeds: Annotated[int, Option("Train each setting with this many seeds.", low=1, high=MAX_TRIALS)] = 1,
    seed: Annotated[int, Option("The first seed.", low=0, high=2**32 - MAX_TRIALS)] = 0,
    k: K = None,
    target: TargetOption = None,
    group: Group = None,
    similarity: Annotated[bool, Option("Measure diversity and serendipity too, which is slow.")] = False,
    jobs: Jobs = 1,
    cluster: Cluster = None,
    resume: Annotated[
        bool, Option("Keep results in the cache folder until the end, to go on after an interruption.")
    ] = True,
    max_delta_e: MaxDeltaE = None,
    require: Require = (),
    min_labelled: MinLabelled = DEFAULT_MIN_LABELLED,
    train: TrainTable = None,
    test: TestTable = None,
    min_rating: MinRating = None,
    providers: tables.Providers = None,
    attributes: tables.Attributes = None,
    by: tables.By = None,
    unknown: tables.Unknown = (),
    merge: tables.Merge = (),
    list_separator: tables.ListSeparator = None,
    credit: tables.CreditOption = None,
    column: tables.Column = (),
    layout: tables.Layout = None,
    missing_scores: tables.MissingScores = "error",
    sheet: tables.Sheet = (),
    encoding: tables.Encoding = None,
    separator: tables.Separator = None,
    header: tables.Header = "auto",
    decimal: tables.Decimal = None,
    dates: tables.Dates = None,
    command_suffix: str = "",
    progress: Progress = silent,
) -> Sweep:
    """Run and measure every combination of `vary`, or else walk `balance` from no change to the target.

    The input's pipeline runs again from the first stage that `vary` names, and an untrained run is trained.
    With rules, `Sweep.chosen` is the most accurate setting that passes, judged without the test split.
    `command_suffix` ends each command in the points' pipelines. Other options say how to read tables.
    """
    opener = Opener(TableOptions.among(locals()), train, test, min_rating)
    assert not isinstance(vary, Mapping)  # `checked` has spelled one out as STAGE.OPTION=VALUE
    gate = Gate.of(locals())
    axes, rules = parse_vary(vary), gate.rules
    run, path, stored = _open(source, opener)
    gate.require_chosen_groups(run, opener.options.by)
    similarity = similarity or gate.needs_similarity
    aim = _aim(run, opener, k, target, group, similarity)
    context = aim.context(run)
    context.groups.minority(group)
    plan = SweepPlan.of(run, axes or walk(1, []), aim, range(seed, seed + seeds))
    plan.refuse_unanswerable(rules, regrouped=opener.options.providers is not None)
    judge = Judge(gate)
    judge.refuse_idle_rules(context)

    journal = Journal.for_sweep(run, (axes, aim, plan.seeds)) if resume else Journal(None)
    baselines = plan.pipelines(plan.models[0]) if any(rule.factor is not None for rule in rules) else []
    with executor_for(cluster, jobs) as executor:
        runner = SweepRunner(plan.run, aim, executor, journal, progress)
        if not axes:
            unchanged = SweepPlan.of(run, NO_CHANGE, aim, plan.seeds).pipelines(plan.models[0])
            runner.complete(unchanged, to_follow=WALK_STEPS * seeds)
            gap = max(trial.test.metrics["delta_e"] or 0 for trial in _trials(runner, unchanged))
            plan = SweepPlan.of(run, walk(gap, rules), aim, plan.seeds)
        runner.complete([*baselines, *(p for each in plan.settings for p in plan.pipelines(each.stages))])
    journal.discard()

    gate_options = {"max_delta_e": max_delta_e, "require": require, "min_labelled": min_labelled}
    measure = {"k": aim.k, "by": aim.by, "credit": aim.credit, "target": target, "group": group}
    recipe = Recipe(
        path, stored, plan.run.stages, measure | gate_options, next(iter(baselines), None), command_suffix
    )
    objective = NDCG if aim.on_validation else SCORE_KEPT
    points = with_front(_points(plan, runner, recipe), objective)
    if rules:
        judge = replace(judge, baselines=_trials(runner, baselines))
        points = judge.judged(points)
    chosen = best_passing(points, objective)

    readings = [stage for stage in run.stages if stage not in stored]
    notes = [note for stage in readings for note in stage.notes]
    if chosen:
        notes += judge.notes_on(chosen)
    elif rules:
        notes += judge.notes_on_none(points)
    if journal.is_broken:
        notes.append("The cache folder cannot be written, so an interrupted sweep would start over.")
    groups = context.groups
    return Sweep(
        points,
        objective,
        k=context.k,
        by=groups.by,
        credit=groups.credit,
        target=context.target.name,
        group=None if group is None else groups.names[context.watched[0]],
        seeds=plan.seeds,
        rules=rules,
        chosen=chosen,
        summary=[*(line for stage in readings for line in stage.summary), _account(plan, runner)],
        notes=notes,
        unprotected=judge.unprotected(chosen) if chosen else (),
    )


def _open(source: Run | Source, opener: Opener) -> tuple[Run, str | None, Sequence[Stage]]:
    """The input as a run, its path if a command can read it again, and the stages that it came with."""
    given = source if isinstance(source, Run) else as_input(source)
    ((run,),) = (runs.values() for runs in opener.open([given], [None]))
    path = given.name if not isinstance(given, Run) and isinstance(given.content, Path) else None
    if not isinstance(given, Run) and not given.is_run:
        return run, path, ()
    return run, path, run.stages if opener.options.providers is None else run.stages[:-1]


def _aim(run: Run, opener: Opener, k: int | None, target: Any, group: str | None, similarity: bool) -> Aim:
    k = list_length(k, run)
    is_implied = all(stage.options.get("k") in (None, DEFAULT_K) for stage in run.stages) and k == DEFAULT_K
    opener.groups_of(run)  # refuses a --by that the run has no groups for
    by = by_for_run(opener.options.by)
    has_model = run.candidates is None or run.stage("train") is not None
    on_validation = has_model and len(run.validation) > 0
    return Aim(None if is_implied else k, by, opener.options.credit, target, group, similarity, on_validation)


def _trials(runner: SweepRunner, pipelines: Sequence[Sequence[Stage]]) -> list[Trial]:
    """The pipelines' trials, or else the error that stopped the first to fail."""
    trials = []
    for stages in pipelines:
        outcome = runner.outcomes[key_of_stages(stages)]
        if isinstance(outcome, ProvfairError):
            raise outcome
        trials.append(outcome)
    return trials


def _points(plan: SweepPlan, runner: SweepRunner, recipe: Recipe) -> list[Point]:
    points, errors = [], []
    for setting in plan.settings:
        pipelines = plan.pipelines(setting.stages)
        point = Point(setting.values, pipelines[0], command=recipe.command(pipelines[0]))
        try:
            trials = _trials(runner, pipelines)
            notes = list(dict.fromkeys(note for trial in trials for note in trial.notes))
            points.append(replace(point, trials=trials, notes=notes))
        except ProvfairError as error:
            points.append(replace(point, failure=str(error)))
            errors.append(error)
    if len(errors) == len(points):
        raise type(errors[0])(f"No setting could be run. The first: {errors[0].message}")
    return points


def _account(plan: SweepPlan, runner: SweepRunner) -> str:
    seeds = f" with {len(plan.seeds)} seeds each" if len(plan.seeds) > 1 else ""
    resumed = f" An interrupted sweep had left {count(runner.resumed, 'result')}." if runner.resumed else ""
    return f"Tried {count(len(plan.settings), 'setting')}{seeds}.{resumed}"
