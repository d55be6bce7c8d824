"""What the schemas of lists, interactions and clicks share: a layout, and a user and an item that are ids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.io.blocks import EncodedRows
from provfair.io.ids import Ids, KnownIds
from provfair.io.layout import Layout
from provfair.io.tables.cells import (
    are_clock_times,
    are_days,
    are_fractions,
    are_numbers,
    are_times,
    loose_numbers,
)
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import Role, name_key, name_match, words_of
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import Schema
from provfair.io.tables.table import Evidence, NoRowsError, Table
from provfair.io.tables.where import filtered

_ROLES: tuple[Role, Role] = ("user", "item")
_ROWS_SAMPLED = 10_000
_LISTS_SAMPLED = 2_000
_MOST_EVENT_TYPES = 20
_HIGHEST_RATING = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class PairSchema(Schema):
    """The schema of a table that has a row for each user and item, once its layout is reshaped.

    Attributes:
        empty: the columns that were passed over for being empty in the head, each with its role.
        constant: the id columns that have one value in the head, each with the error if that stays so.
        known: the first chunk's items, among which are most of those in the others.
    """

    layout: Layout
    item: str
    empty: Mapping[str, Role] = field(default_factory=dict)
    constant: Mapping[str, str] = field(default_factory=dict)
    known: KnownIds | None = None

    def rows_of(self, chunk: Table, evidence: Evidence) -> Table:
        """A row for each user and item that passes `--where`."""
        table = filtered(self.layout.reshaped(chunk), self.options, evidence, is_final=True)
        evidence.sums["rows"] += len(table)
        for name, role in self.empty.items():
            problem = (
                f"Earlier rows have no {role}. Give all rows one, or give {self.columns.hint(role, 'none')}."
            )
            table.refuse(table.cells[name].is_not_null(), name, problem)
        for name in self.constant:
            evidence.keep(("ids", name), table.texts(name).unique().head(2).to_frame())
        return table

    def knowing(self, first_rows: object) -> Self:
        items = first_rows.labels["item"].distinct if isinstance(first_rows, EncodedRows) else pl.Series()
        return replace(self, known=KnownIds(items)) if len(items) else self

    def revised(self, head: Table, total: Evidence) -> Self:
        if not total.sums["rows"]:
            raise NoRowsError(
                f"{head.name} has no row with an item"
                + (f" that passes {option('where')}." if self.options.where else ".")
            )
        for name, problem in self.constant.items():
            if len(total.rows(("ids", name))) == 1:
                raise InputError(problem)
        return self


def reshaped_columns(head: Table, layout: Layout, options: TableOptions) -> Columns:
    """The head with a row for each user and item, before any column has a role."""
    is_long = not (layout.nested or layout.wide or layout.in_cells)
    table = layout.reshaped(head if is_long else head.head(_LISTS_SAMPLED))
    passed = filtered(table, options, Evidence(), is_final=True)
    table = passed if len(passed) else replace(table, conditions=passed.conditions)
    return Columns(table, layout.kind, options, ruled_out=set(layout.shadowed), is_reshaped=not is_long)


def time_and_clock(columns: Columns, usual: str | None) -> tuple[str | None, str | None]:
    """The column of times, and that of the time of day if the first has only dates."""
    table = columns.table
    named = [name for name in columns.free if name_match(name, "time") or name == usual]
    clocks = [name for name in named if are_clock_times(table, name)]
    if any(are_days(table, name) for name in named):
        columns.ruled_out.update(clocks)
    time = columns.optional("time", usual)
    has_clock = time is not None and len(clocks) == 1 and are_days(table, time)
    return time, columns.assign(clocks[0], "time of day") if has_clock else None


def rule_out_false_ids(columns: Columns, *usual: str | None) -> None:
    """Rule out columns that are named like ids but are not, such as `prob_item` and `is_sso_user`."""
    table = columns.table
    named = [name for name in columns.free if name in usual or any(name_match(name, role) for role in _ROLES)]
    columns.ruled_out |= {
        name for name in named if are_fractions(table, name) or words_of(name)[:1] in (["is"], ["has"])
    }
    # Amazon Personalize's RECOMMENDATION_ID names a response, unless it holds ids of the items beside it.
    items = columns.candidates("item")
    responses = {name for name in items if name_key(name) in ("recommendationid", "recid")}
    if responses and len(others := set(items) - responses) == 1:
        known = table.texts(others.pop()).implode()
        columns.ruled_out |= {name for name in responses if not table.texts(name).is_in(known).any()}


def required_ids(table: Table, column: str, role: str, known: KnownIds | None = None) -> Ids:
    ids = Ids.read(table, column, known)
    if ids.distinct.has_nulls():
        problem = f"Every row needs its {role}: fill it in, or remove the row."
        table.refuse(ids.where(ids.distinct.is_null()), column, problem)
    return ids


def constant_ids(columns: Columns, user: str, item: str) -> Iterator[tuple[str, str]]:
    """Each constant id column, with its error message, if an unused column is more likely the id."""
    table = columns.table
    for role, name, partner in zip(_ROLES, (user, item), (item, user), strict=True):
        if not columns.free or columns.chosen(role) is not None or not _is_constant(table, name):
            continue
        merges_rows = table.cells[partner].is_duplicated().any()
        likely = (c for c in columns.free if name_match(c, role) or (merges_rows and _may_be_ids(table, c)))
        if other := next(
            (c for c in likely if not (name_match(c, "request") or _is_constant(table, c))), None
        ):
            problem = f"{table.name}: {table.called(name)} has one value in every row, so the {role} may be "
            yield name, f"{problem}{table.called(other)}. Say which it is with {columns.hint(role, 'NAME')}."


def refuse_shifted_columns(columns: Columns) -> None:
    """Stop if the first three columns do not look like a user, an item and a rating.

    Without a header, `like,31,531` would be the user `like` who gave the item 31 a rating of 531.
    """
    table = columns.table
    if len(table.numbered) < 3 or any(columns.chosen(role) is not None for role in _ROLES):
        return
    rows = pl.DataFrame([table.texts(name).head(_ROWS_SAMPLED) for name in "123"])
    is_last_time = are_times(table, "3") and not any(are_times(table, name) for name in table.numbered[3:4])
    if is_last_time or not _may_be_ids(table, "3", times=True):
        return
    starts_with_dates = are_times(table, "1") and not are_numbers(table, "1")
    has_event_types = any(
        not rows[name].str.contains(r"\d").any()
        and rows[name].n_unique() <= min(_MOST_EVENT_TYPES, len(rows) / 2, rows["3"].n_unique() - 1)
        for name in "12"
    )
    if starts_with_dates or has_event_types or rows.n_unique() > 1.5 * rows.n_unique(["1", "2"]):
        raise InputError(
            f"{table.name}: columns 1 to 3 do not look like a user, an item and a rating. "
            f"{columns.listing()} Give the numbers of the columns with "
            f"{option('column', 'interactions.user=NUMBER')} and "
            f"{option('column', 'interactions.item=NUMBER')}."
        )


def _is_constant(table: Table, name: str) -> bool:
    cells = table.cells[name]
    return len(cells) > 1 and cells.head(100).n_unique() == 1 and cells.n_unique() == 1


def _may_be_ids(table: Table, name: str, times: bool = False) -> bool:
    """Whether a column could hold ids, and not ratings or scores. `times` allows timestamp-sized ones."""
    if are_fractions(table, name) or (not times and are_times(table, name)):
        return False
    numbers = table.cells[name].head(_ROWS_SAMPLED)
    return not (are_numbers(table, name) and (loose_numbers(numbers) <= _HIGHEST_RATING).all())
