"""Try many settings, find what each step towards the target costs, and choose the best that passes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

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
from provfair.core.errors import InputError, OptionError, ProvfairError
from provfair.core.limits import MAX_TRIALS
from provfair.core.options import Option, checked, each
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.data.constraints import quotas_of
from provfair.data.run import STAGE_ORDER, Run, Stage
from provfair.data.target import DEFAULT
from provfair.evaluation.gate import DEFAULT_MIN_LABELLED, Gate
from provfair.evaluation.rules import Rule, Verdict
from provfair.evaluation.systems import EvaluationContext, without_examples
from provfair.files.source import Source, as_input
from provfair.io.tables.options import TableArguments, TableOptions, takes_tables
from provfair.metrics.inputs import BASELINE
from provfair.pipeline.plan import Options, Plan, pipeline_command
from provfair.pipeline.workspace import (
    NDCG,
    SCORE_KEPT,
    StageCache,
    TradeOff,
    context_for,
    gap_of,
    pareto_front,
)
from provfair.runtime.executors import Cluster, Jobs, executor_for
from provfair.sweeps.grid import DEFAULT_STEPS, Grid, default_axes, parse_vary
from provfair.sweeps.result import TEST, Point, Sweep, SweepRules, column_of, is_on_test_accuracy
from provfair.sweeps.trial import Checkpoints, SharedOptions, SweepRunner, Trial

Lists = Literal["choice", "test"]

_OF_GROUPS = ("delta_e", "delta_v", "shortfall_e")
_OF_PROVIDERS = ("provider_gini", "top_provider_share")

_BESIDE_LISTS = ("traffic", "exclude")

_SPARED_USERS = (
    "The cost ndcg is fitted on validation items, so a fifth of the users are kept for that, and validation "
    "accuracy is measured on the others."
)


def fairness_axis(asked: str | None, context: EvaluationContext, limits_providers: bool) -> str:
    """The column that the frontier trades the objective against."""
    catalog, has_groups = context.run.catalog, bool(context.groups)
    has_providers = catalog.providers is not None and not context.groups.partial
    of_slices = ("slice_delta_e",) if context.run.slices else ()
    disparities = (*of_slices, *_OF_GROUPS) if has_groups else ()
    known = [*disparities, *(_OF_PROVIDERS if has_providers else ())]
    if asked is None:
        return (
            "provider_gini" if has_providers and (limits_providers or not has_groups) else gap_of(context.run)
        )
    # With one attribute, its columns have no prefix.
    is_alone = len(context.attributes) == 1
    columns = {name: name for name in known} | {
        column_of(groups.by, name): column_of(None if is_alone else groups.by, name)
        for groups in context.attributes
        for name in disparities
    }
    if (column := columns.get("".join(asked.lower().split()))) is None:
        raise OptionError(
            f"{option('against')} takes one of {', '.join(known)} for this input, not {quoted(asked)}. A "
            "disparity may start with an attribute, as in gender.delta_e."
        )
    return column


def with_front(points: Sequence[Point], against: str, objective: str) -> list[Point]:
    """The points, with those on the Pareto front marked."""
    trade_offs = [TradeOff.of(point.metrics, against, objective) for point in points]
    front = pareto_front(trade_offs)
    return [
        replace(point, on_front=trade_off in front)
        for point, trade_off in zip(points, trade_offs, strict=True)
    ]


def best_passing(points: Sequence[Point], against: str, objective: str) -> Point | None:
    """The passing point with the highest objective. A tie goes to the fairest, and then to the first."""

    def rank(point: Point) -> tuple[float, float]:
        trade_off = TradeOff.of(point.metrics, against, objective)
        return (-trade_off.objective, trade_off.unfairness) if trade_off else (math.inf, math.inf)

    return min((point for point in points if point.passed), key=rank, default=None)


@dataclass(frozen=True, eq=False)
class SettingChecker:
    """Applies the rules to each seed of a setting. `baselines` has a trial per seed, if a rule needs them."""

    rules: SweepRules
    baselines: Sequence[Trial]

    def checked(self, points: Sequence[Point]) -> list[Point]:
        """A setting that cannot be checked does not pass. When none can be checked, that is an error."""
        checked, errors = [], []
        # The final lists are what ships, so they too must meet the rules that need no held-out items.
        final_gate = _only(self.rules.of_evaluate, needs_test=False)
        for point in points:
            try:
                failures = [
                    *self._failures(self.rules.gate, point, "choice"),
                    *self._in_columns(point, on_test=False),
                ]
                final = [] if failures else self._failures(final_gate, point, "test")
                notes = [f"In its final lists it {failure}." for failure in final]
            except InputError as error:
                errors.append(error)
                failures, notes = [], [error.shell_message]
            objections = [*(f"It {failure}." for failure in failures), *notes]
            passed = bool(point.trials) and not objections
            checked.append(replace(point, passed=passed, objections=objections, notes=[*notes, *point.notes]))
        if len(errors) == sum(bool(point.trials) for point in points):
            raise errors[0]
        return checked

    def test_failures(self, chosen: Point) -> list[str]:
        """How it fails the rules that name test accuracy. They must not choose, so only it is checked."""
        failures = self._failures(_only(self.rules.final, needs_test=True), chosen, "test")
        return [*failures, *self._in_columns(chosen, on_test=True)]

    def notes_on_no_choice(self, points: Sequence[Point]) -> Iterator[str]:
        """Explain why nothing was chosen, when the final lists' metrics seem to pass."""
        gate = self.rules.of_evaluate
        if self.rules.columns or any(rule.needs_test for rule in gate.rules):
            return
        with suppress(InputError):
            if passing := sum(not self._failures(gate, p, "test") for p in points if p.trials):
                yield (
                    f"The final lists of {count(passing, 'setting')} meet the rules, but the lists that "
                    "they are chosen on, which may hold validation items, do not."
                )

    def notes_on_choice(self, chosen: Point) -> Iterator[str]:
        """Warn if `evaluate` will reject the chosen setting. The test split no longer affects the choice."""
        try:
            for failure in self._failures(self.rules.gate, replace(chosen, trials=chosen.trials[:1]), "test"):
                yield f"On the test split the chosen setting {failure}, so the pipeline's own gate fails."
        except InputError as error:
            yield f"The pipeline's own gate will not run. {error.shell_message}"

    def verdict(self, gate: Gate, point: Point, lists: Lists, seed_index: int = 0) -> Verdict:
        baseline = None
        if self.baselines:
            baseline = replace(getattr(self.baselines[seed_index], lists), name="the baseline")
        return gate.check([getattr(point.trials[seed_index], lists)], baseline)

    def _failures(self, gate: Gate, point: Point, lists: Lists) -> list[str]:
        verdicts = (self.verdict(gate, point, lists, index) for index in range(len(point.trials)))
        failed = (check for verdict in verdicts for check in verdict.checks if not check.passed)
        failures = [f"fails {check.text} with {check.value:.6g}" for check in failed]
        in_slices = (
            getattr(trial, lists).failed_slices.get(rule.text)
            for trial in point.trials
            for rule in gate.rules
        )
        return list(dict.fromkeys(failures or filter(None, in_slices)))

    def _in_columns(self, point: Point, on_test: bool) -> Iterator[str]:
        """The rules on columns that it fails. The baseline keeps all of its score, so it stands for 1."""
        seeds = [replace(point, trials=[trial]).columns for trial in point.trials]
        rules = [rule for rule in self.rules.columns if is_on_test_accuracy(rule) == on_test]
        for rule in rules if seeds else ():
            for columns in seeds if rule.metric in seeds[0] else [point.columns]:
                if (value := columns.get(rule.metric)) is None:
                    raise InputError(
                        f"Cannot check {rule.text}: {rule.metric} is not measured in this sweep."
                    )
                if not rule.holds(value, rule.constant + (rule.factor or 0)):
                    yield f"fails {rule.text} with {value:.6g}"
                    break


