"""A table with a cursor, which draws only the rows in sight: a million scroll as quickly as ten."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from provfair_cli.tui.styling.text import ACCENT

INDENT = 2


class Rows(ScrollView, can_focus=True):
    BINDINGS: ClassVar = [
        ("up", "move(-1)"),
        ("down", "move(1)"),
        ("pageup", "page(-1)"),
        ("pagedown", "page(1)"),
        ("home", "end(-1)"),
        ("end", "end(1)"),
        ("enter", "choose"),
    ]

    class Moved(Message):
        """The cursor is on another row."""

    @dataclass
    class Chosen(Message):
        place: int

    def __init__(self) -> None:
        super().__init__()
        self.cursor = self._length = 0
        self._line: Callable[[int], Text] = lambda place: Text()

    def fill(self, length: int, line: Callable[[int], Text], cursor: int = 0) -> None:
        self._length, self._line, self.cursor = length, line, cursor
        self.virtual_size = Size(0, length)
        self.call_after_refresh(self._show_cursor)
        self.refresh()

    def action_move(self, rows: int) -> None:
        self.cursor = max(min(self.cursor + rows, self._length - 1), 0)
        self._show_cursor()
        self.refresh()
        self.post_message(self.Moved())

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self.size.height)

    def action_end(self, direction: int) -> None:
        self.action_move(direction * self._length)

    def action_choose(self) -> None:
        if self._length:
            self.post_message(self.Chosen(self.cursor))

    def on_click(self, event: events.Click) -> None:
        place = event.y + self.scroll_offset.y
        if place == self.cursor:
            self.action_choose()
        elif place < self._length:
            self.action_move(place - self.cursor)

    def render_line(self, y: int) -> Strip:
        place, text = y + self.scroll_offset.y, Text()
        if place < self._length:
            is_current = place == self.cursor and self.has_focus
            text = Text.assemble(("▸" if is_current else "").ljust(INDENT), self._line(place))
            text.stylize(f"bold {ACCENT}", 0, 1)
            text.stylize("bold underline" if is_current else "", INDENT)
        strip = Strip(text.render(self.app.console)).adjust_cell_length(self.size.width, self.rich_style)
        return strip.apply_style(self.rich_style)

    def _show_cursor(self) -> None:
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)
