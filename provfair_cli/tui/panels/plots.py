"""A textual-plot widget that follows the theme, with as many ticks as fit its size."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
from textual_plot import HiResMode, NumericAxisFormatter, PlotWidget

_COLUMNS_PER_TICK, _ROWS_PER_TICK = 9, 3


class _Ticks(NumericAxisFormatter):
    """At most `most` round ticks."""

    def __init__(self, most: int, as_percent: bool = False, whole: bool = False) -> None:
        self._most, self._as_percent, self._whole = max(most, 2), as_percent, whole

    def get_ticks(self, min_: float, max_: float, max_ticks: int = 8) -> list[float]:
        ticks = [round(tick, 9) + 0.0 for tick in super().get_ticks(min_, max_) if min_ < tick < max_]
        ticks = [tick for tick in ticks if tick.is_integer() or not self._whole]
        return ticks[:: -(-len(ticks) // self._most) or 1]

    def get_labels_for_ticks(self, ticks: Sequence[float]) -> list[str]:
        values = [Decimal(f"{tick * (100 if self._as_percent else 1):.9g}") for tick in ticks]
        places = max([0, *(-int(value.as_tuple().exponent) for value in values)])
        return [f"{value:.{places}f}{'%' if self._as_percent else ''}" for value in values]


class Plot(PlotWidget, can_focus=False):
    _heights = 0.0, 1.0

    def __init__(self) -> None:
        super().__init__(allow_pan_and_zoom=False)

    def on_mount(self) -> None:
        self.margin_top, self.margin_bottom, self.margin_left = 0, 1, 7

    def frame(self, xs: Sequence[float], ys: Sequence[float], *, x_is_share: bool = False) -> None:
        """Clear the plot, and make room for these values. The x values are shares, or else counts."""
        self.clear()
        self.set_xlimits(*_padded(xs, 0.04))
        self._heights = _padded(ys, 0.1)
        self.set_ylimits(*self._heights)
        most = (self.size.width - self.margin_left) // _COLUMNS_PER_TICK
        self.set_x_formatter(_Ticks(most, as_percent=x_is_share, whole=not x_is_share))
        self.set_y_formatter(_Ticks(max(self.size.height // _ROWS_PER_TICK, 3)))

    def line(self, xs: Sequence[float], ys: Sequence[float], color: str = "primary") -> None:
        self.plot(xs, ys, line_style=self._color(color), hires_mode=HiResMode.BRAILLE)

    def rule(self, x: float) -> None:
        """A vertical line. `add_v_line` would draw it over the marks."""
        ys = np.linspace(*self._heights, 2 * self.size.height)[1:-1]
        self.scatter([x] * len(ys), ys, marker="┃", marker_style=self._color("secondary"))

    def mark(self, x: float, y: float, marker: str, color: str = "foreground") -> None:
        self.scatter([x], [y], marker=marker, marker_style=f"bold {self._color(color)}")

    def _color(self, name: str) -> str:
        return self.app.theme_variables[name][:7]  # without any alpha, which Rich cannot parse


def _padded(values: Sequence[float], part: float) -> tuple[float, float]:
    low, high = min(values, default=0), max(values, default=1)
    room = max((high - low) * part, abs(high) * 0.002, 0.0002)
    return low - room, high + room
