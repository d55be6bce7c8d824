"""How lists share relevance, visibility and exposure among groups (Boratto et al. 2021, Eq. 4 to 6).

Each user's list hands out one unit, split over its slots, and each slot's part is split among the item's
labelled providers. A group's share is its total over all users, divided by all groups' total.
"""

import numpy as np
import scipy

from provfair.data.arrays import Floats, Sparse
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked

_FEW_GROUPS = 8


def position_weights(k: int) -> Floats:
    """1/log₂(p+1) for the positions p from 1 to k.

    >>> position_weights(3).round(2).tolist()
    [1.0, 0.63, 0.5]
    """
    return 1 / np.log2(np.arange(2, k + 2))


def exposure_units(lists: Ranked) -> Floats:
    """Each slot's part of its user's unit of exposure."""
    lengths = lists.lengths
    weights = position_weights(int(lengths.max(initial=1)))
    if (n_lists := np.count_nonzero(lengths)) * len(weights) == len(lists.items):  # all of one length
        return np.tile(weights / np.cumsum(weights)[-1], n_lists)
    return weights[lists.slot_positions()] / np.repeat(np.cumsum(weights)[lengths - 1], lengths)


def visibility_units(lists: Ranked) -> Floats:
    """Each slot's part of its user's unit of visibility: the same for every position."""
    return np.repeat(1 / np.maximum(lists.lengths, 1), lists.lengths)


def relevance_units(lists: Ranked) -> Floats:
    """Each slot's part of its user's unit of relevance. A negative score counts as 0."""
    assert lists.scores is not None
    scores: Floats = np.maximum(lists.scores, 0, dtype=np.float64)
    lengths = lists.lengths[lists.lengths > 0]
    totals = np.repeat(np.add.reduceat(scores, np.cumsum(lengths) - lengths), lengths)
    np.divide(scores, totals, out=scores, where=totals > 0)
    return scores


def by_item(lists: Ranked, units: Floats, n_items: int) -> Sparse:
    """Users × items: each slot's units. Its cells are in the lists' order, so it is only for multiplying."""
    # With indices of one type, SciPy copies neither.
    offsets = lists.offsets.astype(np.int32) if len(units) < 2**31 else lists.offsets
    return scipy.sparse.csr_array((units, lists.items, offsets), (lists.n_users, n_items))


def received(slots: Sparse, groups: Groups) -> Sparse | Floats:
    """Users × groups: what each group gets from each user's units `by_item`. It is sparse for many groups.

    With credit by provider, every provider counts once and a user's row adds up to 1, as the paper has it.
    """
    weights = groups.parts if groups.credit == "item" else groups.counts
    amounts = slots @ (weights.toarray() if len(groups) <= _FEW_GROUPS else weights)
    if groups.credit == "item":
        return amounts
    totals = slots @ groups.providers_per_item
    return scipy.sparse.diags_array(1 / np.where(totals > 0, totals, 1)) @ amounts


def group_totals(slots: Sparse, groups: Groups) -> Floats:
    """What each group has `received` from all users."""
    if groups.credit == "item":
        return np.asarray(groups.parts.T @ (slots.T @ np.ones(slots.shape[0])))
    return np.asarray(received(slots, groups).sum(axis=0))


def exposure_shares(lists: Ranked, groups: Groups) -> Floats | None:
    """Each group's share of the exposure, or None when no labelled item is listed."""
    totals = group_totals(by_item(lists, exposure_units(lists), len(groups.labelled)), groups)
    return totals / float(totals.sum()) if totals.any() else None


def gini(amounts: Floats) -> float:
    """The Gini index: 0 when all get the same, and (n−1)/n when one of n gets everything.

    >>> gini(np.array([0.0, 0.0, 0.0, 2.0]))
    0.75
    """
    n = len(amounts)
    return float((2 * np.arange(1, n + 1) - n - 1) @ np.sort(amounts) / (n * amounts.sum()))
