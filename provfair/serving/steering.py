"""What the prices of all constraints share.

A price is stored as its asinh, in units of the scale's spread. So a small price moves by even steps and a
large one by even ratios, and neither depends on the size of the scores.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.attention import LOG
from provfair.data.constraints import SCALE_RANGE, SPREAD_DEPTH, Cost
from provfair.data.fields import Document, Stored
from provfair.data.slices import Slice
from provfair.serving.catalog import Cells, LiveCatalog

SMALLEST, LARGEST = SCALE_RANGE
MAX_ASINH_PRICE = 30.0

_MEMORY = 1_000
"""The samples that a typical size averages. Noise in the unit is noise in every price, so they are many."""
_FITTED_SAMPLES = 200
"""The fitted spread counts as this many samples, so that live requests soon outweigh it."""
_VARIANCE_MEMORY = 100
_LEAST_DEVIATION = 0.25
"""Sizes within about a quarter of each other count as alike, however steady they have been."""
# Page's CUSUM test, in standard deviations. Four outliers in a row pass the threshold, and fewer cannot.
_OUTLIER, _ALLOWANCE, _THRESHOLD = 3.5, 1, 8

_LOWEST_CEILING, _RANGES_TO_CEILING = 20, 4
"""A price of a few times the range of the utilities has done all that a price can do."""
_REQUESTS_PER_SAMPLE = 47
"""What cannot jump with the scale is only sampled. A prime number sees every kind of traffic."""
_SHARPNESS_BAND = 2
"""The fitted sharpness of the `ndcg` cost holds until scores are this many times as wide, or as narrow."""

_NEAR_CEILING = math.log(2)
"""A price this near the ceiling is half of it, which already outweighs any difference in score."""
FIRST_PATIENCE = 200.0
"""The lists that a new provider may go without being a candidate before it counts as absent."""

HORIZON = 2_000
"""The requests within which a price should settle."""
_WEIGHT_KEPT = 0.9998
"""Sums of weights fade over about 5,000 requests, so that one huge weight is forgotten in time."""
_MOST_PACE = 8
"""No request moves the prices by more than this many ordinary ones would."""
_PACE_MEMORY = 200
_MOST_STAKE = 2
"""A weight far above all before it counts as two of them, until more like it have come."""
GUARD_STEP = 0.05
GUARD_SLACK = 0.0005
"""The share of exposure that the covered items may lose, so that a guard with nothing to do falls to 0."""
_GAPS_WAITED, _PATIENCE_KEPT = 3, 0.95
"""A provider is waited for three times as long as the longest of about its last 20 gaps."""


@dataclass
class Typical:
    """The geometric mean of a positive quantity. A wild sample hardly moves it, and a lasting jump restarts
    it.

    Attributes:
        variance: that of the samples' logarithms.
        rise, fall: the evidence so far that the size has jumped up, or down.
    """

    value: Annotated[float, Stored(SMALLEST, LARGEST)]
    samples: Annotated[int, Stored(high=_MEMORY)] = 0
    variance: Annotated[float, Stored(high=1e6)] = 0.25
    rise: Annotated[float, Stored(high=_THRESHOLD)] = 0.0
    fall: Annotated[float, Stored(high=_THRESHOLD)] = 0.0

    def observe(self, sample: float) -> None:
        sample = min(max(sample, SMALLEST), LARGEST)
        deviation = max(math.sqrt(self.variance), _LEAST_DEVIATION)
        surprise = min(max(math.log(sample / self.value) / deviation, -_OUTLIER), _OUTLIER)
        self.rise = max(self.rise + surprise - _ALLOWANCE, 0.0)
        self.fall = max(self.fall - surprise - _ALLOWANCE, 0.0)
        if max(self.rise, self.fall) > _THRESHOLD:
            self.value, self.samples, self.rise, self.fall = sample, 1, 0.0, 0.0
            return
        change, self.samples = surprise * deviation, min(self.samples + 1, _MEMORY)
        self.value = min(max(self.value * math.exp(change / self.samples), SMALLEST), LARGEST)
        self.variance += (change * change - self.variance) / _VARIANCE_MEMORY


@dataclass
class Scale:
    """Each is typical of a request.

    Attributes:
        spread: the standard deviation of its best utilities, which is the unit of all prices.
        reach: the range of all its utilities, in spreads.
        lead: how far its best scores are ahead, for the `ndcg` cost.
    """

    cost: Cost
    spread: Typical
    reach: Typical
    lead: Typical

    @classmethod
    def fitted(cls, cost: Cost, spread: float, highest_price: float) -> "Scale":
        """Until requests show the range, the ceiling leaves room for the fitted prices."""
        reach = Typical(min(max(highest_price, 1.0), LARGEST), _VARIANCE_MEMORY)
        return cls(cost, Typical(spread, _FITTED_SAMPLES), reach, Typical(cost.fitted_spread))

    def attach(self, k: int) -> None:
        self._k, self._depth = k, max(SPREAD_DEPTH, 2 * k)
        self._ideal = float(np.interp(self.cost.typical_n, np.arange(1, k + 1), LOG.weights(k).cumsum()))
        self._set_ceiling()

    def _set_ceiling(self) -> None:
        """No price passes sinh(`ceiling`) spreads."""
        highest = max(_RANGES_TO_CEILING * self.reach.value, _LOWEST_CEILING)
        self.ceiling = min(math.asinh(highest), MAX_ASINH_PRICE)

    def is_near_ceiling(self, asinh_prices: Floats | float) -> Bools:
        """Whether each price has done all that it can."""
        return np.asarray(asinh_prices > self.ceiling - _NEAR_CEILING)

    def utilities(self, falling: Floats, turn: int | None) -> tuple[Floats, float]:
        """A request's utilities, and the unit of prices among them. `turn` counts steering requests."""
        if self.cost.name == "relative":
            # Stretching the prices ranks as shrinking the scores would, and is quicker.
            stretch = self._lead(falling) or abs(falling.item(0)) or 1.0
            if turn is not None and not turn % _REQUESTS_PER_SAMPLE:
                self._observe(falling, stretch, turn)
            return falling, stretch * self.spread.value
        values = falling
        if self.cost.name == "ndcg":
            if turn is not None and (lead := self._lead(falling)):
                self.lead.observe(lead)
            values = self._expected_ndcg(falling)
        if turn is not None:
            self._observe(values, 1.0, turn)
        return values, self.spread.value

    def _observe(self, values: Floats, stretch: float, turn: int) -> None:
        if spread := _spread(values):
            self.spread.observe(spread / stretch)
            if not turn % _REQUESTS_PER_SAMPLE:
                self.reach.observe((values.item(0) - values.item(-1)) / spread)
                self._set_ceiling()

    def _lead(self, falling: Floats) -> float:
        """How far the best k are ahead of the 100th or, if they tie with it, of the last."""
        top: list[float] = falling[: self._k].tolist()
        deepest = falling.item(self._depth - 1 if len(falling) > self._depth else -1)
        lead = sum(top) / len(top) - deepest
        return lead if top[0] > deepest and lead > 0 else top[0] - falling.item(-1)

    def _expected_ndcg(self, falling: Floats) -> Floats:
        """The sharpness was fitted to scores of one scale, so it follows a change in theirs."""
        sharpness, growth = self.cost.sharpness, self.lead.value / self.cost.fitted_spread
        if not 1 / _SHARPNESS_BAND < growth < _SHARPNESS_BAND:
            sharpness /= growth
        odds = np.exp((falling - falling[0]) * min(sharpness, LARGEST))
        return np.asarray(np.expm1(odds * (-self.cost.typical_n / odds.sum())) / -self._ideal)


