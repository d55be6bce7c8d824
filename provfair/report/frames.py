"""The tables of a result as Polars frames, with ids in the types that they were given in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from provfair.core.errors import OptionError
from provfair.core.text import quoted, suggestion
from provfair.data.run import Settings, Stage
from provfair.data.slices import slice_name
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.summary import Summary, summarize
from provfair.explanations.explain import Explanation
from provfair.explanations.funnel import STEPS, Funnel
from provfair.io.runs.catalog import with_id_types
from provfair.metrics.registry import METRICS
from provfair.pages.sweep import sweep_records
from provfair.sweeps.result import Sweep

Rows = Iterable[Mapping[str, Any]]


def frame_of(result: Evaluation | Explanation | Sweep, table: str | None) -> pl.DataFrame:
    if isinstance(result, Sweep):
        return _frame(result, {"points": sweep_records}, table, ())
    if isinstance(result, Explanation):
        return _frame(result, _OF_EXPLANATION, table, result.steps.run.stages)
    return _frame(summarize(result), _OF_EVALUATION, table, result.stages.get(result.results[-1].name, ()))


def _frame(
    source: Any, tables: Mapping[str, Callable[[Any], Rows]], table: str | None, stages: Sequence[Stage]
) -> pl.DataFrame:
    table = next(iter(tables)) if table is None else table
    if table not in tables:
        hint = suggestion(table, tables)
        raise OptionError(f"There is no table {quoted(table)}.{hint} Choose from {', '.join(tables)}.")
    frame = pl.DataFrame(list(tables[table](source)), infer_schema_length=None, strict=False)
    return with_id_types(frame, Settings.of(stages).id_types)


def _groups(summary: Summary) -> Iterator[dict[str, Any]]:
    for place, result in enumerate(summary.evaluation.results):
        for rows in summary.groups.values():
            for row in rows:
                yield {"result": result.name, "by": row.attribute, "group": row.name, **row.figures[place]}


def _metrics(summary: Summary) -> Iterator[dict[str, Any]]:
    for name in METRICS:
        for by, results in summary.measured(name):
            for result in results:
                change = result.differences.get(name)
                yield {
                    "result": result.name,
                    "metric": name,
                    "by": by,
                    "value": result.metrics[name],
                    **_ends("", result.intervals.get(name)),
                    "change": change and change.value,
                    **_ends("change_", change.interval if change else None),
                }


def _ends(prefix: str, interval: Iterable[float] | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {f"{prefix}low": low, f"{prefix}high": high}


def _slices(summary: Summary) -> Iterator[dict[str, Any]]:
    for name, wholes in summary.slices.items():
        for row in (row for whole in wholes for row in (whole, *whole.periods)):
            yield {
                "result": name,
                "slice": slice_name(row.slice),
                "period": row.period,
                "lists": row.lists,
                "delta_e": row.delta_e,
                **_ends("", row.interval),
                "by": row.attribute,
                "group": row.worst and row.worst.name,
                "exposure": row.worst and row.worst.exposure,
                "target": row.worst and row.worst.target,
                "failed": row.failed,
            }


def _providers(summary: Summary) -> Iterator[dict[str, Any]]:
    is_compared = len(summary.evaluation.results) > 1
    for row in sorted(summary.providers, key=lambda row: -row.after):
        compared = {"baseline_exposure": row.before, "change": row.change} if is_compared else {}
        yield {"provider": row.id, "name": row.name, "group": row.group, "exposure": row.after, **compared}


def _checks(summary: Summary) -> Iterator[dict[str, Any]]:
    for check in (*summary.checks, *summary.slice_checks):
        values = check.to_dict()
        values["slice"] = slice_name(values["slice"] or {})
        interval = values.pop("interval", None)
        yield values | _ends("", interval)


def _funnel(funnel: Funnel) -> dict[str, Any]:
    shares: dict[str, float | None] = {step: funnel.shares.get(step) for step in STEPS}
    return {"by": funnel.by, "group": funnel.group, "target": funnel.target, **shares}


_OF_EVALUATION: dict[str, Callable[[Summary], Rows]] = {
    "groups": _groups,
    "metrics": _metrics,
    "slices": _slices,
    "providers": _providers,
    "checks": _checks,
}
_OF_EXPLANATION: dict[str, Callable[[Explanation], Rows]] = {
    "groups": lambda result: map(_funnel, result.funnels),
    "slices": lambda result: ({"slice": slice_name(each.slice), **_funnel(each)} for each in result.slices),
    "providers": lambda result: result.providers() if result.overall.providers else [],
    "items": lambda result: result.provider.item_records() if result.provider else [],
}
