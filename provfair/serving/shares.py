"""Prices that hold one attribute's groups at their shares of exposure."""

import math
from dataclasses import asdict

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.serving.attribute import UNLABELLED, Attribute
from provfair.serving.catalog import LiveCatalog
from provfair.serving.document import Document, Fields, with_nulls
from provfair.serving.steering import MAX_LEVEL, NEAR_CEILING, Guard, Listing, stacked, step_for
from provfair.serving.target import LiveTarget

BATCH = 48
"""Requests between steps. A price takes hundreds to settle, so the delay costs nothing."""

_STEP = 0.08
_REPAYMENT, _MOST_REPAID = 0.6, 0.5
_RECENT_REQUESTS = 2_000
_TOTALS = ("delivered", "due", "recent")


class SharePrices:
    """Dual gradient steps, with a second integrator that repays what was missed while a price moved.

    Attributes:
        levels: positive where a group is held at its lower bound, and negative at its upper.
        debts: the exposure that each group is owed, times its step.
        pending: each signature's exposure in the `waiting` requests since the last step.
        totals: each group's exposure, what its target entitled it to, and its exposure lately.
    """

    def __init__(
        self,
        catalog: LiveCatalog,
        attribute: Attribute,
        attention: Floats,
        target: LiveTarget,
        credits_providers: bool,
        levels: Floats,
        guard: Guard,
    ) -> None:
        self.catalog, self.attribute, self.attention, self.target = catalog, attribute, attention, target
        self.credits_providers, self.levels, self.guard = credits_providers, levels, guard
        self.debts: Floats = np.zeros(len(levels))
        self.totals: Floats = np.zeros((len(_TOTALS), len(levels)))
        self.pending: Floats = np.zeros(len(attribute.signatures))
        self.waiting = 0
        self._queue: list[Listing] = []
        self._aim()

    def refresh(self, item: int, providers: Ints) -> None:
        if extra := len(self.attribute.groups) - len(self.levels):
            self.target.grow(len(self.attribute.groups))
            self.levels, self.debts = np.pad(self.levels, (0, extra)), np.pad(self.debts, (0, extra))
            self.totals = np.pad(self.totals, ((0, 0), (0, extra)))
        if extra := len(self.attribute.signatures) - len(self.pending):
            self.pending = np.pad(self.pending, (0, extra))
        self._aim()

    def _aim(self) -> None:
        shares = self._shares = self.target.shares(self.catalog.sizes(self.attribute))
        # No share is below -1 or above 2, so these do not bind, and need no care for infinities.
        self._low, self._high = (
            np.clip(shares + own, -1, 2) for own in (self.target.below, self.target.above)
        )
        self._is_exact = self._low == self._high
        self._all_exact = bool(self._is_exact.all())
        binding = np.clip(np.clip(shares, self._low, self._high), 0, 1)
        self._binding, self._variance = binding, binding * (1 - binding)
        self._has_extremes = not self._variance.all()
        self._steps = step_for(self._variance, self.attention, _STEP)
        self._price()

    def _price(self) -> None:
        prices = np.sinh(self.levels)
        self._boosts = self.attribute.by_signature(prices)
        self._boosts += math.sinh(self.guard.level) - prices.dot(np.where(prices > 0, self._low, self._high))
        self._boosts[UNLABELLED] = 0
        self._scale, self._scaled = 1.0, self._boosts

    def boosts(self, items: Ints, scale: float, ceiling: float) -> Floats:
        if scale != self._scale:
            self._scale, self._scaled = scale, self._boosts * scale
        return self._scaled[self.attribute.of_items[items]]

    def record(self, listing: Listing) -> None:
        self._queue.append(listing)
        if self.waiting + len(self._queue) >= BATCH:
            self.count_queued()
            delivered = self.attribute.by_group(self.pending)
            self.totals = self._totals_with(delivered)
            self.pending[:], self.waiting = 0, 0
            if listing.unit is not None:
                self._step(delivered / listing.unit, listing.ceiling)

    def count_queued(self) -> None:
        """Counting lists together is quicker. Sums are taken in order, so when it is done changes nothing."""
        if not (queue := self._queue):
            return
        of_items, k = self.attribute.of_items, len(self.attention)
        served, plain = (of_items[own] for own in stacked(queue, k))
        exposure = np.multiply.outer([listing.weight for listing in queue], self.attention)
        if self.credits_providers:
            credits = self.attribute.n_providers[served]
            totals = (credits * self.attention).sum(axis=1, keepdims=True)
            exposure *= credits / np.where(totals > 0, totals, 1)
        np.add.at(self.pending, served.ravel(), exposure.ravel())
        self.guard.record(served != UNLABELLED, plain != UNLABELLED, self.attention, queue)
        self._queue, self.waiting = [], self.waiting + len(queue)

    def _totals_with(self, delivered: Floats) -> Floats:
        totals = self.totals + delivered
        totals[1] = self.totals[1] + self._shares * delivered.sum()
        totals[2] -= self.totals[2] * (self.waiting / _RECENT_REQUESTS)
        return totals

    def _step(self, delivered: Floats, ceiling: float) -> None:
        labelled, steps = delivered.sum(), self._steps
        repaid = self._repaid(ceiling) * labelled
        moved = self.levels + steps * (repaid - delivered)
        to_low, to_high = moved + steps * labelled * self._low, moved + steps * labelled * self._high
        levels = np.maximum(to_low, np.minimum(to_high, 0))
        if np.abs(levels).max() > ceiling:
            levels += self._passed_on(levels, ceiling)
        self.debts = _within(self.debts + levels - self.levels - steps * repaid, ceiling)
        self.levels = _within(levels, ceiling)
        if self._has_extremes:  # Nothing else would bring such a level down, once it has done its work.
            is_met = (self._variance == 0) & (delivered == labelled * self._binding)
            self.levels = _within(self.levels, ceiling - is_met)
        self.guard.step(ceiling)
        self._price()

    def _repaid(self, ceiling: float) -> Floats:
        """How far past its bound each group aims, to repay its debt. One that is out of reach waits."""
        variance = self._variance * (np.abs(self.levels) <= ceiling - NEAR_CEILING)
        repaid = _REPAYMENT * self.debts * variance
        if not self._all_exact:
            return _within(repaid, _MOST_REPAID * variance)
        payers = variance / (variance.sum() or 1)  # one group can be repaid only by the others
        repaid = _within(repaid - payers * repaid.sum(), _MOST_REPAID * variance)
        return np.asarray(repaid - payers * repaid.sum())

    def _passed_on(self, levels: Floats, ceiling: float) -> Floats:
        """What a group at the ceiling cannot take goes to the others, or their prices would wind up too."""
        beyond = levels - _within(levels, ceiling)
        forgiven = (beyond / self._steps).sum()
        takers = self._binding * ((beyond == 0) & (self._is_exact | (levels * forgiven < 0)))
        return np.asarray(self._steps * forgiven * takers / (takers.sum() or 1))

    def status(self, ceiling: float) -> Document:
        self.count_queued()
        totals = self._totals_with(self.attribute.by_group(self.pending))
        with np.errstate(invalid="ignore"):
            delivered, due, recent = totals / totals.sum(axis=1, keepdims=True)
        columns = {
            "target": self._shares.tolist(),
            "low": with_nulls(self._shares + self.target.below),
            "high": with_nulls(self._shares + self.target.above),
            "delivered": with_nulls(delivered),
            "recent": with_nulls(recent),
            "price": np.sinh(self.levels).tolist(),
        }
        groups, gaps = self.attribute.groups, delivered - due
        misses = np.abs(gaps - np.clip(gaps, self.target.below, self.target.above))
        return {
            "kind": "shares",
            "name": self.attribute.name,
            "delta_e": with_nulls(np.abs(gaps).max(keepdims=True))[0],
            "miss": with_nulls(misses.max(keepdims=True))[0],
            "groups": {
                label: {key: own[g] for key, own in columns.items()} for g, label in enumerate(groups)
            },
            "out_of_reach": [groups[g] for g in np.flatnonzero(np.abs(self.levels) > ceiling - NEAR_CEILING)],
        }

    def document(self) -> Document:
        self.count_queued()
        return {
            "attribute": self.attribute.name,
            "credit": "provider" if self.credits_providers else "item",
            "target": self.target.document(),
            "levels": self.levels.tolist(),
            "debts": self.debts.tolist(),
            "guard": asdict(self.guard),
            "waiting": self.waiting,
            "pending": self.pending.tolist(),
            **dict(zip(_TOTALS, self.totals.tolist(), strict=True)),
        }

    @classmethod
    def read(cls, fields: Fields, catalog: LiveCatalog, attention: Floats) -> "SharePrices":
        attribute = catalog.attributes[fields.text("attribute", catalog.attributes)]
        size, credit = len(attribute.groups), fields.text("credit", ("item", "provider"))
        target, guard = LiveTarget.read(fields.part("target"), size), Guard.read(fields.part("guard"))
        levels, debts = (fields.numbers(key, size, -MAX_LEVEL, MAX_LEVEL) for key in ("levels", "debts"))
        prices = cls(catalog, attribute, attention, target, credit == "provider", levels, guard)
        prices.debts, prices.waiting = debts, fields.integer("waiting", 0, BATCH - 1)
        prices.pending = fields.numbers("pending", len(attribute.signatures))
        prices.totals = np.array([fields.numbers(key, size) for key in _TOTALS])
        return prices


def _within(values: Floats, most: Floats | float) -> Floats:
    """As `np.clip`, which takes several times as long on a few numbers."""
    return np.minimum(np.maximum(values, -most), most)
