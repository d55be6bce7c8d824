"""The dial: one group's target on a track, with the metrics that it moves."""

from rich.text import Text
from textual import events

from provfair_cli.render.evaluation import change
from provfair_cli.render.page import Cell, number
from provfair_cli.render.terminal import styled
from provfair_cli.render.verdict import percent
from provfair_cli.tui.panels.base import TextPanel
from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.pipeline import PlanOutcome
from provfair_cli.tui.state.runner import View
from provfair_cli.tui.styling.text import ACCENT, lines, plain

_END = 2  # an arrow and a space, at each end of the track


class DialPanel(TextPanel):
    ALLOW_SELECT = False
    BORDER_SUBTITLE = "← → move  = to the target  g next group  k keep"

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.setting

    def text(self, view: View, width: int) -> Text:
        dial, share, outcome = view.dial, view.setting, view.outcome
        if dial is None or share is None or outcome is None:
            self.border_title = "Dial"
            return Text("It moves a group's target, once there are lists with two groups or more.", "dim")
        self.border_title = plain(f"Dial: exposure for {dial.group}")
        legend = Text.assemble(
            (f"● {_percent(share, dial)}", f"bold {ACCENT}"),
            (f"  ○ before {_percent(dial.start, dial)}  ┃ target {_percent(dial.target, dial)}", "dim"),
        )
        metrics = _metrics_text(dial, outcome)
        gap = " " * max(width - legend.cell_len - metrics.cell_len, 2)
        return lines(_track(dial, share, width - 2 * _END), Text.assemble(legend, gap, metrics))

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if self.view and (dial := self.view.dial) and offset is not None:
            length = self.size.width - 2 * _END
            nearest = min(dial.stops, key=lambda stop: abs(_place(dial, stop, length) + _END - offset.x))
            await self.screen.run_action(f"turn_to({nearest})")


def _percent(share: float, dial: Dial) -> str:
    return percent(share, share + (dial.stops[-1] - dial.stops[0]) / len(dial.stops) / 2)


def _place(dial: Dial, share: float, length: int) -> int:
    part = (share - dial.stops[0]) / (dial.stops[-1] - dial.stops[0])
    return round(min(max(part, 0), 1) * (length - 1))


def _track(dial: Dial, share: float, length: int) -> Text:
    length = max(length, 1)
    start, target, knob = (_place(dial, value, length) for value in (dial.start, dial.target, share))
    low, high = sorted((start, knob))
    cells = [("━", ACCENT) if low <= place <= high else ("─", "dim") for place in range(length)]
    cells[start], cells[target] = ("○", ""), ("┃", "bold")
    cells[knob] = "●", f"bold {ACCENT}"
    return Text.assemble(("◀ ", ACCENT), *cells, (" ▶", ACCENT))


def _metrics_text(dial: Dial, outcome: PlanOutcome) -> Text:
    result = outcome.result
    point = dial.point(outcome.run, result)
    metrics = Text.assemble("ΔE ", (number(point.delta_e), "bold"))
    metrics += Text.assemble(f"  {dial.objective_name} ", (number(point.objective), "bold"))
    if "ndcg" in result.differences:
        moved = change(result, "ndcg")
        metrics += Text(" ") + styled(Cell(moved.text, moved.tone))
    return metrics
