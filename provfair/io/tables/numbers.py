"""Cells to numbers, with a decimal point or a decimal comma."""

import polars as pl

from provfair.core.spelling import option
from provfair.data.arrays import Floats
from provfair.io.tables.table import Table

_GROUP_MARKS = {".": ", '\u2019", ",": ". '\u2019"}
_COULD_BE_THOUSANDS = r"^(0|-?[1-9]\d{0,2}(\.\d{3})?)$"
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def read_numbers(
    table: Table, column: str, decimal: str | None, remedy: str, counts: bool = False
) -> pl.Series:
    """A column as float64, with null for an empty cell. `nan` and `inf` are for the caller to judge.

    `counts` are seldom fractions, so `1.250` is in doubt even where every cell has a point.
    """
    cells = table.cells[column]
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    texts = table.texts(column)
    plain = texts.cast(pl.Float64, strict=False)
    if decimal != "," and plain.null_count() == texts.null_count():
        if decimal is None and table.separator == ";" and _may_hold_thousands(texts, counts):
            _refuse_ambiguous(table, column, texts.str.contains(".", literal=True))
        return plain

    texts = texts.str.normalize("NFKC").str.replace("−", "-").str.to_lowercase().replace(TRUTHS)
    attempts = [_with_mark(texts, mark) for mark in decimal or ".,"]
    best = min(attempts, key=pl.Series.null_count)
    table.refuse(best.is_null() & texts.is_not_null(), column, f"That is not a number. {remedy}")
    if attempts[0].null_count() == attempts[-1].null_count():
        if table.separator == ";":
            return attempts[-1]
        _refuse_ambiguous(table, column, attempts[0] != attempts[-1])
    return best


def decimal_mark(table: Table, column: str, numbers: pl.Series | Floats) -> str:
    """The mark with which `read_numbers` made these numbers of a column."""
    if (cells := table.cells[column]).dtype != pl.String or not cells.str.contains(",", literal=True).any():
        return "."
    as_thousands = cells.str.replace_all(",", "", literal=True).cast(pl.Float64, strict=False)
    return "," if (as_thousands != pl.Series(numbers)).any() else "."


def are_numbers(table: Table, column: str) -> bool:
    """Whether most of the first cells look like numbers. Reading the column refuses the others."""
    cells = table.cells[column].drop_nulls().head(100)
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    return 2 * cells.str.contains(r"(?i)^[-+−]?([\d.,]+(e[-+]?\d+)?|inf|nan)$").sum() >= max(len(cells), 1)


def are_fractions(table: Table, column: str) -> bool:
    """Whether most of the first cells are small numbers with decimals, unlike the id 2101.00123."""
    numbers = (
        loose_numbers(table.cells[column].drop_nulls().head(100)) if are_numbers(table, column) else None
    )
    return numbers is not None and 2 * ((numbers % 1 > 0) & (numbers.abs() < 100)).sum() > len(numbers)


def loose_numbers(cells: pl.Series) -> pl.Series:
    """Cells as float64, or null. It is for judging what a column holds, so nothing is refused."""
    plain = cells.str.replace(",", ".", literal=True) if cells.dtype == pl.String else cells
    return plain.cast(pl.Float64, strict=False)


def _with_mark(texts: pl.Series, mark: str) -> pl.Series:
    """Null where a cell is no number with this decimal mark."""
    groups = f"[{_GROUP_MARKS[mark]}]"
    number = rf"^[-+]?(([1-9]\d{{0,2}}({groups}\d{{3}})+|\d*)([{mark}]\d*)?(e[-+]?\d+)? ?%?|inf(inity)?|nan)$"
    digits = texts.str.replace_all(f"{groups}|%", "").str.replace(",", ".", literal=True)
    value = pl.lit(digits).cast(pl.Float64, strict=False)
    value = pl.when(texts.str.ends_with("%")).then(value / 100).otherwise(value)
    return pl.select(pl.when(texts.str.contains(number)).then(value)).to_series()


def _may_hold_thousands(texts: pl.Series, counts: bool) -> bool:
    """As in 950, 1.200 and 13.075, from a spreadsheet that writes semicolons."""
    pointed = texts.str.contains(".", literal=True)
    return pointed.any() and (counts or not pointed.all()) and texts.str.contains(_COULD_BE_THOUSANDS).all()


def _refuse_ambiguous(table: Table, column: str, unclear: pl.Series) -> None:
    table.refuse(
        unclear,
        column,
        f"Its mark may set off decimals or thousands. Give {option('decimal')} . or {option('decimal')} , "
        "to say.",
    )
