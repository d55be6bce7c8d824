"""The Slices view: a log's slices, worst first, and the trend of the one under the cursor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import Static

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.slices.changes import Change
from provfair.evaluation.slices.results import SliceResult, slice_name
from provfair_cli.render.page import Cell, Line, Page, PageTable
from provfair_cli.render.slices import by_slice, change_in_words, slices_table
from provfair_cli.render.standing import standings
from provfair_cli.render.verdict import failed_slices
from provfair_cli.tui.panels.base import Panel, nothing_yet
from provfair_cli.tui.panels.plots import Plot
from provfair_cli.tui.panels.rows import INDENT, Rows
from provfair_cli.tui.state.labels import in_form
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.pages import table_lines
from provfair_cli.tui.styling.text import plain

_NO_SLICES = (
    f"Press 1, and name a column such as a market in {in_form('slice')}, or choose a {in_form('over')}."
)


class _Series(NamedTuple):
    """A row of the table, and the periods that its trend has."""

    row: SliceResult
    periods: Sequence[SliceResult]


class SlicePanel(Panel):
    @dataclass
    class Chosen(Message):
        title: str
        page: Page

    _series: Sequence[_Series] = ()

    def compose(self) -> ComposeResult:
        yield Static(id="slice-heading")
        yield Rows()
        yield Static(id="slice-change")
        yield Plot()

    def draw(self, view: View) -> None:
        rows, heading = self.query_one(Rows), self.query_one("#slice-heading", Static)
        current = _name(self._series[rows.cursor].row) if self._series else None
        every = _series_of(view.outcome.result) if view.outcome else []
        self._series = [own for own in every if view.matches(_name(own.row))]
        if view.outcome and self._series:
            evaluation = view.outcome.evaluation
            noun = "slice" if every[0].row.period is None else str(evaluation.over)
            table = _table(evaluation, [own.row for own in self._series], noun)
            titles, line = table_lines(table, self.size.width - INDENT - 1)
            names = [_name(own.row) for own in self._series]
            rows.fill(len(names), line, names.index(current) if current in names else 0)
            heading.update(Text(" " * INDENT) + titles)
            self.border_title = count(len(names), noun) + ", worst first" * (noun == "slice")
        else:
            rows.fill(0, lambda place: Text())
            missing = "No slice holds that text." if every else _NO_SLICES
            heading.update(Text(missing, "dim") if view.outcome else nothing_yet(view))
            self.border_title = "Slices"
        has_periods = any(own.periods for own in self._series)
        self.set_class(has_periods, "with-trend")
        self.border_subtitle = ("↑↓ trend  Enter each period  " * has_periods + "/ find") * bool(
            every and self.id
        )
        self.call_after_refresh(self.on_rows_moved)  # the plot has its size only then

    def on_rows_moved(self) -> None:
        if not (self.view and self.view.outcome and self.has_class("with-trend")):
            return
        result, (row, periods) = self.view.outcome.result, self._series[self.query_one(Rows).cursor]
        changes = sorted(_changes(result, row), key=lambda own: own.since != row.period)
        by, group = (changes[0].attribute, changes[0].group) if changes else _most_harmed(result, row)
        title = (
            f"Exposure of {group} in {slice_name(row.slice) if row.slice else 'all lists'}, and its target"
        )
        said = (
            plain(change_in_words(changes[0]), "yellow") if changes else Text("No shift stands out.", "dim")
        )
        self.query_one("#slice-change", Static).update(Text("\n").join([plain(title, "bold"), said]))
        _draw_trend(
            self.query_one(Plot), periods, by, group, row.period or (changes[0].since if changes else None)
        )

    def on_rows_chosen(self, event: Rows.Chosen) -> None:
        row, periods = self._series[event.place]
        if self.view and (outcome := self.view.outcome) and periods:
            page: Page = [
                *(Line(change_in_words(own), "warning") for own in _changes(outcome.result, row)),
                _table(outcome.evaluation, periods, str(outcome.evaluation.over)),
            ]
            self.post_message(self.Chosen(slice_name(row.slice), page))


def _name(row: SliceResult) -> str:
    return slice_name(row.slice, row.period)


def _series_of(result: Result) -> list[_Series]:
    """The slices or, in a log that is only cut by time, the periods."""
    series = by_slice(result)
    periods = next((own for whole, own in series if whole is None), [])
    slices = [_Series(whole, own) for whole, own in series if whole]
    if not (slices and periods):
        return slices or [_Series(own, periods) for own in periods]
    parts = {by: _as_slice(own) for by, own in result.attributes.items()}
    return [*slices, _Series(replace(_as_slice(result), attributes=parts), periods)]


def _as_slice(result: Result) -> SliceResult:
    figures = result.metrics, result.intervals, result.groups, result.estimates
    return SliceResult({}, None, result.lists, result.users, *figures)


def _table(evaluation: Evaluation, rows: Sequence[SliceResult], noun: str) -> PageTable:
    """The command's table, with a mark on each row that fails the gate, or has a period that does."""
    table = slices_table(evaluation, evaluation.results[-1], rows, noun.capitalize())
    failed = {
        slice_name(own.slice, period) for own in failed_slices(evaluation) for period in (own.period, None)
    }
    marked = []
    for own, (first, *rest) in zip(rows, table.rows, strict=True):
        name = own.period or first.text
        marked.append([Cell(f"✗ {name}", "bad") if _name(own) in failed else Cell(name), *rest])
    return replace(table, rows=marked)


def _changes(result: Result, row: SliceResult) -> list[Change]:
    return [change for change in result.changes if change.slice == row.slice]


def _groups(row: SliceResult, by: str) -> Mapping[str, Mapping[str, float | None]]:
    return row.attributes.get(by, row).groups


def _most_harmed(result: Result, row: SliceResult) -> tuple[str, str]:
    """In a slice, or over all time for a period: the trend must not change its group as the cursor moves."""
    parts = {by: own.groups if row.period else _groups(row, by) for by, own in result.by_attribute().items()}
    worst = [(own.harm, by, own.name) for by, groups in parts.items() for own in standings(groups)[:1]]
    return max(worst, default=(0, result.by, next(iter(result.groups))))[1:]


def _draw_trend(plot: Plot, periods: Sequence[SliceResult], by: str, group: str, marked: str | None) -> None:
    figures = {date.fromisoformat(str(own.period)): _groups(own, by)[group] for own in periods}
    shares = {day.toordinal(): own["exposure"] for day, own in figures.items() if own["exposure"] is not None}
    target = next(iter(figures.values()))["target"] or 0
    days = [day.toordinal() for day in figures]
    plot.frame(days, [target, *shares.values()], "date", "share")
    plot.level(target)
    plot.line(list(shares), list(shares.values()))
    if marked and (day := date.fromisoformat(marked).toordinal()) in shares:
        plot.mark(day, shares[day], "●", "warning")
