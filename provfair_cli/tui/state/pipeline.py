"""The app's plan with its results so far."""

from dataclasses import dataclass, replace
from typing import Literal

from provfair.core.progress import Progress, silent
from provfair.data.run import Run
from provfair.data.run_file import load
from provfair.data.stages import Stage
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.pipeline.cache import StageCache
from provfair.pipeline.stages import STAGES
from provfair_cli.tui.state.plan import EditablePlan

Status = Literal["done", "stale", "waiting", "off", "not needed"]


@dataclass(frozen=True, eq=False)
class PlanOutcome:
    """Lists and their metrics, with the plan that makes them."""

    plan: EditablePlan
    run: Run
    evaluation: Evaluation

    @property
    def result(self) -> Result:
        """The metrics of the final lists."""
        return self.evaluation.results[-1]


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Immutable, so that cancelled work changes nothing. `outcome` is the latest evaluation, stale or not."""

    plan: EditablePlan
    cache: StageCache
    outcome: PlanOutcome | None = None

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
        plan = self.plan
        if self.due[0] != "evaluate":
            return replace(self, cache=self.cache.advanced(plan, progress))
        run = self.cache.output(plan.before("evaluate"))
        evaluation = STAGES["evaluate"](run, progress=progress, **plan["evaluate"])
        cache = self.cache.with_result(plan, "evaluate", run)
        return Pipeline(plan, cache, PlanOutcome(plan, run, evaluation))

    def completed(self, progress: Progress = silent) -> "Pipeline":
        pipeline = self
        while pipeline.due:
            pipeline = pipeline.advanced(progress)
        return pipeline
