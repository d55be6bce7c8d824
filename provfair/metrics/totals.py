"""Sums over all users, taken one block at a time. Every metric follows from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.groups import Groups
from provfair.metrics.block import UserBlock
from provfair.metrics.estimate import BUCKETS, Estimate
from provfair.metrics.exposure import credited, exposure_units, relevance_units, visibility_units
from provfair.metrics.inputs import TEST, MetricInputs
from provfair.runtime.threads import in_threads

_SLOTS_PER_BLOCK = 2**17
_SLOTS_PER_SIMILARITY_BLOCK = 2**23
# A negative score counts as 0. With many, relevance would describe only the few slots that are left.
MAX_NEGATIVE_SCORES = 0.1

PerUser = Mapping[str, Callable[[UserBlock], Floats]]
"""Functions, by name, that give each user of a block a value, or NaN if the user does not count."""


@dataclass(frozen=True, eq=False)
class Totals:
    """What a metric over all lists is computed from.

    Attributes:
        counts: numbers of users and of slots, by name.
        items: each item's `slots`, `exposure` and, with a test split, `hits`.
        received: groups × buckets of `exposure`, `visibility` and, with scores, `relevance`. A last row has
            what unlabelled items receive. With credit by provider, `uncredited` is the exposure before it.
        user_sums: for each per-user metric, each bucket's sum of values and number of users.
    """

    inputs: MetricInputs
    counts: dict[str, int]
    items: dict[str, Any]
    received: dict[str, Floats]
    user_sums: dict[str, Floats]

    @classmethod
    def of(cls, inputs: MetricInputs, per_user: PerUser, with_similarity: PerUser) -> "Totals":
        """Go through the lists once, and once more for the per-user metrics that need item cosines."""
        empty = inputs.empty_lists
        totals = cls(inputs, {"short_lists": empty, "empty_lists": empty}, {}, {}, {})
        n_users = inputs.lists.n_users
        widest = max((block.lengths.max() for _, block in inputs.lists.blocks(2**18)), default=0)
        slots_per_user = int(np.clip(widest, 1, inputs.k))

        def of_block(start: int) -> Totals:
            return _sum_block(UserBlock(inputs, start, start + size), per_user)

        # A block's sums have a number for each item, and for each bucket and group. It should be as large.
        slots = max(_SLOTS_PER_BLOCK * (1 + len(inputs.groups) // 16), inputs.n_items)
        size = slots // (slots_per_user + len(inputs.train) // max(n_users, 1)) + 1
        for part in in_threads(of_block, range(0, max(n_users, 1), size)):
            totals._add(part)

        # Each block counts its items' co-occurrences anew, so it should be as large as the training split.
        size = max(_SLOTS_PER_SIMILARITY_BLOCK, len(inputs.train)) // slots_per_user + 1
        unscored = replace(inputs, lists=replace(inputs.lists, scores=None, weights=None))
        for start in range(0, n_users if with_similarity else 0, size):
            sums = _user_sums(UserBlock(unscored, start, start + size), with_similarity)
            totals._add(cls(inputs, {}, {}, {}, sums))
        return totals

    @cached_property
    def negative_scores(self) -> float:
        """The share of slots whose score is negative."""
        return self.counts["negative_slots"] / max(int(self.items["slots"].sum()), 1)

    @cached_property
    def shares(self) -> dict[str, list[Estimate]]:
        """Each group's share of `exposure`, `visibility` and `relevance`, for those that can be measured."""
        names = ["exposure", "visibility"]
        if "relevance" in self.received and self.negative_scores <= MAX_NEGATIVE_SCORES:
            names.append("relevance")
        shares = {}
        for name in names:
            labelled = self.received[name][:-1]
            if (all_groups := labelled.sum(axis=0)).any():
                shares[name] = [Estimate.ratio(amounts, all_groups) for amounts in labelled]
        return shares

    @cached_property
    def provider_exposure(self) -> Floats | None:
        """Each provider's share of all exposure."""
        exposure, providers = self.items["exposure"], self.inputs.providers
        return None if providers is None else providers.totals(exposure) / (exposure.sum() or 1)

    def _add(self, other: "Totals") -> None:
        for kind in ("counts", "items", "received", "user_sums"):
            ours = getattr(self, kind)
            for name, value in getattr(other, kind).items():
                ours.setdefault(name, 0)
                ours[name] += value  # in place, from the second block on
        self.inputs.lists.release()


def _sum_block(block: UserBlock, per_user: PerUser) -> Totals:
    inputs, lists = block.inputs, block.lists
    items = lists.items.astype(np.intp)  # NumPy would convert them for every lookup
    exposure = exposure_units(lists)
    units = {"exposure": exposure, "visibility": visibility_units(lists)}
    if lists.scores is not None:
        units["relevance"] = relevance_units(lists)
    if inputs.groups.credit == "provider":
        units = {name: credited(lists, values, inputs.groups) for name, values in units.items()}
        units["uncredited"] = exposure
    received = _group_sums(inputs.groups, items, np.repeat(block.buckets, block.lengths), units)

    by_item = {
        "slots": np.bincount(items, minlength=inputs.n_items),
        "exposure": np.bincount(items, exposure, inputs.n_items),
    }
    if TEST.is_met(inputs):
        by_item["hits"] = np.bincount(items[block.hit_slots], minlength=inputs.n_items)
    has_list, has_rows = block.lengths > 0, block.uncut.lengths > 0
    flags = {
        "users": has_list,
        "short_lists": has_rows & (block.lengths < block.k),
        "empty_lists": has_rows & ~has_list,
        "test_users": block.is_tested,
        "test_users_without_list": block.is_tested & ~has_list,
        "negative_slots": lists.scores is not None and lists.scores < 0,
    }
    counts = {name: int(np.count_nonzero(values)) for name, values in flags.items()}
    counts["seen_slots"] = len(block.train.find(block.slot_users, lists.items)) if inputs.train else 0
    return Totals(inputs, counts, by_item, received, _user_sums(block, per_user))


def _group_sums(groups: Groups, items: Ints, buckets: Ints, units: dict[str, Floats]) -> dict[str, Floats]:
    """Each kind of units in the form of `Totals.received`, given each slot's item and bucket."""
    rows = groups.sole_group.take(items)
    cells = np.multiply(rows, BUCKETS, dtype=np.intp)
    cells += buckets

    # An item with providers in several groups lands in a spare row, and adds a part of its slot to each.
    shared, indptr = np.flatnonzero(rows > len(groups)), groups.members.indptr
    first, counts = indptr[items[shared]], indptr[items[shared] + 1] - indptr[items[shared]]
    members = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    shared = np.repeat(shared, counts)
    shared_cells, parts = (
        groups.members.indices[members] * BUCKETS + buckets[shared],
        groups.cell_parts[members],
    )

    received: dict[str, Floats] = {}
    for name, values in units.items():
        sums = np.bincount(cells, values, (len(groups) + 2) * BUCKETS).astype(np.float64, copy=False)
        np.add.at(sums, shared_cells, values[shared] * parts)
        received[name] = sums.reshape(-1, BUCKETS)[:-1]
    return received


def _user_sums(block: UserBlock, per_user: PerUser) -> dict[str, Floats]:
    sums: dict[str, Floats] = {}
    for name, function in per_user.items():
        values = function(block)
        counted = ~np.isnan(values)
        parts = np.where(counted, values, 0), counted
        sums[name] = np.array([np.bincount(block.buckets, part, BUCKETS) for part in parts])
    return sums
