"""What each constraint asked and what the lists achieve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from provfair.data.arrays import Floats
from provfair.data.constraints import MAX_MISS, Constraints, GiniBound, Limit, ShareBounds, Status
from provfair.rerankers.balance.solver import Solved


@dataclass(frozen=True, eq=False)
class Report:
    """`items` and `items_before` are each item's share of all exposure, and `shares` each attribute's.

    `one_list` is about how far one list can move a share.
    """

    constraints: Constraints
    solved: Solved
    shares: list[Floats]
    items: Floats
    items_before: Floats
    one_list: float

    @cached_property
    def of_shares(self) -> dict[ShareBounds, Status]:
        return {
            bounds: bounds.check(shares)
            for bounds, shares in zip(self.constraints.shares, self.shares, strict=True)
        }

    @cached_property
    def of_items(self) -> dict[Limit | GiniBound, Status]:
        return {
            limit: limit.check(self.constraints.catalog, self.items) for limit in self.constraints.on_items
        }

    @property
    def unmet_shares(self) -> dict[ShareBounds, Status]:
        return {bounds: status for bounds, status in self.of_shares.items() if not status.is_met}

    @property
    def share_miss(self) -> float:
        return max((status.achieved for status in self.of_shares.values()), default=0)

    @property
    def holds_limits(self) -> bool:
        """Whether the floors, the caps, the bound on the Gini and the guards all hold."""
        return self.solved.holds_guards and all(status.is_met for status in self.of_items.values())

    @property
    def status(self) -> Literal["met", "closest", "unreachable"]:
        """`closest` means that an exact target is missed by about what one list moves a share."""
        if not self.holds_limits or any(bounds.allowed_miss < MAX_MISS for bounds in self.unmet_shares):
            return "unreachable"
        if not self.unmet_shares:
            return "met"
        lists_off = 1 if self.solved.pressure.any() else len(self.solved.rows)  # boosts alone are coarser
        is_near = self.share_miss <= lists_off * self.one_list and not self.solved.is_infeasible
        return "closest" if is_near else "unreachable"

    def facts(self) -> list[dict[str, Any]]:
        """A record for each constraint. A floor achieves its members' least share, and a cap their most."""
        of_shares = [bounds.facts(status) for bounds, status in self.of_shares.items()]
        return of_shares + [limit.facts(status) for limit, status in self.of_items.items()]

    def summary(self, brief: bool = False) -> list[str]:
        return [
            limit.outcome(limit.check(self.constraints.catalog, self.items_before), status, brief)
            for limit, status in self.of_items.items()
        ]
