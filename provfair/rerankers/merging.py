"""Add further scored pairs to each user's candidates."""

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse, sparse
from provfair.data.ranked import Ranked
from provfair.runtime.jit import kernel


def listed_pairs(ranked: Ranked, n_items: int) -> Sparse:
    """Users × items, with a 1 for each slot."""
    return sparse(ranked.slot_users(), ranked.items, (ranked.n_users, n_items))


def joined(ranked: Ranked, more: Ranked, n_items: int) -> Ranked:
    """Merge `more` into each user's ranking. A pair that is in both keeps its score from `ranked`."""
    more = more.keep(~more.found_in(listed_pairs(ranked, n_items)))
    assert more.scores is not None
    return merged(ranked, more.take(more.offsets, np.lexsort((-more.scores, more.slot_users()))))[0]


def merged(ranked: Ranked, more: Ranked) -> tuple[Ranked, Ints]:
    """Merge two rankings. Also returns, for each slot of `more`, its insertion point in `ranked`."""
    assert ranked.scores is not None
    assert more.scores is not None
    scores = more.scores.astype(ranked.scores.dtype)
    points = _insertion_points(ranked.offsets, ranked.scores, more.offsets, scores)
    items, scores = np.insert(ranked.items, points, more.items), np.insert(ranked.scores, points, scores)
    return Ranked(ranked.offsets + more.offsets, items, scores), points


@kernel
def _insertion_points(offsets: Ints, scores: Floats, new_offsets: Ints, new_scores: Floats) -> Ints:
    """The slot before which each new score belongs: after all of its user's that are at least as high."""
    points = np.empty(len(new_scores), np.int64)
    for user in range(len(offsets) - 1):
        slot = offsets[user]
        for new in range(new_offsets[user], new_offsets[user + 1]):
            while slot < offsets[user + 1] and scores[slot] >= new_scores[new]:
                slot += 1
            points[new] = slot
    return points