def _spread(falling: Floats) -> float:
    """The standard deviation of the best values or, if those are all tied, the range of all."""
    top = falling[:SPREAD_DEPTH].tolist()
    if top[0] == top[-1]:
        return float(top[0] - falling.item(-1))
    return math.dist(top, [sum(top) / len(top)] * len(top)) / math.sqrt(len(top))


class Weights(NamedTuple):
    """What one request counts for. If it does not steer, all but `whole` are 0.

    Attributes:
        whole: its own weight, in which the status counts exposure.
        pace: the weight as a multiple of the mean, and trimmed. Prices move by it, so they never stall.
        stake: the whole weight, in a unit that grows with the heaviest. Slow corrections move by it, so that
            heavy requests that keep coming count in full.
        trimmed_off: the part of the stake that the pace leaves out.
    """

    whole: float
    pace: float = 0.0
    stake: float = 0.0
    trimmed_off: float = 0.0


_ONE = Weights(1.0, 1.0, 1.0)


@dataclass
class Traffic:
    """What was served. The weights are those of the requests that steered.

    Attributes:
        longest: the most positions that a request has asked for, if that was more than k.
        weight, squared_weight: fading sums.
        mean_pace: the mean weight as a multiple of the typical one, once the heaviest are trimmed.
    """

    requests: int = 0
    unknown_candidates: int = 0
    unknown_shown: int = 0
    longest: int = 0
    steered: int = 0
    weight: float = 0.0
    squared_weight: float = 0.0
    typical_weight: Typical = field(default_factory=lambda: Typical(1.0, _PACE_MEMORY))
    mean_pace: Annotated[float, Stored(1 / _MOST_PACE, _MOST_PACE)] = 1.0

    def weigh(self, weight: float) -> Weights:
        self.steered += 1
        self.weight = self.weight * _WEIGHT_KEPT + weight
        self.squared_weight = self.squared_weight * _WEIGHT_KEPT + weight * weight
        if weight == 1 and self.weight == self.squared_weight:  # no request has had another weight
            return _ONE
        self.typical_weight.observe(weight)
        multiple = weight / self.typical_weight.value
        trimmed = min(multiple, _MOST_PACE)
        memory = min(self.typical_weight.samples, _PACE_MEMORY)
        self.mean_pace = max(self.mean_pace + (trimmed - self.mean_pace) / memory, 1 / _MOST_PACE)
        stake = min(weight * self.weight / self.squared_weight, _MOST_STAKE)
        return Weights(
            weight, min(trimmed / self.mean_pace, _MOST_PACE), stake, stake * (1 - trimmed / multiple)
        )

    @property
    def effective_requests(self) -> float:
        """Kish's effective number of the recent requests."""
        return min(self.weight * self.weight / self.squared_weight, 1 / (1 - _WEIGHT_KEPT))


