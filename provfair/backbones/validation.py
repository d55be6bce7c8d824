"""How good and how fair a model's lists are, while it trains."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from provfair.backbones.base import Model, Task
from provfair.data.arrays import Floats, Ints
from provfair.data.ranked import Ranked

# Scoring a pair takes about a hundredth of the time of learning from one.
_SCORES_PER_INTERACTION = 50
_SCORES_ALWAYS_AFFORDED = 2**25
_FEWEST_USERS, _MOST_USERS = 500, 20_000


@dataclass(frozen=True, eq=False)
class EpochFigures:
    """Validation NDCG, and the groups' exposure in the final lists. Each is None without its input."""

    ndcg: float | None = None
    exposure: Floats | None = None
    delta_e: float | None = None


class Validation:
    """Reads a model on a fixed sample of users, so that it costs no more than the epoch before it.

    `effort` multiplies the sample. Comparing epochs takes fewer users than pinning down exposure does.
    """

    def __init__(self, task: Task, effort: int = 1) -> None:
        from provfair.backbones.scoring import Selector

        self._task = task
        self.users = _sample_of_users(task, effort)
        self._selector = Selector(task.run, task.shape[1], task.k, users=self.users)
        self._relevant = task.run.validation.matrix(task.run.shape)[self.users]

    def read(self, model: Model, tick: Callable[[float], None]) -> EpochFigures:
        from provfair.metrics.accuracy import mean_ndcg
        from provfair.metrics.disparity import exposure_shares

        task = self._task
        if task.groups is None and not self._relevant.nnz:
            return EpochFigures()
        scored = self._selector.select(model, task.threads, tick)
        ndcg = mean_ndcg(
            _with_validation_items(scored.lists, scored.validation, task.k), self._relevant, task.k
        )
        exposure = None if task.groups is None else exposure_shares(scored.lists, task.groups)
        if exposure is None or task.target is None:
            return EpochFigures(ndcg)
        return EpochFigures(ndcg, exposure, float(np.abs(exposure - task.target.shares).max()))


def _sample_of_users(task: Task, effort: int) -> Ints:
    n_users, n_items = task.shape
    scores = max(_SCORES_ALWAYS_AFFORDED, _SCORES_PER_INTERACTION * len(task.run.train))
    size = min(effort * min(max(scores // n_items, _FEWEST_USERS), _MOST_USERS), n_users)
    return np.sort(np.random.default_rng(task.seed).choice(n_users, size, replace=False))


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
