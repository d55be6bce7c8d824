"""An evaluation as a page, and as rows for a spreadsheet."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.slices.results import SliceResult, slice_name
from provfair.metrics.registry import METRICS, attribute_metrics
from provfair_cli.render.page import (
    MISSING,
    Cell,
    Element,
    Heading,
    Line,
    Page,
    PageTable,
    Tone,
    margin,
    number,
)
from provfair_cli.render.slices import slice_elements, slice_records
from provfair_cli.render.verdict import gate_elements, scope

MARK = "*"
_CLICKS = {"clicks": "Clicks", "ctr": "CTR"}
_HEADLINE_METRICS = ("delta_e", "ndcg")
# These say nothing new unless the other metric is above 0.
_SHOWN_IF_ANY = {
    "short_lists": "short_lists",
    "delta_e_best": "unlabelled_exposure",
    "delta_e_worst": "unlabelled_exposure",
}


def evaluation_page(evaluation: Evaluation, verdict_first: bool = False) -> Page:
    """The verdict goes where it is seen: last in a terminal, and first in a pull request."""
    title = f"{'Exposure in the' if evaluation.by else 'The'} top {evaluation.k}, {scope(evaluation)}"
    attributes = evaluation.by_attribute() if evaluation.by else []
    groups = [groups_table(own.results, own.by if len(attributes) > 1 else "Group") for own in attributes]
    body: list[Element] = [Heading(title), *groups, metrics_table(evaluation.results)]
    legend = interval_legend(evaluation.results)
    if len(evaluation.results) > 1:
        legend += f" {MARK} marks a statistically significant difference from {evaluation.results[0].name}."
    if len(evaluation.results) > 2:
        body.append(_differences_table(evaluation.results))
    body += [Line(legend, "faint"), *(Line(note, "faint") for note in notes_of(evaluation.results))]
    body += slice_elements(evaluation)
    verdict = list(gate_elements(evaluation))
    return verdict + body if verdict_first else body + verdict


def interval_legend(results: Sequence[Result]) -> str:
    units = dict.fromkeys(result.interval_unit for result in results)
    caveat = "" if list(units) == ["user"] else ", taken as independent since no user is named"
    return f"± is a 95% interval over {' or '.join(unit + 's' for unit in units)}{caveat}."


def groups_table(results: Sequence[Result], heading: str = "Group") -> PageTable:
    last = results[-1].groups
    shares = [
        key for key in ("catalog", "interactions") if any(row[key] is not None for row in last.values())
    ]
    clicks = _CLICKS if any("ctr" in row for row in last.values()) and len(results) == 1 else {}
    rows = [
        [
            Cell(group),
            *(Cell(number(values[key])) for key in shares),
            Cell(number(values["target"]), "strong"),
            *(Cell(number(list(result.groups.values())[index]["exposure"])) for result in results),
            *(Cell(number(values[key])) for key in clicks),
        ]
        for index, (group, values) in enumerate(last.items())
    ]
    names = [result.name for result in results] if len(results) > 1 else ["Exposure"]
    return PageTable([heading, *map(str.capitalize, shares), "Target", *names, *clicks.values()], rows)


def metrics_table(results: Sequence[Result]) -> PageTable:
    """One or two results show their intervals. More show only a mark, to fit side by side."""
    rows = [[Cell(label), *(Cell(number(n)) for n in counts)] for label, counts in _counts(results)]
    headings = ["Metric", *(result.name for result in results)]
    if len(results) == 2:
        headings.append("Change")
        rows = [[*row, Cell("")] for row in rows]
    for _, family in groupby(_shown_metrics(results), key=lambda name: METRICS[name].family):
        rows.append([])
        for name in family:
            for label, own in _metric_rows(results, name):
                row = [Cell(label, "strong" if name in _HEADLINE_METRICS else "plain")]
                row += [_value(result, name, brief=len(own) > 2) for result in own]
                rows.append([*row, change(own[1], name)] if len(own) == 2 else row)
    return PageTable(headings, rows)


def change(result: Result, name: str) -> Cell:
    """A metric's difference from the reference, with its paired interval."""
    difference = result.differences.get(name)
    if difference is None:
        return Cell(MISSING)
    suffix = margin(difference.value, difference.interval)
    if difference.significant:
        suffix += f" {MARK}"
    return Cell(number(difference.value, signed=True), _tone(result, name), suffix)