def _only(gate: Gate, needs_test: bool) -> Gate:
    return replace(gate, rules=[rule for rule in gate.rules if rule.needs_test == needs_test])


@dataclass(frozen=True)
class CommandWriter:
    """Writes a setting as a shell pipeline.

    Attributes:
        path: the input, if it is a file.
        stored: the stages in that file.
        shared: the stages that all settings start from, whether stored or from reading the input.
        evaluate: the options of the closing `evaluate`, but for `require`.
        rules: the rules to give to `require`.
        baseline: the plan of the baseline's lists, if a rule needs them.
        suffix: added to every command.
    """

    path: str | None
    stored: Sequence[Stage]
    shared: Sequence[Stage]
    evaluate: Options
    rules: Sequence[Rule]
    baseline: Plan | None
    suffix: str

    def command(self, plan: Plan) -> str:
        stages = plan.stages()
        # A re-ranked run carries its lists before re-ranking, which `evaluate` takes as the baseline.
        carries_baseline = "rerank" in plan and (
            self.baseline is None or plan.key("train") == self.baseline.key()
        )
        # Metrics such as rbo were measured against those, and no other baseline can stand in for them.
        rules = [rule for rule in self.rules if carries_baseline or BASELINE not in rule.definition.needs]
        evaluate = {**self.evaluate, "require": [rule.text.removeprefix(TEST) for rule in rules]}
        if "rerank" in plan and plan["rerank"].get("target"):  # the sweep did not measure against this target
            evaluate["target"] = evaluate["target"] or DEFAULT
        if self.baseline is None or carries_baseline:
            return self._pipeline([*stages, Stage("evaluate", evaluate)])
        # Any other baseline gets the traffic and the exclusions from `evaluate`.
        for stage in self.shared:
            if stage.name in _BESIDE_LISTS and stage not in self.stored:
                evaluate |= stage.options
        if not self.baseline.active and self._starts_from_file([]):
            return self._pipeline([*stages, Stage("evaluate", {**evaluate, "baseline": self.path})])
        plain = replace(self, shared=[stage for stage in self.shared if stage.name != "exclude"])
        baseline = plain._pipeline(self.baseline.stages())
        return f"{self._pipeline([*stages, Stage('evaluate', evaluate)])} --baseline <({baseline})"

    def _pipeline(self, stages: Sequence[Stage]) -> str:
        if self._starts_from_file(stages):
            read_stages = [stage for stage in self.shared if stage not in self.stored]
            return pipeline_command([*read_stages, *stages], self.path, self.suffix)
        return pipeline_command([*self.shared, *stages], None, self.suffix)

    def _starts_from_file(self, stages: Sequence[Stage]) -> bool:
        """No command removes a stage from a run, so a setting that skips a stored one starts from scratch."""
        skipped = (stage for stage in self.stored if stage not in self.shared and not stage.is_reading)
        dropped = [STAGE_ORDER.index(stage.name) for stage in skipped]
        redone = [STAGE_ORDER.index(stage.name) for stage in stages if stage.name in STAGE_ORDER]
        end = len(STAGE_ORDER)
        return self.path is not None and min(redone, default=end) <= min(dropped, default=end)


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
            "The metric that the frontier trades accuracy against. By default delta_e, slice_delta_e with "
            "slices, or provider_gini when a limit on providers or items varies.",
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

    The other options are those of `provfair sweep --help-all`.

    Returns:
        A `Sweep` with a point for each setting, the Pareto `front` and, if there are rules, the `chosen` one.

    Example:
        >>> import provfair
        >>> trained = provfair.train(provfair.synth(users=200, items=150, tastes=3), epochs=3)
        >>> result = provfair.sweep(trained, vary={"rerank.tolerance": [0, 0.02]}, resume=False)
        >>> [point.settings for point in result.points]
        [{'rerank.tolerance': 0.0}, {'rerank.tolerance': 0.02}]
    """
    assert not isinstance(vary, Mapping)  # `checked` has converted a mapping to STAGE.OPTION=VALUE texts
    axes, rules = parse_vary(vary), SweepRules.of(locals(), seeds)
    quotas = quotas_of([text for value in axes.get(("rerank", "max-per"), ()) for text in each(value)])
    options = TableOptions(**tables, class_columns=tuple(quota.by for quota in quotas))
    reader = InputReader(options, train, test, min_rating, traffic=traffic, exclude=exclude)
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
    shared = replace(
        shared,
        spares_users=shared.on_validation and grid.fits_on_validation,
        gate=gate if run.slices else Gate(),
    )

    resume &= not grid.reads_embeddings  # the file may have changed since the checkpoints were made
    checkpoints = Checkpoints.for_sweep(run, (axes, shared, all_seeds)) if resume else Checkpoints(None)
    baselines = grid.baselines if gate.baseline_rules else []
    with executor_for(cluster, jobs) as executor:
        runner = SweepRunner(StageCache(grid.start), shared, executor, checkpoints, progress)
        if not axes:  # the default tolerances depend on the ΔE before re-ranking
            runner.run(grid.baselines, to_follow=DEFAULT_STEPS * seeds)
            gap = max(trial.test.metrics[gap_of(run)] or 0 for trial in runner.trials(grid.baselines))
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
        target=context.target.title,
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
        targets={groups.by: aim.title for groups, aim in context.pairs if groups},
        attention=context.attention.text,
        has_traffic=run.traffic is not None,
        test_failures=checker.test_failures(chosen) if chosen else (),
    )


def _open(source: Run | Source, reader: InputReader) -> tuple[Run, str | None, Sequence[Stage]]:
    """The input as a run, its path if a command can read it again, and the stages that it came with."""
    given = source if isinstance(source, Run) else as_input(source)
    (run,) = reader.open([given], [None])[0].values()
    stored = run.stages[: len(run.stages) - reader.n_stages]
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
