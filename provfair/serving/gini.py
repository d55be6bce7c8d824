"""A price that holds the providers' Gini index under a bound."""

import math
from dataclasses import asdict

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.gini import gini_index
from provfair.serving.catalog import LiveCatalog
from provfair.serving.document import LARGEST, Document, Fields
from provfair.serving.growing import grown, with_spare
from provfair.serving.steering import MAX_LEVEL, NEAR_CEILING, Guard, Listing, stacked

_MARGIN = 0.002
_LARGEST_STEP, _STEP_PER_SLOT = 0.02, 2
_REPAYMENT, _MOST_REPAID = 0.1, 0.05
_SHORTEST_BATCH, _PROVIDERS_PER_REQUEST = 16, 50
_PRIOR_SLOTS, _MEMORY_SLOTS, _SHORTEST_MEMORY = 2, 500, 50_000


class GiniPrice:
    """The Gini index is linear in exposure once the providers are ranked, so a provider's price is one level
    times its rank's coefficient (Frank-Wolfe, as in Do and Usunier 2022).

    The providers are sorted once in a batch of requests that grows with their number. In between, each
    candidate finds its rank in that `ladder`, so a provider that was just listed is priced accordingly.

    Attributes:
        prior: each provider's fitted price, which stands in until there is enough exposure to rank by.
        recent: each provider's exposure, slowly forgotten.
        excess: how far `recent` was past the bound at the last step, in exposure.
    """

    def __init__(
        self, catalog: LiveCatalog, attention: Floats, high: float, level: float, prior: Floats, guard: Guard
    ) -> None:
        self.catalog, self.high, self.level, self.guard = catalog, high, level, guard
        self._attention, self._slot = attention, float(attention @ attention)
        self.prior = with_spare(prior)
        self.recent, self.delivered = np.zeros_like(self.prior), np.zeros_like(self.prior)
        self.ladder: Floats = np.zeros(max(catalog.n_active, 1))
        self.ladder_total = self.excess = 0.0
        self.waiting = 0

    def refresh(self, item: int, providers: Ints) -> None:
        size = len(self.catalog.providers)
        self.prior, self.recent, self.delivered = (
            grown(own, size) for own in (self.prior, self.recent, self.delivered)
        )

    def boosts(self, items: Ints, scale: float, ceiling: float) -> Floats:
        cells, ladder = self.catalog.links.cells(items), self.ladder
        exposure = self.recent[cells.members]
        ranks = ladder.searchsorted(exposure, "left") + ladder.searchsorted(exposure, "right")
        trust = self.ladder_total / (self.ladder_total + _PRIOR_SLOTS * self._slot * len(ladder))
        prices = (1 + self.high - ranks / len(ladder)) * (trust * math.sinh(self.level))
        prices += (1 - trust) * self.prior[cells.members] + math.sinh(self.guard.level)
        return cells.mean(prices) * self.catalog.provided[items] * scale

    def record(self, listing: Listing) -> None:
        cells = self.catalog.links.cells(listing.items)
        counted = cells.members >= 0
        members, exposure = (
            cells.members[counted],
            cells.split(self._attention[: len(listing.items)])[counted] * listing.weight,
        )
        np.add.at(self.delivered, members, exposure)
        if listing.unit is None:
            return
        np.add.at(self.recent, members, exposure / listing.unit)
        served, plain = self.catalog.provided[stacked([listing], len(self._attention))] > 0
        self.guard.record(served, plain, self._attention, [listing])
        self.waiting += 1
        if self.waiting >= max(_SHORTEST_BATCH, len(self.ladder) // _PROVIDERS_PER_REQUEST):
            self._step(listing.ceiling)

    def _step(self, ceiling: float) -> None:
        ladder = self._sorted(self.recent)
        total, one_each = float(ladder.sum()), self._slot * len(ladder)
        excess = total * (gini_index(ladder) - self.high + _MARGIN)
        # The index moves once most providers have had a slot, so more providers need a smaller step.
        step, elapsed = min(_LARGEST_STEP, _STEP_PER_SLOT / one_each), max(total - self.ladder_total, 0)
        repaid = min(max(_REPAYMENT * step * excess, -_MOST_REPAID), _MOST_REPAID) * elapsed
        self.level = min(max(self.level + step * (excess - self.excess + repaid), 0.0), ceiling)
        kept = math.exp(-elapsed / max(_SHORTEST_MEMORY, _MEMORY_SLOTS * one_each))
        self.recent *= kept
        self.ladder, self.ladder_total, self.excess = ladder * kept, total * kept, excess * kept
        self.guard.step(ceiling)
        self.waiting = 0

    def _sorted(self, exposure: Floats) -> Floats:
        active = np.flatnonzero(self.catalog.is_active(np.arange(len(self.catalog.providers))))
        return np.sort(exposure[active]) if len(active) else np.zeros(1)

    def status(self, ceiling: float) -> Document:
        return {
            "kind": "max_gini",
            "name": f"{self.high:g}",
            "limit": self.high,
            "delivered": _index(self._sorted(self.delivered)),
            "recent": _index(self._sorted(self.recent)),
            "price": math.sinh(self.level),
            "out_of_reach": ["provider_gini"] if self.level > ceiling - NEAR_CEILING else [],
        }

    def document(self) -> Document:
        size = len(self.catalog.providers)
        return {
            **{name: getattr(self, name) for name in ("high", "level", "excess", "waiting", "ladder_total")},
            "guard": asdict(self.guard),
            "ladder": self.ladder.tolist(),
            **{name: getattr(self, name)[:size].tolist() for name in ("prior", "recent", "delivered")},
        }

    @classmethod
    def read(cls, fields: Fields, catalog: LiveCatalog, attention: Floats) -> "GiniPrice":
        size, most = len(catalog.providers), math.sinh(MAX_LEVEL)
        high, level = fields.number("high", 0, 1), fields.number("level", 0, MAX_LEVEL)
        prior, guard = fields.numbers("prior", size, -most, most), Guard.read(fields.part("guard"))
        price = cls(catalog, attention, high, level, prior, guard)
        price.recent, price.delivered = (
            with_spare(fields.numbers(key, size)) for key in ("recent", "delivered")
        )
        price.ladder, price.ladder_total = fields.numbers("ladder", None), fields.number("ladder_total")
        if not len(price.ladder) or (np.diff(price.ladder) < 0).any():
            fields.refuse("ladder", "one or more numbers in rising order")
        price.excess, price.waiting = fields.number("excess", -LARGEST), fields.integer("waiting")
        return price


def _index(exposure: Floats) -> float | None:
    return gini_index(exposure) if exposure.any() else None
