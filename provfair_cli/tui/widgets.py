"""What panels are made of: their base class, a plot, and a table that draws only the rows in sight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import ClassVar, Literal

import numpy as np
from rich.text import Text
from textual import events, on
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Static
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget

from provfair_cli.tui.styling import ACCENT
from provfair_cli.tui.view import View

Unit = Literal["number", "count", "share", "points", "multiple", "date"]
"""A date is its ordinal."""

_COLUMNS_PER_TICK, _COLUMNS_PER_DATE, _ROWS_PER_TICK = 9, 15, 3

INDENT = 2


def nothing_yet(view: View) -> Text:
    """What a panel says in place of results."""
    if view.running:
        return Text(f"Running {view.running}. The results will appear here.", "dim")
    if view.failure:
        return Text(f"There are no results, because {view.failure.stage} failed.", "dim")
    return Text("No lists yet. Press r to run the stages.", "dim")


class Panel(Widget):
    view: View | None = None
    _drawn: tuple[object, ...] = ()

    def show(self, view: View) -> None:
        self.view = view
        self._redraw_if_needed()

    def inputs(self, view: View) -> tuple[object, ...]:
        """What the drawing depends on."""
        return view.outcome, view.search

    def draw(self, view: View) -> None:
        raise NotImplementedError

    @on(events.Show)
    @on(events.Resize)
    def _redraw_if_needed(self) -> None:
        view = self.view
        if view is None or not all(node.display for node in self.ancestors_with_self):
            return
        inputs = (self.size, self.app.theme, view.outcome or nothing_yet(view), *self.inputs(view))
        if self.size.width and inputs != self._drawn:
            self._drawn = inputs
            self.draw(view)


class TextPanel(Panel, Static):
    def text(self, view: View, width: int) -> Text:
        raise NotImplementedError

    def draw(self, view: View) -> None:
        text = self.text(view, self.size.width)
        # Laying out the screen again is a good part of what a turn of the dial costs.
        self.update(text, layout=text.plain.count("\n") + 1 != self.size.height)


class _Ticks(NumericAxisFormatter):
    """At most `most` round ticks."""

    def __init__(self, most: int, unit: Unit) -> None:
        self._most, self._unit = max(most, 2), unit

    def get_ticks(self, min_: float, max_: float, max_ticks: int = 8) -> list[float]:
        ticks = [round(tick, 9) + 0.0 for tick in super().get_ticks(min_, max_) if min_ < tick < max_]
        ticks = [tick for tick in ticks if tick.is_integer() or self._unit not in ("count", "date")]
        return ticks[:: -(-len(ticks) // self._most) or 1]

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        if self._unit == "date":
            return [date.fromordinal(max(int(tick), 1)).isoformat() for tick in ticks]
        scale, symbol = {"share": (100, "%"), "points": (100, ""), "multiple": (1, "x")}.get(
            self._unit, (1, "")
        )
        values = [Decimal(f"{tick * scale:.9g}") for tick in ticks]
        places = max([0, *(-int(value.as_tuple().exponent) for value in values)])
        return [f"{value:.{places}f}{symbol}" for value in values]


class Plot(PlotWidget, can_focus=False):
    _widths = _heights = 0.0, 1.0

    def __init__(self) -> None:
        super().__init__(allow_pan_and_zoom=False)

    def on_mount(self) -> None:
        self.margin_top, self.margin_bottom, self.margin_left = 0, 1, 7

    def frame(
        self, xs: Sequence[float], ys: Sequence[float], x_unit: Unit = "count", y_unit: Unit = "number"
    ) -> None:
        """Clear the plot, and make room for these values."""
        self.clear()
        self.visible = True
        is_dated = x_unit == "date"
        self._widths, self._heights = _padded(xs, 0.04, 0.5 if is_dated else None), _padded(ys, 0.1)
        self.set_xlimits(*self._widths)
        self.set_ylimits(*self._heights)
        most = (self._room.width - self.margin_left) // (_COLUMNS_PER_DATE if is_dated else _COLUMNS_PER_TICK)
        self.set_x_formatter(_Ticks(most, x_unit))
        self.set_y_formatter(_Ticks(max(self._room.height // _ROWS_PER_TICK, 3), y_unit))

    def line(self, xs: Sequence[float], ys: Sequence[float], color: str = "primary") -> None:
        self.plot(xs, ys, line_style=self._color(color), hires_mode=HiResMode.BRAILLE)

    def rule(self, x: float) -> None:
        """A vertical line. `add_v_line` would draw it over the marks."""
        ys = np.linspace(*self._heights, 2 * self._room.height)[1:-1]
        self.scatter([x] * len(ys), ys, marker="┃", marker_style=self._color("secondary"))

    def level(self, y: float) -> None:
        """A horizontal line."""
        xs = np.linspace(*self._widths, 2 * self._room.width)[1:-1]
        self.scatter(xs, [y] * len(xs), marker="╌", marker_style=self._color("secondary"))

    def mark(self, x: float, y: float, marker: str, color: str = "foreground") -> None:
        self.scatter([x], [y], marker=marker, marker_style=f"bold {self._color(color)}")

    @property
    def _room(self) -> Size:
        """A plot has no size of its own until it has been shown."""
        return self.size if self.size.width else self.query_ancestor(Widget).size

    def _color(self, name: str) -> str:
        return self.app.theme_variables[name][:7]  # Rich cannot parse an alpha channel, so it is cut off.


def _padded(values: Sequence[float], part: float, least: float | None = None) -> tuple[float, float]:
    low, high = min(values, default=0), max(values, default=1)
    room = max((high - low) * part, least or max(abs(high) * 0.002, 0.0002))
    return low - room, high + room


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
