"""A log's slices in the report: the worst of them, and one group's exposure over time as SVG."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.slices.results import SliceResult, slice_name
from provfair_cli.render.page import PageTable
from provfair_cli.render.slices import by_slice, change_in_words, periods_of, slices_table
from provfair_cli.report.chart import COLOURS, INCHES, TEXT_COLOUR, Width, short, svg

_SLICES_CHARTED = 4
_ROWS_SHOWN = 20
_MOST_MARKERS = 45


@dataclass(frozen=True)
class Section:
    """What the report says of one log. `group` is the one whose exposure the charts show."""

    name: str
    changes: Sequence[str]
    table: PageTable
    n_rows: int
    group: str
    charts: dict[Width, Markup]


def slice_sections(evaluation: Evaluation) -> Iterator[Section]:
    for result in evaluation.inputs:
        if not result.slices:
            continue
        periods, slices = periods_of(result), [whole for whole, _ in by_slice(result) if whole]
        rows, heading = (slices, "Slice") if slices else (periods, str(evaluation.over).capitalize())
        table = slices_table(evaluation, result, rows[:_ROWS_SHOWN] if slices else rows, heading)
        by, group = _charted_group(evaluation, result)
        draw = partial(_figure, result, by, group)
        charts = {width: svg(partial(draw, width)) for width in INCHES} if len(periods) > 1 else {}
        changes = [change_in_words(change) for change in result.changes[:_ROWS_SHOWN]]
        yield Section(result.name, changes, table, len(rows), group, charts)


def _charted_group(evaluation: Evaluation, result: Result) -> tuple[str, str]:
    """The attribute and the group that shifted most, or else the one furthest below its target."""
    if result.changes:
        return result.changes[0].attribute, result.changes[0].group
    _, by, group = min(
        ((row["exposure"] or 0) - (row["target"] or 0), by, name)
        for by, part in result.by_attribute().items()
        for name, row in part.groups.items()
        if evaluation.group == name or evaluation.group not in part.groups
    )
    return by, group


def _figure(result: Result, by: str, group: str, width: Width) -> Figure:
    figure = Figure((INCHES[width], 3.6), layout="constrained")
    axes = figure.add_subplot()
    (_, overall), *slices = by_slice(result)
    days = [own.period or "" for own in overall]
    times = date2num([date.fromisoformat(day) for day in days])  # type: ignore[no-untyped-call]

    def shares(periods: Sequence[SliceResult]) -> list[float]:
        """A period without lists breaks the line."""
        known = {own.period: own.attributes.get(by, own).groups[group]["exposure"] for own in periods}
        return [np.nan if (share := known.get(day)) is None else share for day in days]

    shifted = [change.slice for change in result.changes[:_SLICES_CHARTED]]
    slices.sort(key=lambda own: own[1][0].slice not in shifted)
    marker = "." if len(days) <= _MOST_MARKERS else ""
    for (_, periods), colour in zip(slices[:_SLICES_CHARTED], COLOURS, strict=False):
        label = short(slice_name(periods[0].slice), width)
        axes.plot(times, shares(periods), color=colour, linewidth=1.2, marker=marker, label=label)
    axes.plot(times, shares(overall), color=TEXT_COLOUR, linewidth=2.2, marker=marker, label="all")
    target = result.by_attribute()[by].groups[group]["target"] or 0
    axes.axhline(target, color=TEXT_COLOUR, linewidth=1, linestyle="--", label="target")

    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.set_ylabel(f"{short(group, 'narrow')}:\nshare of exposure")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    locator = AutoDateLocator(minticks=min(len(days) - 1, 3), maxticks=8 if width == "wide" else 6)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e6e6e6")
    lines = axes.get_lines()  # given one by one, since a label that starts with _ would be left out
    labels = [str(line.get_label()) for line in lines]
    figure.legend(lines, labels, loc="outside upper center", ncols=3 if width == "wide" else 2, frameon=False)
    return figure
