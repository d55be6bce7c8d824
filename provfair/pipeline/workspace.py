"""A plan with its cached results, and the measuring of its lists against those before re-ranking."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, NamedTuple, Self

import numpy as np

from provfair.api.common import DEFAULT_K
from provfair.api.evaluate import log_options, open_inputs
from provfair.api.inputs import InputReader
from provfair.core.errors import OptionError
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.data.attention import Attention
from provfair.data.constraints import quotas_of
from provfair.data.ranked import LogOptions, RankGaps
from provfair.data.run import Run, Stage
from provfair.data.slices import RARE_BELOW
from provfair.evaluation.evaluation import Evaluation, verdict_of
from provfair.evaluation.gate import Gate
from provfair.evaluation.result import Measurement, Result
from provfair.evaluation.systems import AFTER, BEFORE, EvaluationContext, System
from provfair.io.tables.options import TableOptions
from provfair.pipeline.plan import STAGES, Options, Plan, PlanType
from provfair.rerankers.running import score_kept

NDCG, SCORE_KEPT = "ndcg", "score_kept"
"""The objectives that fairness is traded against. Score kept is used when there are no held-out items."""

_DIGITS = 12  # sums in another order differ beyond this


class CachedRun(NamedTuple):
    """The run after one stage, and the plan that made it."""

    plan: Plan
    run: Run


@dataclass(frozen=True, eq=False)
class StageCache:
    """Each stage's latest result. It is immutable, so plans can share it and cancelled work cannot harm it.

    Attributes:
        source: what the first stage reads: a run, a path, or None for `synth`.
    """

    source: Run | str | None = None
    results: Mapping[str, CachedRun] = field(default_factory=dict)

    def is_current(self, plan: Plan, stage: str) -> bool:
        return stage in self.results and self.results[stage].plan.key(stage) == plan.key(stage)

    def due(self, plan: Plan) -> list[str]:
        """The stages that have yet to run under this plan, in order."""
        return [stage for stage in plan.active if not self.is_current(plan, stage)]

    def output(self, plan: Plan) -> Run:
        """The result of the plan's last stage, which must have run."""
        run = self.results[plan.active[-1]].run if plan.active else self.source
        assert isinstance(run, Run)
        return run

    def with_result(self, plan: Plan, stage: str, run: Run) -> "StageCache":
        return replace(self, results={**self.results, stage: CachedRun(plan, run)})

    def without(self, stage: str) -> "StageCache":
        return replace(self, results={name: result for name, result in self.results.items() if name != stage})

    def advanced(self, plan: Plan, progress: Progress = silent) -> "StageCache":
        """The cache after running the first stage that is due, which must be one that makes a run."""
        stage = self.due(plan)[0]
        earlier = plan.before(stage)
        source = self.output(earlier) if earlier.active else self.source
        work = partial(STAGES[plan.command(stage)], progress=progress, **plan[stage])
        if isinstance(source, Run) and source.catalog.excluded is not None and stage != "rerank":
            # Only `rerank` takes exclusions, so the stages before it must work as their commands would.
            run = work(replace(source, catalog=source.catalog.excluding(None)))
            return self.with_result(plan, stage, replace(run, catalog=source.catalog))
        return self.with_result(plan, stage, work() if source is None else work(source))

    def run(self, plan: Plan, progress: Progress = silent) -> Run:
        """Run every stage that is due, and return the last result."""
        cache = self
        while cache.due(plan):
            cache = cache.advanced(plan, progress)
        return cache.output(plan)


# Reading a table of lists or a log as `evaluate` does, so that it is read once and measured many times.


def log_of(options: Options, rank_gaps: RankGaps | None = None) -> LogOptions:
    return log_options(options.get("over"), options.get("timezone"), rank_gaps)


