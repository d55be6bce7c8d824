"""What each constraint asked and what the lists achieve, and why a request cannot be met."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted
from provfair.core.units import share
from provfair.data.arrays import Bools, Floats
from provfair.data.constraints import Constraints, Limit, ShareBounds
from provfair.data.gini import gini_index
from provfair.rerankers.balance.rows import MAX_MISS
from provfair.rerankers.balance.solver import Solved

_NAMED = 8
_IN_CONFLICT = 0.01  # the pressure of a row whose price is ten times the range of any user's scores
_TINY_GROUP = 0.005
_ROUNDING = 1e-9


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
    def share_miss(self) -> float:
        pairs = zip(self.constraints.shares, self.shares, strict=True)
        return max((float(np.abs(bounds.misses(shares)).max()) for bounds, shares in pairs), default=0)

    @property
    def holds_limits(self) -> bool:
        """Whether the floors, the caps, the bound on the Gini and the guards all hold."""
        broken = (self._outside(limit, self.items).any() for limit in self.constraints.limits)
        return self._holds_gini and self.solved.holds_guards and not any(broken)

    @property
    def status(self) -> Literal["met", "closest", "unreachable"]:
        """`closest` means that users are too few: the shares are off by about what one list moves them."""
        if not self.holds_limits:
            return "unreachable"
        if self.share_miss <= MAX_MISS:
            return "met"
        lists_off = 1 if self.solved.pressure.any() else len(self.solved.rows)  # boosts alone are coarser
        is_near = self.share_miss <= lists_off * self.one_list and not self.solved.is_infeasible
        return "closest" if is_near else "unreachable"

    def facts(self) -> list[dict[str, Any]]:
        """A record for each constraint. A floor achieves its members' least share, and a cap their most."""
        records: list[dict[str, Any]] = []
        for bounds, shares in zip(self.constraints.shares, self.shares, strict=True):
            miss = float(np.abs(bounds.misses(shares)).max())
            asked: dict[str, Any] = {
                "constraint": "target",
                "by": bounds.groups.by,
                "asked": bounds.target.name,
            }
            records.append(asked | {"miss": miss, "met": miss <= MAX_MISS})
        for limit in self.constraints.limits:
            outside = int(self._outside(limit, self.items).sum())
            asked = {"constraint": limit.kind, "text": limit.text, "asked": limit.share}
            counts = {"members": int(limit.members.sum()), "outside": outside, "met": not outside}
            records.append(asked | {"achieved": self._extreme(limit, self.items)} | counts)
        if gini := self.constraints.gini:
            achieved = self._gini(self.items)
            records.append(
                {"constraint": "max_gini", "asked": gini.high, "achieved": achieved, "met": self._holds_gini}
            )
        return records

    def summary(self, brief: bool = False) -> list[str]:
        lines = []
        for limit in self.constraints.limits:
            before, after = (
                int(limit.members.sum() - self._outside(limit, own).sum()) for own in self._moments
            )
            extreme = f" The {'least' if limit.is_floor else 'most'} that one gets is {self._nearest(limit)}."
            lines.append(
                f"{option(limit.kind, limit.text)}: met by {after:,} of "
                f"{count(int(limit.members.sum()), _noun(limit))}, from {before:,}.{'' if brief else extreme}"
            )
        if gini := self.constraints.gini:
            was, now = map(self._gini, self._moments)
            lines.append(f"{option('max_gini', f'{gini.high:g}')}: provider Gini {was:.4f} → {now:.4f}.")
        return lines

    def refusal(self) -> str:
        """What cannot be had, with the nearest that can, and what it conflicts with."""
        unmet = [*filter(None, map(self._unmet_shares, self.constraints.shares, self.shares))]
        for limit in self.constraints.limits:
            if (outside := self._outside(limit, self.items)).any():
                unmet.append(
                    f"{option(limit.kind, limit.text)} cannot hold for "
                    f"{count(int(outside.sum()), _noun(limit))}: {self._named(limit, outside)}. The nearest "
                    f"found is {self._nearest(limit)}."
                )
        if (gini := self.constraints.gini) and not self._holds_gini:
            unmet.append(
                f"{option('max_gini', f'{gini.high:g}')} cannot hold. The nearest found is "
                f"{self._gini(self.items):.4f}."
            )
        if not self.solved.holds_guards:
            unmet.append(
                "The constraints hold only if exposure moves to items without a label or a provider."
            )
        if len(conflicting := self._conflicting()) > 1:
            unmet.append(f"In conflict: {', '.join(conflicting)}.")
        return " ".join(unmet)

    def remedies(self) -> list[str]:
        """The options that would help, for the constraints that are not met."""
        remedies = []
        for bounds, shares in zip(self.constraints.shares, self.shares, strict=True):
            short = bounds.misses(shares) < -MAX_MISS
            if short.any() and (bounds.groups.catalog_shares[short] < _TINY_GROUP).all():
                remedies.append(
                    f"Join tiny groups to others with {option('merge', 'OLD=NEW')}, or set them aside with "
                    f"{option('unknown', 'LABEL')}."
                )
        if self.share_miss > self._excused:
            tolerance = f"{np.ceil(self.share_miss * 1e4 + 1) / 1e4:g}"
            remedies.append(f"Ask for less with {option('target')} or {option('tolerance', tolerance)}.")
        if any(limit.is_floor and self._extreme(limit, self.items) == 0 for limit in self.constraints.limits):
            remedies.append(
                f"Providers whose items cannot be listed leave the floor with {option('exclude')}."
            )
        return list(dict.fromkeys(remedies))

    @property
    def _excused(self) -> float:
        """Where a limit fails, a share that is off by less than a list is not the cause."""
        return MAX_MISS if self.holds_limits else max(MAX_MISS, self.one_list)

    @property
    def _moments(self) -> tuple[Floats, Floats]:
        return self.items_before, self.items

    @property
    def _holds_gini(self) -> bool:
        return not self.constraints.gini or self._gini(self.items) <= self.constraints.gini.high + _ROUNDING

    def _gini(self, items: Floats) -> float:
        catalog = self.constraints.catalog
        assert catalog.providers is not None
        return gini_index(catalog.providers.totals(items)[catalog.active_providers])

    def _exposure(self, limit: Limit, items: Floats) -> Floats:
        providers = self.constraints.catalog.providers
        return items if limit.kind == "item_cap" or providers is None else providers.totals(items)

    def _outside(self, limit: Limit, items: Floats) -> Bools:
        excess = (self._exposure(limit, items) - limit.share) * (-1 if limit.is_floor else 1)
        return limit.members & (excess > _ROUNDING * limit.share)

    def _extreme(self, limit: Limit, items: Floats) -> float:
        exposure = self._exposure(limit, items)[limit.members]
        return float(exposure.min() if limit.is_floor else exposure.max())

    def _nearest(self, limit: Limit) -> str:
        """The members' least or most exposure in the limit's unit, rounded so that it would hold."""
        value = self._extreme(limit, self.items) * (limit.among if limit.amount.is_multiple else 100)
        unit = 10.0 ** (np.floor(np.log10(value or 1)) - 2)
        rounded = np.floor(value / unit + 1e-6) if limit.is_floor else np.ceil(value / unit - 1e-6)
        return f"{rounded * unit:.3g}{'x' if limit.amount.is_multiple else '%'}"

    def _named(self, limit: Limit, outside: Bools) -> str:
        catalog, exposure = self.constraints.catalog, self._exposure(limit, self.items)
        providers = None if limit.kind == "item_cap" else catalog.providers
        numbers = np.flatnonzero(outside)
        worst = numbers[np.argsort(exposure[numbers] * (1 if limit.is_floor else -1), kind="stable")]

        def name(number: int) -> str:
            known_as = providers.names[number] if providers and providers.names else ""
            own_id = quoted((providers.ids if providers else catalog.items)[number])
            return f"{quoted(known_as)} ({own_id})" if known_as else own_id

        return first_few(map(name, worst), _NAMED)

    def _unmet_shares(self, bounds: ShareBounds, shares: Floats) -> str | None:
        misses, groups = bounds.misses(shares), bounds.groups
        if np.abs(misses).max() <= self._excused:
            return None
        short = [group for group in np.argsort(misses).tolist() if misses[group] < -MAX_MISS]
        sizes = groups.count_items()
        nearest = "; ".join(
            f"{quoted(groups.names[group])} {share(shares[group])} against "
            f"{share(bounds.target.shares[group])}"
            + (f" ({count(int(sizes[group]), 'item')})" if groups.catalog_shares[group] < _TINY_GROUP else "")
            for group in short[:_NAMED] or [int(np.abs(misses).argmax())]
        )
        more = f"; and {len(short) - _NAMED} more" if len(short) > _NAMED else ""
        of = f" by {groups.by}" if len(self.shares) > 1 else ""
        return (
            f"The candidates cannot reach the target{of}. The nearest share that they can: {nearest}{more}."
        )

    def _conflicting(self) -> list[str]:
        """The constraints whose prices ran away, and the list rules, which have no prices to tell by."""
        rows, pressed, constraints = self.solved.rows, self.solved.pressure >= _IN_CONFLICT, self.constraints
        names = [
            f"the target by {own.groups.by}"
            for own, at in zip(constraints.shares, rows.shares, strict=True)
            if pressed[at].any()
        ]
        for limit in constraints.limits:
            span = rows.items if limit.kind == "item_cap" else rows.providers
            is_binding = pressed[span.rows] & limit.members[span.owners]
            if (is_binding & ((rows.low if limit.is_floor else rows.high)[span.rows] == limit.share)).any():
                slack = np.abs(self._exposure(limit, self.items)[span.owners] / (limit.share or 1) - 1)
                if (is_binding & ((slack < 0.5) | self._outside(limit, self.items)[span.owners])).any():
                    names.append(option(limit.kind, limit.text))
        if constraints.gini and pressed[rows.gini.rows].any():
            names.append(option("max_gini", f"{constraints.gini.high:g}"))
        rules = {
            name: n for name, n in vars(constraints.rules).items() if n or (n == 0 and name == "max_changes")
        }
        return names + [option(name, n) for name, n in rules.items()]


def _noun(limit: Limit) -> str:
    return "item" if limit.kind == "item_cap" else "provider"
