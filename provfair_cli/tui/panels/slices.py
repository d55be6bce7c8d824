"""The Slices view: a log's slices, worst first, and the trend of the one under the cursor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from rich.text import Text
from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import Static

from provfair.core.text import count
from provfair.evaluation.findings import change_in_words
from provfair.evaluation.result import Result
from provfair.evaluation.summary import SliceRow, summarize
from provfair_cli.render.page import Cell, Line, Page, PageTable
from provfair_cli.render.slices import slices_table
from provfair_cli.tui.panels.base import Panel, nothing_yet
from provfair_cli.tui.panels.plots import Plot
from provfair_cli.tui.panels.rows import INDENT, Rows
from provfair_cli.tui.state.labels import in_form
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.pages import table_lines
from provfair_cli.tui.styling.text import plain

_NO_SLICES = (
    f"Press 1, and name a column such as a market in {in_form('slice')}, or choose a {in_form('over')}."
)


class SlicePanel(Panel):
    @dataclass
    class Chosen(Message):
        title: str
        page: Page

    _outcome: PlanOutcome | None = None
    _log: Sequence[SliceRow] = ()
    _rows: Sequence[SliceRow] = ()

    def compose(self) -> ComposeResult:
        yield Static(id="slice-heading")
        yield Rows()
        yield Static(id="slice-change")
        yield Plot()

    def draw(self, view: View) -> None:
        rows, heading = self.query_one(Rows), self.query_one("#slice-heading", Static)
        outcome, current = view.outcome, self._rows[rows.cursor].name if self._rows else None
        if outcome is not self._outcome:
            self._outcome = outcome
            self._log = summarize(outcome.evaluation).slices.get(outcome.result.name, ()) if outcome else ()
        self._rows = [row for row in _listed(self._log) if view.matches(row.name)]
        if outcome and self._rows:
            noun = str(outcome.evaluation.over) if self._rows[0].period else "slice"
            table = _marked_table(outcome.result, self._rows, noun)
            titles, line = table_lines(table, self.size.width - INDENT - 1)
            names = [row.name for row in self._rows]
            rows.fill(len(names), line, names.index(current) if current in names else 0)
            heading.update(Text(" " * INDENT) + titles)
            self.border_title = count(len(names), noun) + (", worst first" if noun == "slice" else "")
        else:
            rows.fill(0, lambda place: Text())
            missing = "No slice holds that text." if self._log else _NO_SLICES
            heading.update(Text(missing, "dim") if outcome else nothing_yet(view))
            self.border_title = "Slices"
        has_periods = any(row.period or row.periods for row in self._rows)
        self.set_class(has_periods, "with-trend")
        keys = "↑↓ trend  Enter each period  / find" if has_periods else "/ find"
        self.border_subtitle = keys if self._log and self.id else ""
        self.call_after_refresh(self.on_rows_moved)  # The plot has its size only after a refresh.

    def on_rows_moved(self) -> None:
        if not self.has_class("with-trend"):
            return
        row = self._rows[self.query_one(Rows).cursor]
        series = self._over_time(row)
        if change := min(row.changes, key=lambda change: change.since != row.period, default=None):
            by, group = change.attribute, change.group
            said = plain(change_in_words(change), "yellow")
        else:
            by = series.attribute
            group = series.worst.name if series.worst else next(iter(series.groups[by]))
            said = Text("No shift stands out.", "dim")
        title = f"Exposure of {group} in {series.name if series.slice else 'all lists'}, and its target"
        self.query_one("#slice-change", Static).update(Text("\n").join([plain(title, "bold"), said]))
        marked = row.period or (change.since if change else None)
        _draw_trend(self.query_one(Plot), series.periods, by, group, marked)

    def on_rows_chosen(self, event: Rows.Chosen) -> None:
        series = self._over_time(self._rows[event.place])
        if self._outcome and series.periods:
            page: Page = [
                *(Line(change_in_words(change), "warning") for change in series.changes),
                _marked_table(self._outcome.result, series.periods, str(self._outcome.evaluation.over)),
            ]
            self.post_message(self.Chosen(series.name, page))

    def _over_time(self, row: SliceRow) -> SliceRow:
        """A period's trend is that of the whole log, so that its group stays the same as the cursor moves."""
        return self._log[-1] if row.period else row


def _listed(log: Sequence[SliceRow]) -> Sequence[SliceRow]:
    """The slices, with the whole log if it has a trend. A log that is only cut by time lists its periods."""
    if not log:
        return ()
    *slices, whole = log
    return log if slices and whole.periods else slices or whole.periods


def _marked_table(result: Result, rows: Sequence[SliceRow], noun: str) -> PageTable:
    """The command's table, with a mark on each row that fails the gate, or has a period that does."""
    table, marked = slices_table(result, rows, noun.capitalize()), []
    for row, (_, *rest) in zip(rows, table.rows, strict=True):
        name = row.period or row.name
        marked.append([Cell(f"✗ {name}", "bad") if row.failed else Cell(name), *rest])
    return replace(table, rows=marked)


def _draw_trend(plot: Plot, periods: Sequence[SliceRow], by: str, group: str, marked: str | None) -> None:
    figures = {date.fromisoformat(str(row.period)): row.groups[by][group] for row in periods}
    shares = {day.toordinal(): row["exposure"] for day, row in figures.items() if row["exposure"] is not None}
    target = next(iter(figures.values()))["target"] or 0
    days = [day.toordinal() for day in figures]
    plot.frame(days, [target, *shares.values()], "date", "share")
    plot.level(target)
    plot.line(list(shares), list(shares.values()))
    if marked and (day := date.fromisoformat(marked).toordinal()) in shares:
        plot.mark(day, shares[day], "●", "warning")
