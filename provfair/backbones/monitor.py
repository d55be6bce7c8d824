"""Early stopping and per-epoch progress, for every backbone that trains in epochs."""

import math
from collections.abc import Iterator

from provfair.backbones.base import Fit, Model, Task
from provfair.backbones.popular import most_popular
from provfair.backbones.validation import EpochFigures, Validation
from provfair.core.errors import DivergedError
from provfair.core.progress import Update
from provfair.core.text import count

_POOR_PART_OF_BASELINE = 0.8
_EFFORT_FOR_A_TARGET = 8
# The NDCG that being on target is worth: this part of it, and this much more for each unit of ΔE. That is
# several times what re-ranking would cost, so only an epoch that has overfitted loses to one off target.
_WORTH_OF_TARGET, _WORTH_PER_MISS = 0.05, 10
_PATIENCES_FOR_A_TARGET = 3


class Monitor:
    """Counts epochs from 1, until `patience` of them in a row bring no better validation NDCG.

        monitor = Monitor(task, epochs=100, patience=10)
        for _ in monitor:
            ...  # train one epoch, calling monitor.tick(part_done) now and then
            if monitor.record(model, loss):
                best = a_copy_of(model)
        return monitor.fit(best)

    A gain below the part `least_gain` is kept, but earns no more patience. Without validation items it counts
    all `epochs`, and the last is the best. With a `tolerance`, the best is among those whose ΔE is within it,
    unless one that is near ranks far better, and counting goes on while there is hope of one within it.
    """

    def __init__(
        self,
        task: Task,
        epochs: int,
        patience: int,
        *,
        least_gain: float = 0.0,
        tolerance: float | None = None,
    ) -> None:
        self._task = task
        self._epochs = epochs
        self._patience = patience
        self._tolerance = tolerance
        self._validation = Validation(task, 1 if tolerance is None else _EFFORT_FOR_A_TARGET)
        self._readings: list[EpochFigures] = []
        self._history: list[dict[str, float | None]] = []
        self._least_gain = least_gain
        self._kept = self._last_gain = 0

    def __iter__(self) -> Iterator[int]:
        for epoch in range(1, self._epochs + 1):
            self.tick()
            yield epoch
            if epoch - 1 - self._last_gain >= self._patience and self._is_settled():
                return

    @property
    def latest(self) -> EpochFigures:
        return self._readings[-1] if self._readings else EpochFigures()

    @property
    def kept(self) -> EpochFigures:
        return self._readings[self._kept]

    def tick(self, part_done: float = 0.0) -> None:
        """Report how much of this epoch is done, from 0 to 1. A cancel takes effect here."""
        self._task.progress(Update("Training", len(self._history) + part_done, self._epochs))

    def record(self, model: Model, loss: float | None = None) -> bool:
        """Measure and report the epoch that just ended. True when its model is the one to keep so far."""
        if loss is not None and not math.isfinite(loss):
            raise DivergedError
        reading = self._validation.read(model, lambda _: self.tick(1.0))
        now = len(self._readings)
        self._readings.append(reading)
        figures = {
            "epoch": now + 1,
            "loss": loss,
            "validation_ndcg": reading.ndcg,
            "delta_e": reading.delta_e,
        }
        self._history.append(figures)
        known = {name: value for name, value in figures.items() if value is not None}
        self._task.progress(Update("Training", now + 1, self._epochs, known))

        if reading.ndcg is None or reading.ndcg > self._merit(self._last_gain) * (1 + self._least_gain):
            self._last_gain = now
        self._kept = max(self._kept, now, key=self._worth)
        return self._kept == now

    def fit(self, model: Model) -> Fit:
        """The kept model, with the history of its training."""
        kept, trained = self.kept, len(self._readings)
        figures = [] if kept.ndcg is None else [f"validation NDCG@{self._task.k} {kept.ndcg:.4f}"]
        if kept.delta_e is not None:
            figures.append(f"ΔE {kept.delta_e:.4f}")
        summary = f"Kept epoch {self._kept + 1} of {trained}"
        if kept.ndcg is None:
            summary += ", with no validation items to stop early on"
        if figures:
            summary += f": {', '.join(figures)}"
        if figures and len(self._validation.users) < self._task.shape[0]:
            summary += f", on a sample of {count(len(self._validation.users), 'user')}"
        facts = {"history": self._history, "best_epoch": self._kept + 1}
        return Fit(model, facts, [summary + "."], list(self._notes(kept)))

    def _notes(self, kept: EpochFigures) -> Iterator[str]:
        if self._miss(self._kept):
            epochs = range(len(self._readings))
            reason = f"No epoch came within {self._tolerance:.2g} of the target."
            if any(not self._miss(index) for index in epochs):
                reason = "The epochs that were on target ranked far worse, so one that is near it was kept."
            elif min(epochs, key=self._miss) >= self._epochs - self._patience:
                reason += " More --epochs may reach it."
            yield f"{reason} `provfair rerank` can close the rest of the gap."
        if kept.ndcg is None:
            return
        baseline = self._validation.read(most_popular(self._task), lambda _: None).ndcg
        if baseline is not None and kept.ndcg < _POOR_PART_OF_BASELINE * baseline:
            yield (
                f"This model ranks worse than --backbone popular: validation NDCG@{self._task.k} is "
                f"{kept.ndcg:.4f}, against {baseline:.4f}."
            )

    def _is_settled(self) -> bool:
        """Whether an epoch was on target once NDCG had stopped rising, or ΔE has long stopped falling."""
        since_last_gain = range(self._last_gain, len(self._readings))
        nearest = min(since_last_gain, key=self._miss)
        is_hopeless = since_last_gain[-1] - nearest >= _PATIENCES_FOR_A_TARGET * self._patience
        return not self._miss(nearest) or is_hopeless

    def _worth(self, index: int) -> tuple[float, float]:
        ndcg, miss = self._readings[index].ndcg, self._miss(index)
        if ndcg is None:
            return -miss, index
        return ndcg / (1 + _WORTH_OF_TARGET * (miss > 0) + _WORTH_PER_MISS * miss), -miss

    def _merit(self, index: int) -> float:
        ndcg = self._readings[index].ndcg
        return index if ndcg is None else ndcg

    def _miss(self, index: int) -> float:
        """How far outside the tolerance an epoch's ΔE is."""
        if self._tolerance is None:
            return 0.0
        delta_e = self._readings[index].delta_e
        return 1.0 if delta_e is None else max(delta_e - self._tolerance, 0.0)
