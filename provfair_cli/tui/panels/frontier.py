"""The frontier: what each setting of the dial costs, with the lists on screen as a point on it."""

from rich.text import Text
from textual.app import ComposeResult

from provfair.metrics.registry import METRICS
from provfair_cli.render.page import Cell, Line, PageTable, number
from provfair_cli.tui.panels.base import Panel, TextPanel, nothing_yet
from provfair_cli.tui.panels.plots import Plot
from provfair_cli.tui.state.share_dial import ShareDial
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.pages import page_text, searched

_HEADINGS = {"delta_e": "ΔE", "providers_shown": "Shown"}


class FrontierPlot(Panel):
    BORDER_TITLE = "Trade-off"

    def compose(self) -> ComposeResult:
        yield Plot()

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.frontier.points

    def draw(self, view: View) -> None:
        plot, dial, curve = self.query_one(Plot), view.dial, view.frontier.points
        plot.visible = dial is not None
        if dial is None or view.outcome is None:
            return
        is_share = isinstance(dial, ShareDial)
        self.border_title = f"{dial.objective_name} by {dial.quantity.lower()}"
        self.border_subtitle = f"● now  ○ before  {'┃ target  ' if is_share else ''}⠤⠤ balance"
        start, now = dial.start, dial.point_of(view.outcome)
        points = [start, now, *curve]
        positions = [dial.frontier_stops[0], dial.frontier_stops[-1], *(point.position for point in points)]
        plot.frame(
            positions, [point.objective for point in points], x_unit="share" if is_share else "multiple"
        )
        if is_share:
            plot.rule(dial.home)
        plot.line([p.position for p in curve], [p.objective for p in curve], "secondary")
        plot.mark(start.position, start.objective, "○")
        plot.mark(now.position, now.objective, "●", "primary")


class FrontierTable(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.frontier, view.search

    def text(self, view: View, width: int) -> Text:
        dial = view.dial
        if dial is None or view.outcome is None:
            return (
                Text("A trade-off needs two groups, or providers.", "dim")
                if view.outcome
                else nothing_yet(view)
            )
        now = dial.point_of(view.outcome)
        others = [("", point) for point in view.frontier.points if point != now]
        rows = []
        for mark, point in sorted(
            [("○", dial.start), ("●", now), *others], key=lambda pair: pair[1].position
        ):
            figures = METRICS[dial.metric].unit.text(point.fairness), number(point.objective)
            texts = f"{mark:1} {dial.text(point.position):>6}", *figures
            rows.append([Cell(text, "strong" if mark == "●" else "plain") for text in texts])
        table = PageTable([dial.quantity, _HEADINGS[dial.metric], dial.objective_name], rows)
        waiting = [Line("Computing the frontier…", "faint")] if view.frontier.waiting else []
        return page_text([*searched([table], view.search), *waiting], width)
