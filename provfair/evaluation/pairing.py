"""Matching two runs by their ids, since they may number the same users and items differently."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from provfair.data.arrays import Ints
from provfair.data.run import Run
from provfair.metrics.estimate import BUCKETS

_IDS_PER_BLOCK = 2**18


def paired_buckets(users: Sequence[str], reference: Sequence[str]) -> Ints | None:
    """Each user's bucket for the intervals, which is the reference's for a user that both have.

    None means that the two number their users alike.
    """
    if users is reference or all(users[block] == reference[block] for block in _blocks(users)):
        return None
    # Each key is an id's hash with the user's bucket in its lowest bits, so this takes 8 bytes a user.
    keys = np.arange(len(reference), dtype=np.uint64)
    for block in _blocks(reference):
        keys[block] = _hashes(reference[block]) // BUCKETS * BUCKETS + keys[block] % BUCKETS
    keys.sort()

    buckets, n_numbered = np.empty(len(users), np.int16), len(reference)
    for block in _blocks(users):
        hashes = _hashes(users[block]) // BUCKETS * BUCKETS
        found = keys.take(np.searchsorted(keys, hashes), mode="clip") - hashes
        new = np.flatnonzero(found >= BUCKETS)
        found[new] = (n_numbered + np.arange(len(new))) % BUCKETS
        buckets[block] = found
        n_numbered += len(new)
    return buckets


def same_test_split(ours: Run, theirs: Run) -> bool:
    """Whether the runs have the same test pairs. A run without any conflicts with none."""
    if ours.test is theirs.test or not (ours.test and theirs.test):
        return True
    return len(ours.test) == len(theirs.test) and _test_checksum(ours) == _test_checksum(theirs)


def _test_checksum(run: Run) -> int:
    items, checksum = _hashes(run.catalog.items), 0
    for block in _blocks(run.users):
        pairs = run.test.block(block.start, block.stop)
        checksum += int(_hashes(run.users[block])[pairs.users] @ items[pairs.items])
    return checksum % 2**64


def _blocks(ids: Sequence[str]) -> list[slice]:
    return [slice(start, start + _IDS_PER_BLOCK) for start in range(0, len(ids), _IDS_PER_BLOCK)]


def _hashes(ids: Sequence[str]) -> NDArray[np.uint64]:
    from provfair.io.ids.codes import id_series

    return id_series(ids).hash().to_numpy()
