"""Pairs of a user and an item: a training, validation or test split."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from provfair.data.arrays import Bools, Ints, Sparse, offsets_of, sparse
from provfair.runtime.storage import ArrayBuilder, Storage, release

_PAIRS_PER_CHUNK = 2**20


@dataclass(frozen=True, eq=False)
class Interactions:
    """Pairs of a user's and an item's number (both int32), in the order of their file.

    `judged` are the topics of TREC qrels. As test users, they count even if they have no pair.

    The run of a log has a row for each list, and a user's pairs stand with the first of theirs. `holders`
    has that row for every row, and `block` and `matrix` give each list the pairs of its user.
    """

    users: Ints
    items: Ints
    judged: Ints = field(default_factory=lambda: np.empty(0, np.int32))
    holders: Ints | None = None

    def __len__(self) -> int:
        return len(self.users)

    def __add__(self, other: "Interactions") -> "Interactions":
        return Interactions(np.append(self.users, other.users), np.append(self.items, other.items))

    def matrix(self, shape: tuple[int, int]) -> Sparse:
        """Users × items; a cell counts how often its pair occurs."""
        matrix = sparse(self.users, self.items, shape)
        return matrix if self.holders is None else matrix[self.holders]

    def by_list(self, owners: Ints, storage: Storage) -> "Interactions":
        """The pairs for a run with a row for each list. `owners` has each row's user, in rising order."""
        if not (len(self) or len(self.judged)):
            return self
        first = offsets_of(np.bincount(owners))[:-1].astype(np.int32)
        rows = ArrayBuilder(np.int32, storage)
        for users in _chunks(self.users):
            rows.append(first[users])
        return Interactions(rows.array(), self.items, first[self.judged], first[owners])

    def by_user(self, owners: Ints) -> "Interactions":
        """The inverse of `by_list`."""
        return Interactions(owners[self.users], self.items, owners[self.judged])

    def has_user(self, n_users: int) -> Bools:
        """Whether each user has a pair."""
        found = np.zeros(n_users, np.bool_)
        for users in _chunks(self.users):
            found[users] = True
        return found

    def item_counts(self, n_items: int) -> Ints:
        return count_items(self.items, n_items)

    def block(self, start: int, stop: int) -> "Interactions":
        """The pairs of users `start` up to `stop`, who are numbered from 0 in the result."""
        if self.holders is None or not len(holders := self.holders[start:stop]):
            return self._held(start, stop)
        held, holders = self._held(int(holders[0]), int(holders[-1]) + 1), holders - holders[0]
        counts = np.bincount(held.users, minlength=holders[-1] + 1)
        starts, counts = offsets_of(counts)[holders], counts[holders]
        pairs = np.arange(counts.sum()) + np.repeat(starts - offsets_of(counts)[:-1], counts)
        rows = np.arange(len(holders), dtype=np.int32)
        return Interactions(np.repeat(rows, counts), held.items[pairs], rows[np.isin(holders, held.judged)])

    def _held(self, start: int, stop: int) -> "Interactions":
        users, items = self._by_user
        # Bounds of another type would make NumPy convert the whole array.
        first, last = np.searchsorted(users, np.array([start, stop], users.dtype))
        judged = self.judged[(start <= self.judged) & (self.judged < stop)]
        block = Interactions(users[first:last] - start, items[first:last].copy(), judged - start)
        release(users, items)
        return block

    @cached_property
    def _by_user(self) -> tuple[Ints, Ints]:
        """The users and items sorted by user. Those of a large run already are, and are not copied."""
        pairs = zip(_chunks(self.users[:-1]), _chunks(self.users[1:]), strict=True)
        if all((earlier <= later).all() for earlier, later in pairs):
            return self.users, self.items
        keys = np.sort(pair_keys(self))
        return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def count_items(items: Ints, n_items: int) -> Ints:
    """Like `np.bincount`, which would first copy all the items to a wider type."""
    counts = np.zeros(n_items, np.int64)
    for chunk in _chunks(items):
        np.add.at(counts, chunk, 1)
    return counts


def _chunks(values: Ints) -> Iterator[Ints]:
    for start in range(0, len(values), _PAIRS_PER_CHUNK):
        yield values[start : start + _PAIRS_PER_CHUNK]
        release(values)


class PairSet:
    """The distinct pairs of a block of users, for looking up. `counts` has each user's number of items."""

    def __init__(self, pairs: Interactions, n_users: int, n_items: int) -> None:
        self.judged = pairs.judged
        self._stride = n_items | 1  # odd, so that the low bits of a key depend on its user
        self._type = np.int32 if n_users * self._stride < 2**31 else np.int64  # int32 sorts faster
        keys = self._keys_of(pairs.users, pairs.items)
        keys.sort()
        repeats = np.flatnonzero(keys[1:] == keys[:-1])
        self._keys = np.delete(keys, repeats) if len(repeats) else keys
        self.counts: Ints = np.bincount(self._keys // self._stride, minlength=n_users)

    @cached_property
    def items(self) -> Ints:
        """Each user's items, end to end. NumPy divides several times faster than it takes a remainder."""
        return np.subtract(self._keys, self._keys // self._stride * self._stride, dtype=np.intp)

    def find(self, users: Ints, items: Ints) -> Ints:
        """The indices of those of the given pairs that are in the set."""
        if not len(self._keys):
            return np.empty(0, np.intp)
        # Binary search is slow, so a table of the keys' low bits first rules out most pairs.
        table = np.zeros(8 << len(self._keys).bit_length(), np.bool_)
        table[np.bitwise_and(self._keys, len(table) - 1, dtype=np.intp)] = True
        keys = self._keys_of(users, items)
        likely = np.flatnonzero(table.take(np.bitwise_and(keys, len(table) - 1, dtype=np.intp)))
        keys = keys[likely]
        found: Ints = likely[self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys]
        return found

    def _keys_of(self, users: Ints, items: Ints) -> Ints:
        keys: Ints = np.multiply(users, self._stride, dtype=self._type)
        keys += items
        return keys


NO_INTERACTIONS = Interactions(np.empty(0, np.int32), np.empty(0, np.int32))


def pair_keys(pairs: Interactions) -> Ints:
    """One number for each pair, negative if its user or item is -1."""
    return pairs.users.astype(np.int64) << 32 | pairs.items
