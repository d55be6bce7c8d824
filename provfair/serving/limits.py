"""Prices that hold each provider, or each item, at a floor or under a cap."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import cast, get_args

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.constraints import Amount, LimitKind
from provfair.serving.catalog import EXCLUDED, LiveCatalog
from provfair.serving.document import LARGEST, Document, Fields
from provfair.serving.growing import Cells, fill_hole, grown, with_spare
from provfair.serving.steering import MAX_LEVEL, NEAR_CEILING, Listing, step_for

_STEP = 0.32  # stiffer than for shares, since a limit has to hold and not only be near
_RESERVE_SLOTS, _RESERVE_LEVEL = 1.5, 0.3
_MOST_EXTRA, _MOST_WITHHELD = 2.0, 0.5
_NAMED = 20
_RANGES = {
    "levels": (0, MAX_LEVEL),
    "debts": (-MAX_LEVEL, MAX_LEVEL),
    "updated": (0, LARGEST),
    "delivered": (0, LARGEST),
    "joined": (0, LARGEST),
}
_ARRAYS = ("applies", "_members", *_RANGES)


@dataclass(frozen=True)
class LiveLimit:
    """`group` is an attribute's name and a group's number, if the limit is for that group only."""

    kind: LimitKind
    text: str
    amount: Amount
    group: tuple[str, int] | None


class LimitPrices:
    """One floor or cap, with a price for each of its members.

    Between two listings of a member, its level only drifts with the `clock`, which is all the exposure that
    was handed out. The drift is added when the member is next a candidate, so a request costs O(candidates).

    Steering at the limit itself would leave half of the members just short of it. So each one aims past the
    limit until it has built up a small reserve.

    Attributes:
        applies: whether each provider or item is in the limit's group. If it can be listed, it is a member.
        levels, debts: as of the time `updated`. A debt is the exposure missing or in excess, times the step.
        total: all exposure so far, by the requests' own weights.
        joined: the `total` when a member joined. For one that has left, the total while it was a member.
    """

    def __init__(
        self, catalog: LiveCatalog, attention: Floats, limit: LiveLimit, applies: Bools, levels: Floats
    ) -> None:
        self.catalog, self.attention, self.limit = catalog, attention, limit
        self._is_floor, self._on_items = limit.kind == "provider_floor", limit.kind == "item_cap"
        self._ids = catalog.names if self._on_items else catalog.providers
        self.applies = with_spare(applies)
        self._members = with_spare(applies & self._is_offered(np.arange(len(applies))))
        self._n_members = int(self._members.sum())
        self.levels = with_spare(levels)
        self.debts, self.updated, self.delivered, self.joined = (np.zeros_like(self.levels) for _ in range(4))
        self.clock = self.total = 0.0
        self._aim()

    def _is_offered(self, members: Ints) -> Bools:
        return self.catalog.states[members] != EXCLUDED if self._on_items else self.catalog.is_active(members)

    def _aim(self) -> None:
        among = max(self.catalog.n_listed if self._on_items else self.catalog.n_active, 1)
        self._share = share = min(self.limit.amount.share(among), 1.0)
        self._step = float(step_for(np.array(share * (1 - share)), self.attention, _STEP))
        self._reserve = _RESERVE_LEVEL + _RESERVE_SLOTS * self._step * float(self.attention @ self.attention)
        # The members cannot all aim further past the limit than there is exposure to go round.
        if self._is_floor:
            most, room = _MOST_EXTRA, 1 / max(share * self._n_members, 1e-9) - 1
        else:
            most, room = _MOST_WITHHELD, 1 - 1 / max(share * among, 1e-9) if self._n_members >= among else 1
        self._most_past = min(max(room / 2, 0.0), most)

    def _cells(self, items: Ints) -> Cells:
        return Cells(items) if self._on_items else self.catalog.links.cells(items)

    def _now(self, members: Ints) -> tuple[Floats, Floats]:
        """The members' levels and debts with their drift, before either is clipped."""
        due = (self.clock - self.updated[members]) * (self._step * self._share)
        drift, debts = due if self._is_floor else -due, self.debts[members]
        past = np.minimum(np.maximum(debts + drift / 2 + self._reserve, 0), self._most_past)
        return self.levels[members] + drift + due * past, debts + drift

    def _levels(self, members: Ints, ceiling: float) -> Floats:
        if not (self._is_floor or self._share):
            return ceiling * self._members[members]
        return np.asarray(np.minimum(np.maximum(self._now(members)[0], 0), ceiling * self._members[members]))

    def boosts(self, items: Ints, scale: float, ceiling: float) -> Floats:
        cells = self._cells(items)
        prices = cells.mean(np.sinh(self._levels(cells.members, ceiling)))
        return prices * (scale if self._is_floor else -scale)

    def record(self, listing: Listing) -> None:
        cells, attention = self._cells(listing.items), self.attention[: len(listing.items)]
        handed_out = math.fsum(attention.tolist()) * listing.weight
        counted = self._members[cells.members]
        members, exposure = cells.members[counted], cells.split(attention)[counted] * listing.weight
        np.add.at(self.delivered, members, exposure)
        self.total += handed_out
        if listing.unit is None:
            return
        self._settle(members, listing.ceiling)
        self.clock += handed_out / listing.unit
        moves = exposure * ((-self._step if self._is_floor else self._step) / listing.unit)
        np.add.at(self.levels, members, moves)
        np.add.at(self.debts, members, moves)
        self._settle(members, listing.ceiling)

    def _settle(self, members: Ints, ceiling: float) -> None:
        levels, debts = self._now(members)
        self.levels[members] = np.minimum(np.maximum(levels, 0), ceiling)
        self.debts[members] = np.minimum(np.maximum(debts, -2 * self._reserve), ceiling)
        self.updated[members] = self.clock

    def refresh(self, item: int, providers: Ints) -> None:
        for name in _ARRAYS:
            setattr(self, name, grown(getattr(self, name), len(self._ids)))
        changed = np.array([item]) if self._on_items else providers
        for member in changed.tolist():
            self.applies[member] = self._applies(member, item)
        is_member = self.applies[changed] & self._is_offered(changed)
        moved = changed[is_member != self._members[changed]]
        self._settle(moved[self._members[moved]], MAX_LEVEL)
        self.updated[moved], self.joined[moved] = self.clock, np.maximum(self.total - self.joined[moved], 0)
        self._n_members += int(is_member.sum()) - int(self._members[changed].sum())
        self._members[changed] = is_member
        self._aim()

    def drop(self, item: int, last: int) -> None:
        """The catalog has forgotten an item, and given its number to the last one."""
        for name in _ARRAYS if self._on_items else ():
            fill_hole(getattr(self, name), item, last)

    def is_idle(self, items: Ints, ceiling: float) -> Bools:
        """Whether each item has no price, and is within the cap."""
        allowed = self._share * (self.total - self.joined[items])
        return np.asarray((self._levels(items, ceiling) == 0) & (self.delivered[items] <= allowed))

    def _applies(self, member: int, item: int) -> bool:
        if self.limit.group is None:
            return True
        attribute, group = self.catalog.attributes[self.limit.group[0]], self.limit.group[1]
        if self._on_items:
            return attribute.has(item, group)
        if attribute.of_providers is not None:
            return attribute.of_providers[member] == group
        return self.applies[member] or (attribute.has(item, group) and member in self.catalog.links.of(item))

    def status(self, ceiling: float) -> Document:
        members = np.flatnonzero(self._members)
        delivered, spans = self.delivered[members], self.total - self.joined[members]
        due = self._share * spans
        is_met = (delivered >= due if self._is_floor else delivered <= due) & (spans > 0)
        # While a limit is worth less than one slot, a member can be on the wrong side only by chance.
        can_tell = (due >= self.attention.max() * (self.total / self.clock if self.clock else 1)) | (
            (not self._share) & (spans > 0)
        )
        shares = delivered[can_tell] / spans[can_tell]
        stuck = (
            members[self._levels(members, ceiling) > ceiling - NEAR_CEILING] if self._share else members[:0]
        )
        ids = list(self._ids) if len(stuck) else []
        return {
            "kind": self.limit.kind,
            "name": self.limit.text,
            "limit": self._share,
            "members": len(members),
            "met": int(is_met.sum()),
            "too_early": int((~is_met & ~can_tell).sum()),
            "worst": float(shares.min() if self._is_floor else shares.max()) if len(shares) else None,
            "n_out_of_reach": len(stuck),
            "out_of_reach": [ids[member] for member in islice(stuck, _NAMED)],
        }

    def document(self) -> Document:
        limit, size = self.limit, len(self._ids)
        return {
            "kind": limit.kind,
            "text": limit.text,
            "amount": limit.amount.value,
            "multiple": limit.amount.is_multiple,
            "group": limit.group and {"attribute": limit.group[0], "number": limit.group[1]},
            "clock": self.clock,
            "total": self.total,
            "applies": self.applies[:size].astype(np.int8).tolist(),
            **{name: getattr(self, name)[:size].tolist() for name in _RANGES},
        }

    @classmethod
    def read(cls, fields: Fields, catalog: LiveCatalog, attention: Floats) -> "LimitPrices":
        kind, group = cast(LimitKind, fields.text("kind", get_args(LimitKind))), None
        if not fields.is_null("group"):
            name = fields.part("group").text("attribute", catalog.attributes)
            group = name, fields.part("group").integer("number", 0, len(catalog.attributes[name].groups) - 1)
        amount = Amount(fields.number("amount"), fields.flag("multiple"))
        size = len(catalog.items if kind == "item_cap" else catalog.providers)
        limit = LiveLimit(kind, fields.text("text"), amount, group)
        prices = cls(catalog, attention, limit, fields.flags("applies", size), np.zeros(size))
        for name, bounds in _RANGES.items():
            setattr(prices, name, with_spare(fields.numbers(name, size, *bounds)))
        prices.clock = fields.number("clock", prices.updated.max())
        prices.total = fields.number("total", prices.joined.max())
        return prices
