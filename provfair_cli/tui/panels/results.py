"""The Results view: the verdict, each group's exposure against its target, and the metrics."""

from dataclasses import replace

from rich.text import Text

from provfair.core.text import count
from provfair.evaluation.evaluation import Evaluation
from provfair_cli.render import verdict
from provfair_cli.render.evaluation import evaluation_page
from provfair_cli.render.page import Line, Page, PageTable
from provfair_cli.render.verdict import percent
from provfair_cli.tui.panels.base import NOTHING_YET, TextPanel
from provfair_cli.tui.state.runner import View
from provfair_cli.tui.styling.text import ACCENT, MUTED, fitted, lines, page_text, plain

_MAX_PAIRS, _MAX_GROUPS = 3, 12
_MAX_NAME_WIDTH = 16
_TARGET_AT = 0.6
_NUMBERS_WIDTH = 31


class Bars(TextPanel):
    """Bars are scaled so that all targets line up, which makes a small group's gap easy to see."""

    BORDER_TITLE = "Exposure against the target ┃"

    def text(self, view: View, width: int) -> Text:
        if view.outcome is None or not view.outcome.evaluation.by:
            return Text()
        results = view.outcome.evaluation.results
        shares = {
            name: ([result.groups[name]["exposure"] or 0 for result in results], row["target"] or 0)
            for name, row in results[-1].groups.items()
        }
        furthest = sorted(shares, key=lambda name: -abs(shares[name][0][0] - shares[name][1]))[:_MAX_GROUPS]
        name_width = min(max(plain(name).cell_len for name in furthest), _MAX_NAME_WIDTH) + 1
        length = max(width - name_width - _NUMBERS_WIDTH, 10)
        rows = []
        for group in (name for name in shares if name in furthest):
            (*before, after), target = shares[group]
            name, aim = fitted(group, name_width - 1, "bold") + " ", (f"  target {percent(target):>6}", "dim")
            if before and len(shares) <= _MAX_PAIRS:
                bar = _bar(before[0], target, length, "░", MUTED)
                rows.append(Text.assemble(name, bar, (f"  before {percent(before[0]):>6}", "dim")))
                name, lead = Text(" " * name_width), "after"
            else:
                lead = f"{percent(before[0])} →" if before else ""
            metric = f"{lead:>8} {percent(after):>6}", "bold"
            rows.append(Text.assemble(name, _bar(after, target, length, "▆", ACCENT), metric, aim))
        if hidden := len(shares) - len(furthest):
            rows.append(Text(f"and {count(hidden, 'group')} that started nearer the target", "dim"))
        return lines(*rows)


def _bar(share: float, target: float, length: int, fill: str, style: str) -> Text:
    mark = round(length * _TARGET_AT)
    filled = round(min(mark * share / target, length)) if target else length * bool(share)
    cells = [(fill if place < filled else " ", style) for place in range(length - 1)]
    if filled >= length:
        cells[-1] = "▶", style
    return Text.assemble(*cells[:mark], ("┃", "bold"), *cells[mark:])


class VerdictPanel(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return NOTHING_YET
        evaluation = view.outcome.evaluation
        page = [next(verdict.gate_elements(evaluation), None) or evaluation_page(evaluation)[0]]
        page += [Line(text, "warning") for text in verdict.unprotected(evaluation)]
        page += [Line(failure, "bad") for failure in verdict.failures(evaluation)]
        if evaluation.by:
            page.append(Line(verdict.finding(evaluation, view.outcome.result)))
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
    metrics = next(table for table in page if isinstance(table, PageTable) and table.headings[0] == "Metric")
    first = [row for row in metrics.rows if row and row[0].tone == "strong"]
    rows = [*first, *(row for row in metrics.rows if row not in first)]
    return [replace(metrics, rows=rows), *(element for element in page if element is not metrics)]
