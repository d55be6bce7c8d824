"""The search for the boosts that bring each group's exposure within its bounds.

The boosts are the Lagrange multipliers of a linear program: maximize the position-weighted score, subject to
the bounds. The dual function is the total boosted score of every user's best list. It is convex in the
multipliers, and its gradient is each group's excess exposure. One pass over the candidates gives both value
and gradient, and L-BFGS-B minimizes it.

A share could also be raised by replacing other groups' items with unlabelled ones. The last constraint
prevents that: labelled items must keep their exposure. Its multiplier is a boost for all of them.

Where many users' lists change at the same boost, the dual is not differentiable, and exposure jumps past the
target. A small jitter, fixed for each user, smooths it. The jitter shrinks until it only breaks ties.

With many users, the search runs on a sample. A pass over all users then measures the sample's error, and the
sample is searched again with its goals corrected by that error. So a few full passes are enough.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
import scipy

from provfair.core.progress import Progress, Update, silent
from provfair.data.arrays import Floats
from provfair.rerankers.balance.bounds import Bounds
from provfair.rerankers.balance.ranker import BoostedRanker, BoostResult

MAX_MISS = 1e-4
"""Shares this near their bounds have met them."""

Status = Literal["met", "closest", "unreachable"]
"""`closest` means that there are too few users to hit the target: it lies between two possible results."""

_PRECISION = 1e-5  # multiplied by the number of groups, since many cannot all land as near as two
_ROUNDING = 1e-12
_JITTERS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # multiplied by the median range of a user's scores
_MAX_BOOST = 1e4  # multiplied by the widest range of a user's scores
_MAX_ROUNDS = 8
_MAX_SAMPLE_CORRECTIONS = 8
_MAX_SAMPLING_ERROR = 1e-3
_LABELLED_SLACK = 5e-4  # the exposure that labelled items may lose, or one list's if that is more


class _DualPoint(NamedTuple):
    """The dual at some multipliers. `residual` is the largest violation of the optimality conditions."""

    result: BoostResult
    residual: float
    value: float
    gradient: Floats


class _StopDescentError(Exception):
    """Ends L-BFGS-B from inside its objective."""


class _DualSearch:
    """One search, which starts from `plain`, the result without boosts.

    Attributes:
        best: the result nearest to the bounds so far. Of equally near ones, it has the highest score.
        lowest, highest: the extreme shares that each group has had.
        is_infeasible: whether the dual has proved that no lists meet the bounds.
        granularity: how far shares can move when one list changes for each group. Having too few users does
            not explain a wider miss.
    """

    def __init__(self, ranker: BoostedRanker, bounds: Bounds, plain: BoostResult, progress: Progress) -> None:
        self.best, self.lowest, self.highest = plain, plain.shares, plain.shares
        self.is_infeasible = False
        self.granularity = len(plain.shares) / max(ranker.ranges.users * plain.labelled, 1)
        self._ranker, self._bounds, self._plain, self._progress = ranker, bounds, plain, progress
        self._passes = 0
        self._precision = min(_PRECISION * len(plain.shares), 0.7 * MAX_MISS)
        # One constraint per multiplier: sign × (the group's share − limit) is at least 0, or is 0 if exact.
        floors = np.flatnonzero((bounds.low > 0) | bounds.is_exact)
        caps = np.flatnonzero((bounds.high < 1) & (not bounds.is_exact))
        self._groups = np.concatenate([floors, caps])
        self._signs = np.repeat([1.0, -1.0], [len(floors), len(caps)])
        self._limits = np.concatenate([bounds.low[floors], bounds.high[caps]])
        self._multipliers: Floats = np.zeros(len(self._limits) + 1)
        self._credit_offsets: Floats = np.zeros(len(self._limits))
        slack = max(_LABELLED_SLACK, 1 / ranker.ranges.users)
        self._labelled_slack = min(slack, plain.labelled / 2) or MAX_MISS
        sample = ranker.sample
        self._on_sample: _DualSearch | None = (
            _DualSearch(sample, bounds, sample.measure(plain.boosts), silent) if sample else None
        )

    @property
    def miss(self) -> float:
        return self._bounds.largest_miss(self.best.shares)

    def run(self) -> "_DualSearch":
        if self.miss <= _ROUNDING:
            return self
        needs_jitter = self._sample_needs_jitter() or self._search(0) > MAX_MISS
        if needs_jitter and not self.is_infeasible:
            for jitter in _JITTERS:
                self._search(jitter * self._ranker.ranges.median)
        return self

    def consider(self, result: BoostResult) -> None:
        """Keep the result if it is the best so far."""

        def objective(each: BoostResult) -> tuple[float, float]:
            return round(float(np.linalg.norm(self._bounds.misses(each.shares))), 12), -each.score

        if self._keeps_labelled_exposure(result):
            self.best = min(self.best, result, key=objective)
            self.lowest = np.minimum(self.lowest, result.shares)
            self.highest = np.maximum(self.highest, result.shares)

    def _sample_needs_jitter(self) -> bool:
        sample = self._on_sample
        return sample is not None and sample._search(0) > _MAX_SAMPLING_ERROR and not sample.is_infeasible

    def _keeps_labelled_exposure(self, result: BoostResult) -> bool:
        return result.labelled > 0 and result.labelled >= self._plain.labelled - self._labelled_slack

    def _only_breaks_ties(self, jitter: float) -> bool:
        return jitter <= _JITTERS[-1] * self._ranker.ranges.median

    def _search(self, jitter: float) -> float:
        """Minimize the dual, with new goals while the shares end out of bounds. Returns the residual."""
        bounds, is_final = self._bounds, self._only_breaks_ties(jitter)
        by_provider = self._ranker.signatures.groups.credit == "provider"
        step = jitter or self._ranker.ranges.median
        margin, gain = min(self._precision, bounds.max_margin), 1.0
        correction: Floats | None = None
        for _ in range(_MAX_ROUNDS if is_final else 2):
            goals = np.append(self._limits + self._signs * margin + self._credit_offsets, 0)
            residual, self._multipliers, result = self._minimize(goals, jitter, step)
            miss = bounds.largest_miss(result.shares)
            is_within = miss <= (MAX_MISS if bounds.is_exact else _ROUNDING)
            if (is_within and self._keeps_labelled_exposure(result)) or self.is_infeasible:
                break
            if by_provider and miss > 2 * residual:
                previous, correction = correction, self._credit_offsets_at(result) - self._credit_offsets
                if previous is not None and (change := previous - correction).any():  # Aitken's relaxation
                    gain = float(np.clip(gain * (previous @ change) / (change @ change), 0.1, 3))
                self._credit_offsets = self._credit_offsets + gain * correction
            elif margin < bounds.max_margin / 2 and is_final and residual < self.granularity:
                margin = min(2 * margin + miss, bounds.max_margin / 2)
            else:
                break
        return residual

    def _credit_offsets_at(self, result: BoostResult) -> Floats:
        """The dual credits by item. These shifts of its goals put the shares by provider on their limits."""
        ratios = (result.item_shares + _PRECISION) / (result.shares + _PRECISION)
        goals: Floats = self._limits * ratios[self._groups]
        return (goals / goals.sum() if self._bounds.is_exact else goals) - self._limits

    def _constraint_values(self, result: BoostResult) -> Floats:
        """The constrained groups' shares, and then the exposure that labelled items have gained."""
        return np.append(result.item_shares[self._groups], result.labelled - self._plain.labelled)

    def _minimize(self, goals: Floats, jitter: float, step: float) -> tuple[float, Floats, BoostResult]:
        """Run L-BFGS-B on the dual, where `step` is the scale of a boost that makes a difference.

        Returns the lowest residual that it reached, and the multipliers and the result there.
        """
        groups, ranges = self._ranker.signatures.groups, self._ranker.ranges
        is_share = np.arange(len(goals)) < len(self._groups)
        is_exact, signs = is_share & self._bounds.is_exact, np.append(self._signs, 1)
        # The last constraint is met anywhere within its slack, which is wider than a share's precision.
        strictness = np.where(is_share, 1, self._precision / self._labelled_slack)
        # A small group's exposure responds less to a boost, so its multiplier takes longer steps.
        sizes = np.maximum(goals, np.append(self._plain.shares[self._groups], 1 - self._plain.labelled))
        scales = 0.1 * step / np.sqrt(np.clip(sizes, 1e-4, 1))
        nearest = np.inf, self._multipliers, self._plain
        values: list[float] = []

        def dual(multipliers: Floats) -> _DualPoint:
            nonlocal nearest
            prices, lift = (signs * multipliers)[:-1], multipliers[-1]
            per_group = np.bincount(self._groups, prices, len(groups))
            boosts = groups.parts @ per_group + (lift - prices @ goals[:-1]) * groups.labelled
            result = self._measure(boosts, jitter)
            slack = signs * (self._constraint_values(result) - goals)
            violations = np.where(is_exact | (multipliers > 0), slack, np.minimum(slack, 0))
            residual = float(np.abs(strictness * violations).max())
            if residual <= nearest[0] and result.labelled > 0:
                nearest = residual, multipliers, result
            value = result.boosted_score - lift * (self._plain.labelled + goals[-1])
            # No lists score below this, so by weak duality a lower value proves that none meet the bounds.
            self.is_infeasible = value < -1.001 * ranges.mean - jitter
            if nearest[0] <= self._precision or self.is_infeasible:
                raise _StopDescentError
            return _DualPoint(result, residual, value, slack * np.where(is_share, result.labelled, 1))

        def scaled_dual(steps: Floats) -> tuple[float, Floats]:
            point = dual(steps * scales)
            values.append(point.value)
            return (point.value - values[0]) / step, point.gradient * scales / step

        largest = _MAX_BOOST * ranges.widest / scales
        with suppress(_StopDescentError):
            self._start_from_sample(goals, jitter, step, dual)
            scipy.optimize.minimize(
                scaled_dual,
                nearest[1] / scales,
                jac=True,
                method="L-BFGS-B",
                bounds=scipy.optimize.Bounds(np.where(is_exact, -largest, 0), largest),
                options={"maxcor": 30, "maxfun": 100 + 5 * len(goals), "maxls": 30, "ftol": 0, "gtol": 0},
            )
        return nearest

    def _start_from_sample(
        self, goals: Floats, jitter: float, step: float, dual: Callable[[Floats], _DualPoint]
    ) -> None:
        """Try the sample's multipliers on all users, correct for its error, and repeat while that helps."""
        if (sample := self._on_sample) is None:
            return
        bias: Floats = np.zeros(len(goals))
        previous = np.inf
        for _ in range(_MAX_SAMPLE_CORRECTIONS):
            _, proposed, sampled = sample._minimize(goals + bias, jitter, step)
            if sample.is_infeasible:
                return
            sample._multipliers = proposed
            point = dual(proposed)
            if point.residual >= previous:
                return
            previous = point.residual
            bias = sample._constraint_values(sampled) - self._constraint_values(point.result)

    def _measure(self, boosts: Floats, jitter: float) -> BoostResult:
        self._passes += 1
        self._progress(Update("Searching for boosts", self._passes))
        result = self._ranker.measure(boosts, jitter) if jitter or boosts.any() else self._plain
        if self._only_breaks_ties(jitter):
            self.consider(result)
        return result


