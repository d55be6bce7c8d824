"""Prices for the floors and caps of providers and items, and for a bound on the providers' Gini index."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints, gini_index
from provfair.data.constraints import Amount, LimitKind
from provfair.data.fields import LARGEST, Document, Stored, check_size, clear, extend, refuse
from provfair.serving.catalog import Cells, is_barred
from provfair.serving.steering import (
    FIRST_PATIENCE,
    MAX_ASINH_PRICE,
    Guard,
    Listing,
    Setting,
    Tally,
    Terms,
    next_patience,
    step_for,
    within,
)

MEMBER = "member"

_BATCH = 16
"""The requests between two updates of the candidates' shortfalls."""
_STEP = 0.32
"""Stiffer than for shares, since a limit has to hold and not only be near."""
_RESERVE_SLOTS, _RESERVE_PRICE = 1.5, 0.3
"""A member's reserve covers the next slot or two, and the usual swing of its price."""
_MOST_EXTRA, _MOST_WITHHELD = 2.0, 0.5
"""To repay a shortfall, a member aims at most at three times its floor, or at half of its cap."""
_TINY, _LEAST_SHARE = 1e-30, 1e-9
"""These stand in for a divisor of 0."""
_NAMED = 20

_Sums = Annotated[Floats, Stored(per=MEMBER)]
_BatchSums = Annotated[Floats, Stored(-1e30, 1e30, MEMBER)]


@dataclass(frozen=True)
class GroupOfLimit:
    attribute: str
    number: int


