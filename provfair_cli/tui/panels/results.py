"""The Results view: the verdict first, then the groups and the key metrics, and then everything else."""

from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.notes import stage_notes
from provfair.evaluation.result import Result
from provfair_cli.render import verdict
from provfair_cli.render.brief import key_metrics_table
from provfair_cli.render.evaluation import MARK, interval_legend, metrics_table, notes_of
from provfair_cli.render.findings import caveats, gate_outcome, paragraphs
from provfair_cli.render.groups import groups_table
from provfair_cli.render.page import Element, Heading, Line, Page, PageTable
from provfair_cli.render.slices import change_in_words, other_changes
from provfair_cli.tui.panels.base import TextPanel, nothing_yet
from provfair_cli.tui.state.history import lists_labels
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.pages import searched, sections

_FAILURES_SHOWN = _CHANGES_SHOWN = _NOTES_SHOWN = 2


class VerdictPanel(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return nothing_yet(view)
        evaluation = view.outcome.evaluation
        title = f"Verdict on the top {evaluation.k}, {verdict.scope(evaluation)}"
        return sections({title: _verdict(view.outcome)}, width)


class Metrics(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return Text()
        pages = {title: searched(page, view.search) for title, page in _pages(view.outcome).items()}
        return sections(pages, width) or Text("No row holds that text.", "dim")


def _verdict(outcome: PlanOutcome) -> Page:
    evaluation = outcome.evaluation
    changes = other_changes(evaluation, outcome.result, _CHANGES_SHOWN)
    page: list[Element] = [
        Heading(f"{'✓' if evaluation.passed else '✗'} {text}", "good" if evaluation.passed else "bad")
        for text in gate_outcome(evaluation)
    ]
    failed = [check for check in (evaluation.gate.checks if evaluation.gate else ()) if not check.passed]
    page += [Line(verdict.failure(evaluation, check), "bad") for check in failed[:_FAILURES_SHOWN]]
    (first, *more), *others = paragraphs(evaluation)
    page += [Line(first, "strong"), *(Line(" ".join(own)) for own in (more, *others) if own)]
    page += [Line(change_in_words(change), "warning") for change in changes]
    page += [Line(text, "warning") for text in caveats(evaluation)]
    page += [Line(f"! {note}", "warning") for note in _warnings(outcome)[-_NOTES_SHOWN:]]
    if outcome.before and (outcome.other_model or outcome.plan.is_audit):
        before, after = lists_labels(outcome)
        page.append(Line(f"Before: {before}. After: {after}.", "faint"))
    return page


def _warnings(outcome: PlanOutcome) -> list[str]:
    """The latest come last. That a stage aimed at another target is what the dial is for, and no warning."""
    of_stages = set(stage_notes(outcome.after.context, plain=False))
    stages = [stage for stage in outcome.run.stages if stage.is_reading or stage.name == "rerank"]
    measured = (note for note in outcome.result.notes if note not in of_stages)
    return [*(note for stage in stages for note in stage.notes), *measured]


def _pages(outcome: PlanOutcome) -> dict[str, Page]:
    evaluation, results = outcome.evaluation, outcome.evaluation.results
    notes = dict.fromkeys(
        [*(note for stage in outcome.run.stages for note in stage.notes), *notes_of(results)]
    )
    legend = interval_legend(results) + f" {MARK} marks a statistically significant change." * (
        len(results) > 1
    )
    return {
        "Key metrics": [key_metrics_table(evaluation)],
        "Checks": _checks(evaluation),
        "Groups": [groups_table(own.results, own.by) for own in evaluation.by_attribute() if own.by],
        "All metrics": [_all_metrics(results), Line(legend, "faint")],
        "Notes": [Line(note, "faint") for note in notes],
    }


def _all_metrics(results: Sequence[Result]) -> PageTable:
    """Beside a change there is room only for its own interval."""
    table = metrics_table(results)
    rows = [[*(replace(cell, suffix="") for cell in row[:-1]), *row[-1:]] for row in table.rows]
    return replace(table, rows=rows)


def _checks(evaluation: Evaluation) -> Page:
    if evaluation.gate is None:
        return []
    table = verdict.checks_table(verdict.shown_checks(evaluation))
    return [table, *(Line(text, "faint") for text in verdict.slice_outcome(evaluation))]
