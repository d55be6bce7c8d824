"""A run whose users are on disk."""

from dataclasses import dataclass
from pathlib import Path

from provfair.data.arrays import Ints
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.parts.workers import Scratch, Workers, fetch

StoredPairs = tuple[Path, Path, Path]


@dataclass(frozen=True)
class StoredLists:
    """The arrays of a `Ranked`, by name."""

    files: dict[str, Path]
    gaps_unclear: bool = False

    @classmethod
    def of(cls, lists: Ranked, scratch: Scratch) -> "StoredLists":
        arrays = {"offsets": lists.offsets, **lists.columns()}
        return cls({name: scratch.store(array) for name, array in arrays.items()}, lists.gaps_unclear)


@dataclass(frozen=True)
class Shard:
    """The files of some users. Within them, users are numbered from 0, and items as in the catalog.

    Attributes:
        ids: the users' ids, as Arrow.
        numbers: those that the users would have in a run in memory, rising. They fix the intervals' buckets,
            how ties fall and the order of the output, so that none of these depends on the sharding.
    """

    ids: Path
    numbers: Path
    lists: StoredLists
    train: StoredPairs
    test: StoredPairs

    def candidates(self) -> Ranked:
        arrays = {name: fetch(path) for name, path in self.lists.files.items()}
        return Ranked(**arrays, gaps_unclear=self.lists.gaps_unclear)


def fetch_pairs(pairs: StoredPairs) -> Interactions:
    return Interactions(*map(fetch, pairs))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShardedRun(Run):
    """The catalog and the stages, with the users, splits and candidates in `shards` while `workers` last."""

    shards: tuple[Shard, ...]
    workers: Workers
    item_counts: Ints
    training_users: int

    def training_counts(self) -> Ints:
        return self.item_counts
