"""Early stopping and per-epoch progress, for every backbone that trains in epochs."""

from collections.abc import Iterator
from copy import deepcopy

from provfair.backbones.base import Fit, Model, Task
from provfair.backbones.validation import Validation, ValidationMetrics
from provfair.core.progress import Update
from provfair.core.spelling import option

_OVERSAMPLING_FOR_A_TARGET = 8
# An epoch that misses the target has its NDCG discounted by 5%, and by 10 times the excess ΔE. That is
# several times what re-ranking would cost, so an epoch on target loses only if it has overfitted.
_DISCOUNT_OFF_TARGET, _DISCOUNT_PER_EXCESS = 0.05, 10
_PATIENCE_FACTOR_FOR_A_TARGET = 3


class Monitor:
    """Yields epoch numbers from 1, until `patience` epochs in a row bring no better validation NDCG.

        monitor = Monitor(task, epochs=100, patience=10)
        for _ in monitor:
            ...  # train one epoch, calling monitor.tick(fraction_done) now and then
            monitor.record(model, loss)
        return monitor.fit()

    Without validation items it runs all `epochs`, and the last is the best.

    Args:
        min_gain: a smaller relative gain in NDCG makes an epoch the best, but does not reset the patience.
        tolerance: prefer epochs whose ΔE is within this, and keep training while one may still come.
    """

    def __init__(
        self, task: Task, epochs: int, patience: int, *, min_gain: float = 0.0, tolerance: float | None = None
    ) -> None:
        self._task = task
        self._epochs = epochs
        self._patience = patience
        self._min_gain = min_gain
        self._tolerance = tolerance
        self._validation = Validation(task, 1 if tolerance is None else _OVERSAMPLING_FOR_A_TARGET)
        self._metrics: list[ValidationMetrics] = []
        self._history: list[dict[str, float | None]] = []
        self._best = self._last_gain = 0
        self._model: Model | None = None

    def __iter__(self) -> Iterator[int]:
        for epoch in range(1, self._epochs + 1):
            self.tick()
            yield epoch
            if epoch - 1 - self._last_gain >= self._patience and not self._may_still_reach_target():
                return

    @property
    def latest(self) -> ValidationMetrics:
        return self._metrics[-1] if self._metrics else ValidationMetrics()

    @property
    def best(self) -> ValidationMetrics:
        return self._metrics[self._best]

    def tick(self, fraction_done: float = 0.0) -> None:
        """Report how much of this epoch is done. Cancellation takes effect here."""
        self._task.progress(Update("Training", len(self._history) + fraction_done, self._epochs))

    def record(self, model: Model, loss: float | None = None) -> None:
        """Measure and report the epoch that just ended, and copy its model if it is the best so far."""
        metrics, now = self._validation.measure(model, lambda _: self.tick(1.0)), len(self._metrics)
        self._metrics.append(metrics)
        entry = {"epoch": now + 1, "loss": loss, "validation_ndcg": metrics.ndcg, "delta_e": metrics.delta_e}
        self._history.append(entry)
        known = {name: value for name, value in entry.items() if value is not None}
        self._task.progress(Update("Training", now + 1, self._epochs, known))

        to_beat = (self._metrics[self._last_gain].ndcg or 0) * (1 + self._min_gain)
        if metrics.ndcg is None or metrics.ndcg > to_beat:
            self._last_gain = now
        self._best = max(self._best, now, key=self._objective)
        if self._best == now:
            self._model = None  # Free the last copy first.
            self._model = deepcopy(model)

    def fit(self, **options: float) -> Fit:
        """The best epoch's model and the training history. `options` are defaults derived from the data."""
        assert self._model is not None
        summary = f"Kept epoch {self._best + 1} of {len(self._metrics)}"
        if self.best.ndcg is None:
            summary += ", with no validation items to stop early on"
        if described := self._validation.describe(self.best):
            summary += f": {described}"
        facts = {"history": self._history, "best_epoch": self._best + 1}
        notes = [*self._target_notes(), *self._validation.notes(self.best)]
        return Fit(self._model, facts, [summary + "."], notes, options)

    def _target_notes(self) -> list[str]:
        if not self._excess(self._best):
            return []
        nearest = min(range(len(self._metrics)), key=self._excess)
        reason = f"No epoch came within {self._tolerance:.2g} of the target."
        if not self._excess(nearest):
            reason = "The epochs that were on target were far less accurate, so one near the target was kept."
        elif nearest >= self._epochs - self._patience:
            reason += f" More {option('epochs')} may reach it."
        return [f"{reason} `provfair rerank` can close the rest of the gap."]

    def _may_still_reach_target(self) -> bool:
        """Whether no epoch has been on target since NDCG stopped rising, and ΔE fell recently."""
        since_last_gain = range(self._last_gain, len(self._metrics))
        nearest = min(since_last_gain, key=self._excess)
        is_recent = since_last_gain[-1] - nearest < _PATIENCE_FACTOR_FOR_A_TARGET * self._patience
        return self._excess(nearest) > 0 and is_recent

    def _objective(self, index: int) -> tuple[float, float]:
        ndcg, excess = self._metrics[index].ndcg, self._excess(index)
        if ndcg is None:
            return -excess, index
        return ndcg / (1 + _DISCOUNT_OFF_TARGET * (excess > 0) + _DISCOUNT_PER_EXCESS * excess), -excess

    def _excess(self, index: int) -> float:
        """How far an epoch's ΔE is beyond the tolerance."""
        if self._tolerance is None:
            return 0.0
        delta_e = self._metrics[index].delta_e
        return 1.0 if delta_e is None else max(delta_e - self._tolerance, 0.0)
