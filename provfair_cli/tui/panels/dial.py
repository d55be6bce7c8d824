"""The dial: a setting on a track, with the metrics that it moves."""

import numpy as np
from rich.text import Text
from textual import events

from provfair.metrics.registry import METRICS
from provfair_cli.render.evaluation import change
from provfair_cli.render.page import Cell, number
from provfair_cli.render.terminal import styled
from provfair_cli.tui.panels.base import TextPanel
from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.floor_dial import FloorDial
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.share_dial import ShareDial
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import ACCENT, lines, plain

_END = 2  # Each end of the track has an arrow and a space.


class DialPanel(TextPanel):
    ALLOW_SELECT = False
    BORDER_SUBTITLE = "← → move  = reset  d share or floor  g next group  k keep"

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.setting

    def text(self, view: View, width: int) -> Text:
        dial, setting, outcome = view.dial, view.setting, view.outcome
        if dial is None or setting is None or outcome is None:
            self.border_title = "Dial"
            needs = "two groups or more, or providers" if outcome else "lists"
            return Text(f"It moves a group's share or the providers' floor, once there are {needs}.", "dim")
        self.border_title = plain(f"Dial: {dial.subject}")
        metrics = Text("re-ranking…", "dim") if view.is_turning else _metrics_text(dial, outcome)
        legend = Text.assemble((f"● {dial.text(setting)}", f"bold {ACCENT}"))
        for part in _legend(dial):
            if legend.cell_len + len(part) + metrics.cell_len + 2 <= width:
                legend.append(part, "dim")
        gap = " " * max(width - legend.cell_len - metrics.cell_len, 2)
        return lines(_track(dial, setting, width - 2 * _END), Text.assemble(legend, gap, metrics))

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if self.view and (dial := self.view.dial) and offset is not None:
            length = self.size.width - 2 * _END
            nearest = min(dial.stops, key=lambda stop: abs(_place(dial, stop, length) + _END - offset.x))
            await self.screen.run_action(f"turn_to({nearest})")


def fairness_label(dial: Dial) -> str:
    if isinstance(dial, FloorDial) and not dial.for_all:
        return "Its providers shown"  # Results has the figure for all providers
    return METRICS[dial.metric].short_label


def _legend(dial: Dial) -> list[str]:
    if isinstance(dial, ShareDial):
        return [f"  ┃ target {dial.text(dial.home)}", f"  ○ before {dial.text(dial.start.position)}"]
    return [" of an even share"]


def _place(dial: Dial, setting: float, length: int) -> int:
    return round(float(np.interp(setting, [dial.stops[0], dial.stops[-1]], [0, length - 1])))


def _track(dial: Dial, setting: float, length: int) -> Text:
    length = max(length, 1)
    start, home, knob = (_place(dial, value, length) for value in (dial.start.position, dial.home, setting))
    low, high = sorted((start, knob))
    cells = [("━", ACCENT) if low <= place <= high else ("─", "dim") for place in range(length)]
    cells[start] = "○", ""
    if isinstance(dial, ShareDial):
        cells[home] = "┃", "bold"
    cells[knob] = "●", f"bold {ACCENT}"
    return Text.assemble(("◀ ", ACCENT), *cells, (" ▶", ACCENT))


def _metrics_text(dial: Dial, outcome: PlanOutcome) -> Text:
    result, point = outcome.result, dial.point_of(outcome)
    metrics = Text.assemble(
        f"{fairness_label(dial)} ", (METRICS[dial.metric].unit.text(point.fairness), "bold")
    )
    metrics += Text.assemble(f"  {dial.objective_name} ", (number(point.objective), "bold"))
    if "ndcg" in result.differences:
        moved = change(result, "ndcg")
        metrics += Text(" ") + styled(Cell(moved.text, moved.tone))
    return metrics
