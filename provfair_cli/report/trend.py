"""A log in the report: its dated shifts, one group's exposure over time, and the worst of its parts."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from math import ceil

from provfair.core.text import count
from provfair.core.units import POINTS, share
from provfair.evaluation.findings import change_in_words
from provfair.evaluation.result import Result
from provfair.evaluation.slices.changes import Change
from provfair.evaluation.summary import SliceRow, Summary
from provfair_cli.render.page import MISSING, Cell, Heading, Line, PageTable, number
from provfair_cli.report.charts import Axis, Curve, LineChart, Point
from provfair_cli.report.document import Block

_SERIES = ("first", "second", "third")
_CHANGES_SHOWN, _ROWS_SHOWN, _MOST_DOTS, _MOST_TICKS = 8, 14, 45, 5
_DAYS_WITHOUT_A_YEAR = 180
_LONGEST_PERIOD = {"day": 1, "week": 7, "month": 31}


def widest_shifts(summary: Summary) -> list[str]:
    """For the verdict of one log: the widest shift, and the slice's others, which may have undone it."""
    result, *others = summary.evaluation.inputs
    if others or not result.changes:
        return []
    where = result.changes[0].slice, result.changes[0].attribute
    untold = summary.untold(change for change in result.changes if (change.slice, change.attribute) == where)
    return [" ".join(map(change_in_words, sorted(untold, key=lambda change: change.since)))] if untold else []


def log_blocks(summary: Summary, result: Result) -> Iterator[Block]:
    *slices, whole = summary.slices[result.name]
    periods, over = list(whole.periods), str(summary.evaluation.over)
    yield from (Line(change_in_words(change), "warning") for change in result.changes[:_CHANGES_SHOWN])
    if (rest := len(result.changes) - _CHANGES_SHOWN) > 0:
        yield Line(f"The log has {count(rest, 'smaller shift')} too.", "faint")
    if len(periods) > 1:
        if not result.changes:
            yield Line("No lasting shift in the widest gap from a target was found.")
        for by, worst in summary.worst_groups(result).items():
            changes = [change for change in result.changes if change.attribute == by]
            yield _chart(whole, slices, by, changes[0].group if changes else worst.name, changes, over)
    if slices:
        yield from _parts_table(result, slices, "part")
    if periods and (not slices or len(periods) <= _ROWS_SHOWN // 2):
        if len(periods) > _ROWS_SHOWN:
            periods.sort(key=lambda row: row.interval or (0, 0), reverse=True)
        yield from _parts_table(result, periods, over)
    yield Line("The true gap lies in the likely range with 95% confidence.", "faint")


def _chart(
    whole: SliceRow, slices: Sequence[SliceRow], by: str, group: str, changes: Sequence[Change], over: str
) -> LineChart:
    days = [_day(row.period) for row in whole.periods]
    changes = [change for change in changes if change.group == group]

    def curve(label: str, periods: Sequence[SliceRow], style: str) -> Curve:
        """A period without lists breaks the line."""
        points: list[Point | None] = []
        last = days[0]
        for row in periods:
            day, exposure = _day(row.period), row.groups[by][group]["exposure"]
            if (day - last).days > _LONGEST_PERIOD[over]:
                points.append(None)
            points.append(None if exposure is None else ((day - days[0]).days, exposure))
            last = day
        return Curve(label, points, style, dotted=len(days) <= _MOST_DOTS)

    # Without a shift, the lines of slices would show only noise, so only the worst slice is drawn.
    shifted = [change.slice for change in changes]
    drawn = sorted((row for row in slices if row.slice in shifted), key=lambda row: shifted.index(row.slice))
    drawn = drawn[: len(_SERIES)] or [row for row in slices[:1] if row.periods]
    curves = [curve(row.name, row.periods, style) for row, style in zip(drawn, _SERIES, strict=False)]
    curves.append(curve("Whole log", whole.periods, "muted" if curves else "first"))

    target, span = whole.groups[by][group]["target"] or 0, (days[-1] - days[0]).days
    shares = [point[1] for line in curves for point in line.points if point]
    y = Axis.of_shares(f"Share of exposure of “{group}”", [*shares, target])
    curves.append(Curve(f"Target, {share(target)}", [(0, target), (span, target)], "reference"))
    seen = [row.slice for row in (whole, *drawn)]
    for since in sorted({_day(change.since) for change in changes if change.slice in seen})[:_MOST_TICKS]:
        x = (since - days[0]).days
        curves.append(Curve(f"Shift on {since}", [(x, 0), (x, y.top)], "shift"))
    caption = f"The share of exposure that “{group}” received each {over}. Smaller samples are noisier."
    return LineChart(_time_axis(days, over), y, curves, caption)


def _day(period: str | None) -> date:
    return date.fromisoformat(period or "")


def _time_axis(days: Sequence[date], over: str) -> Axis:
    """In days since the first.

    >>> _time_axis([date(2025, 12, 29), date(2026, 8, 3)], "week").ticks[:2]
    [(3, 'Jan 2026'), (62, 'Mar 2026')]
    """
    first, span = days[0], (days[-1] - days[0]).days
    is_long = over == "month" or span > _DAYS_WITHOUT_A_YEAR
    if is_long:  # A label that names only a month must stand at its start.
        starts = [n for n in range(span + 1) if (first + timedelta(n)).day == 1]
    else:
        starts = list(range(0, span + 1, _LONGEST_PERIOD[over]))
    ticks = {n: first + timedelta(n) for n in starts[:: ceil(len(starts) / _MOST_TICKS)]}
    labels = [(n, f"{day:%b %Y}" if is_long else f"{day.day} {day:%b}") for n, day in ticks.items()]
    return Axis(f"{over.capitalize()}, from {first} to {days[-1]}", span, labels)


def _parts_table(result: Result, rows: Sequence[SliceRow], noun: str) -> Iterator[Block]:
    cells = []
    for row in rows[:_ROWS_SHOWN]:
        worst = Cell(MISSING)
        if group := row.worst:
            worst = Cell(group.name, suffix=f"{share(group.exposure)}, target {share(group.target)}")
        gap = MISSING if row.delta_e is None else POINTS.figure(row.delta_e)
        likely = " to ".join(POINTS.figure(float(end)) for end in row.interval) if row.interval else MISSING
        cells.append([Cell(row.name), worst, Cell(gap), Cell(likely), Cell(number(row.lists))])
    is_cut = len(rows) > len(cells)
    yield Heading(f"The worst {len(cells)} of {count(len(rows), noun)}" if is_cut else f"Each {noun}")
    counted = "Impressions" if result.by_row else "Lists"
    headings = [noun.capitalize(), "Worst-off group", "Widest gap, in points", "Likely range", counted]
    yield PageTable(headings, cells, labels=2)
