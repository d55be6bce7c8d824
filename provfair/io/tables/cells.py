"""Cells to numbers, to times, and to the days on which they fall."""

import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import OptionError
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.io.tables.names import words_of
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Evidence, Table

NO_VALUE = r"(?i)^(na|n/a|#n/a|none|null|<na>|\\+n)$"
_GROUP_MARKS = {".": ", '\u2019", ",": ". '\u2019"}
_ONE_THOUSANDS_POINT = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_PLAIN = "plain"
_DOUBT = (
    f"Its mark may set off decimals or thousands. Give {option('decimal')} . or {option('decimal')} , to say."
)
DAY = 86_400 * 10**6

_REMEDY = (
    f"Write times as epoch seconds or as 2024-12-31 23:59:00, leave such rows out with {option('where')}, or "
    f"name another column with {option('column', 'time=NAME')}."
)
_TIME = re.compile(
    r"(?P<date>.+?)"
    r"(?:(?P<gap>T|,? )\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d+)?)?(?P<half> ?[AaPp][Mm])?)?"
    r"(?:(?<=[\dMm])(?P<zone> ?(?:Z|UTC|GMT))|(?(gap)(?P<offset> ?[-+]\d\d(?::?\d\d)?)))?"
)
# How a date looks, and its format. The braces take the fields in the order that is being tried.
_DATES = {
    r"\d{4}([-/.])\d\d?\1\d\d?": r"%Y\1%m\1%d",
    r"\d\d?([-/.])\d\d?\1\d{4}": r"{0}\1{1}\1%Y",
    r"\d\d?([-/.])\d\d?\1\d\d": r"{0}\1{1}\1{2}",
    r"\d\d?(\.? |-)[A-Za-z]{3,9}([ -])\d{4}": r"%d\1%B\2%Y",
    r"\d\d?-[A-Za-z]{3}-\d\d": "%d-%b-%y",
    r"[A-Za-z]{3,9} \d\d?(,? )\d{4}": r"%B %d\1%Y",
}
_ORDERS = {
    "day-first": ("%d", "%m", "%y"),
    "month-first": ("%m", "%d", "%y"),
    "year-first": ("%y", "%m", "%d"),
}
_EPOCH, _DIGITS, _STEPS = "epoch", "digits", "steps"
_DOUBTS = {
    (
        one,
        other,
    ): f"No row shows whether the {one.removesuffix('-first')} or the {other.removesuffix('-first')} "
    f"comes first. Give {option('dates', one)} or {option('dates', other)}."
    for one, other in combinations(_ORDERS, 2)
} | {
    (_EPOCH, _DIGITS): "That is an epoch number, and also a date and time written as digits. Give "
    f"{option('dates', _EPOCH)} or {option('dates', 'year-first')}."
}
_CALENDAR_DIGITS = r"^(19|20|21)\d\d(0\d|1[012])[0-3]\d((\d\d){1,3}|\d{9})?$"
# From 1973 to 2200, an epoch number's size shows whether it counts seconds, milli-, micro- or nanoseconds.
_FIRST_SECOND, _LAST_SECOND = 10**8, 7_258_118_400
_ROWS_SAMPLED = 10_000
# Go and Java write a zone's name after its offset: `+0100 CET`, `+01:00[Europe/Paris]`.
_ZONE_NAME = r"(:\d\d(?:\.\d+)? ?(?:Z|[-+]\d\d:?\d\d))(?: [-+A-Za-z]\w*(?: m=\S+)?|\[.*\])$"
_HAS_OFFSET = r":\d\d.*(Z|UTC|GMT|[-+]\d\d)"


def read_numbers(
    table: Table,
    column: str,
    decimal: str | None,
    remedy: str,
    evidence: Evidence | None = None,
    counts: bool = False,
) -> pl.Series:
    """A column as float64, with null for an empty cell. `nan` and `inf` are for the caller to judge.

    Without `evidence`, `table` is the whole table and not a chunk. `counts` are seldom fractions, so in a
    semicolon-separated file `1.250` is ambiguous even if every cell has a point.
    """
    cells, found, question = table.cells[column], evidence or Evidence(), (column, "numbers")
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        if table.separator:  # The CSV parser converted this column, which counts as the plain reading.
            found.sums["read as", question, _PLAIN] += 1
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
    if has_semicolons:  # Spreadsheets separate with semicolons where the comma is the decimal mark.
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
    """Cells as float64, or null. This only probes what a column holds, so it never raises an error."""
    plain = cells.str.replace(",", ".", literal=True) if cells.dtype == pl.String else cells
    return plain.cast(pl.Float64, strict=False)


def _with_mark(texts: pl.Series, mark: str) -> pl.Series:
    """Parse numbers with this decimal mark. A cell that does not parse is null."""
    groups = f"[{_GROUP_MARKS[mark]}]"
    number = rf"^[-+]?(([1-9]\d{{0,2}}({groups}\d{{3}})+|\d*)([{mark}]\d*)?(e[-+]?\d+)? ?%?|inf(inity)?|nan)$"
    digits = texts.str.replace_all(f"{groups}|%", "").str.replace(",", ".", literal=True)
    value = pl.lit(digits).cast(pl.Float64, strict=False)
    value = pl.when(texts.str.ends_with("%")).then(value / 100).otherwise(value)
    return pl.select(pl.when(texts.str.contains(number)).then(value)).to_series()


