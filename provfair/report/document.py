"""What a report consists of, charts included. The templates draw it, and escape all of its text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby
from math import ceil, floor, log10
from typing import Literal, NamedTuple, TypeAlias

from jinja2 import Environment, PackageLoader, StrictUndefined

from provfair.core.text import printable
from provfair.core.units import POINTS
from provfair.evaluation.systems import AFTER, BEFORE
from provfair.metrics.registry import RULED
from provfair.pages.page import Element

_MOST_STEPS = 5

Point = tuple[float, float]


# Where the parts of a chart go, in percent of its plot, so that one drawing fits any page.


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


@dataclass(frozen=True)
class Entry:
    """One item of a list, with a smaller line under it. `passed` marks a rule, and `code` is to be copied."""

    text: str
    detail: str = ""
    passed: bool | None = None
    code: str = ""


@dataclass(frozen=True)
class Entries:
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Picture:
    """`draw` gives an SVG image in Base64, and is called only if the picture is shown."""

    draw: Callable[[], str]
    about: str


Block: TypeAlias = Element | BarChart | LineChart | Entries | Picture


@dataclass(frozen=True)
class Section:
    """One without blocks is left out."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, kw_only=True)
class Document:
    """Only the `appendix` may name options and metrics as they are typed.

    Attributes:
        facts: the date and what was measured, by label.
        verdict: the headline, and then the other findings.
    """

    title: str
    facts: Mapping[str, str] = field(default_factory=dict)
    outcome: Literal["passed", "failed", "measured", "explained"]
    verdict: Sequence[str]
    caveats: Sequence[str]
    introduction: str = ""
    sections: Sequence[Section]
    appendix: Sequence[Section] = ()

    def html(self, template: str = "report.html") -> str:
        environment = Environment(
            loader=PackageLoader("provfair.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_shown,
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        return environment.get_template(template).render(vars(self))


def _shown(value: object) -> object:
    """A macro's output is a subclass of str, and has been through here already."""
    return printable(value) if type(value) is str else value


def amount(metric: str, value: float, is_change: bool = False) -> str:
    """A rule's number in its unit, with the digits that the user wrote and no more.

    >>> amount("delta_e", 0.01), amount("coverage", 0.5), amount("coverage", 0.025, is_change=True)
    ('1 percentage point', '50%', '2.5 percentage points')
    """
    unit = RULED[metric].unit.of_change if is_change else RULED[metric].unit
    figure = unit.figure(value, extra=8)
    figure = figure.rstrip("0").removesuffix(".") if "." in figure else figure
    if unit is POINTS:
        return "1 percentage point" if figure == "1" else f"{figure} percentage points"
    return figure + unit.symbol


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(texts: Iterable[str]) -> str:
    """
    >>> listed("abc"), listed("a")
    ('a, b and c', 'a')
    """
    *others, last = texts
    return f"{', '.join(others)} and {last}" if others else last


def day_in_words(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def labels_of(names: Mapping[str, str], is_reranking: bool) -> Mapping[str, str]:
    """What charts and tables call each set of lists. `names` are their short names."""
    return dict(zip(names, (BEFORE, AFTER), strict=True)) if is_reranking and len(names) == 2 else names


def full_names(names: Mapping[str, str], is_reranking: bool) -> list[str]:
    """What the head of the report calls them."""
    stand_ins = {BEFORE: "the lists before re-ranking", AFTER: "the re-ranked lists"} if is_reranking else {}
    return [stand_ins.get(name, short) for name, short in names.items()]
