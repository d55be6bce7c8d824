"""A log's slices, periods and changes: the few that matter for people, and all of them for a spreadsheet."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import ceil
from typing import Any

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.slices.changes import Change
from provfair.evaluation.slices.results import SliceResult, slice_name
from provfair_cli.render.page import MISSING, Cell, Element, Heading, Line, PageTable, margin, number
from provfair_cli.render.verdict import percent

SLICES_SHOWN = 6
_PERIODS_SHOWN = 10
_CHANGES_SHOWN = 3
_LONGEST_NAME = 16
_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 31


def slice_elements(evaluation: Evaluation) -> Iterator[Element]:
    """A baseline's slices are in CSV and JSON only."""
    for result in evaluation.inputs:
        if result.slices:
            yield from _tables(evaluation, result)
            yield from (
                Line(change_in_words(change), "warning") for change in result.changes[:_CHANGES_SHOWN]
            )
            if (rest := len(result.changes) - _CHANGES_SHOWN) > 0:
                yield Line(f"JSON and CSV have {count(rest, 'smaller change')}.", "faint")


def by_slice(result: Result) -> list[tuple[SliceResult | None, list[SliceResult]]]:
    """Each slice over all time, with its periods. All the lists come first, and have only periods."""
    series = [list(own) for _, own in groupby(result.slices, lambda own: own.slice)]
    return [(own[0], own[1:]) if own[0].slice else (None, own) for own in series]


def periods_of(result: Result) -> list[SliceResult]:
    return [own for own in result.slices if not own.slice]


def slices_table(
    evaluation: Evaluation, result: Result, rows: Sequence[SliceResult], heading: str
) -> PageTable:
    cells = [[*_cells(own), Cell(_furthest(evaluation, own))] for own in rows]
    return PageTable([*_headings(result, heading), "Furthest group (target)"], cells)


def change_in_words(change: Change) -> str:
    where = f"In {slice_name(change.slice)}" if change.slice else "Overall"
    before, after = change.exposure_before, change.exposure_after
    return (
        f"{where}, {change.group} {'fell' if after < before else 'rose'} from {percent(before, after)} to "
        f"{percent(after, before)} of the exposure on {change.since}."
    )


def _tables(evaluation: Evaluation, result: Result) -> Iterator[Element]:
    periods, slices = periods_of(result), [(whole, own) for whole, own in by_slice(result) if whole]
    shown, notes = slices[:SLICES_SHOWN], []
    heading = "Slice" if slices else str(evaluation.over).capitalize()
    if len(evaluation.results) > 1:
        yield Heading(result.name)
    if len(slices) > len(shown):
        notes.append(f"These are the worst {len(shown)} of {len(slices):,} slices.")
    if not periods or (not slices and len(periods) <= _PERIODS_SHOWN):
        yield slices_table(evaluation, result, periods or [whole for whole, _ in shown], heading)
    else:
        days = [own.period for own in periods]
        step = ceil(len(days) / _MOST_BARS)
        rows = [(_cells(whole), own) for whole, own in shown]
        rows.append(([Cell("all"), Cell(number(result.lists)), _gap(result)], periods))
        trends = [_trend(own, days, step) for _, own in rows]
        top = max((gap for trend in trends for gap in trend if gap), default=1)
        cells = [[*own, Cell(_bars(trend, top))] for (own, _), trend in zip(rows, trends, strict=True)]
        yield PageTable([*_headings(result, heading), f"ΔE by {evaluation.over}"], cells)
        each = f" Each bar is the worst of {step}." if step > 1 else ""
        notes.append(f"Bars run from {days[0]} to {days[-1]}, and from 0 to {top:.4f}.{each}")
    if notes:
        yield Line(" ".join(notes), "faint")


def _headings(result: Result, first: str) -> list[str]:
    return [first, "Impressions" if result.by_row else "Lists", "ΔE"]


def _cells(own: SliceResult) -> list[Cell]:
    return [Cell(slice_name(own.slice, own.period)), Cell(number(own.lists)), _gap(own)]


def _gap(own: SliceResult | Result) -> Cell:
    value = own.metrics["delta_e"]
    return Cell(number(value), suffix=margin(value or 0, own.intervals.get("delta_e")))


def _furthest(evaluation: Evaluation, own: SliceResult) -> str:
    gaps = [
        (round(abs(exposure - target), 9), exposure < target, name, exposure, target)
        for part in own.attributes.values() or [own]
        for name, row in part.groups.items()
        if evaluation.group == name or evaluation.group not in part.groups
        if (exposure := row["exposure"]) is not None and (target := row["target"]) is not None
    ]
    if not gaps:
        return MISSING
    *_, name, exposure, target = max(gaps)
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
    return f"{name} {percent(exposure, target)} ({percent(target, exposure)})"


def _trend(periods: Sequence[SliceResult], days: Sequence[str | None], step: int) -> list[float | None]:
    gaps = {own.period: gap for own in periods if (gap := own.metrics["delta_e"]) is not None}
    spans = (days[start : start + step] for start in range(0, len(days), step))
    return [max((gaps[day] for day in span if day in gaps), default=None) for span in spans]


def _bars(gaps: Sequence[float | None], top: float) -> str:
    """
    >>> _bars([0, 0.01, None, 0.04], 0.04)
    '▁▃·█'
    """
    return "".join("·" if gap is None else _BARS[round(gap / top * (len(_BARS) - 1))] for gap in gaps)


def slice_records(evaluation: Evaluation, result: Result) -> Iterator[tuple[SliceResult, dict[str, Any]]]:
    """Each slice and period, with the columns that only its row has."""

    def key(values: Mapping[str, str | None], period: str | None) -> tuple[Any, ...]:
        return *values.items(), period

    outcomes: dict[tuple[Any, ...], dict[str, bool]] = {}
    for check in evaluation.gate.slice_checks if evaluation.gate else ():
        if check.result == result.name:
            own = outcomes.setdefault(key(check.slice, check.period), {"passed": True, "too_small": False})
            own["passed"] &= check.passed
            own["too_small"] |= check.too_small
    # Of two attributes that shift at once, the wider shift stays.
    changes = {
        key(change.slice, change.since): {"delta_e_before": change.before, "delta_e_after": change.after}
        for change in reversed(result.changes)
    }
    for row in result.slices:
        place = key(row.slice, row.period)
        where = {"slice": slice_name(row.slice), "period": row.period}
        values = {f"slice:{name}": value for name, value in row.slice.items()}
        yield row, where | values | outcomes.get(place, {}) | changes.get(place, {})
