"""The verdict and the before-and-after table, as `provfair evaluate` prints them."""

from dataclasses import replace

from rich.text import Text

from provfair.metrics.evaluation import Evaluation
from provfair_cli.render import verdict
from provfair_cli.render.evaluation import evaluation_page, groups_sheet
from provfair_cli.render.page import Heading, Line, Page, Part, Sheet
from provfair_cli.tui.look import page_text
from provfair_cli.tui.panels.base import NOTHING_YET, TextPanel
from provfair_cli.tui.view import View


class Verdict(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return NOTHING_YET
        evaluation = view.outcome.evaluation
        page: list[Part] = [next(verdict.gate_parts(evaluation), None) or _title(evaluation)]
        page += [Line(failure, "bad") for failure in verdict.failures(evaluation)]
        return page_text([*page, Line(verdict.finding(evaluation, evaluation.results[-1]))], width)


class Metrics(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return Text()
        notes = [
            Line(f"Note: {note}", "warning") for stage in view.outcome.run.stages for note in stage.notes
        ]
        return page_text([*_figures(view.outcome.evaluation), *notes], width)


def _title(evaluation: Evaluation) -> Heading:
    return Heading(f"Exposure in the top {evaluation.k}, {verdict.scope(evaluation)}")


def _figures(evaluation: Evaluation) -> Page:
    """The command's page with the headline metrics first, since a small screen shows only its start."""
    _, _, metrics, *rest = evaluation_page(evaluation)
    assert isinstance(metrics, Sheet)
    first = [row for row in metrics.rows if row and row[0].tone == "strong"]
    users, *others = (row for row in metrics.rows if row not in first)
    return [replace(metrics, rows=[*first, users, *others]), groups_sheet(evaluation.results), *rest]
