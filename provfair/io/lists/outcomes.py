"""What came of each impression: its clicks and revenue, from the log's own columns or from a table of
clicks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import count, sample
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.ranked import Ranked
from provfair.io.blocks import PairSchema, reshaped_columns, rule_out_false_ids
from provfair.io.ids import Ids, combined
from provfair.io.layout import Layout
from provfair.io.lists.columns import event_categories
from provfair.io.tables.cells import read_numbers
from provfair.io.tables.columns import Categories, Columns, by_position, is_property
from provfair.io.tables.names import Role, find_column, names_events, names_request
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import ReadTable
from provfair.io.tables.table import Evidence, Table

_LARGEST = 2.0**63
_RULES: dict[Role, str] = {
    "click": "Clicks are a count, or true and false.",
    "revenue": "Revenue is a number from 0 up, without a currency. Take a refund off its sale.",
    "price": "A price is a number from 0 up, without a currency.",
    "changed": "A slot has changed or not: 1 and 0, or true and false.",
}
_FLAGS = ["0", "1", "true", "false", "True", "False"]
_COUNT, _EARNED = "\0clicks", "\0revenue"


def _read(table: Table, role: Role, column: str, options: TableOptions, evidence: Evidence) -> NDArray[Any]:
    """An empty cell counts as 0. An empty price stays NaN, since it matters only if the row was clicked."""
    rule = f"{_RULES[role]} To ignore the column, give {option('column', role + '=none')}."
    is_money = role in ("revenue", "price")
    values = read_numbers(table, column, options.decimal, rule, evidence, counts=not is_money).to_numpy()
    table.refuse((values < 0) | (values > (1 if role == "changed" else _LARGEST)), column, rule)
    return values if role == "price" else np.nan_to_num(values.astype(np.float64 if is_money else np.float32))


def _money(columns: Columns) -> dict[Role, str]:
    """The column of revenue or of prices, if there is one. A film's box office is neither."""
    if columns.chosen("price"):
        if columns.chosen("revenue"):
            raise OptionError(f"{option('column')} names both a revenue and a price. Keep one of them.")
        return {"price": columns.required("price")}
    cells, items = columns.table.cells, columns.candidates("item")
    found = columns.candidates("revenue")
    if len(found) != 1 or (columns.chosen("revenue") is None and is_property(cells, found[0], *items)):
        return {}
    return {"revenue": columns.assign(found[0], "revenue")}


def _at_price(prices: Floats, sales: Floats, table: str) -> Floats:
    if n_unpriced := int(np.count_nonzero(np.isnan(prices) & (sales > 0))):
        raise InputError(
            f"{table} has no price for {count(n_unpriced, 'row')} with a click. Fill it in, with 0 for what "
            "earned nothing."
        )
    return np.nan_to_num(prices) * sales


