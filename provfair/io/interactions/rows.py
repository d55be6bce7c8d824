"""The columns of a table of interactions, and which of its rows count."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Bools
from provfair.io.blocks.table import EncodedRows
from provfair.io.ids.codes import KnownIds, Pairs
from provfair.io.interactions.columns import UnusedFeedback, time_columns, unused_feedback
from provfair.io.layouts import trec
from provfair.io.layouts.id_columns import (
    id_columns,
    refuse_constant_ids,
    refuse_shifted_columns,
    required_ids,
)
from provfair.io.layouts.layout import Layout
from provfair.io.tables.columns import Columns, TableReport, by_position, find_column
from provfair.io.tables.names import Role, is_feedback_flag
from provfair.io.tables.numbers import decimal_mark, read_numbers
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_times

UPSAMPLED = "upsampled"
_ID_ROLES: tuple[Role, Role] = ("user", "item")


@dataclass(frozen=True)
class InteractionCounts:
    """How many `rows` were `kept`, and how many were left out for a `low` rating or as `upsampled`."""

    rows: int
    kept: int
    low: int
    upsampled: int
    highest_rating: float
    feedback: UnusedFeedback
    marks: set[tuple[str, str]]

    def __add__(self, other: "InteractionCounts") -> "InteractionCounts":
        return InteractionCounts(
            self.rows + other.rows,
            self.kept + other.kept,
            self.low + other.low,
            self.upsampled + other.upsampled,
            max(self.highest_rating, other.highest_rating),
            self.feedback + other.feedback,
            self.marks | other.marks,
        )


@dataclass(frozen=True, eq=False)
class InteractionColumns:
    """The role of each column, as the first chunk of a table shows it. `clock` is a time of day."""

    columns: Columns
    layout: Layout
    user: str
    item: str
    rating: str | None
    upsampled: str | None
    time: str | None
    clock: str | None
    min_rating: float | None
    are_qrels: bool

    @classmethod
    def of(
        cls,
        first: Table,
        options: TableOptions,
        min_rating: float | None,
        timed: bool = False,
        trec_run: bool = False,
    ) -> "InteractionColumns":
        """Times are looked for only if `timed`, so that a file is never refused for what is not needed."""
        are_qrels = options.layout != "wide" and trec.are_qrels(first, trec_run)
        layout = Layout("interactions") if are_qrels else Layout.of(first, "interactions", options)
        columns = Columns(table := layout.reshaped(first), "interactions", options)
        if not are_qrels:
            refuse_shifted_columns(columns)
        usual = by_position(table, "user", None, "item", "rating") if are_qrels else _usual_columns(columns)
        user, item = id_columns(columns, usual.get("user"), usual.get("item"))
        rating = columns.optional("rating", usual.get("rating"))
        upsampled = (name := find_column(table, UPSAMPLED)) and columns.assign(name, UPSAMPLED)
        time, clock = time_columns(columns, usual.get("time")) if timed else (None, None)
        refuse_constant_ids(columns, user, item)
        columns = replace(columns, table=table.head(0))
        return cls(columns, layout, user, item, rating, upsampled, time, clock, min_rating, are_qrels)

    def pairs(self, table: Table, known: KnownIds | None = None) -> tuple[Pairs, Bools, InteractionCounts]:
        """The pair of every row of a reshaped table, and whether it counts."""
        counts, low, added, highest = np.ones(len(table), np.bool_), 0, 0, None
        feedback, marks = UnusedFeedback(), set()
        if self.rating:
            remedy = f"Fix it, or give {option('column', 'rating=none')} to count every row."
            ratings = read_numbers(table, self.rating, self.columns.options.decimal, remedy)
            table.refuse(~ratings.is_finite(), self.rating, f"That is not a rating. {remedy}")
            marks.add((self.rating, decimal_mark(table, self.rating, ratings)))
            # A missing rating is implicit feedback, but a missing click is no click.
            if_empty = self.min_rating is None and not is_feedback_flag(self.rating)
            high = (ratings > 0 if self.min_rating is None else ratings >= self.min_rating).fill_null(
                if_empty
            )
            counts, low, highest = high.to_numpy(), int((~high).sum()), cast(float | None, ratings.max())
        if self.upsampled:
            marked = (read_numbers(table, self.upsampled, None, "Write true or false.") > 0).fill_null(False)
            counts, added = counts & ~marked.to_numpy(), int(marked.sum())
        if not self.are_qrels:
            feedback = unused_feedback(replace(self.columns, table=table), self.rating, pl.Series(counts))
        users, items = required_ids(table, self.user, "user"), required_ids(table, self.item, "item", known)
        pairs = Pairs(table.name, users, items)
        highest = -np.inf if highest is None else highest
        totals = InteractionCounts(len(table), int(counts.sum()), low, added, highest, feedback, marks)
        return replace(pairs, judged=pairs.users.distinct) if self.are_qrels else pairs, counts, totals

    def encode(self, chunk: Table, known: KnownIds | None) -> tuple[EncodedRows, InteractionCounts]:
        """The rows that count. Those of TREC qrels that do not stay as well, without their item."""
        table = self.layout.reshaped(chunk)
        pairs, counts, totals = self.pairs(table, known)
        users, items = pairs.users, pairs.items
        if self.are_qrels:
            items = items.only(counts)
        elif not counts.all():
            users, items = users.take(counts), items.take(counts)
        # No fault shows later that would need a row's line.
        lines = pl.int_range(len(users), eager=True)
        source = replace(table, cells=pl.DataFrame(), lines=lines)
        return EncodedRows(source, users, {"item": items}, {}, totals.marks), totals

    def check(self, totals: InteractionCounts) -> None:
        """Stop if no row of the whole table counts."""
        name = self.columns.table.name
        if totals.low == totals.rows:
            raise InputError(
                f"No row of {name} has a rating {self._rule}: the highest is {totals.highest_rating!r}. "
                f"Lower {option('min_rating')}, or give {option('column', 'rating=none')}."
            )
        if not totals.kept:
            raise InputError(f"Every row of {name} is marked as upsampled.")

    def report(self, totals: InteractionCounts, form: str, n_distinct: int) -> TableReport:
        lines = [f"Left out {count(totals.low, 'row')} without a rating {self._rule}."] if totals.low else []
        if self.upsampled:
            lines.append(f"Left out {count(totals.upsampled, 'upsampled row')}.")
        if repeats := totals.kept - n_distinct:
            lines.append(f"Merged {count(repeats, 'repeat')} of a user and an item.")
        report = self.columns.report(*lines, rows=totals.rows, form=form)
        fates = {"left out": totals.rows - totals.kept, "merged": repeats}
        return replace(
            report, brief=report.brief.saying(*(f"{n:,} {fate}" for fate, n in fates.items() if n))
        )

    @property
    def _rule(self) -> str:
        return "above 0" if self.min_rating is None else f"of at least {self.min_rating:g}"


def _usual_columns(columns: Columns) -> Mapping[Role | None, str]:
    """A user, an item, and then a rating, a time or both, in the columns that follow the item."""
    table = columns.table
    usual = dict(by_position(table, "user", "item"))
    if table.headed:
        return usual
    ids = (name for role in _ID_ROLES for name in columns.candidates(role, [usual.get(role)]))
    later = table.columns[max(map(int, ids), default=0) :]
    roles: list[Role] = ["time"] if later and are_times(table, later[0]) else ["rating", "time"]
    return usual | dict(zip(roles, later, strict=False))
