"""The metrics as tables: the few that anyone can read, and all of them."""

from collections.abc import Iterator, Mapping, Sequence

from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.metrics.registry import METRICS
from provfair_cli.render.page import Cell, Line, PageTable
from provfair_cli.render.units import POINTS, share, unit_of
from provfair_cli.report.document import Block
from provfair_cli.report.words import phrase, sentence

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


def key_figures(evaluation: Evaluation, names: Mapping[str, str]) -> Iterator[Block]:
    results = evaluation.results
    yield from (Line(_cost(evaluation, result, names)) for result in results[1:])
    rows = []
    for name in _KEY_METRICS:
        unit = unit_of(name)
        for by, own in _measured(evaluation, name):
            label = sentence(phrase(name)) + by + ", in percentage points" * (unit is POINTS)
            texts = (unit.text(each.metrics[name]).removesuffix(POINTS.symbol) for each in own)
            rows.append([Cell(label), *map(Cell, texts)])
    yield PageTable(["", *names.values()], rows)
    if any(result.metrics["ndcg"] is not None for result in results):
        yield Line(
            "The accuracy score runs from 0 to 1. It is higher when the items that users went on to pick "
            "stand nearer the top of their lists.",
            "faint",
        )


def all_figures(evaluation: Evaluation, names: Mapping[str, str]) -> Iterator[Block]:
    def cell(result: Result, name: str) -> Cell:
        value, unit = result.metrics[name], unit_of(name)
        return Cell(unit.text(value), suffix=unit.interval(value or 0, result.intervals.get(name)))

    rows = [
        [Cell(metric.label + by), *(cell(result, name) for result in own)]
        for name, metric in METRICS.items()
        for by, own in _measured(evaluation, name)
    ]
    yield PageTable(["Metric", *names.values()], rows)
    yield Line("Beside a value is its 95% interval. pp means percentage points.", "faint")


def _measured(evaluation: Evaluation, metric: str) -> Iterator[tuple[str, Sequence[Result]]]:
    """The results that have a metric: once, or for each attribute with the words that name it."""
    has_several = METRICS[metric].per_attribute and len(evaluation.scopes) > 1
    for own in evaluation.by_attribute() if has_several else [evaluation]:
        if any(result.metrics[metric] is not None for result in own.results):
            yield f", by {own.by}" if has_several else "", own.results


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
