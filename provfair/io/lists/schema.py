"""The schema of a table of lists: the role of each column, and its rows as checked numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError
from provfair.core.limits import MAX_RANK
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats
from provfair.data.log import LogOptions
from provfair.io.blocks import EncodedRows
from provfair.io.ids import Ids, combined
from provfair.io.layout import Layout, is_trec_run
from provfair.io.lists.clicks import ClickJoin, ClickTable, event_columns
from provfair.io.lists.columns import ExtraColumns, ListKeys, refuse_unclear_rows, row_ids
from provfair.io.lists.masks import extremes, mask_limit
from provfair.io.lists.order_columns import LIST, order_columns, rank_column, refuse_other_order
from provfair.io.pairs import (
    PairSchema,
    constant_ids,
    required_ids,
    reshaped_columns,
    rule_out_false_ids,
)
from provfair.io.tables import where
from provfair.io.tables.categories import Categories
from provfair.io.tables.cells import NO_VALUE, are_fractions, are_numbers, loose_numbers, read_numbers
from provfair.io.tables.columns import TableReport, by_position
from provfair.io.tables.names import Role, ends_like_id, fit, names_page, words_of
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import RECIPES, Evidence, Table

HASHED = "hashed:"
"""Starts the name of a column that does not make the lists. Its cells only tell rows apart."""
KEY, REQUEST, PERSON = "request key", "request", "person"
"""The stored names of a request id's hash, of the id itself, and of `ListKeys.person`."""

_PADDING_ITEM = "-1"
_LISTS_SAMPLED = 1_000
_RULES: dict[Role, str] = {
    "rank": (
        f"A rank is a whole number from 0 or 1, up to the limit of {MAX_RANK:.0e}. If higher is better, give "
        f"{option('column', 'score=NAME')}, and if lower is, {option('column', 'distance=NAME')}."
    ),
    "score": "A score is a finite number, or -inf for padding.",
    "distance": "A distance is a finite number, or inf for padding.",
    "weight": "A weight is the number of times that the row was shown.",
}