def notes_of(results: Sequence[Result]) -> Iterator[str]:
    """Each note once, with the names of the results that it is about unless it is about all."""
    owners: dict[str, list[str]] = {}
    for result in results:
        for note in (*result.notes, *result.reasons()):
            owners.setdefault(note, []).append(result.name)
    for note, names in owners.items():
        yield note if len(names) == len(results) else f"{', '.join(names)}: {note}"


def evaluation_records(evaluation: Evaluation) -> list[dict[str, Any]]:
    """A row for each result and each of its slices: metrics, intervals, differences and groups' shares."""
    records, is_sliced = [], any(result.slices for result in evaluation.results)
    for result in evaluation.results:
        where = {"slice": slice_name({}), "period": None} if is_sliced else {}
        record: dict[str, Any] = {"name": result.name, **where, "users": result.users, **result.metrics}
        if evaluation.gate:
            checks = [check.passed for check in evaluation.gate.every_check if check.result == result.name]
            record["passed"] = all(checks) if checks else None
            record["unprotected"] = "|".join(evaluation.unprotected)
        records.append(record | _figures(result))
        for own, columns in slice_records(evaluation, result):
            records.append(
                {"name": result.name, "users": own.users, **columns, **own.metrics, **_figures(own)}
            )
    return records


def _figures(result: Result | SliceResult) -> dict[str, float | None]:
    record = _details(result, list(result.metrics))
    names = [name for name in attribute_metrics() if name in result.metrics]
    for by, own in result.attributes.items():
        values = {name: own.metrics[name] for name in names} | _details(own, names)
        record |= {f"{by}.{key}": value for key, value in values.items()}
    return record | {"lists": result.lists}


def _details(result: Result | SliceResult, names: Sequence[str]) -> dict[str, float | None]:
    """The intervals and differences of these metrics, and each group's shares."""
    record: dict[str, float | None] = {}
    for name in filter(result.intervals.__contains__, names):
        record[f"{name}_low"], record[f"{name}_high"] = result.intervals[name]
    differences = result.differences if isinstance(result, Result) else {}
    for name in names:
        if (difference := differences.get(name)) and difference.interval:
            record[f"{name}_change"] = difference.value
            record[f"{name}_change_low"], record[f"{name}_change_high"] = difference.interval
    for group, values in result.groups.items():
        record |= {f"{key}:{group}": value for key, value in values.items()}
    return record


def _counts(results: Sequence[Result]) -> Iterator[tuple[str, list[int | None]]]:
    """Lists have a row of their own only where they are not users."""
    users = [result.users if result.interval_unit == "user" else None for result in results]
    for label, by_row in (("Lists", False), ("Impressions", True)):
        lists = [result.lists if result.by_row == by_row else None for result in results]
        if any(own not in (None, n) for own, n in zip(lists, users, strict=True)):
            yield label, lists
    if any(users):
        yield "Users", users


def _metric_rows(results: Sequence[Result], name: str) -> Iterator[tuple[str, Sequence[Result]]]:
    """A label and the results for each of a metric's rows: one, or one for each attribute that has it."""
    metric = METRICS[name]
    has_several = metric.per_attribute and bool(results[-1].attributes)
    columns = [result.by_attribute().values() if has_several else [result] for result in results]
    for own in zip(*columns, strict=False):
        if _is_worth_a_row(name, own):
            yield f"{metric.label}, {own[-1].by}" if has_several else metric.label, own


def _is_worth_a_row(name: str, results: Sequence[Result]) -> bool:
    if name in _SHOWN_IF_ANY and not any(result.metrics[_SHOWN_IF_ANY[name]] for result in results):
        return False
    return any(result.metrics[name] is not None for result in results)


def _shown_metrics(results: Sequence[Result]) -> list[str]:
    return [name for name in METRICS if any(_metric_rows(results, name))]


def _value(result: Result, name: str, brief: bool) -> Cell:
    value = result.metrics[name]
    if value is None or not brief:
        return Cell(number(value), suffix=margin(value or 0, result.intervals.get(name)))
    difference = result.differences.get(name)
    return Cell(number(value), _tone(result, name), MARK if difference and difference.significant else "")


def _tone(result: Result, name: str) -> Tone:
    difference, better = result.differences.get(name), METRICS[name].better
    if difference is None or not difference.significant or better is None:
        return "plain"
    return "good" if (difference.value > 0) == (better == "higher") else "bad"


def _differences_table(results: Sequence[Result]) -> PageTable:
    names = [name for name in _HEADLINE_METRICS if any(name in result.differences for result in results)]
    rows = [[Cell(result.name), *(change(result, name) for name in names)] for result in results[1:]]
    return PageTable([f"Change from {results[0].name}", *(METRICS[name].label for name in names)], rows)
