"""Means over users with 95% confidence intervals, from sums that can be taken block by block.

Users fall into a fixed number of buckets, and only each bucket's sums are kept. Buckets are independent
samples, so their spread gives the standard error (the delta method for a ratio), and two sets of lists
that bucket their users alike give a paired one. Up to `BUCKETS` users, it is Student's interval exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from provfair.data.arrays import Bools, Floats

BUCKETS = 8192
_MAX_ESTIMATES = 12

Interval = tuple[float, float]


@cache
def t_quantile(degrees: int) -> float:
    """The 97.5% quantile of Student's t. SciPy has it, but takes longer to load than a small evaluation.

    With t = √degrees × tan(angle), P(|T| < t) is a finite series (Abramowitz and Stegun 26.7.3 and 26.7.4).

    >>> round(t_quantile(10), 4)
    2.2281
    """
    powers = np.arange(degrees % 2, degrees - 1, 2)
    factors = np.cumprod(np.append(1, 1 - 1 / powers[1:]))
    low, high = 0.0, np.pi / 2
    while low < (angle := (low + high) / 2) < high:
        series = np.sin(angle) * (factors * np.cos(angle) ** powers).sum()
        probability = (angle + series) * 2 / np.pi if degrees % 2 else series
        low, high = (angle, high) if probability < 0.95 else (low, angle)
    return float(np.sqrt(degrees) * np.tan(angle))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, with each bucket's influence on it and whether the bucket has a user who counts."""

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
        margin = float(t_quantile(n - 1) * error)
        return self.value - margin, self.value + margin


@dataclass(frozen=True, eq=False)
class Extreme:
    """The highest of some estimates, or with `sign` −1 the lowest: the worst group's value, or a single mean.

    Another sample of users might make another of them the extreme, and a gap near 0 might fall on its other
    side. So intervals allow for every one of the `estimates`, which are already multiplied by `sign`.
    `most` is a bound on the value that depends on what was measured.
    """

    estimates: Sequence[Estimate]
    sign: int = 1
    most: float = np.inf

    @classmethod
    def of(cls, estimates: Sequence[Estimate], sign: int = 1) -> "Extreme":
        signed = [estimate.affine(sign) for estimate in estimates]
        highest = max(signed, key=lambda estimate: estimate.value)
        others = [estimate for estimate in signed if estimate is not highest]
        others.sort(key=lambda estimate: -(estimate.interval() or (0, estimate.value))[1])
        return cls([highest, *others[: _MAX_ESTIMATES - 1]], sign)

    @classmethod
    def among(cls, extremes: Sequence["Extreme"], sign: int) -> "Extreme":
        """The highest of several extremes of that kind or single means, or with `sign` −1 the lowest."""
        estimates = [estimate.affine(own.sign) for own in extremes for estimate in own.estimates]
        most = sign * max(sign * own.most for own in extremes)
        return replace(cls.of(estimates, sign), most=most)

    @property
    def value(self) -> float:
        return self.sign * self.estimates[0].value

    def interval(self) -> Interval | None:
        return self.difference_from(Extreme([self.estimates[0].affine(0)], self.sign))

    def difference_from(self, other: "Extreme") -> Interval | None:
        """The paired interval of this value minus the other."""
        intervals = [[(ours - theirs).interval() for theirs in other.estimates] for ours in self.estimates]
        if intervals[0][0] is None:
            return None
        ends = np.array(intervals)
        low, high = float(ends[..., 0].min(axis=1).max()), float(ends[..., 1].max(axis=0).min())
        return (low, high) if self.sign > 0 else (-high, -low)
