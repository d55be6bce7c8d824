"""The pricing step of column generation: find pairs outside the pool that would improve the solution."""

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse, offsets_of
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.ilp.solver import Deadline
from provfair.rerankers.score_blocks import ScoreBlock, score_blocks
from provfair.rerankers.sparse_rows import SparseRows, row
from provfair.runtime.jit import kernel

_PER_USER = 2


def improving_pairs(
    problem: Problem, excluded: Sparse, thresholds: Floats, prices: Floats, deadline: Deadline
) -> Ranked:
    """Some of the pairs whose score plus the item's price is above the user's threshold, if there are any.

    The pairs that gain most belong to a few users and items, and the solver can use few of those. So a few
    are drawn for each user and each item, with odds that grow with the gain.
    """
    n_users, n_items = problem.run.shape
    per_item = max(len(problem.plain.items) // (2 * n_items), _PER_USER)
    size = n_users * _PER_USER + n_items * per_item
    keys, pairs, scores = np.zeros(size), np.zeros(size, np.int64), np.zeros(size)
    random, excluded_rows = np.random.default_rng(excluded.nnz), SparseRows.of(excluded)
    for block in score_blocks(problem, np.ones(n_items, np.bool_)):
        deadline.check("Scoring more candidates")
        noise = random.random(2 * n_items)
        _draw(block, excluded_rows, thresholds, prices, noise, per_item, (keys, pairs, scores))
    found, first = np.unique(pairs[keys > 0], return_index=True)
    users, items = np.divmod(found, n_items)
    return Ranked(
        offsets_of(np.bincount(users, minlength=n_users)), items.astype(np.int32), scores[keys > 0][first]
    )


@kernel
def _draw(
    block: ScoreBlock,
    excluded: SparseRows,
    thresholds: Floats,
    prices: Floats,
    noise: Floats,
    per_item: int,
    buckets: tuple[Floats, Ints, Floats],
) -> None:
    """Each pair competes for one of its user's buckets and one of its item's. The highest key wins."""
    keys, pairs, scores = buckets
    n_users, n_items = len(thresholds), len(prices)
    excluded_for = np.full(n_items, -1, np.int32)
    for at in range(len(block.score_offsets) - 1):
        user = block.first_user + at
        for item in row(excluded, user):
            excluded_for[item] = user
        for column, score in enumerate(block.scores[block.score_offsets[at] : block.score_offsets[at + 1]]):
            item = block.items[block.item_offsets[at] + column]
            gain = score + prices[item] - thresholds[user]
            if gain > 0 and excluded_for[item] != user:
                key = gain * (1 - noise[user % n_items + item])
                of_user = user * _PER_USER + item % _PER_USER
                for bucket in (of_user, n_users * _PER_USER + item * per_item + user % per_item):
                    if key > keys[bucket]:
                        keys[bucket], pairs[bucket], scores[bucket] = key, user * n_items + item, score
