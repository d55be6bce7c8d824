"""What comes of a search: the target met, the closest lists, or the nearest that the candidates allow."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from provfair.core.progress import Progress
from provfair.rerankers.balance.boosted import Candidates
from provfair.rerankers.balance.bounds import Bounds
from provfair.rerankers.balance.search import MET, Search, Trial, try_boosts


@dataclass(frozen=True, eq=False)
class Settlement:
    """`closest` means that the target lies between lists: there are too few users to hit it."""

    status: Literal["met", "closest", "unreachable"]
    plain: Trial
    chosen: Trial


def settle(candidates: Candidates, bounds: Bounds, plain: Trial, progress: Progress) -> Settlement:
    kinds = candidates.kinds.groups
    search = Search(candidates, bounds, plain, progress).run()
    if search.miss <= MET:
        return Settlement("met", plain, search.best)

    # Put each group that is off ahead of every other, or behind, to see how far it can go.
    least, most = np.zeros(len(kinds)), np.ones(len(kinds))
    off = bounds.misses(plain.shares), bounds.misses(search.best.shares)
    extremes = []
    for sign, reach in ((1, most), (-1, least)):
        for group in np.flatnonzero((sign * off[0] < 0) | (sign * off[1] < 0)).tolist():
            # Unlabelled items go behind with the group, so that they do not take its places.
            moved = kinds.part(group) if sign > 0 else kinds.labelled - kinds.part(group)
            extremes.append(try_boosts(candidates, 1e3 * candidates.spread.widest * moved))
            reach[group] = extremes[-1].shares[group]
    too_low = np.maximum(most, search.most) < bounds.low - MET
    out_of_reach = (too_low | (np.minimum(least, search.least) > bounds.high + MET)).any()
    if not (out_of_reach or search.is_infeasible or search.miss > search.largest_step):
        return Settlement("closest", plain, search.best)

    if out_of_reach:
        search = Search(candidates, bounds.within(least, most), plain, progress).run()
    for trial in extremes:
        search.consider(trial)
    return Settlement("unreachable", plain, search.best)
