"""Prices for a bound on the providers' Gini index.

With w the Gini's weights by rank, the bound G says that Σ (w − G) × exposure is at most 0 for every order of
the providers. So its prices are λ·G − v, where v is in the convex hull of the permutations of λ·w. Each pass
moves v towards the order of the exposures, and projects it back by isotonic regression.
"""

import numpy as np
import scipy

from provfair.data.arrays import Floats
from provfair.data.gini import gini_index, gini_weights

BAND = 0.005
"""A Gini index that had to move ends within this of its bound."""

_STEP = 0.25  # towards the order of the exposures: a longer one makes providers swap places in each pass
_FIRST_STRENGTH = 4  # times the scale and the excess: a first guess, which the steps then correct
_LARGEST_CHANGE = 0.7  # of log λ in one pass, so that λ at most doubles
_SLOW_PROGRESS = 0.7  # an excess that keeps more than this of its size calls for longer steps
_GINI_SPEED_UP, _GINI_SLOW_DOWN, _GAIN_RANGE = 1.25, 0.5, (0.05, 8)  # an overshoot undoes three increases
_ATTEMPTS_TO_COME_NEAR = 50  # after these, any index under the bound will do
_AIM_STEP, _LEAST_AIM_STEP = BAND / 20, 1e-5  # the aim sinks slowly, since each step down costs utility
_ATTEMPTS_TO_DOUBLE, _ATTEMPTS_PER_TOLERANCE = 200, 5  # later attempts push harder, and accept more cost
_WEAK, _WEAKEST = 1e-4, 1e-9  # times the scale: a λ that changes no list, and one that still gives a slope


class GiniPrices:
    """`aim` is the index to steer to, and `strength` is λ. `slot` is the exposure of one slot."""

    def __init__(self, bound: float, exposure: Floats, scale: float, largest: float, slot: float) -> None:
        n, index = len(exposure), gini_index(exposure)
        self.bound = self.aim = bound
        self._weights = gini_weights(n)
        self._scale, self._largest, self._slot = scale, largest, slot
        self._distance = max(index - bound, BAND)
        self._ranks = np.zeros(n)  # v ÷ λ
        self._previous: Floats = np.zeros(n)  # the last pass's prices
        self._gain, self._excess = 1.0, 0.0
        self.strength = 0.0

    @property
    def prices(self) -> Floats:
        return self.strength * (self.bound - self._ranks)

    def gap(self, exposure: Floats) -> float:
        """The utility that the distance from the aim is worth."""
        excess = gini_index(exposure) - self.aim
        return (abs(excess) * self.strength or max(excess, 0) * self._scale) * float(exposure.sum())

    def holds(self, exposure: Floats) -> bool:
        """Whether the index is at most its bound, and near it."""
        return 0 <= self.bound - gini_index(exposure) <= BAND

    def steer(self, exposure: Floats, attempt: int, negligible: float) -> bool:
        """Whether the index still has to move. While it stays above its bound, the aim is lowered."""
        excess = gini_index(exposure) - self.bound
        if excess > 0:
            self.aim = max(self.aim - min(excess, _AIM_STEP) - _LEAST_AIM_STEP, self.bound - BAND / 2)
            self.strength = min(self.strength * (1 + attempt / _ATTEMPTS_TO_DOUBLE), self._largest)
            return self.strength < self._largest
        is_binding = self.strength > _WEAK * self._scale and attempt < _ATTEMPTS_TO_COME_NEAR
        is_costly = -excess * self.strength * exposure.sum() > negligible * (
            1 + attempt / _ATTEMPTS_PER_TOLERANCE
        )
        return is_binding and bool(is_costly or -excess > BAND)

    def update(self, exposure: Floats) -> tuple[Floats, Floats]:
        """Take a step. Returns each provider's price for the next pass, and the slope of that price."""
        excess = (gini_index(exposure) - self.aim) / self._distance
        if self.strength:
            # Exposure follows the prices with a lag, so steps that stay long would swing around the aim.
            is_slow = abs(excess) > _SLOW_PROGRESS * abs(self._excess)
            factor = _GINI_SLOW_DOWN if excess * self._excess < 0 else _GINI_SPEED_UP if is_slow else 1
            self._gain = float(np.clip(self._gain * factor, *_GAIN_RANGE))
            change = np.clip(self._gain * excess, -_LARGEST_CHANGE, _LARGEST_CHANGE)
            self.strength = min(self.strength * float(np.exp(change)), self._largest)
        elif excess > 0:
            self.strength = self._scale * min(excess, 1) * self._distance * _FIRST_STRENGTH
        self._excess = excess

        # Only the order of the exposures matters, so the step may use their logarithm, which suits all sizes.
        moved = self._ranks + _STEP * np.log(np.maximum(exposure, 0) + self._slot)
        order = np.argsort(moved)
        moved[order] -= scipy.optimize.isotonic_regression(moved[order] - self._weights).x
        self._ranks, previous = moved, self._previous
        self._previous = self.prices
        penalty = max(self.strength, _WEAKEST * self._scale) * 2 * _STEP / (exposure + self._slot)
        return 2 * self.prices - previous, penalty  # one step ahead, which damps the swings
