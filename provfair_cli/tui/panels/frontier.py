"""The frontier: what each share of exposure costs, with the lists on screen as a point on it."""

from rich.text import Text
from textual.app import ComposeResult

from provfair_cli.render.page import Cell, Line, PageTable, number
from provfair_cli.render.verdict import percent
from provfair_cli.tui.panels.base import NOTHING_YET, Panel, TextPanel
from provfair_cli.tui.panels.plots import Plot
from provfair_cli.tui.state.frontier import objective_name, point_of, start_of
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import page_text, plain


class FrontierPlot(Panel):
    BORDER_TITLE = "Trade-off"
    BORDER_SUBTITLE = "● now  ○ before  ┃ target  ⠤⠤ balance"

    def compose(self) -> ComposeResult:
        yield Plot()

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.frontier

    def draw(self, view: View) -> None:
        plot, dial = self.query_one(Plot), view.dial
        plot.visible = dial is not None
        if dial is None or view.outcome is None:
            return
        self.border_title = plain(f"{objective_name(dial)} against exposure for {dial.group}")
        start, now = start_of(dial), point_of(dial, view.outcome)
        points = [start, now, *view.frontier]
        shares = [dial.stops[0], dial.stops[-1], *(point.share for point in points)]
        plot.frame(shares, [point.objective for point in points], x_is_share=True)
        plot.rule(dial.target)
        plot.line(
            [point.share for point in view.frontier],
            [point.objective for point in view.frontier],
            "secondary",
        )
        plot.mark(start.share, start.objective, "○")
        plot.mark(now.share, now.objective, "●", "primary")


class FrontierTable(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.frontier, view.is_tracing

    def text(self, view: View, width: int) -> Text:
        dial = view.dial
        if dial is None or view.outcome is None:
            return Text("A trade-off needs at least two groups.", "dim") if view.outcome else NOTHING_YET
        marked = [("○", start_of(dial)), ("●", point_of(dial, view.outcome))]
        others = [("", p) for p in view.frontier if abs(p.share - marked[1][1].share) > 1e-6]
        rows = [
            [
                Cell(text, "strong" if mark == "●" else "plain")
                for text in (f"{mark:1} {percent(p.share):>6}", number(p.delta_e), number(p.objective))
            ]
            for mark, p in sorted([*marked, *others], key=lambda pair: pair[1].share)
        ]
        waiting = [Line("Computing the frontier…", "faint")] if view.is_tracing else []
        return page_text([PageTable(["Exposure", "ΔE", objective_name(dial)], rows), *waiting], width)
