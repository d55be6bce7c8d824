"""The Results view: the verdict first, then the groups and the key metrics, and then everything else."""

from dataclasses import replace

from rich.text import Text

from provfair.evaluation.findings import Priority, change_in_words, headed
from provfair.evaluation.notes import stage_notes
from provfair.evaluation.summary import Summary, summarize
from provfair_cli.render import verdict
from provfair_cli.render.brief import key_metrics_table
from provfair_cli.render.evaluation import MARK, interval_legend, metrics_table
from provfair_cli.render.groups import groups_table
from provfair_cli.render.outcome import gate_heading
from provfair_cli.render.page import Element, Line, Page, PageTable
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
    summary = summarize(outcome.evaluation)
    page: list[Element] = [gate_heading(summary, gate.text) for gate in summary.findings_of(Priority.GATE)]
    page += [
        Line(verdict.failure(summary, check), "bad") for check in summary.failed_totals[:_FAILURES_SHOWN]
    ]
    headline, *paragraphs = headed(summary.findings_of(Priority.EXPOSURE, Priority.ASIDE))
    page += [Line(headline, "strong"), *map(Line, paragraphs)]
    changes = summary.untold(outcome.result.changes[:_CHANGES_SHOWN])
    page += [Line(change_in_words(change), "warning") for change in changes]
    page += [Line(caveat.text, "warning") for caveat in summary.findings_of(Priority.CAVEAT)]
    page += [Line(f"! {note}", "warning") for note in _warnings(outcome)[-_NOTES_SHOWN:]]
    if outcome.before and (outcome.other_model or outcome.plan.is_audit):
        before, after = lists_labels(outcome)
        page.append(Line(f"Before: {before}. After: {after}.", "faint"))
    return page


def _warnings(outcome: PlanOutcome) -> list[str]:
    """The latest come last. Notes that a stage aimed elsewhere are left out, since the dial causes them."""
    of_stages = set(stage_notes(outcome.after.context, plain=False))
    stages = [stage for stage in outcome.run.stages if stage.is_reading or stage.name == "rerank"]
    measured = (note for note in outcome.result.notes if note not in of_stages)
    return [*(note for stage in stages for note in stage.notes), *measured]


def _pages(outcome: PlanOutcome) -> dict[str, Page]:
    summary, results = summarize(outcome.evaluation), outcome.evaluation.results
    notes = dict.fromkeys([*(note for stage in outcome.run.stages for note in stage.notes), *summary.notes()])
    legend = interval_legend(results)
    if len(results) > 1:
        legend += f" {MARK} marks a statistically significant change."
    checks = [verdict.checks_table(verdict.shown_checks(summary))] if summary.checks else []
    return {
        "Key metrics": [key_metrics_table(summary)],
        "Checks": [*checks, *(Line(text, "faint") for text in verdict.slice_outcome(summary))],
        "Groups": [groups_table(summary, attribute, attribute.by) for attribute in summary.attributes],
        "All metrics": [_all_metrics(summary), Line(legend, "faint")],
        "Notes": [Line(note, "faint") for note in notes],
    }


def _all_metrics(summary: Summary) -> PageTable:
    """Beside a change there is room only for its own interval."""
    table = metrics_table(summary)
    rows = [[*(replace(cell, suffix="") for cell in row[:-1]), *row[-1:]] for row in table.rows]
    return replace(table, rows=rows)
