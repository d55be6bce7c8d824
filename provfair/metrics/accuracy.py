"""Accuracy at k, with binary relevance, as trec_eval defines it."""

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints, Sparse
from provfair.data.ranked import Ranked


def discounts(k: int) -> Floats:
    """NDCG's weights for the positions p from 1 to k: 1/log₂(p+1), whatever attention exposure assumes."""
    return 1 / np.log2(np.arange(2, k + 2))


def user_accuracy(lists: Ranked, hits: Bools, n_relevant: Ints, k: int) -> dict[str, Floats]:
    """Each user's accuracy, from lists of at most k and which of their slots are `hits`.

    NDCG's ideal list has min(k, relevant) hits. Precision divides by k, even for a short list, and average
    precision by the number of relevant items. A user with no list or no relevant item scores 0.
    """
    slots = np.flatnonzero(hits)
    users = np.searchsorted(lists.offsets, slots, side="right") - 1
    positions = (slots - lists.offsets[users] if lists.positions is None else lists.positions[slots]) + 1
    n_hits = np.bincount(users, minlength=lists.n_users)
    hits_so_far = np.arange(len(slots)) - (np.cumsum(n_hits) - n_hits)[users] + 1

    def per_user(values: Floats) -> Floats:
        return np.bincount(users, values, lists.n_users).astype(np.float64)

    weights = discounts(k)
    relevant = np.maximum(n_relevant, 1)
    return {
        "ndcg": per_user(weights[positions - 1]) / np.cumsum(weights)[np.minimum(relevant, k) - 1],
        "precision": n_hits / k,
        "recall": n_hits / relevant,
        "map": per_user(hits_so_far / positions) / relevant,
        "mrr": per_user((hits_so_far == 1) / positions),
        "hit_rate": (n_hits > 0).astype(np.float64),
    }


def mean_ndcg(lists: Ranked, relevant: Sparse, k: int) -> float | None:
    """NDCG at k over the users who have a cell in `relevant`, a row per list; None without any."""
    top, n_relevant = lists.top(k), np.diff(relevant.indptr)
    if not n_relevant.any():
        return None
    return float(user_accuracy(top, top.found_in(relevant), n_relevant, k)["ndcg"][n_relevant > 0].mean())
