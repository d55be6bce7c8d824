"""The input of a per-user metric: one block of users."""

from functools import cached_property

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.interactions import PairSet
from provfair.metrics.estimate import BUCKETS
from provfair.metrics.inputs import MetricInputs


class UserBlock:
    """Users `start` up to `stop`, numbered from 0, with their `lists` cut at k.

    A slot is one place in one list. Everything else is computed when a metric first asks for it.
    """

    def __init__(self, inputs: MetricInputs, start: int, stop: int) -> None:
        self.inputs, self.k = inputs, inputs.k
        self.uncut = inputs.lists.block(start, stop)
        self.lists = self.uncut.shown(inputs.k, inputs.rank_gaps)
        self.lengths, self.n_users = self.lists.lengths, self.lists.n_users
        self._start, self._stop = start, start + self.n_users

    @cached_property
    def buckets(self) -> Ints:
        """Each user's bucket for the intervals."""
        if self.inputs.buckets is None:
            return np.arange(self._start, self._stop) % BUCKETS
        return self.inputs.buckets[self._start : self._stop].astype(np.intp)

    @cached_property
    def slot_users(self) -> Ints:
        return self.lists.slot_users()

    @cached_property
    def train(self) -> PairSet:
        return PairSet(self.inputs.train.block(self._start, self._stop), self.n_users, self.inputs.n_items)

    @cached_property
    def test(self) -> PairSet:
        return PairSet(self.inputs.test.block(self._start, self._stop), self.n_users, self.inputs.n_items)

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
        return self.inputs.cosines.sums(self.lists, self._start)

    @property
    def history_lengths(self) -> Ints:
        """`train.counts` for metrics that need `SIMILARITY`, whose blocks are too large to index again."""
        return np.diff(self.inputs.cosines.histories.offsets[self._start : self._stop + 1])
