"""Prices that hold one attribute's groups at their shares of exposure."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Annotated

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.fields import LARGEST, Document, Stored, check_size, extend, refuse, with_nulls
from provfair.data.groups import Credit
from provfair.serving.catalog import UNLABELLED, Cells
from provfair.serving.slices import Counted, SlicePrices, SlicesRecord
from provfair.serving.steering import (
    GUARD_SLACK,
    MAX_ASINH_PRICE,
    Guard,
    Listing,
    Setting,
    Tally,
    Terms,
    step_for,
    within,
)

BATCH = 96
"""The most requests between steps. A price takes hundreds to settle, so the delay costs nothing."""
GROUP = "group"

_SLICED_BATCH = 256
"""Slices take longer to count, and end a batch early when one of them needs it."""
_FIRST_BATCH = 12
"""The first batches are short, since the live traffic may be far from that of the fit."""
_STEP = 0.08
"""A larger step follows drift sooner, and loses more score to noise. This loses about 2%."""
_REPAYMENT = 0.6
"""How fast a shortfall is repaid, against how fast a price moves. Much more would overshoot."""
_MOST_REPAID = 0.12
"""To repay a shortfall, a small group gets at most this much more than its share."""
_GRACE = 2.0
"""A group is absent once it has been due the exposure of this many lists without having a candidate."""
_REQUESTS_PER_LOOK = 3
"""Whether to end a batch early is judged on a sample of its lists, since a look at each would be slow."""
_EARLY_STEP, _SURPRISE = 2.5, 3
"""In standard deviations: the miss of a whole batch that ends one early, and a miss that is not by chance."""
_ACCELERATION, _LONGEST_STREAK = 8.0, 2
"""Each further surprise in one direction counts this many times as much as the one before."""
_LEAP, _LONGEST_LEAP = 0.2, 1.0
"""A leap stays under Newton's step for typical scores, and changes a price at most threefold."""
_BIAS_MEMORY, _PRIOR_REQUESTS = 0.2, 100
"""The bias of the trimmed weights is a mean over about 1,000 requests, and at least 100 of the heaviest."""
RECENT_REQUESTS = 2_000
_QUEUED_CANDIDATES = 5_000
"""A larger request is counted at once, which bounds the memory of the queue."""
_DIGITS = 6
_ROUNDING = 10.0**-_DIGITS

_AsinhPrices = Annotated[Floats, Stored(-MAX_ASINH_PRICE, MAX_ASINH_PRICE, GROUP)]
_Sums = Annotated[Floats, Stored(-LARGEST, LARGEST, GROUP)]
_BatchSums = Annotated[Floats, Stored(-1e30, 1e30, GROUP)]


@dataclass(eq=False)
class LiveTarget:
    """Some groups have a `fixed` share. The others, with NaN there, split the rest by size or equally.

    Attributes:
        below, above: each group's bounds, less its target. An infinite one does not bind.
    """

    equal: bool
    fixed: Annotated[Floats, Stored(0, 1, GROUP, math.nan)]
    below: Annotated[Floats, Stored(-2, 2, GROUP, -math.inf)]
    above: Annotated[Floats, Stored(-2, 2, GROUP, math.inf)]

    @property
    def rest(self) -> float:
        rest = 1 - float(np.nansum(self.fixed))
        return rest if rest > _ROUNDING else 0.0

    def shares(self, sizes: Floats) -> Floats:
        """The target for a catalog with this many items in each group."""
        sharing = np.isnan(self.fixed)
        weights = sharing * (sizes > 0 if self.equal else sizes)
        if not weights.any():
            weights = sharing
        return np.where(sharing, self.rest * weights / (weights.sum() or 1), self.fixed)

    def check(self, n_groups: int) -> None:
        check_size(self, GROUP, n_groups)
        if np.nansum(self.fixed) > 1 + _ROUNDING:
            refuse("target.fixed", "shares that add up to at most 1")
        if (self.below > self.above).any():
            refuse("target.below", "no higher than above")

    def extend(self, extra: int) -> None:
        """A new group shares the rest, within the loosest bounds that any group has."""
        self.fixed = np.pad(self.fixed, (0, extra), constant_values=np.nan)
        self.below, self.above = (
            np.pad(self.below, (0, extra), "minimum"),
            np.pad(self.above, (0, extra), "maximum"),
        )


