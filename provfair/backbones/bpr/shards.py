"""How threads share an epoch without sharing a row.

Users and items are each split into n shards, which cuts the pairs into n × n blocks. A round is n blocks with
no user or item in common, and n rounds make an epoch (Gemulla et al. 2011). n depends on the data alone, so
the number of threads changes nothing but the time.
"""

from collections.abc import Iterator

import numpy as np

from provfair.backbones.bpr.kernel import PairBlock, split_by_item_shard
from provfair.data.arrays import Ints, Sparse, offsets_of
from provfair.runtime.threads import in_threads

# A shard needs enough items to sample negatives from, and a block enough pairs to be worth a thread.
_MIN_ITEMS_PER_SHARD = 64
_SHARDS_FROM_PAIRS = {0: 1, 5_000: 4, 250_000: 8, 4_000_000: 16}


class Shards:
    """Shards a users × items matrix of pair counts anew in each epoch, so that any two items can meet."""

    def __init__(self, counts: Sparse) -> None:
        repeats = counts.data.astype(np.int32)
        self._items = np.repeat(counts.indices.astype(np.int32, copy=False), repeats)
        self._offsets = offsets_of(np.asarray(counts.sum(axis=1, dtype=np.int64)))
        popularity = np.bincount(self._items, minlength=counts.shape[1])
        self._by_popularity = np.argsort(-popularity, kind="stable")
        self.n_pairs = len(self._items)
        self.count = max(
            shards
            for pairs, shards in _SHARDS_FROM_PAIRS.items()
            if self.n_pairs >= pairs and (shards == 1 or counts.shape[1] >= shards * _MIN_ITEMS_PER_SHARD)
        )

    def rounds(self, random: np.random.Generator, threads: int | None) -> Iterator[list[PairBlock]]:
        """One epoch's rounds. A round's blocks are in the order of their item shards."""
        shard_of = self._shard_of_items(random)
        members = [np.flatnonzero(shard_of == shard).astype(np.int32) for shard in range(self.count)]
        place_of = np.empty_like(shard_of)
        for items in members:
            place_of[items] = np.arange(len(items))

        def cut_by_item_shard(users: Ints) -> list[Ints]:
            pairs = np.empty((2, (self._offsets[users + 1] - self._offsets[users]).sum()), np.int32)
            ends = np.zeros(self.count, np.int64)
            split_by_item_shard(users, self._offsets, self._items, shard_of, place_of, ends, pairs)
            return np.split(pairs, ends[:-1], axis=1)

        pairs = list(in_threads(cut_by_item_shard, self._user_shards(random), threads))
        for turn in range(self.count):
            blocks = []
            for shard, items in enumerate(members):
                users, places = pairs[(shard + turn) % self.count][shard]
                state = random.integers(2**64, size=1, dtype=np.uint64)
                blocks.append(PairBlock(users, places, items, np.full(len(items), -1, np.int32), state))
            yield blocks

    def _shard_of_items(self, random: np.random.Generator) -> Ints:
        """Items of similar popularity go to different shards, so that each resembles the whole catalog."""
        n_items = len(self._by_popularity)
        shards = np.tile(np.arange(self.count, dtype=np.int32), (n_items // self.count + 1, 1))
        shard_of = np.empty(n_items, np.int32)
        shard_of[self._by_popularity] = random.permuted(shards, axis=1).ravel()[:n_items]
        return shard_of

    def _user_shards(self, random: np.random.Generator) -> list[Ints]:
        """All users in a random order, cut where the shards have about as many pairs each."""
        users = random.permutation(len(self._offsets) - 1)
        pairs_so_far = np.cumsum(np.diff(self._offsets)[users])
        return np.split(
            users, np.searchsorted(pairs_so_far, np.arange(1, self.count) * self.n_pairs / self.count)
        )
