"""Metrics, dates and names as a reader who is not an engineer would say them."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import takewhile

from provfair.evaluation.systems import AFTER, BEFORE
from provfair.metrics.registry import METRICS, RULED
from provfair_cli.render.units import POINTS, unit_of

# Any other metric goes by its label and the first line of its docstring.
_PHRASES = {
    "delta_e": "the widest gap between a group's share of exposure and its target",
    "delta_v": "the widest gap between a group's share of the places in lists and its target",
    "delta_r": "the widest gap between a group's share of the model's scores and its target",
    "shortfall_e": "the most that a group's share of exposure falls short of its target",
    "exposure_ratio": "the part of its target that the worst-off group receives",
    "delta_e_best": "the widest gap from a target, with the most favorable group for unlabelled items,",
    "delta_e_worst": "the widest gap from a target, with the least favorable group for unlabelled items,",
    "unlabelled_exposure": "the share of exposure that goes to items of no known group",
    "short_lists": "the number of lists that are not full",
    "ndcg": "the accuracy score",
    "hit_rate": "the share of users who are shown something that they went on to pick",
    "coverage": "the share of the catalog that is shown to anyone",
    "coverage_minority": "the share of the minority group's items that is shown to anyone",
    "coverage_majority": "the share of the other groups' items that is shown to anyone",
    "provider_gini": "the inequality among providers, from 0 (none) to 1,",
    "providers_shown": "the share of providers who are shown to anyone",
    "top_provider_share": "the share of exposure that goes to the top 1% of providers",
    "lists_mostly_changed": "the share of lists in which most items changed",
    "users": "the number of users",
    "provider_floor": "each provider's share of exposure",
    "provider_cap": "each provider's share of exposure",
    "item_cap": "each item's share of exposure",
    "max_per": "the number of items with one value in a list",
    "max_per_provider": "the number of items of one provider in a list",
}
_TYPED = re.compile(
    "|".join([r"(?<![\w-])(--[a-z]|-k\b)|`|\brbo\b", *(key for key in METRICS if "_" in key)])
)


def phrase(metric: str) -> str:
    """What a metric measures, as the subject of a sentence."""
    own = RULED[metric]
    return _PHRASES.get(metric) or f"the measure “{own.label}” ({own.meaning[:1].lower()}{own.meaning[1:]})"


def amount(metric: str, value: float, is_change: bool = False) -> str:
    """A rule's number in its unit, with the digits that the user wrote and no more.

    >>> amount("delta_e", 0.01), amount("coverage", 0.5), amount("coverage", 0.025, is_change=True)
    ('1 percentage point', '50%', '2.5 percentage points')
    """
    unit = unit_of(metric).of_change if is_change else unit_of(metric)
    figure = unit.figure(value, extra=8)
    figure = figure.rstrip("0").removesuffix(".") if "." in figure else figure
    if unit is POINTS:
        return f"{figure} percentage point{'s' * (figure != '1')}"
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


def untyped(text: str) -> str:
    """The sentences before the first that names an option or a metric as it is typed.

    >>> untyped("3 rows have no time. Name it with --column.")
    '3 rows have no time.'
    """
    return " ".join(takewhile(lambda own: not _TYPED.search(own), re.split(r"(?<=\.) ", text)))
