"""Sums over a block of users' lists. Blocks merge by adding, and every metric follows from the total."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse, sparse
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.metrics.accuracy import user_accuracy
from provfair.metrics.beyond_accuracy import cosine_sums
from provfair.metrics.disparity import exposure_units, received, relevance_units, visibility_units
from provfair.metrics.estimate import BUCKETS


@dataclass(frozen=True, eq=False)
class Tally:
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

    def __add__(self, other: "Tally") -> "Tally":
        def merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
            return {name: ours.get(name, 0) + theirs.get(name, 0) for name in {**ours, **theirs}}

        return Tally(*map(merged, vars(self).values(), vars(other).values()))


NO_TALLY = Tally({}, {}, {}, {})


@dataclass(frozen=True, eq=False)
class Block:
    """Some users' lists, cut at k, with each user's bucket and their rows of the two splits."""

    lists: Ranked
    buckets: Ints
    train: Sparse
    test: Sparse

    def mean(self, values: Floats, counted: Any) -> Floats:
        """The sums for a mean of `values` over the `counted` users."""
        return np.array([np.bincount(self.buckets, part, BUCKETS) for part in (values * counted, counted)])


def tally_block(block: Block, groups: Groups, k: int, item_novelty: Floats | None) -> Tally:
    """Everything but the metrics that need item cosines."""
    lists, n_items = block.lists, len(groups.labelled)
    lengths, n_relevant = lists.lengths, np.diff(block.test.indptr)
    listed, tested = lengths > 0, n_relevant > 0

    units = {"exposure": exposure_units(lists), "visibility": visibility_units(lists)}
    if lists.scores is not None:
        units["relevance"] = relevance_units(lists)
    into_buckets = sparse(block.buckets, np.arange(lists.n_users), (BUCKETS, lists.n_users))
    shares = {name: (into_buckets @ received(lists, part, groups)).toarray() for name, part in units.items()}

    hits = lists.found_in(block.test)
    accuracy = user_accuracy(lists, hits, n_relevant, k) if tested.any() else {}
    means = {name: block.mean(values, tested) for name, values in accuracy.items()}
    unlabelled = lists.user_sums(units["exposure"] * ~groups.labelled[lists.items])
    means["unlabelled_exposure"] = block.mean(unlabelled, listed)
    if item_novelty is not None:
        means["novelty"] = block.mean(
            lists.user_sums(item_novelty[lists.items] * units["visibility"]), listed
        )

    items = {
        "slots": np.bincount(lists.items, minlength=n_items),
        "exposure": np.bincount(lists.items, units["exposure"], n_items),
        "hits": np.bincount(lists.items[hits], minlength=n_items),
    }
    counted = {
        "users": listed,
        "short_lists": listed & (lengths < k),
        "test_users": tested,
        "test_users_without_list": tested & ~listed,
        "seen_slots": lists.found_in(block.train),
    }
    return Tally(shares, means, items, {name: int(flags.sum()) for name, flags in counted.items()})


def tally_similarity(block: Block, training: Sparse) -> Tally:
    """Diversity and serendipity. Each call pays for every listed item's cosines, so large blocks are best."""
    lengths, history = block.lists.lengths, np.diff(block.train.indptr)
    sums = cosine_sums(block.lists, block.train, training)
    pairs = {"diversity": lengths * (lengths - 1), "serendipity": lengths * history}
    means = {
        name: block.mean(1 - cosines / np.maximum(n_pairs, 1), n_pairs > 0)
        for (name, n_pairs), cosines in zip(pairs.items(), sums, strict=True)
    }
    return Tally({}, means, {}, {})
