"""Each user's accuracy at k, with binary relevance, as trec_eval defines it."""

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse
from provfair.data.groups import no_groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.metrics.block import UserBlock
from provfair.metrics.inputs import MetricInputs


def discounts(k: int) -> Floats:
    """NDCG's weights for the positions p from 1 to k: 1/log₂(p+1), whatever attention exposure assumes."""
    return 1 / np.log2(np.arange(2, k + 2))


def ndcg(block: UserBlock) -> Floats:
    """How near the top the test items stand."""
    weights = discounts(block.k)
    ideal = np.cumsum(weights).take(block.test.counts - 1, mode="clip")
    return _sum_over_hits(block, weights[block.hit_positions - 1]) / ideal


def precision(block: UserBlock) -> Floats:
    """Test items in a list ÷ k."""
    return block.n_hits / block.k


def recall(block: UserBlock) -> Floats:
    """The share of a user's test items that are listed."""
    return block.n_hits / np.maximum(block.test.counts, 1)


def average_precision(block: UserBlock) -> Floats:
    """Precision at each hit, averaged over a user's test items."""
    return _sum_over_hits(block, _hits_so_far(block) / block.hit_positions) / np.maximum(block.test.counts, 1)


def reciprocal_rank(block: UserBlock) -> Floats:
    """1 ÷ the position of the first hit."""
    return _sum_over_hits(block, (_hits_so_far(block) == 1) / block.hit_positions)


def hit_rate(block: UserBlock) -> Floats:
    """The share of users with a hit."""
    return (block.n_hits > 0).astype(np.float64)


def mean_ndcg(lists: Ranked, relevant: Sparse, k: int) -> float | None:
    """NDCG over the users who have a cell in `relevant`, which has a row for each list. None without any."""
    test = Interactions(*relevant.nonzero())
    inputs = MetricInputs(lists, k, no_groups(relevant.shape[1]), test=test, rank_gaps="keep")
    block = UserBlock(inputs, 0, lists.n_users)
    return float(ndcg(block)[block.is_tested].mean()) if test else None


def _sum_over_hits(block: UserBlock, values: Floats) -> Floats:
    return np.bincount(block.hit_users, values, block.n_users).astype(np.float64, copy=False)


def _hits_so_far(block: UserBlock) -> Ints:
    """For each hit, how many its user has up to and including it."""
    return np.arange(1, len(block.hit_users) + 1) - (np.cumsum(block.n_hits) - block.n_hits)[block.hit_users]
