"""The Explain view: where each group loses its share, in the lists before and in those on screen."""

from rich.text import Text

from provfair.explanations.result import Explanation
from provfair_cli.render.explain import explanation_page
from provfair_cli.render.page import Line, Page
from provfair_cli.tui.panels.base import TextPanel, nothing_yet
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.explanation import Explained
from provfair_cli.tui.state.history import lists_labels
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.pages import heading, page_text, searched
from provfair_cli.tui.styling.text import lines, plain


class ExplainPanel(TextPanel):
    """The `first` panel has the lists before, if there are any. The second then has those on screen."""

    def __init__(self, first: bool) -> None:
        super().__init__()
        self._is_first = first

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.explained, view.search

    def text(self, view: View, width: int) -> Text:
        # While the dial turns, the last explanation stays until the next is ready.
        outcome, explained = view.explained or (None, None)
        if outcome is None or not isinstance(explained, Explained):
            return _waiting(view, explained) if self._is_first else Text()
        before, after = lists_labels(outcome)
        if explained.before is None:
            title, explanation = after, explained.after if self._is_first else None
        elif self._is_first:
            title, explanation = f"Before: {before}", explained.before
        else:
            title, explanation = f"After: {after}", explained.after
        if explanation is None:
            return Text()
        page = searched(_page(explanation), view.search) or [Line("No row holds that text.", "faint")]
        return lines(heading(title, width), page_text(page, width))


class FixHint(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return (view.explanation,)

    def text(self, view: View, width: int) -> Text:
        if view.outcome is None or not isinstance(view.explanation, Explained):
            return Text("Explaining…" if view.outcome and not view.explanation else "", "dim")
        return Text(_hint(view.outcome, view.explanation), "dim")


def _hint(outcome: PlanOutcome, explained: Explained) -> str:
    hints = ["Enter on a row of Providers explains one."] if outcome.run.catalog.providers else []
    if outcome.plan.is_audit:
        hints.insert(0, "f re-ranks a table of scores.")
    elif explained.fixes:
        hints.insert(
            0, f"f offers {len(explained.fixes)} fixes." if explained.fixes[1:] else "f offers a fix."
        )
    return " ".join(hints)


def _waiting(view: View, error: AppError | Explained | None) -> Text:
    return nothing_yet(view) if view.outcome is None else plain(f"✗ {error}" if error else "", "red")


def _page(explanation: Explanation) -> Page:
    """Without the notes, which Results has."""
    notes = set(explanation.notes)
    page = explanation_page(explanation, verdict_first=True)
    return [element for element in page if not (isinstance(element, Line) and element.text in notes)]
