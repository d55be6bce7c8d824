"""A model's accuracy on the validation split and its groups' exposure, measured during training."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from provfair.backbones.base import Model, Task
from provfair.backbones.popular import most_popular
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats
from provfair.data.ranked import Ranked

# Scoring a pair takes about a hundredth of the time of learning from one.
_SCORES_PER_INTERACTION = 50
_MIN_SCORES = 2**25
_MIN_USERS, _MAX_USERS = 500, 20_000
_POOR_SHARE_OF_BASELINE = 0.8


@dataclass(frozen=True, eq=False)
class ValidationMetrics:
    """Validation NDCG, and the groups' exposure in the final lists. None where the run lacks the input."""

    ndcg: float | None = None
    exposure: Floats | None = None
    delta_e: float | None = None


class Validation:
    """Measures models on a fixed sample of users, sized to cost no more than an epoch of training.

    `oversampling` multiplies the sample: estimating exposure takes more users than comparing epochs.
    """

    def __init__(self, task: Task, oversampling: int = 1) -> None:
        from provfair.backbones.scoring import Selector

        self._task = task
        n_users, n_items = task.shape
        scores = max(_MIN_SCORES, _SCORES_PER_INTERACTION * len(task.run.train))
        size = min(oversampling * min(max(scores // n_items, _MIN_USERS), _MAX_USERS), n_users)
        self._users = np.sort(np.random.default_rng(task.seed).choice(n_users, size, replace=False))
        self._selector = Selector(task.run, n_items, task.k, users=self._users)
        self._relevant = task.run.validation.matrix(task.run.shape)[self._users]

    def measure(self, model: Model, tick: Callable[[float], None] = lambda _: None) -> ValidationMetrics:
        from provfair.metrics.accuracy import mean_ndcg
        from provfair.metrics.exposure import exposure_shares

        task = self._task
        if task.groups is None and not self._relevant.nnz:
            return ValidationMetrics()
        lists, validation = self._selector.select(model, task.threads, tick)
        ndcg = mean_ndcg(_with_validation_items(lists, validation, task.k), self._relevant, task.k)
        exposure = None if task.groups is None else exposure_shares(lists, task.groups)
        if exposure is None or task.target is None:
            return ValidationMetrics(ndcg)
        return ValidationMetrics(ndcg, exposure, float(np.abs(exposure - task.target.shares).max()))

    def describe(self, metrics: ValidationMetrics) -> str:
        """The metrics as a phrase for the stage's summary. Empty if there are none."""
        parts = [] if metrics.ndcg is None else [f"validation NDCG@{self._task.k} {metrics.ndcg:.4f}"]
        if metrics.delta_e is not None:
            parts.append(f"ΔE {metrics.delta_e:.4f}")
        if parts and len(self._users) < self._task.shape[0]:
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