@dataclass(eq=False)
class SharePrices:
    """Dual gradient steps, with a second integrator that repays what was missed while a price moved.

    Attributes:
        asinh_prices: positive where a group is held at its lower bound, and negative at its upper.
        cumulative_shortfall: the exposure that each group is owed, times its step.
        weight_bias: how much more of the exposure a group has by `pace` than by the requests' whole weights.
        streaks: how many steps in a row found a group surprisingly short or, if negative, ahead.
        unsupplied: the exposure that each group has been due since it last had a candidate.
        paced, trimmed_off: each group's exposure in the `waiting` requests since the last step, by those
            weights.
        staked: those requests' labelled exposure, by their stakes.
        batch: the requests after which the next step is due.
        squared_paces: the sum of the squares of those requests' paced exposure.
        excess: how far a sample of those requests was past the bounds, weighted by the prices.
        delivered, due, recent: each group's exposure, what its target entitled it to, and its exposure
            lately.
        unavailable: the exposure that was due to each group, and that the candidates could not supply.
        paced_below, paced_above, due_below, due_above: how far the requests' own targets have moved the
            bounds, in exposure: in the `waiting` requests, and in all.
        slices: the prices of each slice. Those here are for the requests that are in none, or in rare ones.
    """

    attribute: str
    credit: Credit
    target: LiveTarget
    asinh_prices: _AsinhPrices
    cumulative_shortfall: _AsinhPrices
    weight_bias: Annotated[Floats, Stored(-1, 1, GROUP)]
    streaks: Annotated[Floats, Stored(-_LONGEST_STREAK, _LONGEST_STREAK, GROUP)]
    unsupplied: Annotated[Floats, Stored(per=GROUP)]
    paced: _BatchSums
    trimmed_off: _BatchSums
    delivered: _Sums
    due: _Sums
    recent: _Sums
    unavailable: _Sums
    paced_below: _BatchSums
    paced_above: _BatchSums
    due_below: _Sums
    due_above: _Sums
    slices: SlicesRecord = field(default_factory=SlicesRecord)
    guard: Guard = field(default_factory=Guard)
    waiting: Annotated[int, Stored(high=_SLICED_BATCH - 1)] = 0
    batch: Annotated[int, Stored(1, _SLICED_BATCH)] = _FIRST_BATCH
    staked: Annotated[float, Stored(-1e30, 1e30)] = 0.0
    squared_paces: float = 0.0
    excess: Annotated[float, Stored(-LARGEST)] = 0.0

    needs_providers = False

    @property
    def title(self) -> tuple[str, str]:
        return "shares", self.attribute

    def terms(self) -> list[object]:
        """What replicas have in common, even if one has more groups by now."""
        target = self.target
        fixed = {
            label: share for label, share in zip(self.labels.groups, target.fixed, strict=True) if share >= 0
        }
        upper_bounds = set(target.above.round(_DIGITS).tolist())
        return [self.credit, target.equal, fixed, upper_bounds, round(float(target.below.max()), _DIGITS)]

    def attach(self, setting: Setting) -> None:
        if self.attribute not in setting.catalog.attributes:
            refuse("attribute", f"one of {list(setting.catalog.attributes)}")
        self._setting, self.labels = setting, setting.catalog.attributes[self.attribute]
        self._queue: list[Listing] = []
        check_size(self, GROUP, len(self.labels.groups))
        self.target.check(len(self.labels.groups))
        self.by_slice = SlicePrices(self.slices, len(self.labels.groups), setting)

    def refresh(self, item: int, providers: Sequence[int]) -> None:
        if extra := len(self.labels.groups) - len(self.asinh_prices):
            extend(self, GROUP, extra)
            self.target.extend(extra)
            self.by_slice.add_groups(extra)

    def aim(self) -> None:
        self.shares = self.target.shares(self.labels.sizes())
        # No share is below -1 or above 2, so these do not bind, and need no care for infinities.
        self._low = within(self.shares + self.target.below, -1, 2)
        self._high = within(self.shares + self.target.above, -1, 2)
        self._is_exact = bool((self._low == self._high).all())
        self._nearest = within(within(self.shares, self._low, self._high), 0, 1)
        self._variance = self._nearest * (1 - self._nearest)
        self._has_extremes = not self._variance.all()
        self._steps = step_for(self._nearest, self._setting.slot, _STEP)
        self._signatures = self.labels.cells()
        self._price()

    def _price(self) -> None:
        prices, cells = np.sinh(self.asinh_prices), self._signatures
        bounds = np.where(prices > 0, self._low, self._high)
        self._bounds = np.where(prices == 0, self._nearest, bounds)
        self._offsets = self._repayment() + self.weight_bias
        self._excesses = cells.mean(prices[cells.members]) - prices.dot(bounds)
        self._boosts = self._excesses + math.sinh(self.guard.asinh_price)
        self._excesses[UNLABELLED] = self._boosts[UNLABELLED] = 0
        self._by_group = np.append(prices + (math.sinh(self.guard.asinh_price) - prices.dot(bounds)), 0)
        variance = float(self._nearest.dot(prices * prices) - self._nearest.dot(prices) ** 2)
        noise = math.sqrt(max(variance, 0) * BATCH / _REQUESTS_PER_LOOK * self._setting.slot)
        self._most_excess = _EARLY_STEP * noise / (1 + float(np.abs(self.streaks).max())) or math.inf

    def _repayment(self) -> Floats:
        """How far past its bound each group aims, to repay its shortfall."""
        variance = self._variance
        repaid = within(_REPAYMENT * self.cumulative_shortfall, -_MOST_REPAID, _MOST_REPAID) * variance
        if self._is_exact:  # One group can be repaid only by the others.
            repaid -= variance * (repaid.sum() / (variance.sum() or 1))
        return np.asarray(repaid)

    def boosts(self, items: Ints, providers: Cells | None, terms: Terms | None) -> Floats:
        if terms is None:
            return self._boosts[self.labels.of_items[items]]  # type: ignore[no-any-return]
        cells, labels = self._signatures, self.labels
        of_items = labels.by_slice[labels.index.row(terms.keyed)] if labels.index.keys else labels.of_items
        by_signature = cells.mean(self.by_slice.enter(terms.chains, self._by_group).take(cells.members))
        return by_signature.take(of_items.take(items))  # type: ignore[no-any-return]

    def record(self, listing: Listing) -> None:
        if self._queue and (listing.terms is None) != (self._queue[0].terms is None):
            self.count_queued()
        self._queue.append(listing)
        self.waiting += 1
        is_due, is_slice_due = (
            self.waiting >= self.batch,
            listing.terms and self.by_slice.queue(listing.weights.pace > 0),
        )
        if not (listing.terms or self.waiting % _REQUESTS_PER_LOOK):
            excess = float(self._excesses[self.labels.of_items[listing.items]].dot(listing.attention))
            self.excess += excess * listing.weights.pace
            is_due |= abs(self.excess) > self._most_excess
        if is_due:
            self.count_queued()
            self.recent *= 1 - self.waiting / RECENT_REQUESTS
            self.batch = min(self.batch + _FIRST_BATCH, _SLICED_BATCH if listing.terms else BATCH)
            if listing.weights.pace:
                self._step()
            self.paced[:] = self.trimmed_off[:] = self.staked = self.squared_paces = self.excess = 0.0
            self.paced_below[:] = self.paced_above[:] = self.waiting = 0
        elif is_slice_due or len(listing.candidates) > _QUEUED_CANDIDATES:
            self.count_queued()

    def count_queued(self) -> None:
        """Counting lists together is quicker. Call this before an item's labels or number change."""
        if not (queue := self._queue):
            return
        self._queue, terms = [], [listing.terms for listing in queue if listing.terms]
        by_list = np.fromiter(chain.from_iterable(listing.weights for listing in queue), np.float64)
        weights, paces, stakes, trimmed_off = by_list.reshape(len(queue), -1).T
        lists, items, attention = _end_to_end(map(attrgetter("items", "attention"), queue))
        signatures = self._signatures_of(queue, lists, items)
        plain = self._signatures_of(queue, lists, np.concatenate([listing.plain for listing in queue]))
        gains = np.subtract(signatures != UNLABELLED, plain != UNLABELLED, dtype=np.float64)

        exposure = self._by_list(len(queue), lists, signatures, attention)
        if self.credit == "provider":  # Each list counts once, however many pages it has.
            pages, items, of_pages = _end_to_end(listing.earlier for listing in queue)
            earlier = self._by_list(len(queue), pages, self._signatures_of(queue, pages, items), of_pages)
            exposure = _as_shares(earlier + exposure) - _as_shares(earlier)
        delivered, labelled = weights.dot(exposure), exposure.sum(axis=1)
        self.delivered += delivered
        self.recent += delivered
        self.due += self.shares * delivered.sum()
        offered = partial(self._offered, queue)
        if terms:
            surplus = np.bincount(lists, (gains + GUARD_SLACK) * attention, len(queue)) * 1.0
            parts, below, above = self._count_slices(terms, (weights, paces, exposure, surplus), offered)
            paces, stakes, trimmed_off = paces * parts, stakes * parts, trimmed_off * parts
        paced = attention * paces[lists]
        self.guard.record(float(gains.dot(paced)), float(paced.sum()))
        if (is_absent := self._absent(exposure, offered)).any():
            self.unavailable += (weights * labelled).dot(is_absent) * within(self._bounds, 0, 1)
            exposure = self._excused(exposure, is_absent)
        if terms:
            counted = paces * labelled * ~is_absent.any(axis=1)
            self.paced_below += counted.dot(below)
            self.paced_above += counted.dot(above)
        self.paced += paces.dot(exposure)
        self.trimmed_off += trimmed_off.dot(exposure)
        self.staked += float(stakes.dot(labelled))
        self.squared_paces += float((paces * paces).dot(np.abs(labelled)))

    def _count_slices(
        self,
        terms: Sequence[Terms],
        lists: tuple[Floats, Floats, Floats, Floats],
        offered: Callable[[], Floats],
    ) -> tuple[Floats, Floats, Floats]:
        """Each list's part in the prices of all traffic, and how far its own bounds are from theirs."""
        weights, _, exposure, _ = lists
        bounds = self.by_slice.bounds(terms, self.attribute, self.shares, offered)
        shares, low, high = (np.broadcast_to(rows, exposure.shape) for rows in bounds)
        counted = weights * exposure.sum(axis=1)
        self.due += counted.dot(shares - self.shares)
        self.due_below += counted.dot(low - shares - within(self.target.below, -2, 2))
        self.due_above += counted.dot(high - shares - within(self.target.above, -2, 2))
        parts = self.by_slice.count(terms, Counted(*lists, offered, shares, low, high), self._by_group)
        return parts, low - self._low, high - self._high

    def _signatures_of(self, queue: Sequence[Listing], lists: Ints, items: Ints) -> Ints:
        """Each item's, in the slice of its list."""
        if not (index := self.labels.index).keys:
            return np.asarray(self.labels.of_items[items])
        rows = index.rows([listing.terms.keyed if listing.terms else {} for listing in queue])
        return np.asarray(self.labels.by_slice[rows[lists], items])

    def _by_list(
        self, n_lists: int, lists: Ints, signatures: Ints, attention: Floats | None = None
    ) -> Floats:
        """Lists × groups: the exposure of some slots or, without `attention`, their parts."""
        cells, width = self.labels.links.cells(signatures), len(self.shares) + 1
        if attention is not None and self.credit == "provider":
            attention = attention * self.labels.n_providers[signatures]
        places = cells.repeat(lists) * width + cells.members + 1
        sums = np.bincount(
            places, cells.parts if attention is None else cells.split(attention), n_lists * width
        )
        return sums.reshape(n_lists, width)[:, 1:].astype(np.float64)

    def _offered(self, queue: Sequence[Listing]) -> Floats:
        """Lists × groups: each group's part of the candidates."""
        candidates = [listing.candidates for listing in queue]
        lists = np.arange(len(queue)).repeat(list(map(len, candidates)))
        return self._by_list(len(queue), lists, self._signatures_of(queue, lists, np.concatenate(candidates)))

    def _absent(self, exposure: Floats, offered: Callable[[], Floats]) -> Bools:
        """Lists × groups: whether the group had gone too long without a candidate to be owed any more."""
        due = np.multiply.outer(np.abs(exposure.sum(axis=1)).cumsum(), self._nearest)

        def since(is_offered: Bools) -> Floats:
            return np.asarray(due - np.maximum.accumulate(np.where(is_offered, due, -self.unsupplied)))

        # What was listed was on offer, which mostly spares a look at all the candidates.
        if (unsupplied := since(exposure > 0)).max() > _GRACE:
            unsupplied = since(offered() > 0)
        self.unsupplied = np.minimum(unsupplied[-1], 2 * _GRACE)
        return np.asarray(unsupplied > _GRACE)

    def _excused(self, exposure: Floats, is_excused: Bools) -> Floats:
        """The exposure as if these groups had got just what they aim at, so that they move no price."""
        aims, others = within(self._bounds + self._offsets, 0, 1) * is_excused, exposure * ~is_excused
        rest = np.maximum(1 - aims.sum(axis=-1, keepdims=True), 1 / BATCH)
        return np.asarray(others + aims * (others.sum(axis=-1, keepdims=True) / rest))

    def _step(self) -> None:
        prices, steps, ceiling = self.asinh_prices, self._steps, self._setting.scale.ceiling
        exposure = self.paced
        if (labelled := float(exposure.sum())) > _ROUNDING:
            self._learn_weight_bias(exposure / labelled)
            if self._is_near_ceiling().any():
                exposure = self._within_reach(exposure, labelled)
                labelled = float(exposure.sum())
            moved = prices + steps * (self._offsets * labelled - exposure)
            to_low, to_high = moved + steps * labelled * self._low, moved + steps * labelled * self._high
            to_low, to_high = to_low + steps * self.paced_below, to_high + steps * self.paced_above
            change = np.maximum(to_low, np.minimum(to_high, 0)) - prices
            repaid = steps * labelled * (self._offsets - self.weight_bias)
            self.cumulative_shortfall = within(self.cumulative_shortfall + change - repaid, -ceiling, ceiling)
            prices = within(self._accelerated(prices + change, change, labelled), -ceiling, ceiling)
            if self._has_extremes:  # Nothing else would bring such a price down, once it has done its work.
                is_met = (self._variance == 0) & (self.paced == self.paced.sum() * self._nearest)
                prices = within(prices, is_met - ceiling, ceiling - is_met)
            if not self._is_exact and (prices.min() > 0 or prices.max() < 0):  # A part common to all is idle.
                prices = np.arcsinh(np.sinh(prices) - np.sinh(prices[np.abs(prices).argmin()]))
            self.asinh_prices = prices
        self.guard.step(ceiling)
        self._price()

    def _learn_weight_bias(self, paced_shares: Floats) -> None:
        surprise = paced_shares * self.trimmed_off.sum() - self.trimmed_off - self.weight_bias * self.staked
        memory = max(self._setting.traffic.effective_requests * _BIAS_MEMORY + _PRIOR_REQUESTS, self.staked)
        self.weight_bias = within(self.weight_bias + surprise / memory, -self._variance, self._variance)

    def _within_reach(self, exposure: Floats, labelled: float) -> Floats:
        """What a group misses at the highest price that can help is not owed, or all prices would wind up."""
        missed = self._bounds * labelled - exposure
        is_stuck = self._is_near_ceiling() & (missed * self.asinh_prices > 0)
        self.unavailable += np.maximum(missed, 0) * is_stuck * self._setting.traffic.typical_weight.value
        return self._excused(exposure, is_stuck)

    def _is_near_ceiling(self) -> Bools:
        return self._setting.scale.is_near_ceiling(np.abs(self.asinh_prices))

    def _accelerated(self, prices: Floats, change: Floats, labelled: float) -> Floats:
        """A price that is far off, as after a shortage, leaps while its misses are too large for chance."""
        setting = self._setting
        noise = _SURPRISE * np.sqrt(self._variance * (self.squared_paces * setting.slot)) + setting.top_slot
        signs = np.sign(change)
        lengths = np.maximum(self.streaks * signs, 0)
        is_surprise = np.abs(change) * np.sqrt(1 + lengths) > noise * self._steps  # a streak lowers the bar
        self.streaks = signs * is_surprise * np.minimum(lengths + 1, _LONGEST_STREAK)
        lengths *= is_surprise
        if not lengths.any():
            return prices
        missed = np.abs(change) / (self._steps * labelled)
        longest = np.minimum(_LEAP * missed / np.maximum(self._variance, _ROUNDING), _LONGEST_LEAP)
        leapt = prices + within(change * (_ACCELERATION**lengths - 1), -longest, longest)
        return np.where((leapt * prices > 0) & (signs * self.cumulative_shortfall > 0), leapt, prices)

    def tally(self) -> Tally:
        self.count_queued()
        sums = {
            name: getattr(self, name).copy()
            for name in ("delivered", "due", "recent", "unavailable", "due_below", "due_above")
        }
        sums |= {"target": self.shares, "below": self.target.below, "above": self.target.above}
        sums |= {"price": np.sinh(self.asinh_prices), "replicas": np.ones(len(self.shares))}
        sums["stuck"] = (self._is_near_ceiling() | (self.unsupplied > _GRACE)).astype(np.float64)
        return Tally(list(self.labels.groups), sums, self.by_slice.tally(self.labels.groups))

    def status(self, tally: Tally) -> Document:
        groups, sums, slices = tally
        assert slices is not None
        target, below, above, price = (
            sums[key] / sums["replicas"] for key in ("target", "below", "above", "price")
        )
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            delivered, due, recent = (sums[key] / sums[key].sum() for key in ("delivered", "due", "recent"))
            unavailable, gaps = sums["unavailable"] / sums["delivered"].sum(), delivered - due
            if (is_sliced := self.by_slice.is_used) and (total := sums["delivered"].sum()):
                target = due
                below, above = (
                    within(end, -2, 2) + sums[key] / total
                    for end, key in ((below, "due_below"), (above, "due_above"))
                )
            misses = gaps - np.clip(gaps, below, above)
        columns = {"target": target, "low": target + below, "high": target + above, "delivered": delivered}
        columns |= {end: within(columns[end], 0, 1) for end in ("low", "high") if is_sliced}
        columns |= {"recent": recent, "unavailable": unavailable, "price": price}
        rows = zip(*map(with_nulls, columns.values()), strict=True)
        return {
            "delta_e": with_nulls(np.abs(gaps).max(keepdims=True))[0],
            "miss": with_nulls(np.abs(misses).max(keepdims=True))[0],
            "groups": {
                label: dict(zip(columns, row, strict=True)) for label, row in zip(groups, rows, strict=True)
            },
            "out_of_reach": [groups[group] for group in np.flatnonzero(sums["stuck"]).tolist()],
            **({"slices": self.by_slice.status(slices)} if is_sliced else {}),
        }


def _end_to_end(lists: Iterable[tuple[Ints, Floats]]) -> tuple[Ints, Ints, Floats]:
    """From lists of items with their attention: each slot's list, item and attention."""
    items, attention = zip(*lists, strict=True)
    return (
        np.arange(len(items)).repeat(list(map(len, items))),
        np.concatenate(items),
        np.concatenate(attention),
    )


def _as_shares(exposure: Floats) -> Floats:
    totals = exposure.sum(axis=1, keepdims=True)
    return np.asarray(exposure / np.where(totals > 0, totals, 1))