def solve(
    ranker: BoostedRanker, bounds: Bounds, plain: BoostResult, progress: Progress
) -> tuple[Status, BoostResult]:
    """The boosts that meet the bounds or come nearest, and why they miss. `plain` has no boosts."""
    groups = ranker.signatures.groups
    search = _DualSearch(ranker, bounds, plain, progress).run()
    if search.miss <= MAX_MISS:
        return "met", search.best

    # Rank each group that is out of bounds ahead of all others, or behind them, to see how far it can go.
    lowest, highest = np.zeros(len(groups)), np.ones(len(groups))
    before, after = bounds.misses(plain.shares), bounds.misses(search.best.shares)
    extremes = []
    for sign, reach in ((1, highest), (-1, lowest)):
        for group in np.flatnonzero((sign * before < 0) | (sign * after < 0)).tolist():
            # Unlabelled items always go behind, so that they do not take the places that a group gives up.
            ahead = groups.part(group) if sign > 0 else groups.labelled - groups.part(group)
            extremes.append(ranker.measure(1e3 * ranker.ranges.widest * ahead))
            reach[group] = extremes[-1].shares[group]
    too_low = np.maximum(highest, search.highest) < bounds.low - MAX_MISS
    too_high = np.minimum(lowest, search.lowest) > bounds.high + MAX_MISS
    out_of_reach = (too_low | too_high).any()
    if not (out_of_reach or search.is_infeasible or search.miss > search.granularity):
        return "closest", search.best

    if out_of_reach:
        search = _DualSearch(ranker, bounds.within(lowest, highest), plain, progress).run()
    for result in extremes:
        search.consider(result)
    return "unreachable", search.best
