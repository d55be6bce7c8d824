"""A table's rows as numbers: stored chunk by chunk as they are read, and handed out in blocks of users."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.data.arrays import Bools, Ints, offsets_of, stable_argsort
from provfair.io.ids import IdCounts, Ids, IdSequence, IdSequenceBuilder
from provfair.io.tables.table import Table, described_places
from provfair.runtime.storage import ArrayBuilder, Spool, Spooled, Storage, release
from provfair.runtime.threads import in_threads, table_threads

Result = TypeVar("Result")

BLOCK_ROWS = 2**18
_MOST_BLOCKS = 1_024  # Past this blocks grow, since each one takes a slice of every chunk.
_USERS_PER_STEP = 16
_LINE = "\0line"
_ENTRIES_PER_PARTITION = 2**21


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """The checked rows of one chunk.

    Attributes:
        source: the chunk without its cells, to point at a row with.
        labels: columns of ids other than the user, such as the `item`. The code -1 is for none.
        values: columns of numbers.
    """

    source: Table
    users: Ids
    labels: Mapping[str, Ids]
    values: Mapping[str, NDArray[Any]]


class _Vocabulary:
    """Numbers a column's ids by first appearance, one chunk after another."""

    def __init__(self) -> None:
        self._dtype = pl.Categorical(pl.Categories.random())
        self._new = [pl.Series("id", [], self._dtype)]
        self._number_of, self._counts = np.empty(0, np.int32), np.empty(0, np.int64)

    def add(self, ids: Ids, is_counted: bool) -> Ints:
        """Each row's number, or -1."""
        coded = ids.distinct.slice(ids.n_known).cast(self._dtype)
        codes = coded.to_physical().to_numpy()
        if (missing := int(codes.max(initial=0)) + 1 - len(self._number_of)) > 0:
            self._number_of = np.pad(self._number_of, (0, missing), constant_values=-1)
        if (is_new := self._number_of[codes] < 0).any():
            self._number_of[codes[is_new]] = np.arange(is_new.sum()) + len(self._counts)
            self._counts = np.pad(self._counts, (0, is_new.sum()))
            self._new.append(coded.filter(is_new).alias("id"))
        numbers = np.concatenate([np.arange(ids.n_known), self._number_of[codes], [-1]], dtype=np.int32)
        if is_counted:
            np.add.at(self._counts, numbers[:-1], ids.counts)
        return numbers.take(ids.codes)

    def counted(self) -> IdCounts:
        return IdCounts(pl.concat(self._new).cast(pl.String), self._counts)


@dataclass(frozen=True, eq=False)
class _StoredChunk:
    """A chunk whose e-th user has the rows from `starts[e]`. Until sorted, `codes` has each row's user."""

    source: Table
    first_line: int
    entries: slice
    starts: Spooled
    columns: Mapping[str, Spooled]
    codes: Spooled | None
    order: Spooled | None = None
    """The entries in the order of their users' numbers, once the rows have been sorted so."""

    def users(self, numbers: Ints) -> Ints:
        return numbers[self.entries] if self.order is None else self.order.array()

    def column(self, name: str, rows: slice) -> NDArray[Any]:
        if name == _LINE and name not in self.columns:
            return np.arange(rows.start, rows.stop) + self.first_line
        return self.columns[name].array()[rows]


@dataclass(frozen=True, eq=False)
class Block:
    """All the rows of some users, grouped by user and otherwise in the file's order.

    `users` count from `first_user`. `rows` are the places of these rows in the `slices`, end to end. Once
    a log's rows are split into requests, `users` number its lists, and `owners` has the user of each.
    """

    first_user: int
    n_users: int
    users: Ints
    slices: Sequence[tuple[_StoredChunk, slice]]
    rows: Ints | slice
    owners: Ints | None = None

    def __len__(self) -> int:
        return len(self.users)

    def __contains__(self, name: str) -> bool:
        return bool(self.slices) and name in self.slices[0][0].columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        parts = [chunk.column(name, rows) for chunk, rows in self.slices] or [np.empty(0, np.int32)]
        return (np.concatenate(parts) if len(parts) > 1 else parts[0])[self.rows]

    def take(self, wanted: Ints | Bools) -> "Block":
        rows = np.arange(len(self)) if isinstance(self.rows, slice) else self.rows
        return replace(self, users=self.users[wanted], rows=rows[wanted])

    def user_of(self, row: int) -> int:
        """The number of a row's user among all users."""
        return self.first_user + int(self.users[row] if self.owners is None else self.owners[self.users[row]])

    def place(self, *rows: int) -> str:
        """Where these rows stand in their files."""
        named_rows = self.take(np.array(rows))
        assert not isinstance(named_rows.rows, slice)
        ends = np.cumsum([part.stop - part.start for _, part in self.slices])
        chunks = (self.slices[number][0] for number in np.searchsorted(ends, named_rows.rows, side="right"))
        places = [
            chunk.source.locate(line) for chunk, line in zip(chunks, named_rows[_LINE].tolist(), strict=True)
        ]
        return described_places(places, self.slices[0][0].source.unit)


