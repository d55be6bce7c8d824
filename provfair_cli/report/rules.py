"""A gate's rules in words, each with what was measured."""

from collections.abc import Iterator, Mapping, Sequence

from provfair.core.text import count
from provfair.core.units import in_words
from provfair.data.constraints import Amount
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.rules import Rule
from provfair.evaluation.summary import RuleRow, Summary
from provfair.evaluation.verdict import Check, SliceCheck
from provfair_cli.render.page import Cell, Line, PageTable
from provfair_cli.report.document import Block, Entries, Entry
from provfair_cli.report.words import amount, sentence

_COMPARISONS = {"<=": "at most", ">=": "at least", "<": "below", ">": "above"}
_SLICES_NAMED, _RULES_IN_VERDICT = 8, 2


def broken_rules(summary: Summary, names: Mapping[str, str]) -> list[str]:
    """The first broken rules in words. Without them the verdict would say only how many there are."""
    broken = [row for row in summary.rules if not row.passed]
    return [f"Not met: {_rule_text(summary.evaluation, row, names)}" for row in broken[:_RULES_IN_VERDICT]]


def rule_blocks(summary: Summary, names: Mapping[str, str]) -> Iterator[Block]:
    evaluation = summary.evaluation
    for row in summary.rules:
        text = sentence(_rule_text(evaluation, row, names))
        yield Entries([Entry(text, _rule_detail(row, names, bool(summary.slices)), row.passed)])
        if row.failed_slices:
            yield _slices_table(row.failed_slices, names if len(evaluation.inputs) > 1 else {})
    if checks := summary.slice_checks:
        n_failed, n_small = len(summary.failed_slices), len(summary.undecided)
        yield Line(
            f"Of {count(len(checks), 'check')} on parts of the log, {n_failed:,} failed, "
            f"{len(checks) - n_failed - n_small:,} passed, and {n_small:,} had too little data to tell. A "
            "part fails only if it is past the limit by more than chance explains."
        )


def rule_in_words(rule: Rule, baseline: str) -> str:
    """
    >>> rule_in_words(Rule.parse("ndcg>=0.98*baseline"), "old")
    'the accuracy score must be at least 98% of its value in “old”'
    """
    limit = amount(rule.metric, rule.constant)
    if rule.limit:
        group, _, number = rule.limit.rpartition("=")
        limit = f"{rule.constant:g} times an even share" if Amount.parse(number, "").is_multiple else limit
        if group:
            limit += f", in the group “{group}”"
    if rule.with_noise:
        limit += ", with room for chance"
    if rule.factor is not None:
        part = "" if rule.factor == 1 else f"{100 * rule.factor:.10g}% of "
        limit = f"{part}its value in “{baseline}”"
        if rule.constant:
            shift = amount(rule.metric, abs(rule.constant), is_change=True)
            limit += f" {'plus' if rule.constant > 0 else 'minus'} {shift}"
    return f"{rule.definition.subject} must be {_COMPARISONS[rule.comparison]} {limit}"


def _rule_text(evaluation: Evaluation, row: RuleRow, names: Mapping[str, str]) -> str:
    group = next(scope.group for scope in evaluation.scopes if row.attribute in (None, scope.by))
    where = [f"by {row.attribute}"] if row.attribute and len(evaluation.scopes) > 1 else []
    if group and row.rule.definition.family == "disparity":
        where.append(f"for “{group}” only")
    return ", ".join([*where, rule_in_words(row.rule, names[evaluation.results[0].name])]) + "."


def _rule_detail(row: RuleRow, names: Mapping[str, str], is_sliced: bool) -> str:
    found = [
        f"{_found(check)} in “{names[check.result]}” ({'met' if check.passed else 'not met'})"
        for check in row.checks
    ]
    measured = "Measured over the whole log" if is_sliced else "Measured"
    detail = f"{measured}: {'; '.join(found) if len(found) > 1 else _found(row.checks[0])}."
    if n_failed := len(row.failed_slices):
        detail += f" The rule is broken in {count(n_failed, 'part')} of the log"
        detail += f". The clearest {_SLICES_NAMED} are:" if n_failed > _SLICES_NAMED else ":"
    return detail


def _slices_table(checks: Sequence[SliceCheck], names: Mapping[str, str]) -> PageTable:
    rows = []
    for check in checks[:_SLICES_NAMED]:
        where = (f"{names[check.result]}: " if names else "") + check.part.name
        rows.append([Cell(where), Cell(_found(check))])
    return PageTable(["Part", "Measured"], rows)


def _found(check: Check) -> str:
    """With the digits that it takes to differ from the limit."""
    unit = check.rule.definition.unit
    extra = unit.places_to_tell(float(check.value), float(check.threshold))
    value, limit = (in_words(unit.text(figure, extra=extra)) for figure in (check.value, check.threshold))
    value += f" for “{check.member}”" if check.member else ""
    return (
        value
        if check.threshold == check.rule.constant and check.rule.factor is None
        else f"{value}, against a limit of {limit}"
    )
