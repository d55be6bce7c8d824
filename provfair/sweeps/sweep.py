"""Try many settings, and find what each step towards the target costs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Unpack

from provfair.api.common import (
    AttentionOption,
    Exclude,
    K,
    MinRating,
    TargetOption,
    TestTable,
    Traffic,
    TrainTable,
)
from provfair.api.evaluate import Group, MaxDeltaE, MinLabelled, Require
from provfair.api.inputs import InputReader
from provfair.core.errors import OptionError, ProvfairError
from provfair.core.limits import MAX_TRIALS
from provfair.core.options import Option, checked
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.evaluation.gate import DEFAULT_MIN_LABELLED
from provfair.evaluation.notes import without_examples
from provfair.files.source import Source, as_input
from provfair.io.tables.options import TableArguments, TableOptions, takes_tables
from provfair.pipeline.cache import StageCache
from provfair.pipeline.frontier import NDCG, SCORE_KEPT, context_for
from provfair.runtime.executors import Cluster, Jobs, executor_for
from provfair.sweeps.checkpoints import Checkpoints
from provfair.sweeps.choice import SettingChecker, best_passing, fairness_axis, with_front
from provfair.sweeps.command import CommandWriter
from provfair.sweeps.grid import Grid
from provfair.sweeps.result import Point, Sweep
from provfair.sweeps.rules import SweepRules
from provfair.sweeps.runner import SweepRunner
from provfair.sweeps.trial import SharedOptions
from provfair.sweeps.vary import DEFAULT_STEPS, default_axes, parse_vary

_SPARED_USERS = (
    "The cost ndcg is fitted on validation items, so a fifth of the users are kept for that, and validation "
    "accuracy is measured on the others."
)


@checked
@takes_tables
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
    attention: AttentionOption = None,
    traffic: Traffic = None,
    exclude: Exclude = None,
    against: Annotated[
        str | None,
        Option(
            "The metric that the frontier trades accuracy against. By default delta_e, or provider_gini "
            "when a limit on providers or items varies.",
            metavar="METRIC",
        ),
    ] = None,
    similarity: Annotated[bool, Option("Measure diversity and serendipity too, which is slow.")] = False,
    jobs: Jobs = 1,
    cluster: Cluster = None,
    resume: Annotated[
        bool, Option("Cache finished results, so that an interrupted sweep can resume.")
    ] = True,
    max_delta_e: MaxDeltaE = None,
    require: Require = (),
    min_labelled: MinLabelled = DEFAULT_MIN_LABELLED,
    train: TrainTable = None,
    test: TestTable = None,
    min_rating: MinRating = None,
    command_suffix: str = "",
    progress: Progress = silent,
    **tables: Unpack[TableArguments],
) -> Sweep:
    """Run and measure every combination of settings, and choose the best one that passes the gate.

    The input's pipeline runs again from the first stage that `vary` names, and an untrained run is trained.
    The test split never affects the choice.

    Args:
        source: a run, a run file, or a table of scored candidates.
        vary: the values to try, by STAGE.OPTION. By default, no re-ranking and then `balance` with ten
            tolerances, from the ΔE before re-ranking down to 0.
        max_delta_e: the largest ΔE that passes the gate.
        require: more rules for the gate, such as `"ndcg>=0.98*baseline"` or `"score_kept>=0.99"`.
        command_suffix: text to add to each command of the points' shell pipelines.
        progress: called with the number of trials done. It may raise `CancelledError`.

    The other options are those of `provfair sweep --help`.

    Returns:
        A `Sweep` with a point for each setting, the Pareto `front` and, if there are rules, the `chosen` one.

    Example:
        >>> import provfair
        >>> trained = provfair.train(provfair.synth(users=200, items=150, tastes=3), epochs=3)
        >>> result = provfair.sweep(trained, vary={"rerank.tolerance": [0, 0.02]}, resume=False)
        >>> [point.settings for point in result.points]
        [{'rerank.tolerance': 0.0}, {'rerank.tolerance': 0.02}]
    """
    reader = InputReader(TableOptions(**tables), train, test, min_rating, traffic=traffic, exclude=exclude)
    assert not isinstance(vary, Mapping)  # `checked` has converted a mapping to STAGE.OPTION=VALUE texts
    axes, rules = parse_vary(vary), SweepRules.of(locals(), seeds)
    gate = rules.of_evaluate
    run, path, stored = _open(source, reader)
    gate.require_chosen_groups(run, reader.options.by)
    shared = SharedOptions.of(run, reader, k, target, group, attention, similarity or gate.needs_similarity)
    context = context_for(run, vars(shared))
    all_seeds = range(seed, seed + seeds)
    grid = Grid.of(run, axes or default_axes(1, []), shared, all_seeds)
    grid.check_stages(context)
    if reader.options.providers is not None and any(
        setting.plans[0].before("rerank").active for setting in grid.settings
    ):
        raise OptionError(
            f"{option('providers')} gives a run other groups for re-ranking only, and this sweep "
            "trains. Give it to `provfair prepare`."
        )
    if not shared.on_validation:
        grid.check_without_validation(rules.gate)
    gate.require_rules_can_fail(context.target_shares)
    against = fairness_axis(against, context, grid.limits_providers)
    shared = replace(shared, spares_users=shared.on_validation and grid.fits_on_validation)

    resume &= not grid.reads_embeddings  # the file may have changed since the checkpoints were made
    checkpoints = Checkpoints.for_sweep(run, (axes, shared, all_seeds)) if resume else Checkpoints(None)
    baselines = grid.baselines if gate.baseline_rules else []
    with executor_for(cluster, jobs) as executor:
        runner = SweepRunner(StageCache(grid.start), shared, executor, checkpoints, progress)
        if not axes:  # the default tolerances depend on the ΔE before re-ranking
            runner.run(grid.baselines, to_follow=DEFAULT_STEPS * seeds)
            gap = max(trial.test.metrics["delta_e"] or 0 for trial in runner.trials(grid.baselines))
            grid = Grid.of(run, default_axes(gap, gate.rules), shared, all_seeds)
        runner.run([*baselines, *(plan for setting in grid.settings for plan in setting.plans)])
    checkpoints.discard()

    evaluate = {name: getattr(shared, name) for name in ("k", "by", "credit", "target", "group", "attention")}
    evaluate |= {"max_delta_e": max_delta_e, "min_labelled": min_labelled}
    required, baseline = gate.rules[max_delta_e is not None :], baselines[0] if baselines else None
    writer = CommandWriter(path, stored, grid.start.stages, evaluate, required, baseline, command_suffix)
    objective = NDCG if shared.on_validation else SCORE_KEPT
    points = with_front(_points(grid, runner, writer), against, objective)
    checker = SettingChecker(rules, runner.trials(baselines))
    points = checker.checked(points) if rules.all else points
    chosen = best_passing(points, against, objective)

    read_stages = [stage for stage in run.stages if stage not in stored]
    notes = [without_examples(note) for stage in read_stages for note in stage.notes]
    summary = [line for stage in read_stages for line in stage.summary]
    tried = _summary(grid, seeds, runner.resumed)
    if shared.spares_users:
        notes.append(_SPARED_USERS)
    if rules.all:
        notes += checker.notes_on_choice(chosen) if chosen else checker.notes_on_no_choice(points)
    if checkpoints.unwritable:
        notes.append("The cache folder cannot be written, so an interrupted sweep would start over.")
    named = next((groups for groups in context.attributes if context.group_of(groups)), None)
    return Sweep(
        points,
        objective,
        k=context.k,
        by=context.groups.by,
        credit=context.groups.credit,
        target=context.target.name,
        group=context.group_of(named) if named else None,
        group_by=named.by if named else None,
        seeds=all_seeds,
        rules=rules.all,
        chosen=chosen,
        summary=[*summary, tried],
        brief=[*(line for stage in read_stages for line in stage.brief), tried],
        notes=notes,
        unprotected=checker.verdict(rules.gate, chosen, "choice").unprotected if chosen else (),
        against=against,
        targets={groups.by: aim.name for groups, aim in context.pairs if groups},
        attention=context.attention.text,
        has_traffic=run.traffic is not None,
        test_failures=checker.test_failures(chosen) if chosen else (),
    )


def _open(source: Run | Source, reader: InputReader) -> tuple[Run, str | None, Sequence[Stage]]:
    """The input as a run, its path if a command can read it again, and the stages that it came with."""
    given = source if isinstance(source, Run) else as_input(source)
    (run,) = reader.open([given], [None])[0].values()
    added = sum(table is not None for table in (reader.options.providers, reader.traffic, reader.exclude))
    stored = run.stages[: len(run.stages) - added]
    if isinstance(given, Run):
        return run, None, stored
    return run, given.name if isinstance(given.content, Path) else None, stored if given.is_run else ()


def _points(grid: Grid, runner: SweepRunner, writer: CommandWriter) -> list[Point]:
    points, errors = [], []
    for values, plans in grid.settings:
        point = Point(values, plans[0].stages(), command=writer.command(plans[0]))
        try:
            trials = runner.trials(plans)
            notes = list(dict.fromkeys(note for trial in trials for note in trial.notes))
            points.append(replace(point, trials=trials, notes=notes))
        except ProvfairError as error:
            points.append(replace(point, failure=error.shell_message))
            errors.append(error)
    if len(errors) == len(points):
        raise type(errors[0])(f"No setting could be run. The first: {errors[0].message}")
    return points


def _summary(grid: Grid, seeds: int, resumed: int) -> str:
    each = f" with {seeds} seeds each" if seeds > 1 else ""
    earlier = f" An interrupted sweep had left {count(resumed, 'result')}." if resumed else ""
    return f"Tried {count(len(grid.settings), 'setting')}{each}.{earlier}"
