"""The report's sentences and tables."""

from collections.abc import Sequence

from provfair.data.attention import Attention
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import ProviderChange, Result, provider_changes
from provfair.evaluation.slices.results import slice_name
from provfair.metrics.registry import METRICS
from provfair_cli.render.page import MISSING, Cell, PageTable, number
from provfair_cli.render.verdict import failed_slices, failing_results, furthest_group, percent

_PROVIDERS_SHOWN = 8
_TARGETS = {
    "catalog": "its share of the catalog",
    "equal": "an equal share",
    "interactions": "its share of past interactions",
}
_KEY_METRICS = {
    "delta_e": "Widest gap from a target",
    "exposure_ratio": "Worst-off group's exposure, as a share of its target",
    "hit_rate": "Users shown something that they went on to pick",
    "coverage": "Catalog shown to anyone",
    "coverage_minority": "Items of “{minority}” shown to anyone",
    "providers_shown": "Providers shown to anyone",
}


def target_in_words(evaluation: Evaluation) -> str:
    targets = {
        own.by: _TARGETS.get(own.target, f"a share set by hand ({own.target})") for own in evaluation.scopes
    }
    if len(set(targets.values())) == 1:
        return targets[evaluation.by]
    return ", and ".join(f"{words} by {by}" for by, words in targets.items())


def attention_in_words(evaluation: Evaluation) -> str:
    attention = Attention.of(evaluation.attention)
    if attention.kind == "log":
        return (
            "Place p of a list gets exposure in proportion to 1 / log₂(p + 1), so the third place counts "
            "half as much as the first."
        )
    if attention.kind == "uniform":
        return "Every place of a list gets the same exposure."
    if attention.kind == "geometric":
        return f"Each place gets {attention.numbers[0] * 100:g}% of the exposure of the place before it."
    return f"The places of a list get exposure in proportion to {attention.text.replace(',', ', ')}."


def verdict_sentence(whole: Evaluation) -> str:
    """A sentence about the worst input and attribute: one that fails, or else the one with the widest gap."""
    checks = whole.gate.checks if whole.gate else ()
    failed = [check for check in checks if not check.passed]
    failing = {check.result for check in failed}

    def badness(pair: tuple[Evaluation, Result]) -> tuple[bool, bool, float]:
        own, result = pair
        return result in failing_results(own), result.name in failing, result.metrics["delta_e"] or 0

    evaluation, worst = max(((own, r) for own in whole.by_attribute() for r in own.inputs), key=badness)
    several = len(evaluation.inputs) > 1
    furthest = furthest_group(evaluation, worst)
    if furthest is None:
        return "No recommended item has a known group, so fairness could not be measured."

    group, exposure, target = furthest
    who = f"the group “{group}”" if evaluation.minority else f"the group furthest off, “{group}”,"
    who = f"by {evaluation.by}, {who}" if len(whole.scopes) > 1 else who
    finding = f"{who} receives {percent(exposure, target)} of the exposure"
    if several:
        finding += f" in “{worst.name}”"
    finding += f", against a target of {percent(target, exposure)}"
    if evaluation.baseline and not several and (earlier := evaluation.baseline.groups.get(group)):
        finding += "" if earlier["exposure"] is None else f" (it was {percent(earlier['exposure'])})"
    if not checks:
        return f"{finding[0].upper()}{finding[1:]}."
    if not failing and (slices := failed_slices(whole)):
        where = slice_name(slices[0].slice, slices[0].period)
        where += f" of “{slices[0].result}”" if several else ""
        return f"The recommendations pass as a whole, but fail in {where}. Overall, {finding}."
    if not failing:
        return f"The recommendations pass every check: {finding}."
    subject = (
        f"{len(failing)} of the {len(evaluation.inputs)} sets of lists" if several else "The recommendations"
    )
    fail = "fails" if several and len(failing) == 1 else "fail"
    if any(check.rule.concerns_disparity for check in failed):
        return f"{subject} {fail} the fairness check: {finding}."
    return f"{subject} {fail} the check {failed[0].text}, while {finding}."


