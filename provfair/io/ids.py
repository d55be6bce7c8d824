"""Ids are text at the edge and dense numbers inside, and two files must mean the same things by them."""

import io
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple, overload

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count, sample
from provfair.data.arrays import Bools, Ints, offsets_of
from provfair.data.interactions import Interactions, pair_keys
from provfair.io.tables.columns import TableReport
from provfair.io.tables.table import Table, as_text
from provfair.runtime.storage import Spool, Spooled, Storage

_ROWS_SAMPLED = 1_000
_ODD = np.uint64(0x9E3779B97F4A7C15)

_TOO_MANY_TO_MISS = 1_000
_SMALL_ID = 100
_ROWS_PER_STRAY = 100
_RESPELLINGS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "One file writes whole numbers with a decimal point, as pandas does when a column has gaps": (
        lambda ids: ids.str.replace(r"[.,]0+$", "")
    ),
    "One file has lost its leading zeros, as happens in a spreadsheet": (
        lambda ids: ids.str.strip_chars_start("0")
    ),
    "A spreadsheet has turned one file's ids into numbers such as 1.2E+07": (
        lambda ids: ids.cast(pl.Float64, strict=False).cast(pl.String).fill_null(ids)
    ),
    "The files differ in upper and lower case": lambda ids: ids.str.to_lowercase(),
    "The files spell accents differently": lambda ids: ids.str.normalize("NFKC"),
}


@dataclass(frozen=True, eq=False)
class IdSequence(Sequence[str]):
    """Batches of ids in Arrow's format. Batch b starts at `starts[b]`, and only `span` is in view."""

    batches: Sequence[Spooled]
    starts: Ints
    span: range

    def __len__(self) -> int:
        return len(self.span)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...

    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        chosen = self.span[index]
        if isinstance(chosen, int):
            return str(replace(self, span=range(chosen, chosen + 1)).series().item())
        return replace(self, span=chosen) if chosen.step == 1 else list(self)[index]

    def __iter__(self) -> Iterator[str]:
        for batch in self.in_batches():
            yield from batch.to_list()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Sequence) and list(self) == list(other))

    def index(self, value: str, start: int = 0, stop: int | None = None) -> int:
        searched = replace(self, span=self.span[start:stop])
        passed = searched.span.start - self.span.start
        for batch in searched.in_batches():
            if len(found := (batch == value).arg_true()):
                return passed + int(found[0])
            passed += len(batch)
        raise ValueError(f"{value!r} is not among the ids")

    @property
    def n_bytes(self) -> int:
        return sum(batch.n_bytes for batch in self.batches)

    def series(self) -> pl.Series:
        return pl.concat([pl.Series("id", [], pl.String), *self.in_batches()])

    def in_batches(self) -> Iterator[pl.Series]:
        first, last = np.searchsorted(self.starts, [self.span.start, self.span.stop - 1], side="right") - 1
        for number in range(first, last + 1 if self.span else first):
            skipped = max(self.span.start - int(self.starts[number]), 0)
            yield self._batch(number).slice(skipped, self.span.stop - int(self.starts[number]) - skipped)

    def take(self, places: Ints) -> pl.Series:
        """The ids at these indices, which must be ascending."""
        places = places + self.span.start
        numbers = np.searchsorted(self.starts, places, side="right") - 1
        ids = (self._batch(n).gather(places[numbers == n] - self.starts[n]) for n in np.unique(numbers))
        return pl.concat([pl.Series("id", [], pl.String), *ids])

    def _batch(self, number: int) -> pl.Series:
        content = (batch := self.batches[number]).array().tobytes()
        batch.spool.release()
        return pl.read_ipc_stream(content).to_series()


@dataclass(frozen=True, eq=False)
class RepeatedIds(Sequence[str]):
    """A view of `ids` at non-decreasing `places`, such as the user of each list of a log."""

    ids: IdSequence
    places: Ints

    def __len__(self) -> int:
        return len(self.places)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...

    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        if not isinstance(index, slice):
            return self.ids[int(self.places[index])]
        return replace(self, places=self.places[index]) if index.step in (None, 1) else list(self)[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.series())

    def index(self, value: str, start: int = 0, stop: int | None = None) -> int:
        place, searched = self.ids.index(value), range(len(self))[start:stop]
        first = bisect_left(self.places, place, searched.start, searched.stop)
        if first not in searched or self.places[first] != place:
            raise ValueError(f"{value!r} is not among the ids")
        return first

    def series(self) -> pl.Series:
        return self.ids.take(self.places)


