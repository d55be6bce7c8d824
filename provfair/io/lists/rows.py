"""The columns of a table of lists, and its rows as checked numbers."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Floats
from provfair.data.log import LogOptions
from provfair.io.blocks.table import EncodedRows
from provfair.io.ids.codes import Ids, KnownIds
from provfair.io.layouts import trec
from provfair.io.layouts.id_columns import refuse_constant_ids, required_ids, rule_out_false_ids
from provfair.io.layouts.layout import Layout
from provfair.io.lists.extras import ExtraColumns
from provfair.io.lists.keys import ListKeys, refuse_unclear_rows
from provfair.io.lists.masks import extremes, mask_limit
from provfair.io.lists.numbers import checked, read_role
from provfair.io.lists.order_columns import order_columns, rank_column, refuse_other_order, sampled_lists
from provfair.io.tables.columns import Columns, TableReport, by_position
from provfair.io.tables.names import Role, ends_like_id, fit, words_of
from provfair.io.tables.numbers import are_numbers, decimal_mark
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

HASHED = "hashed:"
"""Starts the name of a column that does not make the lists. Its cells only tell rows apart."""
KEY, REQUEST, PERSON = "request key", "request", "person"
"""The stored names of a request id's hash, of the id itself, and of `ListKeys.person`."""

_PADDING_ITEM = "-1"


@dataclass(frozen=True)
class ListCounts:
    """What some rows held besides their lists.

    Attributes:
        unscored: the rows that were dropped for a missing score.
        from_zero: the compared values whose ranks start at 0. Without such a column, that is the empty text.
        errors: how many users Amazon Personalize answered with each error.
        scores: the `extremes` of the scores.
        sums: how many impressions, clicks, pins and anonymous rows there are.
    """

    rows: int
    unscored: int
    from_zero: frozenset[str]
    errors: Counter[str]
    scores: Floats
    sums: Counter[str]

    def __add__(self, other: "ListCounts") -> "ListCounts":
        rows, unscored = self.rows + other.rows, self.unscored + other.unscored
        zero, scores = self.from_zero | other.from_zero, extremes(np.append(self.scores, other.scores))
        return ListCounts(rows, unscored, zero, self.errors + other.errors, scores, self.sums + other.sums)


