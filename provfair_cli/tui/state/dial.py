"""A dial moves one option of `rerank`. It gives the plan at each stop, and the workspace runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from provfair.core.progress import Progress, silent
from provfair.data.run import Run
from provfair.evaluation.result import Result
from provfair.pipeline.frontier import NDCG, SCORE_KEPT, with_score_kept
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.pipeline import Pipeline
from provfair_cli.tui.state.plan import EditablePlan


class Group(NamedTuple):
    by: str
    name: str

    def figures_in(self, result: Result) -> dict[str, float | None]:
        return dict(result.by_attribute()[self.by].groups[self.name])


class DialPoint(NamedTuple):
    """Some lists: where they are on the dial, their NDCG or score kept, and the dial's metric of fairness."""

    position: float
    objective: float
    fairness: float | None


@dataclass(frozen=True, eq=False)
class Dial(ABC):
    """The options of `evaluate` do not move with a dial, so neither do the target and the gate."""

    metric: ClassVar[str]
    """The metric of fairness that the dial improves."""
    quantity: ClassVar[str]

    outcome: PlanOutcome
    group: Group | None

    @property
    @abstractmethod
    def subject(self) -> str:
        """What the dial moves, in words."""

    @property
    @abstractmethod
    def stops(self) -> Sequence[float]: ...

    @property
    @abstractmethod
    def home(self) -> float:
        """The setting that asks for nothing beyond the targets."""

    @property
    @abstractmethod
    def frontier_stops(self) -> Sequence[float]: ...

    @property
    @abstractmethod
    def frontier_plan(self) -> EditablePlan:
        """Two dials with one subject have the same frontier if this is equal."""

    @abstractmethod
    def text(self, setting: float) -> str: ...

    @abstractmethod
    def setting(self, outcome: PlanOutcome) -> float: ...

    @abstractmethod
    def plan_at(self, plan: EditablePlan, setting: float) -> EditablePlan:
        """The plan at one stop. It must re-rank under the `exposure_options` that are measured."""

    @abstractmethod
    def _place(self, plan: EditablePlan, result: Result) -> tuple[float, float | None]:
        """The position and the fairness of some lists."""

    @property
    def baseline(self) -> Result:
        """The lists before."""
        return self.outcome.evaluation.results[0]

    @property
    def start(self) -> DialPoint:
        return self.point(self.outcome.plan.plain, self.outcome.run.before("rerank"), self.baseline)

    @property
    def objective_name(self) -> str:
        return "Score kept" if self.baseline.metrics[NDCG] is None else "NDCG"

    def stepped(self, setting: float, steps: int) -> float:
        """The stop that many places above a setting, or below it."""
        ahead = [stop for stop in self.stops if (stop - setting) * steps > 1e-7][:: 1 if steps > 0 else -1]
        return ahead[: abs(steps)][-1] if ahead else setting

    def turned(self, pipeline: Pipeline, setting: float, progress: Progress = silent) -> Pipeline:
        return pipeline.following(self.plan_at(pipeline.plan, setting)).evaluate(progress, quick=True)

    def point(self, plan: EditablePlan, run: Run, result: Result) -> DialPoint:
        metrics, (position, fairness) = with_score_kept(result, run), self._place(plan, result)
        return DialPoint(position, metrics[SCORE_KEPT if metrics[NDCG] is None else NDCG] or 0.0, fairness)

    def point_of(self, outcome: PlanOutcome) -> DialPoint:
        return self.point(outcome.plan, outcome.run, outcome.result)

    def frontier_point(self, setting: float, progress: Progress = silent) -> DialPoint:
        plan = self.plan_at(self.frontier_plan, setting)
        return self.point(plan, *self.outcome.trial(plan, progress))


def with_plain_balance(plan: EditablePlan) -> EditablePlan:
    """`balance` with no options but those that say what exposure is."""
    return plan.with_options(
        "rerank", {name: plan["rerank"].get(name) for name in ("k", *plan.exposure_options)}
    )


def aimed_as_measured(plan: EditablePlan) -> EditablePlan:
    """The plan that re-ranks for the groups, the targets and the exposure that `evaluate` measures."""
    measured, exposure = plan["evaluate"], plan.exposure_options
    if "rerank" not in plan:
        plan = plan.changed("rerank", k=measured.get("k")).switched("rerank", on=True)
    return plan.changed(
        "rerank", **{name: measured.get(name) for name in ("target", "by", "credit")}, **exposure
    )
