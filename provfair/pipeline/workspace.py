"""A plan with its results so far, which runs and measures only what a change made stale."""

from dataclasses import dataclass, replace
from typing import Generic, Self

from provfair.core.progress import Progress, silent
from provfair.data.stages import Stage
from provfair.pipeline.audit import read_audit
from provfair.pipeline.cache import StageCache
from provfair.pipeline.outcome import Before, Outcome
from provfair.pipeline.plan import PlanType
from provfair.pipeline.stages import Options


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