@dataclass(frozen=True, eq=False)
class ListColumns:
    """The role of each column, as the first chunk of a table shows it.

    Attributes:
        numbers: the columns of the rank, the score or distance, and the weight, where there are such.
        empty_scores: a column of scores with nothing in it, as lists that were written without scores have.
        mask_limit: scores up to this are padding.
        ranks_are_positions: whether the ranks say where items were shown, gaps included.
    """

    columns: Columns
    layout: Layout
    keys: ListKeys
    extras: ExtraColumns
    item: str
    compare: str | None
    numbers: Mapping[Role, str]
    is_trec: bool
    empty_scores: str | None = None
    mask_limit: float = -np.inf
    ranks_are_positions: bool = False

    @classmethod
    def of(
        cls,
        first: Table,
        options: TableOptions,
        compare: str | None = None,
        scores: Floats | None = None,
        log: LogOptions | None = None,
        by_row: bool = False,
    ) -> "ListColumns":
        """An earlier reading of the whole table may have found its `extremes` of `scores`, or `by_row`."""
        is_trec = trec.is_run(first)
        layout = Layout("lists") if is_trec else Layout.of(first, "lists", options)
        columns = Columns(table := layout.reshaped(first), "lists", options)
        compared = columns.assign(columns.named_by("compare", compare), "compare") if compare else None
        usual = by_position(table, "user", *([None] if is_trec else []), "item")
        extras = ExtraColumns.of(columns, log)
        rule_out_false_ids(columns, *usual.values())
        keys = ListKeys.of(columns, usual.get("user"), log is not None, by_row)
        item = columns.required("item", usual.get("item"))
        weight = columns.optional("weight")
        found: dict[Role, str | None]
        if is_trec:  # whose column of ranks means nothing
            found = {"rank": columns.optional("rank"), "score": columns.optional("score", "5")}
        elif keys.by_row or not keys.user:  # A score says nothing in a list of one.
            found = {"rank": rank_column(columns)}
            refuse_unclear_rows(columns, found["rank"], weight)
        else:
            found = order_columns(columns, keys.user, item)
        found["weight"] = weight
        numbers = {role: name for role, name in found.items() if name}
        is_empty = {"rank", "score"} <= numbers.keys() and table.cells[numbers["score"]].is_null().all()
        empty_scores = numbers.pop("score") if is_empty else None
        own = cls(columns, layout, keys, extras, item, compared, numbers, is_trec, empty_scores)
        if scores is None:
            scores = extremes(_scores(own._read(table)))
        own = replace(own, mask_limit=mask_limit(scores))

        if keys.user and not (is_trec or keys.by_row) and (columns.free or "rank" not in numbers):
            if not keys.request:
                refuse_constant_ids(columns, keys.user, item)
            if "rank" not in numbers:
                rows = own._encoded(table)[0]
                refuse_other_order(columns, sampled_lists(rows, rows.values.get(KEY)), numbers)
        named_so = not {"position", "slot"}.isdisjoint(words_of(numbers.get("rank", "")))
        are_positions = keys.has_requests or named_so
        return replace(
            own, columns=replace(columns, table=table.head(100)), ranks_are_positions=are_positions
        )

    @property
    def order(self) -> list[str]:
        """What orders the lists, in words."""
        roles: list[str] = [role for role in ("rank", "score", "distance") if role in self.numbers]
        return [*roles, "descending id, as in trec_eval" if self.is_trec else "row"]

    @property
    def hashed(self) -> list[str]:
        """The columns that could show two rows to be of different lists."""
        timed = [name for name, role in self.columns.roles.items() if role == "time"]
        return [] if self.keys.by_row else [*self.columns.free, *timed]

    def split_by(self, column: str) -> str:
        """The choice of column with which each value of this one has its own lists.

        A time may be needed as the time, so an unused id that goes with it is offered in its place.
        """
        cells = self.columns.table.cells
        for name in filter(ends_like_id, self.columns.free if fit(column, "time") else ()):
            if cells.n_unique([name, column]) == cells[name].n_unique() < len(cells):
                column = name
                break
        known = [name for name, role in self.columns.roles.items() if role == "request"]
        return quoted("request=" + "+".join([*known, column]))

    def misjudged_masks(self, counts: ListCounts) -> bool:
        """Whether the whole table shows other scores to be masks than its first chunk did."""
        return bool(
            ((counts.scores <= self.mask_limit) != (counts.scores <= mask_limit(counts.scores))).any()
        )

    def encode(self, chunk: Table, items: KnownIds | None = None) -> tuple[EncodedRows, ListCounts]:
        rows, counts = self._encoded(self.layout.reshaped(chunk), items)
        # Amazon Personalize answers a request that failed with an `error` and no items.
        if {"error", "recommendedItems"} <= set(chunk.columns):
            counts.errors.update(chunk.texts("error").drop_nulls())
        return rows, counts

    def report(self, counts: ListCounts, form: str) -> TableReport:
        """`counts` are those of the whole table."""
        table, notes = self.columns.table, []
        if errors := counts.errors:
            users = count(errors.total(), "user")
            notes.append(f"{table.name} has an error for {users}, such as {quoted(next(iter(errors)))}.")
        self.extras.refuse_idle_timezone(table, counts.sums)
        notes += self.extras.notes(table, counts.sums)
        if anonymous := counts.sums["anonymous"]:
            unit = "row" if self.keys.by_row else "request"
            notes.append(
                f"{table.name} names no user in {count(anonymous, 'row')}. Each such {unit} counts as one."
            )
        if self.keys.by_row:
            if "rank" not in self.numbers:
                notes.append(f"{table.name} has no positions, so every impression counts the same.")
        elif not self.numbers and (
            unread := [name for name in self.columns.free if are_numbers(table, name)]
        ):
            notes.append(
                f"The lists of {table.name} are in row order. If {sample(unread)} holds scores or ranks, "
                f"give {option('column', 'score=NAME')} or {option('column', 'rank=NAME')}."
            )
        return self.columns.report(notes=notes, rows=counts.rows, form=form)

    def _read(self, table: Table) -> dict[Role, NDArray[Any]]:
        return {
            role: read_role(table, name, role, self.columns.options) for role, name in self.numbers.items()
        }

    def _encoded(self, table: Table, known: KnownIds | None = None) -> tuple[EncodedRows, ListCounts]:
        users, people = self.keys.users(table, requests := self.keys.requests(table))
        items = Ids.read(table, self.item, known)
        numbers = self._read(table)
        if self.empty_scores:
            problem = (
                f"Earlier rows have no score. Give all rows one, or give {option('column', 'score=none')}."
            )
            table.refuse(table.cells[self.empty_scores].is_not_null(), self.empty_scores, problem)
        no_item = items.where(items.distinct.is_null())
        padding = items.where(items.distinct == _PADDING_ITEM)
        if no_item.any():
            # A row that is empty but for its user is an empty list.
            may_be_blank = bool(self.layout.nested or numbers) or len(table.columns) == 2
            filled = [~np.isnan(values) for role, values in numbers.items() if role != "weight"]
            padding |= no_item & may_be_blank & ~np.any(filled, axis=0)
        scores, unscored = _scores(numbers), 0
        if len(scores):
            padding |= scores <= np.float64(self.mask_limit)
        if len(scores) and self.columns.options.missing_scores == "drop":
            unscored = int((np.isnan(scores) & ~padding).sum())
            padding |= np.isnan(scores)
        table.refuse(no_item & ~padding, self.item, "Every row needs its item, or -1 for padding.")

        values = {
            str(role): checked(table, self.numbers[role], role, own, padding) for role, own in numbers.items()
        }
        if "distance" in values:
            values["score"] = 0 - values.pop("distance")
        if self.keys.by_row and "weight" in values:
            padding |= values["weight"] == 0
        sums = Counter(impressions=int(values["weight"].sum()) if "weight" in values else len(table))
        if self.keys.has_requests and (user := self.keys.person or self.keys.user):
            sums["anonymous"] = table.cells[user].null_count()
        values |= self.extras.values(table, self.columns.options, sums)
        if self.extras.pinned:
            problem = (
                "The row is pinned, and its score or item leaves it out. Give it an ordinary score, or "
                "unpin it."
            )
            table.refuse(padding & (values["pinned"] >= 0), self.extras.pinned, problem)
        for name in self.hashed:
            values[HASHED + name] = table.cells[name].hash().to_numpy().astype(np.uint32)
        labels = {"item": items.only(~padding), **dict(self.extras.labels(table))}
        if people is not None:
            labels[PERSON] = people
        if requests is not None:
            values[KEY] = requests.distinct.hash().to_numpy().view(np.int64).take(requests.codes)
            if not self.extras.log:
                labels[REQUEST] = requests
        if self.compare:
            labels["compare"] = required_ids(table, self.compare, "value to compare")
        from_zero: frozenset[str] = frozenset()
        if "rank" in values and (at_zero := (values["rank"] < 1) & ~padding).any():
            from_zero = frozenset(labels["compare"].take(at_zero).distinct if self.compare else [""])
        marks = {(name, decimal_mark(table, name, numbers[role])) for role, name in self.numbers.items()}
        rows = EncodedRows(replace(table, cells=pl.DataFrame()), users, labels, values, marks)
        return rows, ListCounts(len(table), unscored, from_zero, Counter(), extremes(scores), sums)


def _scores(numbers: Mapping[Role, NDArray[Any]]) -> Floats:
    """Higher is better. Empty if the table has neither scores nor distances."""
    return numbers["score"] if "score" in numbers else -numbers.get("distance", np.empty(0))
