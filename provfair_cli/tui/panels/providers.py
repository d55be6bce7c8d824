"""Every provider's exposure before and after, in the order that the user picks."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import Static

from provfair.core.text import count
from provfair.evaluation.result import ProviderChange, provider_changes
from provfair_cli.tui.panels.base import NOTHING_YET, Panel
from provfair_cli.tui.state.runner import View
from provfair_cli.tui.styling.text import fitted

_NAME, _NUMBER = 20, 11
_COLUMNS: dict[str, tuple[int, Callable[[ProviderChange], Any]]] = {
    "Provider": (_NAME, lambda row: row.provider),
    "Group": (_NAME, lambda row: row.group or ""),
    "Before": (_NUMBER, lambda row: row.before),
    "After": (_NUMBER, lambda row: row.after),
    "Change": (_NUMBER, lambda row: row.after - row.before),
}
_TABLE = sum(width for width, _ in _COLUMNS.values())


class ProviderRows(ScrollView, can_focus=True):
    """Draws only the rows in sight, so that a million providers scroll as quickly as ten."""

    rows: Sequence[ProviderChange] = ()
    _largest = 1.0

    def fill(self, rows: Sequence[ProviderChange]) -> None:
        self.rows = rows
        self._largest = max((abs(row.after - row.before) for row in rows), default=0) or 1
        self.virtual_size = Size(0, len(rows))
        self.refresh()

    def render_line(self, y: int) -> Strip:
        place, width = y + self.scroll_offset.y, self.size.width
        text = self._row(self.rows[place], width - _TABLE - 6) if place < len(self.rows) else Text()
        strip = Strip(text.render(self.app.console)).adjust_cell_length(width, self.rich_style)
        return strip.apply_style(self.rich_style)

    def _row(self, row: ProviderChange, room: int) -> Text:
        moved = row.after - row.before
        style = "green" if moved > 0 else "red" if moved < 0 else "dim"
        return Text.assemble(
            fitted(row.provider, _NAME - 1) + " ",
            fitted(row.group or "–", _NAME),
            f"{row.before:>{_NUMBER}.3%}{row.after:>{_NUMBER}.3%}",
            (f"{moved:>+z{_NUMBER}.3%}  {'▆' * round(abs(moved) / self._largest * room)}", style),
        )


class ProviderPanel(Panel):
    BORDER_TITLE = "Providers"
    BORDER_SUBTITLE = "b sort by the next column  v reverse"
    BINDINGS: ClassVar = [("b", "next_column"), ("v", "reverse")]

    _column, _descending = "Change", True

    def compose(self) -> ComposeResult:
        yield Static()
        yield ProviderRows()

    def draw(self, view: View) -> None:
        rows, heading = [], NOTHING_YET
        if view.outcome:
            results = view.outcome.evaluation.results
            rows = provider_changes(results[0], results[-1])
            rows.sort(key=_COLUMNS[self._column][1], reverse=self._descending)
            self.border_title = f"Shares of all exposure, for {count(len(rows), 'provider')}"
            heading = self._heading() if rows else Text("No column names the providers. Press 1 to give one.")
        self.query_one(Static).update(heading)
        self.query_one(ProviderRows).fill(rows)

    def action_next_column(self) -> None:
        names = list(_COLUMNS)
        self._sort(names[(names.index(self._column) + 1) % len(names)])

    def action_reverse(self) -> None:
        self._sort(self._column)

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.content_region.offset
        edge = 0
        for name, (width, _) in _COLUMNS.items():
            if y == 0 and edge <= x < edge + width:
                self._sort(name)
            edge += width

    def _sort(self, column: str) -> None:
        self._descending = not self._descending if column == self._column else _COLUMNS[column][0] == _NUMBER
        self._column = column
        self.query_one(ProviderRows).scroll_home(animate=False)
        if self.view:
            self.draw(self.view)

    def _heading(self) -> Text:
        heading = Text(style="bold")
        for name, (width, _) in _COLUMNS.items():
            title = f"{name} {'▼' if self._descending else '▲'}" if name == self._column else name
            heading += title.rjust(width) if width == _NUMBER else title.ljust(width)
        return heading
