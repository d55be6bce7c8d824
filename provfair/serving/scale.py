"""Scores as utilities, and the unit in which prices are added to them."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.attention import LOG
from provfair.data.constraints import SCALE_RANGE, SPREAD_DEPTH, Cost
from provfair.data.fields import Stored

SMALLEST, LARGEST = SCALE_RANGE
MAX_ASINH_PRICE = 30.0

_MEMORY = 1_000
"""The samples that a typical size averages. Noise in the unit is noise in every price, so they are many."""
_VARIANCE_MEMORY = 100
_LEAST_DEVIATION = 0.25
"""Sizes within about a quarter of each other count as alike, however steady they have been."""
# Page's CUSUM test, in standard deviations. Four outliers in a row pass the threshold, and fewer cannot.
_OUTLIER, _ALLOWANCE, _THRESHOLD = 3.5, 1, 8

_LOWEST_CEILING, _RANGES_TO_CEILING = 20, 4
"""A price of a few times the range of the utilities has done all that a price can do."""
_REQUESTS_PER_SAMPLE = 47
"""What cannot jump with the scale is only sampled. The number is prime, so that alternating traffic is all
seen."""
_SHARPNESS_BAND = 2
"""The fitted sharpness of the `ndcg` cost holds until scores are this many times as wide, or as narrow."""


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
        sample, deviation = (
            min(max(sample, SMALLEST), LARGEST),
            max(math.sqrt(self.variance), _LEAST_DEVIATION),
        )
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
        reach, samples = Typical(min(max(highest_price, 1.0), LARGEST), _VARIANCE_MEMORY), _MEMORY // 5
        return cls(cost, Typical(spread, samples), reach, Typical(cost.fitted_spread))

    def attach(self, k: int) -> None:
        self._k, self._depth = k, max(SPREAD_DEPTH, 2 * k)
        self._ideal = float(np.interp(self.cost.typical_n, np.arange(1, k + 1), LOG.weights(k).cumsum()))
        self._set_ceiling()

    def _set_ceiling(self) -> None:
        """No price passes sinh(`ceiling`) spreads."""
        highest = max(_RANGES_TO_CEILING * self.reach.value, _LOWEST_CEILING)
        self.ceiling = min(math.asinh(highest), MAX_ASINH_PRICE)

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
