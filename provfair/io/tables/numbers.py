"""Cells to numbers, with a decimal point or a decimal comma."""

import polars as pl

from provfair.core.spelling import option
from provfair.io.tables.evidence import Evidence
from provfair.io.tables.table import Table

NO_VALUE = r"(?i)^(na|n/a|#n/a|none|null|<na>|\\+n)$"
_GROUP_MARKS = {".": ", '\u2019", ",": ". '\u2019"}
_ONE_THOUSANDS_POINT = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_PLAIN = "plain"
_DOUBT = (
    f"Its mark may set off decimals or thousands. Give {option('decimal')} . or {option('decimal')} , to say."
)


def read_numbers(
    table: Table,
    column: str,
    decimal: str | None,
    remedy: str,
    evidence: Evidence | None = None,
    counts: bool = False,
) -> pl.Series:
    """A column as float64, with null for an empty cell. `nan` and `inf` are for the caller to judge.

    Without `evidence` to add to, these are all the rows of the table. `counts` are seldom fractions, so
    between semicolons `1.250` is in doubt even where every cell has a point.
    """
    cells, found, question = table.cells[column], evidence or Evidence(), (column, "numbers")
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        found.sums["read as", question, _PLAIN] += bool(
            table.separator
        )  # The parser may have made the numbers.
        return cells.cast(pl.Float64)
    texts = table.texts(column)
    plain = texts.cast(pl.Float64, strict=False)
    is_plain, has_semicolons = plain.null_count() == texts.null_count(), table.separator == ";"
    if is_plain and decimal != "," and (decimal or not (has_semicolons or question in table.readings)):
        found.sums["read as", question, _PLAIN] += 1
        return plain

    problem, has_point = f"That is not a number. {remedy}", texts.str.contains(".", literal=True)
    if is_plain and not decimal:  # This gives what the patterns below would, in a fraction of the time.
        thousands = pl.when(texts.str.contains(_ONE_THOUSANDS_POINT)).then((plain * 1_000).round())
        marked = {".": plain, ",": pl.select(pl.when(has_point).then(thousands).otherwise(plain)).to_series()}
    else:
        texts = texts.str.normalize("NFKC").str.replace("−", "-").str.to_lowercase().replace(_TRUTHS)
        marked = {mark: _with_mark(texts, mark) for mark in decimal or ".,"}
    if decimal:
        table.refuse(marked[decimal].is_null() & texts.is_not_null(), column, problem)
        return marked[decimal]
    if has_semicolons:  # A spreadsheet writes them where the comma is the decimal mark.
        plain = plain.set((~has_point | counts).fill_null(False), None)
        marked["."] = marked["."].set(texts.str.contains(r"^[^.,]*,[^.,]*$").fill_null(False), None)
    attempts = {_PLAIN: plain, **marked}
    reading = found.choose(table, question, attempts, problem, {(".", ","): _DOUBT})
    if evidence is None:
        found.settled()
    return attempts[reading]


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
