"""One table of lists, or one part of it, to checked rows of user, item, score and rank."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from provfair.errors import InputError, OptionError
from provfair.io.list_numbers import refuse_rival_order, unnamed_numbers
from provfair.io.table_options import TableOptions
from provfair.io.tables.columns import Columns, Reading, by_position, find_column
from provfair.io.tables.frames import one_row_per_item
from provfair.io.tables.names import Role
from provfair.io.tables.numbers import are_numbers, read_numbers
from provfair.io.tables.table import Table
from provfair.text import count, quoted, sample, suggestion

_PADDING_ITEM = "-1"
_PADDING_SCORE = -3.4e38


@dataclass(frozen=True, eq=False)
class ListRows:
    """A row for each row of `table`, in its order. The table no longer has its ranks and scores.

    Attributes:
        rows: `user` and `item` as text, with a null item for padding; and where the table has them, `score`
            and `rank` as finite float64, and `compare` as text.
        other_columns: those of the table that have no role.
    """

    table: Table
    rows: pl.DataFrame
    other_columns: list[str]
    reading: Reading


def list_rows(table: Table, options: TableOptions, compare: str | None = None) -> ListRows:
    is_nested = any(dtype == pl.List for dtype in table.cells.dtypes)
    notes = _failed_requests(table)
    table = one_row_per_item(table)
    columns = Columns(table, "lists", options)
    named = {"compare": _compared_column(columns, compare)} if compare else {}
    usual = _usual_columns(table)
    named |= {role: columns.required(role, usual.get(role)) for role in ("user", "item")}
    users, items = table.texts(named["user"]), table.texts(named["item"])
    table.refuse(users.is_null(), named["user"], "Every row needs its user: fill it in, or remove the row.")
    padding = (items == _PADDING_ITEM).fill_null(False)

    if "rank" not in usual and not columns.followed:
        _refuse_wide(table, users)
    usual = usual if "rank" in usual else unnamed_numbers(columns, users, padding)
    numbers: dict[str, pl.Series] = {}
    for role in ("rank", "score"):
        column = columns.optional(role, usual.get(role))
        # Lists that were written without scores keep the column, empty.
        if column and not (numbers and table.cells[column].is_null().all()):
            named[role] = column
            numbers[role] = read_numbers(table, column, options.decimal, _remedy(role))
    if "score" in numbers:
        padding |= (numbers["score"] <= _PADDING_SCORE).fill_null(False)
    blank = items.is_null()
    for values in numbers.values():
        blank &= values.is_null()
    padding |= blank & (is_nested or bool(numbers) or len(table.columns) == 2)

    table.refuse(items.is_null() & ~padding, named["item"], "Every row needs its item, or -1 for padding.")
    for role, values in numbers.items():
        table.refuse(~(values.is_finite().fill_null(False) | padding), named[role], _remedy(role))
    rows = pl.DataFrame({"user": users, "item": items, **numbers})
    rows = rows.with_columns(pl.when(~padding).then("item"))
    if compare:
        rows = rows.with_columns(compare=table.texts(named["compare"]))
        table.refuse(rows["compare"].is_null(), named["compare"], "--compare needs a value in every row.")
    refuse_rival_order(columns, rows, named.get("score"))
    if not numbers and (unread := [column for column in columns.free if are_numbers(table, column)]):
        notes.append(
            f"The lists of {table.name} are in row order. If {sample(unread)} holds scores or ranks, "
            "give --column score=NAME or --column rank=NAME."
        )
    # Numbers as text take several times the memory.
    lighter = replace(table, cells=table.cells.drop(named[role] for role in numbers))
    return ListRows(lighter, rows, columns.free, columns.reading(notes=notes))


def _remedy(role: str) -> str:
    padding = ", or -inf for padding" if role == "score" else ""
    return f"A {role} is a finite number{padding}. Mend the row, or give --column {role}=none."


def _compared_column(columns: Columns, compare: str) -> str:
    table = columns.table
    if column := find_column(table, compare):
        return columns.assign(column, "compare")
    raise OptionError(
        f"--compare names {quoted(compare)}, which is no column of {table.name}."
        f"{suggestion(compare, table.columns)} {columns.listing()}"
    )


def _usual_columns(table: Table) -> Mapping[Role | None, str]:
    if not table.headed and len(table.columns) == 6 and table.texts("2").is_in(["Q0", "q0", "0"]).all():
        return by_position(table, "user", None, "item", "rank", "score")  # A TREC run
    return by_position(table, "user", "item")


def _refuse_wide(table: Table, users: pl.Series) -> None:
    """In `user,item,item,item` without a header, the second item would pass for a score."""
    if table.headed or len(table.columns) < 4 or len(table) < 2 or users.is_duplicated().any():
        return
    later = [table.texts(column) for column in ("3", "4")]
    if all(cells.n_unique() > 1 and not cells.str.contains(r"^-?\d*[.,]\d").any() for cells in later):
        raise InputError(
            f"{table.name} has one row for each user, which seems to hold a whole list. Give one row for "
            "each user and item. If the lists do have one item each, give --column item=2."
        )


def _failed_requests(table: Table) -> list[str]:
    """Amazon Personalize answers a request that failed with an `error` and no items."""
    if "error" not in table.columns or "recommendedItems" not in table.columns:
        return []
    errors = table.texts("error").drop_nulls()
    if errors.is_empty():
        return []
    return [f"{table.name} has an error for {count(len(errors), 'user')}, such as {quoted(errors[0])}."]