def read_audit(plan: Plan, progress: Progress) -> tuple[Run, Run | None]:
    """The lists, and the baseline's if the plan names one."""
    given = plan["data"]
    splits = given.get("train"), given.get("test"), given.get("min_rating")
    log = log_of(given, given.get("rank_gaps"))
    reader = InputReader(
        TableOptions.among(given), *splits, progress=progress, log=log, clicks=given.get("clicks")
    )
    inputs, baseline = open_inputs([plan.path], given.get("baseline"), given.get("compare"), reader)
    if len(inputs) > 1:
        raise OptionError(
            f"{option('compare')} gives {len(inputs)} sets of lists: {sample(name for name, _ in inputs)}. "
            f"The app audits one, against an optional {option('baseline')}. `provfair evaluate` takes more."
        )
    return inputs[0][1], baseline and baseline[1]


class TradeOff(NamedTuple):
    """One set of lists on the plot: lower unfairness, such as ΔE, and a higher objective are better."""

    unfairness: float
    objective: float

    @classmethod
    def of(cls, metrics: Mapping[str, float | None], against: str, objective: str) -> "TradeOff | None":
        gap, value = metrics.get(against), metrics.get(objective)
        return None if gap is None or value is None else cls(round(gap, _DIGITS), round(value, _DIGITS))


def gap_of(run: Run) -> str:
    """The metric that re-ranking closes. The overall gap hides those of slices, unless all are rare."""
    if run.log is None or run.candidates is None:
        return "delta_e"
    is_shown = run.candidates.lengths > 0
    sizes = (np.bincount(run.log.sliced_by(columns, is_shown)[1][is_shown]).max() for columns in run.slices)
    return "slice_delta_e" if max(sizes, default=0) >= RARE_BELOW else "delta_e"


def context_for(run: Run, options: Options, needs_groups: bool = True) -> EvaluationContext:
    """What re-rankings of this run are measured against, given options of `evaluate`."""
    tables = TableOptions(by=options.get("by"), credit=options.get("credit"))
    reader = InputReader(tables, traffic=options.get("traffic"), exclude=options.get("exclude"))
    (run,) = reader.open([run], [None])[0].values()
    attributes = reader.attributes_of(run, required=needs_groups and run.catalog.providers is None)
    targets = run.targets(attributes, options.get("target"))
    k, attention = options.get("k") or DEFAULT_K, Attention.of(options.get("attention"))
    # Ranks only order the candidates of a re-ranking, so gaps between them mean nothing.
    group = options.get("group")
    quotas = quotas_of(options.get("max_per", ()), options.get("max_per_provider"))
    return EvaluationContext(run, attributes, targets, k, group, "close", attention, quotas=quotas)


def rerank_and_measure(
    context: EvaluationContext,
    plan: Plan,
    similarity: bool,
    progress: Progress,
    baseline: System | None = None,
) -> tuple[Run, Result]:
    """Apply the plan's `rerank` stage, if it has one, to the context's run, and measure the lists.

    They are compared with `baseline`, or else with the lists before re-ranking.
    """
    run = context.run
    if "rerank" in plan:
        run = STAGES["rerank"](run, progress=progress, **plan["rerank"])
    system = System(AFTER, replace(context, run=run))
    return run, system.measure(similarity, baseline=baseline or replace(system, name=BEFORE, plain=True))


def with_score_kept(result: Measurement, run: Run) -> dict[str, float | None]:
    """The metrics of a run's lists, with both objectives among them."""
    return {**result.metrics, SCORE_KEPT: score_kept(run.stage("rerank"))}


def pareto_front(points: Sequence[TradeOff | None]) -> set[TradeOff]:
    """The points that no other matches on both axes and beats on one.

    >>> sorted(pareto_front([TradeOff(0.1, 0.5), TradeOff(0.2, 0.4), TradeOff(0.3, 0.6)]))
    [TradeOff(unfairness=0.1, objective=0.5), TradeOff(unfairness=0.3, objective=0.6)]
    """
    front, best = set(), -math.inf
    for point in sorted(filter(None, points), key=lambda point: (point.unfairness, -point.objective)):
        if point.objective > best:
            front.add(point)
            best = point.objective
    return front


