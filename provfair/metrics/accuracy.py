"""The metrics that need no groups: accuracy, coverage, novelty, change and providers' concentration."""

import numpy as np

from provfair.data.arrays import Bools, Csr, Floats, Ints, Sparse, gini_index, to_scipy
from provfair.data.catalog import Classes
from provfair.data.groups import no_groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.metrics.block import UserBlock
from provfair.metrics.inputs import MetricInputs
from provfair.metrics.metric import UndefinedError
from provfair.metrics.totals import Totals

_PERSISTENCE = 0.85

_PROVIDERS_PER_TOP_PROVIDER = 100
_LISTS_PER_BLOCK = 2**14


# Each user's accuracy at k, with binary relevance, as trec_eval defines it.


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


def short_lists(totals: Totals) -> int:
    """Lists of fewer than k items."""
    return totals.counts["short_lists"]


def coverage(totals: Totals) -> float:
    """The share of the catalog that is in some list."""
    return _coverage_of(totals, np.ones(totals.inputs.n_items, np.bool_))


def coverage_minority(totals: Totals) -> float:
    """Coverage of the minority's items."""
    return _coverage_of(totals, _minority_items(totals))


def coverage_majority(totals: Totals) -> float:
    """Coverage of the other labelled items."""
    return _coverage_of(totals, totals.inputs.groups.labelled & ~_minority_items(totals))


def novelty(block: UserBlock) -> Floats:
    """How rare listed items are, in bits."""
    return block.lists.user_means(-np.log2(block.inputs.training_shares.take(block.lists.items)))


def diversity(block: UserBlock) -> Floats:
    """How unlike each other a list's items are."""
    return _mean_distance(block.cosine_sums[0], block.lengths * (block.lengths - 1))


def serendipity(block: UserBlock) -> Floats:
    """How unlike a user's history their list is."""
    return _mean_distance(block.cosine_sums[1], block.lengths * block.history_lengths)


def personalization(totals: Totals) -> float:
    """How little two users' lists overlap."""
    n_lists, slots = totals.counts["users"], totals.items["slots"].astype(np.float64)
    if n_lists < 2:
        raise UndefinedError("there is only one list")
    # An item in c lists is shared by c(c−1) ordered pairs of users.
    return float(1 - (slots * (slots - 1)).sum() / (n_lists * (n_lists - 1) * totals.inputs.k))


def head_tail_gap(totals: Totals) -> float:
    """Head slots less tail slots, per list."""
    return (head_slots(totals) - tail_slots(totals)) / max(totals.counts["users"], 1)


def head_slots(totals: Totals) -> int:
    """Slots that hold one of the most popular 20%."""
    return int(totals.items["slots"][totals.inputs.head].sum())


def tail_slots(totals: Totals) -> int:
    """Slots that hold any other item."""
    return int(totals.items["slots"][~totals.inputs.head].sum())


def head_hits(totals: Totals) -> int:
    """Head slots that hold a test item."""
    return int(totals.items["hits"][totals.inputs.head].sum())


def tail_hits(totals: Totals) -> int:
    """Tail slots that hold a test item."""
    return int(totals.items["hits"][~totals.inputs.head].sum())


def _minority_items(totals: Totals) -> Bools:
    assert totals.inputs.minority is not None
    return totals.inputs.groups.part(totals.inputs.minority) > 0


def _coverage_of(totals: Totals, items: Bools) -> float:
    items = items & totals.inputs.groups.listable
    if not items.any():
        raise UndefinedError("the catalog has no such item")
    return float((totals.items["slots"][items] > 0).mean())


def _mean_distance(cosine_sums: Floats, n_pairs: Ints) -> Floats:
    return np.where(n_pairs > 0, 1 - cosine_sums / np.maximum(n_pairs, 1), np.nan)


def rbo(block: UserBlock) -> Floats:
    """How alike lists are to the baseline's, top first.

    Rank-biased overlap (Webber et al. 2010), down to the end of the longer list and scaled to reach 1.
    """
    if block.inputs.is_baseline:
        return np.ones(block.n_users)
    depth = np.maximum(np.maximum(block.lengths, block.baseline.lengths), 1)
    depths = np.arange(1, depth.max(initial=1) + 1)
    weights = _PERSISTENCE ** (depths - 1)
    # An item that both lists have by depth d adds weight ÷ depth at d, and at every later depth.
    up_to, (users, from_depth) = np.append(0, np.cumsum(weights / depths)), block.overlap
    sums = np.bincount(users, up_to[depth][users] - up_to[from_depth - 1], block.n_users)
    return np.where(block.baseline.lengths > 0, np.minimum(sums / np.cumsum(weights)[depth - 1], 1), np.nan)


def lists_mostly_changed(block: UserBlock) -> Floats:
    """Lists that kept under half of the baseline's items."""
    if block.inputs.is_baseline:
        return np.zeros(block.n_users)
    kept, before = np.bincount(block.overlap.users, minlength=block.n_users), block.baseline.lengths
    return np.where(before > 0, 2 * kept < before, np.nan)


def provider_gini(totals: Totals) -> float:
    """How unevenly providers share exposure.

    The Gini index is 0 when all get the same, and (n−1)/n when one of n gets everything.
    """
    return gini_index(_active_exposure(totals))


def providers_shown(totals: Totals) -> float | None:
    """The share of providers with any exposure."""
    return share_shown(_active_exposure(totals))


def top_provider_share(totals: Totals) -> float | None:
    """Exposure that goes to the top 1% of providers."""
    return top_share(_active_exposure(totals))


def most_of_one_class(totals: Totals, classes: Classes) -> int:
    """The most items of one class in a list. It takes a pass of its own, so it is measured on request."""
    inputs, most = totals.inputs, 0
    for _, block in inputs.lists.blocks(_LISTS_PER_BLOCK):
        lists = block.shown(inputs.k, inputs.rank_gaps)
        slots = Csr(np.ones(len(lists.items)), lists.items, lists.offsets, (lists.n_users, inputs.n_items))
        most = max(most, int((to_scipy(slots) @ classes.items).data.max(initial=0)))
    return most


def share_shown(exposure: Floats) -> float | None:
    """The share of these providers that have any exposure. None if there are no providers."""
    return int(np.count_nonzero(exposure)) / len(exposure) if len(exposure) else None


def top_share(exposure: Floats) -> float | None:
    """The part of these providers' exposure that the most exposed ⌈1%⌉ have. None if they have none."""
    if not exposure.any():
        return None
    n_rest = len(exposure) + len(exposure) // -_PROVIDERS_PER_TOP_PROVIDER
    return min(float(np.partition(exposure, n_rest)[n_rest:].sum() / exposure.sum()), 1.0)


def _active_exposure(totals: Totals) -> Floats:
    exposure, active = totals.provider_exposure, totals.inputs.active_providers
    if exposure is not None and active is not None:
        exposure = exposure[active]
    if exposure is None or not exposure.any():
        raise UndefinedError("no listed item has a provider")
    return exposure
