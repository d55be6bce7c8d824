"""Each user's utility of a score, and further candidates from the model's factors at the present prices.

Floors need items that are in nobody's top 100. Each round adds, for each user, the items nearest to entering
their list, and for each item the users who would lose least by it.
"""

from dataclasses import dataclass, replace

import numpy as np

from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.constraints import SPREAD_DEPTH, Cost, CostName
from provfair.data.ranked import Ranked
from provfair.metrics.accuracy import discounts
from provfair.rerankers.balance.descent import Descent
from provfair.rerankers.balance.one_list import EMPTY, indices_of
from provfair.rerankers.balance.ranker import Extent, Ranker
from provfair.rerankers.base import Problem
from provfair.rerankers.shared import map_unseen_scores, merged, seen_pairs
from provfair.runtime.jit import lean_kernel
from provfair.runtime.storage import ArrayBuilder, Storage

_HELD_OUT_PER_TRAINING_ITEM = 2 / 7  # as in the default split
_SHARPNESS_TIMES_SPREAD = 1.4  # a first guess, which `_fitted_sharpness` improves where it can
_SCORES_FOR_FITTING, _FEWEST_USERS_FOR_FITTING = 2**21, 64  # one number needs no more data
_NEWTON_STEPS, _CONVERGED = 20, 1e-3  # the likelihood is concave, so a few steps mostly do

_ITEMS_PER_SLOT = 3  # for each user in one round: more would slow every later pass
_USERS_FOR_ANY_ITEM, _USERS_PER_NEEDED_SLOT = 6, 2  # spare ones, since other items want the same users
_NEAR_MISS = 0.5  # times the mean boost: an item further below a list is unlikely to enter it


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
        values += (self.shifts[users] - np.log(2)).astype(scores.dtype, copy=False)
        # 1 − exp(−x) is 2t ÷ (1 + t) for t = tanh(x ÷ 2). That is as exact as expm1, and far quicker.
        np.tanh(np.exp(values, out=values), out=values)
        values /= 1 + values
        values *= 2 * weights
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


def widened(
    problem: Problem, utility: Utility, descent: Descent, row_prices: Floats
) -> tuple[Ranked, Ranker, float]:
    """More of `problem.candidates`, the ranker with its lists among them, and an estimate of their gain."""
    scored, ranker, rows = problem.candidates, descent.ranker, descent.rows
    assert ranker.lists is not None
    assert ranker.candidates.scores is not None
    boosts = rows.boosts(row_prices)[rows.of_item]
    needed = rows.exposure_needed(descent.whole) / ranker.step
    list_users = np.repeat(np.arange(scored.n_users), np.diff(ranker.list_offsets))
    slots = scored.offsets[list_users] + np.maximum(indices_of(ranker.lists), 0)
    thresholds = np.full(scored.n_users, np.inf)
    np.minimum.at(thresholds, list_users, ranker.candidates.scores[slots] + boosts[scored.items[slots]])

    for_items = np.where(needed > 0, _USERS_FOR_ANY_ITEM + _USERS_PER_NEEDED_SLOT * needed, 0)
    sizes = np.append(
        np.minimum(for_items, scored.n_users), np.full(scored.n_users, _ITEMS_PER_SLOT * problem.k)
    ).astype(np.int64)
    offsets = offsets_of(sizes)
    heaps = (
        offsets,
        np.full(offsets[-1], -np.inf),
        np.zeros(offsets[-1], np.int64),
        np.zeros(offsets[-1], np.float32),
    )
    least = np.where(sizes > 0, -np.inf, np.inf)
    least[len(boosts) :] = -_NEAR_MISS * np.abs(boosts).mean()
    prices, known = (boosts, descent.slopes), (scored.offsets, scored.items)
    sizes_of = (
        np.ones(scored.n_users) if ranker.traffic is None else ranker.traffic,
        1 / np.maximum(needed, 1),
    )
    for block in map_unseen_scores(
        lambda users, scores: (users, scores, utility.of_scores(scores, users[:, None])),
        problem,
        np.flatnonzero(scored.lengths if ranker.traffic is None else ranker.traffic),
        seen_pairs(problem),
    ):
        _offer_block(*block, prices, thresholds, sizes_of, known, heaps, least)

    _, surpluses, pairs, scores = heaps
    by_user = surpluses[offsets[len(boosts)] :].reshape(scored.n_users, -1).clip(0).max(axis=1)
    gain = float(by_user.sum() if ranker.traffic is None else by_user @ ranker.traffic)
    found = np.flatnonzero(np.isfinite(surpluses))
    pairs, first = np.unique(pairs[found], return_index=True)
    more = Ranked.by_score(
        pairs // len(boosts), (pairs % len(boosts)).astype(np.int32), scores[found[first]], scored.n_users
    )
    wider, points = merged(scored, more)

    indices = slots + np.searchsorted(points, slots, side="right") - wider.offsets[list_users]
    lists = np.where(ranker.lists >= 0, indices, np.where(ranker.lists == EMPTY, EMPTY, -2 - indices))
    candidates = utility.applied(wider, problem.storage)
    ranker = replace(
        ranker, candidates=candidates, extent=Extent.of(candidates), lists=lists.astype(np.int32)
    )
    return wider, ranker, gain * float(ranker.rules.attention[ranker.rules.attention > 0].min())


