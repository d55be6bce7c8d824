"""The verdict as the part of a page that is read first or last."""

from collections.abc import Iterator
from itertools import islice

from provfair.core.text import count
from provfair.evaluation.findings import Priority
from provfair.evaluation.summary import Summary
from provfair_cli.render import verdict
from provfair_cli.render.page import Element, Heading, Line

_GROUPS_IN_OUTCOME = 3


def verdict_elements(summary: Summary) -> Iterator[Element]:
    """The verdict with a row for every check."""
    evaluation = summary.evaluation
    if evaluation.gate:
        yield gate_heading(summary, verdict.headline(summary))
    warnings = (*verdict.unprotected(evaluation), *verdict.reversals(summary))
    yield from (Line(text, "warning") for text in warnings)
    yield from _finding_lines(summary, Priority.ASIDE)
    if evaluation.gate:
        yield from map(Line, verdict.slice_outcome(summary))
        if policy := evaluation.policy:
            yield Line(f"The policy is {policy['name']}, whose SHA-256 is {policy['sha256']}.", "faint")
        yield verdict.checks_table(verdict.shown_checks(summary))


def brief_verdict_elements(summary: Summary, most_failures: int, last: Priority) -> Iterator[Element]:
    """Each rule that failed is always given with a value, however few failures there is room for."""
    if gate := summary.evaluation.gate:
        failed = [*summary.failed_totals, *summary.failed_slices]
        firsts = list({check.text: check for check in reversed(failed)}.values())
        others = [check for check in failed[:most_failures] if check not in firsts]
        shown = [check for check in failed if check in firsts + others[: max(most_failures - len(firsts), 0)]]
        if failed:
            among = f" of {n_checks:,}" if (n_checks := len(gate.every_check)) > 1 else ""
            more = "; --all has more" if len(shown) < len(failed) else ""
            yield gate_heading(summary, f"Gate failed: {count(len(failed), 'check')}{among}{more}.")
        else:
            rules = ", ".join(dict.fromkeys(check.rule.text for check in gate.checks))
            yield gate_heading(summary, f"Gate {verdict.passed(summary)}: {rules}.")
        yield from (Line(verdict.failure(summary, check), "bad") for check in shown)
        if noisy := [check for check in gate.checks if check.rule.with_noise and check.passed]:
            limits = (f"{check.rule.metric} {verdict.value_and_threshold(check)[1]}" for check in noisy)
            yield Line(
                f"With room for noise, the thresholds are: {', '.join(dict.fromkeys(limits))}.", "faint"
            )
        warnings = (
            *verdict.unprotected(summary.evaluation, _GROUPS_IN_OUTCOME),
            *islice(verdict.reversals(summary), 1),
        )
        yield from (Line(text, "warning") for text in warnings)
        yield from map(Line, verdict.slice_outcome(summary))
    yield from _finding_lines(summary, last)


def gate_heading(summary: Summary, text: str) -> Heading:
    return Heading(f"✗ {text}", "bad") if summary.failing else Heading(f"✓ {text}", "good")


def _finding_lines(summary: Summary, last: Priority) -> Iterator[Element]:
    """Without a gate, the first finding is the verdict."""
    for place, finding in enumerate(summary.findings_of(Priority.EXPOSURE, last)):
        yield Line(finding.text, "plain" if place or summary.evaluation.gate else "strong")
