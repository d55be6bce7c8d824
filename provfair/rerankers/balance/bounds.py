"""The range in which each group's share of exposure should end."""

from dataclasses import dataclass

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.target import Target

_MIN_KEPT = 0.95


@dataclass(frozen=True, eq=False)
class Bounds:
    """A share from `low` to `high` for each group. An infinite end does not bind."""

    low: Floats
    high: Floats

    @classmethod
    def around(cls, target: Target, tolerance: float, at_least: bool) -> "Bounds":
        low, high = target.shares - tolerance, target.shares + tolerance
        groups = np.arange(len(low))
        # With two groups, either one's share determines the other's.
        if target.only is not None and (at_least or len(groups) > 2):
            low, high = np.where(groups == target.only, [low, high], [[-np.inf], [np.inf]])
        if not at_least:
            return cls(low, high)
        if target.named and target.only is None:
            # A floor under the groups that share the rest would be a cap on the named ones.
            low = np.where(np.isin(groups, target.named), low, -np.inf)
        # Floors that add up to 1 are an exact target, and the search is faster when it knows that.
        return cls(low, low if low.sum() > 1 - 1e-9 else np.full_like(high, np.inf))

    def with_floors(self, target: Target, shares: Floats) -> "Bounds":
        """Let no group fall far below its present share, or its target if lower, to pay for another."""
        return Bounds(np.maximum(self.low, _MIN_KEPT * np.minimum(shares, target.shares)), self.high)

    @property
    def is_exact(self) -> bool:
        return bool((self.low == self.high).all())

    @property
    def max_margin(self) -> float:
        """How much every range can be narrowed at its ends while some shares still fit them all."""
        floors = self.low[self.low > 0]
        return float(min((self.high - self.low).min() / 2, (1 - floors.sum()) / max(len(floors), 1)))

    def misses(self, shares: Floats) -> Floats:
        """How far each share is below (negative) or above (positive) its range."""
        return shares - np.clip(shares, self.low, self.high)

    def largest_miss(self, shares: Floats) -> float:
        return float(np.abs(self.misses(shares)).max())

    def within(self, least: Floats, most: Floats) -> "Bounds":
        """The nearest ranges for groups that can get no less than `least` and no more than `most`.

        What a group cannot take goes to the others, in proportion.
        """
        moves = np.minimum(most - self.low, 0) + np.maximum(least - self.high, 0)
        weights = np.where(moves == 0, np.clip(self.low, 1e-9, 1), 0)
        if weights.any() and np.isfinite(self.high).all():
            moves = moves - moves.sum() * weights / weights.sum()
        return Bounds(self.low + moves, self.high + moves)