class Before(NamedTuple, Generic[PlanType]):
    """Lists to compare with, and the plan that makes them."""

    plan: PlanType
    run: Run


@dataclass(frozen=True, eq=False)
class Outcome(Generic[PlanType]):
    """Lists and their metrics, with the plan that makes them.

    Attributes:
        before: None when there is nothing to compare with, or the lists are themselves those before.
        other_model: the plan of the lists before, if they come from another model than these.
        plain: in that case, the metrics of this model's lists before re-ranking, if it has both.
    """

    plan: PlanType
    evaluation: Evaluation
    after: System
    before: System | None = None
    other_model: PlanType | None = None
    plain: Result | None = None

    def __post_init__(self) -> None:
        """Make the lists now. That can take scoring, and whoever shows them must not wait for it."""
        for system in filter(None, (self.after, self.before)):
            _ = system.lists

    @classmethod
    def of(cls, plan: PlanType, run: Run, before: Before[PlanType] | None, progress: Progress) -> Self:
        other = before.plan if before and before.plan.key("train") != plan.key("train") else None
        earlier = before.run if before and (other or plan.is_audit) else None
        options = plan.measuring_beside(other)
        name = str(plan.path) if plan.is_audit and earlier is None else AFTER
        source = {name: run} if earlier or plan.is_audit else run
        evaluation = STAGES["evaluate"](source, baseline=earlier, progress=progress, **options)

        after = System(name, _context_in(evaluation, run, options))
        unranked = replace(after, name=BEFORE, plain=True) if run.lists is not None else None
        if earlier is None:
            return cls(plan, evaluation, after, unranked)
        baseline = System(BEFORE, _context_in(evaluation, earlier, options))
        plain = unranked.measure(False, baseline) if unranked else None
        return cls(plan, _with_baseline_named(evaluation), after, baseline, other, plain)

    @property
    def run(self) -> Run:
        return self.after.run

    @property
    def result(self) -> Result:
        """The metrics of the final lists."""
        return self.evaluation.results[-1]

    def fits(self, plan: Plan) -> bool:
        """Whether a plan has the same model as these lists, and measures in the same way."""
        is_same_model = plan.key("train") == self.plan.key("train")
        is_same_exposure = plan.exposure_options == self.plan.exposure_options
        return is_same_model and is_same_exposure and plan["evaluate"] == self.plan["evaluate"]

    def with_reranking(self, plan: PlanType, run: Run) -> Self:
        """The outcome for another re-ranking, whose plan `fits`. The lists before are not measured again.

        Diversity and serendipity are slow, so they are measured only if a rule needs them.
        """
        gate, system = Gate.of(plan["evaluate"]), System(AFTER, self._context_of(run))
        before = replace(self.evaluation.results[0], name=BEFORE)
        after = system.measure(gate.needs_similarity, self.before or self.after)
        lacking = {name: why for name, why in after.null_reasons.items() if name in before.null_reasons}
        after = replace(after.beside(before), null_reasons=lacking)
        baseline = self.before if self.other_model else None
        baseline = baseline or replace(system, name=BEFORE, plain=True)
        evaluation = replace(
            self.evaluation,
            results=[before, after],
            has_baseline=True,
            gate=verdict_of(gate, [after], before),
            stages={BEFORE: baseline.run.stages, AFTER: run.stages},
        )
        return replace(self, plan=plan, evaluation=evaluation, after=system, before=baseline)

    def trial(self, plan: Plan, progress: Progress) -> tuple[Run, Result]:
        """Re-rank and measure for a point on a frontier, which needs no gate. The plan must fit."""
        context = self._context_of(self.run.before("rerank"))
        return rerank_and_measure(context, plan, False, progress, self.before or self.after)

    def _context_of(self, run: Run) -> EvaluationContext:
        # Ranks only order the candidates of a re-ranking, so gaps between them mean nothing.
        return _context_in(self.evaluation, run, {**self.plan["evaluate"], "rank_gaps": "close"})


