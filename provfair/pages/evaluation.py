"""An evaluation as a page with every group and metric, and as rows for a spreadsheet."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal

from provfair.data.slices import slice_name
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Difference, Result
from provfair.evaluation.slices import SliceResult
from provfair.evaluation.summary import Summary, summarize
from provfair.metrics.registry import METRICS, attribute_metrics
from provfair.pages.page import MISSING, Cell, Element, Heading, Line, Page, PageTable, Tone, number
from provfair.pages.verdict import (
    SLICES_SHOWN,
    groups_table,
    outcome_tables,
    scope,
    slice_elements,
    verdict_elements,
)

MARK = "*"
_Suffix = Literal["interval", "mark", "none"]
_HEADLINE_METRICS = ("delta_e", "clicks_per_list", "revenue_per_list", "ndcg")
# These say nothing new unless the other metric is above 0.
_SHOWN_IF_ANY = {
    "short_lists": "short_lists",
    "delta_e_best": "unlabelled_exposure",
    "delta_e_worst": "unlabelled_exposure",
}


def evaluation_page(evaluation: Evaluation, verdict_first: bool = False) -> Page:
    """The verdict goes where it is seen: last in a terminal, and first in a pull request, above a fold."""
    summary, results = summarize(evaluation), evaluation.results
    attributes = summary.attributes
    groups = [groups_table(summary, part, part.by if len(attributes) > 1 else "Group") for part in attributes]
    heading = Heading(title(evaluation), folds=verdict_first and evaluation.gate is not None)
    body: list[Element] = [heading, *groups, metrics_table(summary)]
    legend = interval_legend(results)
    if len(results) > 1:
        legend += f" {MARK} marks a statistically significant difference from {results[0].name}."
    if len(results) > 2:
        body.append(_differences_table(results))
    body += [Line(text, "faint") for text in (legend, *summary.notes())]
    body += slice_elements(summary, evaluation.inputs)
    body += outcome_tables(summary, SLICES_SHOWN)
    verdict = list(verdict_elements(summary, with_failures=verdict_first))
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
    summary: Summary, only: Collection[str] | None = None, by_attribute: Collection[str] = METRICS
) -> PageTable:
    """Every metric, or `only` some. Of one that is not `by_attribute`, the worst attribute's is shown.

    Values give up their intervals where they would not fit side by side.
    """
    results = summary.evaluation.results
    rows = [
        [Cell(label), *(Cell(number(size)) for size in sizes)]
        for label, sizes in _counts(results)
        if only is None or "users" in only or len(set(sizes)) > 1
    ]
    names = list(summary.names.values()) if len(results) > 1 else ["Value"]
    if len(results) == 2:
        names.append("Change")
        rows = [[*row, Cell("")] for row in rows]
    suffix: _Suffix = "mark" if len(results) > 2 else "none" if only and len(results) == 2 else "interval"
    shown = [name for name in METRICS if (name in only if only else _says_something(name, results))]
    for _, family in groupby(shown, key=lambda name: METRICS[name].family):
        rows += [] if only else [[]]
        for name in family:
            for label, parts in _metric_rows(summary, name, name in by_attribute):
                row = [Cell(label, "strong" if name in _HEADLINE_METRICS else "plain")]
                row += [value_cell(part, name, suffix) for part in parts]
                rows.append([*row, change(parts[1], name)] if len(parts) == 2 else row)
    return PageTable(["Metric", *names], rows)


def is_measured(name: str, results: Sequence[Result]) -> bool:
    return any(result.metrics[name] is not None for result in results)


def _metric_rows(summary: Summary, name: str, by_attribute: bool) -> list[tuple[str, Sequence[Result]]]:
    """A label and the results for each of a metric's rows."""
    metric, results = METRICS[name], summary.evaluation.results
    if metric.per_attribute and len(summary.attributes) > 1 and not by_attribute:
        return [(f"{metric.label}, worst", results)] if is_measured(name, results) else []
    return [(f"{metric.label}, {by}" if by else metric.label, parts) for by, parts in summary.measured(name)]


def value_cell(result: Result, name: str, suffix: _Suffix) -> Cell:
    value, unit = result.metrics[name], METRICS[name].unit
    if value is None or suffix == "none":
        return Cell(unit.text(value))
    if suffix == "interval":
        return Cell(unit.text(value), suffix=unit.interval(value, result.intervals.get(name)))
    difference = result.differences.get(name)
    return Cell(unit.text(value), _tone(result, name), MARK if difference and difference.significant else "")


