"""`--clicks`: a table of clicks, joined to the impressions of a log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count, sample
from provfair.data.arrays import Bools, Floats, Ints
from provfair.files.source import Input
from provfair.io.ids import Ids, combined
from provfair.io.layout import Layout
from provfair.io.lists.columns import read_clicks
from provfair.io.pairs import PairSchema, reshaped_columns, rule_out_false_ids
from provfair.io.tables import where
from provfair.io.tables.categories import MOST_VALUES, Categories
from provfair.io.tables.columns import Columns, by_position
from provfair.io.tables.names import find_column, fit, names_events, names_request
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import ReadTable, read_in_chunks
from provfair.io.tables.table import Evidence, Table

_COUNT = "\0clicks"


@dataclass(frozen=True, eq=False, kw_only=True)
class ClickSchema(PairSchema):
    """`keys` are the columns of the request and the user. Without a column of `counts`, each row is a click."""

    keys: Sequence[str]
    counts: str | None
    events: Categories

    @classmethod
    def detect(cls, head: Table, options: TableOptions) -> Self:
        layout = Layout.of(head, "clicks", options)
        table = (columns := reshaped_columns(head, layout, options)).table
        usual = by_position(table, "user", "item")
        columns.refuse_left_over(usual.values(), "user, item")
        rule_out_false_ids(columns, *usual.values())
        if (requests := columns.chosen("request")) is None:
            requests = [name for name in columns.free if names_request(name) and name not in columns.reserved]
        keys = [columns.assign(name, "request") for name in requests]
        user = (
            columns.optional("user", usual.get("user"))
            if keys
            else columns.required("user", usual.get("user"))
        )
        item, counts = columns.required("item", usual.get("item")), columns.optional("click")
        keys += [user] if user else []
        events = [] if counts or columns.chosen("click") is not None else event_columns(columns)
        frozen, categories = replace(columns, table=table.head(1)), Categories.of(table, events, [item])
        return cls(frozen, layout=layout, item=item, keys=keys, counts=counts, events=categories)

    def parse(self, chunk: Table, evidence: Evidence) -> pl.DataFrame | None:
        """The hash of each id, which is null for an empty cell, and the number of clicks."""
        if not len(table := self.rows_of(chunk, evidence)):
            return None
        self.events.gather(table, evidence)
        counts = (
            read_clicks(table, self.counts, self.options, evidence) if self.counts else np.ones(len(table))
        )
        hashes = {
            name: table.texts(name).hash().set(table.texts(name).is_null(), None)
            for name in (*self.keys, self.item)
        }
        return pl.DataFrame({**hashes, _COUNT: counts.astype(np.float64)}).filter(pl.col(_COUNT) > 0)

    def knowing(self, first_rows: object) -> Self:
        return self

    def revised(self, head: Table, total: Evidence) -> Self:
        if events := self.events.unexplained(total):
            raise InputError(
                f"{events.described(self.source)} Every row would count as a click. Keep the clicks with "
                f"{where.hint(self.options, events.column, events.test)}. If every row is one, give "
                f"{self.columns.hint('click', 'none')}."
            )
        return super().revised(head, total)


ClickTable = ReadTable[ClickSchema, list[pl.DataFrame]]


def read_click_table(source: Input, options: TableOptions) -> ClickTable:
    return read_in_chunks(source, options, "clicks", ClickSchema.detect, list[pl.DataFrame])


def event_columns(columns: Columns, by_values: bool = False) -> list[str]:
    """The unused columns that may say what kind of event each row is, unless `--where` has tested one.

    Where no clash within a list would show such rows, a column is also judged `by_values` such as `click`.
    """
    table = columns.table

    def has_clicks(name: str) -> bool:
        values = table.texts(name).unique() if by_values and not table.cells[name].dtype.is_numeric() else ()
        return len(values) <= MOST_VALUES and any(fit(value or "", "click") for value in values)

    if any(map(names_events, table.tested)):
        return []
    return [name for name in columns.free if names_events(name) or has_clicks(name)]


@dataclass(frozen=True, eq=False)
class ClickJoin:
    """The distinct `keys` of the clicks, rising, with the `counts` of each. `columns` are the log's for a key."""

    name: str
    columns: Sequence[str]
    keys: NDArray[np.uint64]
    counts: Floats
    n_clicks: float

    @classmethod
    def of(cls, clicks: ClickTable, log: Columns) -> Self:
        """A column of the clicks goes with the log's of the same name, or else of the same role."""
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
        every = pl.concat(clicks.stored)
        rows = every.filter(
            pl.any_horizontal(pl.col(list(pairs)).is_not_null()), pl.col(schema.item).is_not_null()
        )
        pairs[schema.item] = next(column for column, role in log.roles.items() if role == "item")
        empty = pl.Series([None], dtype=pl.String).hash()[0]
        keys, places = np.unique(
            combined(*(rows[n].fill_null(empty).to_numpy() for n in pairs)), return_inverse=True
        )
        counts = np.bincount(places, rows[_COUNT].to_numpy(), len(keys)).astype(np.float64)
        return cls(clicks.name, list(pairs.values()), keys, counts, float(every[_COUNT].sum()))

    def places(self, table: Table, lists: NDArray[np.uint64], is_shown: Bools, evidence: Evidence) -> Ints:
        """Each row's place among the keys, or -1. `lists` has a hash of each row's list."""
        keys = combined(*(Ids.read(table, name).hashes() for name in self.columns))
        places = np.searchsorted(self.keys, keys).astype(np.int32)
        is_clicked = is_shown & (np.append(self.keys, np.uint64(0))[places] == keys)
        evidence.keep("clicked", pl.DataFrame({"place": places[is_clicked], "list": lists[is_clicked]}))
        return np.where(is_clicked, places, -1)

    def shares(self, total: Evidence) -> NDArray[np.float32]:
        """The clicks of one impression, by its place. Impressions with the same key share its clicks evenly."""
        n_shown = np.bincount(total.rows("clicked")["place"].to_numpy(), minlength=len(self.keys))
        return np.append(self.counts / np.maximum(n_shown, 1), 0).astype(np.float32)

    def notes(self, log: Table, total: Evidence, is_baseline: bool) -> list[str]:
        """The clicks that match no impression. It is an error if none match, except in a baseline."""
        n_matched = self.counts[total.rows("clicked")["place"].unique().to_numpy()].sum()
        if self.n_clicks and not (n_matched or is_baseline):
            raise InputError(
                f"No click of {self.name} matches an impression of {log.name} by {sample(self.columns)}. Write the "
                f"ids alike in both. To join by user and item, give {option('column', 'clicks.request=none')}."
            )
        missed = round(self.n_clicks - n_matched)
        note = f"Left out {count(missed, 'click')} of {self.name} without an impression in {log.name}."
        return [note] if missed and not is_baseline else []
