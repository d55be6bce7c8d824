"""The stages' progress: a card for each, the status line, and the notes that they left."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from provfair.core.progress import Update
from provfair.core.text import count
from provfair.pipeline.plan import PIPELINE_ORDER
from provfair_cli.render.page import Element, Heading, Line
from provfair_cli.tui.panels.base import TextPanel
from provfair_cli.tui.state.history import stage_label
from provfair_cli.tui.state.runner import View
from provfair_cli.tui.styling.text import ACCENT, lines, page_text, plain

_BAR_WIDTH = 20
_MARKS = {
    "done": ("✓", "green"),
    "running": ("▶", ACCENT),
    "stale": ("↻", "yellow"),
    "failed": ("✗", "red"),
    "waiting": ("○", "dim"),
    "off": ("off", "dim"),
    "not needed": ("n/a", "dim"),
}


def _key_of(stage: str) -> int:
    return PIPELINE_ORDER.index(stage) + 1


def _status_of(view: View, stage: str) -> str:
    if view.running == stage or (stage == "evaluate" and view.asked is not None):
        return "running"
    return "failed" if view.failure and view.failure.stage == stage else view.pipeline.status(stage)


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
        name = Text.assemble((f"{_key_of(self.stage)} ", f"bold {ACCENT}"), (self.stage, "bold"))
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


def status_line(view: View, update: Update | None) -> Text:
    if view.failure:
        stage = view.failure.stage
        remedy = f" Press {_key_of(stage)} for its options." if stage in PIPELINE_ORDER else ""
        return Text.assemble((f"✗ {stage}: ", "bold red"), plain(str(view.failure.error)), (remedy, "bold"))
    if view.running:
        return _progress(view, view.running, update)
    if view.asked is None and (due := view.pipeline.due):
        lead = "Cancelled. " if view.is_cancelled else ""
        is_stale = view.outcome and view.outcome.plan != view.pipeline.plan
        shown = " These results are out of date." if is_stale else ""
        return Text.assemble((f"↻ {lead}Press r to run {', '.join(due)}.", "bold yellow"), shown)
    return Text("← → move the target. 1 to 5 open a stage's options. Ctrl+P finds any command.", "dim")


def _progress(view: View, stage: str, update: Update | None) -> Text:
    line = Text.assemble(plain(f"▶ {update.task if update else stage.capitalize()} ", f"bold {ACCENT}"))
    if update and update.total and update.done:
        done = round(_BAR_WIDTH * min(update.done / update.total, 1))
        line += Text.assemble(("━" * done, ACCENT), ("╌" * (_BAR_WIDTH - done), "dim"))
        line += f" {update.done:,.0f} of at most {update.total:,.0f}" if update.task == "Training" else ""
    elif stage not in view.pipeline.cache.results and not (stage == "data" and view.pipeline.plan.path):
        line += "· a first run compiles kernels, which takes a few seconds"
    return line + Text("  Esc cancels", "dim")


class Notes(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return (view.pipeline,)

    def text(self, view: View, width: int) -> Text:
        pipeline = view.pipeline
        page: list[Element] = []
        for stage in pipeline.plan.active:
            if record := pipeline.record(stage):
                stale = " (stale)" if pipeline.status(stage) == "stale" else ""
                page.append(Heading(f"{_key_of(stage)} {stage}{stale}"))
                page += [Line(line) for line in record.summary]
                page += [Line(f"! {note}", "warning") for note in record.notes]
        return page_text(page or [Line("No stage has run yet.", "faint")], width)
