"""A model's accuracy on the validation split and its groups' exposure, measured during training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from provfair.backbones.base import Fit, Model, Task
from provfair.backbones.candidates import with_vectors
from provfair.backbones.popular import most_popular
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
        from provfair.metrics.exposure import exposure_shares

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
