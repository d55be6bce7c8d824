"""The dial that moves one group's share of exposure."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from provfair.core.units import share
from provfair.data.target import FREE
from provfair.evaluation.result import Result
from provfair.rerankers import RERANKERS
from provfair_cli.tui.state.dial import Dial, Group, aimed_as_measured, with_plain_balance
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.plan import EditablePlan

_STEPS_TO_TARGET = 10
_ROOM_BEYOND = 0.5
_FRONTIER_POINTS = 9


@dataclass(frozen=True, eq=False)
class ShareDial(Dial):
    """A setting is the share that `rerank` is asked to give the group."""

    metric = "delta_e"
    quantity = "Exposure"

    group: Group

    @property
    def subject(self) -> str:
        is_one = len(self.outcome.evaluation.scopes) == 1
        return f"exposure for {self.group.name}" + ("" if is_one else f" (by {self.group.by})")

    @property
    def home(self) -> float:
        return self.group.figures_in(self.baseline)["target"] or 0

    @cached_property
    def stops(self) -> list[float]:
        """Round shares from the start to some way past the target, and the target itself."""
        start, target = self._share_in(self.baseline), self.home
        span = max(abs(target - start), min(target, 1 - target) / 2, 0.001)
        unit = 10.0 ** math.floor(math.log10(span / _STEPS_TO_TARGET))
        step = max(size * unit for size in (1, 2, 5) if size == 1 or size * unit <= span / _STEPS_TO_TARGET)
        low, high = min(start, target - span * _ROOM_BEYOND), max(start, target + span * _ROOM_BEYOND)
        shares = (round(n * step, 6) for n in range(math.floor(low / step), math.ceil(high / step) + 1))
        return sorted([target, *(s for s in shares if 0 <= s <= 1 and abs(s - target) > step / 10)])

    @property
    def frontier_stops(self) -> list[float]:
        places = np.linspace(0, len(self.stops) - 1, _FRONTIER_POINTS).round().astype(int)
        return sorted({self.home, *(self.stops[place] for place in places)})

    @property
    def frontier_plan(self) -> EditablePlan:
        return self.plan_at(with_plain_balance(self.outcome.plan), self.home)

    def text(self, setting: float) -> str:
        return share(setting)

    def setting(self, outcome: PlanOutcome) -> float:
        """The share that `rerank` was asked to give the group, or else the share that it has."""
        reranked = outcome.run.stage("rerank")
        aims = [aim for aim in (reranked.aims if reranked else ()) if aim.by == self.group.by]
        asked = (aims[0].target_shares if aims else None) or {}
        return float(asked.get(self.group.name, self._share_in(outcome.result)))

    def plan_at(self, plan: EditablePlan, setting: float) -> EditablePlan:
        """A method without a target is replaced by the default one."""
        if not RERANKERS[plan.method("rerank")].aims_at_target:
            plan = with_plain_balance(plan)
        plan = aimed_as_measured(plan)
        if setting == self.home and self.group.by not in self._free:
            return plan
        return plan.changed("rerank", target=self._targets(setting))

    def _place(self, plan: EditablePlan, result: Result) -> tuple[float, float | None]:
        return self._share_in(result), result.metrics[self.metric]

    def _share_in(self, result: Result) -> float:
        return self.group.figures_in(result)["exposure"] or 0

    @property
    def _free(self) -> set[str]:
        return {groups.by for groups, target in self.outcome.after.context.pairs if target.is_free}

    def _targets(self, setting: float) -> list[str]:
        """The other attributes keep the targets that they are measured against."""
        targets = {
            scope.by: FREE if scope.by in self._free else scope.target
            for scope in self.outcome.evaluation.scopes
        }
        targets[self.group.by] = self._target_text(setting)
        return [f"{by}:{text}" if len(targets) > 1 else text for by, text in targets.items()]

    def _target_text(self, setting: float) -> str:
        """A `--target` in which the other groups share the rest as their own targets do."""
        by, name = self.group
        shares = {name: setting}
        scope = next(scope for scope in self.outcome.evaluation.scopes if scope.by == by)
        if scope.target != "catalog" and self.home < 1:
            others = {
                label: row["target"] or 0 for label, row in self.baseline.by_attribute()[by].groups.items()
            }
            del others[name]
            del others[max(others, key=others.__getitem__)]  # the largest absorbs rounding errors
            shares |= {label: target * (1 - setting) / (1 - self.home) for label, target in others.items()}
        return ",".join(f"{label}={value:g}" for label, value in shares.items())
