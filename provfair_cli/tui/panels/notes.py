"""What each stage reported."""

from rich.text import Text

from provfair_cli.render.page import Line, Page
from provfair_cli.tui.panels.base import TextPanel
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.pages import searched, sections


class Notes(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return view.pipeline, view.search

    def text(self, view: View, width: int) -> Text:
        pipeline = view.pipeline
        pages: dict[str, Page] = {}
        for stage in pipeline.plan.active:
            if record := pipeline.record(stage):
                stale = " (stale)" if pipeline.status(stage) == "stale" else ""
                page = [*map(Line, record.summary), *(Line(f"! {note}", "warning") for note in record.notes)]
                pages[f"{pipeline.plan.number(stage)} {stage}{stale}"] = searched(page, view.search)
        return sections(pages, width) or Text(
            "No line holds that text." if pages else "No stage has run yet.", "dim"
        )