def cost_in_words(evaluation: Evaluation, result: Result) -> str:
    reference = evaluation.results[0]
    before, difference = reference.metrics["ndcg"], result.differences.get("ndcg")
    subject = f"In “{result.name}”, accuracy" if len(evaluation.results) > 2 else "Accuracy"
    if difference is None or not before:
        stages = evaluation.stages.get(result.name, ())
        before, after = next(filter(None, (stage.scores for stage in stages)), (0, 0))
        unknown = f"{subject} could not be compared, because {_why_not_compared(result, reference)}."
        if before <= 0:
            return unknown
        return f"{unknown} The lists keep {after / before:.1%} of the model's own score."
    direction = "higher" if difference.value > 0 else "lower"
    significance = "statistically significant" if difference.significant else "not statistically significant"
    return (
        f"{subject} is {abs(difference.value) / before:.1%} {direction} than in “{reference.name}” "
        f"(NDCG {number(result.metrics['ndcg'])} against {number(before)}), which is {significance}."
    )


def _why_not_compared(result: Result, reference: Result) -> str:
    if not result.same_test_split:
        return "the test splits differ"
    if "ndcg" in result.differences:
        return f"“{reference.name}” has no test item in any list"
    return "no test interactions were given"


def shares_table(results: Sequence[Result]) -> PageTable:
    columns = [list(result.groups.values()) for result in results]
    rows = [
        [Cell(group), _share(row["target"]), *(_share(column[index]["exposure"]) for column in columns)]
        for index, (group, row) in enumerate(results[-1].groups.items())
    ]
    names = [result.name for result in results] if len(results) > 1 else ["Received"]
    return PageTable(["Group", "Target", *names], rows)


def key_metrics_table(evaluation: Evaluation) -> PageTable:
    rows = []
    for name, label in _KEY_METRICS.items():
        parts = evaluation.by_attribute() if METRICS[name].per_attribute else [evaluation]
        for own in parts:
            values = [result.metrics[name] for result in own.results]
            text = label.format(minority=own.minority) + (f", by {own.by}" if len(parts) > 1 else "")
            rows += [[Cell(text), *map(_share, values)]] if any(v is not None for v in values) else []
    return PageTable(["", *(result.name for result in evaluation.results)], rows)


def provider_tables(evaluation: Evaluation) -> dict[str, PageTable]:
    """Tables by title: the providers who gain and lose most or, with no comparison, who get most."""
    first, *others = evaluation.results
    if not others:
        most = sorted(provider_changes(first, first), key=lambda change: -change.after)[:_PROVIDERS_SHOWN]
        return {"Most exposure": _providers(most, compared=False)} if most else {}
    tables = {}
    for result in others:
        changes = provider_changes(first, result)
        where = f" in “{result.name}”" if len(others) > 1 else ""
        gains = [change for change in changes if change.after - change.before > 1e-12]
        losses = [change for change in reversed(changes) if change.before - change.after > 1e-12]
        for title, chosen in ((f"Gain most{where}", gains), (f"Lose most{where}", losses)):
            if chosen:
                tables[title] = _providers(chosen[:_PROVIDERS_SHOWN], compared=True)
    return tables


def steps(evaluation: Evaluation) -> list[Sequence[str]]:
    """Each stage's summary, once however many inputs share it."""
    summaries = (tuple(stage.summary) for stages in evaluation.stages.values() for stage in stages)
    return [summary for summary in dict.fromkeys(summaries) if summary]


def _providers(changes: Sequence[ProviderChange], compared: bool) -> PageTable:
    rows = []
    for change in changes:
        shares = [change.before, change.after] if compared else [change.after]
        rows.append([Cell(change.provider), Cell(change.group or MISSING), *map(_share, shares)])
    headings = ["Before", "After"] if compared else ["Exposure"]
    return PageTable(["Provider", "Group", *headings], rows, labels=2)


def _share(share: float | None) -> Cell:
    return Cell(MISSING if share is None else f"{share:.2%}")
