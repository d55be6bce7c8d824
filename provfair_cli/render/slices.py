"""A log's slices, periods and changes: the few that matter."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.slices.changes import Change
from provfair.evaluation.slices.missing import calendar
from provfair.evaluation.slices.results import SliceResult, slice_name
from provfair_cli.render.names import short_names
from provfair_cli.render.page import MISSING, Cell, Element, Heading, Line, PageTable, number
from provfair_cli.render.standing import standings
from provfair_cli.render.units import POINTS, share
from provfair_cli.render.verdict import worst_input

SLICES_SHOWN = 6
_MORE_PERIODS = 4  # than slices, since a table of periods needs no legend
_CHANGES_SHOWN = 3
_LONGEST_NAME = 16
_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 31


def slice_elements(
    evaluation: Evaluation,
    most: int = SLICES_SHOWN,
    most_changes: int = _CHANGES_SHOWN,
    only_worst: bool = False,
) -> Iterator[Element]:
    """Of each input, or of the one that does worst. A baseline's slices are in CSV and JSON only."""
    for result in [worst_input(evaluation)] if only_worst else evaluation.inputs:
        if result.slices:
            yield from _tables(evaluation, result, most)
            changes = [change_in_words(change) for change in other_changes(evaluation, result, most_changes)]
            yield from (Line(text, "warning") for text in changes)
            if (rest := len(result.changes) - most_changes) > 0:
                yield Line(f"JSON and CSV have {count(rest, 'smaller change')}.", "faint")


def leading_change(evaluation: Evaluation) -> Change | None:
    """Without a gate, the widest shift is the verdict if it lasts and leaves a gap wider than the total."""
    result, *others = evaluation.inputs
    if evaluation.gate or others or not result.changes:
        return None
    widest = result.changes[0]
    is_last = all(own.since <= widest.since for own in result.changes if own.slice == widest.slice)
    return widest if is_last and widest.after > max(widest.before, result.metrics["delta_e"] or 0) else None


def other_changes(evaluation: Evaluation, result: Result, most: int) -> list[Change]:
    """Of the `most` widest shifts, those that the verdict does not tell."""
    leading = leading_change(evaluation)
    return [own for own in result.changes[:most] if own is not leading]


def by_slice(result: Result) -> list[tuple[SliceResult | None, list[SliceResult]]]:
    """Each slice over all time, with its periods. All the lists come first, and have only periods."""
    series = [list(own) for _, own in groupby(result.slices, lambda own: own.slice)]
    return [(own[0], own[1:]) if own[0].slice else (None, own) for own in series]


def periods_of(result: Result) -> list[SliceResult]:
    return [own for own in result.slices if not own.slice]


def slices_table(
    evaluation: Evaluation, result: Result, rows: Sequence[SliceResult], heading: str
) -> PageTable:
    cells = [[*_cells(own), Cell(_worst_off(evaluation, own))] for own in rows]
    return PageTable([*_headings(result, heading), "Worst off (target)"], cells)


def change_in_words(change: Change) -> str:
    where = f"In {slice_name(change.slice)}" if change.slice else "Overall"
    before, after = change.exposure_before, change.exposure_after
    return (
        f"{where}, {change.group} {'fell' if after < before else 'rose'} from {share(before)} to "
        f"{share(after)} of exposure since {change.since}."
    )


def _tables(evaluation: Evaluation, result: Result, most: int) -> Iterator[Element]:
    periods, slices = periods_of(result), [(whole, own) for whole, own in by_slice(result) if whole]
    shown, notes = slices[:most], []
    heading = "Slice" if slices else str(evaluation.over).capitalize()
    if len(evaluation.results) > 1:
        yield Heading(short_names(evaluation.results)[result.name])
    if len(slices) > len(shown):
        notes.append(f"The worst {len(shown)} of {len(slices):,} slices.")
    if not periods or (not slices and len(periods) <= most + _MORE_PERIODS):
        yield slices_table(evaluation, result, periods or [whole for whole, _ in shown], heading)
    else:
        days = calendar(str(periods[0].period), str(periods[-1].period), evaluation.over or "day")
        step = ceil(len(days) / _MOST_BARS)
        rows = [(_cells(whole), own) for whole, own in shown]
        rows.append(([Cell("all"), Cell(number(result.lists)), _gap(result)], periods))
        trends = [_trend(own, days, step) for _, own in rows]
        top = max((gap for trend in trends for gap in trend if gap), default=1)
        cells = [[*own, Cell(_bars(trend, top))] for (own, _), trend in zip(rows, trends, strict=True)]
        yield PageTable([*_headings(result, heading), f"ΔE by {evaluation.over}"], cells)
        each = f" Each bar is the worst of {step}." if step > 1 else ""
        notes.append(f"Bars: {days[0]} to {days[-1]}, 0 to {POINTS.text(top)}.{each}")
    if notes:
        yield Line(" ".join(notes), "faint")


def _headings(result: Result, first: str) -> list[str]:
    return [first, "Impressions" if result.by_row else "Lists", "ΔE"]


def _cells(own: SliceResult) -> list[Cell]:
    return [Cell(slice_name(own.slice, own.period)), Cell(number(own.lists)), _gap(own)]


def _gap(own: SliceResult | Result) -> Cell:
    value = own.metrics["delta_e"]
    return Cell(POINTS.text(value), suffix=POINTS.interval(value or 0, own.intervals.get("delta_e")))


def _worst_off(evaluation: Evaluation, own: SliceResult) -> str:
    parts = zip(own.attributes.values() or [own], evaluation.scopes, strict=False)
    groups = [group for part, scope in parts for group in standings(part.groups, scope.group)[:1]]
    if not groups:
        return MISSING
    name, exposure, target = max(groups, key=lambda group: group.harm)
    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
    return f"{name} {share(exposure)} ({share(target)})"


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