class Setting(NamedTuple):
    """What a policy's constraints share. `slot` is a typical slot's exposure, and `top_slot` the largest."""

    catalog: LiveCatalog
    scale: Scale
    traffic: Traffic
    slot: float
    top_slot: float


@dataclass(slots=True)
class Terms:
    """What a request says of its slice and its target.

    Attributes:
        keyed: its slice, as tables look it up.
        chains: for each way of slicing, the name of its slice and then of each above it.
        targets: by attribute, the shares that it gives some groups. Or else "candidates", or None.
    """

    keyed: Slice
    chains: list[list[str]]
    targets: dict[str, dict[int, float]] | str | None


@dataclass(slots=True)
class Listing:
    """One served list or page.

    Attributes:
        providers: those of the candidates, if a constraint needs them.
        plain: the items that no prices would have given.
        earlier: the items of the earlier pages, and their attention.
    """

    candidates: Ints
    providers: Cells | None
    items: Ints
    plain: Ints
    attention: Floats
    earlier: tuple[Ints, Floats]
    weights: Weights
    terms: Terms | None = None


class Tally(NamedTuple):
    """What a constraint has counted for some groups, providers or items. Those of replicas add up."""

    names: Sequence[str]
    sums: dict[str, Floats]
    slices: "Tally | None" = None

    @classmethod
    def combined(cls, tallies: Sequence["Tally"]) -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        numbers: dict[str, int] = {}
        names = chain.from_iterable(tally.names for tally in tallies)
        places = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)
        columns = {key: np.concatenate([tally.sums[key] for tally in tallies]) for key in tallies[0].sums}
        slices = [tally.slices for tally in tallies if tally.slices]
        sums = {key: np.bincount(places, column) * 1.0 for key, column in columns.items()}
        return cls(list(numbers), sums, cls.combined(slices) if slices else None)


class Constraint(Protocol):
    """A dataclass of the state that a policy's file holds."""

    @property
    def title(self) -> tuple[str, str]:
        """Its kind and name in the status."""

    @property
    def needs_providers(self) -> bool: ...

    def attach(self, setting: Setting) -> None:
        """Check the state against the catalog, and prepare to serve."""

    def refresh(self, item: int, providers: Sequence[int]) -> None:
        """The catalog has changed for this item, and for these providers."""

    def aim(self) -> None:
        """Follow the changes to the catalog, before the next request."""

    def boosts(self, items: Ints, providers: Cells | None, terms: Terms | None) -> Floats:
        """What to add to each candidate's utility, in spreads. The caller may change the array."""

    def record(self, listing: Listing) -> None:
        """Count a list, and move the prices."""

    def tally(self) -> Tally: ...

    def status(self, tally: Tally) -> Document: ...


def step_for(share: Floats, slot: float, size: float, horizon: Floats | float = HORIZON) -> Floats:
    """How far an asinh price moves for each unit of exposure that is missing, for a bound at this share.

    The step of least regret falls with the root of the slots at stake over the horizon. A bound that gets
    only a few slots in that time takes larger steps, so that it still settles within the horizon.
    """
    at_stake = np.maximum(share * (1 - share) * horizon / slot, 1)
    return np.asarray(np.maximum(size / np.sqrt(at_stake), 1 / at_stake) / slot)


def next_patience(patience: Floats, gaps: Floats) -> Floats:
    """How long providers that were just candidates, after these gaps, may be away before they are absent.

    An absence counts only as far as the patience went, so that one outage does not excuse the next.
    """
    return np.asarray(np.maximum(patience * _PATIENCE_KEPT, np.minimum(gaps, patience) * _GAPS_WAITED))


def within(values: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """As `np.clip`, which takes several times as long on a few numbers."""
    return np.minimum(np.maximum(values, low), high)


@dataclass
class Guard:
    """Keeps a constraint from being met by listing the items that it does not cover.

    The covered items keep the exposure that lists without prices would give them on the same traffic.
    `surplus` is how far they are ahead of that since the last step.
    """

    asinh_price: Annotated[float, Stored(high=MAX_ASINH_PRICE)] = 0.0
    surplus: Annotated[float, Stored(-1e100, 1e100)] = 0.0

    def record(self, gained: float, handed_out: float) -> None:
        self.surplus += gained + GUARD_SLACK * handed_out

    def step(self, ceiling: float) -> None:
        # It has to outweigh the other prices, even at their ceiling.
        moved = self.asinh_price - GUARD_STEP * self.surplus
        self.asinh_price, self.surplus = min(max(moved, 0.0), ceiling + 1, MAX_ASINH_PRICE), 0.0
