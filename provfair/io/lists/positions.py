"""From a table's ranks to the positions at which its items were shown."""

from dataclasses import replace

import numpy as np

from provfair.core.limits import MAX_K
from provfair.data.arrays import Floats, Ints
from provfair.data.ranked import Ranked


def with_positions(lists: Ranked, ranks: Floats, are_positions: bool) -> Ranked:
    """The lists with the gaps that their slots' `ranks`, from 0, leave. Ties take successive positions."""
    places, users = lists.slot_positions(), lists.slot_users()
    skipped, (starts, sizes) = ranks - places, _ties(lists, ranks)
    # A tie may bear its mean or its last rank, as in 2, 2, 2, 4. That is no gap.
    after_gaps = starts[skipped[starts if are_positions else starts + sizes - 1] >= 1]
    if not len(after_gaps):
        return lists
    skipped *= np.isin(users, users[after_gaps])
    # Nothing past the largest k is measured, and the cap keeps each user's running maximum to itself.
    shifts = np.clip(skipped, 0, MAX_K).astype(np.int64) + users * np.int64(MAX_K + 1)
    positions = places + np.maximum.accumulate(shifts) % (MAX_K + 1)
    return replace(lists, positions=positions.astype(np.int32), gaps_unclear=not are_positions)


def count_odd_lists(lists: Ranked, ranks: Floats, are_positions: bool) -> tuple[int, int]:
    """How many lists have a tie or start late, and how many unscored ones have every rank twice or more."""
    (_, sizes), several = _ties(lists, ranks), lists.lengths > 1
    tops, bottoms = ranks[lists.offsets[:-1][several]], ranks[lists.offsets[1:][several] - 1]
    tied = lists.user_sums(np.repeat(sizes > 1, sizes).astype(np.float64))[several]
    uneven = (tied > 0) | ((tops > 0) & (not are_positions))
    doubled = (tied == lists.lengths[several]) & (tops < bottoms) & (lists.scores is None)
    return int(uneven.sum()), int(doubled.sum())


def _ties(lists: Ranked, ranks: Floats) -> tuple[Ints, Ints]:
    """Where each run of equal ranks starts, and its length."""
    starts = np.flatnonzero((np.diff(ranks, prepend=-1) != 0) | (lists.slot_positions() == 0))
    return starts, np.diff(starts, append=len(ranks))
