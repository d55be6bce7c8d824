"""Matching two runs by their ids, since they may number the same users and items differently."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from provfair.data.arrays import Ints
from provfair.data.run import Run
from provfair.metrics.estimate import BUCKETS

_IDS_PER_BLOCK = 2**18


def matched(ids: Sequence[str], reference: Sequence[str]) -> Ints | None:
    """Each id's number in the reference, or -1. None if the two number alike all the ids that both have."""
    shared = min(len(ids), len(reference))
    if ids is reference or all(ids[block] == reference[block] for block in _blocks(shared)):
        return None
    hashes = np.empty(len(reference), np.uint64)
    for block in _blocks(len(reference)):
        hashes[block] = _hashes(reference[block])
    order = np.argsort(hashes).astype(np.int32)
    hashes.sort()

    numbers = np.empty(len(ids), np.int32)
    for block in _blocks(len(ids)):
        own = _hashes(ids[block])
        places = np.minimum(np.searchsorted(hashes, own), len(hashes) - 1)
        numbers[block] = np.where(hashes[places] == own, order[places], -1)
    return numbers


def paired_buckets(rows: Ints | None, n_in_reference: int) -> Ints | None:
    """Each user's bucket for the intervals, which is the reference's for a user who is `matched` there."""
    if rows is None:
        return None
    buckets, new = (rows % BUCKETS).astype(np.int16), rows < 0
    buckets[new] = (n_in_reference + np.arange(np.count_nonzero(new))) % BUCKETS
    return buckets


def same_test_split(ours: Run, theirs: Run) -> bool:
    """Whether the runs have the same test pairs. A run without any conflicts with none."""
    if ours.test is theirs.test or not (ours.test and theirs.test):
        return True
    return len(ours.test) == len(theirs.test) and _test_checksum(ours) == _test_checksum(theirs)


def _test_checksum(run: Run) -> int:
    items, checksum = _hashes(run.catalog.items), 0
    for block in _blocks(len(run.users)):
        pairs = run.test.block(block.start, block.stop)
        checksum += int(_hashes(run.users[block])[pairs.users] @ items[pairs.items])
    return checksum % 2**64


def _blocks(n_ids: int) -> list[slice]:
    return [slice(start, min(start + _IDS_PER_BLOCK, n_ids)) for start in range(0, n_ids, _IDS_PER_BLOCK)]


def _hashes(ids: Sequence[str]) -> NDArray[np.uint64]:
    from provfair.io.ids.codes import id_series

    return id_series(ids).hash().to_numpy()
