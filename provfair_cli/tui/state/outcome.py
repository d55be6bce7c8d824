"""The lists on screen and the lists before them, measured once for every view."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from provfair.core.progress import Progress
from provfair.data.run import Run
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.systems import AFTER, BEFORE, System
from provfair.explanations.steps import Steps
from provfair.pipeline.frontier import context_for
from provfair.pipeline.stages import STAGES, Options
from provfair_cli.tui.state.plan import EditablePlan


class Before(NamedTuple):
    """Lists to compare with, and the plan that makes them."""

    plan: EditablePlan
    run: Run


@dataclass(frozen=True, eq=False)
class PlanOutcome:
    """Lists and their metrics, with the plan that makes them.

    Attributes:
        before: None when there is nothing to compare with, or the lists are themselves those before.
        other_model: the plan of the lists before, if they come from another model than these.
        plain: in that case, the metrics of this model's own lists, if they were re-ranked.
    """

    plan: EditablePlan
    evaluation: Evaluation
    after: System
    before: System | None = None
    other_model: EditablePlan | None = None
    plain: Result | None = None

    @classmethod
    def of(cls, plan: EditablePlan, run: Run, before: Before | None, progress: Progress) -> "PlanOutcome":
        other = before.plan if before and before.plan.key("train") != plan.key("train") else None
        earlier = before.run if before and (other or plan.is_audit) else None
        options = plan.measuring_beside(other)
        name = str(plan.path) if plan.is_audit and earlier is None else AFTER
        source = {name: run} if earlier or plan.is_audit else run
        evaluation = STAGES["evaluate"](source, baseline=earlier, progress=progress, **options)

        after = System(name, context_of(run, options, evaluation))
        own = replace(after, name=BEFORE, plain=True) if run.lists is not None else None
        if earlier is None:
            return cls(plan, evaluation, after, own).loaded()
        theirs = System(BEFORE, context_of(earlier, options, evaluation))
        plain = own.measure(False, theirs) if own else None
        return cls(plan, _with_baseline_named(evaluation), after, theirs, other, plain).loaded()

    @property
    def run(self) -> Run:
        return self.after.run

    @property
    def result(self) -> Result:
        """The metrics of the final lists."""
        return self.evaluation.results[-1]

    def loaded(self) -> "PlanOutcome":
        """Itself, with its lists made. That can take scoring, which must not happen while drawing."""
        for system in filter(None, (self.after, self.before)):
            _ = system.lists
        return self

    @cached_property
    def steps(self) -> tuple[Steps, Steps | None]:
        """What `explain` works from: the lists on screen, and those before."""
        steps = Steps.of(self.after)
        if self.before is None:
            return steps, None
        return steps, steps.before_reranking(BEFORE) if self.before.plain else Steps.of(self.before)


def context_of(run: Run, options: Options, evaluation: Evaluation) -> EvaluationContext:
    """What a run is measured against in this evaluation, which was made with these options."""
    resolved = {**options, "k": evaluation.k, "attention": evaluation.attention}
    return replace(context_for(run, resolved, needs_groups=False), rank_gaps=options.get("rank_gaps"))


def _with_baseline_named(evaluation: Evaluation) -> Evaluation:
    first, *rest = evaluation.results
    stages = {BEFORE if name == first.name else name: own for name, own in evaluation.stages.items()}
    return replace(evaluation, results=[replace(first, name=BEFORE), *rest], stages=stages)
