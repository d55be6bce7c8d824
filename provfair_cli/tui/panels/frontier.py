"""The frontier: what each share of exposure costs, with the lists on screen as a point on it."""

from rich.text import Text
from textual.app import ComposeResult

from provfair_cli.render.page import Cell, Line, PageTable, number
from provfair_cli.render.verdict import percent
from provfair_cli.tui.panels.base import NOTHING_YET, Panel, TextPanel
from provfair_cli.tui.panels.plots import Plot
from provfair_cli.tui.state.dial import Dial, DialPoint
from provfair_cli.tui.state.pipeline import PlanOutcome
from provfair_cli.tui.state.runner import View
from provfair_cli.tui.styling.text import page_text, plain


def _start_and_now(dial: Dial, outcome: PlanOutcome) -> tuple[DialPoint, DialPoint]:
    return dial.point(dial.context.run, dial.baseline), dial.point(outcome.run, outcome.result)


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
        self.border_title = plain(f"{dial.objective_name} against exposure for {dial.group}")
        start, now = _start_and_now(dial, view.outcome)
        points = [start, now, *view.frontier]
        shares = [dial.stops[0], dial.stops[-1], *(point.share for point in points)]
        plot.frame(shares, [point.objective for point in points], x_is_share=True)
        plot.rule(dial.target)
        plot.line([p.share for p in view.frontier], [p.objective for p in view.frontier], "secondary")
        plot.mark(start.share, start.objective, "○")
        plot.mark(now.share, now.objective, "●", "primary")


class FrontierTable(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.frontier, view.is_tracing

    def text(self, view: View, width: int) -> Text:
        dial = view.dial
        if dial is None or view.outcome is None:
            return Text("A trade-off needs at least two groups.", "dim") if view.outcome else NOTHING_YET
        start, now = _start_and_now(dial, view.outcome)
        others = [("", point) for point in view.frontier if abs(point.share - now.share) > 1e-6]
        rows = []
        for mark, point in sorted([("○", start), ("●", now), *others], key=lambda pair: pair[1].share):
            texts = f"{mark:1} {percent(point.share):>6}", number(point.delta_e), number(point.objective)
            rows.append([Cell(text, "strong" if mark == "●" else "plain") for text in texts])
        waiting = [Line("Computing the frontier…", "faint")] if view.is_tracing else []
        return page_text([PageTable(["Exposure", "ΔE", dial.objective_name], rows), *waiting], width)