def read_times(
    table: Table, column: str, options: TableOptions, evidence: Evidence, any_numbers: bool = False
) -> pl.Series:
    """Microseconds since 1970. With `any_numbers`, other numbers are kept, since they give an order."""
    table.refuse(table.cells[column].is_null(), column, _REMEDY)
    return _read(table, column, options, evidence, any_numbers)[0]


def read_days(
    table: Table, column: str, options: TableOptions, timezone: str | None, evidence: Evidence
) -> NDArray[np.int32]:
    """Days since 1970, in UTC or in `timezone`. `check_zone` judges the evidence afterwards."""
    cells = table.cells[column]
    table.refuse(cells.is_null(), column, _REMEDY)
    # The rows of one request share their time, so it is read once.
    is_new = cells.ne_missing(cells.shift()) if cells.dtype == pl.String else None
    table = table if is_new is None else replace(table, cells=cells.to_frame()).filter(is_new)
    times, reading = _read(table, column, options, evidence, any_numbers=False)
    is_plausible = times.is_between(_FIRST_SECOND * 10**6, _LAST_SECOND * 10**6)
    table.refuse(~is_plausible, column, f"That is no time from 1973 to 2200. {_REMEDY}")
    days = times // DAY
    if timezone:
        evidence.sums["times of day"] += not (days * DAY == times).all()
        local = _in_zone(times.cast(pl.Datetime("us")), timezone).to_physical() // DAY
        is_bare = (local != days) & _lack_offsets(table, column, reading)
        if "local" in each(options.dates):
            local = days.zip_with(is_bare, local)
        elif "utc" not in (*each(options.dates), *words_of(column)):
            doubt = (
                f"That time has no offset. If such times are in UTC, give {option('dates', 'utc')}. If they "
                f"are already those of {timezone}, give {option('dates', 'local')}."
            )
            evidence.witness("no offset", table, is_bare, column, doubt)
        days = local
    return (days if is_new is None else days.gather(is_new.cum_sum() - 1)).to_numpy().astype(np.int32)


def check_zone(table: Table, column: str, total: Evidence) -> None:
    """Refuse `--timezone` for a column of dates. This needs all chunks, since one may be all midnight."""
    if not total.sums["times of day"]:
        raise OptionError(
            f"{table.name}: {table.called(column)} has only dates, which are the same in every zone. Leave "
            f"out {option('timezone')}, or name a column of times with {option('column', 'time=NAME')}."
        )
    total.refuse("no offset")


def check_timezone(name: str) -> None:
    try:
        _in_zone(pl.Series([0], dtype=pl.Datetime("us")), name or "?")
    except pl.exceptions.PolarsError:
        raise OptionError(
            f"{option('timezone')} takes a name such as Europe/Berlin or Asia/Tokyo, not {quoted(name)}."
        ) from None


def are_times(table: Table, column: str) -> bool:
    """Whether most of the first cells are dates, or numbers too large to be ratings."""
    if (dtype := table.cells[column].dtype).is_temporal() or dtype.is_nested():
        return dtype.is_temporal()
    first = _without_zone_names(table.head(_ROWS_SAMPLED).texts(column).drop_nulls().head(100))
    are_large = first.cast(pl.Float64, strict=False) >= _FIRST_SECOND
    return _are_written(first) or 2 * (are_large | first.str.contains(_CALENDAR_DIGITS)).sum() > len(first)


def are_clock_times(table: Table, column: str) -> bool:
    return bool(re.match(r"\d\d?:\d\d", _first(table, column)))


def are_days(table: Table, column: str) -> bool:
    """Whether a column begins with a date that has no time of day."""
    day = _first(table, column)
    return ":" not in day and _format_of(day, "day-first") is not None


def with_clock(table: Table, days: str, clock: str | None) -> Table:
    """The table with the time of day, where there is one, written after each date."""
    if clock is None:
        return table
    cells = table.cells[days]
    dates = cells.dt.date().cast(pl.String) if cells.dtype.is_temporal() else table.texts(days)
    joined = pl.concat_str(dates, table.texts(clock), separator=" ", ignore_nulls=True)
    return replace(table, cells=table.cells.with_columns(joined.alias(days)))


