"""The stages' progress, as a card for each."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from provfair.core.text import count
from provfair.data.run import Run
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


def _status_of(view: View, stage: str) -> str:
    if view.running == stage or (
        view.asked is not None and stage == ("rerank" if view.is_turning else "evaluate")
    ):
        return "running"
    if view.failure and not view.failure.by_dial:
        if view.failure.stage == stage:
            return "failed"
        without_rerank = view.pipeline.plan.switched("rerank", on=False)
        if stage == "evaluate" and view.outcome and view.outcome.plan == without_rerank:
            return "done"  # It measured the lists before re-ranking.
    return view.pipeline.status(stage)


def _size_of(run: Run) -> str:
    """Without a provider table or training data the catalog is unknown, and the items are those listed."""
    rows = "user" if run.log is None else "row" if run.log.by_row else "list"
    return f"{count(len(run.users), rows)}, {count(run.catalog.size or len(run.catalog.items), 'item')}"


class StageCard(TextPanel):
    def __init__(self, stage: str) -> None:
        super().__init__(id=f"stage-{stage}")
        self.stage = stage

    def inputs(self, view: View) -> tuple[object, ...]:
        return _status_of(view, self.stage), view.pipeline

    def text(self, view: View, width: int) -> Text:
        status, record = _status_of(view, self.stage), view.pipeline.record(self.stage)
        mark, style = _MARKS[status]
        if not self.has_class(look := status.replace(" ", "-")):
            self.set_classes(look)
        name = Text.assemble(
            (f"{view.pipeline.plan.number(self.stage)} ", f"bold {ACCENT}"), (self.stage, "bold")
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
            return Text(_size_of(pipeline.cache.results[stage].run), "dim")
        if stage == "data":
            return Text()
        if stage == "evaluate":
            if view.outcome is None or (gate := view.outcome.evaluation.gate) is None:
                return Text("no gate" if view.outcome else "", "dim")
            return Text("✓ gate passed", "green") if gate.passed else Text("✗ gate failed", "red")
        return plain(stage_label(pipeline.plan, stage), "dim")

    async def on_click(self) -> None:
        await self.screen.run_action(f"edit('{self.stage}')")


class StageStrip(Horizontal):
    def __init__(self, stages: Sequence[str]) -> None:
        super().__init__()
        self._stages = stages

    def compose(self) -> ComposeResult:
        for place, stage in enumerate(self._stages):
            if place:
                yield Static("→", classes="arrow")
            yield StageCard(stage)
