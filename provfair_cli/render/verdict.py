"""What was measured, and the gate's checks, for a reader who wrote the rules."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from provfair.core.text import count, quoted
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import could_reverse, too_small_to_protect
from provfair.evaluation.summary import Summary
from provfair.evaluation.verdict import Check, SliceCheck
from provfair_cli.render.page import Cell, PageTable

if TYPE_CHECKING:
    from provfair.sweeps.result import Sweep

_TARGETS = {
    "catalog": "catalog shares",
    "equal": "equal shares",
    "interactions": "shares of interactions",
    "policy": "the policy's targets",
}
_GROUPS_NAMED = 30
_SLICES_NAMED = 3


def scope(evaluation: "Evaluation | Sweep") -> str:
    """What was measured against what."""
    if not evaluation.by:
        return "with no groups"
    by_terms: dict[str, list[str]] = {}
    for part in evaluation.by_attribute():
        group = "" if part.group is None else f", group {part.group} only"
        by_terms.setdefault(f"{_TARGETS.get(part.target, part.target)}{group}", []).append(part.by)
    parts = [f"by {' and '.join(names)}, against {terms}" for terms, names in by_terms.items()]
    settings = ["credit by provider"] if evaluation.credit == "provider" else []
    settings += [] if evaluation.attention == "log" else [f"attention {evaluation.attention}"]
    settings += ["weighted by traffic"] if evaluation.has_traffic else []
    return ", ".join([", and ".join(parts), *settings])


def value_and_threshold(check: Check) -> tuple[str, str]:
    """The value and the threshold in the metric's unit, with enough digits to differ."""
    if isinstance(check.value, int):
        return f"{check.value:,}", f"{check.threshold:,.10g}"
    unit, threshold = check.rule.definition.unit, float(check.threshold)
    extra = unit.places_to_tell(check.value, threshold)
    return unit.text(check.value, extra=extra), unit.text(threshold, extra=extra)


def headline(summary: Summary) -> str:
    return f"Gate {'failed' if summary.failing else passed(summary)}: {scope(summary.evaluation)}."


def passed(summary: Summary) -> str:
    return (
        f"passed, with {count(len(summary.undecided), 'check')} undecided" if summary.undecided else "passed"
    )


def shown_checks(summary: Summary) -> list[Check]:
    return [*summary.checks, *summary.failed_slices[:_SLICES_NAMED]]


def slice_outcome(summary: Summary) -> Iterator[str]:
    """How the checks on slices came out, and which rules they leave out."""
    if checks := summary.slice_checks:
        n_failed, n_small = len(summary.failed_slices), len(summary.undecided)
        yield (
            f"Checks on slices and periods: {n_failed:,} failed, "
            f"{len(checks) - n_failed - n_small:,} passed, {n_small:,} too small to tell."
        )
        yield from undecided(summary, lambda check: check.text)
    if rules := dict.fromkeys(rule.text for rule in summary.total_only):
        yield f"Checked on the total only: {', '.join(rules)}."


def undecided(summary: Summary, rule_name: Callable[[Check], str]) -> Iterator[str]:
    """For each rule, its undecided checks whose value is past the threshold, and what the data rule out."""
    by_rule: dict[str, list[SliceCheck]] = {}
    for check in summary.undecided:
        by_rule.setdefault(rule_name(check), []).append(check)
    for name, checks in by_rule.items():
        suspects = [check for check in checks if check.is_suspect]
        suspects.sort(
            key=lambda check: (
                check.period is not None,
                -abs(check.value - check.threshold) * check.part.lists**0.5,
            )
        )
        named = []
        for check in suspects[:_SLICES_NAMED]:
            heavy = f", where heavy accounts have {check.heavy:.0%} of the exposure" if check.heavy else ""
            named.append(f"{_subject(summary, check)} ({value_and_threshold(check)[0]}{heavy})")
        if rest := len(suspects) - len(named):
            named.append(f"and {rest:,} more")
        past = f"Past the threshold of {name}, but undecided: {'; '.join(named)}. " if named else ""
        yield past + _ruled_out(checks, "it" if named else name)


def _ruled_out(checks: Sequence[SliceCheck], subject: str) -> str:
    is_cap, unit = "<" in checks[0].rule.comparison, checks[0].rule.definition.unit
    bounds = []
    for kind, in_period in (("a slice", False), ("one period", True)):
        ends = [end for check in checks if bool(check.period) == in_period for end in check.interval or ()]
        bounds += [f"{unit.text(max(ends) if is_cap else max(min(ends), 0))} in {kind}"] if ends else []
    if not bounds:
        return f"Where {subject} is undecided, there are too few users to rule out any value."
    n_open, side = sum(not check.interval for check in checks), "above" if is_cap else "below"
    rest = f", except in {n_open:,} with too few users" if n_open else ""
    return f"Where {subject} is undecided, the data rule out values {side} {' and '.join(bounds)}{rest}."


def _subject(summary: Summary, check: Check) -> str:
    name = summary.names[check.result]
    if not isinstance(check, SliceCheck):
        return name
    return f"{check.part.name} in {name}" if len(summary.evaluation.inputs) > 1 else check.part.name


def failure(summary: Summary, check: Check) -> str:
    value, threshold = value_and_threshold(check)
    more = ""
    if check.member and check.members_past:
        noun = "item" if check.rule.metric == "item_cap" else "provider"
        more = (
            f" That is {quoted(check.member)}. The threshold is missed by {count(check.members_past, noun)}."
        )
    elif isinstance(check, SliceCheck) and check.heavy:
        more = f" Heavy accounts have {check.heavy:.0%} of its exposure, and their taste does not explain it."
    return f"{_subject(summary, check)} fails {check.text}: value {value}, threshold {threshold}.{more}"


def unprotected(outcome: "Evaluation | Sweep", most: int = _GROUPS_NAMED) -> Iterator[str]:
    if outcome.unprotected:
        finding = too_small_to_protect(outcome.unprotected, most)
        yield f"{finding.sentences[0]} {finding.remedy}"


def reversals(summary: Summary) -> Iterator[str]:
    """Where labels for the unlabelled items could give the opposite verdict."""
    evaluation = summary.evaluation
    for reversal in evaluation.gate.reversals if evaluation.gate else ():
        check = reversal.check
        where = f" in {summary.names[check.result]}" if len(evaluation.inputs) > 1 else ""
        outcome = f"{'pass' if check.passed else 'fail'}{where} with {value_and_threshold(check)[0]}"
        yield f"{could_reverse(reversal)}, {check.text} would {outcome}."


def checks_table(checks: Sequence[Check]) -> PageTable:
    def subject(check: Check) -> str:
        if not isinstance(check, SliceCheck):
            return check.result
        is_only = all(other.result == check.result for other in checks)
        return ("" if is_only else f"{check.result}: ") + check.part.name

    rows = [
        [
            Cell("✓ pass", "good") if check.passed else Cell("✗ FAIL", "bad"),
            Cell(check.text),
            Cell(subject(check)),
            *map(Cell, value_and_threshold(check)),
        ]
        for check in checks
    ]
    return PageTable(["Check", "Rule", "Lists", "Value", "Threshold"], rows, labels=3)
