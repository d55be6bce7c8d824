"""The metrics as tables: the few that anyone can read, and all of them."""

from collections.abc import Iterator, Mapping

from provfair.core.units import POINTS, share
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.summary import Summary
from provfair.metrics.registry import METRICS
from provfair_cli.render.evaluation import is_measured, value_cell
from provfair_cli.render.page import Cell, Line, PageTable
from provfair_cli.report.document import Block
from provfair_cli.report.words import sentence

_KEY_METRICS = (
    "delta_e",
    "exposure_ratio",
    "providers_shown",
    "top_provider_share",
    "coverage",
    "ndcg",
    "hit_rate",
    "lists_mostly_changed",
)


def key_figures(summary: Summary, names: Mapping[str, str]) -> Iterator[Block]:
    results = summary.evaluation.results
    yield from (Line(_cost(summary.evaluation, result, names)) for result in results[1:])
    rows = []
    for name in _KEY_METRICS:
        metric = METRICS[name]
        for by, parts in summary.measured(name):
            label = sentence(_by(metric.subject, by))
            if metric.unit is POINTS:
                label += ", in percentage points"
            texts = (metric.unit.text(part.metrics[name]).removesuffix(POINTS.symbol) for part in parts)
            rows.append([Cell(label), *map(Cell, texts)])
    yield PageTable(["", *names.values()], rows)
    if is_measured("ndcg", results):
        yield Line(
            "The accuracy score runs from 0 to 1. It is higher when the items that users went on to pick "
            "stand nearer the top of their lists.",
            "faint",
        )


def all_figures(summary: Summary, names: Mapping[str, str]) -> Iterator[Block]:
    rows = [
        [Cell(_by(metric.label, by)), *(value_cell(part, name, "interval") for part in parts)]
        for name, metric in METRICS.items()
        for by, parts in summary.measured(name)
    ]
    yield PageTable(["Metric", *names.values()], rows)
    yield Line("Beside a value is its 95% interval. pp means percentage points.", "faint")


def _by(label: str, attribute: str | None) -> str:
    return f"{label}, by {attribute}" if attribute else label


def _cost(evaluation: Evaluation, result: Result, names: Mapping[str, str]) -> str:
    reference = evaluation.results[0]
    before, difference = reference.metrics["ndcg"], result.differences.get("ndcg")
    subject = f"In “{names[result.name]}”, accuracy" if len(evaluation.results) > 2 else "Accuracy"
    if difference is None or not before:
        stages = evaluation.stages.get(result.name, ())
        before, after = next(filter(None, (stage.scores for stage in stages)), (0, 0))
        unknown = f"{subject} could not be compared, because {_why_not(result, names[reference.name])}."
        if before <= 0:
            return unknown
        return f"{unknown} The lists keep {share(after / before)} of the model's own score."
    if not difference.value:
        return f"{subject} is the same as in “{names[reference.name]}”."
    change = f"{share(abs(difference.value) / before)} {'higher' if difference.value > 0 else 'lower'}"
    chance = "Chance does not explain that" if difference.significant else "Chance could explain that"
    return f"{subject} is {change} than in “{names[reference.name]}”. {chance}."


def _why_not(result: Result, reference: str) -> str:
    if not result.same_test_split:
        return "the test splits differ"
    if "ndcg" in result.differences:
        return f"“{reference}” has no test item in any list"
    return "no test interactions were given"
