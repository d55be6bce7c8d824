"""What each stage said about its work."""

from rich.text import Text

from provfair.pipeline.plan import PIPELINE_ORDER
from provfair_cli.render.page import Element, Heading, Line
from provfair_cli.tui.panels.base import TextPanel
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import page_text


class Notes(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return (view.pipeline,)

    def text(self, view: View, width: int) -> Text:
        pipeline = view.pipeline
        page: list[Element] = []
        for stage in pipeline.plan.active:
            if record := pipeline.record(stage):
                stale = " (stale)" if pipeline.status(stage) == "stale" else ""
                page.append(Heading(f"{PIPELINE_ORDER.index(stage) + 1} {stage}{stale}"))
                page += [Line(line) for line in record.summary]
                page += [Line(f"! {note}", "warning") for note in record.notes]
        return page_text(page or [Line("No stage has run yet.", "faint")], width)
