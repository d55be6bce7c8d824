"""What was measured, and the gate's checks, for a reader who wrote the rules."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from provfair.core.text import count, quoted
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.result import Result
from provfair.evaluation.verdict import Check, Reversal, SliceCheck
from provfair_cli.render.names import short_names
from provfair_cli.render.page import Cell, PageTable
from provfair_cli.render.units import unit_of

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
    for own in evaluation.by_attribute():
        group = "" if own.group is None else f", group {own.group} only"
        by_terms.setdefault(f"{_TARGETS.get(own.target, own.target)}{group}", []).append(own.by)
    parts = [f"by {' and '.join(names)}, against {terms}" for terms, names in by_terms.items()]
    settings = ["credit by provider"] if evaluation.credit == "provider" else []
    settings += [] if evaluation.attention == "log" else [f"attention {evaluation.attention}"]
    settings += ["weighted by traffic"] if evaluation.has_traffic else []
    return ", ".join([", and ".join(parts), *settings])


def value_and_threshold(check: Check) -> tuple[str, str]:
    """The value and the threshold in the metric's unit, with enough digits to differ."""
    if isinstance(check.value, int):
        return f"{check.value:,}", f"{check.threshold:,.10g}"
    unit, threshold = unit_of(check.rule.metric), float(check.threshold)
    extra = unit.places_to_tell(check.value, threshold)
    return unit.text(check.value, extra=extra), unit.text(threshold, extra=extra)


def headline(evaluation: Evaluation) -> str:
    return f"Gate {passed(evaluation) if evaluation.passed else 'failed'}: {scope(evaluation)}."


def passed(evaluation: Evaluation) -> str:
    undecided = evaluation.gate.undecided if evaluation.gate else ()
    return f"passed, with {count(len(undecided), 'check')} undecided" if undecided else "passed"


def failed_slices(evaluation: Evaluation) -> list[SliceCheck]:
    """The one that is most surely past its threshold first."""
    failed = [
        check for check in (evaluation.gate.slice_checks if evaluation.gate else ()) if not check.passed
    ]
    return sorted(failed, key=lambda own: -min(abs(end - own.threshold) for end in own.interval or ()))


def shown_checks(evaluation: Evaluation) -> list[Check]:
    return [*(evaluation.gate.checks if evaluation.gate else ()), *failed_slices(evaluation)[:_SLICES_NAMED]]


def slice_outcome(evaluation: Evaluation) -> Iterator[str]:
    """How the checks on slices came out, and which rules they leave out."""
    if evaluation.gate is None or not any(result.slices for result in evaluation.inputs):
        return
    checks, n_failed = evaluation.gate.slice_checks, len(failed_slices(evaluation))
    if checks:
        n_small = len(evaluation.gate.undecided)
        yield (
            f"Checks on slices and periods: {n_failed:,} failed, "
            f"{len(checks) - n_failed - n_small:,} passed, {n_small:,} too small to tell."
        )
        yield from undecided(evaluation, lambda check: check.text)
    if rules := dict.fromkeys(
        own.rule.text for own in evaluation.gate.checks if not own.rule.definition.sliced
    ):
        yield f"Checked on the total only: {', '.join(rules)}."


def undecided(evaluation: Evaluation, rule_name: Callable[[Check], str]) -> Iterator[str]:
    """For each rule, its undecided checks whose value is past the threshold, and what the data rule out."""
    by_rule: dict[str, list[SliceCheck]] = {}
    for check in evaluation.gate.undecided if evaluation.gate else ():
        by_rule.setdefault(rule_name(check), []).append(check)
    for name, checks in by_rule.items():
        suspects = [check for check in checks if check.is_suspect]
        suspects.sort(
            key=lambda check: (
                check.period is not None,
                -abs(check.value - check.threshold) * check.part.lists**0.5,
            )
        )
        named = [
            f"{_subject(evaluation, check)} ({value_and_threshold(check)[0]}{_heavy(check)})"
            for check in suspects[:_SLICES_NAMED]
        ]
        named += [f"and {len(suspects) - len(named):,} more"] * (len(suspects) > len(named))
        past = f"Past the threshold of {name}, but undecided: {'; '.join(named)}. " if named else ""
        yield past + _ruled_out(checks, "it" if named else name)


