"""One line on what is going on, or what to do next; and the message of a stage that failed."""

from rich.text import Text

from provfair.core.progress import Update
from provfair.pipeline.plan import PIPELINE_ORDER
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import ACCENT, plain

_BAR = 20


def status_line(view: View, update: Update | None) -> Text:
    if view.failure:
        stage = view.failure.stage
        remedy = (
            f" Press {PIPELINE_ORDER.index(stage) + 1} for its options." if stage in PIPELINE_ORDER else ""
        )
        return Text.assemble((f"✗ {stage}: ", "bold red"), plain(str(view.failure.error)), (remedy, "bold"))
    if view.running:
        return _progress(view, view.running, update)
    if view.asked is None and (due := view.pipeline.due):
        lead = "Cancelled. " if view.is_cancelled else ""
        shown = (
            " These results are out of date."
            if view.outcome and view.outcome.plan != view.pipeline.plan
            else ""
        )
        return Text.assemble((f"↻ {lead}Press r to run {', '.join(due)}.", "bold yellow"), shown)
    return Text("← → move the target. 1 to 5 open a stage's options. Ctrl+P finds any command.", "dim")


def _progress(view: View, stage: str, update: Update | None) -> Text:
    line = Text.assemble(plain(f"▶ {update.task if update else stage.capitalize()} ", f"bold {ACCENT}"))
    if update and update.total and update.done:
        done = round(_BAR * min(update.done / update.total, 1))
        line += Text.assemble(("━" * done, ACCENT), ("╌" * (_BAR - done), "dim"))
        line += f" {update.done:,.0f} of at most {update.total:,.0f}" if update.task == "Training" else ""
    elif stage not in view.pipeline.cache.results and view.pipeline.plan.command(stage) not in (
        "prepare",
        "read",
    ):
        line += "· a first run compiles kernels, which takes a few seconds"
    return line + Text("  Esc cancels", "dim")