@dataclass(eq=False)
class LimitPrices:
    """One floor or cap, with a price for each of its members.

    Between two listings of a member, its price only drifts with the `clock`, which is all the exposure that
    was handed out. The drift is added when the member is a candidate, so a request costs O(candidates).

    Steering at the limit itself would leave half of the members just short of it. So each one aims past the
    limit until it has built up a small reserve.

    Attributes:
        text: the option's value, as it was given.
        applies: whether each provider or item is in the limit's group. If it can be listed, it is a member.
        cumulative_shortfall: the exposure missing or in excess, times the step.
        offered: whether a member has been a candidate in the `waiting` requests since the last update.
        updated, stakes_updated: the `clock` and the `stakes` at the member's last update.
        patience: the most drift that is added, in exposure. Past it, a provider is absent and not owed.
        joined: the `total` when a member joined. For one that has left, the total while it was a member.
        clock, stakes, total: all exposure so far, by the requests' paces, stakes and whole weights.
        unavailable: the exposure, by the clock, that was due to providers while they were absent.
    """

    kind: LimitKind
    text: str
    amount: Amount
    group: GroupOfLimit | None
    applies: Annotated[Bools, Stored(per=MEMBER)]
    asinh_prices: _BatchSums
    cumulative_shortfall: _BatchSums
    offered: Annotated[Bools, Stored(per=MEMBER)]
    updated: _Sums
    stakes_updated: _Sums
    patience: Annotated[Floats, Stored(per=MEMBER, blank=FIRST_PATIENCE)]
    delivered: _Sums
    joined: _Sums
    waiting: Annotated[int, Stored(high=_BATCH - 1)] = 0
    clock: float = 0.0
    stakes: float = 0.0
    total: float = 0.0
    unavailable: float = 0.0

    @property
    def title(self) -> tuple[str, str]:
        return self.kind, self.text

    @property
    def needs_providers(self) -> bool:
        return self.kind != "item_cap"

    def attach(self, setting: Setting) -> None:
        self._setting, self._catalog = setting, setting.catalog
        self._is_floor, self._on_items = self.kind == "provider_floor", self.kind == "item_cap"
        self.registry = self._catalog.items if self._on_items else self._catalog.providers
        check_size(self, MEMBER, len(self.registry.keys))
        labels = self.group and self._catalog.attributes.get(self.group.attribute)
        if self.group and not (labels and self.group.number < len(labels.groups)):
            refuse("group", "a group of one of the catalog's attributes")
        for stamps, clock in ("updated", "clock"), ("stakes_updated", "stakes"), ("joined", "total"):
            if getattr(self, stamps).max(initial=0) > getattr(self, clock):
                refuse(stamps, f"no later than {clock}")
        self._members = np.append(self.applies & self._can_be_listed(np.arange(len(self.applies))), False)
        self._n_members = int(self._members.sum())
        extend(self, MEMBER, 1)

    def _can_be_listed(self, members: Ints) -> Bools:
        return (
            ~is_barred(self._catalog.states[members]) if self._on_items else self._catalog.is_active(members)
        )

    def refresh(self, item: int, providers: Sequence[int]) -> None:
        if len(self.applies) <= len(self.registry.keys):
            self._members = np.pad(self._members, (0, len(self.applies) + 1))
            extend(self, MEMBER, len(self.applies) + 1)
        for member in [item] if self._on_items else providers:
            is_known = self.registry.has(member)
            self.set_applies(member, is_known and self._applies(member, item))
            if not is_known:
                clear(self, MEMBER, member)

    def _applies(self, member: int, item: int) -> bool:
        """Under labels of items, a provider stays in a group until `regroup` looks at all of its items."""
        if self.group is None:
            return True
        labels, group = self._catalog.attributes[self.group.attribute], self.group.number
        if self._on_items:
            return labels.has(item, group)
        if labels.of_providers is not None:
            return bool(labels.of_providers[member] == group)
        return self.applies[member] or (labels.has(item, group) and member in self._catalog.links.of(item))

    def set_applies(self, member: int, applies: bool) -> None:
        self.applies[member] = applies
        is_member = bool(applies and self._can_be_listed(np.array(member)))
        if is_member != self._members[member]:
            self._members[member], self._n_members = is_member, self._n_members + (1 if is_member else -1)
            self.updated[member], self.stakes_updated[member] = self.clock, self.stakes
            self.joined[member] = max(self.total - self.joined[member], 0)

    def regroup(self, providers: Sequence[int]) -> None:
        """Take these providers out of the limit's group if none of their items has its label any more."""
        catalog = self._catalog
        labels = self.group and catalog.attributes[self.group.attribute]
        if self.group and labels and labels.of_providers is None and not self._on_items:
            items = [item for item in catalog.items.numbers.values() if labels.has(item, self.group.number)]
            for provider in set(providers).difference(*map(catalog.links.of, items)):
                self.set_applies(provider, False)

    def aim(self) -> None:
        among = max(self._catalog.n_listed if self._on_items else self._catalog.n_active, 1)
        slot = self._setting.slot
        self._share = share = min(self.amount.share(among), 1.0)
        self._step = float(step_for(np.array(share), slot, _STEP))
        self._sign = 1 if self._is_floor else -1
        self._reserve = _RESERVE_PRICE + _RESERVE_SLOTS * self._step * slot
        # The members cannot all aim further past the limit than there is exposure to go round.
        if self._is_floor:
            most, room = _MOST_EXTRA, 1 / max(share * self._n_members, _LEAST_SHARE) - 1
        else:
            most = _MOST_WITHHELD
            room = 1 - 1 / max(share * among, _LEAST_SHARE) if self._n_members >= among else 1
        self._most_past = min(max(room / 2, 0.0), most)

    def _now(self, members: Ints) -> Floats:
        """The members' asinh prices with their drift."""
        highest = self._setting.scale.ceiling * self._members[members]
        if not (self._is_floor or self._share):
            return np.asarray(highest)
        waited = np.minimum(self.clock - self.updated[members], self.patience[members])
        return within(
            self.asinh_prices[members] + waited * (self._sign * self._step * self._share), 0, highest
        )

    def boosts(self, items: Ints, providers: Cells | None, terms: Terms | None) -> Floats:
        cells = Cells(items) if self._on_items or providers is None else providers
        prices = cells.mean(np.sinh(self._now(cells.members)))
        return prices if self._is_floor else -prices

    def record(self, listing: Listing) -> None:
        # A list has so few slots that a loop takes a quarter of the time of NumPy's calls.
        weights, attention, step = listing.weights, listing.attention.tolist(), -self._sign * self._step
        delivered, prices, shortfall = (
            self.delivered.data,
            self.asinh_prices.data,
            self.cumulative_shortfall.data,
        )
        whole, by_pace, by_stake, is_member = (
            weights.whole,
            step * weights.pace,
            step * weights.stake,
            self._members.data,
        )
        for item, of_slot in zip(listing.items.tolist(), attention, strict=True):
            for member in (members := (item,) if self._on_items else self._catalog.links.of(item)):
                if is_member[member]:
                    exposure = of_slot * (1 / len(members))
                    delivered[member] += exposure * whole
                    prices[member] += exposure * by_pace
                    shortfall[member] += exposure * by_stake
        self.total += (handed_out := float(listing.attention.sum())) * whole
        if not weights.pace:
            return
        self.clock = self.clock + handed_out * listing.weights.pace
        self.stakes = self.stakes + handed_out * listing.weights.stake
        self.offered[
            listing.candidates if self._on_items or not listing.providers else listing.providers.members
        ] = True
        self.waiting = (self.waiting + 1) % _BATCH
        if not self.waiting:
            self.update(np.flatnonzero(self.offered))

    def update(self, offered: Ints) -> None:
        """Add the drift of these providers or items to their prices and shortfalls."""
        self.offered[offered] = False
        members, ceiling = offered[self._members[offered]], self._setting.scale.ceiling
        gaps = self.clock - self.updated[members]
        patience = self.patience[members]
        rate = self._step * self._share
        waited, due = np.minimum(gaps, patience), (self.stakes - self.stakes_updated[members]) * rate
        if self._is_floor:
            self.unavailable += self._share * float((gaps - waited).sum())
            due *= waited / np.maximum(gaps, _TINY)
        shortfall = self.cumulative_shortfall[members] + self._sign * due
        past = within(shortfall - self._sign * due / 2 + self._reserve, 0, self._most_past)
        prices = within(self.asinh_prices[members] + waited * rate * (self._sign + past), 0, ceiling)
        if not self._is_floor and 0 < len(members) == len(offered) and (lowest := prices.min()) > 0:
            # With every candidate over its cap, as in an outage of the others, a common rise changes no list.
            prices = np.arcsinh(np.sinh(prices) - np.sinh(lowest))
            shortfall -= max(float(shortfall.mean()) + self._reserve, 0)
        # What is missed at the highest price that can help is not repaid.
        most = np.where(self._setting.scale.is_near_ceiling(prices), 0, ceiling)
        self.asinh_prices[members] = prices
        self.cumulative_shortfall[members] = within(shortfall, -2 * self._reserve, most)
        self.updated[members], self.stakes_updated[members] = self.clock, self.stakes
        patience = next_patience(patience, gaps)
        if not self._is_floor:  # Drift past a price of 0 would cancel the member's next listings in advance.
            patience = np.minimum(patience, prices / max(rate * (1 - _MOST_WITHHELD), _TINY) + _BATCH)
        self.patience[members] = patience

    def is_idle(self, items: Ints) -> Bools:
        """Whether each item has no price, and is within the cap."""
        allowed = self._share * (self.total - self.joined[items])
        return np.asarray((self._now(items) == 0) & (self.delivered[items] <= allowed))

    def tally(self) -> Tally:
        members = self.registry.in_order()
        members, top_slot = members[self._members[members]], self._setting.top_slot
        spans = self.total - self.joined[members]
        is_stuck = self._setting.scale.is_near_ceiling(self._now(members)) & (self._share > 0)
        absence = np.maximum(self.clock - self.updated[members] - self.patience[members], 0)
        unavailable = absence * (self._share if self._is_floor else 0) * ~self.offered[members]
        unit = self.total / self.stakes if self.stakes else 1
        sums = {"delivered": self.delivered[members], "span": spans, "due": self._share * spans}
        sums |= {
            "slots_due": self._share * spans / (top_slot * unit or 1),
            "stuck": is_stuck + unavailable // top_slot,
        }
        # The last two hold totals, spread evenly over the members so that replicas add up.
        evenly = np.full(len(members), 1 / max(len(members), 1))
        sums |= {"unavailable": unavailable + self.unavailable * evenly, "clock": self.clock * evenly}
        return Tally([self.registry.keys[member] for member in members.tolist()], sums)

    def status(self, tally: Tally) -> Document:
        names, sums, _ = tally
        delivered, spans, stuck = sums["delivered"], sums["span"], np.flatnonzero(sums["stuck"])
        is_met = (delivered >= sums["due"] if self._is_floor else delivered <= sums["due"]) & (spans > 0)
        # While a limit is worth less than one slot, a member can be on the wrong side only by chance.
        can_tell = sums["slots_due"] >= 1 if self._share else spans > 0
        shares = delivered[can_tell] / spans[can_tell]
        return {
            "limit": self._share,
            "members": len(names),
            "met": int(is_met.sum()),
            "too_early": int((~is_met & ~can_tell).sum()),
            "worst": float(shares.min() if self._is_floor else shares.max()) if len(shares) else None,
            "unavailable": float(sums["unavailable"].sum() / max(sums["clock"].sum(), 1)),
            "n_out_of_reach": len(stuck),
            "out_of_reach": [names[member] for member in stuck[:_NAMED]],
        }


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
"""Exposure fades over ten slots for each provider. A longer memory lets one day make up for another."""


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

    def boosts(self, items: Ints, providers: Cells | None, terms: Terms | None) -> Floats:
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
            "out_of_reach": ["provider_gini"] if self._setting.scale.is_near_ceiling(asinh_price) else [],
        }
