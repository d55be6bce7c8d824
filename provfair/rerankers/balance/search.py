"""The quick search for prices, where only groups' shares are constrained.

The dual function is the total boosted utility of every user's best list. It is convex in the prices, and its
gradient is each row's excess exposure. One pass over the candidates gives both, and L-BFGS-B minimizes it.
Where scores tie across users the dual is not differentiable, the search stalls, and `descent` takes over.

With many users, the search runs on a sample. A pass over all users then measures the sample's error, and the
sample is searched again with its goals corrected by that error. So a few full passes are enough.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import scipy

from provfair.data.arrays import Floats
from provfair.data.constraints import MAX_MISS
from provfair.rerankers.balance.ranker import Measured, Ranker
from provfair.rerankers.balance.rows import PROOF_MARGIN, ConstraintMatrix

_PRECISION = 1e-5  # multiplied by the number of groups, since many cannot all land as near as two
_COARSEST_PRECISION = 0.7 * MAX_MISS  # so that a share that has converged has met its target
_DIGITS = 12  # later digits of a share depend on the order of summing
_ROUNDING = 10.0**-_DIGITS
_MAX_PRICE = 1e4  # times the widest range of a user's utilities: far past where a price can change a list
_MAX_ROUNDS = 6  # each at least doubles the margin inside the ranges
_MAX_SAMPLE_CORRECTIONS = 8  # a backstop, since they end as soon as one does not help
_MAX_SAMPLING_ERROR = 1e-3  # a sample that cannot come this near has tied scores, and `descent` takes over
_PASSES_WITHOUT_PROGRESS, _PROGRESS = (
    12,
    0.8,
)  # a residual that falls by less than a fifth in these has stalled
_PASSES_ON_FEW_USERS, _FEW_USERS = 100, 1000  # their dual is rough, and their passes are cheap
_FIRST_STEP, _SMALLEST_GROUP = 0.4, 1e-4  # times the scale ÷ √share, which is about a typical price
_DUAL_UNIT = 4  # times the scale: the dual's curvature is then about 1, as L-BFGS-B's first step assumes
_HISTORY, _LINE_SEARCH_STEPS = 30, 30  # generous, since a pass costs far more than the optimizer's own work
_PASSES, _PASSES_PER_BOUND = 100, 5  # a backstop, which the test for a stall mostly comes before


class Point(NamedTuple):
    """Some prices, with their boosts and the lists' sums. `shares` are each row's total over its base."""

    prices: Floats
    boosts: Floats
    measured: Measured
    shares: Floats
    miss: float


class _StopSearchError(Exception):
    """Ends L-BFGS-B from inside its objective."""


class PriceSearch:
    """One search, from `start`, the lists without boosts. `tick` is called for each pass.

    Attributes:
        best: the point nearest to the ranges so far. Of equally near ones, it has the highest utility.
        is_infeasible: whether the dual has proved that no lists meet the ranges.
    """

    def __init__(
        self, ranker: Ranker, rows: ConstraintMatrix, start: Measured, tick: Callable[[], None]
    ) -> None:
        self._ranker, self._rows, self._tick = ranker, rows, tick
        self._whole = start.whole
        self._start = self.best = self._point(np.zeros(len(rows)), np.zeros(len(start.exposure)), start)
        self.is_infeasible = False
        self._precision = min(_PRECISION * int(rows.is_share.sum()), _COARSEST_PRECISION)
        # One multiplier for each bound: sign × (the row's share − limit) is at least 0, or is 0 if exact.
        is_exact = rows.low == rows.high
        floors, caps = np.flatnonzero((rows.low > 0) | is_exact), np.flatnonzero((rows.high < 1) & ~is_exact)
        self._bound_rows = np.concatenate([floors, caps])
        self._signs = np.repeat([1.0, -1.0], [len(floors), len(caps)])
        self._limits = np.concatenate([rows.low[floors], rows.high[caps]])
        self._is_exact = is_exact[self._bound_rows]
        self._multipliers: Floats = np.zeros(len(self._bound_rows))

    def run(self) -> "PriceSearch":
        """Minimize the dual. While a share ends just outside its range, aim further inside."""
        rows, margin = self._rows, self._precision
        if self.best.miss <= _ROUNDING:
            return self
        sample = self._on_sample()
        if sample and sample._minimize(self._limits)[0] > _MAX_SAMPLING_ERROR:
            return self
        room = rows.room[self._bound_rows]
        for _ in range(_MAX_ROUNDS):
            goals = self._limits + self._signs * np.minimum(margin, room / 2)
            residual, point = self._minimize(goals, sample)
            outside = np.abs(point.shares - np.clip(point.shares, rows.low, rows.high))[self._bound_rows][
                room > 0
            ]
            is_stalled = residual > MAX_MISS + self._ranker.step / self._whole * len(rows)
            if outside.max(initial=0) <= _ROUNDING or self.is_infeasible or is_stalled:
                break
            margin = 2 * margin + point.miss
        return self

    def _on_sample(self) -> "PriceSearch | None":
        if (sample := self._ranker.sample) is None:
            return None
        return PriceSearch(
            sample, self._rows, sample.measure(self._rows.of_item, self._start.boosts), lambda: None
        )

    def _point(self, prices: Floats, boosts: Floats, measured: Measured) -> Point:
        totals = self._rows.totals(measured.exposure)
        shares = totals / self._rows.bases(totals, self._whole)
        return Point(prices, boosts, measured, shares, self._rows.largest_miss(totals, self._whole))

    def _measure(self, multipliers: Floats, goals: Floats) -> Point:
        rows, signed = self._rows, self._signs * multipliers
        if not signed.any():
            return self._start
        self._tick()
        prices = np.bincount(self._bound_rows, signed, len(rows)).astype(np.float64)
        boosts = rows.matrix @ (prices + rows.on_bases(self._bound_rows, -signed * goals)[0])
        point = self._point(prices, boosts, self._ranker.measure(rows.of_item, boosts))
        self.best = min(
            self.best, point, key=lambda tried: (round(tried.miss, _DIGITS), -tried.measured.utility)
        )
        return point

    def _minimize(self, goals: Floats, sample: "PriceSearch | None" = None) -> tuple[float, Point]:
        """Returns the lowest violation of the optimality conditions that it reached, and the point there."""
        rows = self._rows
        bound_rows = self._bound_rows
        scale = self._ranker.scale
        extent = self._ranker.extent
        # A guard is met anywhere within its slack, which is wider than a share's precision.
        strictness = np.where(
            rows.guards[bound_rows], self._precision / np.maximum(rows.slack[bound_rows], _ROUNDING), 1
        )
        # A small group's exposure responds less to a boost, so its multiplier takes longer steps.
        sizes = np.where(
            rows.guards[bound_rows], 1 - goals, np.maximum(goals, self._start.shares[bound_rows])
        )
        steps = _FIRST_STEP * scale / np.sqrt(np.clip(sizes, _SMALLEST_GROUP, 1))
        patience = _PASSES_ON_FEW_USERS if extent.users < _FEW_USERS else _PASSES_WITHOUT_PROGRESS
        nearest = np.inf, self._multipliers, self._start
        residuals: list[float] = []
        values: list[float] = []

        def dual(multipliers: Floats) -> tuple[float, Point, Floats]:
            nonlocal nearest
            point = self._measure(multipliers, goals)
            slack = self._signs * (point.shares[bound_rows] - goals)
            violations = np.where(self._is_exact | (multipliers > 0), slack, np.minimum(slack, 0))
            residual = float(np.abs(strictness * violations).max())
            if residual <= nearest[0]:
                nearest = residual, multipliers, point
            gradient = slack * np.append(point.shares, 1)[rows.base[bound_rows]]
            values.append(point.measured.utility / self._whole + multipliers @ gradient)
            # No lists have less utility than this, so by weak duality a lower value proves infeasibility.
            self.is_infeasible = values[-1] < -PROOF_MARGIN * extent.widest
            residuals.append(nearest[0])
            is_stalled = len(residuals) > patience and nearest[0] > _PROGRESS * residuals[-1 - patience]
            if nearest[0] <= self._precision or self.is_infeasible or is_stalled:
                raise _StopSearchError
            return residual, point, gradient

        def scaled_dual(position: Floats) -> tuple[float, Floats]:
            gradient = dual(position * steps)[2]
            return (values[-1] - values[0]) / (_DUAL_UNIT * scale), gradient * steps / (_DUAL_UNIT * scale)

        def follow(sample: PriceSearch) -> None:
            """Try the sample's prices on all users, correct for its error, and repeat while that helps."""
            bias, previous = np.zeros(len(goals)), np.inf
            for _ in range(_MAX_SAMPLE_CORRECTIONS):
                sampled = sample._minimize(goals + bias)[1]
                residual, point, _ = dual(sample._multipliers)
                if residual >= previous:
                    return
                bias, previous = (sampled.shares - point.shares)[bound_rows], residual

        largest = _MAX_PRICE * extent.widest / steps
        with suppress(_StopSearchError):
            if sample:
                follow(sample)
            scipy.optimize.minimize(
                scaled_dual,
                nearest[1] / steps,
                jac=True,
                method="L-BFGS-B",
                bounds=scipy.optimize.Bounds(np.where(self._is_exact, -largest, 0), largest),
                options={
                    "maxcor": _HISTORY,
                    "maxfun": _PASSES + _PASSES_PER_BOUND * len(goals),
                    "maxls": _LINE_SEARCH_STEPS,
                    "ftol": 0,
                    "gtol": 0,
                },
            )
        self._multipliers = nearest[1]
        return nearest[0], nearest[2]