def _read(
    table: Table, column: str, options: TableOptions, evidence: Evidence, any_numbers: bool
) -> tuple[pl.Series, str]:
    """The times, and the name of the reading that gave them."""
    cells = table.cells[column]
    if cells.dtype.is_temporal():
        return cells.dt.epoch("us") if cells.dtype in (pl.Date, pl.Datetime) else cells.to_physical(), "typed"
    attempts: dict[str, pl.Series | None] = dict.fromkeys([*_ORDERS, _EPOCH, _DIGITS, _STEPS])
    texts = cells if cells.dtype.is_numeric() else _without_zone_names(table.texts(column))
    if texts.dtype == pl.String and _are_written(texts):
        problem, attempts = "That is not a time like the others.", attempts | _from_dates(texts, options)
    else:
        numbers = texts if texts.dtype.is_float() else texts.cast(pl.Int64, strict=False)
        if numbers.has_nulls():
            numbers = read_numbers(table, column, options.decimal, _REMEDY, evidence)
        problem, attempts[_EPOCH] = "That is no time from 1973 to 2200.", _from_epoch(numbers)
        if any_numbers:  # Digits that spell a date sort as the dates do.
            attempts[_STEPS] = numbers.set(~numbers.is_finite(), None)
            attempts[_EPOCH] = (
                None if (numbers >= 10**17).any() else attempts[_EPOCH]
            )  # Nanoseconds stay whole.
        elif _EPOCH not in each(options.dates) and (dated := _from_digits(numbers)) is not None:
            attempts[_DIGITS] = dated
            attempts[_EPOCH] = None if "year-first" in each(options.dates) else attempts[_EPOCH]
    reading = evidence.choose(table, (column, "times"), attempts, f"{problem} {_REMEDY}", _DOUBTS)
    times = attempts[reading]
    assert times is not None
    return times, reading


def _from_epoch(numbers: pl.Series) -> pl.Series:
    number = pl.first().cast(pl.Float64 if numbers.dtype.is_float() else pl.Int64)
    times = (
        pl.when(number < 10**11)
        .then(number * 10**6)
        .when(number < 10**14)
        .then(number * 10**3)
        .otherwise(number // pl.when(number < 10**17).then(1).otherwise(10**3))
    )
    is_plausible = (number > 0) & times.is_between(_FIRST_SECOND * 10**6, _LAST_SECOND * 10**6)
    return numbers.to_frame().select(pl.when(is_plausible).then(times).cast(pl.Int64)).to_series()


def _from_digits(numbers: pl.Series) -> pl.Series | None:
    """Times from dates written as digits: 20241231, with an optional time of day, or 2412312359."""
    whole = numbers.cast(pl.Int64, strict=False)
    if 2 * _with_century(whole.head(100)).str.contains(_CALENDAR_DIGITS).sum() <= len(whole.head(100)):
        return None
    digits = _with_century(whole)
    padded = digits.str.pad_end(17, "0").set(~digits.str.contains(_CALENDAR_DIGITS).fill_null(False), None)
    return padded.str.to_datetime("%Y%m%d%H%M%S%3f", time_unit="us", strict=False).to_physical()


def _with_century(numbers: pl.Series) -> pl.Series:
    digits = numbers.cast(pl.String)
    is_short = ~digits.str.contains(_CALENDAR_DIGITS) & (numbers >= 10**9)
    return ("20" + digits).zip_with(is_short.fill_null(False), digits)


def _from_dates(texts: pl.Series, options: TableOptions) -> dict[str, pl.Series | None]:
    if not texts.str.contains(r"^\d\d?[-/.]\d").any():
        return dict.fromkeys(_ORDERS, _parse(texts, "day-first"))
    if asked := [order for order in _ORDERS if order in each(options.dates)]:
        return {order: _parse(texts, order) for order in asked}
    # Nobody who writes dates with dots puts the month first, and a year has two digits or four.
    unlikely = {"day-first": "^$", "month-first": r"^\d\d?\.\d", "year-first": r"^(\d\D|\d\d\D\d+\D\d{4})"}
    return {
        order: _parse(texts.set(texts.str.contains(form), None), order) for order, form in unlikely.items()
    }


def _lack_offsets(table: Table, column: str, reading: str) -> pl.Series | bool:
    if isinstance(dtype := table.cells[column].dtype, pl.Datetime):
        return dtype.time_zone is None
    return ~table.texts(column).str.contains(_HAS_OFFSET) if reading in _ORDERS else reading != _EPOCH


def _in_zone(times: pl.Series, timezone: str) -> pl.Series:
    return times.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone).dt.replace_time_zone(None)


def _without_zone_names(texts: pl.Series) -> pl.Series:
    return texts.str.replace(_ZONE_NAME, "${1}") if texts.str.contains_any(["[", " +", " -"]).any() else texts


def _are_written(texts: pl.Series) -> bool:
    """Whether most of the first few cells are dates as text."""
    first = texts.head(5).to_list()
    return 2 * sum(_format_of(text, "day-first") is not None for text in first) >= max(len(first), 1)


def _first(table: Table, column: str) -> str:
    cells = table.cells[column].drop_nulls()
    return str(cells[0]).removesuffix(" 00:00:00" if cells.dtype == pl.Datetime else "") if len(cells) else ""


def _parse(texts: pl.Series, order: str) -> pl.Series:
    """Parse times to microseconds, one format at a time. A cell that fits no known format is null."""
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