@dataclass(frozen=True)
class Outcomes:
    """A log's own `columns` by role. One that was not `chosen`, and holds something else, is passed over."""

    columns: Mapping[Role, str] = field(default_factory=dict)
    chosen: Collection[Role] = ()

    @classmethod
    def of(cls, columns: Columns, clicked: str | None, clicks: "ClickSchema | None") -> Self:
        """`clicked` is the column that the layout has made the clicks. A table of `clicks` comes first."""
        found: dict[Role, str] = {}
        in_log = [clicked] if clicked and columns.chosen("click") is None else columns.candidates("click")
        candidates: dict[Role, list[str]] = {"click": in_log, "changed": columns.candidates("changed")}
        for role, names in candidates.items():
            found |= {role: columns.assign(names[0], role)} if len(names) == 1 else {}
        found |= {} if clicks and clicks.money else _money(columns)
        if "price" in found and not (clicks or "click" in found):
            raise InputError(
                f"A price is earned by a click, and {columns.table.name} has no clicks. Name their column "
                f"with {option('column', 'click=NAME')}, or their table with {option('clicks', 'FILE')}."
            )
        return cls(found, [role for role in found if columns.chosen(role)])

    def values(self, table: Table, options: TableOptions, evidence: Evidence) -> dict[str, NDArray[Any]]:
        """By the names that they are stored under. Prices stand in for revenue until the clicks are known."""
        values: dict[str, NDArray[Any]] = {}
        for role, name in self.columns.items():
            try:
                read = _read(table, role, name, options, evidence if role in self.chosen else Evidence())
            except InputError:
                if role in self.chosen:
                    raise
                read, evidence.sums["unread", role] = np.zeros(len(table), np.float32), 1
            values["revenue" if role == "price" else role] = read
        if "click" in values:
            evidence.sums["clicks"] += int(np.ceil(values["click"]).sum(dtype=np.float64))
        return values

    def _has(self, role: Role, total: Evidence) -> bool:
        """A column that sums to more than the impressions holds something other than their clicks."""
        too_many = role == "click" and total.sums["clicks"] > total.sums["impressions"]
        is_read = not (total.sums["unread", role] or too_many)
        return role in self.columns and (role in self.chosen or is_read)

    def notes(self, table: Table, total: Evidence) -> Iterator[str]:
        for role, name in self.columns.items():
            if role == "click" and not self._has(role, total):
                yield f"{table.name}: {table.called(name)} was not used: it is not each row's clicks."
            elif not self._has(role, total):
                why = f"{option('column', f'{role}={name}')} shows why"
                yield f"{table.name}: {table.called(name)} was not used. {_RULES[role]} {why}."

    def finished(self, lists: Ranked, total: Evidence, joined: Mapping[str, Floats], table: str) -> Ranked:
        """With a table of clicks, each slot's `clicks` are until now its place in the `joined` columns."""
        columns = {
            "clicks": lists.clicks if self._has("click", total) else None,
            "revenue": lists.revenue if self._has("revenue", total) else None,
            "changed": lists.changed if self._has("changed", total) else None,
        }
        for name, shares in joined.items():
            columns[name] = shares[:0] if lists.clicks is None else shares.take(lists.clicks.astype(np.intp))
        if "price" in self.columns and lists.revenue is not None and columns["clicks"] is not None:
            sales = np.minimum(columns["clicks"], 1 if lists.weights is None else lists.weights)
            columns["revenue"] = _at_price(lists.revenue, sales, table)
        return replace(
            lists, clicks=columns["clicks"], revenue=columns["revenue"], changed=columns["changed"]
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ClickSchema(PairSchema):
    """`keys` are the columns of the request and the user. Without `counts`, each row is one click."""

    keys: Sequence[str]
    counts: str | None
    money: Mapping[Role, str]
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
        table, money = columns.table, _money(columns)
        flags = [name for name in columns.free if not counts and table.texts(name).is_in(_FLAGS).all()]
        events = event_categories(
            columns, by_values=True, flags=[name for name in flags if not names_events(name)]
        )
        return cls(
            columns.without_rows(),
            layout=layout,
            item=item,
            keys=keys,
            counts=counts,
            money=money,
            events=events,
        )

    def parse(self, chunk: Table, evidence: Evidence) -> pl.DataFrame:
        """The hash of each id, the number of clicks, and what they earned."""
        self.events.gather(table := self.rows_of(chunk, evidence), evidence)
        counts = np.ones(len(table))
        earned: Floats = np.zeros(len(table))
        if self.counts:
            counts = _read(table, "click", self.counts, self.options, evidence).astype(np.float64)
        for role, name in self.money.items():
            earned = _read(table, role, name, self.options, evidence)
            earned = _at_price(earned, counts, table.name) if role == "price" else earned
        hashes = {name: Ids.read(table, name).hashes() for name in (*self.keys, self.item)}
        return pl.DataFrame({**hashes, _COUNT: counts, _EARNED: earned}).filter(counts + earned > 0)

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
    """The clicks' sorted distinct `keys`, with their `counts` and any `revenue`. A key is a hash of the log's
    `columns`."""

    name: str
    columns: Sequence[str]
    keys: NDArray[np.uint64]
    counts: Floats
    revenue: Floats | None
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
        counts, earned = (
            np.bincount(places, rows[name].to_numpy(), len(keys)).astype(np.float64)
            for name in (_COUNT, _EARNED)
        )
        sizes = float(every[_COUNT].sum()), len(every)
        return cls(clicks.name, list(pairs.values()), keys, counts, earned if schema.money else None, *sizes)

    def places(self, table: Table, lists: NDArray[np.uint64], is_shown: Bools, evidence: Evidence) -> Ints:
        """Each row's place among the keys, or -1. `lists` has a hash of each row's list."""
        keys = combined(*(Ids.read(table, name).hashes() for name in self.columns))
        places = np.searchsorted(self.keys, keys).astype(np.int32)
        is_clicked = is_shown & (np.append(self.keys, np.uint64(0))[places] == keys)
        evidence.keep("clicked", pl.DataFrame({"place": places[is_clicked], "list": lists[is_clicked]}))
        return np.where(is_clicked, places, -1)

    def shares(self, total: Evidence) -> dict[str, Floats]:
        """Each key's clicks and any revenue per impression. Impressions with the same key share them
        evenly."""
        n_shown = np.bincount(total.rows("clicked")["place"].to_numpy(), minlength=len(self.keys))
        totals = {"clicks": self.counts} | ({} if self.revenue is None else {"revenue": self.revenue})
        return {name: np.append(values / np.maximum(n_shown, 1), 0) for name, values in totals.items()}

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
