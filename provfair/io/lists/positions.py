"""From a table's ranks to the positions at which its items were shown."""

from dataclasses import replace

import numpy as np

from provfair.core.errors import InputError
from provfair.core.limits import MAX_K
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats
from provfair.data.ranked import Ranked
from provfair.io.lists.rows import ListRows


def with_positions(lists: Ranked, ranks: Floats, source: ListRows, scores_disagree: bool) -> Ranked:
    """The lists with the gaps that their slots' `ranks` leave. Tied ranks take successive positions."""
    meaning = source.ranks
    assert meaning is not None
    first = int(ranks.min(initial=1) >= 1) if meaning.first is None else meaning.first
    places = lists.slot_positions()
    skipped = ranks - first - places
    if not skipped.any():
        return lists

    starts = np.flatnonzero((np.diff(ranks, prepend=-1) != 0) | (places == 0))
    sizes = np.diff(starts, append=len(ranks))
    _refuse_if_not_ranks(lists, ranks - first, np.repeat(sizes > 1, sizes), source, scores_disagree)
    # A tie may bear its mean or its last rank, as in 2, 2, 2, 4. That is no gap either.
    if (skipped[starts if meaning.are_positions else starts + sizes - 1] < 1).all():
        return lists
    # Nothing past the largest k is measured, and the cap keeps each user's running maximum to itself.
    shifts = np.clip(skipped, 0, MAX_K).astype(np.int64) + lists.slot_users() * np.int64(MAX_K + 1)
    positions = places + np.maximum.accumulate(shifts) % (MAX_K + 1)
    return replace(lists, positions=positions.astype(np.int32), gaps_unclear=not meaning.are_positions)


def _refuse_if_not_ranks(
    lists: Ranked, ranks: Floats, tied: Bools, source: ListRows, scores_disagree: bool
) -> None:
    """Stop if the `ranks`, here from 0, do not count up within most lists."""
    meaning, name, lengths = source.ranks, source.table.name, lists.lengths
    assert meaning is not None
    if meaning.are_chosen:
        return
    several = lengths > 1
    tops, bottoms = ranks[lists.offsets[:-1][several]], ranks[lists.offsets[1:][several] - 1]
    ties = lists.user_sums(tied.astype(np.float64))[several]
    if scores_disagree:
        are_odd = (ties > 0) | ((tops > 0) & (not meaning.are_positions))
        problem = "does not count up within the lists, and it disagrees with the scores"
    else:
        are_odd = (ties == lengths[several]) & (tops < bottoms) & (lists.scores is None)
        problem = "has every rank more than once in a list, as if lists were mixed"
    if 2 * are_odd.sum() > len(are_odd):
        raise InputError(
            f"{name}: {meaning.column} {problem}. If it does give their order, name it with "
            f"{option('column', 'rank=NAME')}. If not, give {option('column', 'rank=none')}, and keep one "
            "list for each user."
        )
