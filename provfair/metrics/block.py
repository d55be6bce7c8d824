"""One block of users: what each slot receives, and how groups share it (Boratto et al. 2021).

A slot's exposure is its weight times the attention of its position, so a short list hands out less than a
full one. A group's share is its total over all users, divided by all groups' total.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.data.attention import LOG, Attention
from provfair.data.groups import Groups
from provfair.data.hashes import mixed
from provfair.data.interactions import PairSet
from provfair.data.ranked import Ranked
from provfair.data.target import Shares
from provfair.metrics.estimate import BUCKETS
from provfair.metrics.inputs import MetricInputs, Overlap


def with_traffic(lists: Ranked, traffic: Floats | None) -> Ranked:
    """The lists with each slot's weight multiplied by its list's `traffic`."""
    if traffic is None:
        return lists
    weights = np.repeat(traffic.astype(np.float64, copy=False), lists.lengths)
    return replace(lists, weights=weights if lists.weights is None else weights * lists.weights)


def exposure_units(lists: Ranked, attention: Attention = LOG, traffic: Floats | None = None) -> Floats:
    """Each slot's exposure. `traffic` has a weight for each list."""
    lists, lengths = with_traffic(lists, traffic), lists.lengths
    longest, n_lists = int(lengths.max(initial=1)), np.count_nonzero(lengths)
    if lists.positions is None and n_lists * longest == len(lists.items):  # all of one length
        units = np.tile(attention.weights(longest), n_lists)
    else:
        positions = lists.slot_positions()
        units = attention.weights(int(positions.max(initial=0)) + 1)[positions]
    return units if lists.weights is None else units * lists.weights


def visibility_units(lists: Ranked) -> Floats:
    """Each slot's exposure if every position had the same attention."""
    return np.ones(len(lists.items)) if lists.weights is None else lists.weights


def relevance_units(lists: Ranked) -> Floats:
    """Each list's visibility, split among its slots by score. A negative score counts as 0."""
    assert lists.scores is not None
    scores: Floats = np.maximum(lists.scores, 0, dtype=np.float64)
    lengths = lists.lengths[lists.lengths > 0]
    starts = np.cumsum(lengths) - lengths
    if lists.weights is not None:
        scores *= lists.weights
    visible = lengths if lists.weights is None else np.add.reduceat(lists.weights, starts)
    totals = np.add.reduceat(scores, starts)
    scores *= np.repeat(visible / np.where(totals > 0, totals, 1), lengths)
    return scores


def credited(lists: Ranked, units: Floats, groups: Groups, at_least: int = 0) -> Floats:
    """The units that each slot's groups split among them.

    With credit by provider, each provider gets all of a slot's units, and a list is scaled to its weight.
    Every item counts as having `at_least` so many providers.
    """
    if groups.credit == "item":
        return units
    units = units * np.maximum(groups.providers_per_item[lists.items], at_least)
    totals = lists.user_sums(units)
    weights = 1 if lists.weights is None else lists.user_means(lists.weights)
    return units * np.repeat(weights / np.where(totals > 0, totals, 1), lists.lengths)


def group_totals(lists: Ranked, units: Floats, groups: Groups) -> Floats:
    """What each group receives from all the lists."""
    return groups.totals(np.bincount(lists.items, credited(lists, units, groups), len(groups.labelled)))


def exposure_shares(
    lists: Ranked, groups: Groups, attention: Attention = LOG, traffic: Floats | None = None
) -> Floats | None:
    """Each group's share of the exposure, or None when no labelled item is listed."""
    lists = with_traffic(lists, traffic)
    totals = group_totals(lists, exposure_units(lists, attention), groups)
    return totals / float(totals.sum()) if totals.any() else None


