"""Running a plan's stages, without repeating those whose result is still current."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from provfair.core.progress import Progress, silent
from provfair.data.run import Run
from provfair.pipeline.plan import Plan
from provfair.pipeline.stages import STAGES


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