@lean_kernel
def _offer_block(
    users: Ints,
    scores: Floats,
    utilities: Floats,
    prices: tuple[Floats, Floats],
    thresholds: Floats,
    sizes: tuple[Floats, Floats],
    known: tuple[Ints, Ints],
    heaps: tuple[Ints, Floats, Ints, Floats],
    least: Floats,
) -> None:
    """Offer each new pair to its item's heap and to its user's. `least` is each heap's lowest surplus."""
    (boosts, slopes), n_items = prices, len(prices[0])
    for row, user in enumerate(users):
        for slot in range(known[0][user], known[0][user + 1]):
            scores[row, known[1][slot]] = -np.inf
        user_heap, threshold, values = n_items + user, thresholds[user], utilities[row]
        bar = least[user_heap]
        for item in range(len(values)):
            surplus = values[item] + boosts[item] - threshold
            if surplus > min(least[item], bar) and scores[row, item] > -np.inf:
                # A heavy user gives an item more than it needs, and pays for all of it.
                wasted = max(sizes[0][user] * sizes[1][item] - 1, 0) * max(boosts[item] - surplus, 0)
                for heap, key in ((item, surplus - wasted), (user_heap, surplus)):
                    if key > least[heap]:
                        lowest = _push(heaps, heap, key, user * n_items + item, scores[row, item])
                        least[heap] = max(least[heap], lowest)
                bar = least[user_heap]
        # As if the user took what beats their list. Without this, all users would ask for the same few items.
        for entry in range(heaps[0][user_heap], heaps[0][user_heap + 1]):
            if heaps[1][entry] > 0:
                item = heaps[2][entry] - user * n_items
                boosts[item] -= min(slopes[item], heaps[1][entry])


@lean_kernel
def _push(heaps: tuple[Ints, Floats, Ints, Floats], heap: int, key: float, pair: int, score: float) -> float:
    """Replace the lowest entry of a min-heap. Returns the new lowest key."""
    offsets, keys, pairs, scores = heaps
    start, stop = offsets[heap], offsets[heap + 1]
    place = start
    while 2 * place - start + 1 < stop:
        child = 2 * place - start + 1
        if child + 1 < stop and keys[child + 1] < keys[child]:
            child += 1
        if keys[child] >= key:
            break
        keys[place], pairs[place], scores[place] = keys[child], pairs[child], scores[child]
        place = child
    keys[place], pairs[place], scores[place] = key, pair, score
    return float(keys[start])
