"""A textual-plot widget that follows the theme, with as many ticks as fit its size."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Literal

import numpy as np
from textual.geometry import Size
from textual.widget import Widget
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget

Unit = Literal["number", "count", "share", "points", "multiple", "date"]
"""A date is its ordinal."""

_COLUMNS_PER_TICK, _COLUMNS_PER_DATE, _ROWS_PER_TICK = 9, 15, 3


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
