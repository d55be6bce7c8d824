"""A table's users and items as numbers: stored chunk by chunk, and read back in blocks of users."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Ints, offsets_of, stable_argsort
from provfair.io.ids import IdCounts, Ids, IdSequence, IdSequenceBuilder, KnownIds
from provfair.io.layout import Layout
from provfair.io.tables.cells import (
    are_clock_times,
    are_days,
    are_fractions,
    are_numbers,
    are_times,
    loose_numbers,
)
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import Role, name_key, name_match, words_of
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import Schema
from provfair.io.tables.table import Evidence, NoRowsError, Table, described_places
from provfair.io.tables.where import filtered
from provfair.runtime.storage import ArrayBuilder, Spool, Spooled, Storage, release
from provfair.runtime.threads import in_threads, table_threads

Result = TypeVar("Result")

BLOCK_ROWS = 2**18
_MOST_BLOCKS = 1_024  # Past this blocks grow, since each one takes a slice of every chunk.
_USERS_PER_STEP = 16
_LINE = "\0line"
_ENTRIES_PER_PARTITION = 2**21

_ROLES: tuple[Role, Role] = ("user", "item")
_ROWS_SAMPLED = 10_000
_LISTS_SAMPLED = 2_000
_MOST_EVENT_TYPES = 20
_HIGHEST_RATING = 10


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

    def __post_init__(self) -> None:
        self.labels["item"].counts  # noqa: B018  Counted on the thread that parses, since only one stores.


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
        # Slices have few values, and narrow numbers are quicker to store and to sort.
        return (numbers.astype(np.int8) if len(self._counts) < 128 and not is_counted else numbers).take(
            ids.codes
        )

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
        values = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return values[self.rows] if isinstance(self.rows, slice) else values.take(self.rows)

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
        rows = slice(None) if (joined[1:] >= joined[:-1]).all() else _by_user(joined)
        return Block(first, stop - first, joined[rows], slices, rows)

    def _release(self) -> None:
        for spool in self._spools:
            spool.release(self._numbers)


def _by_user(users: Ints) -> Ints:
    """The stable order of the rows. Where a list's rows stand together, only one of each is sorted."""
    starts = np.flatnonzero(np.append(True, users[1:] != users[:-1]))
    if 2 * len(starts) > len(users):
        return stable_argsort(users)
    order = stable_argsort(users[starts])
    lengths = np.diff(starts, append=len(users))[order]
    return np.arange(len(users)) + np.repeat(starts[order] - offsets_of(lengths)[:-1], lengths)


def _sorted(numbers: Ints, chunk: _StoredChunk) -> tuple[Ints, Ints, dict[str, NDArray[Any]]] | None:
    """A chunk's users, where each one's rows start, and its columns. None if it is in order already."""
    users, counts = chunk.users(numbers), np.diff(chunk.starts.array())
    if chunk.codes is None and (users[1:] > users[:-1]).all():
        return None
    rows = _by_user(np.repeat(users, counts) if chunk.codes is None else users[chunk.codes.array()])
    order, everything = np.argsort(users), slice(0, len(rows))
    columns = {name: chunk.column(name, everything).take(rows) for name in (*chunk.columns, _LINE)}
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


@dataclass(frozen=True, eq=False, kw_only=True)
class PairSchema(Schema):
    """The schema of a table that has a row for each user and item, once its layout is reshaped.

    Attributes:
        empty: the columns that were passed over for being empty in the head, each with its role.
        constant: the id columns that have one value in the head, each with the error if that stays so.
        known: the first chunk's items, among which are most of those in the others.
    """

    layout: Layout
    item: str
    empty: Mapping[str, Role] = field(default_factory=dict)
    constant: Mapping[str, str] = field(default_factory=dict)
    known: KnownIds | None = None

    def rows_of(self, chunk: Table, evidence: Evidence) -> Table:
        """A row for each user and item that passes `--where`."""
        table = filtered(self.layout.reshaped(chunk), self.options, evidence, is_final=True)
        evidence.sums["rows"] += len(table)
        for name, role in self.empty.items():
            problem = (
                f"Earlier rows have no {role}. Give all rows one, or give {self.columns.hint(role, 'none')}."
            )
            table.refuse(table.cells[name].is_not_null(), name, problem)
        for name in self.constant:
            evidence.keep(("ids", name), table.texts(name).unique().head(2).to_frame())
        return table

    def knowing(self, first_rows: object) -> Self:
        items = first_rows.labels["item"].distinct if isinstance(first_rows, EncodedRows) else pl.Series()
        return replace(self, known=KnownIds(items)) if len(items) else self

    def revised(self, head: Table, total: Evidence) -> Self:
        if not total.sums["rows"]:
            raise NoRowsError(
                f"{head.name} has no row with an item"
                + (f" that passes {option('where')}." if self.options.where else ".")
            )
        for name, problem in self.constant.items():
            if len(total.rows(("ids", name))) == 1:
                raise InputError(problem)
        return self


