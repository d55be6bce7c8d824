"""The order in which a table's requests arrived, and the columns that describe each as a whole.

The reader groups rows by user and keeps only what orders a list. This goes through the table again for the
rest, and holds one row for each list.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl

from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.data.arrays import Ints, stable_argsort
from provfair.data.run import Run
from provfair.files.source import Input
from provfair.io.ids.codes import id_series
from provfair.io.lists.extras import time_columns
from provfair.io.lists.rows import ListColumns
from provfair.io.tables.columns import Columns, choices_of, refuse_unused_choices
from provfair.io.tables.days import DAY, read_microseconds
from provfair.io.tables.names import fit
from provfair.io.tables.numbers import are_numbers
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import Chunk, chunks_of
from provfair.io.tables.table import Table
from provfair.io.tables.times import read_times, with_clock
from provfair.runtime.threads import in_threads, table_threads

# No column of a table has these names.
_USER, _REQUEST, _FIRST, _LAST, _LIST = "\0user", "\0request", "\0first", "\0last", "\0list"
_WRITTEN = ("user", "item", "rank", "score", "impressions", "request")


@dataclass(frozen=True, eq=False)
class Arrivals:
    """`order` has the numbers of a run's lists, and `columns` a row for each of those, or none at all."""

    order: Ints
    columns: pl.DataFrame = field(default_factory=pl.DataFrame)
    time: str | None = None
    notes: Sequence[str] = ()

    @classmethod
    def of_run(cls, run: Run) -> "Arrivals":
        """A stored run keeps no times, but its requests are numbered as they first appeared."""
        requests = run.log and run.log.requests
        return cls(stable_argsort(np.asarray(requests.codes)) if requests else np.arange(len(run.users)))


def apart_from_time(options: TableOptions) -> TableOptions:
    """The options for the reader, which has no use for a time in lists that are to be re-ranked."""
    pairs = zip(options.column, choices_of(options), strict=True)
    kept = (text for text, own in pairs if not (own.role == "time" and own.kind in ("", "lists")))
    return replace(options, column=tuple(kept))


def read_arrivals(source: Input, options: TableOptions, run: Run) -> Arrivals:
    """By time, and then by first row. `run` was read from the same table."""
    chunks = chunks_of(source, options, "lists")
    reader = _Reader(first := next(filter(len, map(Chunk.read, chunks))), options)
    if not (reader.kept or reader.columns.keys.request or len(run.train)):
        return Arrivals.of_run(run)
    later = filter(len, in_threads(Chunk.read, chunks, table_threads()))
    parts = [reader.lists_of(table) for table in chain([first], later)]
    lists = reader.merged(pl.concat([own.select(reader.names) for own in parts], how="vertical_relaxed"))
    if reader.time and reader.has_dates and (lists[_LAST] - lists[_FIRST] > DAY).any():
        reader.drop([reader.time])  # such as the items' release dates
    elif reader.time:
        lists = lists.sort(_FIRST, maintain_order=True)

    known = pl.DataFrame({_USER: id_series(run.users)}).with_row_index(_LIST)
    if reader.columns.keys.request:
        requests = run.log and run.log.requests
        assert requests
        codes = pl.Series(np.asarray(requests.codes)).replace(-1, None)
        known = known.with_columns(id_series(requests.values).gather(codes).alias(_REQUEST))
    lists = lists.join(known, on=reader.keys, maintain_order="left")
    notes = [
        f"The lists do not keep {sample(reader.dropped)} of {source.name}, which can differ within one. If "
        f"each value is a request of its own, give {option('column', 'request=NAME')}."
    ] * bool(reader.dropped)
    kept = lists.select(name for name in reader.kept if name not in _WRITTEN)
    return Arrivals(lists[_LIST].to_numpy().astype(np.intp), kept, reader.time, notes)


def _is_plain(table: Table, name: str) -> bool:
    """Whether a CSV can hold the column. Polars takes some names for patterns."""
    dtype, is_pattern = table.cells.schema[name], name == "*" or name.startswith("^")
    return not (is_pattern or dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object))


class _Reader:
    """`kept` are the columns in which no list's rows have differed so far. Times may differ."""

    def __init__(self, first: Table, options: TableOptions) -> None:
        self._options, untimed = options, apart_from_time(options)
        self.columns = ListColumns.of(first, untimed)
        table, keys = self.columns.columns.table, self.columns.keys
        # A request may be told by its time, or by a column such as the surface.
        roles = {name: role for name, role in self.columns.columns.roles.items() if name not in keys.request}
        timing = replace(options, column=tuple(own for own in options.column if own not in untimed.column))
        rest = Columns(table, "lists", timing, roles)
        free = rest.free
        self.time, self._clock = time_columns(rest, where_present=True)
        self.has_dates = bool(self.time) and rest.chosen("time") is None
        if (
            not self.time and rest.chosen("time") is None
        ):  # Steps, or a spreadsheet's days, give an order too.
            self.time = next(
                (name for name in free if fit(name, "time") >= 3 and are_numbers(table, name)), None
            )
        refuse_unused_choices(timing, [rest.report()])
        self.keys = [_USER, _REQUEST] if keys.request else [_USER]
        others = [
            name for name in free if table.headed and (name,) != keys.request and _is_plain(table, name)
        ]
        timed = (self.time, self._clock)
        self.kept = [name for name in table.columns if name in timed or name in others]
        self.dropped: list[str] = []

    @property
    def names(self) -> list[str]:
        return [*self.keys, *self.kept, *([_FIRST, _LAST] if self.time else [])]

    def drop(self, names: Sequence[str]) -> None:
        self.kept = [name for name in self.kept if name not in names]
        self.dropped += names
        self.time = None if self.time in names else self.time

    def lists_of(self, chunk: Table) -> pl.DataFrame:
        table, keys = self.columns.layout.reshaped(chunk), self.columns.keys
        requests = keys.requests(table)
        ids = dict(zip(self.keys, (keys.users(table, requests)[0], requests), strict=False))
        # A list's rows mostly stand together, so few are left once repeats of the row above are gone.
        is_new = np.arange(len(table)) == 0
        for own in filter(None, ids.values()):
            is_new[1:] |= own.codes[1:] != own.codes[:-1]
        for cells in table.cells.select(self.kept):
            is_new |= cells.ne_missing(cells.shift()).to_numpy()
        table = replace(table, cells=table.cells.filter(is_new), lines=table.lines.filter(is_new))
        rows = {name: own.distinct.gather(own.codes[is_new]) for name, own in ids.items() if own}
        rows |= {name: table.cells[name] for name in self.kept}
        if self.time:
            dated = with_clock(table, self.time, self._clock) if self._clock else table
            read = read_microseconds if self.has_dates else read_times
            rows[_FIRST] = rows[_LAST] = pl.Series(read(dated, self.time, self._options))
        return self.merged(pl.DataFrame(rows))

    def merged(self, rows: pl.DataFrame) -> pl.DataFrame:
        """One row for each list, in order of first appearance."""
        if rows.select(self.keys).is_unique().all():
            return rows
        lists = rows.group_by(self.keys, maintain_order=True)
        if steady := [name for name in self.kept if name not in (self.time, self._clock)]:
            counts = lists.agg(pl.col(steady).n_unique())
            self.drop([name for name in steady if (counts[name] > 1).any()])
        times = [pl.min(_FIRST), pl.max(_LAST)] if self.time else []
        return lists.agg(pl.col(self.kept).first(), *times)