def _context_in(evaluation: Evaluation, run: Run, options: Options) -> EvaluationContext:
    """What a run is measured against in an evaluation that was made with these options."""
    resolved = {**options, "k": evaluation.k, "attention": evaluation.attention}
    return replace(context_for(run, resolved, needs_groups=False), rank_gaps=options.get("rank_gaps"))


def _with_baseline_named(evaluation: Evaluation) -> Evaluation:
    first, *rest = evaluation.results
    stages = {BEFORE if name == first.name else name: steps for name, steps in evaluation.stages.items()}
    return replace(evaluation, results=[replace(first, name=BEFORE), *rest], stages=stages)


@dataclass(frozen=True, eq=False)
class Workspace(Generic[PlanType]):
    """A workspace is immutable, so cancelled work changes nothing. Its plan must end with `evaluate`.

    Attributes:
        outcome: the latest evaluation, stale or not.
        before: what all lists are compared with: the first model's before re-ranking, or an audit's baseline.
    """

    plan: PlanType
    cache: StageCache
    outcome: Outcome[PlanType] | None = None
    before: Before[PlanType] | None = None

    @classmethod
    def of(cls, plan: PlanType) -> Self:
        return cls(plan, StageCache(plan.path))

    def following(self, plan: PlanType) -> Self:
        return replace(self, plan=plan)

    def with_options(self, stage: str, options: Options) -> Self:
        """The workspace with these as all of a stage's options. Nothing runs until `evaluate`."""
        return self.following(self.plan.with_options(stage, options))

    def rebased(self) -> Self:
        """The workspace in which the next model that is measured gives the lists before."""
        return replace(self, cache=self.cache.without("evaluate"), before=None)

    @property
    def due(self) -> list[str]:
        return self.cache.due(self.plan)

    def record(self, stage: str) -> Stage | None:
        """What a stage recorded when it last ran. `evaluate` records nothing."""
        if stage not in self.cache.results or stage == "evaluate":
            return None
        run = self.cache.results[stage].run
        return run.stages[0] if stage == "data" and run.stages else run.stage(stage)

    def advanced(self, progress: Progress = silent) -> Self:
        """The workspace after the first stage that is due."""
        plan, stage = self.plan, self.due[0]
        if stage == "data" and plan.is_audit:
            run, earlier = read_audit(plan, progress)
            cache = self.cache.with_result(plan, stage, run)
            return replace(self, cache=cache, before=Before(plan, earlier) if earlier else None)
        if stage != "evaluate":
            return replace(self, cache=self.cache.advanced(plan, progress))
        run, before = self.cache.output(plan.before("evaluate")), self.before
        if not plan.is_audit and (before is None or before.plan.key("data") != plan.key("data")):
            before = Before(plan.plain, self.cache.output(plan.before("rerank")))
        outcome = Outcome.of(plan, run, before, progress)
        return replace(self, cache=self.cache.with_result(plan, stage, run), outcome=outcome, before=before)

    def evaluate(self, progress: Progress = silent, *, quick: bool = False) -> Self:
        """The workspace after every stage that is due, with the measured lists in `outcome`.

        Args:
            quick: if only the re-ranking changed, measure only the new lists, without diversity and
                serendipity. The stage `evaluate` then stays due, and fills those in when it runs.
        """
        workspace, plan = self, self.plan
        reusable = self.outcome if quick and "rerank" in plan else None
        while workspace.due:
            if workspace.due == ["evaluate"] and reusable and reusable.fits(plan):
                outcome = reusable.with_reranking(plan, workspace.cache.results["rerank"].run)
                return replace(workspace, cache=workspace.cache.without("evaluate"), outcome=outcome)
            workspace = workspace.advanced(progress)
        return workspace