def reshaped_columns(head: Table, layout: Layout, options: TableOptions) -> Columns:
    """The head with a row for each user and item, before any column has a role."""
    is_long = not (layout.nested or layout.wide or layout.in_cells)
    table = layout.reshaped(head if is_long else head.head(_LISTS_SAMPLED))
    passed = filtered(table, options, Evidence(), is_final=True)
    table = passed if len(passed) else replace(table, conditions=passed.conditions)
    return Columns(table, layout.kind, options, ruled_out=set(layout.shadowed), is_reshaped=not is_long)


def time_and_clock(columns: Columns, usual: str | None) -> tuple[str | None, str | None]:
    """The column of times, and that of the time of day if the first has only dates."""
    table = columns.table
    named = [name for name in columns.free if name_match(name, "time") or name == usual]
    clocks = [name for name in named if are_clock_times(table, name)]
    if any(are_days(table, name) for name in named):
        columns.ruled_out.update(clocks)
    time = columns.optional("time", usual)
    has_clock = time is not None and len(clocks) == 1 and are_days(table, time)
    return time, columns.assign(clocks[0], "time of day") if has_clock else None


def rule_out_false_ids(columns: Columns, *usual: str | None) -> None:
    """Rule out columns that are named like ids but are not, such as `prob_item` and `is_sso_user`."""
    table = columns.table
    named = [name for name in columns.free if name in usual or any(name_match(name, role) for role in _ROLES)]
    columns.ruled_out |= {
        name for name in named if are_fractions(table, name) or words_of(name)[:1] in (["is"], ["has"])
    }
    # Amazon Personalize's RECOMMENDATION_ID names a response, unless it holds ids of the items beside it.
    items = columns.candidates("item")
    responses = {name for name in items if name_key(name) in ("recommendationid", "recid")}
    if responses and len(others := set(items) - responses) == 1:
        known = table.texts(others.pop()).implode()
        columns.ruled_out |= {name for name in responses if not table.texts(name).is_in(known).any()}


def required_ids(table: Table, column: str, role: str, known: KnownIds | None = None) -> Ids:
    ids = Ids.read(table, column, known)
    if ids.distinct.has_nulls():
        problem = f"Every row needs its {role}: fill it in, or remove the row."
        table.refuse(ids.where(ids.distinct.is_null()), column, problem)
    return ids


def constant_ids(columns: Columns, user: str, item: str) -> Iterator[tuple[str, str]]:
    """Each constant id column, with its error message, if an unused column is more likely the id."""
    table = columns.table
    for role, name, partner in zip(_ROLES, (user, item), (item, user), strict=True):
        if not columns.free or columns.chosen(role) is not None or not _is_constant(table, name):
            continue
        merges_rows = table.cells[partner].is_duplicated().any()
        likely = (c for c in columns.free if name_match(c, role) or (merges_rows and _may_be_ids(table, c)))
        if other := next(
            (c for c in likely if not (name_match(c, "request") or _is_constant(table, c))), None
        ):
            problem = f"{table.name}: {table.called(name)} has one value in every row, so the {role} may be "
            yield name, f"{problem}{table.called(other)}. Say which it is with {columns.hint(role, 'NAME')}."


def refuse_shifted_columns(columns: Columns) -> None:
    """Stop if the first three columns do not look like a user, an item and a rating.

    Without a header, `like,31,531` would be the user `like` who gave the item 31 a rating of 531.
    """
    table = columns.table
    if len(table.numbered) < 3 or any(columns.chosen(role) is not None for role in _ROLES):
        return
    rows = pl.DataFrame([table.texts(name).head(_ROWS_SAMPLED) for name in "123"])
    is_last_time = are_times(table, "3") and not any(are_times(table, name) for name in table.numbered[3:4])
    if is_last_time or not _may_be_ids(table, "3", times=True):
        return
    starts_with_dates = are_times(table, "1") and not are_numbers(table, "1")
    has_event_types = any(
        not rows[name].str.contains(r"\d").any()
        and rows[name].n_unique() <= min(_MOST_EVENT_TYPES, len(rows) / 2, rows["3"].n_unique() - 1)
        for name in "12"
    )
    if starts_with_dates or has_event_types or rows.n_unique() > 1.5 * rows.n_unique(["1", "2"]):
        raise InputError(
            f"{table.name}: columns 1 to 3 do not look like a user, an item and a rating. "
            f"{columns.listing()} Give the numbers of the columns with "
            f"{option('column', 'interactions.user=NUMBER')} and "
            f"{option('column', 'interactions.item=NUMBER')}."
        )


def _is_constant(table: Table, name: str) -> bool:
    cells = table.cells[name]
    return len(cells) > 1 and cells.head(100).n_unique() == 1 and cells.n_unique() == 1


def _may_be_ids(table: Table, name: str, times: bool = False) -> bool:
    """Whether a column could hold ids, and not ratings or scores. `times` allows timestamp-sized ones."""
    if are_fractions(table, name) or (not times and are_times(table, name)):
        return False
    numbers = table.cells[name].head(_ROWS_SAMPLED)
    return not (are_numbers(table, name) and (loose_numbers(numbers) <= _HIGHEST_RATING).all())
