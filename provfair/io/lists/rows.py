"""One table of lists, or one part of it, to checked rows of user, item, score and rank."""

from dataclasses import dataclass, replace

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_RANK
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample, suggestion
from provfair.io.layouts import trec
from provfair.io.layouts.id_columns import id_columns, refuse_constant_ids
from provfair.io.layouts.wide import long_table
from provfair.io.lists.masks import masked
from provfair.io.lists.order_columns import order_columns, refuse_other_order, sampled_lists
from provfair.io.tables.columns import Columns, TableReport, by_position, find_column
from provfair.io.tables.names import Role, fit, words_of
from provfair.io.tables.numbers import are_numbers, read_numbers
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

_PADDING_ITEM = "-1"
_RULES: dict[Role, str] = {
    "rank": (
        f"A rank is a whole number from 0 or 1. If higher is better, give {option('column', 'score=NAME')}, "
        f"and if lower is, {option('column', 'distance=NAME')}."
    ),
    "score": "A score is a finite number, or -inf for padding.",
    "distance": "A distance is a finite number, or inf for padding.",
    "weight": "A weight is the number of times that the row was shown.",
}


@dataclass(frozen=True)
class Ranks:
    """What a table's ranks mean.

    Attributes:
        column: what messages call their column.
        are_positions: whether they are where items were shown, gaps included.
        are_chosen: whether `--column` named them, rather than the header.
        first: the rank of the top position, where the rows at hand may not show it.
    """

    column: str
    are_positions: bool
    are_chosen: bool
    first: int | None = None


@dataclass(frozen=True, eq=False)
class ListRows:
    """A row for each row of `table`, in its order. The table no longer has its columns of numbers.

    Attributes:
        rows: `user` and `item` as text, with a null item for padding; and where the table has them, `score`,
            `rank` and `weight` as finite float64, and `compare` as text. A distance is a negated score.
        other_columns: those of the table that have no role.
    """

    table: Table
    rows: pl.DataFrame
    other_columns: list[str]
    reading: TableReport
    ranks: Ranks | None = None
    is_trec: bool = False


def list_rows(table: Table, options: TableOptions, compare: str | None = None) -> ListRows:
    notes, is_trec = _failed_requests(table), trec.is_run(table)
    is_nested = pl.List in table.cells.dtypes
    table = trec.in_tie_order(table) if is_trec else long_table(table, "lists", options)
    columns = Columns(table, "lists", options)
    compared = _compared_column(columns, compare) if compare else None
    usual = by_position(table, "user", *([None] if is_trec else []), "item")
    user, item = id_columns(columns, usual.get("user"), usual.get("item"))
    users, items = table.texts(user), table.texts(item)
    table.refuse(users.is_null(), user, "Every row needs its user: fill it in, or remove the row.")
    padding = (items == _PADDING_ITEM).fill_null(False)

    named = _number_columns(columns, is_trec, users, padding | items.is_null())
    numbers = {
        role: read_numbers(table, name, options.decimal, _remedy(role)) for role, name in named.items()
    }
    blank = items.is_null() & (is_nested or bool(numbers) or len(table.columns) == 2)
    for role, values in numbers.items():
        if role in ("score", "distance"):
            padding |= masked(values if role == "score" else -values)
        if role != "weight":
            blank &= values.is_null()
    padding |= blank
    table.refuse(items.is_null() & ~padding, item, "Every row needs its item, or -1 for padding.")
    for role, values in numbers.items():
        table.refuse(~(_fit_role(values, role).fill_null(False) | padding), named[role], _remedy(role))
    if "distance" in numbers:
        numbers["score"] = 0 - numbers.pop("distance")

    rows = pl.DataFrame({"user": users, "item": items, **{str(role): n for role, n in numbers.items()}})
    rows = rows.with_columns(pl.when(~padding).then("item"))
    if compared:
        rows = rows.with_columns(compare=table.texts(compared))
        table.refuse(rows["compare"].is_null(), compared, f"{option('compare')} needs a value in every row.")
    has_requests = bool(fit(user, "request")) or _has_one_request_per_list(columns, rows)
    if not is_trec:
        refuse_constant_ids(columns, user, item)
        refuse_other_order(columns, rows, named)
    if not numbers and (unread := [column for column in columns.free if are_numbers(table, column)]):
        notes.append(
            f"The lists of {table.name} are in row order. If {sample(unread)} holds scores or ranks, "
            "give --column score=NAME or --column rank=NAME."
        )
    ranks = None
    if rank := named.get("rank"):
        are_positions = has_requests or not {"position", "slot"}.isdisjoint(words_of(rank))
        ranks = Ranks(table.called(rank), are_positions, columns.chosen("rank") is not None)
    # Numbers as text take several times the memory.
    lighter = replace(table, cells=table.cells.drop(named.values()))
    return ListRows(lighter, rows, columns.free, columns.reading(notes=notes), ranks, is_trec)


def _number_columns(columns: Columns, is_trec: bool, users: pl.Series, padding: pl.Series) -> dict[Role, str]:
    weight = columns.optional("weight")
    found: dict[Role, str | None] = {}
    if is_trec:  # whose rank column means nothing
        found |= {"rank": columns.optional("rank"), "score": columns.optional("score", "5")}
    else:
        found |= order_columns(columns, users, padding)
    named = {role: name for role, name in found.items() if name}
    # Lists that were written without scores keep the column, empty.
    if "rank" in named and "score" in named and columns.table.cells[named["score"]].is_null().all():
        del named["score"]
    return named | {"weight": weight} if weight else named


def _fit_role(values: pl.Series, role: Role) -> pl.Series:
    if role == "rank":
        # pandas gives two tied rows the mean of their ranks, such as 1.5.
        return values.is_between(0, MAX_RANK) & ((values % 1 == 0) | ((values % 1 == 0.5) & (values > 1)))
    return values.is_finite() & (values >= 0) if role == "weight" else values.is_finite()


def _remedy(role: Role) -> str:
    return f"{_RULES[role]} Fix the row, or give {option('column', role + '=none')} to leave the column out."


def _has_one_request_per_list(columns: Columns, rows: pl.DataFrame) -> bool:
    """Whether a column names requests. Several requests of one user must not be merged into one list."""
    table, requests = columns.table, columns.candidates("request")
    lists = sampled_lists(rows) if requests else rows
    for name in requests:
        asked = lists.select("user", request=table.cells[name].gather(lists["row"]))
        if asked.n_unique() > asked["user"].n_unique():
            raise InputError(
                f"{table.name}: a user has several values of {table.called(name)}. To measure each request "
                f"as a list, give {option('column', quoted('user=' + name))}. If all of a user's rows are "
                f"one list, give {option('column', 'request=none')}."
            )
        columns.assign(name, "request")
    return bool(requests)


def _compared_column(columns: Columns, compare: str) -> str:
    table = columns.table
    if column := find_column(table, compare):
        return columns.assign(column, "compare")
    raise OptionError(
        f"{option('compare')} names {quoted(compare)}, which is no column of "
        f"{table.name}.{suggestion(compare, table.columns)} {columns.listing()}"
    )


def _failed_requests(table: Table) -> list[str]:
    """Amazon Personalize answers a request that failed with an `error` and no items."""
    if "error" not in table.columns or "recommendedItems" not in table.columns:
        return []
    errors = table.texts("error").drop_nulls()
    if errors.is_empty():
        return []
    return [f"{table.name} has an error for {count(len(errors), 'user')}, such as {quoted(errors[0])}."]
