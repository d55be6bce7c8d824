"""Column generation: further candidates from the model's factors, chosen at the present prices.

Floors need items that are in nobody's top 100. Each round adds, for each user, the items nearest to entering
their list, and for each item the users who would lose least by it.
"""

from dataclasses import replace

import numpy as np

from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.ranked import Ranked
from provfair.rerankers.balance.descent import Descent
from provfair.rerankers.balance.extent import Extent
from provfair.rerankers.balance.one_list import EMPTY, indices_of
from provfair.rerankers.balance.ranker import Ranker
from provfair.rerankers.balance.utility import Utility
from provfair.rerankers.base import Problem
from provfair.rerankers.merging import merged
from provfair.rerankers.unseen import map_unseen_scores, seen_pairs
from provfair.runtime.jit import lean_kernel

_ITEMS_PER_SLOT = 3  # for each user in one round: more would slow every later pass
_USERS_FOR_ANY_ITEM, _USERS_PER_NEEDED_SLOT = 6, 2  # spare ones, since other items want the same users
_NEAR_MISS = 0.5  # times the mean boost: an item further below a list is unlikely to enter it


def widened(problem: Problem, utility: Utility, descent: Descent) -> tuple[Ranked, Ranker, float]:
    """More of `problem.candidates`, the ranker with its lists among them, and an estimate of their gain."""
    scored, ranker, rows = problem.candidates, descent.ranker, descent.rows
    assert ranker.lists is not None
    assert ranker.candidates.scores is not None
    boosts, needed = (
        rows.boosts(descent.prices)[rows.of_item],
        rows.exposure_needed(descent.whole) / ranker.step,
    )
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