def change(result: Result, name: str) -> Cell:
    """A metric's difference from the reference, with its paired interval."""
    difference, unit = result.differences.get(name), METRICS[name].unit.of_change
    if difference is None:
        return Cell(MISSING)
    value, ends = difference.value, difference.interval
    extra = unit.places_to_exclude_zero(value, ends) if ends and difference.significant else 0
    suffix = unit.interval(value, ends, extra)
    if difference.significant:
        suffix += f" {MARK}"
    return Cell(unit.text(value, signed=True, extra=extra), _tone(result, name), suffix)


def _counts(results: Sequence[Result]) -> Iterator[tuple[str, list[int | None]]]:
    """Lists get a row only where their number is not that of the users."""
    users = [result.users if result.interval_unit == "user" else None for result in results]
    for label, by_row in (("Lists", False), ("Impressions", True)):
        lists = [result.lists if result.by_row == by_row else None for result in results]
        if any(n_lists not in (None, n) for n_lists, n in zip(lists, users, strict=True)):
            yield label, lists
    if any(users):
        yield "Users", users


def _says_something(name: str, results: Sequence[Result]) -> bool:
    if name in _SHOWN_IF_ANY and not any(result.metrics[_SHOWN_IF_ANY[name]] for result in results):
        return False
    return is_measured(name, results)


def _tone(result: Result, name: str) -> Tone:
    difference, better = result.differences.get(name), METRICS[name].better
    if difference is None or not difference.significant or better is None:
        return "plain"
    return "good" if (difference.value > 0) == (better == "higher") else "bad"


def _differences_table(results: Sequence[Result]) -> PageTable:
    names = [name for name in _HEADLINE_METRICS if any(name in result.differences for result in results)]
    rows = [[Cell(result.name), *(change(result, name) for name in names)] for result in results[1:]]
    return PageTable([f"Change from {results[0].name}", *(METRICS[name].label for name in names)], rows)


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
        for part, columns in _slice_records(evaluation, result):
            records.append(
                {"name": result.name, "users": part.users, **columns, **part.metrics, **_figures(part)}
            )
    return records


def _figures(result: Result | SliceResult) -> dict[str, float | None]:
    record = _details(result, list(result.metrics))
    names = [name for name in attribute_metrics() if name in result.metrics]
    for by, part in result.attributes.items():
        values = {name: part.metrics[name] for name in names} | _details(part, names)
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
            record |= _change_columns(f"{name}_change", difference)
    for group, values in result.groups.items():
        record |= {f"{key}:{group}": value for key, value in values.items()}
    return record


def _change_columns(prefix: str, difference: Difference | None) -> dict[str, float]:
    if not (difference and difference.interval):
        return {}
    low, high = difference.interval
    return {
        **{prefix: difference.value, f"{prefix}_low": low, f"{prefix}_high": high},
        **_change_columns(f"{prefix}_relative", difference.relative),
        **_change_columns(f"{prefix}_changed_slots", difference.changed_slots),
    }


def _slice_records(evaluation: Evaluation, result: Result) -> Iterator[tuple[SliceResult, dict[str, Any]]]:
    """Each slice and period, with the columns that only its row has."""

    def key(values: Mapping[str, str | None], period: str | None) -> tuple[Any, ...]:
        return *values.items(), period

    outcomes: dict[tuple[Any, ...], dict[str, bool]] = {}
    for check in evaluation.gate.slice_checks if evaluation.gate else ():
        if check.result == result.name:
            outcome = outcomes.setdefault(
                key(check.slice, check.period), {"passed": True, "too_small": False}
            )
            outcome["passed"] &= check.passed
            outcome["too_small"] |= check.too_small
    # Of two attributes that shift at once, the wider shift stays.
    changes = {
        key(change.slice, change.since): {"delta_e_before": change.before, "delta_e_after": change.after}
        for change in reversed(result.changes)
    }
    for row in result.slices:
        place = key(row.slice, row.period)
        where = {"slice": slice_name(row.slice), "period": row.period}
        values = {f"slice:{name}": value for name, value in row.slice.items()}
        yield row, where | values | outcomes.get(place, {}) | changes.get(place, {})
