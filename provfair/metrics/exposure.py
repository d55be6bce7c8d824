"""What each slot of a list receives, and how groups share it (Boratto et al. 2021, Eq. 4 to 6).

A slot's exposure is its weight times the attention of its position, so a short list hands out less than a
full one. A group's share is its total over all users, divided by all groups' total.
"""

from dataclasses import replace

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.attention import LOG, Attention
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked


def with_traffic(lists: Ranked, traffic: Floats | None) -> Ranked:
    """The lists with each slot's weight multiplied by its list's `traffic`."""
    if traffic is None:
        return lists
    weights = np.repeat(traffic.astype(np.float64, copy=False), lists.lengths)
    return replace(lists, weights=weights if lists.weights is None else weights * lists.weights)


def exposure_units(lists: Ranked, attention: Attention = LOG, traffic: Floats | None = None) -> Floats:
    """Each slot's exposure. `traffic` has a weight for each list."""
    lists, lengths = with_traffic(lists, traffic), lists.lengths
    longest, n_lists = int(lengths.max(initial=1)), np.count_nonzero(lengths)
    if lists.positions is None and n_lists * longest == len(lists.items):  # all of one length
        units = np.tile(attention.weights(longest), n_lists)
    else:
        positions = lists.slot_positions()
        units = attention.weights(int(positions.max(initial=0)) + 1)[positions]
    return units if lists.weights is None else units * lists.weights


def visibility_units(lists: Ranked) -> Floats:
    """Each slot's exposure if every position had the same attention."""
    return np.ones(len(lists.items)) if lists.weights is None else lists.weights


def relevance_units(lists: Ranked) -> Floats:
    """Each list's visibility, split among its slots by score. A negative score counts as 0."""
    assert lists.scores is not None
    scores: Floats = np.maximum(lists.scores, 0, dtype=np.float64)
    lengths = lists.lengths[lists.lengths > 0]
    starts = np.cumsum(lengths) - lengths
    if lists.weights is not None:
        scores *= lists.weights
    visible = lengths if lists.weights is None else np.add.reduceat(lists.weights, starts)
    totals = np.add.reduceat(scores, starts)
    scores *= np.repeat(visible / np.where(totals > 0, totals, 1), lengths)
    return scores


def credited(lists: Ranked, units: Floats, groups: Groups, at_least: int = 0) -> Floats:
    """The units that each slot's groups split among them.

    With credit by provider, each provider gets all of a slot's units, and a list is scaled to its weight.
    Every item counts as having `at_least` so many providers.
    """
    if groups.credit == "item":
        return units
    units = units * np.maximum(groups.providers_per_item[lists.items], at_least)
    totals = lists.user_sums(units)
    weights = 1 if lists.weights is None else lists.user_means(lists.weights)
    return units * np.repeat(weights / np.where(totals > 0, totals, 1), lists.lengths)


def group_totals(lists: Ranked, units: Floats, groups: Groups) -> Floats:
    """What each group receives from all the lists."""
    return groups.totals(np.bincount(lists.items, credited(lists, units, groups), len(groups.labelled)))


def exposure_shares(
    lists: Ranked, groups: Groups, attention: Attention = LOG, traffic: Floats | None = None
) -> Floats | None:
    """Each group's share of the exposure, or None when no labelled item is listed."""
    lists = with_traffic(lists, traffic)
    totals = group_totals(lists, exposure_units(lists, attention), groups)
    return totals / float(totals.sum()) if totals.any() else None