@dataclass(frozen=True)
class Purpose:
    """What the lists are wanted for. Without a `log`, they are to be re-ranked. See `RowsClashError`."""

    compare: str | None = None
    log: LogOptions | None = None
    clashed: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class ListSchema(PairSchema):
    """How to read lists, scores or a log.

    Attributes:
        numbers: the columns of the rank, the score or distance, and the weight, where there are such.
        mask_limit: scores up to this are padding.
        events: the unused columns that may show some rows not to be impressions.
        pages: the unused columns that may number the pages of a list.
        sampled: where the content has to show what orders the lists, the hashes of the first lists. Their
            rows are collected from the whole table, with the columns in `numeric`.
    """

    purpose: Purpose
    keys: ListKeys
    extras: ExtraColumns
    compare: str | None
    numbers: Mapping[Role, str]
    is_trec: bool
    mask_limit: float = -np.inf
    events: Categories = field(default_factory=Categories)
    pages: Sequence[str] = ()
    clicks: ClickJoin | None = None
    sampled: NDArray[np.uint64] | None = None
    numeric: Sequence[str] = ()

    @classmethod
    def detect(
        cls,
        head: Table,
        options: TableOptions,
        purpose: Purpose,
        clicks: ClickTable | None = None,
        whole_lists: pl.DataFrame | None = None,
    ) -> Self:
        """`whole_lists` are the sample that an earlier reading has collected."""
        is_trec = is_trec_run(head)
        layout = Layout("lists") if is_trec else Layout.of(head, "lists", options)
        table, log = (columns := reshaped_columns(head, layout, options)).table, purpose.log
        compare = purpose.compare and columns.assign(columns.named_by("compare", purpose.compare), "compare")
        usual = by_position(table, "user", *([None] if is_trec else []), "item")
        if clicks:
            columns.ruled_out |= {name for name in columns.free if fit(name, "click")}
        extras = ExtraColumns.of(columns, log, None if clicks else layout.clicked)
        rule_out_false_ids(columns, *usual.values())
        keys = ListKeys.of(columns, usual.get("user"), log is not None, purpose.clashed)
        item, weight = columns.required("item", usual.get("item")), columns.optional("weight")
        schema = cls(
            columns,
            layout=layout,
            item=item,
            purpose=purpose,
            keys=keys,
            extras=extras,
            compare=compare,
            numbers={},
            is_trec=is_trec,
            clicks=ClickJoin.of(clicks, columns) if clicks else None,
        )
        if is_trec:  # whose column of ranks means nothing
            found = {"rank": columns.optional("rank"), "score": columns.optional("score", "5")}
        elif keys.by_row:  # A score says nothing in a list of one.
            found = {"rank": rank_column(columns)}
            refuse_unclear_rows(columns, found["rank"], weight)
        else:
            schema, found = schema._with_order(whole_lists)
        numbers: dict[Any, str] = {role: name for role, name in {**found, "weight": weight}.items() if name}
        if {"rank", "score"} <= numbers.keys() and not table.cells[numbers["score"]].count():
            schema = replace(
                schema, empty={numbers.pop("score"): "score"}
            )  # as `export` writes unscored lists
        schema = replace(schema, numbers=numbers)._with_checks()
        scores = _scores(schema._read(table, Evidence(), ("score", "distance")))
        return replace(
            schema, columns=replace(columns, table=table.head(100)), mask_limit=mask_limit(extremes(scores))
        )

    def _with_order(self, whole_lists: pl.DataFrame | None) -> tuple[Self, dict[Any, str | None]]:
        """The columns that order the lists, and the schema that collects a sample if names cannot tell."""
        columns, table = self.columns, self.source
        numeric = [name for name in columns.free if are_numbers(table, name)]
        has_unclear = any(name in table.numbered and not are_fractions(table, name) for name in numeric)
        lists = whole_lists if whole_lists is not None else pl.DataFrame()
        if whole_lists is None and numeric and not table.headed:
            lists = self._sample(
                table, numeric, (table.texts(self.item) != _PADDING_ITEM).fill_null(False).to_numpy()
            )
        is_final = whole_lists is not None or not has_unclear
        found = order_columns(columns, lists, is_final)
        named = {role: name for role, name in found.items() if name}
        is_waived = not is_final or any(columns.chosen(role) == [] for role in ("rank", "score"))
        columns.refuse_left_over(
            [*columns.roles, *(numeric[:2] if is_waived else ())], "user, item, rank, score"
        )
        if whole_lists is not None:
            refuse_other_order(columns, whole_lists, named)
        is_plain = fit(named.get("score", "score"), "score") == 3 and "distance" not in named
        if not has_unclear and ("rank" in named or (is_plain and set(numeric).isdisjoint(columns.free))):
            return self, found
        first = pl.Series(self._list_hashes(table)).unique(maintain_order=True).head(_LISTS_SAMPLED)
        return replace(
            self, sampled=first.to_numpy(), numeric=list(dict.fromkeys([*numeric, *named.values()]))
        ), found

    def _with_checks(self) -> Self:
        """With the columns to watch throughout the table."""
        columns, keys, table, schema = self.columns, self.keys, self.source, self
        if keys.user and not (self.is_trec or keys.by_row or keys.request):
            schema = replace(schema, constant=dict(constant_ids(columns, keys.user, self.item)))
        if self.purpose.log is None:
            return schema
        pages = [name for name in columns.free if names_page(name) and are_numbers(table, name)]
        owners = [name for name, role in columns.roles.items() if role in ("user", "item")]
        events = [] if columns.chosen("click") is not None else event_columns(columns, keys.by_row)
        schema = replace(
            schema, events=Categories.of(table, events, owners), pages=pages if "rank" in self.numbers else ()
        )
        # The rows of other events often lack a position, and that must not be the fault that is named.
        schema.events.gather(table, evidence := Evidence())
        schema._refuse_events(evidence)
        return schema

    @property
    def order(self) -> list[str]:
        """What orders the lists, in words."""
        roles: list[str] = [role for role in ("rank", "score", "distance") if role in self.numbers]
        return [*roles, "descending id, as in trec_eval" if self.is_trec else "row"]

    @property
    def ranks_are_positions(self) -> bool:
        """Whether the ranks say where items were shown, gaps included."""
        return self.keys.has_requests or not {"position", "slot"}.isdisjoint(
            words_of(self.numbers.get("rank", ""))
        )

    @property
    def hashed(self) -> list[str]:
        """The columns that could show two rows to be of different lists."""
        timed = [name for name, role in self.columns.roles.items() if role == "time"]
        plain = (name for name in self.columns.free if not self.source.cells[name].dtype.is_nested())
        return [] if self.keys.by_row else [*plain, *timed]

    def split_by(self, column: str) -> str:
        """The choice of column with which each value of this one has its own lists.

        A time may be needed as the time, so an unused id that goes with it is offered in its place.
        """
        cells = self.source.cells
        for name in filter(ends_like_id, self.columns.free if fit(column, "time") else ()):
            if cells.n_unique([name, column]) == cells[name].n_unique() < len(cells):
                column = name
                break
        known = [name for name, role in self.columns.roles.items() if role == "request"]
        return quoted("request=" + "+".join([*known, column]), longest=None)

    def parse(self, chunk: Table, evidence: Evidence) -> EncodedRows | None:
        # Amazon Personalize answers a request that failed with an `error` and no items.
        if {"error", "recommendedItems"} <= set(chunk.columns) and len(
            errors := chunk.texts("error").drop_nulls()
        ):
            evidence.sums["errors"] += len(errors)
            evidence.firsts["error"] = errors[0]
        if not len(table := self.rows_of(chunk, evidence)):
            return None
        self.events.gather(table, evidence)
        users, people = self.keys.users(table, requests := self.keys.requests(table))
        items, numbers = (
            Ids.read(table, self.item, self.known),
            self._read(table, evidence, tuple(self.numbers)),
        )
        padding = self._padding(table, items, numbers, evidence)
        values = {str(role): self._checked(table, role, column, padding) for role, column in numbers.items()}
        if "distance" in values:
            values["score"] = 0 - values.pop("distance")
        if self.keys.by_row and "weight" in values:
            padding |= values["weight"] == 0
        evidence.sums["impressions"] += (
            int(np.ceil(values["weight"]).sum()) if "weight" in values else len(table)
        )
        if self.keys.has_requests and (user := self.keys.person or self.keys.user):
            evidence.sums["anonymous"] += table.cells[user].null_count()
        values |= self.extras.values(table, self.options, evidence)
        if self.extras.pinned:
            problem = "The row is pinned, and its score or item leaves it out. Give it an ordinary score, or unpin it."
            table.refuse(padding & (values["pinned"] >= 0), self.extras.pinned, problem)
        for name in self.hashed:
            values[HASHED + name] = table.cells[name].hash().to_numpy().astype(np.uint32)
        labels = {"item": items.only(~padding), **dict(self.extras.labels(table))}
        if people is not None:
            labels[PERSON] = people
        if requests is not None:
            values[KEY] = requests.hashes().view(np.int64)
            if not self.extras.log:
                labels[REQUEST] = requests
        if self.compare:
            labels["compare"] = required_ids(table, self.compare, "value to compare")
        if "rank" in values:
            self._watch_ranks(table, values["rank"], ~padding, labels.get("compare"), evidence)
        if self.clicks:
            values["click"] = self.clicks.places(
                table, self._list_hashes(table, users, requests), ~padding, evidence
            )
        if self.sampled is not None:
            is_sampled = pl.Series(self._list_hashes(table, users, requests)).is_in(
                pl.Series(self.sampled).implode()
            )
            parsed = table.cells.with_columns(
                pl.Series(self.numbers[role], numbers[role]) for role in numbers
            )
            evidence.keep(
                "lists",
                self._sample(replace(table, cells=parsed), self.numeric, is_sampled.to_numpy() & ~padding),
            )
        return EncodedRows(replace(table, cells=pl.DataFrame()), users, labels, values)

    def revised(self, head: Table, total: Evidence) -> Self:
        super().revised(head, total)
        self._refuse_events(total)
        self.extras.check(self.source, total)
        for name in self.pages:
            if len(total.rows(("top pages", name))) > 1:
                raise InputError(
                    f"{self.source.name}: the positions start again for each {self.source.called(name)}, so the top "
                    "of a later page would count as the top of its list. To measure first pages, keep them with "
                    f"{where.hint(self.options, name, '= ' + min(total.rows(('top pages', name))[name].fill_null('1'), key=lambda page: (len(page), page)))}. "
                    f"To count each page as a list of its own, give {option('column', self.split_by(name))}"
                    f". To number the positions across pages, reshape the table. {RECIPES}"
                )
        scores = extremes(total.rows("scores").to_series().to_numpy())
        if ((scores <= self.mask_limit) != (scores <= mask_limit(scores))).any():
            return replace(self, mask_limit=mask_limit(scores))
        if self.sampled is not None:
            other = self.detect(head, self.options, self.purpose, whole_lists=total.rows("lists"))
            if other.numbers != self.numbers:
                return replace(other, clicks=self.clicks)
        return self

    def report(self, total: Evidence, form: str) -> TableReport:
        table, sums, log = self.source, total.sums, self.purpose.log
        notes = list(self.extras.notes(table, total))
        if sums["errors"]:
            users = count(sums["errors"], "user")
            notes.append(f"{table.name} has an error for {users}, such as {quoted(total.firsts['error'])}.")
        if self.clicks and log:
            notes += self.clicks.notes(table, total, log.where_present)
        if anonymous := sums["anonymous"]:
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
        return self.columns.report(notes=notes, sums=sums, form=form)

    def _refuse_events(self, evidence: Evidence) -> None:
        if events := self.events.unexplained(evidence):
            name, test = events.column, events.test
            raise InputError(
                f"{events.described(self.source)} Every row would count as an impression. Keep the impressions "
                f"with {where.hint(self.options, name, test)}. To count the clicks too, add {option('clicks', 'FILE')}, "
                f"which may be this one, and {where.hint(self.options.named('clicks'), name, test)}. If every row "
                f"is an impression, give {self.columns.hint('click', self.extras.click or 'none')}."
            )

    def _read(self, table: Table, evidence: Evidence, roles: Sequence[Role]) -> dict[Role, NDArray[Any]]:
        """An empty cell is nan."""
        numbers = {}
        for role in (role for role in roles if role in self.numbers):
            cells, remedy = table.cells[self.numbers[role]], self._remedy(role)
            if cells.dtype == pl.String and self.options.missing_scores == "drop":
                cells = cells.str.replace(NO_VALUE, "nan")
            column = replace(table, cells=cells.to_frame())
            read = read_numbers(column, cells.name, self.options.decimal, remedy, evidence, role == "weight")
            is_exact = cells.dtype.is_float() or (role == "rank" and cells.dtype.is_integer())
            numbers[role] = (cells if is_exact else read).to_numpy()
        return numbers

    def _padding(
        self, table: Table, items: Ids, numbers: Mapping[Role, NDArray[Any]], evidence: Evidence
    ) -> Bools:
        no_item, padding = items.where(items.distinct.is_null()), items.where(items.distinct == _PADDING_ITEM)
        if no_item.any():
            # A row that is empty but for its user is an empty list.
            may_be_blank = bool(self.layout.nested or numbers) or len(table.columns) == 2
            filled = [~np.isnan(values) for role, values in numbers.items() if role != "weight"]
            padding |= no_item & may_be_blank & ~np.any(filled, axis=0)
        evidence.keep("scores", pl.DataFrame({"score": extremes(scores := _scores(numbers))}))
        if len(scores):
            padding |= scores <= np.float64(self.mask_limit)
        if len(scores) and self.options.missing_scores == "drop":
            evidence.sums["unscored"] += int((np.isnan(scores) & ~padding).sum())
            padding |= np.isnan(scores)
        table.refuse(no_item & ~padding, self.item, "Every row needs its item, or -1 for padding.")
        return padding

    def _checked(self, table: Table, role: Role, values: NDArray[Any], padding: Bools) -> NDArray[Any]:
        """Ranks come back in the smallest type that holds them."""
        column, values = self.numbers[role], np.where(padding, 1, values) if padding.any() else values
        if role != "rank":
            fits = np.isfinite(values) & (values >= 0) if role == "weight" else np.isfinite(values)
            table.refuse(~fits, column, self._remedy(role))
            return values
        if (fits := (values >= 0) & (values <= MAX_RANK)).all():
            whole = values.astype(np.min_scalar_type(-int(values.max(initial=0)) - 2))
            if (whole == values).all():
                return whole
        shown = where.hint(self.options, column, "IS NOT NULL")
        problem = f"If such rows were not shown in a list, leave them out with {shown}. Else fill them in."
        table.refuse(table.cells[column].is_null().to_numpy() & ~padding, column, problem)
        # pandas gives two tied rows the mean of their ranks, such as 1.5.
        values = np.where(fits, values, 0)
        table.refuse(
            ~fits | ((values % 1 != 0) & ((values % 1 != 0.5) | (values < 1))), column, self._remedy(role)
        )
        return values

    def _remedy(self, role: Role) -> str:
        remedy = f"{_RULES[role]} Fix the row, or leave it out with {option('where')}."
        if role in ("score", "distance"):
            remedy += f" {option('missing_scores', 'drop')} leaves out all rows without one."
        return f"{remedy} If the column is no {role}, give {self.columns.hint(role, 'none')}."

    def _watch_ranks(
        self, table: Table, ranks: Floats, is_shown: Bools, compared: Ids | None, evidence: Evidence
    ) -> None:
        """Each compared value counts its ranks from 0 if it has a 0. Without such a column, the value is empty."""
        for name in self.pages:
            evidence.keep(
                ("top pages", name), table.texts(name).filter(is_shown & (ranks <= 1)).unique().to_frame()
            )
        if (at_zero := (ranks < 1) & is_shown).any():
            for value in compared.take(at_zero).distinct if compared else [""]:
                rows = at_zero & compared.where(compared.distinct == value) if compared else at_zero
                evidence.witness(("from zero", value), table, rows, self.numbers["rank"], "")

    def _list_hashes(
        self, table: Table, users: Ids | None = None, requests: Ids | None = None
    ) -> NDArray[np.uint64]:
        """What tells the lists apart, in every chunk alike. The ids are read unless they are given."""
        if self.keys.by_row:
            return Ids.of(pl.select(row_ids(table)).to_series()).hashes()
        if users is None:
            users = self.keys.users(table, requests := self.keys.requests(table))[0]
        compared = Ids.read(table, self.compare) if self.compare else None
        return combined(*(ids.hashes() for ids in (users, requests, compared) if ids is not None))

    def _sample(self, table: Table, names: Sequence[str], rows: Bools) -> pl.DataFrame:
        table = table.filter(rows)
        ids = {LIST: self._list_hashes(table), self.item: table.texts(self.item)}
        return pl.DataFrame(ids | {name: loose_numbers(table.cells[name]) for name in names})


def _scores(numbers: Mapping[Role, NDArray[Any]]) -> Floats:
    """Higher is better. Empty if the table has neither scores nor distances."""
    return numbers["score"] if "score" in numbers else -numbers.get("distance", np.empty(0))
