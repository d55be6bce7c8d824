"""Cells to the days on which they fall."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table
from provfair.io.tables.times import TIME_REMEDY, are_written_dates, read_times

DAY = 86_400 * 10**6
# From 1973 to 2200, an epoch number's size shows whether it counts seconds, milli-, micro- or nanoseconds.
_FIRST_SECOND, _LAST_SECOND = 10**8, 7_258_118_400
_MICROSECONDS = np.array([1e6, 1e3, 1, 1e-3])


def read_days(
    table: Table, column: str, options: TableOptions, timezone: str | None
) -> tuple[NDArray[np.int32], bool]:
    """Days since 1970, in UTC or in `timezone`. Also whether all the times are at midnight in UTC."""
    cells = table.cells[column]
    # The rows of one request share their time, so it is read once.
    is_new = cells.ne_missing(cells.shift()) if cells.dtype == pl.String else None
    if is_new is not None:
        is_new[0] = True
        table = replace(table, cells=cells.filter(is_new).to_frame(), lines=table.lines.filter(is_new))
    times = read_microseconds(table, column, options)
    are_dates = bool((times // DAY * DAY == times).all())
    if timezone:
        times = _in_zone(pl.Series(times).cast(pl.Datetime("us")), timezone).to_physical().to_numpy()
    days = (times // DAY).astype(np.int32)
    return days if is_new is None else days[is_new.cum_sum().to_numpy() - 1], are_dates


def check_timezone(name: str) -> None:
    try:
        _in_zone(pl.Series([0], dtype=pl.Datetime("us")), name or "?")
    except pl.exceptions.PolarsError:
        raise OptionError(
            f"{option('timezone')} takes a name such as Europe/Berlin or Asia/Tokyo, not {quoted(name)}."
        ) from None


def _in_zone(times: pl.Series, timezone: str) -> pl.Series:
    return times.dt.replace_time_zone("UTC").dt.convert_time_zone(timezone).dt.replace_time_zone(None)


def read_microseconds(table: Table, column: str, options: TableOptions) -> NDArray[np.int64]:
    cells, times = table.cells[column], read_times(table, column, options)
    if cells.dtype in (pl.Date, pl.Datetime):
        times = cells.dt.epoch("us")
    elif not are_written_dates(table, column):
        times = _from_numbers(times)
    is_plausible = times.is_between(_FIRST_SECOND * 10**6, _LAST_SECOND * 10**6).fill_null(False)
    table.refuse(~is_plausible, column, f"That is no time from 1973 to 2200. {TIME_REMEDY}")
    return times.to_numpy()


def _from_numbers(numbers: pl.Series) -> pl.Series:
    """Epoch numbers in any unit, or dates such as 20241231."""
    if numbers.is_between(19_000_101, 22_001_231).all():
        return numbers.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False).dt.epoch("us")
    values = numbers.cast(pl.Float64).to_numpy()
    units = np.searchsorted([1e11, 1e14, 1e17], values, side="right")
    return pl.Series(values * _MICROSECONDS[units]).cast(pl.Int64, strict=False)
