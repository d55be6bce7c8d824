"""The exposure that popularity alone predicts."""

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints

_FEWEST_PEERS, _MOST_PEERS, _FEWEST_STRATA = 2, 20, 10


def expected_by_popularity(exposure: Floats, counts: Floats | Ints, among: Bools) -> Floats:
    """For each of the items `among`, the mean exposure of those of them that are about as popular.

    From the most popular down, items form strata of at least 20, or in a small catalog of a tenth of it.
    Equal counts are never split.

    >>> exposure, counts = np.array([8.0, 4, 1, 0, 2]), np.array([9, 7, 2, 1, 1])
    >>> expected_by_popularity(exposure, counts, np.ones(5, bool)).tolist()
    [6.0, 6.0, 1.0, 1.0, 1.0]
    """
    _, level, sizes = np.unique(-counts[among], return_inverse=True, return_counts=True)
    wanted = int(np.clip(len(level) // _FEWEST_STRATA, _FEWEST_PEERS, _MOST_PEERS))
    strata, stratum, held, left = np.empty(len(sizes), np.intp), 0, 0, len(level)
    for place, size in enumerate(sizes.tolist()):
        if held >= wanted and left >= wanted:
            stratum, held = stratum + 1, 0
        strata[place], held, left = stratum, held + size, left - size
    item_strata, expected = strata[level], np.zeros(len(exposure))
    expected[among] = (np.bincount(item_strata, exposure[among]) / np.bincount(item_strata))[item_strata]
    return expected
