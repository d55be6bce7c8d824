"""The rows of a log that are no plain impressions: other events, later pages, and clicks to join to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats, Ints
from provfair.io.ids import Ids, combined
from provfair.io.layout import Layout
from provfair.io.lists.columns import read_clicks, split_by
from provfair.io.pairs import PairSchema, reshaped_columns, rule_out_false_ids
from provfair.io.tables import where
from provfair.io.tables.categories import Categories
from provfair.io.tables.cells import are_numbers, loose_numbers
from provfair.io.tables.columns import Columns, by_position
from provfair.io.tables.names import find_column, names_events, names_page, names_request
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import ReadTable
from provfair.io.tables.table import RECIPES, Evidence, Table

_FLAGS = ["0", "1", "true", "false", "True", "False"]
_COUNT = "\0clicks"


@dataclass(frozen=True, eq=False)
class LogChecks:
    """The unused columns of a log that may say what kind of event each row is, or on which page it stood."""

    events: Categories = field(default_factory=Categories)
    pages: Sequence[str] = ()
    by_row: bool = False

    @classmethod
    def of(cls, columns: Columns, by_row: bool) -> Self:
        table, has_ranks = columns.table, "rank" in columns.roles.values()
        pages = [name for name in columns.free if has_ranks and names_page(name) and are_numbers(table, name)]
        events = _events(columns, by_values=by_row)
        # Check for other events first. Their rows often lack a position, which would give the wrong error.
        events.gather(table, evidence := Evidence())
        evidence.sums["rows"] = len(table)
        cls(events).check(columns, evidence)
        return cls(events, pages, by_row)

    def gather(self, table: Table, is_top: Bools, evidence: Evidence) -> None:
        self.events.gather(table, evidence)
        for name in self.pages:
            evidence.keep(
                ("pages", name), loose_numbers(table.cells[name].filter(is_top)).unique().to_frame()
            )

    def check(self, columns: Columns, total: Evidence) -> None:
        table, options = columns.table, columns.options
        if events := self.events.unexplained(total):
            click = next((name for name, role in columns.roles.items() if role == "click"), "none")
            raise InputError(
                f"{events.described(table)} Every row would count as an impression. Keep the impressions "
                f"with {events.hint(options)}. To count the clicks too, add {option('clicks', 'FILE')}, "
                f"which may be this one, and {events.hint(options.named('clicks'))}. If every row is an "
                f"impression, give {columns.hint('click', click)}."
            )
        for name in self.pages:
            if len(pages := total.rows(("pages", name))[name].drop_nulls().sort()) > 1:
                apart = (
                    option("slice", quoted(name))
                    if self.by_row
                    else option("column", split_by(columns, name))
                )
                raise InputError(
                    f"{table.name}: the positions start again for each {table.called(name)}, so the top of a "
                    "later page would count as the top of its list. To measure first pages, give "
                    f"{where.hint(options, name, f'= {pages[0]:g}')}. To count each page as a list, give "
                    f"{apart}. Else number the positions across pages. {RECIPES}"
                )


def _events(columns: Columns, by_values: bool, flags: Sequence[str] = ()) -> Categories:
    """The columns that may hold event types, by their names or, with `by_values`, by their text."""
    if columns.chosen("click") is not None:
        return Categories()
    texts = [name for name in columns.free if by_values and not columns.table.cells[name].dtype.is_numeric()]
    return Categories.of(columns, [*filter(names_events, columns.free), *flags], texts)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClickSchema(PairSchema):
    """`keys` are the columns of the request and the user. Without `counts`, each row is one click."""

    keys: Sequence[str]
    counts: str | None
    events: Categories

    @classmethod
    def detect(cls, head: Table, options: TableOptions) -> Self:
        layout = Layout.of(head, "clicks", options)
        usual = by_position((columns := reshaped_columns(head, layout, options)).table, "user", "item")
        columns.refuse_left_over(usual.values(), "user, item")
        rule_out_false_ids(columns, *usual.values())
        if (requests := columns.chosen("request")) is None:
            requests = [name for name in columns.free if names_request(name) and name not in columns.reserved]
        keys = [columns.assign(name, "request") for name in requests]
        keys += filter(None, [(columns.optional if keys else columns.required)("user", usual.get("user"))])
        item, counts = columns.required("item", usual.get("item")), columns.optional("click")
        table = columns.table
        flags = [name for name in columns.free if not counts and table.texts(name).is_in(_FLAGS).all()]
        events = _events(columns, by_values=True, flags=[name for name in flags if not names_events(name)])
        return cls(columns.without_rows(), layout=layout, item=item, keys=keys, counts=counts, events=events)

    def parse(self, chunk: Table, evidence: Evidence) -> pl.DataFrame:
        """The hash of each id, and the number of clicks."""
        self.events.gather(table := self.rows_of(chunk, evidence), evidence)
        counts = (
            read_clicks(table, self.counts, self.options, evidence) if self.counts else np.ones(len(table))
        )
        hashes = {name: Ids.read(table, name).hashes() for name in (*self.keys, self.item)}
        return pl.DataFrame({**hashes, _COUNT: counts.astype(np.float64)}).filter(pl.col(_COUNT) > 0)

    def revised(self, head: Table, total: Evidence) -> Self:
        if events := self.events.unexplained(total):
            as_count = f" If a column counts them, give {self.columns.hint('click', events.flag or 'NAME')}."
            raise InputError(
                f"{events.described(self.source)} Every row would count as a click. Keep the clicks with "
                f"{events.hint(self.options)}.{as_count} If every row is one, give "
                f"{self.columns.hint('click', self.counts or 'none')}."
            )
        return super().revised(head, total)


ClickTable = ReadTable[ClickSchema, list[pl.DataFrame]]


@dataclass(frozen=True, eq=False)
class ClickJoin:
    """The clicks' sorted distinct `keys`, with their `counts`. A key is a hash of the log's `columns`."""

    name: str
    columns: Sequence[str]
    keys: NDArray[np.uint64]
    counts: Floats
    n_clicks: float
    n_rows: int

    @classmethod
    def of(cls, clicks: ClickTable, log: Columns) -> Self:
        """Match each key column of the clicks to the log's column of the same name, or else the same role."""
        schema, pairs = clicks.schema, {}
        for name in schema.keys:
            role = schema.columns.roles[name]
            alike = [column for column, other in log.roles.items() if other == role]
            same = find_column(log.table.columns, name) if log.table.headed else None
            if column := same or (alike[0] if len(alike) == 1 else None):
                pairs[name] = column
        if not pairs:
            raise InputError(
                f"The clicks of {clicks.name} are by {sample(schema.keys)}, and {log.table.name} has no such "
                "column. Both tables need the request, or the user."
            )
        every, empty = pl.concat(clicks.stored), pl.Series([None], dtype=pl.String).hash()[0]
        # A click with no id at all would match every anonymous impression.
        rows = every.filter(pl.any_horizontal(pl.col(list(pairs)) != empty))
        pairs[schema.item] = next(column for column, role in log.roles.items() if role == "item")
        keys, places = np.unique(combined(*(rows[name].to_numpy() for name in pairs)), return_inverse=True)
        counts = np.bincount(places, rows[_COUNT].to_numpy(), len(keys)).astype(np.float64)
        return cls(clicks.name, list(pairs.values()), keys, counts, float(every[_COUNT].sum()), len(every))

    def places(self, table: Table, lists: NDArray[np.uint64], is_shown: Bools, evidence: Evidence) -> Ints:
        """Each row's place among the keys, or -1. `lists` has a hash of each row's list."""
        keys = combined(*(Ids.read(table, name).hashes() for name in self.columns))
        places = np.searchsorted(self.keys, keys).astype(np.int32)
        is_clicked = is_shown & (np.append(self.keys, np.uint64(0))[places] == keys)
        evidence.keep("clicked", pl.DataFrame({"place": places[is_clicked], "list": lists[is_clicked]}))
        return np.where(is_clicked, places, -1)

    def shares(self, total: Evidence) -> NDArray[np.float32]:
        """The clicks per impression for each key. Impressions with the same key share its clicks evenly."""
        n_shown = np.bincount(total.rows("clicked")["place"].to_numpy(), minlength=len(self.keys))
        return np.append(self.counts / np.maximum(n_shown, 1), 0).astype(np.float32)

    def notes(self, log: Table, total: Evidence, is_baseline: bool) -> list[str]:
        """The clicks that match no impression. It is an error if none match, except in a baseline."""
        n_matched = self.counts[total.rows("clicked")["place"].unique().to_numpy()].sum()
        if self.n_clicks and not (n_matched or is_baseline):
            raise InputError(
                f"No click of {self.name} matches an impression of {log.name} by {sample(self.columns)}. "
                "Write the ids alike in both. To join by user and item, give "
                f"{option('column', 'clicks.request=none')}."
            )
        if self.name == log.name and self.n_rows == total.sums["rows"] > 1 and n_matched == self.n_clicks:
            raise InputError(
                f"Every impression of {log.name} would be its own click. Give {option('where')} once with "
                "lists: for the impressions, and once with clicks: for the clicks."
            )
        missed = round(self.n_clicks - n_matched)
        note = f"Left out {count(missed, 'click')} of {self.name} without an impression in {log.name}."
        return [note] if missed and not is_baseline else []