class IdSequenceBuilder:
    def __init__(self, storage: Storage) -> None:
        self.storage, self._spool = storage, Spool(storage)
        self._batches: list[Spooled] = []
        self._lengths: list[int] = []
        self.size = 0

    def extend(self, ids: pl.Series) -> slice:
        """Returns where these ids will stand."""
        ids.to_frame("id").write_ipc_stream(content := io.BytesIO(), compression="uncompressed")
        self._batches.append(self._spool.add(np.frombuffer(content.getbuffer(), np.uint8)))
        self._lengths.append(len(ids))
        self.size += len(ids)
        return slice(self.size - len(ids), self.size)

    def truncate(self, size: int) -> None:
        """Forget the batches that were added since there were this many ids."""
        while self.size > size:
            self._batches.pop()
            self.size -= self._lengths.pop()

    def ids(self) -> IdSequence:
        self._spool.release()
        return IdSequence(self._batches, offsets_of(np.array(self._lengths, np.int64)), range(self.size))


def id_series(ids: Iterable[str] = ()) -> pl.Series:
    return ids.series() if isinstance(ids, IdSequence | RepeatedIds) else pl.Series("id", ids, pl.String)


def union(*ids: pl.Series) -> pl.Series:
    """The distinct ids, in order of first appearance."""
    return pl.concat([id_series(), *(part.alias("id") for part in ids)]).unique(maintain_order=True)


