"""The panels for the work under way: the stages, their notes, the training curves and the status line."""

from collections.abc import Mapping, Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from provfair.core.progress import Update
from provfair.core.text import count
from provfair.core.units import PLAIN, Unit
from provfair.data.run import Run
from provfair.metrics.registry import METRICS
from provfair.pages.page import Line, Page
from provfair.runtime.jit import COMPILING
from provfair_cli.tui.plan import EditablePlan, in_form
from provfair_cli.tui.styling import ACCENT, lines, plain, searched, sections
from provfair_cli.tui.view import Failure, View, stage_label
from provfair_cli.tui.widgets import Panel, Plot, TextPanel

_MARKS = {
    "done": ("✓", "green"),
    "running": ("▶", ACCENT),
    "stale": ("↻", "yellow"),
    "failed": ("✗", "red"),
    "waiting": ("○", "dim"),
    "off": ("off", "dim"),
    "not needed": ("n/a", "dim"),
}

_BAR_WIDTH = 20

EPOCH_METRICS = {"loss": "Loss", "validation_ndcg": "Validation NDCG", "delta_e": "ΔE"}
_COLUMN = 17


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


def _epoch_unit(name: str) -> Unit:
    return METRICS[name].unit if name in METRICS else PLAIN


def _history(view: View) -> tuple[Sequence[Mapping[str, float | None]], int | None]:
    """The epochs, and the one that was kept."""
    record = view.pipeline.record("train")
    if view.epochs is not None or record is None:
        return view.epochs or (), None
    return record.history, record.best_epoch


class TrainingPlot(Panel):
    def __init__(self, metric: str) -> None:
        super().__init__()
        self.metric, title = metric, EPOCH_METRICS[metric]
        self.border_title = f"{title}, in points" if metric == "delta_e" else title

    def compose(self) -> ComposeResult:
        yield Plot()

    def inputs(self, view: View) -> tuple[object, ...]:
        return _history(view)

    def draw(self, view: View) -> None:
        epochs, kept = _history(view)
        values = {n: value for n, row in enumerate(epochs, 1) if (value := row.get(self.metric)) is not None}
        plot = self.query_one(Plot)
        plot.visible = bool(values)
        if values:
            plot.frame(
                [0, *values], list(values.values()), y_unit="points" if self.metric == "delta_e" else "number"
            )
            plot.line(list(values), list(values.values()))
            marked = kept if kept in values else max(values)
            plot.mark(marked, values[marked], "●", "primary")


class TrainingTable(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return *_history(view), view.running, view.search

    def text(self, view: View, width: int) -> Text:
        epochs, kept = _history(view)
        if not epochs:
            if view.running == "train":
                return Text("Waiting for the first epoch.", "dim")
            return Text("No epochs to show: they appear here while a model such as bpr trains.", "dim")
        rows = [Text("Epoch" + "".join(name.rjust(_COLUMN) for name in EPOCH_METRICS.values()), "bold")]
        for epoch, row in reversed(list(enumerate(epochs, 1))):
            values = "".join(_epoch_unit(name).text(row.get(name)).rjust(_COLUMN) for name in EPOCH_METRICS)
            line = f"{epoch:>5}{values}{'  ● kept' if epoch == kept else ''}"
            if view.matches(line):
                rows.append(Text(line, "bold" if epoch == kept else ""))
        return lines(*rows)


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
