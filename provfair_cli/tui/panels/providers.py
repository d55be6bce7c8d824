"""Every provider's exposure, in the order that the user picks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import Static

from provfair.core.text import count
from provfair.core.units import PERCENT, POINTS
from provfair.evaluation.summary import ProviderRow, summarize
from provfair_cli.tui.panels.base import Panel, nothing_yet
from provfair_cli.tui.panels.rows import INDENT, Rows
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import ACCENT, bar, fitted

_NAME, _GROUP, _NUMBER = 22, 12, 10
_EXTRA_PLACES = 1  # Most providers have a tiny share.


_KEYS: dict[str, Callable[[ProviderRow], Any]] = {
    "Provider": lambda row: row.name.casefold(),
    "Group": lambda row: row.group or "",
    "Exposure": lambda row: row.after,
    "Before": lambda row: row.before,
    "After": lambda row: row.after,
    "Change": lambda row: row.change,
}
_WIDTHS = {"Provider": _NAME, "Group": _GROUP, "Change": _NUMBER + 1}
_WORDS = ("Provider", "Group")


class ProviderPanel(Panel):
    BORDER_TITLE = "Providers"
    BINDINGS: ClassVar = [("b", "next_column"), ("v", "reverse")]

    @dataclass
    class Chosen(Message):
        provider: str

    _columns: Sequence[str] = (*_WORDS, "Exposure")
    _column, _descending = "", True
    _rows: Sequence[ProviderRow] = ()
    _outcome: PlanOutcome | None = None
    _every: Sequence[ProviderRow] = ()

    def compose(self) -> ComposeResult:
        yield Static()
        yield Rows()

    def on_mount(self) -> None:
        if self.id:
            self.border_subtitle = "Enter explain  / find  b sort by the next column  v reverse"

    def draw(self, view: View) -> None:
        outcome, table = view.outcome, self.query_one(Rows)
        # The cursor stays on its provider while the dial turns, unless it was left at the top.
        followed = self._rows[table.cursor].id if table.cursor else None
        if outcome is not self._outcome:
            self._outcome, self._every = outcome, summarize(outcome.evaluation).providers if outcome else ()
        self._columns = (
            *_WORDS,
            *(("Before", "After", "Change") if outcome and outcome.before else ("Exposure",)),
        )
        if self._column not in self._columns:
            self._column, self._descending = self._columns[-1], True
        rows = [row for row in self._every if not view.search or view.matches(row.id, row.name, row.group)]
        self._rows = rows = sorted(rows, key=_KEYS[self._column], reverse=self._descending)

        self.query_one(Static).update(self._heading() if rows else _why_none(view, bool(self._every)))
        if self._every:
            found = f"{len(rows):,} of " if view.search else ""
            self.border_title = f"Shares of all exposure, for {found}{count(len(self._every), 'provider')}"
        value = _KEYS[self._columns[-1]]
        largest = max((abs(value(row)) for row in self._every), default=0) or 1
        cursor = next((place for place, row in enumerate(rows) if row.id == followed), 0) if followed else 0
        table.fill(len(rows), lambda place: self._line(rows[place], value(rows[place]) / largest), cursor)

    def action_next_column(self) -> None:
        self._sort(self._columns[(self._columns.index(self._column) + 1) % len(self._columns)])

    def action_reverse(self) -> None:
        self._sort(self._column)

    def on_rows_chosen(self, event: Rows.Chosen) -> None:
        self.post_message(self.Chosen(self._rows[event.place].id))

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.content_region.offset
        edge = INDENT
        for name in self._columns:
            if y == 0 and edge <= x < edge + _width(name):
                self._sort(name)
            edge += _width(name)

    def _sort(self, column: str) -> None:
        self._descending = not self._descending if column == self._column else column not in _WORDS
        self._column, self.query_one(Rows).cursor = column, 0
        if self.view:
            self.draw(self.view)

    def _heading(self) -> Text:
        heading = Text(" " * INDENT, "bold")
        for name in self._columns:
            title = f"{name} {'▼' if self._descending else '▲'}" if name == self._column else name
            heading += title.ljust(_width(name)) if name in _WORDS else title.rjust(_width(name))
        return heading

    def _line(self, row: ProviderRow, part: float) -> Text:
        text = Text.assemble(fitted(row.name, _NAME - 1), " ", fitted(row.group or "–", _GROUP))
        style = ACCENT
        for name in self._columns[len(_WORDS) :]:
            if name == "Change":
                style = "green" if part > 0 else "red" if part < 0 else "dim"
                text.append(POINTS.text(row.change, True, _EXTRA_PLACES).rjust(_width(name)), style)
            else:
                text.append(PERCENT.text(_KEYS[name](row), extra=_EXTRA_PLACES).rjust(_NUMBER))
        room = self.size.width - text.cell_len - INDENT - 3
        return Text.assemble(text, " ", (bar(abs(part), max(room, 1)), style))


def _width(column: str) -> int:
    return _WIDTHS.get(column, _NUMBER)


def _why_none(view: View, has_providers: bool) -> Text:
    if view.outcome is None:
        return nothing_yet(view)
    if has_providers:
        return Text("No provider's name, id or group holds that text.", "dim")
    has_form = any(field.name == "providers" for field in view.pipeline.plan.fields("data"))
    remedy = " Press 1 to give a table that does." if has_form else ""
    return Text(f"No column names the providers.{remedy}", "dim")
