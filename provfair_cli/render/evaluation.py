"""An evaluation as a page with every group and metric."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Literal

from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.metrics.registry import METRICS
from provfair_cli.render.groups import groups_table
from provfair_cli.render.names import short_names
from provfair_cli.render.outcome import verdict_elements
from provfair_cli.render.page import MISSING, Cell, Element, Heading, Line, Page, PageTable, Tone, number
from provfair_cli.render.slices import slice_elements
from provfair_cli.render.units import unit_of
from provfair_cli.render.verdict import scope

MARK = "*"
_Suffix = Literal["interval", "mark", "none"]
_HEADLINE_METRICS = ("delta_e", "ndcg")
# These say nothing new unless the other metric is above 0.
_SHOWN_IF_ANY = {
    "short_lists": "short_lists",
    "delta_e_best": "unlabelled_exposure",
    "delta_e_worst": "unlabelled_exposure",
}


def evaluation_page(evaluation: Evaluation, verdict_first: bool = False) -> Page:
    """The verdict goes where it is seen: last in a terminal, and first in a pull request."""
    attributes = evaluation.by_attribute() if evaluation.by else []
    groups = [groups_table(own.results, own.by if len(attributes) > 1 else "Group") for own in attributes]
    body: list[Element] = [Heading(title(evaluation)), *groups, metrics_table(evaluation.results)]
    legend = interval_legend(evaluation.results)
    if len(evaluation.results) > 1:
        legend += f" {MARK} marks a statistically significant difference from {evaluation.results[0].name}."
    if len(evaluation.results) > 2:
        body.append(_differences_table(evaluation.results))
    body += [Line(legend, "faint"), *(Line(note, "faint") for note in notes_of(evaluation.results))]
    body += slice_elements(evaluation)
    verdict = list(verdict_elements(evaluation))
    return verdict + body if verdict_first else [*body, Line(""), *verdict]


def title(evaluation: Evaluation) -> str:
    return f"{'Exposure in the' if evaluation.by else 'The'} top {evaluation.k}, {scope(evaluation)}"


def interval_legend(results: Sequence[Result]) -> str:
    units = " or ".join(dict.fromkeys(f"{result.interval_unit}s" for result in results))
    return f"± and [ ] give a 95% interval over {units}{interval_caveat(results)}. pp is percentage points."


def interval_caveat(results: Sequence[Result]) -> str:
    are_users = all(result.interval_unit == "user" for result in results)
    return "" if are_users else ", taken as independent since no user is named"


def metrics_table(
    results: Sequence[Result], only: Collection[str] | None = None, by_attribute: Collection[str] = METRICS
) -> PageTable:
    """Every metric, or `only` some. Of one that is not `by_attribute`, the worst attribute's is shown.

    Values give up their intervals where they would not fit side by side.
    """
    counts = [
        (label, own)
        for label, own in _counts(results)
        if only is None or "users" in only or len(set(own)) > 1
    ]
    rows = [[Cell(label), *(Cell(number(n)) for n in own)] for label, own in counts]
    names = list(short_names(results).values()) if len(results) > 1 else ["Value"]
    if len(results) == 2:
        names.append("Change")
        rows = [[*row, Cell("")] for row in rows]
    suffix: _Suffix = "mark" if len(results) > 2 else "none" if only and len(results) == 2 else "interval"
    shown = [name for name in METRICS if (name in only if only else _says_something(name, results))]
    for _, family in groupby(shown, key=lambda name: METRICS[name].family):
        rows += [] if only else [[]]
        for name in family:
            for label, own in metric_rows(results, name, name in by_attribute):
                row = [Cell(label, "strong" if name in _HEADLINE_METRICS else "plain")]
                row += [value_cell(result, name, suffix) for result in own]
                rows.append([*row, change(own[1], name)] if len(own) == 2 else row)
    return PageTable(["Metric", *names], rows)


def metric_rows(
    results: Sequence[Result], name: str, by_attribute: bool = False
) -> Iterator[tuple[str, Sequence[Result]]]:
    """A label and the results for each of a metric's rows: one, or one for each attribute that has it."""
    metric = METRICS[name]
    has_several = metric.per_attribute and bool(results[-1].attributes)
    columns = [own.by_attribute().values() if has_several and by_attribute else [own] for own in results]
    for own in zip(*columns, strict=False):
        if any(result.metrics[name] is not None for result in own):
            which = own[-1].by if by_attribute else "worst"
            yield f"{metric.label}, {which}" if has_several else metric.label, own


def value_cell(result: Result, name: str, suffix: _Suffix) -> Cell:
    value, unit = result.metrics[name], unit_of(name)
    if value is None or suffix == "none":
        return Cell(unit.text(value))
    if suffix == "interval":
        return Cell(unit.text(value), suffix=unit.interval(value, result.intervals.get(name)))
    difference = result.differences.get(name)
    return Cell(unit.text(value), _tone(result, name), MARK if difference and difference.significant else "")


def change(result: Result, name: str) -> Cell:
    """A metric's difference from the reference, with its paired interval."""
    difference, unit = result.differences.get(name), unit_of(name).of_change
    if difference is None:
        return Cell(MISSING)
    value, ends = difference.value, difference.interval
    extra = unit.places_to_exclude_zero(value, ends) if ends and difference.significant else 0
    suffix = unit.interval(value, ends, extra) + f" {MARK}" * difference.significant
    return Cell(unit.text(value, signed=True, extra=extra), _tone(result, name), suffix)


def notes_of(results: Sequence[Result], with_reasons: bool = True) -> Iterator[str]:
    """Each note once, with the names of the results that it is about unless it is about all."""
    owners: dict[str, list[str]] = {}
    for result, name in zip(results, short_names(results).values(), strict=True):
        for note in (*result.notes, *(result.reasons() if with_reasons else ())):
            owners.setdefault(note, []).append(name)
    for note, names in owners.items():
        yield note if len(names) == len(results) else f"{', '.join(names)}: {note}"


def _counts(results: Sequence[Result]) -> Iterator[tuple[str, list[int | None]]]:
    """Lists have a row of their own only where they are not users."""
    users = [result.users if result.interval_unit == "user" else None for result in results]
    for label, by_row in (("Lists", False), ("Impressions", True)):
        lists = [result.lists if result.by_row == by_row else None for result in results]
        if any(own not in (None, n) for own, n in zip(lists, users, strict=True)):
            yield label, lists
    if any(users):
        yield "Users", users


def _says_something(name: str, results: Sequence[Result]) -> bool:
    if name in _SHOWN_IF_ANY and not any(result.metrics[_SHOWN_IF_ANY[name]] for result in results):
        return False
    return any(metric_rows(results, name))


def _tone(result: Result, name: str) -> Tone:
    difference, better = result.differences.get(name), METRICS[name].better
    if difference is None or not difference.significant or better is None:
        return "plain"
    return "good" if (difference.value > 0) == (better == "higher") else "bad"


def _differences_table(results: Sequence[Result]) -> PageTable:
    names = [name for name in _HEADLINE_METRICS if any(name in result.differences for result in results)]
    rows = [[Cell(result.name), *(change(result, name) for name in names)] for result in results[1:]]
    return PageTable([f"Change from {results[0].name}", *(METRICS[name].label for name in names)], rows)
