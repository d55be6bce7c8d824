"""An evaluation on one screen: the groups, the metrics that matter, and the verdict."""

from collections.abc import Iterator
from typing import NamedTuple

from provfair.core.spelling import in_shell, spelled
from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import Priority
from provfair.evaluation.summary import Summary, summarize
from provfair.metrics.registry import METRICS
from provfair_cli.render.evaluation import (
    MARK,
    interval_caveat,
    is_measured,
    metrics_table,
    title,
    value_cell,
)
from provfair_cli.render.groups import key_groups_table, target_and_exposures
from provfair_cli.render.outcome import brief_verdict_elements
from provfair_cli.render.page import SCREEN_LINES, Cell, Element, Heading, Line, Page, PageTable
from provfair_cli.render.slices import slice_elements
from provfair_cli.render.terminal import fits_width, fitted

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
    summary = summarize(evaluation)
    return fitted((list(_elements(summary, detail)) for detail in _LEVELS), room)


def key_metrics_table(summary: Summary, most: int = 6) -> PageTable:
    """`most` metrics, and any others that a rule names."""
    return metrics_table(summary, _key_metrics(summary, most), _by_attribute(summary))


def _elements(summary: Summary, detail: _Detail) -> Iterator[Element]:
    results = summary.evaluation.results
    yield Heading(title(summary.evaluation))
    if len(results) > _MOST_COLUMNS:
        yield _systems_table(summary, detail)
    else:
        if summary.attributes:
            yield key_groups_table(summary, detail.groups)
        yield key_metrics_table(summary, detail.metrics)
    yield Line(_brief_legend(summary), "faint")
    if detail.asides and (reason := results[-1].null_reasons.get("ndcg")):
        yield Line(f"No accuracy: {spelled(reason, in_shell)}.", "faint")
    yield from (Line(note, "warning") for note in summary.notes(with_reasons=False))
    yield from slice_elements(summary, summary.worst_first[:1], detail.slices, detail.failures)
    yield Line("")
    last = Priority.ASIDE if detail.asides else Priority.EXPOSURE
    yield from brief_verdict_elements(summary, detail.failures, last)


def _ruled(summary: Summary) -> list[str]:
    return [check.rule.metric for check in summary.checks if check.rule.metric in METRICS]


def _by_attribute(summary: Summary) -> list[str]:
    """The metrics that get a row for each attribute. Of the others, the worst is shown."""
    return ["delta_e", *_ruled(summary)]


def _key_metrics(summary: Summary, most: int) -> list[str]:
    """Those that matter most come first."""
    results = summary.evaluation.results
    measured = [name for name in _KEY_METRICS if is_measured(name, results)]
    if all((result.metrics["unlabelled_exposure"] or 0) < _MUCH_UNLABELLED for result in results):
        measured = [name for name in measured if name != "unlabelled_exposure"]
    return list(dict.fromkeys([*measured[:1], *_ruled(summary), *measured[:most]]))


def _brief_legend(summary: Summary) -> str:
    results = summary.evaluation.results
    if len(results) > 2:
        return f"{MARK} differs significantly from {summary.names[results[0].name]}. --all shows more."
    last = results[-1]
    units = count((last.interval_unit == "user" and last.users) or last.lists, last.interval_unit)
    mark = f"; {MARK} is significant" if len(results) > 1 else ""
    return f"95% intervals over {units}{interval_caveat(results)}{mark}. --all shows more."


def _systems_table(summary: Summary, detail: _Detail) -> PageTable:
    """A row for each result, as they are too many for columns, with each attribute's most harmed group."""
    results, checked = summary.evaluation.results, {check.result for check in summary.checks}
    indent = "  " if checked else ""

    def label(name: str) -> Cell:
        if name in summary.failing:
            return Cell(f"✗ {summary.names[name]}", "bad")
        return Cell(("✓ " if name in checked else indent) + summary.names[name])

    # Each column has the target first, and then a cell for each result.
    columns = [("Lists", [Cell(f"{indent}Target", "strong"), *map(label, summary.names)])]
    columns += [(groups[0].name, target_and_exposures(groups[0])) for groups in summary.groups.values()]

    # The first result is the reference. If not all the others fit, those that do worst stay.
    others = [result for result in summary.worst_first if result is not results[0]]
    kept = [results[0], *others[: detail.groups + detail.metrics]]
    places = [0] if summary.groups else []
    places += [place for place, result in enumerate(results, 1) if result in kept]

    def table() -> PageTable:
        rows = [[cells[place] for _, cells in columns] for place in places]
        if rest := len(results) - len(kept):
            rows.append([Cell(f"({rest:,} more)", "faint"), *[Cell("")] * (len(columns) - 1)])
        return PageTable([heading for heading, _ in columns], rows)

    for name in _key_metrics(summary, detail.metrics):
        columns.append(
            (METRICS[name].label, [Cell(""), *(value_cell(result, name, "mark") for result in results)])
        )
        if name not in _by_attribute(summary) and not fits_width(table()):
            columns.pop()
    return table()
