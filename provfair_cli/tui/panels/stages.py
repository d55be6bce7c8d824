"""The stages in order, each with its status."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from provfair.core.text import count
from provfair.pipeline.plan import PIPELINE_ORDER
from provfair_cli.tui.panels.base import TextPanel
from provfair_cli.tui.state.history import stage_label
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import ACCENT, lines, plain

_MARKS = {
    "done": ("✓", "green"),
    "running": ("▶", ACCENT),
    "stale": ("↻", "yellow"),
    "failed": ("✗", "red"),
    "waiting": ("○", "dim"),
    "off": ("off", "dim"),
    "not needed": ("n/a", "dim"),
}


def status_of(view: View, stage: str) -> str:
    if view.running == stage or (stage == "evaluate" and view.asked is not None):
        return "running"
    return "failed" if view.failure and view.failure.stage == stage else view.pipeline.status(stage)


class StageCard(TextPanel):
    def __init__(self, stage: str) -> None:
        super().__init__(id=f"stage-{stage}")
        self.stage = stage

    def inputs(self, view: View) -> tuple[object, ...]:
        return status_of(view, self.stage), view.pipeline

    def text(self, view: View, width: int) -> Text:
        status, record = status_of(view, self.stage), view.pipeline.record(self.stage)
        mark, style = _MARKS[status]
        if not self.has_class(look := status.replace(" ", "-")):
            self.set_classes(look)
        name = Text.assemble(
            (f"{PIPELINE_ORDER.index(self.stage) + 1} ", f"bold {ACCENT}"), (self.stage, "bold")
        )
        noted = Text(" !" if status == "done" and record and record.notes else "", "bold yellow")
        if self.size.height < 2:
            return Text.assemble(name, (f" {mark}", style), noted)
        state = status if status in ("off", "not needed") else f"{mark} {status}"
        return lines(Text.assemble(name, (f"  {state}", style), noted), self._detail(view))

    def _detail(self, view: View) -> Text:
        pipeline, stage = view.pipeline, self.stage
        if stage not in pipeline.plan:
            return Text()
        if stage == "data" and pipeline.status(stage) == "done":
            run = pipeline.cache.results[stage].run
            return Text(f"{count(len(run.users), 'user')}, {count(run.catalog.size, 'item')}", "dim")
        if stage == "evaluate":
            if view.outcome is None or (gate := view.outcome.evaluation.gate) is None:
                return Text("no gate" if view.outcome else "", "dim")
            return Text("✓ gate passed", "green") if gate.passed else Text("✗ gate failed", "red")
        return plain(stage_label(pipeline.plan, stage), "dim")

    async def on_click(self) -> None:
        await self.screen.run_action(f"edit('{self.stage}')")


class StageStrip(Horizontal):
    def compose(self) -> ComposeResult:
        for place, stage in enumerate(PIPELINE_ORDER):
            if place:
                yield Static("→", classes="arrow")
            yield StageCard(stage)
