"""An evaluation on one screen: the groups, the metrics that matter, and the verdict."""

from collections.abc import Iterator
from typing import NamedTuple

from provfair.core.spelling import in_shell, spelled
from provfair.evaluation.evaluation import Evaluation
from provfair.metrics.registry import METRICS
from provfair_cli.render.evaluation import (
    MARK,
    interval_caveat,
    metric_rows,
    metrics_table,
    notes_of,
    title,
    value_cell,
)
from provfair_cli.render.groups import by_harm, exposures, key_groups_table
from provfair_cli.render.names import short_names
from provfair_cli.render.outcome import brief_verdict_elements
from provfair_cli.render.page import SCREEN_LINES, Cell, Element, Heading, Line, Page, PageTable
from provfair_cli.render.slices import slice_elements
from provfair_cli.render.terminal import fits_width, fitted
from provfair_cli.render.units import share

_KEY_METRICS = (
    "delta_e",
    "ndcg",
    "exposure_ratio",
    "unlabelled_exposure",
    "providers_shown",
    "provider_gini",
    "coverage",
    "top_provider_share",
)
_MOST_COLUMNS = 3
_MUCH_UNLABELLED = 0.01


class _Detail(NamedTuple):
    """The most rows of each kind. `asides` are sentences that only repeat a table, or advise."""

    groups: int
    metrics: int
    slices: int
    failures: int
    asides: bool


_LEVELS = (
    _Detail(12, 6, 6, 3, True),
    _Detail(10, 6, 6, 3, False),
    _Detail(8, 5, 6, 2, False),
    _Detail(7, 5, 5, 1, False),
    _Detail(7, 4, 4, 1, False),
    _Detail(5, 4, 3, 1, False),
    _Detail(5, 3, 3, 1, False),
    _Detail(4, 2, 2, 1, False),
)


def brief_page(evaluation: Evaluation, room: int = SCREEN_LINES) -> Page:
    """As much as fits in `room` lines. Notes, caveats and the rules' metrics stay even if they do not."""
    return fitted((list(_elements(evaluation, detail)) for detail in _LEVELS), room)


def key_metrics_table(evaluation: Evaluation, most: int = 6) -> PageTable:
    """`most` metrics, and any others that a rule names."""
    return metrics_table(evaluation.results, _key_metrics(evaluation, most), _by_attribute(evaluation))


def _elements(evaluation: Evaluation, detail: _Detail) -> Iterator[Element]:
    results = evaluation.results
    yield Heading(title(evaluation))
    if len(results) > _MOST_COLUMNS:
        yield _systems_table(evaluation, detail)
    else:
        yield from [key_groups_table(evaluation, detail.groups)] if evaluation.by else ()
        yield key_metrics_table(evaluation, detail.metrics)
    yield Line(_legend(evaluation), "faint")
    if detail.asides and (reason := results[-1].null_reasons.get("ndcg")):
        yield Line(f"No accuracy: {spelled(reason, in_shell)}.", "faint")
    yield from (Line(note, "warning") for note in notes_of(results, with_reasons=False))
    yield from slice_elements(evaluation, detail.slices, detail.failures, only_worst=True)
    yield Line("")
    yield from brief_verdict_elements(evaluation, detail.failures, detail.asides)


def _ruled(evaluation: Evaluation) -> list[str]:
    names = (check.rule.metric for check in (evaluation.gate.checks if evaluation.gate else ()))
    return list(filter(METRICS.__contains__, names))


def _by_attribute(evaluation: Evaluation) -> list[str]:
    """The metrics that get a row for each attribute. Of the others, the worst is shown."""
    return ["delta_e", *_ruled(evaluation)]


def _key_metrics(evaluation: Evaluation, most: int) -> list[str]:
    """Those that matter most come first."""
    results = evaluation.results
    measured = [name for name in _KEY_METRICS if any(metric_rows(results, name))]
    if all((result.metrics["unlabelled_exposure"] or 0) < _MUCH_UNLABELLED for result in results):
        measured = [name for name in measured if name != "unlabelled_exposure"]
    return list(dict.fromkeys([*measured[:1], *_ruled(evaluation), *measured[:most]]))


def _legend(evaluation: Evaluation) -> str:
    results, last = evaluation.results, evaluation.results[-1]
    if len(results) > 2:
        return f"{MARK} differs significantly from {short_names(results)[results[0].name]}. --all shows more."
    n_units = (last.interval_unit == "user" and last.users) or last.lists
    intervals = f"95% intervals over {n_units:,} {last.interval_unit}{'s' * (n_units != 1)}"
    mark = f"; {MARK} is significant" if len(results) > 1 else ""
    return f"{intervals}{interval_caveat(results)}{mark}. --all shows more."


def _systems_table(evaluation: Evaluation, detail: _Detail) -> PageTable:
    """A row for each result, as they are too many for columns, with each attribute's most harmed group."""
    results, names = evaluation.results, short_names(evaluation.results)
    checks = evaluation.gate.every_check if evaluation.gate else []
    failing = {check.result for check in checks if not check.passed}
    marks = {check.result: "✗ " if check.result in failing else "✓ " for check in checks}
    labels = [
        Cell(
            marks.get(own.name, "  " * bool(marks)) + names[own.name],
            "bad" if own.name in failing else "plain",
        )
        for own in results
    ]
    columns = [("Lists", [Cell("  " * bool(marks) + "Target", "strong"), *labels])]
    for own in evaluation.by_attribute() if evaluation.by else ():
        group = by_harm(own)[0]
        target = Cell(share(own.results[-1].groups[group]["target"]), "strong")
        columns.append((group, [target, *exposures(own.results, group)]))

    # The first result is the reference. If not all the others fit, those that do worst stay.
    worst = sorted(
        range(1, len(results)),
        key=lambda n: (results[n].name not in failing, -(results[n].metrics["delta_e"] or 0)),
    )
    kept = [0, *sorted(worst[: detail.groups + detail.metrics])]

    def table() -> PageTable:
        places = [0] * bool(evaluation.by) + [place + 1 for place in kept]
        rows = [[cells[place] for _, cells in columns] for place in places]
        if rest := len(results) - len(kept):
            rows.append([Cell(f"({rest:,} more)", "faint"), *[Cell("")] * (len(columns) - 1)])
        return PageTable([heading for heading, _ in columns], rows)

    for name in filter(METRICS.__contains__, _key_metrics(evaluation, detail.metrics)):
        columns.append((METRICS[name].label, [Cell(""), *(value_cell(own, name, "mark") for own in results)]))
        if name not in _by_attribute(evaluation) and not fits_width(table()):
            columns.pop()
    return table()
