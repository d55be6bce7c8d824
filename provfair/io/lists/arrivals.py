"""The order in which a table's requests arrived, and the columns that describe each as a whole.

The reader groups rows by user and keeps only what orders a list. This goes through the table again for the
rest, and holds one row for each list.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.data.arrays import Ints, stable_argsort
from provfair.data.run import Run
from provfair.files.source import Input
from provfair.io.ids import id_series
from provfair.io.lists.columns import time_columns
from provfair.io.lists.schema import ListSchema, Purpose
from provfair.io.tables.cells import DAY, are_numbers, read_times, with_clock
from provfair.io.tables.columns import Columns, choices_of, refuse_unused_choices
from provfair.io.tables.names import Match, name_match
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import Schema, read_head, read_in_chunks
from provfair.io.tables.table import Evidence, Table

# No column of a table has these names.
_USER, _REQUEST, _FIRST, _LAST, _LIST = "\0user", "\0request", "\0first", "\0last", "\0list"
_WRITTEN = ("user", "item", "rank", "score", "impressions", "request")


@dataclass(frozen=True, eq=False)
class Arrivals:
    """A run's lists in `order` of arrival. `columns` has each list's extra columns, and may be empty."""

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
    """The options without `--column time=`, which the reader of lists to re-rank does not use."""
    pairs = zip(options.column, choices_of(options), strict=True)
    kept = (text for text, choice in pairs if not (choice.role == "time" and choice.kind in ("", "lists")))
    return replace(options, column=tuple(kept))


def read_arrivals(source: Input, options: TableOptions, run: Run) -> Arrivals:
    """Order the lists by time, and then by first row. `run` was read from the same table."""
    requests = run.log and run.log.requests
    detect = partial(_ArrivalSchema.detect, purpose=Purpose(clashed=bool(requests)))
    if not (
        requests or len(run.train) or detect(read_head(source, options, "lists"), options.named("lists")).kept
    ):
        return Arrivals.of_run(run)
    table = read_in_chunks(source, options, "lists", detect, list[pl.DataFrame])
    schema, total = table.schema, table.total
    lists, time = schema.merged(pl.concat(table.stored, how="vertical_relaxed"), total), schema.time
    if time and schema.has_dates and (lists[_LAST] - lists[_FIRST] > DAY).any():
        total.sums["differs", time], time = 1, None  # such as the items' release dates
    elif time:
        lists = lists.sort(_FIRST, maintain_order=True)

    known = pl.DataFrame({_USER: id_series(run.users)}).with_row_index(_LIST)
    if requests and _REQUEST in schema.keys:
        codes = pl.Series(np.asarray(requests.codes)).replace(-1, None)
        known = known.with_columns(id_series(requests.values).gather(codes).alias(_REQUEST))
    lists = lists.join(known, on=schema.keys, maintain_order="left")
    notes = []
    if dropped := [name for name in schema.kept if total.sums["differs", name]]:
        notes.append(
            f"The lists do not keep {sample(dropped)} of {source.name}, which can differ within one. If each "
            f"value is a request of its own, give {option('column', 'request=NAME')}."
        )
    kept = lists.select(
        name for name in schema.kept if name not in (*_WRITTEN, *dropped, *schema.lists.extras.sliced)
    )
    return Arrivals(lists[_LIST].to_numpy().astype(np.intp), kept, time, notes)


@dataclass(frozen=True, eq=False)
class _ArrivalSchema(Schema):
    """`kept` are the columns that may have one value for each list. Its `time` may differ within one."""

    lists: ListSchema
    kept: Sequence[str]
    time: str | None
    clock: str | None
    has_dates: bool

    @classmethod
    def detect(cls, head: Table, options: TableOptions, purpose: Purpose) -> Self:
        lists = ListSchema.detect(head, untimed := apart_from_time(options), purpose)
        table, keys = lists.source, lists.keys
        # A request may be told by its time, or by a column such as the surface.
        roles = {name: role for name, role in lists.columns.roles.items() if name not in keys.request}
        timing = replace(
            options, column=tuple(c for c in options.column if c not in untimed.column), where=()
        )
        free = (rest := Columns(table, "lists", timing, roles)).free
        time, clock = time_columns(rest, where_present=True)
        has_dates = bool(time) and rest.chosen("time") is None
        if not time and rest.chosen("time") is None:  # Steps, or a spreadsheet's days, give an order too.
            time = next(
                (
                    name
                    for name in free
                    if name_match(name, "time") >= Match.EXACT and are_numbers(table, name)
                ),
                None,
            )
        refuse_unused_choices(timing, [rest.report()])
        others = [name for name in free if name not in table.numbered and (name,) != keys.request]
        kept = [
            name
            for name in table.columns
            if name in (time, clock) or (name in others and _is_plain(table, name))
        ]
        return cls(lists.columns, lists, kept, time, clock, has_dates)

    @property
    def keys(self) -> list[str]:
        return [_USER, _REQUEST] if self.lists.keys.request else [_USER]

    def parse(self, chunk: Table, evidence: Evidence) -> pl.DataFrame | None:
        if not len(table := self.lists.rows_of(chunk, evidence)):
            return None
        requests = self.lists.keys.requests(table)
        ids = dict(
            zip(self.keys, filter(None, (self.lists.keys.users(table, requests)[0], requests)), strict=True)
        )
        # A list's rows mostly stand together, so few are left once repeats of the row above are gone.
        is_new = np.arange(len(table)) == 0
        for column in ids.values():
            is_new[1:] |= column.codes[1:] != column.codes[:-1]
        for cells in table.cells.select(self.kept):
            is_new |= cells.ne_missing(cells.shift()).to_numpy()
        table = table.filter(is_new)
        rows = {name: column.distinct.gather(column.codes[is_new]) for name, column in ids.items()}
        rows |= {name: table.cells[name] for name in self.kept}
        if self.time:
            dated = with_clock(table, self.time, self.clock)
            rows[_FIRST] = rows[_LAST] = read_times(
                dated, self.time, self.options, evidence, not self.has_dates
            )
        return self.merged(pl.DataFrame(rows), evidence)

    def merged(self, rows: pl.DataFrame, evidence: Evidence) -> pl.DataFrame:
        """One row for each list, in order of first appearance."""
        if rows.select(self.keys).is_unique().all():
            return rows
        lists = rows.group_by(self.keys, maintain_order=True)
        if steady := [name for name in self.kept if name not in (self.time, self.clock)]:
            counts = lists.agg(pl.col(steady).n_unique())
            evidence.sums.update(("differs", name) for name in steady if (counts[name] > 1).any())
        times = [pl.min(_FIRST), pl.max(_LAST)] if self.time else []
        return lists.agg(pl.col(self.kept).first(), *times)


def _is_plain(table: Table, name: str) -> bool:
    """Whether a CSV can hold the column. Polars takes some names for patterns."""
    dtype, is_pattern = table.cells.schema[name], name == "*" or name.startswith("^")
    return not (is_pattern or dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object))
