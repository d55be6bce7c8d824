"""The layouts that only the content of a table shows: a column for each position of a list, and TREC."""

from collections.abc import Sequence

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.io.tables.names import best_fits, fit, has_role, words_of
from provfair.io.tables.numbers import are_fractions, are_numbers, loose_numbers
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_times

_HIGHEST_RATING = 10
_ROWS_TO_BE_SURE = 10
_LONG_COLUMNS = 4
"""A table without a header has at most a user, an item, a rating and a time."""


def item_columns(
    table: Table, user: str, others: list[str], series: dict[str, list[str]], is_asked: bool
) -> list[str]:
    """The columns that each hold one position of a list, if the table is wide. `series` are numbered ones."""
    if len(others) < 2:
        return []
    stem = max(series, key=lambda stem: fit(stem, "item"), default="")
    numbered = series[stem] if fit(stem, "item") else None
    rest = [name for name in others if name not in (numbered or ())]
    has_item = any(fit(name, "item") > 1 for name in rest) and len(best_fits(rest, "item")) == 1
    if has_item or (numbered and table.cells[numbered[0]].equals(table.cells[numbered[1]])):
        return []
    possible = numbered or [name for name in others if fit(name, "item") or not has_role(name)]
    if not numbered and table.headed:
        possible = max(series.values(), key=len, default=possible)
    if not numbered and not _hold_items(table, possible, is_asked):
        return []
    has_row_per_user = table.cells[user].n_unique() > 0.9 * len(table)
    if numbered and has_row_per_user:
        return numbered
    if not (numbered or has_row_per_user or (is_asked and len(table.columns) > _LONG_COLUMNS)):
        return []
    if is_asked:
        return possible
    if len(table) == 1 and len(table.columns) <= _LONG_COLUMNS:
        return []
    where = sample(possible, 3) if table.headed else f"columns 2 to {len(table.numbered)}"
    raise InputError(
        f"{table.name} seems to hold all of a user's items in one row, in {where}. If it does, give "
        f"{option('layout', 'wide')}. If each row is one user and one item, give {option('layout', 'long')}."
    )


def _hold_items(table: Table, names: list[str], is_asked: bool) -> bool:
    """Whether the later columns are like the first, rather than its rating, score, rank or time."""
    names = [name for name in names if not table.cells[name].is_null().all()]
    if len(names) < 2:
        return False
    first, second = names[:2]
    for name in names[1:_LONG_COLUMNS]:
        if are_fractions(table, name) or any(
            test(table, name) != test(table, first) for test in (are_numbers, are_times)
        ):
            return False
    if not are_numbers(table, first):
        digits = (table.texts(name).head(100).str.contains(r"\d").any() for name in (first, second))
        return len(set(digits)) == 1
    ids, numbers = (loose_numbers(table.cells[name]) for name in (first, second))
    if len(table) > 1 and numbers.n_unique() == 1 and (numbers <= 1).all():
        return False
    are_ratings = (numbers <= _HIGHEST_RATING).all() and 2 * (ids > _HIGHEST_RATING).sum() > len(ids)
    return not are_ratings or (is_asked and len(table) < _ROWS_TO_BE_SURE)


def numbered_columns(names: Sequence[str]) -> dict[str, list[str]]:
    """Columns that count up under one name, by that name and in the order of their numbers.

    >>> numbered_columns(["book_2", "book_1", "isbn_10", "isbn_13", "item", "item.1"])
    {'book': ['book_1', 'book_2'], 'item': ['item', 'item.1']}
    """
    series: dict[str, list[tuple[int, str]]] = {}
    for name in names:
        words = [word for word in words_of(name) if word != "duplicated"]  # as Polars marks a repeated name
        numbers = [int(word) for word in words if word.isdecimal()]
        stem = " ".join(word for word in words if not word.isdecimal())
        series.setdefault(stem, []).append((numbers[-1] if numbers else -1, name))
    found = {}
    for stem, members in series.items():
        members.sort(key=lambda member: member[0])
        numbers = [number for number, _ in members if number >= 0]
        start = min(numbers, default=0)
        is_repeated = bool(numbers) or all(" (" in name for _, name in members[1:])
        if (
            len(members) > 1
            and is_repeated
            and start <= 2
            and numbers == [*range(start, start + len(numbers))]
        ):
            found[stem] = [name for _, name in members]
    return found


def is_trec_run(table: Table) -> bool:
    """`query Q0 document rank score tag`, where the second column may hold any one value."""
    if len(table.numbered) < 6:
        return False
    second, has_numbers = table.texts("2"), are_numbers(table, "4") and are_numbers(table, "5")
    is_constant = (second == "0").all() or (len(table) > 1 and second.n_unique() == 1 and has_numbers)
    # Only `Q0` is sure enough to allow further columns, which trec_eval ignores.
    return second.is_in(["Q0", "q0"]).all() or (is_constant and len(table.numbered) == 6)


def are_qrels(table: Table, beside_run: bool) -> bool:
    """`query iteration document relevance`, which must not pass for `user item rating time`."""
    if len(table.numbered) != 4 or not _are_grades(table, "4"):
        return False
    second = table.texts("2")
    if second.is_in(["0", "Q0"]).all() or (beside_run and table.separator in (" ", "\t")):
        return True
    return are_numbers(table, "2") and not _are_grades(table, "3") and _are_grades(table, "2")


def _are_grades(table: Table, column: str) -> bool:
    return are_numbers(table, column) and (loose_numbers(table.cells[column]).abs() <= _HIGHEST_RATING).all()