def _ruled_out(checks: Sequence[SliceCheck], subject: str) -> str:
    is_cap, unit = "<" in checks[0].rule.comparison, unit_of(checks[0].rule.metric)
    bounds = []
    for kind, in_period in (("a slice", False), ("one period", True)):
        ends = [end for check in checks if bool(check.period) == in_period for end in check.interval or ()]
        bounds += [f"{unit.text(max(ends) if is_cap else max(min(ends), 0))} in {kind}"] if ends else []
    if not bounds:
        return f"Where {subject} is undecided, there are too few users to rule out any value."
    n_open, side = sum(not check.interval for check in checks), "above" if is_cap else "below"
    rest = f", except in {n_open:,} with too few users" if n_open else ""
    return f"Where {subject} is undecided, the data rule out values {side} {' and '.join(bounds)}{rest}."


def _heavy(check: Check) -> str:
    heavy = check.heavy if isinstance(check, SliceCheck) else None
    return f", where heavy accounts have {heavy:.0%} of the exposure" if heavy else ""


def _subject(evaluation: Evaluation, check: Check) -> str:
    name = short_names(evaluation.results)[check.result]
    return (
        check.part.name + f" in {name}" * (len(evaluation.inputs) > 1)
        if isinstance(check, SliceCheck)
        else name
    )


def failures(evaluation: Evaluation) -> list[str]:
    return [failure(evaluation, check) for check in shown_checks(evaluation) if not check.passed]


def failure(evaluation: Evaluation, check: Check) -> str:
    value, threshold = value_and_threshold(check)
    more = ""
    if check.member and check.members_past:
        noun = "item" if check.rule.metric == "item_cap" else "provider"
        more = (
            f" That is {quoted(check.member)}. The threshold is missed by {count(check.members_past, noun)}."
        )
    elif isinstance(check, SliceCheck) and check.heavy:
        more = f" Heavy accounts have {check.heavy:.0%} of its exposure, and their taste does not explain it."
    return f"{_subject(evaluation, check)} fails {check.text}: value {value}, threshold {threshold}.{more}"


def too_small_to_protect(names: Sequence[str], most: int) -> str:
    rest = f" and {count(len(names) - most, 'other group')}" if len(names) > most else ""
    return f"Too small for this threshold to protect: {', '.join(names[:most])}{rest}."


def unprotected(outcome: "Evaluation | Sweep", most: int = _GROUPS_NAMED) -> Iterator[str]:
    if outcome.unprotected:
        too_small = too_small_to_protect(outcome.unprotected, most)
        yield f"{too_small} A rule such as 'exposure_ratio>=0.8' covers every group."


def could_reverse(reversal: Reversal) -> str:
    return f"Unlabelled providers could reverse this verdict: if all their items were {reversal.group}"


def reversals(evaluation: Evaluation) -> list[str]:
    """Where labels for the unlabelled items could give the opposite verdict."""

    def described(reversal: Reversal) -> str:
        check = reversal.check
        where = f" in {short_names(evaluation.results)[check.result]}" if len(evaluation.inputs) > 1 else ""
        outcome = f"{'pass' if check.passed else 'fail'}{where} with {value_and_threshold(check)[0]}"
        return f"{could_reverse(reversal)}, {check.text} would {outcome}."

    return list(map(described, evaluation.gate.reversals if evaluation.gate else ()))


def worst_input(evaluation: Evaluation) -> Result:
    """One that fails, if any does, and of those the one with the widest gap."""
    checks = evaluation.gate.every_check if evaluation.gate else ()
    failing = {check.result for check in checks if not check.passed}
    return max(evaluation.inputs, key=lambda own: (own.name in failing, own.metrics["delta_e"] or 0))


def failing_results(evaluation: Evaluation) -> list[Result]:
    """Of one attribute's evaluation, the inputs that fail a rule on its disparity."""
    failed = {
        check.result
        for check in (evaluation.gate.checks if evaluation.gate else ())
        if not check.passed and check.rule.concerns_disparity and check.attribute in (None, evaluation.by)
    }
    return [result for result in evaluation.inputs if result.name in failed]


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