class GroupCells:
    """The groups of some slots' items.

    An item with providers in several groups lands in a spare row, and adds a part of its slot to each.
    """

    def __init__(self, groups: Groups, items: Ints) -> None:
        self._n_groups, self._rows = len(groups), groups.sole_group.take(items)
        shared, indptr = np.flatnonzero(self._rows > len(groups)), groups.members.indptr
        first, counts = indptr[items[shared]], indptr[items[shared] + 1] - indptr[items[shared]]
        members = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        self._shared_slots = np.repeat(shared, counts)
        self._shared_rows, self._shared_parts = groups.members.indices[members], groups.cell_parts[members]

    def of(self, columns: Ints, width: int) -> tuple[Ints, Ints]:
        """Flat indices into a groups × `width` table, for `sums`: one for each slot and each shared part."""
        cells = np.multiply(self._rows, width, dtype=np.intp)
        cells += columns
        return cells, np.multiply(self._shared_rows, width, dtype=np.intp) + columns[self._shared_slots]

    def sums(self, cells: tuple[Ints, Ints], values: Floats, width: int) -> Floats:
        """The slots' values in that table, with a last row for the unlabelled items."""
        n_rows = self._n_groups + 2
        sums = np.bincount(cells[0], values, n_rows * width).astype(np.float64, copy=False)
        np.add.at(sums, cells[1], self.shared(values))
        return sums.reshape(n_rows, width)[:-1]

    def shared(self, values: Floats) -> Floats:
        """The values of the slots whose items are in several groups, split into each group's part."""
        parts: Floats = values[self._shared_slots] * self._shared_parts
        return parts

    def labelled(self) -> tuple[Ints, Ints, Floats]:
        """A slot, a group and that group's part of the slot, for every group of every slot."""
        sole = np.flatnonzero(self._rows < self._n_groups)
        return (
            np.append(sole, self._shared_slots),
            np.append(self._rows[sole], self._shared_rows),
            np.append(np.ones(len(sole)), self._shared_parts),
        )


