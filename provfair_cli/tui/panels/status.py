"""The status line: what is running, what failed, and what to do next."""

from rich.text import Text

from provfair.core.progress import Update
from provfair.runtime.compiling import COMPILING
from provfair_cli.tui.state.labels import in_form
from provfair_cli.tui.state.plan import EditablePlan
from provfair_cli.tui.state.view import Failure, View
from provfair_cli.tui.styling.text import ACCENT, plain

_BAR_WIDTH = 20


def status_line(view: View, update: Update | None) -> Text:
    plan = view.pipeline.plan
    if view.failure:
        stage = "dial" if view.failure.by_dial else view.failure.stage
        remedy = _remedy(view.failure, plan)
        return Text.assemble((f"✗ {stage}: ", "bold red"), plain(str(view.failure.error)), (remedy, "bold"))
    if view.running or view.is_turning:
        return _progress(view.running or "rerank", update)
    if view.search:
        return Text.assemble(plain(f"Rows with “{view.search}”.", "bold"), (" Esc shows all.", "dim"))
    if view.asked is None and (due := view.pipeline.due):
        lead = "Cancelled. " if view.is_cancelled else ""
        is_stale = view.outcome and view.outcome.plan != plan
        shown = " These results are out of date." if is_stale else ""
        return Text.assemble((f"↻ {lead}Press r to run {', '.join(due)}.", "bold yellow"), shown)
    moves = "" if plan.is_audit else "← → move the dial. "
    return Text(f"{moves}/ searches the view. Ctrl+P finds any command.", "dim")


def _remedy(failure: Failure, plan: EditablePlan) -> str:
    if fields := failure.error.fields(plan, failure.stage):
        keys = (f"{plan.number(stage)} for {in_form(name)}" for stage, name in fields.items())
        return f" Press {', or '.join(keys)}."
    return f" Press {plan.number(failure.stage)} for its options." if plan.fields(failure.stage) else ""


def _progress(stage: str, update: Update | None) -> Text:
    line = Text.assemble(plain(f"▶ {update.task if update else stage.capitalize()} ", f"bold {ACCENT}"))
    if COMPILING:
        line += "· compiling kernels for later runs"
    elif update and update.total and update.done:
        done = round(_BAR_WIDTH * min(update.done / update.total, 1))
        line += Text.assemble(("━" * done, ACCENT), ("╌" * (_BAR_WIDTH - done), "dim"))
        line += f" {update.done:,.0f} of at most {update.total:,.0f}" if update.task == "Training" else ""
    return line + Text("  Esc cancels", "dim")
