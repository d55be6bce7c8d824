"""From a table's ranks to the positions at which its items were shown."""

from dataclasses import replace

import numpy as np

from provfair.core.errors import InputError
from provfair.core.limits import MAX_K
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats
from provfair.data.ranked import Ranked
from provfair.io.lists.rows import ListColumns


def with_positions(lists: Ranked, ranks: Floats, columns: ListColumns, scores_disagree: bool) -> Ranked:
    """The lists with the gaps that their slots' `ranks`, from 0, leave. Ties take successive positions."""
    places = lists.slot_positions()
    skipped = ranks - places
    starts = np.flatnonzero((np.diff(ranks, prepend=-1) != 0) | (places == 0))
    sizes = np.diff(starts, append=len(ranks))
    _refuse_if_not_ranks(lists, ranks, np.repeat(sizes > 1, sizes), columns, scores_disagree)
    # A tie may bear its mean or its last rank, as in 2, 2, 2, 4. That is no gap either.
    if (skipped[starts if columns.ranks_are_positions else starts + sizes - 1] < 1).all():
        return lists
    # Nothing past the largest k is measured, and the cap keeps each user's running maximum to itself.
    shifts = np.clip(skipped, 0, MAX_K).astype(np.int64) + lists.slot_users() * np.int64(MAX_K + 1)
    positions = places + np.maximum.accumulate(shifts) % (MAX_K + 1)
    return replace(lists, positions=positions.astype(np.int32), gaps_unclear=not columns.ranks_are_positions)


def _refuse_if_not_ranks(
    lists: Ranked, ranks: Floats, tied: Bools, columns: ListColumns, scores_disagree: bool
) -> None:
    """Stop if the `ranks` do not count up within most lists."""
    table, lengths = columns.columns.table, lists.lengths
    if columns.columns.chosen("rank") is not None:
        return
    several = lengths > 1
    tops, bottoms = ranks[lists.offsets[:-1][several]], ranks[lists.offsets[1:][several] - 1]
    ties = lists.user_sums(tied.astype(np.float64))[several]
    if scores_disagree:
        are_odd = (ties > 0) | ((tops > 0) & (not columns.ranks_are_positions))
        problem = "does not count up within the lists, and it disagrees with the scores"
    else:
        are_odd = (ties == lengths[several]) & (tops < bottoms) & (lists.scores is None)
        problem = "has every rank more than once in a list, as if lists were mixed"
    if 2 * are_odd.sum() > len(are_odd):
        raise InputError(
            f"{table.name}: {table.called(columns.numbers['rank'])} {problem}. If it does give their order, "
            f"name it with {option('column', 'rank=NAME')}. If not, give {option('column', 'rank=none')}, "
            "and keep one list for each user."
        )
