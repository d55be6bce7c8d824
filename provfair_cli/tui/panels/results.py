"""The verdict and the before-and-after table, as `provfair evaluate` prints them."""

from dataclasses import replace

from rich.text import Text

from provfair.evaluation.evaluation import Evaluation
from provfair_cli.render import verdict
from provfair_cli.render.evaluation import evaluation_page
from provfair_cli.render.page import Line, Page, Part, Sheet
from provfair_cli.tui.panels.base import NOTHING_YET, TextPanel
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import page_text


class Verdict(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return NOTHING_YET
        evaluation = view.outcome.evaluation
        page: list[Part] = [next(verdict.gate_parts(evaluation), None) or evaluation_page(evaluation)[0]]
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
        page = _figures(view.outcome.evaluation)
        said = {part.text for part in page if isinstance(part, Line)}
        notes = [Line(f"! {note}", "warning") for s in stages for note in s.notes if note not in said]
        return page_text([*page, *notes], width)


def _figures(evaluation: Evaluation) -> Page:
    """The command's page with the headline metrics first, since a small screen shows only its start."""
    _, *page = evaluation_page(evaluation)
    metrics = next(part for part in page if isinstance(part, Sheet) and part.headings[0] == "Metric")
    first = [row for row in metrics.rows if row and row[0].tone == "strong"]
    rows = [*first, *(row for row in metrics.rows if row not in first)]
    return [replace(metrics, rows=rows), *(part for part in page if part is not metrics)]
