"""Each user's utility of a score, for the costs that `Cost` describes. None changes a user's order."""

from dataclasses import dataclass, replace

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.constraints import SPREAD_DEPTH, Cost, CostName
from provfair.data.ranked import Ranked
from provfair.metrics.accuracy import discounts
from provfair.rerankers.base import Problem
from provfair.rerankers.unseen import map_unseen_scores, seen_pairs
from provfair.runtime.storage import ArrayBuilder, Storage

_HELD_OUT_PER_TRAINING_ITEM = 2 / 7  # as in the default split
_SHARPNESS_TIMES_SPREAD = 1.4  # a first guess, which `_fitted_sharpness` improves where it can
_SCORES_FOR_FITTING, _FEWEST_USERS_FOR_FITTING = 2**21, 64  # one number needs no more data
_NEWTON_STEPS, _CONVERGED = 20, 1e-3  # the likelihood is concave, so a few steps mostly do


@dataclass(frozen=True, eq=False)
class Utility:
    """`weights` × score or, for `ndcg`, `weights` × (1 − exp(−exp(β·score + `shifts`))), by user."""

    cost: Cost
    weights: Floats | None = None
    shifts: Floats | None = None
    is_fitted: bool = False

    @classmethod
    def of(cls, name: CostName, problem: Problem) -> "Utility":
        if name == "score":
            return cls(Cost(name))
        candidates, k = problem.candidates, problem.k
        spreads = np.concatenate(list(candidates.map_blocks(lambda _, block: _spreads(block, k))))
        typical = float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0
        if name == "relative":
            return cls(Cost(name), 1 / np.where(spreads > 0, spreads, typical))

        guess = _SHARPNESS_TIMES_SPREAD / typical
        fitted = _fitted_sharpness(problem, guess)
        counts = problem.history_lengths
        liked = (
            np.maximum(_HELD_OUT_PER_TRAINING_ITEM * counts, 1) if counts.any() else np.full(len(counts), k)
        )
        ideal = np.interp(liked, np.arange(1, k + 1), np.cumsum(discounts(k)))
        cost = Cost(name, fitted or guess, float(np.median(liked)), typical)
        return cls(cost, 1 / ideal, np.log(liked) - _log_sums(problem, cost.sharpness), fitted is not None)

    def of_scores(self, scores: Floats, users: Ints) -> Floats:
        """`users` must broadcast against `scores`. A score of −inf may get any utility."""
        if self.weights is None:
            return scores
        weights = self.weights[users].astype(scores.dtype, copy=False)
        if self.shifts is None:
            return scores * weights
        values = scores * self.cost.sharpness  # the rest is in place, which halves the time
        values += self.shifts[users].astype(scores.dtype, copy=False)
        np.expm1(np.negative(np.exp(values, out=values), out=values), out=values)
        values *= -weights
        return values

    def applied(self, candidates: Ranked, storage: Storage) -> Ranked:
        """The candidates with utilities in place of their scores."""
        if self.weights is None:
            return candidates
        assert candidates.scores is not None
        builder = ArrayBuilder(candidates.scores.dtype, storage)
        for utilities in candidates.map_blocks(self._of_block):
            builder.append(utilities)
        return replace(candidates, scores=builder.array())

    def _of_block(self, first: int, block: Ranked) -> Floats:
        assert block.scores is not None
        return self.of_scores(block.scores, first + block.slot_users())


def _spreads(block: Ranked, k: int) -> Floats:
    top, listed, spreads = block.top(k), block.lengths > 0, np.zeros(block.n_users)
    assert block.scores is not None
    assert top.scores is not None
    deepest = (block.offsets[:-1] + np.minimum(block.lengths, max(SPREAD_DEPTH, 2 * k)) - 1)[listed]
    spreads[listed] = top.user_means(top.scores - np.repeat(block.scores[deepest], top.lengths[listed]))[
        listed
    ]
    return spreads


def _log_sums(problem: Problem, sharpness: float) -> Floats:
    """Each user's log Σ exp(sharpness × score), over all unseen items or else over the candidates."""
    sums = np.zeros(problem.candidates.n_users)
    if problem.run.factors is not None:

        def of_block(_: Ints, scores: Floats) -> Floats:
            best = scores.max(axis=1)
            scores -= best[:, None]
            scores *= sharpness
            return np.asarray(sharpness * best + np.log(np.exp(scores, out=scores).sum(axis=1)))

        users = np.flatnonzero(problem.candidates.lengths)
        sums[users] = np.concatenate(list(map_unseen_scores(of_block, problem, users, seen_pairs(problem))))
        return sums
    for first, block in problem.candidates.blocks():
        assert block.scores is not None
        listed = np.flatnonzero(block.lengths)
        best = block.scores[block.offsets[listed]].astype(np.float64)
        terms = np.exp(sharpness * (block.scores - np.repeat(best, block.lengths[listed])))
        sums[first + listed] = sharpness * best + np.log(block.user_sums(terms)[listed])
    return sums


def _fitted_sharpness(problem: Problem, guess: float) -> float | None:
    """The β under which softmax(β·score) makes the validation items most likely, on a sample of the users."""
    run = problem.run
    users = np.intersect1d(run.validation.users, np.flatnonzero(problem.candidates.lengths))
    if run.factors is None or not len(users):
        return None
    size = max(_SCORES_FOR_FITTING // len(run.factors.items), _FEWEST_USERS_FOR_FITTING)
    users = users[:: len(users) // size + 1]
    scores = np.concatenate(
        list(map_unseen_scores(lambda _, block: block, problem, users, run.train.matrix(run.shape)))
    )
    held_out = run.validation.matrix(run.shape)[users][:, : scores.shape[1]].toarray() > 0
    is_open = np.isfinite(scores)
    scores = np.where(is_open, scores - scores.max(axis=1, keepdims=True), 0)
    counts, observed = (held_out & is_open).sum(axis=1), float(scores[held_out].sum())

    sharpness = guess
    for _ in range(_NEWTON_STEPS):
        weights = np.exp(sharpness * scores) * is_open
        total, weighted = weights.sum(axis=1), weights * scores
        mean = weighted.sum(axis=1) / total
        curvature = float(counts @ ((weighted * scores).sum(axis=1) / total - mean**2))
        if curvature <= 0:
            return None
        step = float(np.clip((observed - counts @ mean) / curvature, -sharpness / 2, sharpness))
        sharpness += step
        if abs(step) < _CONVERGED * sharpness:
            return sharpness
    return None  # the scores do not predict the validation items, or predict them perfectly
