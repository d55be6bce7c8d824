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
    blocks = (slice(start, start + _IDS_PER_BLOCK) for start in range(0, len(users), _IDS_PER_BLOCK))
    if users is reference or all(users[block] == reference[block] for block in blocks):
        return None
    # Each key is an id's hash with the user's bucket in its lowest bits, so this takes 8 bytes a user.
    keys = np.empty(len(reference), np.uint64)
    for start in range(0, len(reference), _IDS_PER_BLOCK):
        hashes = _hashes(reference[start : start + _IDS_PER_BLOCK]) // BUCKETS * BUCKETS
        keys[start : start + len(hashes)] = (
            hashes + np.arange(start, start + len(hashes), dtype=np.uint64) % BUCKETS
        )
    keys.sort()

    buckets, n_numbered = np.empty(len(users), np.int16), len(reference)
    for start in range(0, len(users), _IDS_PER_BLOCK):
        hashes = _hashes(users[start : start + _IDS_PER_BLOCK]) // BUCKETS * BUCKETS
        found = keys.take(np.searchsorted(keys, hashes), mode="clip") - hashes
        new = np.flatnonzero(found >= BUCKETS)
        found[new] = (n_numbered + np.arange(len(new))) % BUCKETS
        buckets[start : start + len(found)] = found
        n_numbered += len(new)
    return buckets


def same_test_split(ours: Run, theirs: Run) -> bool:
    """Whether the runs have the same test pairs. A run without any conflicts with none."""
    if ours.test is theirs.test or not (ours.test and theirs.test):
        return True
    return len(ours.test) == len(theirs.test) and _test_checksum(ours) == _test_checksum(theirs)


def _test_checksum(run: Run) -> int:
    items, checksum = _hashes(run.catalog.items), 0
    for start in range(0, len(run.users), _IDS_PER_BLOCK):
        pairs = run.test.block(start, start + _IDS_PER_BLOCK)
        checksum += int(_hashes(run.users[start : start + _IDS_PER_BLOCK])[pairs.users] @ items[pairs.items])
    return checksum % 2**64


def _hashes(ids: Sequence[str]) -> NDArray[np.uint64]:
    from provfair.io.ids.codes import id_series

    return id_series(ids).hash().to_numpy()
