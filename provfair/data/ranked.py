"""A ranked list for every user, and what a log says about its lists besides their items."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints, Sparse, offsets_of
from provfair.data.slices import Labels, Slice, column_key, slices_of
from provfair.runtime.storage import ArrayBuilder, Storage, release
from provfair.runtime.threads import in_threads

RankGaps = Literal["keep", "close"]
Result = TypeVar("Result")

_SLOTS_PER_BLOCK = 2**19

Period = Literal["day", "week", "month"]
Unit = Literal["user", "request", "impression"]


@dataclass(frozen=True, eq=False)
class Ranked:
    """Lists end to end, best first: user u's *slots* are `offsets[u]` up to `offsets[u + 1]`.

    Lists may differ in length, and be empty. `offsets` are int64 and `items` int32. `scores` are float32
    from a model, float64 from a table, and None when the table had only ranks.

    The arrays may be mapped from files and be larger than memory. Most methods make temporary arrays of their
    size, so call those on one block at a time: see `blocks` and `map_blocks`.

    Attributes:
        positions: where each slot was shown, from 0 and rising within a list. None when there are no gaps.
        weights: how often each slot was shown. None when each was shown once.
        gaps_unclear: whether the gaps in `positions` may only be rows that were filtered out.
        pins: the position, from 0, at which each slot's item must be listed, or -1. None when none is pinned.
        clicks, revenue: how often each slot was clicked, and what it earned. None when the table does not
            say.
        changed: in a log of an experiment, 1 where the two arms' rankings differ, and else 0.
    """

    offsets: Ints
    items: Ints
    scores: Floats | None = None
    positions: Ints | None = None
    weights: Floats | None = None
    gaps_unclear: bool = False
    pins: Ints | None = None
    clicks: Floats | None = None
    revenue: Floats | None = None
    changed: Floats | None = None

    @classmethod
    def by_score(cls, users: Ints, items: Ints, scores: Floats, n_users: int) -> "Ranked":
        """From scored pairs in any order. Ties go to the lower item number, as in a model's own lists."""
        order = np.lexsort((items, -scores, users))
        return cls(offsets_of(np.bincount(users, minlength=n_users)), items[order], scores[order])

    @classmethod
    def concatenate(cls, blocks: Iterable["Ranked"], storage: Storage) -> "Ranked":
        """The users of all the blocks, in order."""
        builder = RankedBuilder(storage)
        for block in blocks:
            builder.append(block)
        return builder.ranked()

    @property
    def n_users(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def slot_users(self) -> Ints:
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.lengths)

    def slot_positions(self) -> Ints:
        """Each slot's position in its list, from 0."""
        if self.positions is not None:
            return self.positions
        return np.arange(len(self.items)) - np.repeat(self.offsets[:-1], self.lengths)

    def score_ranges(self) -> Floats:
        """The first score minus the last, for each list that is not empty."""
        assert self.scores is not None
        listed = self.lengths > 0
        first, last = self.scores[self.offsets[:-1][listed]], self.scores[self.offsets[1:][listed] - 1]
        return first.astype(np.float64) - last

    def user_sums(self, slot_values: Floats) -> Floats:
        return np.bincount(self.slot_users(), slot_values, self.n_users).astype(np.float64)

    def user_means(self, slot_values: Floats) -> Floats:
        return self.user_sums(slot_values) / np.maximum(self.lengths, 1)

    def top_offsets(self, k: int) -> Ints:
        """The offsets of lists of k, or of all that a user has."""
        return offsets_of(np.minimum(self.lengths, k))

    def top_slots(self, k: int) -> Ints:
        """Each user's first k slots, end to end."""
        if self.lengths.min(initial=k) == k:
            return (self.offsets[:-1, None] + np.arange(k)).ravel()
        offsets = self.top_offsets(k)
        return np.arange(offsets[-1]) + np.repeat(self.offsets[:-1] - offsets[:-1], np.diff(offsets))

    def top(self, k: int) -> "Ranked":
        """The slots at the first k positions."""
        if self.positions is not None:
            return self.keep(self.positions < k)
        if self.lengths.max(initial=0) <= k:
            return self
        return self.take(self.top_offsets(k), self.top_slots(k))

    def without_gaps(self) -> "Ranked":
        return self if self.positions is None else replace(self, positions=None, gaps_unclear=False)

    def shown(self, k: int, rank_gaps: RankGaps | None) -> "Ranked":
        """The top k, with gaps kept or closed. Unclear gaps are refused unless they make no difference."""
        closed = self.without_gaps().top(k)
        if rank_gaps == "close" or self.positions is None:
            return closed
        kept = self.top(k)
        if self.gaps_unclear and not (
            rank_gaps or np.array_equal(kept.slot_positions(), closed.slot_positions())
        ):
            raise InputError(
                "The ranks have gaps, as in 1, 2, 5. If they are the positions at which the items were "
                f"shown, give {option('rank_gaps', 'keep')}. If rows were filtered out and the rest moved "
                f"up, give {option('rank_gaps', 'close')}."
            )
        return kept

    def has_shown(self, k: int, rank_gaps: RankGaps | None) -> Bools:
        """Whether each list has an item in `shown`."""
        is_filled = self.lengths > 0
        if self.positions is not None and rank_gaps != "close":
            is_filled[is_filled] = self.positions[self.offsets[:-1][is_filled]] < k
        return is_filled

    def take(self, offsets: Ints, slots: Ints | Bools | slice) -> "Ranked":
        """New lists made of these slots."""
        return replace(
            self, offsets=offsets, **{name: column[slots] for name, column in self.columns().items()}
        )

    def columns(self) -> dict[str, Any]:
        """The arrays that have a value for each slot, by name."""
        names = ("items", "scores", "positions", "weights", "pins", "clicks", "revenue", "changed")
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    def keep(self, wanted: Bools) -> "Ranked":
        return self.take(offsets_of(wanted.view(np.int8))[self.offsets], wanted)

    def block(self, start: int, stop: int) -> "Ranked":
        """The lists of users `start` up to `stop`, without a copy."""
        offsets = self.offsets[start : stop + 1]
        return self.take(offsets - offsets[0], slice(offsets[0], offsets[-1]))

    def blocks(self, size: int | None = None) -> Iterator[tuple[int, "Ranked"]]:
        """Each block of `size` users, with the number of its first user."""
        size = size or self._block_size()
        for start in range(0, self.n_users, size):
            yield start, self.block(start, start + size)
            self.release()

    def map_blocks(
        self, work: Callable[[int, "Ranked"], Result], size: int | None = None
    ) -> Iterator[Result]:
        """`work(first_user, block)` for each block, on threads. Results come in order, and at least one."""
        size = size or self._block_size()

        def on_block(start: int) -> Result:
            result = work(start, self.block(start, start + size))
            self.release()
            return result

        if self.n_users <= size:
            return iter([on_block(0)])
        return in_threads(on_block, range(0, self.n_users, size))

    def release(self) -> None:
        """Free the memory of arrays that are mapped from files. They stay usable."""
        release(self.offsets, *self.columns().values())

    def _block_size(self) -> int:
        return max(_SLOTS_PER_BLOCK * self.n_users // max(len(self.items), self.n_users, 1), 1)

    def found_in(self, pairs: Sparse) -> Bools:
        """For each slot, whether its user and item are a cell of this users × items matrix."""
        if not len(self.items) or not pairs.nnz:
            return np.zeros(len(self.items), np.bool_)
        return np.asarray(pairs[self.slot_users(), self.items] != 0)


class RankedBuilder:
    """Lists that arrive one block of users at a time. Large arrays go to temporary files."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._n_slots, self._gaps_unclear = storage, 0, False
        self._columns = {"offsets": ArrayBuilder(np.int64, storage), "items": ArrayBuilder(np.int32, storage)}
        self._columns["offsets"].append(np.zeros(1))
        self._lengths_without_gaps: list[Ints] = []

    def append(self, block: Ranked) -> None:
        columns = {"offsets": block.offsets[1:] + self._n_slots, **block.columns()}
        if "positions" in self._columns:
            columns["positions"] = block.slot_positions()
        elif block.positions is None:
            lengths = block.lengths
            self._lengths_without_gaps.append(lengths.astype(np.min_scalar_type(lengths.max(initial=0))))
        else:  # The first gap: the blocks so far need their positions after all.
            self._columns["positions"] = positions = ArrayBuilder(np.int32, self._storage)
            for lengths in self._lengths_without_gaps:
                positions.append(np.arange(lengths.sum()) - np.repeat(offsets_of(lengths)[:-1], lengths))
        for name, values in columns.items():
            self._columns.setdefault(name, ArrayBuilder(values.dtype, self._storage)).append(values)
        self._n_slots += len(block.items)
        self._gaps_unclear |= block.gaps_unclear

    def ranked(self) -> Ranked:
        arrays = {name: builder.array() for name, builder in self._columns.items()}
        return Ranked(**arrays, gaps_unclear=self._gaps_unclear)


@dataclass(frozen=True)
class LogOptions:
    """How to read tables whose lists are to be measured, not re-ranked.

    Attributes:
        timezone: where a day starts at midnight. None is UTC.
        where_present: whether a table may lack the columns to cut it by, as a baseline may.
        rank_gaps: what the user has said of lists whose ranks do not start at the top.
    """

    over: Period | None = None
    timezone: str | None = None
    rank_gaps: str | None = None
    where_present: bool = False


@dataclass(frozen=True, eq=False)
class Log:
    """The facts of a run's lists. The run has a row for each list, so a user's id may repeat in `Run.users`.

    Attributes:
        unit: what the intervals treat as independent: users where they are named, or else the lists.
        by_row: whether each list is one row of the table, which stands for as many impressions as it weighs.
        people: the user of each list. None when each list has its own.
        requests: each list's request id. They are kept only for lists that will be written again.
        keys: a hash of each list's request id, by which the lists of two logs are matched.
        days: when each list was shown, in days since 1970.
        labels: each column that the lists are sliced by.
        slices, over: the columns of each way of slicing them, and the periods to measure them in.
    """

    unit: Unit = "user"
    by_row: bool = False
    people: Labels | None = None
    requests: Labels | None = None
    keys: Ints | None = None
    days: Ints | None = None
    labels: Mapping[str, Labels] = field(default_factory=dict)
    slices: Sequence[Sequence[str]] = ()
    over: Period | None = None

    @property
    def repeats_users(self) -> bool:
        """Whether an id of `Run.users` may not be enough to find a list."""
        return self.by_row or self.keys is not None or self.requests is not None

    def column(self, name: str) -> str | None:
        """Its own spelling of a column that the lists are sliced by."""
        return next((column for column in self.labels if column_key(column) == column_key(name)), None)

    def sliced_by(self, columns: Sequence[str], wanted: Bools) -> tuple[list[Slice], Ints]:
        """The slices that the wanted lists are in, and each list's number among them."""
        return slices_of({name: self.labels[name] for name in columns}, wanted)
