"""A price that holds the providers' Gini index under a bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.fields import LARGEST, Document, Stored, check_size, clear, extend, refuse
from provfair.data.gini import gini_index
from provfair.serving.growing import Cells
from provfair.serving.limits import MEMBER
from provfair.serving.scale import MAX_ASINH_PRICE
from provfair.serving.steering import (
    FIRST_PATIENCE,
    NEAR_CEILING,
    Guard,
    Listing,
    Setting,
    Tally,
    next_patience,
)

_MARGIN = 0.002
"""The index is steered this far under the bound, which is about its noise."""
_LARGEST_STEP, _STEP_PER_SLOT = 0.02, 2
"""The index moves once most providers have had a slot, so more providers need a smaller step."""
_REPAYMENT, _MOST_REPAID = 0.1, 0.05
"""The gain and the limit of the integral term, which removes a lasting excess."""
_SHORTEST_BATCH, _PROVIDERS_PER_REQUEST = 16, 50
"""Sorting once in so many requests costs each about as much as its own candidates."""
_PRIOR_SLOTS = 2
"""The ranks count as much as the fitted prices once each provider could have had this many slots."""
_MEMORY_SLOTS, _SHORTEST_MEMORY = 10, 600
"""Exposure is forgotten over ten slots for each provider. A longer memory lets one day make up for
another."""

_Sums = Annotated[Floats, Stored(per=MEMBER)]


@dataclass(eq=False)
class GiniPrice:
    """The Gini index is linear in exposure once the providers are ranked, so a provider's price is one price
    times its rank's coefficient (Frank-Wolfe, as in Do and Usunier 2022).

    The providers are sorted once in a batch of requests that grows with their number. In between, each
    candidate finds its rank in the `sorted_exposure`, so a provider that was just listed is priced
    accordingly.

    Attributes:
        prior: each provider's fitted price, which stands in until there is enough exposure to rank by.
        recent: each provider's exposure, slowly forgotten.
        offered, away, patience: whether a provider has been a candidate since the last step, the exposure
            handed out since it last was, and the most of that before it is absent.
        excess: how far `recent` was past the bound at the last step, in exposure.
    """

    high: Annotated[float, Stored(high=1)]
    asinh_price: Annotated[float, Stored(high=MAX_ASINH_PRICE)]
    prior: Annotated[Floats, Stored(-math.sinh(MAX_ASINH_PRICE), math.sinh(MAX_ASINH_PRICE), MEMBER)]
    recent: _Sums
    delivered: _Sums
    offered: Annotated[Bools, Stored(per=MEMBER)]
    away: _Sums
    patience: Annotated[Floats, Stored(per=MEMBER, blank=FIRST_PATIENCE)]
    sorted_exposure: Floats
    guard: Guard = field(default_factory=Guard)
    sorted_total: float = 0.0
    excess: Annotated[float, Stored(-LARGEST)] = 0.0
    waiting: int = 0

    needs_providers = True

    @property
    def title(self) -> tuple[str, str]:
        return "max_gini", f"{self.high:g}"

    def attach(self, setting: Setting) -> None:
        self._setting, self._catalog, self.registry = setting, setting.catalog, setting.catalog.providers
        check_size(self, MEMBER, len(self.registry.keys))
        if not len(self.sorted_exposure) or (np.diff(self.sorted_exposure) < 0).any():
            refuse("sorted_exposure", "one or more numbers in rising order")
        extend(self, MEMBER, 1)

    def refresh(self, item: int, providers: Sequence[int]) -> None:
        if len(self.prior) <= len(self.registry.keys):
            extend(self, MEMBER, len(self.registry.keys) + 1)
        for provider in providers:
            if not self.registry.has(provider):
                clear(self, MEMBER, provider)

    def aim(self) -> None:
        """The next step follows the catalog."""

    def boosts(self, items: Ints, providers: Cells | None) -> Floats:
        assert providers is not None
        exposure, rising = self.recent[providers.members], self.sorted_exposure
        ranks = rising.searchsorted(exposure, "left") + rising.searchsorted(exposure, "right")
        trust = self.sorted_total / (self.sorted_total + _PRIOR_SLOTS * self._setting.slot * len(rising))
        prices = (1 + self.high - ranks / len(rising)) * (trust * math.sinh(self.asinh_price))
        prices += (1 - trust) * self.prior[providers.members] + math.sinh(self.guard.asinh_price)
        return providers.mean(prices) * self._catalog.provided[items]

    def record(self, listing: Listing) -> None:
        cells, provided = self._catalog.links.cells(listing.items), self._catalog.provided
        exposure = cells.split(listing.attention * provided[listing.items])
        np.add.at(self.delivered, cells.members, exposure * listing.weights.whole)
        if not (listing.weights.pace and listing.providers):
            return
        np.add.at(self.recent, cells.members, exposure * listing.weights.pace)
        gained = float((provided[listing.items] - provided[listing.plain]).dot(listing.attention))
        self.guard.record(gained * listing.weights.pace, listing.weights.pace)
        self.offered[listing.providers.members] = True
        self.waiting += 1
        if self.waiting >= max(_SHORTEST_BATCH, len(self.sorted_exposure) // _PROVIDERS_PER_REQUEST):
            self._step()

    def _step(self) -> None:
        active, ceiling = self._active(), self._setting.scale.ceiling
        self._excuse_the_absent(active)
        rising = np.sort(self.recent[active]) if len(active) else np.zeros(1)
        total, one_each = float(rising.sum()), self._setting.slot * len(rising)
        excess = total * (gini_index(rising) - self.high + _MARGIN)
        step, elapsed = min(_LARGEST_STEP, _STEP_PER_SLOT / one_each), max(total - self.sorted_total, 0)
        repaid = min(max(_REPAYMENT * step * excess, -_MOST_REPAID), _MOST_REPAID) * elapsed
        self.asinh_price = min(max(self.asinh_price + step * (excess - self.excess + repaid), 0.0), ceiling)
        kept = math.exp(-elapsed / max(_SHORTEST_MEMORY, _MEMORY_SLOTS * one_each))
        self.recent *= kept
        self.sorted_exposure, self.sorted_total, self.excess = rising * kept, total * kept, excess * kept
        self.guard.step(ceiling)
        self.waiting = 0

    def _excuse_the_absent(self, active: Ints) -> None:
        """A provider that is absent keeps its share of `recent`, so that it is not repaid when it is back."""
        self.away += self.waiting
        self.patience = np.where(self.offered, next_patience(self.patience, self.away), self.patience)
        self.away[self.offered], self.offered[:] = 0, False
        absent = active[self.away[active] > self.patience[active]]
        held, total = float(self.recent[absent].sum()), float(self.recent[active].sum())
        if held and self.sorted_total - held > self._setting.slot:
            self.recent[absent] *= max((total - held) / (self.sorted_total - held), 1)

    def _active(self) -> Ints:
        return np.flatnonzero(self._catalog.is_active(np.arange(len(self.registry.keys))))

    def tally(self) -> Tally:
        active = self._active()
        sums = {
            "delivered": self.delivered[active],
            "recent": self.recent[active],
            "replicas": np.ones(len(active)),
        }
        sums["asinh_price"] = np.full(len(active), self.asinh_price)
        return Tally([self.registry.keys[provider] for provider in active.tolist()], sums)

    def status(self, tally: Tally) -> Document:
        sums = tally.sums
        asinh_price = float((sums["asinh_price"] / sums["replicas"]).max(initial=0))
        return {
            "limit": self.high,
            **{key: gini_index(sums[key]) if sums[key].any() else None for key in ("delivered", "recent")},
            "price": math.sinh(asinh_price),
            "out_of_reach": ["provider_gini"]
            if asinh_price > self._setting.scale.ceiling - NEAR_CEILING
            else [],
        }
