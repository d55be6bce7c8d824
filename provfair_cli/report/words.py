"""Metrics, dates and names as a reader who is not an engineer would say them."""

from collections.abc import Iterable, Mapping
from datetime import date

from provfair.core.units import POINTS
from provfair.evaluation.systems import AFTER, BEFORE
from provfair.metrics.registry import RULED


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
