"""Means over users with 95% confidence intervals, from sums that can be taken block by block.

Users fall into a fixed number of buckets by a hash of their ids, and only each bucket's sums are kept.
Buckets are independent samples, so leaving out each in turn gives the standard error (the jackknife), and two
sets of lists give a paired one. Where no two users share a bucket, it is Student's interval exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import inf, sqrt

import numpy as np

from provfair.data.arrays import Bools, Floats

BUCKETS = 8192
LEVEL = 0.95
MIN_UNITS = 20
"""With fewer users than this, an interval that is corrected for many tests is not to be trusted."""
_MAX_ESTIMATES = 12
_EXACT_DEGREES = 128
_NO_INFLUENCE, _NO_BUCKET = np.zeros(1), np.zeros(1, np.bool_)

Interval = tuple[float, float]


def corrected_level(n_tests: int) -> float:
    """Bonferroni's level, at which all of that many intervals hold 95% of the time."""
    return 1 - (1 - LEVEL) / max(n_tests, 1)


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size: how many equal weights would give as precise a mean."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _degrees_of(n: int) -> int:
    """Student's t hardly changes for many, and each new number of degrees takes time."""
    return max(n - 1, 0) if n <= _EXACT_DEGREES else min(1 << (n - 1).bit_length() - 1, BUCKETS)


@cache
def t_quantile(degrees: int, level: float = LEVEL) -> float:
    """Student's two-sided critical value. SciPy has it, but takes longer to load than a small evaluation.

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
        low, high = (angle, high) if probability < level else (low, angle)
    return float(np.sqrt(degrees) * np.tan(angle))


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, with each bucket's influence on it and whether the bucket has a user who counts.

    `variance`, on so many `degrees` of freedom, is what is in no bucket and so cannot be paired.
    """

    value: float
    influence: Floats
    present: Bools
    variance: float = 0
    degrees: int = 0

    @classmethod
    def ratio(cls, amounts: Floats, totals: Floats) -> "Estimate":
        """Σ amounts ÷ Σ totals, from each bucket's sums.

        A bucket's influence is how far the value moves without it. Its distance from the value would
        understate that, because a heavy user pulls the value towards their own.
        """
        whole, present = totals.sum(), totals > 0
        value, n = float(amounts.sum() / whole), np.count_nonzero(present)
        moves = (amounts - value * totals) / np.where(totals < whole, whole - totals, inf)
        return cls(value, (moves - present * (moves.sum() / n)) * ((n - 1) / n), present)

    @staticmethod
    def of_independent(mean: float, squares: float, n: int) -> "Estimate":
        """The mean of n amounts that are in no bucket, given the sum of their squares."""
        variance = max(squares / max(n, 1) - mean**2, 0) / max(n - 1, 1)
        return Estimate(mean, _NO_INFLUENCE, _NO_BUCKET, variance, _degrees_of(n))

    def __sub__(self, other: "Estimate") -> "Estimate":
        paired = self.influence - other.influence, self.present | other.present
        unpaired = self.variance + other.variance, min(self.degrees, other.degrees)
        return Estimate(self.value - other.value, *paired, *unpaired)

    def affine(self, scale: float, shift: float = 0) -> "Estimate":
        """scale × the value + shift."""
        unpaired = scale**2 * self.variance, self.degrees
        return Estimate(scale * self.value + shift, scale * self.influence, self.present, *unpaired)

    def spread(self) -> tuple[float, int]:
        """The whole variance, and its degrees of freedom."""
        if not (n := int(np.count_nonzero(self.present))):
            return self.variance, self.degrees
        return float(np.square(self.influence).sum()) * n / max(n - 1, 1) + self.variance, n - 1

    def interval(self, level: float = LEVEL) -> Interval | None:
        """None for a single user, who has no spread."""
        variance, degrees = self.spread()
        if not degrees:
            return None
        margin = t_quantile(degrees, level) * sqrt(variance)
        return self.value - margin, self.value + margin


