"""The input of a per-user metric: one block of users."""

from copy import copy
from functools import cached_property

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.interactions import PairSet
from provfair.data.ranked import Ranked
from provfair.metrics.baseline import Overlap
from provfair.metrics.estimate import BUCKETS
from provfair.metrics.exposure import exposure_units, with_traffic
from provfair.metrics.group_cells import GroupCells
from provfair.metrics.inputs import MetricInputs


class UserBlock:
    """Users `start` up to `stop`, numbered from 0, with their `lists` cut at k and weighted by traffic.

    A slot is one place in one list. Everything else is computed when a metric first asks for it.
    """

    def __init__(self, inputs: MetricInputs, start: int, stop: int) -> None:
        self.inputs, self.k = inputs, inputs.k
        self.uncut = inputs.lists.block(start, stop)
        traffic = None if inputs.traffic is None else inputs.traffic[start:stop]
        self.lists = with_traffic(self.uncut.shown(inputs.k, inputs.rank_gaps), traffic)
        self.lengths, self.n_users = self.lists.lengths, self.lists.n_users
        self.start, self._stop = start, start + self.n_users

    def by_attribute(self, inputs: MetricInputs) -> "UserBlock":
        """This block for another attribute, with the cached values that do not depend on the attribute."""
        if inputs is self.inputs:
            return self
        block = copy(self)
        block.inputs = inputs
        vars(block).pop("group_cells", None)
        return block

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
    def group_cells(self) -> GroupCells:
        return GroupCells(self.inputs.groups, self.items)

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
