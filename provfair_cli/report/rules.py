"""A gate's rules in words, each with what was measured."""

from collections.abc import Iterator, Mapping, Sequence

from provfair.core.text import count
from provfair.data.constraints import Amount
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.rules import Rule
from provfair.evaluation.verdict import Check, SliceCheck
from provfair_cli.render.page import Cell, Line, PageTable
from provfair_cli.render.units import in_words, unit_of
from provfair_cli.render.verdict import failed_slices
from provfair_cli.report.document import Block, Entries, Entry
from provfair_cli.report.words import amount, phrase, sentence

_COMPARISONS = {"<=": "at most", ">=": "at least", "<": "below", ">": "above"}
_SLICES_NAMED, _RULES_IN_VERDICT = 8, 2


def broken_rules(evaluation: Evaluation, names: Mapping[str, str]) -> list[str]:
    """For the verdict, which would otherwise say only how many there are."""
    broken = [entry.text for entry, _ in _entries(evaluation, names) if not entry.passed]
    return [f"Not met: {text[0].lower()}{text[1:]}" for text in broken[:_RULES_IN_VERDICT]]


def rule_blocks(evaluation: Evaluation, names: Mapping[str, str]) -> Iterator[Block]:
    for entry, slices in _entries(evaluation, names):
        yield Entries([entry])
        if slices:
            yield _slices_table(slices, names if len(evaluation.inputs) > 1 else {})
    if evaluation.gate and (checks := evaluation.gate.slice_checks):
        n_failed, n_small = len(failed_slices(evaluation)), len(evaluation.gate.undecided)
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
        limit += f", in the group “{group}”" * bool(group)
    limit += ", with room for chance" * rule.with_noise
    if rule.factor is not None:
        limit = f"{f'{100 * rule.factor:.10g}% of ' * (rule.factor != 1)}its value in “{baseline}”"
        if rule.constant:
            shift = amount(rule.metric, abs(rule.constant), is_change=True)
            limit += f" {'plus' if rule.constant > 0 else 'minus'} {shift}"
    return f"{phrase(rule.metric)} must be {_COMPARISONS[rule.comparison]} {limit}"


def _entries(evaluation: Evaluation, names: Mapping[str, str]) -> list[tuple[Entry, list[SliceCheck]]]:
    """One for each rule and attribute, the broken ones first, each with the slices that break it."""
    by_rule: dict[tuple[Rule, str | None], tuple[list[Check], list[SliceCheck]]] = {}
    for check in evaluation.gate.checks if evaluation.gate else ():
        by_rule.setdefault((check.rule, check.attribute), ([], []))[0].append(check)
    for failed in failed_slices(evaluation):
        by_rule[failed.rule, failed.attribute][1].append(failed)
    entries = [(_entry(evaluation, *own, names), own[1]) for own in by_rule.values()]
    return sorted(entries, key=lambda own: bool(own[0].passed))


def _entry(
    evaluation: Evaluation, checks: Sequence[Check], slices: Sequence[SliceCheck], names: Mapping[str, str]
) -> Entry:
    rule, by = checks[0].rule, checks[0].attribute
    text = rule_in_words(rule, names[evaluation.results[0].name])
    group = next(own.group for own in evaluation.scopes if by in (None, own.by))
    scope = [f"by {by}"] if by and len(evaluation.scopes) > 1 else []
    scope += [f"for “{group}” only"] if group and rule.definition.family == "disparity" else []
    found = [
        f"{_found(own)} in “{names[own.result]}” ({'met' if own.passed else 'not met'})" for own in checks
    ]
    whole = " over the whole log" * any(own.slices for own in evaluation.inputs)
    detail = f"Measured{whole}: {'; '.join(found) if len(checks) > 1 else _found(checks[0])}."
    if slices:
        detail += f" The rule is broken in {count(len(slices), 'part')} of the log"
        detail += f". The clearest {_SLICES_NAMED} are:" if len(slices) > _SLICES_NAMED else ":"
    passed = not slices and all(check.passed for check in checks)
    return Entry(f"{sentence(', '.join([*scope, text]))}.", detail, passed)


def _slices_table(checks: Sequence[SliceCheck], names: Mapping[str, str]) -> PageTable:
    rows = []
    for own in checks[:_SLICES_NAMED]:
        where = (f"{names[own.result]}: " if names else "") + own.part.name
        rows.append([Cell(where), Cell(_found(own))])
    return PageTable(["Part", "Measured"], rows)


def _found(check: Check) -> str:
    """With the digits that it takes to differ from the limit."""
    unit = unit_of(check.rule.metric)
    extra = unit.places_to_tell(float(check.value), float(check.threshold))
    value, limit = (in_words(unit.text(own, extra=extra)) for own in (check.value, check.threshold))
    value += f" for “{check.member}”" if check.member else ""
    return (
        value
        if check.threshold == check.rule.constant and check.rule.factor is None
        else f"{value}, against a limit of {limit}"
    )
