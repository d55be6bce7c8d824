"""An evaluation as rows for a spreadsheet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.slices.results import SliceResult, slice_name
from provfair.metrics.registry import attribute_metrics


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
            record[f"{name}_change"] = difference.value
            record[f"{name}_change_low"], record[f"{name}_change_high"] = difference.interval
    for group, values in result.groups.items():
        record |= {f"{key}:{group}": value for key, value in values.items()}
    return record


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
