"""The groups' ranges and the guards, where they follow from what some lists achieve."""

from dataclasses import replace

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.constraints import ROUNDING, Constraints, ShareBounds
from provfair.rerankers.balance.ranker import Measured
from provfair.rerankers.balance.rows import WHOLE, ConstraintMatrix

_MIN_KEPT = 0.95  # of its share, for a group that has no exact target
_SMOOTHING = 1e-5  # keeps the ratio of two tiny shares near 1


def anchored(constraints: Constraints, rows: ConstraintMatrix, start: Measured, slot: float) -> Constraints:
    """The constraints with their guards, and with floors under the groups that have no exact target."""
    totals, whole = rows.totals(start.exposure), float(start.exposure.sum())

    def least(guard: int) -> float:
        """The plain lists' share, less what floors and caps may force out of it."""
        return (
            0.0
            if guard == WHOLE
            else max(totals[guard] - rows.forced_out(guard, totals, whole, slot), 0) / whole
        )

    shares = tuple(
        replace(_sparing_others(bounds, now), min_labelled=least(int(rows.base[span.start])))
        for bounds, span, now in zip(constraints.shares, rows.shares, rows.shares_of(totals), strict=True)
    )
    gini = constraints.gini and replace(constraints.gini, min_provided=least(rows.provided))
    return replace(constraints, shares=shares, gini=gini)


def _sparing_others(bounds: ShareBounds, shares: Floats) -> ShareBounds:
    """Let no group fall far below its present share, or its target if lower, to pay for another."""
    return replace(bounds, low=np.maximum(bounds.low, _MIN_KEPT * np.minimum(shares, bounds.target.shares)))


def within_reach(bounds: ShareBounds, shares: Floats) -> ShareBounds:
    """The nearest ranges for groups that could get no more than these `shares`.

    What a group cannot take goes to the others, in proportion.
    """
    moves = np.minimum(shares - bounds.low, 0)
    weights = np.where(moves == 0, np.clip(bounds.low, ROUNDING, 1), 0)
    if weights.any() and np.isfinite(bounds.high).all():
        moves = moves - moves.sum() * weights / weights.sum()
    low, high = bounds.low + moves, bounds.high + moves
    return replace(bounds, low=low, high=high if bounds.is_exact else np.maximum(high, shares))


def for_credit(bounds: ShareBounds, by_item: Floats, credited: Floats, margins: Floats) -> ShareBounds:
    """The ranges by item that would put the credited shares this far inside theirs."""
    ratios = (by_item + _SMOOTHING) / (credited + _SMOOTHING)
    low, high = (bounds.low + margins) * ratios, (bounds.high - margins) * ratios
    return (
        replace(bounds, low=low / low.sum(), high=low / low.sum())
        if bounds.is_exact
        else replace(bounds, low=low, high=high)
    )
