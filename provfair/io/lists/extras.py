"""The columns of a table of lists that neither make the lists nor order them: pins, clicks, slices, time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K, MAX_SLICES
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.log import LogOptions
from provfair.io.ids.codes import Ids
from provfair.io.tables.columns import Columns
from provfair.io.tables.evidence import Evidence
from provfair.io.tables.names import find_column, fit, names_request, names_user
from provfair.io.tables.numbers import read_numbers
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_clock_times, are_days, are_times, check_zone, read_days, with_clock

SLICE = "slice:"
"""Starts the name under which a column to slice by is stored."""

_PINS = (
    "A pinned item has the position that it must take, from 1, and any other row is empty or 0. For a column "
    f"of true and false, write the position in place of true. To ignore it, give "
    f"{option('column', 'pinned=none')}."
)
_CLICKS = f"Clicks are a count, or true and false. To ignore them, give {option('column', 'click=none')}."


@dataclass(frozen=True)
class ExtraColumns:
    """Lists to measure have no pins, and lists to re-rank have nothing else. Time is read only for `over`.

    Attributes:
        clock: the column of the time of day, where `time` has only dates.
        trusts_clicks: whether `click` was chosen. If not, a column that holds something else is passed over.
        lacking: what a baseline should be cut by, and has no column for.
    """

    log: LogOptions | None
    slices: Sequence[Sequence[str]] = ()
    pinned: str | None = None
    click: str | None = None
    trusts_clicks: bool = False
    time: str | None = None
    clock: str | None = None
    lacking: Sequence[str] = ()

    @classmethod
    def of(cls, columns: Columns, log: LogOptions | None, clicked: str | None) -> "ExtraColumns":
        """Call this first, so that a `client` that is sliced by is not taken for the user.

        `clicked` is the column that the layout has made the clicks.
        """
        if log is None:
            return cls(log, pinned=columns.optional("pinned"))
        time, clock = time_columns(columns, log.where_present) if log.over else (None, None)
        if not log.over and columns.chosen("time"):
            columns.optional("time")
        found = {text: _slice_columns(columns, text, log.where_present) for text in log.slices}
        slices = tuple(dict.fromkeys(filter(None, found.values())))
        lacking = [text for text, names in found.items() if not names]
        if log.over and not time:
            lacking.append("time")
        log = log if time else replace(log, over=None)
        clicks = [clicked] if clicked and columns.chosen("click") is None else columns.candidates("click")
        click = columns.assign(clicks[0], "click") if len(clicks) == 1 else None
        extras = cls(log, slices, None, click, bool(columns.chosen("click")), time, clock, lacking)
        for name in extras.sliced:
            fits = names_user(name) or any(fit(name, role) > 2 for role in ("item", "rank", "weight"))
            if name in columns.free and not (fits or names_request(name) or name in columns.reserved):
                columns.assign(name, "slice")
        for names in slices:
            refuse_many_slices(columns.table.cells.n_unique(list(names)), "+".join(names))
        return extras

    @property
    def sliced(self) -> list[str]:
        return list(dict.fromkeys(name for names in self.slices for name in names))

    def labels(self, table: Table) -> Iterator[tuple[str, Ids]]:
        for name in self.sliced:
            ids = Ids.read(table, name)
            refuse_many_slices(len(ids.distinct), name)
            yield SLICE + name, ids.without_null()

    def values(self, table: Table, options: TableOptions, evidence: Evidence) -> dict[str, NDArray[Any]]:
        """The columns of numbers. What the whole table has to decide is added to the `evidence`."""
        values: dict[str, NDArray[Any]] = {}
        sums = evidence.sums
        if self.pinned:
            values["pinned"] = _pins(table, self.pinned, options)
            sums["pins"] += int(np.count_nonzero(values["pinned"] >= 0))
            sums["later pins"] += int(np.count_nonzero(values["pinned"] > 0))
        if self.click:
            try:
                values["click"] = read_clicks(
                    table, self.click, options, evidence if self.trusts_clicks else None
                )
            except InputError:
                if self.trusts_clicks:
                    raise
                values["click"], sums["unread clicks"] = np.zeros(len(table), np.float32), 1
            sums["clicks"] += int(np.ceil(values["click"]).sum(dtype=np.float64))
        if self.time and self.log:
            dated = with_clock(table, self.time, self.clock)
            values["day"] = read_days(dated, self.time, options, self.log.timezone, evidence)
        return values

    def check(self, table: Table, total: Evidence) -> None:
        if self.time and self.log and self.log.timezone:
            check_zone(table, self.time, total)

    def has_clicks(self, total: Evidence) -> bool:
        """More clicks than impressions are the items' past clicks, or the times of the clicks."""
        sums = total.sums
        are_clicks = not sums["unread clicks"] and sums["clicks"] <= sums["impressions"]
        return self.click is not None and (self.trusts_clicks or are_clicks)

    def notes(self, table: Table, total: Evidence) -> Iterator[str]:
        sums = total.sums
        if self.lacking:
            yield f"The baseline {table.name} has no {sample(self.lacking)}, so it is not cut by that."
        if self.click and not self.has_clicks(total):
            yield f"{table.name}: {table.called(self.click)} was not used: it is not each row's clicks."
        if self.pinned and sums["pins"] and not sums["later pins"]:
            yield (
                f"{table.name}: {table.called(self.pinned)} holds positions, so its "
                f"{count(sums['pins'], 'row')} with a 1 will come first in their lists."
            )


