"""A log's slices, periods and changes: the few that matter."""

from collections.abc import Iterator, Sequence
from math import ceil

from provfair.core.text import count
from provfair.core.units import POINTS, share
from provfair.evaluation.findings import change_in_words
from provfair.evaluation.group_table import Standing
from provfair.evaluation.result import Result
from provfair.evaluation.slices.missing import calendar
from provfair.evaluation.summary import SliceRow, Summary
from provfair_cli.render.page import MISSING, Cell, Element, Heading, Line, PageTable, number

SLICES_SHOWN = 6
_MORE_PERIODS = 4  # A table of periods needs no legend, so it has room for this many more rows.
_CHANGES_SHOWN = 3
_LONGEST_NAME = 16
_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 31


def slice_elements(
    summary: Summary, inputs: Sequence[Result], most: int = SLICES_SHOWN, most_changes: int = _CHANGES_SHOWN
) -> Iterator[Element]:
    """The slices of these inputs. A baseline's slices are in CSV and JSON only."""
    for result in inputs:
        if result.slices:
            yield from _slice_tables(summary, result, most)
            for change in summary.untold(result.changes[:most_changes]):
                yield Line(change_in_words(change), "warning")
            if (rest := len(result.changes) - most_changes) > 0:
                yield Line(f"JSON and CSV have {count(rest, 'smaller change')}.", "faint")


def slices_table(result: Result, rows: Sequence[SliceRow], heading: str) -> PageTable:
    cells = [[*_slice_cells(row), _worst_off(row.worst)] for row in rows]
    return PageTable([*_slice_headings(result, heading), "Worst off (target)"], cells)


def _slice_tables(summary: Summary, result: Result, most: int) -> Iterator[Element]:
    *slices, whole = summary.slices[result.name]
    over, periods, shown, notes = summary.evaluation.over, whole.periods, slices[:most], []
    heading = "Slice" if slices else str(over).capitalize()
    if len(summary.names) > 1:
        yield Heading(summary.names[result.name])
    if len(slices) > len(shown):
        notes.append(f"The worst {len(shown)} of {len(slices):,} slices.")
    if not periods or (not slices and len(periods) <= most + _MORE_PERIODS):
        yield slices_table(result, periods or shown, heading)
    else:
        days = calendar(str(periods[0].period), str(periods[-1].period), over or "day")
        step = ceil(len(days) / _MOST_BARS)
        trends = [(row, _trend(row.periods, days, step)) for row in (*shown, whole)]
        top = max((gap for _, trend in trends for gap in trend if gap), default=1)
        cells = [[*_slice_cells(row), Cell(_bars(trend, top))] for row, trend in trends]
        yield PageTable([*_slice_headings(result, heading), f"ΔE by {over}"], cells)
        each = f" Each bar is the worst of {step}." if step > 1 else ""
        notes.append(f"Bars: {days[0]} to {days[-1]}, 0 to {POINTS.text(top)}.{each}")
    if notes:
        yield Line(" ".join(notes), "faint")


def _slice_headings(result: Result, first: str) -> list[str]:
    return [first, "Impressions" if result.by_row else "Lists", "ΔE"]


def _slice_cells(row: SliceRow) -> list[Cell]:
    gap = Cell(POINTS.text(row.delta_e), suffix=POINTS.interval(row.delta_e or 0, row.interval))
    return [Cell(row.name), Cell(number(row.lists)), gap]


def _worst_off(group: Standing | None) -> Cell:
    if group is None:
        return Cell(MISSING)
    name = group.name if len(group.name) <= _LONGEST_NAME else group.name[: _LONGEST_NAME - 1] + "…"
    return Cell(f"{name} {share(group.exposure)} ({share(group.target)})")


def _trend(periods: Sequence[SliceRow], days: Sequence[str | None], step: int) -> list[float | None]:
    gaps = {row.period: row.delta_e for row in periods if row.delta_e is not None}
    spans = (days[start : start + step] for start in range(0, len(days), step))
    return [max((gaps[day] for day in span if day in gaps), default=None) for span in spans]


def _bars(gaps: Sequence[float | None], top: float) -> str:
    """
    >>> _bars([0, 0.01, None, 0.04], 0.04)
    '▁▃·█'
    """
    return "".join("·" if gap is None else _BARS[round(gap / top * (len(_BARS) - 1))] for gap in gaps)