class StoredTable:
    """Store every chunk, number the users of all tables, `group` the rows by them, then `map_blocks`."""

    def __init__(self, entries: IdSequenceBuilder, n_earlier: int, chunks: Iterable[EncodedRows]) -> None:
        """Each chunk's users are added to the `entries`, after the `n_earlier` of other tables."""
        entries.truncate(n_earlier)  # This table may have been read before, with another schema.
        self._storage = entries.storage
        self._spools = [Spool(self._storage)]
        self._chunks: list[_StoredChunk] = []
        self._vocabularies: dict[str, _Vocabulary] = {}
        for rows in chunks:
            if len(rows.users):
                self._add(rows, entries.extend(rows.users.distinct))

    def _add(self, rows: EncodedRows, entries: slice) -> None:
        columns, lines, codes = dict(rows.values), rows.source.lines, rows.users.codes
        for name, ids in rows.labels.items():
            columns[name] = self._vocabularies.setdefault(name, _Vocabulary()).add(ids, name == "item")
        if not lines.equals(pl.int_range(lines[0], lines[0] + len(lines), eager=True)):
            columns[_LINE] = lines.to_numpy().astype(np.min_scalar_type(lines[-1]))
        keep, source = self._spools[0].add, replace(rows.source, lines=pl.Series())
        starts: Ints
        if is_sorted := (codes[1:] >= codes[:-1]).all():
            starts = np.searchsorted(codes, np.arange(len(rows.users.distinct) + 1, dtype=codes.dtype))
        else:
            starts = offsets_of(rows.users.counts)
        stored = {name: keep(values) for name, values in columns.items()}
        mixed = None if is_sorted else keep(codes)
        self._chunks.append(
            _StoredChunk(source, lines[0], entries, keep(starts.astype(np.int32)), stored, mixed)
        )

    def ids(self, name: str) -> IdCounts:
        return self._vocabularies.get(name, _Vocabulary()).counted()

    def group(self, numbers: Ints, n_users: int) -> None:
        """Sort each chunk's rows by user, where they are not already. `numbers` are those of all entries."""
        self._numbers, self.has_user = numbers, np.zeros(n_users, np.bool_)
        self._rows_per_step = np.zeros(n_users // _USERS_PER_STEP + 1, np.int64)
        self._spools[0].release()
        self._spools.append(spool := Spool(self._storage))
        results = in_threads(partial(_sorted, numbers), list(self._chunks), table_threads())
        for place, arrays in enumerate(results):
            chunk = self._chunks[place]
            users, starts, columns = arrays or (chunk.users(numbers), chunk.starts.array(), {})
            self.has_user[users] = True
            np.add.at(self._rows_per_step, users // _USERS_PER_STEP, np.diff(starts).astype(np.int64))
            if arrays:
                stored = {name: spool.add(values) for name, values in columns.items()}
                self._chunks[place] = replace(
                    chunk, starts=spool.add(starts), columns=stored, order=spool.add(users)
                )
            self._spools[0].release(numbers)
        spool.release()

    def map_blocks(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        """`work` on each block, on threads. Together the blocks cover every user of all tables."""
        totals = np.cumsum(self._rows_per_step)
        size = max(BLOCK_ROWS, int(totals[-1]) // _MOST_BLOCKS)
        inner = (np.searchsorted(totals, np.arange(size, totals[-1], size)) + 1) * _USERS_PER_STEP
        bounds = np.unique(np.minimum([0, *inner, len(self.has_user)], len(self.has_user))).astype(np.int32)
        cuts = np.zeros((len(self._chunks), len(bounds)), np.int32)
        for chunk_cuts, chunk in zip(cuts, self._chunks, strict=True):
            chunk_cuts[:] = np.searchsorted(chunk.users(self._numbers), bounds)
            self._release()

        def on_block(number: int) -> Result:
            first, stop = bounds[number : number + 2].tolist()
            return work(self._block(first, stop, cuts[:, number : number + 2]))

        for result in in_threads(on_block, range(len(bounds) - 1), table_threads()):
            yield result
            self._release()

    def _block(self, first: int, stop: int, cuts: Ints) -> Block:
        users, slices = [np.empty(0, np.int32)], []
        for number in np.flatnonzero(cuts[:, 0] < cuts[:, 1]).tolist():
            chunk, (low, high) = self._chunks[number], cuts[number].tolist()
            starts = chunk.starts.array()[low : high + 1]
            users.append(np.repeat(chunk.users(self._numbers)[low:high] - first, np.diff(starts)))
            slices.append((chunk, slice(int(starts[0]), int(starts[-1]))))
        joined = np.concatenate(users)
        rows = slice(None) if (joined[1:] >= joined[:-1]).all() else stable_argsort(joined)
        return Block(first, stop - first, joined[rows], slices, rows)

    def _release(self) -> None:
        for spool in self._spools:
            spool.release(self._numbers)


def _sorted(numbers: Ints, chunk: _StoredChunk) -> tuple[Ints, Ints, dict[str, NDArray[Any]]] | None:
    """A chunk's users, where each one's rows start, and its columns. None if it is in order already."""
    users, counts = chunk.users(numbers), np.diff(chunk.starts.array())
    if chunk.codes is None and (users[1:] > users[:-1]).all():
        return None
    rows = stable_argsort(np.repeat(users, counts) if chunk.codes is None else users[chunk.codes.array()])
    order, everything = np.argsort(users), slice(0, len(rows))
    columns = {name: chunk.column(name, everything)[rows] for name in (*chunk.columns, _LINE)}
    columns[_LINE] = columns[_LINE].astype(np.min_scalar_type(columns[_LINE].max()))
    return users[order], offsets_of(counts[order]).astype(np.int32), columns


def number_users(entries: IdSequence, storage: Storage) -> tuple[Ints, IdSequence]:
    """Each entry's number, and the distinct ids in that order. A batch of `entries` is one chunk's users."""
    spool, index = Spool(storage), np.min_scalar_type(len(entries))
    partitions, n_users = [], 0
    for places, ids in _partitions(entries, storage):
        partition = Ids.of(ids)
        partitions.append((spool.add(places.astype(index)), spool.add(partition.codes + np.int32(n_users))))
        n_users += len(partition.distinct)

    # The partitions' codes tell the users apart, but are not in order of appearance.
    numbers, users = ArrayBuilder(np.int32, storage), IdSequenceBuilder(storage)
    number_of, start = np.full(n_users, -1, np.int32), 0
    for ids in entries.in_batches():
        codes = np.empty(len(ids), np.int32)
        for places, partition_codes in ((places.array(), numbers.array()) for places, numbers in partitions):
            within = slice(*np.searchsorted(places, np.array([start, start + len(ids)], index)))
            codes[places[within] - start] = partition_codes[within]
        spool.release()
        is_new = number_of[codes] < 0
        added = users.extend(ids.filter(is_new))
        number_of[codes[is_new]] = np.arange(added.start, added.stop)
        numbers.append(number_of[codes])
        start += len(ids)
    release(numbered := numbers.array())
    return numbered, users.ids()


def _partitions(entries: IdSequence, storage: Storage) -> Iterator[tuple[Ints, pl.Series]]:
    """Sets of entries that each fit in memory, with their rising places. Equal ids share a set."""
    if len(entries) <= _ENTRIES_PER_PARTITION or storage.fits(entries.n_bytes):
        yield np.arange(len(entries)), entries.series()
        return
    with storage.in_use(), tempfile.TemporaryDirectory(prefix="provfair-", dir=storage.folder) as name:
        batches = [Path(name, f"{number}.arrow") for number in range(len(entries.batches))]
        for path, ids in zip(batches, entries.in_batches(), strict=False):
            ids.to_frame().write_ipc(path)
        key = pl.col("id").hash(seed=1) % (len(entries) // _ENTRIES_PER_PARTITION + 2)
        partitioned = pl.PartitionBy(Path(name, "partitions"), key={"key": key}, include_key=False)
        rows = pl.scan_ipc([path for path in batches if path.exists()], glob=False).with_row_index("place")
        rows.sink_ipc(partitioned, compression=None, mkdir=True)
        for folder in Path(name, "partitions").iterdir():
            partition = pl.scan_ipc(sorted(folder.iterdir()), glob=False, hive_partitioning=False).collect()
            yield partition["place"].to_numpy(), partition["id"]
