"""Matching two runs by their ids, since they may number the same users and items differently."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from provfair.data.arrays import Ints
from provfair.data.log import Log
from provfair.data.run import Run
from provfair.metrics.estimate import BUCKETS

_IDS_PER_BLOCK = 2**18


def matched(ids: Sequence[str], reference: Sequence[str]) -> Ints | None:
    """Each id's number in the reference, or -1. None if the two number alike all the ids that both have."""
    shared = min(len(ids), len(reference))
    if ids is reference or all(ids[block] == reference[block] for block in _blocks(shared)):
        return None
    return _found(ids, reference)


def matched_lists(ours: Run, theirs: Run) -> Ints | None:
    """Each list's number in the other run, as in `matched`. Where a user has several, the request decides."""
    log = theirs.log
    if ours.log is log or not (log and log.repeats_users):
        return matched(ours.users, theirs.users)
    if ours.log and (keys := _keys(ours.log)) is not None and (their_keys := _keys(log)) is not None:
        return _found(ours.users, theirs.users, keys, their_keys)
    if not (log.by_row or log.people) and not (ours.log and ours.log.by_row):  # Each user has one request.
        return matched(ours.users, theirs.users)
    return np.full(len(ours.users), -1, np.int32)


def user_buckets(ours: Run, theirs: Run, rows: Ints | None) -> Ints | None:
    """Each list's bucket for the intervals, which is its user's. `rows` are the `matched_lists`."""
    if not (ours.log or theirs.log):
        return paired_buckets(rows, len(theirs.users))
    if ours.log and ours.log.unit == "impression":
        return None
    people, their_people = (run.log and run.log.people for run in (ours, theirs))
    users, reference = (
        people.values if people else ours.users,
        their_people.values if their_people else theirs.users,
    )
    buckets = paired_buckets(matched(users, reference), len(reference))
    if not people:
        return buckets
    return (people.codes % BUCKETS).astype(np.int16) if buckets is None else buckets[people.codes]


def _found(
    ids: Sequence[str], reference: Sequence[str], keys: Ints | None = None, their_keys: Ints | None = None
) -> Ints:
    hashes = np.empty(len(reference), np.uint64)
    for block in _blocks(len(reference)):
        hashes[block] = _hashes(reference[block]) + _salt(their_keys, block)
    order = np.argsort(hashes).astype(np.int32)
    hashes.sort()

    numbers = np.empty(len(ids), np.int32)
    for block in _blocks(len(ids)):
        wanted = _hashes(ids[block]) + _salt(keys, block)
        places = np.minimum(np.searchsorted(hashes, wanted), len(hashes) - 1)
        numbers[block] = np.where(hashes[places] == wanted, order[places], -1)
    return numbers


def _keys(log: Log) -> Ints | None:
    return _hashes(log.requests.values)[log.requests.codes] if log.requests else log.keys


def _salt(keys: Ints | None, block: slice) -> NDArray[np.uint64]:
    """Tripled, so that user 1's request 2 is not user 2's request 1."""
    return np.zeros(1, np.uint64) if keys is None else keys[block].view(np.uint64) * np.uint64(3)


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
    items, checksum, test = _hashes(run.catalog.items), 0, replace(run.test, holders=None)
    for block in _blocks(len(run.users)):
        pairs = test.block(block.start, block.stop)
        checksum += int(_hashes(run.users[block])[pairs.users] @ items[pairs.items])
    return checksum % 2**64


def _blocks(n_ids: int) -> list[slice]:
    return [slice(start, min(start + _IDS_PER_BLOCK, n_ids)) for start in range(0, n_ids, _IDS_PER_BLOCK)]


def _hashes(ids: Sequence[str]) -> NDArray[np.uint64]:
    from provfair.io.ids import id_series

    return id_series(ids).hash().to_numpy()
