"""Whether the columns that were taken for the user and the item hold ids."""

import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.io.ids.codes import Ids, KnownIds
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import Role, fit, name_key
from provfair.io.tables.numbers import are_fractions, are_numbers, loose_numbers
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_times

_ROLES: tuple[Role, Role] = ("user", "item")
_ROWS_SAMPLED = 10_000
_MOST_EVENT_TYPES = 20
_HIGHEST_RATING = 10


def id_columns(columns: Columns, usual_user: str | None, usual_item: str | None) -> tuple[str, str]:
    """The user's column and the item's."""
    rule_out_false_ids(columns, usual_user, usual_item)
    return columns.required("user", usual_user), columns.required("item", usual_item)


def rule_out_false_ids(columns: Columns, *usual: str | None) -> None:
    """A `prob_item` full of fractions is neither the user nor the item."""
    table = columns.table
    named = [name for name in columns.free if name in usual or any(fit(name, role) for role in _ROLES)]
    columns.ruled_out |= {name for name in named if are_fractions(table, name)}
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


def refuse_constant_ids(columns: Columns, user: str, item: str) -> None:
    """One user or one item can be right, but not when an unused column is the likelier id."""
    table = columns.table
    for role, name, partner in zip(_ROLES, (user, item), (item, user), strict=True):
        if not columns.free or columns.chosen(role) is not None or not _is_constant(table, name):
            continue
        merges_rows = table.cells[partner].is_duplicated().any()
        for other in columns.free:
            fits = fit(other, role) or (merges_rows and _may_be_ids(table, other))
            if fits and not (fit(other, "request") or _is_constant(table, other)):
                raise InputError(
                    f"{table.name}: {table.called(name)} has one value in every row, so the {role} may be "
                    f"{table.called(other)}. Say which it is with {option('column', role + '=NAME')}."
                )


def refuse_shifted_columns(columns: Columns) -> None:
    """Without a header, `like,31,531` would be the user `like` who gave the item 31 a rating of 531."""
    table = columns.table
    if table.headed or len(table.columns) < 3 or any(columns.chosen(role) is not None for role in _ROLES):
        return
    rows = pl.DataFrame([table.texts(name).head(_ROWS_SAMPLED) for name in "123"])
    is_last_time = are_times(table, "3") and not any(are_times(table, name) for name in table.columns[3:4])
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
    """Not ratings or scores, and unless `times` allows them, not numbers as large as times."""
    if are_fractions(table, name) or (not times and are_times(table, name)):
        return False
    numbers = table.cells[name].head(_ROWS_SAMPLED)
    return not (are_numbers(table, name) and (loose_numbers(numbers) <= _HIGHEST_RATING).all())
