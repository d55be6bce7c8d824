"""Means over users with 95% intervals, from sums that merge.

Users fall into a fixed number of buckets, and only each bucket's sums are kept. Buckets are independent
samples, so their spread gives the standard error (the delta method for a ratio), and two sets of lists
that bucket their users alike give a paired one. Up to `BUCKETS` users, it is Student's interval exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from provfair.data.arrays import Bools, Floats

BUCKETS = 8192
_MOST_RIVALS = 12

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, with each bucket's pull on it and whether the bucket holds a user who counts."""

    value: float
    influence: Floats
    present: Bools

    @classmethod
    def ratio(cls, amounts: Floats, totals: Floats) -> "Estimate":
        """Σ amounts ÷ Σ totals, from each bucket's sums."""
        value = float(amounts.sum() / totals.sum())
        return cls(value, (amounts - value * totals) / totals.sum(), totals > 0)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value, self.influence - other.influence, self.present | other.present
        )

    def affine(self, scale: float, shift: float = 0) -> "Estimate":
        """scale × the value + shift."""
        return Estimate(scale * self.value + shift, scale * self.influence, self.present)

    def interval(self) -> Interval | None:
        """None for a single user, who has no spread."""
        n = int(self.present.sum())
        if n < 2:
            return None
        error = np.sqrt(np.square(self.influence).sum() * n / (n - 1))
        margin = float(scipy.special.stdtrit(n - 1, 0.975) * error)
        return self.value - margin, self.value + margin


@dataclass(frozen=True, eq=False)
class Extreme:
    """The highest of some estimates, or with `sign` −1 the lowest: the worst group's figure, or a lone mean.

    Another sample of users might make another of them the extreme, and a gap near 0 might fall on its other
    side. So intervals allow for every one of the `rivals`, which are already multiplied by `sign`.
    """

    rivals: Sequence[Estimate]
    sign: int = 1

    @classmethod
    def of(cls, estimates: Sequence[Estimate], sign: int = 1) -> "Extreme":
        signed = [estimate.affine(sign) for estimate in estimates]
        highest = max(signed, key=lambda estimate: estimate.value)
        others = [estimate for estimate in signed if estimate is not highest]
        others.sort(key=lambda estimate: -(estimate.interval() or (0, estimate.value))[1])
        return cls([highest, *others[: _MOST_RIVALS - 1]], sign)

    @property
    def value(self) -> float:
        return self.sign * self.rivals[0].value

    def interval(self) -> Interval | None:
        return self.difference_from(Extreme([self.rivals[0].affine(0)], self.sign))

    def difference_from(self, other: "Extreme") -> Interval | None:
        """The paired interval of this less the other."""
        intervals = [[(ours - theirs).interval() for theirs in other.rivals] for ours in self.rivals]
        if intervals[0][0] is None:
            return None
        ends = np.array(intervals)
        low, high = float(ends[..., 0].min(axis=1).max()), float(ends[..., 1].max(axis=0).min())
        return (low, high) if self.sign > 0 else (-high, -low)
