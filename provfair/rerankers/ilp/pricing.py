"""The pairs outside the solver's pool that would improve its solution."""

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse, offsets_of
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.ilp.solver import Clock
from provfair.rerankers.score_blocks import offers
from provfair.runtime.jit import kernel

_PER_USER = 2


def improving_pairs(problem: Problem, barred: Sparse, bars: Floats, prices: Floats, clock: Clock) -> Ranked:
    """Some of the pairs whose score plus the item's price is above the user's bar. None if there are none.

    The pairs that gain most crowd on a few users and items, of which the solver can use little. So each
    user and each item draws a few of its own, with odds that grow with the gain.
    """
    n_users, n_items = problem.run.shape
    per_item = max(len(problem.plain.items) // (2 * n_items), _PER_USER)
    size = n_users * _PER_USER + n_items * per_item
    keys, pairs, scores = np.zeros(size), np.zeros(size, np.int64), np.zeros(size)
    random = np.random.default_rng(barred.nnz)
    for offer in offers(problem, np.ones(n_items, np.bool_)):
        clock.check("Scoring more candidates")
        luck = random.random(2 * n_items)
        _draw(*offer, barred.indptr, barred.indices, bars, prices, luck, per_item, keys, pairs, scores)
    found, first = np.unique(pairs[keys > 0], return_index=True)
    users, items = np.divmod(found, n_items)
    return Ranked(
        offsets_of(np.bincount(users, minlength=n_users)), items.astype(np.int32), scores[keys > 0][first]
    )


@kernel
def _draw(
    first_user: int,
    item_offsets: Ints,
    offered: Ints,
    score_offsets: Ints,
    offered_scores: Floats,
    barred_offsets: Ints,
    barred: Ints,
    bars: Floats,
    prices: Floats,
    luck: Floats,
    per_item: int,
    keys: Floats,
    pairs: Ints,
    scores: Floats,
) -> None:
    """Each pair competes for one of its user's places in `keys`, and for one of its item's after those."""
    n_items = len(prices)
    barred_for = np.full(n_items, -1, np.int32)
    for row in range(len(score_offsets) - 1):
        user = first_user + row
        for item in barred[barred_offsets[user] : barred_offsets[user + 1]]:
            barred_for[item] = user
        for column, score in enumerate(offered_scores[score_offsets[row] : score_offsets[row + 1]]):
            item = offered[item_offsets[row] + column]
            gain = score + prices[item] - bars[user]
            if gain > 0 and barred_for[item] != user:
                key = gain * (1 - luck[user % n_items + item])
                of_user = user * _PER_USER + item % _PER_USER
                for place in (of_user, len(bars) * _PER_USER + item * per_item + user % per_item):
                    if key > keys[place]:
                        keys[place], pairs[place], scores[place] = key, user * n_items + item, score
