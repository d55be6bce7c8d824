"""Early stopping and per-epoch progress, for every backbone that trains in epochs.

monitor = Monitor(task, epochs=100, patience=10)
for _ in monitor:
    ...  # train one epoch, calling monitor.tick(part_done) several times a second
    if monitor.record(model, loss):
        best = a_copy_of(model)
return monitor.fit(best)
"""

import math
from collections.abc import Iterator

from provfair.backbones.base import Fit, Model, Task
from provfair.backbones.validation import Reading, Validation
from provfair.errors import DivergedError
from provfair.progress import Update
from provfair.text import count


class Monitor:
    """Counts epochs from 1, until `patience` of them in a row bring no better validation NDCG.

    Without validation items it counts all `epochs`, and the last is the best.
    """

    def __init__(self, task: Task, epochs: int, patience: int) -> None:
        self._task = task
        self._epochs = epochs
        self._patience = patience
        self._validation = Validation(task)
        self._history: list[dict[str, float | None]] = []
        self._best_epoch = 0
        self._best = Reading()

    def __iter__(self) -> Iterator[int]:
        for epoch in range(1, self._epochs + 1):
            self.tick()
            yield epoch
            if epoch - self._best_epoch >= self._patience:
                return

    def tick(self, part_done: float = 0.0) -> None:
        """Report how much of this epoch is done, from 0 to 1. A cancel takes effect here."""
        self._task.progress(Update("Training", len(self._history) + part_done, self._epochs))

    def record(self, model: Model, loss: float | None = None) -> bool:
        """Measure and report the epoch that just ended. True when its model is the one to keep so far."""
        if loss is not None and not math.isfinite(loss):
            raise DivergedError
        reading = self._validation.read(model, lambda _: self.tick(1.0))
        epoch = len(self._history) + 1
        figures = {"epoch": epoch, "loss": loss, "validation_ndcg": reading.ndcg, "delta_e": reading.delta_e}
        self._history.append(figures)
        known = {name: value for name, value in figures.items() if value is not None}
        self._task.progress(Update("Training", epoch, self._epochs, known))
        if reading.ndcg is not None and self._best.ndcg is not None and reading.ndcg <= self._best.ndcg:
            return False
        self._best, self._best_epoch = reading, epoch
        return True

    def fit(self, model: Model) -> Fit:
        """The kept model, with the history of its training."""
        trained = count(len(self._history), "epoch")
        if self._best.ndcg is None:
            summary = f"Ran {trained}, with no validation items to stop early on."
        else:
            summary = (
                f"Kept epoch {self._best_epoch} of {len(self._history)}: "
                f"validation NDCG@{self._task.k} {self._best.ndcg:.4f}."
            )
        return Fit(model, {"history": self._history, "best_epoch": self._best_epoch}, [summary])
