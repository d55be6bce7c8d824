"""A log in the report: its dated shifts, one group's exposure over time, and the worst of its parts."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from math import ceil

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.slices.changes import Change
from provfair.evaluation.slices.results import SliceResult, slice_name
from provfair_cli.render.page import MISSING, Cell, Heading, Line, PageTable, number
from provfair_cli.render.slices import by_slice, change_in_words, leading_change, periods_of
from provfair_cli.render.standing import standings
from provfair_cli.render.units import POINTS, share
from provfair_cli.report.charts import Axis, Curve, LineChart, Point
from provfair_cli.report.document import Block

_SERIES = ("first", "second", "third")
_CHANGES_SHOWN, _ROWS_SHOWN, _MOST_DOTS, _MOST_TICKS = 8, 14, 45, 5
_DAYS_WITHOUT_A_YEAR = 180
_LONGEST_PERIOD = {"day": 1, "week": 7, "month": 31}


def widest_shifts(evaluation: Evaluation) -> list[str]:
    """For the verdict of one log: the widest shift, and the slice's others, which may have undone it."""
    changes = evaluation.inputs[0].changes
    if len(evaluation.inputs) > 1 or not changes:
        return []
    same = (own for own in changes if (own.slice, own.attribute) == (changes[0].slice, changes[0].attribute))
    untold = [own for own in same if own is not leading_change(evaluation)]
    return [" ".join(map(change_in_words, sorted(untold, key=lambda own: own.since)))] if untold else []


def log_blocks(evaluation: Evaluation, result: Result) -> Iterator[Block]:
    periods, slices = periods_of(result), [whole for whole, _ in by_slice(result) if whole]
    yield from (Line(change_in_words(change), "warning") for change in result.changes[:_CHANGES_SHOWN])
    if (rest := len(result.changes) - _CHANGES_SHOWN) > 0:
        yield Line(f"The log has {count(rest, 'smaller shift')} too.", "faint")
    if len(periods) > 1:
        if not result.changes:
            yield Line("No lasting shift in the widest gap from a target was found.")
        for scope in evaluation.scopes:
            changes = [change for change in result.changes if change.attribute == scope.by]
            own = standings(result.by_attribute()[scope.by].groups, scope.group)
            if changes or own:
                group = changes[0].group if changes else own[0].name
                yield _chart(result, scope.by, group, changes, str(evaluation.over))
    if slices:
        yield from _table(evaluation, result, slices, "part")
    if periods and (not slices or len(periods) <= _ROWS_SHOWN // 2):
        if len(periods) > _ROWS_SHOWN:
            periods.sort(key=lambda own: own.intervals.get("delta_e", (0, 0)), reverse=True)
        yield from _table(evaluation, result, periods, str(evaluation.over))
    yield Line("The true gap lies in the likely range with 95% confidence.", "faint")


def _chart(result: Result, by: str, group: str, changes: Sequence[Change], over: str) -> LineChart:
    (_, overall), *slices = by_slice(result)
    days = [_day(own.period) for own in overall]
    changes = [change for change in changes if change.group == group]

    def curve(label: str, periods: Sequence[SliceResult], style: str) -> Curve:
        """A period without lists breaks the line."""
        points: list[Point | None] = []
        last = days[0]
        for own in periods:
            day, exposure = _day(own.period), own.attributes.get(by, own).groups[group]["exposure"]
            points += [None] * ((day - last).days > _LONGEST_PERIOD[over])
            points.append(None if exposure is None else ((day - days[0]).days, exposure))
            last = day
        return Curve(label, points, style, dotted=len(days) <= _MOST_DOTS)

    # Without a shift, the lines of slices would show only noise, so the worst one stands for them.
    shifted = [change.slice for change in changes]
    drawn = [own for _, own in slices if own and own[0].slice in shifted] or [own for _, own in slices[:1]]
    drawn = sorted(filter(None, drawn), key=lambda own: [*shifted, own[0].slice].index(own[0].slice))
    curves = [curve(slice_name(own[0].slice), own, style) for own, style in zip(drawn, _SERIES, strict=False)]
    curves.append(curve("Whole log", overall, "muted" if curves else "first"))

    target, span = result.by_attribute()[by].groups[group]["target"] or 0, (days[-1] - days[0]).days
    shares = [point[1] for own in curves for point in own.points if point]
    y = Axis.of_shares(f"Share of exposure of “{group}”", [*shares, target])
    curves.append(Curve(f"Target, {share(target)}", [(0, target), (span, target)], "reference"))
    seen = [{}, *(own[0].slice for own in drawn[: len(_SERIES)])]
    for since in sorted({_day(change.since) for change in changes if change.slice in seen})[:_MOST_TICKS]:
        x = (since - days[0]).days
        curves.append(Curve(f"Shift on {since}", [(x, 0), (x, y.top)], "shift"))
    caption = (
        f"The share of exposure that “{group}” received each {over}. The less data a line stands on, the "
        "more it moves by chance."
    )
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
    if is_long:  # a label that names only a month must stand at its start
        starts = [n for n in range(span + 1) if (first + timedelta(n)).day == 1]
    else:
        starts = list(range(0, span + 1, _LONGEST_PERIOD[over]))
    ticks = {n: first + timedelta(n) for n in starts[:: ceil(len(starts) / _MOST_TICKS)]}
    labels = [(n, f"{day:%b %Y}" if is_long else f"{day.day} {day:%b}") for n, day in ticks.items()]
    return Axis(f"{over.capitalize()}, from {first} to {days[-1]}", span, labels)


def _table(evaluation: Evaluation, result: Result, rows: Sequence[SliceResult], noun: str) -> Iterator[Block]:
    cells = []
    for own in rows[:_ROWS_SHOWN]:
        gap, ends = own.metrics["delta_e"], own.intervals.get("delta_e")
        likely = " to ".join(POINTS.figure(float(end)) for end in ends) if ends else MISSING
        cells.append(
            [
                Cell(slice_name(own.slice, own.period)),
                _worst_off(evaluation, own),
                Cell(MISSING if gap is None else POINTS.figure(gap)),
                Cell(likely),
                Cell(number(own.lists)),
            ]
        )
    is_cut = len(rows) > len(cells)
    yield Heading(f"The worst {len(cells)} of {count(len(rows), noun)}" if is_cut else f"Each {noun}")
    counted = "Impressions" if result.by_row else "Lists"
    headings = [noun.capitalize(), "Worst-off group", "Widest gap, in points", "Likely range", counted]
    yield PageTable(headings, cells, labels=2)


def _worst_off(evaluation: Evaluation, row: SliceResult) -> Cell:
    parts = ((row.attributes.get(scope.by, row), scope.group) for scope in evaluation.scopes)
    worst = [own for part, only in parts for own in standings(part.groups, only)[:1]]
    own = max(worst, key=lambda own: own.harm, default=None)
    if own is None:
        return Cell(MISSING)
    return Cell(own.name, suffix=f"{share(own.exposure)}, target {share(own.target)}")
