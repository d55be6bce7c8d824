"""A plan's lists and the lists before them, measured once for everything that shows them."""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Self

from provfair.core.progress import Progress
from provfair.data.run import Run
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.gate import Gate
from provfair.evaluation.result import Result
from provfair.evaluation.systems import AFTER, BEFORE, System
from provfair.pipeline.frontier import context_for, rerank_and_measure
from provfair.pipeline.plan import Plan, PlanType
from provfair.pipeline.stages import STAGES, Options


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
            gate=gate.check([after], before) if gate.rules else None,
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
