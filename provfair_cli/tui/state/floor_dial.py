"""The dial that moves the least exposure of each provider."""

from dataclasses import dataclass

from provfair.core.spelling import option
from provfair.data.constraints import Amount
from provfair.data.groups import label_key
from provfair.evaluation.result import Result
from provfair.rerankers import RERANKERS
from provfair_cli.tui.state.dial import Dial, Group, aimed_as_measured, with_plain_balance
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.plan import EditablePlan


@dataclass(frozen=True, eq=False)
class FloorDial(Dial):
    """A setting is a multiple of an even share, for the group's providers or, `for_all`, for everyone."""

    metric = "providers_shown"
    quantity = "Floor"
    home = 0.0
    stops = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
    frontier_stops = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5)

    for_all: bool = True

    @property
    def subject(self) -> str:
        return "floor for each provider" + (f" in {self._members.name}" if self._members else "")

    @property
    def frontier_plan(self) -> EditablePlan:
        return self.plan_at(self.outcome.plan, self.home)

    def text(self, setting: float) -> str:
        return f"{setting:.3g}x"

    def setting(self, outcome: PlanOutcome) -> float:
        return self._floor_in(outcome.plan)

    def plan_at(self, plan: EditablePlan, setting: float) -> EditablePlan:
        """The target that `rerank` has stays, and so do the floors of other providers."""
        if not RERANKERS[plan.method("rerank")].is_general:
            plan = with_plain_balance(plan)
        if "rerank" not in plan or plan["rerank"].get("by") != plan["evaluate"].get("by"):
            plan = aimed_as_measured(plan)
        floors = [text for text in plan["rerank"].get("provider_floor", ()) if not self._is_on_dial(text)]
        if setting or self.group is None:  # without groups, `balance` needs some constraint
            floors.append(f"{self._prefix}{self.text(setting)}")
        return plan.changed("rerank", provider_floor=floors, **plan.exposure_options)

    def _place(self, plan: EditablePlan, result: Result) -> tuple[float, float | None]:
        figures = self._members.figures_in(result) if self._members else result.metrics
        return self._floor_in(plan), figures[self.metric]

    @property
    def _members(self) -> Group | None:
        return None if self.for_all else self.group

    @property
    def _prefix(self) -> str:
        if self._members is None:
            return ""
        by, name = self._members
        return f"{name}=" if len(self.outcome.evaluation.scopes) == 1 else f"{by}:{name}="

    def _is_on_dial(self, text: str) -> bool:
        named, members = text.rpartition("=")[0], self._members
        return label_key(named) in map(label_key, (members.name, ":".join(members)) if members else [""])

    def _floor_in(self, plan: EditablePlan) -> float:
        texts = filter(self._is_on_dial, plan["rerank"].get("provider_floor", ()) if "rerank" in plan else ())
        amounts = [Amount.parse(text.rpartition("=")[2], option("provider_floor")) for text in texts]
        providers = int(self.outcome.run.catalog.active_providers.sum())
        return max((floor.value * (1 if floor.is_multiple else providers) for floor in amounts), default=0.0)
