"""Coverage, concentration and popularity, and the beyond-accuracy metrics of Karimi et al. 2023."""

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.metrics.block import UserBlock
from provfair.metrics.metric import UndefinedError
from provfair.metrics.totals import Totals


def short_lists(totals: Totals) -> int:
    """Lists of fewer than k items."""
    return totals.counts["short_lists"]


def coverage(totals: Totals) -> float:
    """The share of the catalog that is in some list."""
    return _coverage_of(totals, np.ones(totals.inputs.n_items, np.bool_))


def coverage_minority(totals: Totals) -> float:
    """Coverage of the minority's items."""
    return _coverage_of(totals, _minority_items(totals))


def coverage_majority(totals: Totals) -> float:
    """Coverage of the other labelled items."""
    return _coverage_of(totals, totals.inputs.groups.labelled & ~_minority_items(totals))


def novelty(block: UserBlock) -> Floats:
    """How rare listed items are, in bits."""
    return block.lists.user_means(-np.log2(block.inputs.training_shares.take(block.lists.items)))


def diversity(block: UserBlock) -> Floats:
    """How unlike each other a list's items are."""
    return _mean_distance(block.cosine_sums[0], block.lengths * (block.lengths - 1))


def serendipity(block: UserBlock) -> Floats:
    """How unlike a user's history their list is."""
    return _mean_distance(block.cosine_sums[1], block.lengths * block.history_lengths)


def personalization(totals: Totals) -> float:
    """How little two users' lists overlap."""
    n_lists, slots = totals.counts["users"], totals.items["slots"].astype(np.float64)
    if n_lists < 2:
        raise UndefinedError("there is only one list")
    # An item in c lists is shared by c(c−1) ordered pairs of users.
    return float(1 - (slots * (slots - 1)).sum() / (n_lists * (n_lists - 1) * totals.inputs.k))


def head_tail_gap(totals: Totals) -> float:
    """Head slots less tail slots, per list."""
    return (head_slots(totals) - tail_slots(totals)) / max(totals.counts["users"], 1)


def head_slots(totals: Totals) -> int:
    """Slots that hold one of the most popular 20%."""
    return int(totals.items["slots"][totals.inputs.head].sum())


def tail_slots(totals: Totals) -> int:
    """Slots that hold any other item."""
    return int(totals.items["slots"][~totals.inputs.head].sum())


def head_hits(totals: Totals) -> int:
    """Head slots that hold a test item."""
    return int(totals.items["hits"][totals.inputs.head].sum())


def tail_hits(totals: Totals) -> int:
    """Tail slots that hold a test item."""
    return int(totals.items["hits"][~totals.inputs.head].sum())


def _minority_items(totals: Totals) -> Bools:
    assert totals.inputs.minority is not None
    return totals.inputs.groups.part(totals.inputs.minority) > 0


def _coverage_of(totals: Totals, items: Bools) -> float:
    items = items & totals.inputs.groups.listable
    if not items.any():
        raise UndefinedError("the catalog has no such item")
    return float((totals.items["slots"][items] > 0).mean())


def _mean_distance(cosine_sums: Floats, n_pairs: Ints) -> Floats:
    return np.where(n_pairs > 0, 1 - cosine_sums / np.maximum(n_pairs, 1), np.nan)
