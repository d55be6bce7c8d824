"""Where the parts of a chart go, in percent of its plot, so that one drawing fits any page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor, log10
from typing import NamedTuple

_MOST_STEPS = 5

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """A linear axis from zero to `top`, with a label at each of its ticks."""

    title: str
    top: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def of_shares(cls, title: str, shares: Iterable[float]) -> "Axis":
        """It ends at the first round number that leaves no share out.

        >>> [label for _, label in Axis.of_shares("", [0.031, 0.0555]).ticks]
        ['0%', '2%', '4%', '6%']
        """
        largest = round(max(shares, default=0), 12) or 1
        unit = 10.0 ** floor(log10(largest / _MOST_STEPS))
        step = next(unit * n for n in (1, 2, 5, 10) if round(largest / (unit * n), 9) <= _MOST_STEPS)
        values = [n * step for n in range(ceil(round(largest / step, 9)) + 1)]
        places = max(0, -floor(round(log10(step), 9)) - 2)
        return cls(title, values[-1], [(value, f"{value:.{places if value else 0}%}") for value in values])

    def place(self, value: float) -> float:
        return round(100 * value / self.top, 2)


class Bar(NamedTuple):
    """A `muted` bar is what the others are compared with."""

    label: str
    share: float
    text: str
    muted: bool = False
    target: float | None = None


class BarGroup(NamedTuple):
    name: str
    about: str
    bars: Sequence[Bar]


@dataclass(frozen=True)
class BarChart:
    """Every bar and target stands on one axis, so a larger share always has a longer bar."""

    groups: Sequence[BarGroup]
    measure: str
    caption: str

    @property
    def axis(self) -> Axis:
        bars = (bar for group in self.groups for bar in group.bars)
        return Axis.of_shares(self.measure, (max(bar.share, bar.target or 0) for bar in bars))

    @property
    def longest_label(self) -> int:
        return max(len(bar.label) for group in self.groups for bar in group.bars)


class Curve(NamedTuple):
    """None among the `points` breaks the line. `style` is a class of the style sheet."""

    label: str
    points: Sequence[Point | None]
    style: str
    dotted: bool = False


@dataclass(frozen=True)
class LineChart:
    """The first curve is drawn on top."""

    x: Axis
    y: Axis
    curves: Sequence[Curve]
    caption: str

    def line(self, curve: Curve) -> str:
        return "".join(f"M{'L'.join(stretch)}" for stretch in self._stretches(curve))

    def dots(self, curve: Curve) -> str:
        """A point between two breaks would not be seen without one."""
        stretches = (stretch for stretch in self._stretches(curve) if curve.dotted or len(stretch) == 1)
        return "".join(f"M{point}h0" for stretch in stretches for point in stretch)

    def _stretches(self, curve: Curve) -> list[list[str]]:
        return [
            [f"{self.x.place(x):g} {100 - self.y.place(y):.2f}" for x, y in filter(None, points)]
            for is_known, points in groupby(curve.points, bool)
            if is_known
        ]
