"""How lists share relevance, visibility and exposure among groups (Boratto et al. 2021, Eq. 4 to 6).

A slot's exposure is its weight times the attention of its position, so a short list hands out less than a
full one. It is split among the item's labelled providers. A group's share is its total over all users,
divided by all groups' total.
"""

import numpy as np
import scipy

from provfair.data.arrays import Floats, Sparse
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked

_FEW_GROUPS = 8


def attention(k: int) -> Floats:
    """The attention that users pay to the positions p from 1 to k: 1/log₂(p+1).

    >>> attention(3).round(2).tolist()
    [1.0, 0.63, 0.5]
    """
    return 1 / np.log2(np.arange(2, k + 2))


def exposure_units(lists: Ranked) -> Floats:
    """Each slot's exposure."""
    lengths = lists.lengths
    longest, n_lists = int(lengths.max(initial=1)), np.count_nonzero(lengths)
    if lists.positions is None and n_lists * longest == len(lists.items):  # all of one length
        units = np.tile(attention(longest), n_lists)
    else:
        positions = lists.slot_positions()
        units = attention(int(positions.max(initial=0)) + 1)[positions]
    return units if lists.weights is None else units * lists.weights


def visibility_units(lists: Ranked) -> Floats:
    """Each slot's exposure if every position had the same attention."""
    return np.ones(len(lists.items)) if lists.weights is None else lists.weights


def relevance_units(lists: Ranked) -> Floats:
    """Each list's visibility, split among its slots by score. A negative score counts as 0."""
    assert lists.scores is not None
    visibility = visibility_units(lists)
    scores: Floats = np.maximum(lists.scores, 0, dtype=np.float64) * visibility
    lengths = lists.lengths[lists.lengths > 0]
    visible, scored = (np.add.reduceat(each, np.cumsum(lengths) - lengths) for each in (visibility, scores))
    return scores * np.repeat(visible / np.where(scored > 0, scored, 1), lengths)


def by_item(lists: Ranked, units: Floats, n_items: int) -> Sparse:
    """Users × items: each slot's units. Its cells are in the lists' order, so it is only for multiplying."""
    # With indices of one type, SciPy copies neither.
    offsets = lists.offsets.astype(np.int32) if len(units) < 2**31 else lists.offsets
    return scipy.sparse.csr_array((units, lists.items, offsets), (lists.n_users, n_items))


def received(lists: Ranked, slots: Sparse, groups: Groups) -> Sparse | Floats:
    """Users × groups: what each group gets from each list's units `by_item`. It is sparse for many groups.

    With credit by provider, every provider counts once and a row adds up to the list's weight, as the paper
    has it.
    """
    parts = groups.parts if groups.credit == "item" else groups.counts
    amounts = slots @ (parts.toarray() if len(groups) <= _FEW_GROUPS else parts)
    if groups.credit == "item":
        return amounts
    totals = slots @ groups.providers_per_item
    weights = 1 if lists.weights is None else lists.user_means(lists.weights)
    return scipy.sparse.diags_array(weights / np.where(totals > 0, totals, 1)) @ amounts


def group_totals(lists: Ranked, slots: Sparse, groups: Groups) -> Floats:
    """What each group has `received` from all users."""
    if groups.credit == "item":
        return np.asarray(groups.parts.T @ (slots.T @ np.ones(slots.shape[0])))
    return np.asarray(received(lists, slots, groups).sum(axis=0))


def exposure_shares(lists: Ranked, groups: Groups) -> Floats | None:
    """Each group's share of the exposure, or None when no labelled item is listed."""
    totals = group_totals(lists, by_item(lists, exposure_units(lists), len(groups.labelled)), groups)
    return totals / float(totals.sum()) if totals.any() else None


def gini(amounts: Floats) -> float:
    """The Gini index: 0 when all get the same, and (n−1)/n when one of n gets everything.

    >>> gini(np.array([0.0, 0.0, 0.0, 2.0]))
    0.75
    """
    n = len(amounts)
    return float((2 * np.arange(1, n + 1) - n - 1) @ np.sort(amounts) / (n * amounts.sum()))
