"""Cells to numbers that sort as their times do."""

import re
from dataclasses import replace

import polars as pl

from provfair.core.spelling import option
from provfair.io.tables.numbers import read_numbers
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

TIME_REMEDY = (
    f"Write times as epoch seconds or as 2024-12-31 23:59:00, or give {option('column', 'time=NAME')} (or "
    "none)."
)
_TIME = re.compile(
    r"(?P<date>.+?)"
    r"(?:(?P<gap>T|,? )\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d+)?)?(?P<half> ?[AaPp][Mm])?)?"
    r"(?:(?<=[\dMm])(?P<zone> ?(?:Z|UTC|GMT))|(?(gap)(?P<offset> ?[-+]\d\d(?::?\d\d)?)))?"
)
# How a date looks, and its format. {0} and {1} are the day and the month, in the order that is being tried.
_DATES = {
    r"\d{4}([-/.])\d\d?\1\d\d?": r"%Y\1%m\1%d",
    r"\d\d?([-/.])\d\d?\1\d{4}": r"{0}\1{1}\1%Y",
    r"\d\d?([-/.])\d\d?\1\d\d": r"{0}\1{1}\1%y",
    r"\d\d?(\.? |-)[A-Za-z]{3,9}([ -])\d{4}": r"%d\1%B\2%Y",
    r"\d\d?-[A-Za-z]{3}-\d\d": "%d-%b-%y",
    r"[A-Za-z]{3,9} \d\d?(,? )\d{4}": r"%B %d\1%Y",
}
_ORDERS = {"day-first": ("%d", "%m"), "month-first": ("%m", "%d")}
_FIRST_PLAUSIBLE_EPOCH = 10**8
_ROWS_SAMPLED = 10_000
# Go and Java write a zone's name after its offset: `+0100 CET`, `+01:00[Europe/Paris]`.
_ZONE_NAME = r"(:\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d:?\d\d))(?: [-+A-Za-z]\w*(?: m=\S+)?|\[.*\])$"


def read_times(table: Table, column: str, options: TableOptions) -> pl.Series:
    cells = table.cells[column]
    table.refuse(cells.is_null(), column, TIME_REMEDY)
    if cells.dtype.is_temporal() or cells.dtype.is_integer():
        return cells.to_physical()
    texts = _without_zone_names(table.texts(column))
    whole = texts.cast(pl.Int64, strict=False)
    if not whole.has_nulls():
        return whole
    if not are_written_dates(table, column):
        numbers = read_numbers(table, column, options.decimal, TIME_REMEDY)
        table.refuse(~numbers.is_finite().fill_null(False), column, TIME_REMEDY)
        return numbers
    return _read_dates(table, column, texts, options.dates)


def are_written_dates(table: Table, column: str) -> bool:
    """Whether a column begins with a date as text, and not with a number."""
    first = _without_zone_names(table.head(1).texts(column))[0]
    return first is not None and _format_of(first, "day-first") is not None


def are_times(table: Table, column: str) -> bool:
    """Whether a column begins with dates, or with numbers too large to be ratings."""
    if table.cells[column].dtype.is_temporal():
        return True
    if table.cells[column].dtype.is_nested():
        return False
    first = _without_zone_names(table.head(_ROWS_SAMPLED).texts(column).drop_nulls().head(100))
    if len(first) and _format_of(first[0], "day-first"):
        return True
    numbers = first.cast(pl.Float64, strict=False)
    are_dates = first.str.contains(r"^(19|20)\d\d(0\d|1[012])[0-3]\d$").all()  # such as 20241231
    are_epochs = (numbers >= _FIRST_PLAUSIBLE_EPOCH).fill_null(False).all()
    return len(first) > 0 and (are_dates or are_epochs)


def are_clock_times(table: Table, column: str) -> bool:
    return bool(re.match(r"\d\d?:\d\d", _first(table, column)))


def are_days(table: Table, column: str) -> bool:
    """Whether a column begins with a date that has no time of day."""
    day = _first(table, column)
    return ":" not in day and _format_of(day, "day-first") is not None


def with_clock(table: Table, days: str, clock: str) -> Table:
    """The table with the time of day, where there is one, written after each date."""
    cells = table.cells[days]
    dates = cells.dt.date().cast(pl.String) if cells.dtype.is_temporal() else table.texts(days)
    joined = pl.concat_str(dates, table.texts(clock), separator=" ", ignore_nulls=True)
    return replace(table, cells=table.cells.with_columns(joined.alias(days)))


def _without_zone_names(texts: pl.Series) -> pl.Series:
    return texts.str.replace(_ZONE_NAME, "${1}") if texts.head(100).str.contains(_ZONE_NAME).any() else texts


def _first(table: Table, column: str) -> str:
    cells = table.cells[column].drop_nulls()
    return str(cells[0]).removesuffix(" 00:00:00" if cells.dtype == pl.Datetime else "") if len(cells) else ""


def _read_dates(table: Table, column: str, texts: pl.Series, order: str | None) -> pl.Series:
    if order is None and not texts.str.contains(r"^\d\d?[-/]\d").any():
        order = "day-first"  # Nobody who writes dates with dots puts the month first.
    attempts = [_parse(texts, tried) for tried in ([order] if order else _ORDERS)]
    best = min(attempts, key=pl.Series.null_count)
    table.refuse(best.is_null(), column, f"That is not a time like the others. {TIME_REMEDY}")
    if not any(attempt.has_nulls() for attempt in attempts):
        table.refuse(
            attempts[0] != attempts[-1],
            column,
            f"No row shows whether the day or the month comes first. Give {option('dates', 'day-first')} or "
            f"{option('dates', 'month-first')}.",
        )
    return best


def _parse(texts: pl.Series, order: str) -> pl.Series:
    """Microseconds, one format at a time. What is null has a format that is unknown or does not fit it."""
    times = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
    tried: set[str | None] = {None}
    while times.has_nulls():
        first = texts[times.is_null().arg_true()[0]]
        if (form := first and _format_of(first, order)) in tried:
            break
        tried.add(form)
        times = times.fill_null(texts.str.to_datetime(form, time_unit="us", strict=False).to_physical())
    return times


def _format_of(text: str, order: str) -> str | None:
    """
    >>> _format_of("2024-12-31T23:59:00+01:00", "day-first"), _format_of("1/2/2024 9:30 PM", "month-first")
    ('%Y-%m-%dT%H:%M:%S%.f%#z', '%m/%d/%Y %I:%M %p')
    """
    if not (time := _TIME.fullmatch(text[:100])):
        return None
    for looks, form in _DATES.items():
        if date := re.fullmatch(looks, time["date"]):
            parts = [date.expand(form).format(*_ORDERS[order])]
            if time["gap"]:
                parts += [time["gap"], "%I:%M" if time["half"] else "%H:%M", time["seconds"] and ":%S%.f"]
                parts += [
                    re.sub(r"\S+", "%p", time["half"] or ""),
                    re.sub(r"\S+", "%#z", time["offset"] or ""),
                ]
            return "".join(filter(None, [*parts, time["zone"]]))
    return None
