"""Early stopping and progress, by a model's accuracy on the validation split against popularity's."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from provfair.backbones.base import Backbone, Fit, Model, Task, with_vectors
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.core.units import POINTS
from provfair.data.arrays import Floats
from provfair.data.ranked import Ranked
from provfair.data.run import Factors

# Scoring a pair takes about a hundredth of the time of learning from one.
_SCORES_PER_INTERACTION = 50
_MIN_SCORES = 2**25
_MIN_USERS, _MAX_USERS = 500, 20_000
_POOR_SHARE_OF_BASELINE = 0.8

_OVERSAMPLING_FOR_A_TARGET = 8
# An epoch that misses the target has its NDCG discounted by 5%, and by 10 times the excess ΔE. That is
# several times what re-ranking would cost, so an epoch on target loses only if it has overfitted.
_DISCOUNT_OFF_TARGET, _DISCOUNT_PER_EXCESS = 0.05, 10
_PATIENCE_FACTOR_FOR_A_TARGET = 3


@dataclass(frozen=True)
class Popular(Backbone):
    """Most popular: everyone gets the items with most training interactions.

    An item's score is its share of the users, so that scores lie between 0 and 1.
    """

    def fit(self, task: Task) -> Fit:
        flag = option("backbone", "popular")
        notes = [f"Upsampled pairs never count as popularity, so they change nothing for {flag}."]
        return Fit(most_popular(task), notes=notes if len(task.run.added) else [])


def most_popular(task: Task) -> Factors:
    n_users, n_items = task.shape
    reach = task.run.training_counts()[:n_items] / n_users
    return Factors(np.ones((n_users, 1), np.float32), reach.astype(np.float32)[:, None])


@dataclass(frozen=True, eq=False)
class ValidationMetrics:
    """Validation NDCG, and the exposure in the final lists. None where the run lacks the input.

    `exposure` has the groups' shares for each of `Task.goals`, and `delta_e` is the worst among them.
    """

    ndcg: float | None = None
    exposure: Sequence[Floats] | None = None
    delta_e: float | None = None

    @classmethod
    def of(cls, task: Task, lists: Ranked, traffic: Floats | None) -> "ValidationMetrics":
        """The exposure of lists of k. `traffic` has a weight for each list."""
        from provfair.metrics.block import exposure_shares

        found = (exposure_shares(lists, groups, task.attention, traffic) for groups, _ in task.goals)
        exposure = [shares for shares in found if shares is not None]
        if not exposure or len(exposure) < len(task.goals):
            return cls()
        gaps = (
            abs(shares - target.shares).max()
            for shares, (_, target) in zip(exposure, task.goals, strict=True)
        )
        return cls(None, exposure, float(max(gaps)))


class Validation:
    """Measures models on a fixed sample of users, sized to cost no more than an epoch of training.

    `oversampling` multiplies the sample: estimating exposure takes more users than comparing epochs.
    Users and items that the model `like` has no vector for are left out of the lists.
    """

    def __init__(self, task: Task, oversampling: int = 1, like: Factors | None = None) -> None:
        from provfair.backbones.scoring import Selector

        self._task = task
        has_user, has_item = with_vectors(like, task.shape)
        n_users, n_items = int(has_user.sum()), len(has_item)
        scores = max(_MIN_SCORES, _SCORES_PER_INTERACTION * len(task.run.train))
        size = min(oversampling * min(max(scores // n_items, _MIN_USERS), _MAX_USERS), n_users)
        sample = np.sort(np.random.default_rng(task.seed).choice(n_users, size, replace=False))
        self._users, self._is_sample = np.flatnonzero(has_user)[sample], size < n_users
        self._selector = Selector(task.run, has_item, task.k, users=self._users)
        self._relevant = task.run.validation.matrix(task.run.shape)[self._users]

    def measure(self, model: Model, tick: Callable[[float], None] = lambda _: None) -> ValidationMetrics:
        from provfair.metrics.accuracy import mean_ndcg

        task = self._task
        if not task.attributes and not self._relevant.nnz:
            return ValidationMetrics()
        lists, validation = self._selector.select(model, task.threads, tick)
        ndcg = mean_ndcg(_with_validation_items(lists, validation, task.k), self._relevant, task.k)
        traffic = None if task.run.traffic is None else task.run.traffic[self._users]
        return replace(ValidationMetrics.of(task, lists, traffic), ndcg=ndcg)

    def describe(self, metrics: ValidationMetrics) -> str:
        """The metrics as a phrase for the stage's summary. Empty if there are none."""
        parts = [] if metrics.ndcg is None else [f"validation NDCG@{self._task.k} {metrics.ndcg:.4f}"]
        if metrics.delta_e is not None:
            parts.append(f"ΔE {POINTS.text(metrics.delta_e)}")
        if parts and self._is_sample:
            parts.append(f"on a sample of {count(len(self._users), 'user')}")
        return ", ".join(parts)

    def notes(self, metrics: ValidationMetrics) -> list[str]:
        """A warning if the model is clearly less accurate than recommending the most popular items."""
        if metrics.ndcg is None:
            return []
        baseline = self.measure(most_popular(self._task)).ndcg
        if baseline is None or metrics.ndcg >= _POOR_SHARE_OF_BASELINE * baseline:
            return []
        return [
            f"This model ranks worse than {option('backbone', 'popular')}: validation NDCG@{self._task.k} is "
            f"{metrics.ndcg:.4f}, against {baseline:.4f}."
        ]


def measured(task: Task, model: Factors) -> Fit:
    """The fit of a model that has no epochs, with its validation metrics if there is such a split."""
    if not len(task.run.validation):
        return Fit(model)
    validation = Validation(task, like=model)
    metrics = validation.measure(model)
    summary = [f"Measured {described}."] if (described := validation.describe(metrics)) else []
    return Fit(model, summary=summary, notes=validation.notes(metrics))


def _with_validation_items(lists: Ranked, validation: Ranked, k: int) -> Ranked:
    """The top k that leave out training items only: the final lists, with validation items merged in."""
    assert lists.scores is not None
    assert validation.scores is not None
    full = lists.lengths == k
    lowest = np.full(lists.n_users, -np.inf, np.float32)
    lowest[full] = lists.scores[lists.offsets[1:][full] - 1]
    hits = validation.keep(validation.scores >= np.repeat(lowest, validation.lengths))
    assert hits.scores is not None
    # NDCG is 0 for a user with no hit whatever the list, and those are most users.
    lists = lists.keep(np.repeat(hits.lengths > 0, lists.lengths))
    assert lists.scores is not None
    items, scores = np.append(lists.items, hits.items), np.append(lists.scores, hits.scores)
    users = np.append(lists.slot_users(), hits.slot_users())
    return Ranked.by_score(users, items, scores, lists.n_users).top(k)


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