@dataclass(frozen=True, eq=False)
class Share(Estimate):
    """An unpaired estimate of a `part` between 0 and 1, whose value is `scale` × it + `shift`.

    Its interval is Wilson's, at the `size` of a simple sample that would be as precise. In a small slice a
    share that is low by chance also has a low variance, which would make a symmetric interval too sure.
    A rare group's tails are heavier still, so a corrected level adds a continuity correction of half a
    `step`, the part that one user holds.
    """

    part: float = 0
    size: float = inf
    scale: float = 1
    shift: float = 0
    step: float = 0

    @classmethod
    def of(cls, estimate: Estimate, units: int, lists: int = 0) -> "Share":
        """The share of an estimate over `units` independent units, which have `lists` lists in all.

        A share of exactly 0 or 1 has no variance to show how correlated a unit's lists are. Its sample size
        is then taken as the geometric mean of `units` and `lists`.
        """
        part, (variance, degrees) = min(estimate.value, 1), estimate.spread()
        size = part * (1 - part) / variance if variance else inf
        if min(part, 1 - part) < 1e-12:
            size = sqrt(units * max(lists, units))
        return cls(part, _NO_INFLUENCE, _NO_BUCKET, variance, degrees, part, size, step=1 / max(units, 1))

    @classmethod
    def of_impressions(
        cls, amount: float, total: float, squares: float, all_squares: float, n: int
    ) -> "Share":
        """`amount` ÷ `total` over n independent impressions, given the sums of their squares too."""
        part = amount / total
        variance = max((1 - 2 * part) * squares + part**2 * all_squares, 0) / total**2 * n / max(n - 1, 1)
        return cls.of(Estimate(part, _NO_INFLUENCE, _NO_BUCKET, variance, _degrees_of(n)), n)

    def affine(self, scale: float, shift: float = 0) -> "Share":
        parts = scale * self.value + shift, _NO_INFLUENCE, _NO_BUCKET, scale**2 * self.variance, self.degrees
        return Share(*parts, self.part, self.size, scale * self.scale, scale * self.shift + shift, self.step)

    def interval(self, level: float = LEVEL) -> Interval | None:
        if not self.degrees:
            return None
        part, pull = self.part, t_quantile(self.degrees, level) ** 2 / self.size
        middle = self.scale * (part + pull / 2) / (1 + pull) + self.shift
        margin = abs(self.scale) * sqrt(pull * (part * (1 - part) + pull / 4)) / (1 + pull)
        margin += abs(self.scale) * self.step / 2 if level > LEVEL else 0
        return middle - margin, middle + margin


@dataclass(frozen=True, eq=False)
class Rate(Estimate):
    """A slice's mean of rare amounts, such as sales. As with a `Share`, one that is low by chance has a low
    variance, so its interval is the score interval of a Poisson count. `step` is what one typical amount
    would add to a mean of 0."""

    step: float = 0

    def interval(self, level: float = LEVEL) -> Interval | None:
        variance, degrees = self.spread()
        if not degrees:
            return None
        critical, step = t_quantile(degrees, level), variance / self.value if self.value else self.step
        shift = critical**2 * step / 2
        margin = sqrt(critical**2 * variance + shift**2)
        return self.value + shift - margin, self.value + shift + margin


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
        estimates = [estimate.affine(extreme.sign) for extreme in extremes for estimate in extreme.estimates]
        most = sign * max(sign * extreme.most for extreme in extremes)
        return replace(cls.of(estimates, sign), most=most)

    @property
    def value(self) -> float:
        return self.sign * self.estimates[0].value

    def interval(self, level: float = LEVEL) -> Interval | None:
        intervals = [estimate.interval(level) for estimate in self.estimates]
        if intervals[0] is None:
            return None
        low, high = (max(ends) for ends in zip(*filter(None, intervals), strict=True))
        return (low, high) if self.sign > 0 else (-high, -low)

    def difference_from(self, other: "Extreme") -> Interval | None:
        """The paired interval of this value minus the other."""
        intervals = [[(ours - theirs).interval() for theirs in other.estimates] for ours in self.estimates]
        if intervals[0][0] is None:
            return None
        ends = np.array(intervals)
        low, high = float(ends[..., 0].min(axis=1).max()), float(ends[..., 1].max(axis=0).min())
        return (low, high) if self.sign > 0 else (-high, -low)
