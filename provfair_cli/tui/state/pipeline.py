"""The workspace as the app opens it, and the status of each stage."""

from typing import Literal

from provfair.data.run_file import load
from provfair.pipeline.cache import StageCache
from provfair.pipeline.workspace import Workspace
from provfair_cli.tui.state.plan import EditablePlan

Status = Literal["done", "stale", "waiting", "off", "not needed"]


class Pipeline(Workspace[EditablePlan]):
    @classmethod
    def of_run(cls, path: str) -> "Pipeline":
        """A saved run, with the stages that it holds already done."""
        run = load(path)
        plan = EditablePlan.of_run(path, run)
        stages, cache = plan.stored.active, StageCache(path)
        for stage, following in zip(stages, (*stages[1:], None), strict=True):
            cache = cache.with_result(plan, stage, run.before(following) if following else run)
        return cls(plan, cache)

    def status(self, stage: str) -> Status:
        if stage not in self.plan:
            return "off" if self.plan.applies(stage) else "not needed"
        if stage not in self.cache.results:
            return "waiting"
        return "done" if self.cache.is_current(self.plan, stage) else "stale"
