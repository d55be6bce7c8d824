"""Ids are text at the edge and dense numbers inside."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from provfair.data.arrays import Bools, Ints
from provfair.data.interactions import Interactions

_IDS_TRIED_FIRST = 1_000
_CODES_PER_ID = 8


def id_series(ids: Iterable[str] = ()) -> pl.Series:
    return pl.Series("id", ids, pl.String)


def union(*ids: pl.Series) -> pl.Series:
    """The distinct ids, in order of first appearance."""
    return pl.concat([id_series(), *(part.alias("id") for part in ids)]).unique(maintain_order=True)


def without(ids: pl.Series, others: pl.Series) -> pl.Series:
    return ids.filter(positions(ids, others) < 0)


def positions(ids: pl.Series, among: pl.Series) -> Ints:
    """Where each id stands among some distinct ids, or -1."""
    if ids.equals(among.head(len(ids))):
        return np.arange(len(ids), dtype=np.int32)
    numbered = among.to_frame("id").lazy().with_row_index("position")
    found = ids.to_frame("id").lazy().join(numbered, on="id", how="left", maintain_order="left")
    return found.select(pl.col("position").cast(pl.Int32).fill_null(-1)).collect().to_series().to_numpy()


def _renumbered(codes: Ints, distinct: Ints) -> Ints:
    """Each code's place among the distinct ones."""
    places = np.empty(int(distinct.max(initial=0)) + 1, np.int32)
    places[distinct] = np.arange(len(distinct))
    return places[codes]


def _run_starts(ids: pl.Series) -> Ints:
    return np.flatnonzero(ids.ne_missing(ids.shift()).to_numpy())


def _as_numbers(ids: pl.Series) -> pl.Series | None:
    """Ids that are all small whole numbers, written plainly, are their own codes. That saves hashing them."""
    for some in (ids.head(_IDS_TRIED_FIRST), ids):
        numbers = some.cast(pl.UInt32, strict=False)
        # A sign or a leading zero, which would make it another id, sorts before "1".
        if numbers.has_nulls() or not ((some >= "1") | (some == "0")).all():
            return None
    return numbers if (numbers < _CODES_PER_ID * len(ids)).all() else None


@dataclass(frozen=True, eq=False)
class Ids:
    """A column of ids: the distinct ones in order of first appearance, and each row's number among them."""

    distinct: pl.Series
    codes: Ints

    @classmethod
    def of(cls, column: pl.Series) -> "Ids":
        # A user's rows mostly stand together, and then only the first needs looking up.
        head = column.head(_IDS_TRIED_FIRST)
        if 0 < 2 * len(_run_starts(head)) <= len(head):
            starts = _run_starts(column)
            firsts = cls.of(column.gather(starts))
            return cls(firsts.distinct, np.repeat(firsts.codes, np.diff(starts, append=len(column))))
        coded = _as_numbers(column)
        if coded is None:
            coded = column.cast(pl.Categorical(pl.Categories.random()))
        distinct = coded.unique(maintain_order=True)
        codes = _renumbered(coded.to_physical().to_numpy(), distinct.to_physical().to_numpy())
        return cls(distinct.cast(pl.String).alias("id"), codes)

    def __len__(self) -> int:
        return len(self.codes)

    def column(self) -> pl.Series:
        return self.distinct.gather(self.codes)

    def take(self, rows: Ints | Bools | slice) -> "Ids":
        codes = self.codes[rows]
        used = pl.Series(codes).unique(maintain_order=True).to_numpy()
        return Ids(self.distinct.gather(used), _renumbered(codes, used))

    def numbered(self, among: pl.Series) -> Ints:
        """Each row's position among some distinct ids, or -1."""
        return positions(self.distinct, among)[self.codes]

    def row_counts(self) -> Ints:
        """The number of rows of each distinct id."""
        return np.bincount(self.codes, minlength=len(self.distinct))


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

    def own_numbers(self) -> Interactions:
        return Interactions(self.users.codes, self.items.codes)

    def numbered(self, users: pl.Series, items: pl.Series) -> Interactions:
        judged = positions(self.judged, users)
        return Interactions(self.users.numbered(users), self.items.numbered(items), judged[judged >= 0])

    def found_in(self, other: "Pairs") -> Bools:
        own = self.numbered(other.users.distinct, other.items.distinct)
        return pl.Series(pair_keys(own)).is_in(pl.Series(pair_keys(other.own_numbers())).implode()).to_numpy()


NO_PAIRS = Pairs("", Ids.of(id_series()), Ids.of(id_series()))


def pair_keys(pairs: Interactions) -> Ints:
    """One number for each pair, negative if its user or item is -1."""
    return pairs.users.astype(np.int64) << 32 | pairs.items
