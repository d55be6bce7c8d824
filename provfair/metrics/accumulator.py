"""Sums over a block of users' lists. Blocks merge by adding, and every metric follows from the total."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from provfair.data.arrays import Bools, Floats, Ints, Sparse
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked, RankGaps
from provfair.metrics.accuracy import user_accuracy
from provfair.metrics.beyond_accuracy import cosine_sums
from provfair.metrics.disparity import by_item, exposure_units, received, relevance_units, visibility_units
from provfair.metrics.estimate import BUCKETS
from provfair.runtime.jit import in_threads

_SLOTS_PER_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class MetricAccumulator:
    """Named sums.

    Attributes:
        shares: buckets × groups, for `exposure`, `visibility` and, with scores, `relevance`.
        means: 2 × buckets for each mean over users: the sum of their values, and how many they are.
        items: one number per item: its `slots`, `exposure` and `hits`.
        counts: numbers of users and slots.
    """

    shares: Mapping[str, Floats]
    means: Mapping[str, Floats]
    items: Mapping[str, Any]
    counts: Mapping[str, int]

    def __add__(self, other: "MetricAccumulator") -> "MetricAccumulator":
        def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
            return {name: ours.get(name, 0) + theirs.get(name, 0) for name in {**ours, **theirs}}

        return MetricAccumulator(*map(merged, vars(self).values(), vars(other).values()))


NO_TALLY = MetricAccumulator({}, {}, {}, {})


def tally_empty(n_lists: int) -> MetricAccumulator:
    """Users who were given a list with nothing in it, which a block cannot tell from those given none."""
    return MetricAccumulator({}, {}, {}, {"short_lists": n_lists, "empty_lists": n_lists})


def shown_lists(lists: Ranked, k: int, rank_gaps: RankGaps | None) -> tuple[Ranked, MetricAccumulator]:
    """The lists cut at k, and a count of those that had nothing before it."""
    shown = lists.shown(k, rank_gaps)
    return shown, tally_empty(int(np.count_nonzero(lists.lengths) - np.count_nonzero(shown.lengths)))


@dataclass(frozen=True, eq=False)
class UserBlock:
    """Some users' lists, cut at k, with each user's bucket and their rows of the two splits."""

    lists: Ranked
    buckets: Ints
    train: Sparse
    test: Sparse
    tested: Bools

    @cached_property
    def into_buckets(self) -> Sparse:
        """Buckets × users, to add up each bucket's users."""
        n_users = len(self.buckets)
        return scipy.sparse.csc_array(
            (np.ones(n_users), self.buckets, np.arange(n_users + 1)), (BUCKETS, n_users)
        )

    def mean(self, values: Floats, counted: Any) -> Floats:
        """The sums for a mean of `values` over the `counted` users."""
        return np.array([self.into_buckets @ part for part in (values * counted, counted)])


def tally_users(users: UserBlock, groups: Groups, k: int, item_novelty: Floats | None) -> MetricAccumulator:
    """Everything but the metrics that need item cosines, a few users at a time."""
    lists = users.lists
    # A block's sums hold a number for each item and bucket, so a block has at least as many slots.
    slots = max(_SLOTS_PER_BLOCK * (1 + len(groups) // 32), len(groups.labelled))
    size = slots // int(lists.lengths.max(initial=1)) + 1

    def tally_from(start: int) -> MetricAccumulator:
        own = slice(start, start + size)
        block = UserBlock(
            lists.block(start, start + size),
            users.buckets[own],
            users.train[own],
            users.test[own],
            users.tested[own],
        )
        return _tally_block(block, groups, k, item_novelty)

    return sum(in_threads(tally_from, range(0, lists.n_users, size)), NO_TALLY)


def _tally_block(block: UserBlock, groups: Groups, k: int, item_novelty: Floats | None) -> MetricAccumulator:
    lists, n_items = block.lists, len(groups.labelled)
    lengths, n_relevant = lists.lengths, np.diff(block.test.indptr)
    listed, tested = lengths > 0, block.tested

    units = {"exposure": exposure_units(lists), "visibility": visibility_units(lists)}
    if lists.scores is not None:
        units["relevance"] = relevance_units(lists)
    slots = {name: by_item(lists, part, n_items) for name, part in units.items()}
    shares = {
        name: _dense(block.into_buckets @ received(lists, part, groups)) for name, part in slots.items()
    }

    hits = lists.found_in(block.test)
    accuracy = user_accuracy(lists, hits, n_relevant, k) if tested.any() else {}
    means = {name: block.mean(values, tested) for name, values in accuracy.items()}
    means["unlabelled_exposure"] = np.array(
        [block.into_buckets @ (slots["exposure"] @ items) for items in (~groups.labelled, np.ones(n_items))]
    )
    if item_novelty is not None:
        means["novelty"] = block.mean(lists.user_means(item_novelty[lists.items]), listed)

    items = {
        "slots": np.bincount(lists.items, minlength=n_items),
        "exposure": slots["exposure"].T @ np.ones(lists.n_users),
        "hits": np.bincount(lists.items[hits], minlength=n_items),
    }
    counted = {
        "users": listed,
        "short_lists": listed & (lengths < k),
        "test_users": tested,
        "test_users_without_list": tested & ~listed,
        "seen_slots": lists.found_in(block.train),
        "negative_slots": np.zeros(0) if lists.scores is None else lists.scores < 0,
    }
    return MetricAccumulator(
        shares, means, items, {name: int(flags.sum()) for name, flags in counted.items()}
    )


def _dense(sums: Sparse | Floats) -> Floats:
    return sums if isinstance(sums, np.ndarray) else np.asarray(sums.toarray())


def tally_similarity(block: UserBlock, training: Sparse) -> MetricAccumulator:
    """Diversity and serendipity. Each call pays for every listed item's cosines, so large blocks are best."""
    lengths, history = block.lists.lengths, np.diff(block.train.indptr)
    sums = cosine_sums(block.lists, block.train, training)
    pairs = {"diversity": lengths * (lengths - 1), "serendipity": lengths * history}
    means = {
        name: block.mean(1 - cosines / np.maximum(n_pairs, 1), n_pairs > 0)
        for (name, n_pairs), cosines in zip(pairs.items(), sums, strict=True)
    }
    return MetricAccumulator({}, means, {}, {})
