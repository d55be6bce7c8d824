"""What each constraint asked and what the lists achieve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Bools, Floats
from provfair.data.constraints import Constraints, Limit, ShareBounds
from provfair.data.gini import gini_index
from provfair.rerankers.balance.ranges import allowed_miss
from provfair.rerankers.balance.rows import MAX_MISS, ROUNDING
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
    def unmet_shares(self) -> list[tuple[ShareBounds, Floats]]:
        """The attributes that miss their bounds, each with its shares."""
        pairs = zip(self.constraints.shares, self.shares, strict=True)
        return [(bounds, shares) for bounds, shares in pairs if _miss(bounds, shares) > allowed_miss(bounds)]

    @property
    def share_miss(self) -> float:
        return max(map(_miss, self.constraints.shares, self.shares), default=0)

    @property
    def holds_limits(self) -> bool:
        """Whether the floors, the caps, the bound on the Gini and the guards all hold."""
        broken = (self.outside(limit, self.items).any() for limit in self.constraints.limits)
        return self.holds_gini and self.solved.holds_guards and not any(broken)

    @property
    def status(self) -> Literal["met", "closest", "unreachable"]:
        """`closest` means that an exact target is missed by about what one list moves a share."""
        if not self.holds_limits or any(allowed_miss(bounds) < MAX_MISS for bounds, _ in self.unmet_shares):
            return "unreachable"
        if not self.unmet_shares:
            return "met"
        lists_off = 1 if self.solved.pressure.any() else len(self.solved.rows)  # boosts alone are coarser
        is_near = self.share_miss <= lists_off * self.one_list and not self.solved.is_infeasible
        return "closest" if is_near else "unreachable"

    def facts(self) -> list[dict[str, Any]]:
        """A record for each constraint. A floor achieves its members' least share, and a cap their most."""
        records: list[dict[str, Any]] = []
        for bounds, shares in zip(self.constraints.shares, self.shares, strict=True):
            miss = _miss(bounds, shares)
            asked: dict[str, Any] = {
                "constraint": "target",
                "by": bounds.groups.by,
                "asked": bounds.target.name,
            }
            records.append(asked | {"miss": miss, "met": miss <= allowed_miss(bounds)})
        for limit in self.constraints.limits:
            outside = int(self.outside(limit, self.items).sum())
            asked = {"constraint": limit.kind, "text": limit.text, "asked": limit.share}
            counts = {"members": int(limit.members.sum()), "outside": outside, "met": not outside}
            records.append(asked | {"achieved": self.extreme(limit, self.items)} | counts)
        if gini := self.constraints.gini:
            achieved = self.gini(self.items)
            records.append(
                {"constraint": "max_gini", "asked": gini.high, "achieved": achieved, "met": self.holds_gini}
            )
        return records

    def summary(self, brief: bool = False) -> list[str]:
        lines = []
        for limit in self.constraints.limits:
            before, after = (
                int(limit.members.sum() - self.outside(limit, own).sum()) for own in self._moments
            )
            extreme = f" The {'least' if limit.is_floor else 'most'} that one gets is {self.nearest(limit)}."
            lines.append(
                f"{option(limit.kind, limit.text)}: met by {after:,} of "
                f"{count(int(limit.members.sum()), noun(limit))}, from {before:,}.{'' if brief else extreme}"
            )
        if gini := self.constraints.gini:
            was, now = map(self.gini, self._moments)
            lines.append(f"{option('max_gini', f'{gini.high:g}')}: provider Gini {was:.4f} → {now:.4f}.")
        return lines

    @property
    def _moments(self) -> tuple[Floats, Floats]:
        return self.items_before, self.items

    @property
    def holds_gini(self) -> bool:
        return not self.constraints.gini or self.gini(self.items) <= self.constraints.gini.high + ROUNDING

    def gini(self, items: Floats) -> float:
        catalog = self.constraints.catalog
        assert catalog.providers is not None
        return gini_index(catalog.providers.totals(items)[catalog.active_providers])

    def exposure(self, limit: Limit, items: Floats) -> Floats:
        providers = self.constraints.catalog.providers
        return items if limit.kind == "item_cap" or providers is None else providers.totals(items)

    def outside(self, limit: Limit, items: Floats) -> Bools:
        excess = (self.exposure(limit, items) - limit.share) * (-1 if limit.is_floor else 1)
        return limit.members & (excess > ROUNDING * limit.share)

    def extreme(self, limit: Limit, items: Floats) -> float:
        exposure = self.exposure(limit, items)[limit.members]
        return float(exposure.min() if limit.is_floor else exposure.max())

    def nearest(self, limit: Limit) -> str:
        """The members' least or most exposure in the limit's unit, rounded so that it would hold."""
        value = self.extreme(limit, self.items) * (limit.among if limit.amount.is_multiple else 100)
        unit = 10.0 ** (np.floor(np.log10(value or 1)) - 2)
        rounded = np.floor(value / unit + 1e-6) if limit.is_floor else np.ceil(value / unit - 1e-6)
        return f"{rounded * unit:.3g}{'x' if limit.amount.is_multiple else '%'}"


def _miss(bounds: ShareBounds, shares: Floats) -> float:
    return float(np.abs(bounds.misses(shares)).max())


def noun(limit: Limit) -> str:
    return "item" if limit.kind == "item_cap" else "provider"