def without(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.filter(positions(ids, others) < 0)


def positions(ids: pl.Series, among: pl.Series) -> Ints:
    """Where each id stands among some distinct ids, or -1."""
    if ids.equals(among.head(len(ids))):
        return np.arange(len(ids), dtype=np.int32)
    found = first_rows(pl.concat([among, ids.alias(among.name)]))[len(among) :]
    return np.where(found < len(among), found, -1).astype(np.int32)


def first_rows(column: pl.Series, seed: int = 0) -> Ints:
    """For each row, the first row that has the same value.

    Rows compete for the slots of a hash table, and those that lose to another value try again. That is twice
    as fast as casting to Categorical, and this is most of the time that reading a table takes.
    """
    column = column.rechunk()
    all_hashes = hashes = column.hash(seed).to_numpy()
    winners = np.empty(_table_size(2 * len(column)), np.int32)
    all_rows = rows = np.arange(len(column), dtype=np.int32)
    first, slots = rows.copy(), _slots(hashes, winners)
    while len(rows):
        winners[slots[::-1]] = rows[::-1]  # the last assignment stays, and that is the earliest row's
        first[rows] = found = winners.take(slots)
        lost = np.flatnonzero(all_hashes.take(found) != hashes)
        rows, slots, hashes = rows[lost], slots[lost], hashes[lost]
    if (first == all_rows).all() or column.equals(column.gather(first.view(np.uint32))):
        return first
    return first_rows(column, seed + 1)  # Two values have the same hash.


def combined(*hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One hash for each row, from those of several of its columns."""
    return reduce(lambda earlier, later: earlier * _ODD + later, hashes)


def _stands_in_runs(column: pl.Series) -> bool:
    """Whether equal values mostly stand together, as a user's rows often do."""
    head = column.head(_ROWS_SAMPLED)
    return 0 < len(head) <= 2 * head.head(-1).eq_missing(head.slice(1)).sum()


def _table_size(at_least: int) -> int:
    return 1 << at_least.bit_length()


def _slots(hashes: NDArray[np.uint64], table: Ints) -> Ints:
    return (hashes & np.uint64(len(table) - 1)).view(np.int64)


class KnownIds:
    """A hash table of ids that are already numbered. If two ids collide, one is always a cache miss."""

    def __init__(self, distinct: pl.Series) -> None:
        self.distinct = distinct.rechunk()
        self._by_type: dict[pl.DataType, tuple[pl.Series, Ints]] = {}

    def find(self, column: pl.Series) -> tuple[Ints, Ints]:
        """Look up a column of text or integers. Returns each row's number, and the rows that missed."""
        if column.dtype not in self._by_type:
            keys = self.distinct.cast(column.dtype, strict=False)
            keys = keys.set(keys.cast(pl.String).ne_missing(self.distinct), None)  # 007 is not the number 7
            table: Ints = np.zeros(_table_size(8 * len(keys)), np.int32)
            table[_slots(keys.hash().to_numpy(), table)] = np.arange(len(keys))
            self._by_type[column.dtype] = keys, table
        keys, table = self._by_type[column.dtype]
        codes = table.take(_slots((cells := column.rechunk()).hash().to_numpy(), table))
        return codes, np.flatnonzero((cells != keys.gather(codes.view(np.uint32))).fill_null(True).to_numpy())


@dataclass(frozen=True, eq=False)
class IdCounts:
    """The distinct ids of a column, and how many rows each has."""

    distinct: pl.Series
    counts: Ints


@dataclass(frozen=True, eq=False)
class Ids:
    """A column of ids: the distinct ones in order of first appearance, and each row's number among them.

    The first `n_known` are those of a `KnownIds`. They may have no row here, and may stand again later.
    """

    distinct: pl.Series
    codes: Ints
    n_known: int = 0

    @classmethod
    def of(cls, column: pl.Series) -> "Ids":
        if _stands_in_runs(column):  # Then only the first row of each run needs looking up.
            runs = column.rle().struct.unnest()
            firsts = cls.of(runs["value"])
            return cls(firsts.distinct, np.repeat(firsts.codes, runs["len"].to_numpy()))
        first = first_rows(column)
        new = np.flatnonzero(first == np.arange(len(first), dtype=np.int32))
        if len(new) == len(column):
            return cls(column.alias("id"), first)
        codes = np.empty(len(first), np.int32)
        codes[new] = np.arange(len(new), dtype=np.int32)
        return cls(column.gather(new.astype(np.uint32)).alias("id"), codes.take(first))

    @classmethod
    def read(cls, table: Table, column: str, known: KnownIds | None = None) -> "Ids":
        """A table's column as text, with null for an empty cell. Only the distinct values are converted."""
        cells = table.cells[column]
        if known and (cells.dtype == pl.String or cells.dtype.is_integer()):
            codes, missed = known.find(cells)
            new = cls._read(replace(table, cells=cells.gather(missed.astype(np.uint32)).to_frame()), column)
            codes[missed] = new.codes + len(known.distinct)
            return cls(pl.concat([known.distinct, new.distinct]), codes, len(known.distinct))
        return cls._read(table, column)

    @classmethod
    def _read(cls, table: Table, column: str) -> "Ids":
        cells = table.cells[column]
        if (
            cells.dtype.is_nested()
            or cells.dtype in (pl.Object, pl.Null)
            or isinstance(cells.dtype, pl.BaseExtension)
        ):
            cells = table.texts(column)
        if cells.dtype.is_float():
            problem = (
                "A floating-point number of that size has lost the last digits of its id. Save ids as text."
            )
            is_rounded = cells.abs() >= 2 ** (24 if cells.dtype == pl.Float32 else 53)
            table.refuse(is_rounded & cells.is_finite(), column, problem)
        ids = cls.of(cells)
        texts = ids.distinct if table.separator and cells.dtype == pl.String else as_text(ids.distinct)
        if cells.dtype.is_integer() or texts.equals(ids.distinct):
            return cls(texts, ids.codes)
        merged = cls.of(texts)
        return cls(merged.distinct, merged.codes[ids.codes])

    @classmethod
    def joined(cls, parts: Sequence["Ids"]) -> "Ids":
        """The rows of several columns, end to end. The code -1 stays."""
        every = cls.of(pl.concat(part.distinct for part in parts))
        numbers = np.split(every.codes, np.cumsum([len(part.distinct) for part in parts]))
        codes = [
            np.append(new, np.int32(-1)).take(part.codes) for new, part in zip(numbers, parts, strict=False)
        ]
        return cls(every.distinct, np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def hashes(self) -> NDArray[np.uint64]:
        """A number for each row's id, which is the same in every chunk and table."""
        hashes: NDArray[np.uint64] = self.distinct.hash().to_numpy().take(self.codes)
        return hashes

    def where(self, flags: pl.Series) -> Bools:
        """Whether each row's id is one of those that are flagged among the distinct ones."""
        return flags.fill_null(False).to_numpy()[self.codes] if flags.any() else np.zeros(len(self), np.bool_)

    def take(self, rows: Ints | Bools | slice) -> "Ids":
        used = Ids.of(pl.Series(self.codes[rows]))
        return Ids(self.distinct.gather(used.distinct), used.codes)

    def only(self, wanted: Bools) -> "Ids":
        """The same rows, with the code -1 where they are not wanted."""
        if wanted.all():
            return self
        kept, codes = self.take(wanted), np.full(len(self), -1, np.int32)
        codes[wanted] = kept.codes
        return Ids(kept.distinct, codes)

    def without_null(self) -> "Ids":
        """The same rows, with the code -1 for an empty cell."""
        if not self.distinct.has_nulls():
            return self
        is_filled = self.distinct.is_not_null().to_numpy()
        numbers = np.where(is_filled, np.cumsum(is_filled, dtype=np.int32) - 1, -1)
        return Ids(self.distinct.drop_nulls(), numbers.take(self.codes))

    def numbered(self, among: pl.Series) -> Ints:
        """Each row's position among some distinct ids, or -1."""
        return positions(self.distinct, among)[self.codes]

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes + np.int64(1), minlength=len(self.distinct) + 1)[1:]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows of a user and an item from one file, before they have their numbers in a run."""

    name: str
    users: Ids
    items: Ids
    judged: pl.Series = field(default_factory=id_series)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints | Bools) -> "Pairs":
        return Pairs(self.name, self.users.take(rows), self.items.take(rows), self.judged)

    def codes(self) -> Interactions:
        return Interactions(self.users.codes, self.items.codes)

    def numbered(self, users: pl.Series, items: pl.Series) -> Interactions:
        judged = positions(self.judged, users)
        return Interactions(self.users.numbered(users), self.items.numbered(items), judged[judged >= 0])

    def found_in(self, other: "Pairs") -> Bools:
        return are_among(self.numbered(other.users.distinct, other.items.distinct), other.codes())


NO_PAIRS = Pairs("", Ids.of(id_series()), Ids.of(id_series()))


def are_among(pairs: Interactions, others: Interactions) -> Bools:
    return pl.Series(pair_keys(pairs)).is_in(pl.Series(pair_keys(others)).implode()).to_numpy()


class Sizes(NamedTuple):
    """How many distinct ids two files share, and how many each has."""

    found: int
    first: int
    other: int


@dataclass(frozen=True, eq=False)
class IdMatch:
    """The ids in the rows of one file, against the distinct ids that another names.

    Where the ids are too many to hold, they are a sample of those that do not match, and `whole` counts all.
    """

    noun: str
    name: str
    ids: Ids | IdCounts
    other_name: str
    other: pl.Series
    whole: Sizes | None = None

    @cached_property
    def _places(self) -> Ints:
        return positions(self.ids.distinct, self.other)

    @property
    def sizes(self) -> Sizes:
        return self.whole or Sizes(int((self._places >= 0).sum()), len(self.ids.distinct), len(self.other))

    @property
    def misses_most_rows(self) -> bool:
        return bool(2 * self.ids.counts[self._places < 0].sum() > self.ids.counts.sum())

    @property
    def misses_most_of_both(self) -> bool:
        """Whether under half of the smaller file's ids are shared. A sample of the other file passes."""
        found, first, other = self.sizes
        return 2 * found < min(first, other)

    @property
    def are_of_two_kinds(self) -> bool:
        """Whether the ids' form shows a mismatch. This is for files that may rightly share few ids."""
        found, first, other = self.sizes
        unlike = _are_whole(self.ids.distinct) != _are_whole(self.other)
        if not found and (unlike or min(first, other) >= _TOO_MANY_TO_MISS):
            return True
        return self._likely_cause(*self._unmatched()) is not None

    @property
    def is_misspelled(self) -> bool:
        """Whether many rows fail to match only because one file writes its ids in another way."""
        unmatched, other = self._unmatched()
        if not len(unmatched) or not len(other):
            return False
        rows = self.ids.counts[self._places < 0]
        alike = (
            respell(unmatched).is_in(respell(other).implode()).to_numpy() for respell in _RESPELLINGS.values()
        )
        # Among thousands of unmatched ids, a few look alike by chance.
        return any(
            2 * flags.sum() > min(len(unmatched), len(other))
            and _ROWS_PER_STRAY * rows[flags].sum() > self.ids.counts.sum()
            for flags in alike
        )

    def summary(self) -> str:
        found, first, other = self.sizes
        return (
            f"{self.noun.capitalize()}s in both: {found:,}, of {first:,} in {self.name} "
            f"and {other:,} in {self.other_name}."
        )

    def notes(self) -> list[str]:
        """Ids that are kept apart although they look like one id, written in two ways."""
        unmatched, other = self._unmatched()
        return [
            f"{count(len(alike), self.noun)} of {self.name}, such as {sample(alike, 2)}, would match "
            f"{self.other_name} if written alike. {cause}."
            for cause, respell in _RESPELLINGS.items()
            if len(unmatched)
            and len(other)
            and len(alike := unmatched.filter(respell(unmatched).is_in(respell(other).implode())))
        ][:1]

    def refusal(self) -> InputError:
        unmatched, other = self._unmatched()
        return InputError(
            f"The {self.noun} ids of {self.name} and {self.other_name} do not match: only "
            f"{self.sizes.found:,} of {count(self.sizes.first, self.noun)} in the first are in the second. "
            f"{self.name} has {sample(unmatched)}; "
            f"{self.other_name} has {sample(other if len(other) else self.other)}. "
            f"{self._likely_cause(unmatched, other) or self._remedy()}"
        )

    def _remedy(self) -> str:
        labels = "" if self.noun == "user" else "; their labels may be empty"
        return (
            f"If a column is the wrong one, choose another with {option('column', self.noun + '=NAME')}. If "
            f"a file is incomplete, add the missing {self.noun}s{labels}."
        )

    def _unmatched(self) -> tuple[pl.Series, pl.Series]:
        unnamed = np.ones(len(self.other), np.bool_)
        unnamed[self._places[self._places >= 0]] = False
        return self.ids.distinct.filter(self._places < 0), self.other.filter(unnamed)

    def _likely_cause(self, unmatched: pl.Series, other: pl.Series) -> str | None:
        def explains(respell: Callable[[pl.Series], pl.Series]) -> bool:
            return 2 * respell(unmatched).is_in(respell(other).implode()).sum() > min(
                len(unmatched), len(other)
            )

        for cause, respell in _RESPELLINGS.items():
            if explains(respell):
                return f"{cause}. Write the ids alike in both."
        if _are_whole(unmatched) != _are_whole(other) and explains(lambda ids: ids.str.extract(r"(\d+)")):
            return "One file has bare numbers, where the other has letters too. Write the ids alike in both."
        sides = (self.name, self.ids.distinct), (self.other_name, self.other)
        rows = max(self.sizes)
        for (name, ids), (_, real_ids) in (sides, sides[::-1]):
            if _are_row_numbers(ids, rows) and not _are_row_numbers(real_ids, 2 * rows + _SMALL_ID):
                return (
                    f"Those of {name} look like row numbers. Map them back to the real ids, or choose "
                    f"another column with {option('column', self.noun + '=NAME')}."
                )
        return None


def _are_whole(ids: pl.Series) -> bool:
    return not ids.cast(pl.Int64, strict=False).has_nulls()


def _are_row_numbers(ids: pl.Series, rows: int) -> bool:
    return _are_whole(ids) and ids.cast(pl.Int64).is_between(0, rows).all()


@dataclass
class ReadReport:
    """A report on the tables that were read. `summary` has everything, and `brief` a line for each file."""

    summary: list[str] = field(default_factory=list)
    brief: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reports: list[TableReport] = field(default_factory=list)

    def add(self, *reports: TableReport) -> None:
        for report in reports:
            self.reports.append(report)
            self.summary += report.summary
            self.brief.append(str(report.brief))
            self.notes += report.notes

    @property
    def facts(self) -> dict[str, dict[str, str]]:
        """What the stage records of the tables. The first table that has a role decides its ids' type."""
        first = {role: report for report in reversed(self.reports) for role in report.roles.values()}
        types = {role: report.id_types[role] for role, report in first.items() if role in report.id_types}
        return {"id_types": types} if types else {}

    def say(self, line: str) -> None:
        """Add a line to both the summary and its brief form."""
        self.summary.append(line)
        self.brief.append(line)

    def check(self, match: IdMatch, failed: bool) -> None:
        """Raise an error if two files' ids do not match, and else report how many they share."""
        if failed or match.is_misspelled:
            raise match.refusal()
        self.summary.append(match.summary())
        self.notes += match.notes()
