"""The verdict and the before-and-after table, as `provfair evaluate` prints them."""

from dataclasses import replace

from rich.text import Text

from provfair.evaluation.evaluation import Evaluation
from provfair_cli.render import verdict
from provfair_cli.render.evaluation import evaluation_page
from provfair_cli.render.page import Element, Line, Page, PageTable
from provfair_cli.tui.panels.base import NOTHING_YET, TextPanel
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import page_text


class VerdictPanel(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return NOTHING_YET
        evaluation = view.outcome.evaluation
        page: list[Element] = [
            next(verdict.gate_elements(evaluation), None) or evaluation_page(evaluation)[0]
        ]
        page += [Line(text, "warning") for text in verdict.unprotected(evaluation)]
        page += [Line(failure, "bad") for failure in verdict.failures(evaluation)]
        if evaluation.by:
            page.append(Line(verdict.finding(evaluation, evaluation.results[-1])))
        return page_text(page, width)


class Metrics(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return Text()
        stages = view.outcome.run.stages
        page = _metrics_page(view.outcome.evaluation)
        said = {element.text for element in page if isinstance(element, Line)}
        notes = [Line(f"! {note}", "warning") for s in stages for note in s.notes if note not in said]
        return page_text([*page, *notes], width)


def _metrics_page(evaluation: Evaluation) -> Page:
    """The command's page with the headline metrics first, since a small screen shows only its start."""
    _, *page = evaluation_page(evaluation)
    metrics = next(
        element for element in page if isinstance(element, PageTable) and element.headings[0] == "Metric"
    )
    first = [row for row in metrics.rows if row and row[0].tone == "strong"]
    rows = [*first, *(row for row in metrics.rows if row not in first)]
    return [replace(metrics, rows=rows), *(element for element in page if element is not metrics)]
