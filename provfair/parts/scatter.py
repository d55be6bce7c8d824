"""The first pass: check each piece of a table, and send its rows to their users' shards."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.data.arrays import Ints
from provfair.io.ids.codes import Ids, id_series
from provfair.io.interactions.read import Counted, interaction_rows
from provfair.io.lists.rows import Ranks, list_rows
from provfair.io.tables.columns import TableReport
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table
from provfair.parts.pieces import Pieces
from provfair.parts.spill import Spill
from provfair.parts.workers import Scratch, Workers

LINE = "line"
OTHER = "other:"
"""Marks the columns that have no role. They travel along, to explain a repeated pair."""


@dataclass(frozen=True, eq=False)
class Census(Ids):
    """A column of ids too long to hold: its distinct ones, and the number of rows of each."""

    counts: Ints

    @classmethod
    def of_ids(cls, ids: Ids) -> "Census":
        return cls(ids.distinct, np.empty(0, np.int32), ids.row_counts())

    def __add__(self, later: "Census") -> "Census":
        places = Ids.of(pl.concat([id_series(), self.distinct, later.distinct]))
        counts = np.bincount(places.codes, np.append(self.counts, later.counts)).astype(np.int64)
        return replace(self, distinct=places.distinct, counts=counts)

    def __len__(self) -> int:
        return int(self.counts.sum())

    def row_counts(self) -> Ints:
        return self.counts


@dataclass(frozen=True, eq=False)
class Scattered:
    """A table, or a piece of one, whose rows are on disk. `counted` is for interactions only.

    `table` has no cells, only what it takes to point at a row. `start` is the place of the first.
    """

    table: Table
    start: str
    reading: TableReport
    items: Census
    spills: tuple[Spill, ...]
    counted: Counted | None = None
    ranks: Ranks | None = None

    def __add__(self, later: "Scattered") -> "Scattered":
        ours, theirs = self.reading.roles, later.reading.roles
        if column := next((name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)), None):
            role = ours.get(column) or theirs[column]
            has, lacks = (self, later) if column in ours else (later, self)
            raise InputError(
                f"{self.table.called(column)} holds the {role} from {has.start}, but not from "
                f"{lacks.start}. Fix those rows, or give {option('column', role + '=NAME')} or "
                f"{option('column', role + '=none')}."
            )
        return replace(
            self,
            reading=self.reading + later.reading,
            items=self.items + later.items,
            spills=self.spills + later.spills,
            counted=self.counted and later.counted and self.counted + later.counted,
            ranks=self.ranks if later.ranks is None or later.ranks.first else later.ranks,
        )


@dataclass(frozen=True)
class Scatterer:
    """What a worker needs to scatter a piece. `options` name no other table."""

    options: TableOptions
    min_rating: float | None
    n_shards: int
    scratch: Scratch

    def lists(self, read: Callable[[], Table]) -> Scattered:
        listed = list_rows(read(), self.options)
        table = listed.table
        others = [table.cells[name].alias(OTHER + name) for name in listed.other_columns]
        rows = listed.rows.with_columns(table.lines.alias(LINE), *others)
        items = Ids.of(rows["item"].drop_nulls())
        # An empty column of scores is passed over, which is right only if it is empty in every piece.
        filled = {
            column: role
            for column, role in listed.reading.roles.items()
            if role != "score" or role in rows.columns
        }
        reading = replace(listed.reading, roles=filled)
        scattered = self._scattered(table, reading, rows, Ids.of(rows["user"]), items)
        if listed.ranks is None:
            return scattered
        first = int(rows.drop_nulls("item")["rank"].ge(1).all())
        return replace(scattered, ranks=replace(listed.ranks, first=first))

    def interactions(self, read: Callable[[], Table]) -> Scattered:
        given = interaction_rows(read(), self.options, self.min_rating)
        pairs = given.pairs if len(given.rows) == len(given.pairs) else given.pairs.take(given.rows)
        lines = given.table.lines.gather(given.rows)
        rows = pl.DataFrame({"user": pairs.users.column(), "item": pairs.items.column(), LINE: lines})
        users = pairs.users
        if len(pairs.judged):  # a row with no item for each
            judged = pairs.judged.to_frame("user").with_columns(pl.lit(given.table.lines[-1]).alias(LINE))
            rows = pl.concat([rows, judged], how="diagonal_relaxed")
            users = Ids.of(rows["user"])
        scattered = self._scattered(given.table, given.reading, rows, users, pairs.items)
        return replace(scattered, counted=given.counted)

    def _scattered(
        self, table: Table, reading: TableReport, rows: pl.DataFrame, users: Ids, items: Ids
    ) -> Scattered:
        # Polars' own hash may differ from one machine to the next.
        hashes = np.fromiter(map(zlib.crc32, users.distinct.cast(pl.Binary).to_list()), np.int64)
        spill = Spill.of(rows, (hashes % self.n_shards)[users.codes], self.n_shards, self.scratch)
        bare = replace(table, cells=pl.DataFrame(), lines=pl.Series())
        return Scattered(bare, table.place(0), reading, Census.of_ids(items), (spill,))


def scatter(
    name: str, pieces: Pieces, work: Callable[[Callable[[], Table]], Scattered], workers: Workers
) -> Scattered:
    if pieces.on_disk:
        return reduce(Scattered.__add__, workers.map(f"Reading {name}", work, pieces.readers))
    with workers.scratch.in_use():
        return work(pieces.readers[0])