class UserBlock:
    """Users `start` up to `stop`, numbered from 0, with their `lists` cut at k and weighted by traffic.

    A slot is one place in one list. Everything else is computed when a metric first asks for it.
    """

    def __init__(self, inputs: MetricInputs, start: int, stop: int) -> None:
        self.inputs, self.k = inputs, inputs.k
        self.uncut = inputs.lists.block(start, stop)
        traffic = None if inputs.traffic is None else inputs.traffic[start:stop]
        self._shown = self.uncut.shown(inputs.k, inputs.rank_gaps)
        self.lists = with_traffic(self._shown, traffic)
        self.lengths, self.n_users = self.lists.lengths, self.lists.n_users
        self.start, self._stop = start, start + self.n_users

    def by_attribute(self, inputs: MetricInputs) -> "UserBlock":
        """This block for another attribute, with the cached values that do not depend on the attribute."""
        if inputs is self.inputs:
            return self
        block = copy(self)
        block.inputs = inputs
        for name in ("labelled", "group_cells", "patterns", "targets"):
            vars(block).pop(name, None)
        return block

    def in_buckets(self, n_buckets: int) -> "UserBlock":
        """A sample of the users, as if the others had no list. Call it before anything is computed."""
        if n_buckets < BUCKETS:
            self.lists = self.lists.keep(np.repeat(self.buckets < n_buckets, self.lengths))
            self.lengths = self.lists.lengths
        return self

    @cached_property
    def buckets(self) -> Ints:
        """Each user's bucket for the intervals."""
        if self.inputs.buckets is None:
            return np.arange(self.start, self._stop) % BUCKETS
        return self.inputs.buckets[self.start : self._stop].astype(np.intp)

    @cached_property
    def slot_users(self) -> Ints:
        return self.lists.slot_users()

    @cached_property
    def items(self) -> Ints:
        """Each slot's item, in the type to which NumPy would convert them for every lookup."""
        return self.lists.items.astype(np.intp)

    @cached_property
    def exposure(self) -> Floats:
        return exposure_units(self.lists, self.inputs.attention)

    @cached_property
    def item_exposure(self) -> Floats:
        return np.bincount(self.items, self.exposure, self.inputs.n_items).astype(np.float64, copy=False)

    @cached_property
    def list_weights(self) -> Floats:
        """How often each list was shown."""
        weights = self.lists.weights
        return np.ones(self.n_users) if weights is None else self.lists.user_means(weights)

    @cached_property
    def times_shown(self) -> Floats | float:
        """How often the log says that each slot was shown. A slot that never was has no clicks to divide."""
        weights = self._shown.weights
        return 1.0 if weights is None else np.where(weights > 0, weights, np.inf)

    @cached_property
    def labelled(self) -> tuple[Groups, Ranked]:
        """The attribute and the lists, such that each slot's item has the labels of its slice."""
        groups, target, lists = self.inputs.groups, self.inputs.target, replace(self.lists, items=self.items)
        return target.labelled(groups, self.start, lists) if target else (groups, lists)

    @cached_property
    def group_cells(self) -> GroupCells:
        groups, lists = self.labelled
        return GroupCells(groups, lists.items)

    @cached_property
    def patterns(self) -> tuple["UserBlock", Ints] | None:
        """One list for each distinct sequence of labels and target, and each list's number among those.

        With a few groups there are far fewer of them than lists, and a metric of labels need see no more.
        None if there are not.
        """
        (groups, lists), (targets, rows) = self.labelled, self.targets
        if lists.weights is not None or lists.positions is not None or not len(lists.items):
            return None
        labels = groups.sole_group.take(lists.items).astype(np.uint64)
        shared = np.flatnonzero(labels > len(groups))
        labels[shared] += lists.items[shared].astype(np.uint64)  # Such an item is a label of its own.
        factors = mixed(np.arange(1, self.lengths.max() + 2, dtype=np.uint64))
        sums = np.cumsum((labels + np.uint64(1)) * factors[lists.slot_positions()])
        ends = np.append(np.uint64(0), sums)[lists.offsets]
        _, firsts, numbers = np.unique(np.diff(ends) + rows.astype(np.uint64) * factors[-1], True, True)
        if 2 * len(firsts) > self.n_users:
            return None
        offsets = offsets_of(self.lengths[firsts])
        slots = np.arange(offsets[-1]) + np.repeat(lists.offsets[firsts] - offsets[:-1], np.diff(offsets))
        block = UserBlock(
            replace(self.inputs, lists=lists.take(offsets, slots), traffic=None), 0, len(firsts)
        )
        vars(block).update(labelled=(groups, block.lists), targets=(targets, rows[firsts]))
        return block, numbers

    @cached_property
    def targets(self) -> tuple[Shares, Ints]:
        """The distinct targets, and each list's row among them."""
        target = self.inputs.target
        assert target is not None
        if target.by_list is None:
            return target.as_row, np.zeros(self.n_users, np.intp)
        return target.by_list.rows, target.by_list.of_list[self.start : self._stop]

    @cached_property
    def baseline(self) -> Ranked:
        """The same users' lists in the baseline, cut at k."""
        assert self.inputs.baseline is not None
        return self.inputs.baseline.block(self.start, self._stop, self.k, self.inputs.rank_gaps)

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap.of(self.lists, self.baseline)

    @cached_property
    def train(self) -> PairSet:
        return PairSet(self.inputs.train.block(self.start, self._stop), self.n_users, self.inputs.n_items)

    @cached_property
    def test(self) -> PairSet:
        return PairSet(self.inputs.test.block(self.start, self._stop), self.n_users, self.inputs.n_items)

    @cached_property
    def test_users(self) -> Ints:
        """The user of each of `test.items`."""
        return np.repeat(np.arange(self.n_users), self.test.counts)

    @cached_property
    def is_tested(self) -> Bools:
        """Whether each user counts towards accuracy."""
        tested = self.test.counts > 0
        tested[self.test.judged] = True
        return tested

    @cached_property
    def hit_slots(self) -> Ints:
        """The slots that hold one of their user's test items, in order."""
        return self.test.find(self.slot_users, self.lists.items)

    @cached_property
    def hit_users(self) -> Ints:
        return self.slot_users[self.hit_slots]

    @cached_property
    def hit_positions(self) -> Ints:
        """Each hit's position in its list, from 1."""
        if self.lists.positions is not None:
            return self.lists.positions[self.hit_slots] + 1
        return self.hit_slots - self.lists.offsets[self.hit_users] + 1

    @cached_property
    def n_hits(self) -> Ints:
        return np.bincount(self.hit_users, minlength=self.n_users)

    @cached_property
    def cosine_sums(self) -> tuple[Floats, Floats]:
        """Each user's sum of item cosines within their list, and between it and their training items."""
        return self.inputs.cosines.sums(self.lists, self.start)

    @property
    def history_lengths(self) -> Ints:
        """`train.counts` for metrics that need `SIMILARITY`, whose blocks are too large to index again."""
        return np.diff(self.inputs.cosines.history_spans(self.start, self._stop))[:, 0]
