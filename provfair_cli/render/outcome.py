"""The verdict as the part of a page that is read first or last."""

from collections.abc import Iterator

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair_cli.render import verdict
from provfair_cli.render.findings import paragraphs
from provfair_cli.render.page import Element, Heading, Line

_GROUPS_NAMED = 3


def verdict_elements(evaluation: Evaluation) -> Iterator[Element]:
    """With a row for every check."""
    if evaluation.gate:
        yield _heading(evaluation, verdict.headline(evaluation))
    warnings = (*verdict.unprotected(evaluation), *verdict.reversals(evaluation))
    yield from (Line(text, "warning") for text in warnings)
    yield from _findings(evaluation, with_accuracy=True)
    if evaluation.gate:
        yield from map(Line, verdict.slice_outcome(evaluation))
        if policy := evaluation.policy:
            yield Line(f"The policy is {policy['name']}, whose SHA-256 is {policy['sha256']}.", "faint")
        yield verdict.checks_table(verdict.shown_checks(evaluation))


def brief_verdict_elements(
    evaluation: Evaluation, most_failures: int, with_accuracy: bool
) -> Iterator[Element]:
    """Each rule that failed is always given with a value, however few failures there is room for."""
    if gate := evaluation.gate:
        rules = ", ".join(dict.fromkeys(check.rule.text for check in gate.checks))
        failed = [check for check in gate.checks if not check.passed] + verdict.failed_slices(evaluation)
        firsts = list({check.text: check for check in reversed(failed)}.values())
        others = [check for check in failed[:most_failures] if check not in firsts]
        shown = [check for check in failed if check in firsts + others[: max(most_failures - len(firsts), 0)]]
        among = f" of {n_checks:,}" if (n_checks := len(gate.every_check)) > 1 else ""
        more = "; --all has more" if len(shown) < len(failed) else ""
        outcome = (
            f"{verdict.passed(evaluation)}: {rules}"
            if gate.passed
            else f"failed: {count(len(failed), 'check')}{among}{more}"
        )
        yield _heading(evaluation, f"Gate {outcome}.")
        yield from (Line(verdict.failure(evaluation, check), "bad") for check in shown)
        if noisy := [check for check in gate.checks if check.rule.with_noise and check.passed]:
            limits = (f"{check.rule.metric} {verdict.value_and_threshold(check)[1]}" for check in noisy)
            yield Line(
                f"With room for noise, the thresholds are: {', '.join(dict.fromkeys(limits))}.", "faint"
            )
        warnings = (*verdict.unprotected(evaluation, _GROUPS_NAMED), *verdict.reversals(evaluation)[:1])
        yield from (Line(text, "warning") for text in warnings)
        yield from map(Line, verdict.slice_outcome(evaluation))
    yield from _findings(evaluation, with_accuracy)


def _heading(evaluation: Evaluation, text: str) -> Heading:
    return Heading(f"✓ {text}", "good") if evaluation.passed else Heading(f"✗ {text}", "bad")


def _findings(evaluation: Evaluation, with_accuracy: bool) -> Iterator[Element]:
    """Without a gate, the first finding is the verdict."""

    for place, sentences in enumerate(paragraphs(evaluation, with_accuracy)):
        yield Line(" ".join(sentences), "plain" if place or evaluation.gate else "strong")
