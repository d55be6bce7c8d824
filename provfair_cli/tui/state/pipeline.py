"""The app's plan with its results so far."""

from dataclasses import dataclass, replace
from typing import Literal

from provfair.core.progress import Progress, silent
from provfair.data.run_file import load
from provfair.data.stages import Stage
from provfair.pipeline.cache import StageCache
from provfair_cli.tui.state.audit import read_audit
from provfair_cli.tui.state.outcome import Before, PlanOutcome
from provfair_cli.tui.state.plan import EditablePlan

Status = Literal["done", "stale", "waiting", "off", "not needed"]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Immutable, so that cancelled work changes nothing.

    Attributes:
        outcome: the latest evaluation, stale or not.
        before: what all lists are compared with: the first plain lists of this data, or an audit's baseline.
    """

    plan: EditablePlan
    cache: StageCache
    outcome: PlanOutcome | None = None
    before: Before | None = None

    @classmethod
    def of(cls, plan: EditablePlan) -> "Pipeline":
        return cls(plan, StageCache(plan.path))

    @classmethod
    def of_run(cls, path: str) -> "Pipeline":
        """A saved run, with the stages that it holds already done."""
        run = load(path)
        plan = EditablePlan.of_run(path, run)
        stages, cache = plan.stored.active, StageCache(path)
        for stage, following in zip(stages, (*stages[1:], None), strict=True):
            cache = cache.with_result(plan, stage, run.before(following) if following else run)
        return cls(plan, cache)

    def following(self, plan: EditablePlan) -> "Pipeline":
        return replace(self, plan=plan)

    def rebased(self) -> "Pipeline":
        """The pipeline in which the next plain lists become those before."""
        return replace(self, cache=self.cache.without("evaluate"), before=None)

    def status(self, stage: str) -> Status:
        if stage not in self.plan:
            return "off" if self.plan.applies(stage) else "not needed"
        if stage not in self.cache.results:
            return "waiting"
        return "done" if self.cache.is_current(self.plan, stage) else "stale"

    @property
    def due(self) -> list[str]:
        return self.cache.due(self.plan)

    def record(self, stage: str) -> Stage | None:
        """What a stage recorded when it last ran. `evaluate` records nothing."""
        if stage not in self.cache.results or stage == "evaluate":
            return None
        run = self.cache.results[stage].run
        return run.stages[0] if stage == "data" and run.stages else run.stage(stage)

    def advanced(self, progress: Progress = silent) -> "Pipeline":
        """The pipeline after the first stage that is due."""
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
        outcome = PlanOutcome.of(plan, run, before, progress)
        return Pipeline(plan, self.cache.with_result(plan, "evaluate", run), outcome, before)

    def completed(self, progress: Progress = silent) -> "Pipeline":
        pipeline = self
        while pipeline.due:
            pipeline = pipeline.advanced(progress)
        return pipeline
