"""Loss, validation NDCG and ΔE, epoch by epoch."""

from collections.abc import Mapping, Sequence

from rich.text import Text
from textual.app import ComposeResult

from provfair.core.units import PLAIN, Unit
from provfair.metrics.registry import METRICS
from provfair_cli.tui.panels.base import Panel, TextPanel
from provfair_cli.tui.panels.plots import Plot
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import lines

EPOCH_METRICS = {"loss": "Loss", "validation_ndcg": "Validation NDCG", "delta_e": "ΔE"}
_COLUMN = 17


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