def refuse_many_slices(n_values: int, name: str) -> None:
    if n_values > MAX_SLICES:
        raise OptionError(
            f"{option('slice')} names {quoted(name)}, which has more than {MAX_SLICES:,} values, the limit. "
            f"Slice by a column with fewer. For time, give {option('over', 'day')}."
        )


def _slice_columns(columns: Columns, text: str, where_present: bool) -> tuple[str, ...]:
    """A column that is literally named `a+b` comes before crossing a and b."""
    names = [text] if text in columns.table.columns else [name.strip() for name in text.split("+")]
    if where_present and not all(find_column(columns.table.columns, name) for name in names):
        return ()
    return tuple(dict.fromkeys(columns.named_by("slice", name) for name in names))


def time_columns(columns: Columns, where_present: bool) -> tuple[str | None, str | None]:
    table = columns.table
    named = [name for name in columns.free if fit(name, "time")]
    unfit = {name for name in named if not are_times(table, name)}
    columns.ruled_out |= unfit
    partitions = (name for name in columns.free if name.lower() in ("dt", "ds") and are_times(table, name))
    if not (time := columns.optional("time", next(partitions, None))):
        if where_present:
            return None, None
        found = f" {sample(sorted(unfit))} holds no dates or epoch numbers." if unfit else ""
        raise InputError(
            f"{option('over')} needs to know when each row was shown, and {table.name} has no column for the "
            f"time.{found} {columns.listing()} Name it with {option('column', 'time=NAME')}."
        )
    clocks = [name for name in unfit if name != time and are_clock_times(table, name)]
    has_clock = len(clocks) == 1 and are_days(table, time)
    return time, columns.assign(clocks[0], "time of day") if has_clock else None


def _pins(table: Table, column: str, options: TableOptions) -> NDArray[np.int16]:
    """Positions from 0, or -1."""
    cells = table.cells[column]
    if cells.dtype in (pl.Boolean, pl.String):
        table.refuse(table.texts(column).str.contains("(?i)^(true|yes)$").fill_null(False), column, _PINS)
    pins = read_numbers(table, column, options.decimal, _PINS).fill_nan(0).fill_null(0)
    table.refuse(~pins.is_between(0, MAX_K) | (pins % 1 != 0), column, _PINS)
    return pins.to_numpy().astype(np.int16) - np.int16(1)


def read_clicks(
    table: Table, column: str, options: TableOptions, evidence: Evidence | None
) -> NDArray[np.float32]:
    """An empty cell is no click."""
    clicks = (
        read_numbers(table, column, options.decimal, _CLICKS, evidence, counts=True).fill_nan(0).fill_null(0)
    )
    table.refuse(~clicks.is_between(0, 2**63), column, _CLICKS)
    return clicks.to_numpy().astype(np.float32)
