"""Run the search, and find out why if it misses the bounds."""

from typing import Literal

import numpy as np

from provfair.core.progress import Progress
from provfair.rerankers.balance.bounds import Bounds
from provfair.rerankers.balance.ranker import BoostedRanker, BoostResult
from provfair.rerankers.balance.search import MAX_MISS, DualSearch

Status = Literal["met", "closest", "unreachable"]
"""`closest` means that there are too few users to hit the target: it lies between two possible results."""


def solve(
    ranker: BoostedRanker, bounds: Bounds, plain: BoostResult, progress: Progress
) -> tuple[Status, BoostResult]:
    """The boosts that meet the bounds, or come nearest. `plain` is the result without boosts."""
    groups = ranker.signatures.groups
    search = DualSearch(ranker, bounds, plain, progress).run()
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
        search = DualSearch(ranker, bounds.within(lowest, highest), plain, progress).run()
    for result in extremes:
        search.consider(result)
    return "unreachable", search.best
