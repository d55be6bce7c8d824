"""Rank every user's candidates by utility plus boost, one block of users at a time, and measure the lists.

Scores that are no masks may still have a *cliff*, as a business rule's bonus makes: one step down a user's
ranking that dwarfs all the others, and says nothing about their size.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.constraints import SPREAD_DEPTH, Constraints
from provfair.data.ranked import Ranked
from provfair.rerankers.balance.one_list import (
    EMPTY,
    NO_LIMIT,
    Draft,
    RuleFaults,
    Rules,
    Users,
    best_lists,
    first_lists,
    indices_of,
)
from provfair.runtime.jit import lean_kernel
from provfair.runtime.storage import ArrayBuilder, Storage, release

_RUNS_FOR_SCALE, _USERS_PER_RUN = 32, 16  # the median of 512 users is good to a few percent
_USERS_AT_ONCE = 2**15
_CLIFF = 30  # times the user's other steps together

Result = TypeVar("Result")
_Sums = tuple[Ints, int]

_SAMPLE_USERS = 2**15  # enough to find prices that one or two passes over all users can correct
_MIN_SAMPLING_STRIDE = 4  # a larger part of the users would save too little time
_LARGEST_STEP = 1e6  # times the scale: beside a larger one, sums lose the differences that matter
_DEVIATIONS_IN_RANGE = 4  # the usual estimate, for when most users' best utilities tie
_NO_INDICES: Ints = np.empty(0, np.int32)
_NO_WEIGHTS: Floats = np.empty(0)


@dataclass(frozen=True)
class Extent:
    """The `users` who have candidates, the widest range of one's utilities, and the most that one has."""

    users: int
    widest: float
    longest: int

    @classmethod
    def of(cls, candidates: Ranked) -> "Extent":
        def of_block(_: int, block: Ranked) -> tuple[int, float, int]:
            ranges = block.score_ranges()
            return len(ranges), ranges.max(initial=0), int(block.lengths.max(initial=0))

        users, widest, longest = zip(*candidates.map_blocks(of_block, _USERS_AT_ONCE), strict=True)
        return cls(sum(users), float(max(widest)) or 1, max(longest))


def scale_of(candidates: Ranked) -> float:
    """The standard deviation of a typical user's best utilities, cliffs aside. It is 0 if they all tie."""
    offsets, utilities = candidates.offsets, candidates.scores
    assert utilities is not None
    # In a few runs, since each place that is read in a mapped file may bring megabytes into memory.
    firsts = np.linspace(0, len(offsets) - 1, _RUNS_FOR_SCALE, endpoint=False).astype(np.int64)
    users = np.unique((firsts[:, None] + np.arange(_USERS_PER_RUN)).clip(max=len(offsets) - 2))
    starts, lengths = offsets[users, None], (offsets[users + 1] - offsets[users])[:, None]
    starts, lengths = starts[lengths[:, 0] > 1], lengths[lengths[:, 0] > 1]
    depths = np.arange(SPREAD_DEPTH)
    best = utilities[starts + np.minimum(depths, lengths - 1)].astype(np.float64)
    candidates.release()

    steps = -np.diff(best, prepend=best[:, :1])
    others = np.sort(steps)[:, :-1].sum(axis=1, keepdims=True)
    drops = np.where((steps / _CLIFF > others) & (others > 0), 0, steps).cumsum(axis=1)
    if not (unit := drops.max(initial=0)):
        return 0
    deviations = (drops / unit).std(axis=1, where=depths < lengths)  # the squares of the drops may overflow
    return float(unit * np.median(deviations[deviations > 0]))


def without_cliffs(candidates: Ranked, largest: float, storage: Storage) -> Ranked:
    """The candidates with no step down of more than `largest`. All other steps keep their size."""

    def of_block(_: int, block: Ranked) -> Floats:
        assert block.scores is not None
        steps = np.diff(block.scores.astype(np.float64), prepend=0).clip(-largest, 0)
        # Each user's steps are summed apart, so that rounding does not depend on the blocks.
        _accumulate(block.offsets, steps)
        return steps

    builder = ArrayBuilder(np.float64, storage)
    for utilities in candidates.map_blocks(of_block):
        builder.append(utilities)
    return replace(candidates, scores=builder.array())


@lean_kernel
def _accumulate(offsets: Ints, steps: Floats) -> None:
    for user in range(len(offsets) - 1):
        for slot in range(offsets[user], offsets[user + 1]):
            steps[slot] = steps[slot] + steps[slot - 1] if slot > offsets[user] else 0


class Measured(NamedTuple):
    """Sums over some lists: each signature's exposure, and the utility relative to each user's best."""

    exposure: Floats
    utility: float
    n_layers: int = 0

    @property
    def whole(self) -> float:
        """All the exposure. Each layer has it once more."""
        return float(self.exposure.sum()) / (1 + self.n_layers)


@dataclass(frozen=True, eq=False)
class Ranker:
    """Makes the best lists for any boosts.

    Attributes:
        candidates: with utilities as their scores.
        scale: the standard deviation of a typical user's best utilities.
        traffic: each user's weight, with a median of 1, or None.
        lists: the lists to start from, as `one_list` stores them, or None for each user's top k.
        layers: the candidates' further signatures, as in `Users`.
    """

    candidates: Ranked
    extent: Extent
    scale: float
    rules: Rules
    traffic: Floats | None
    storage: Storage
    lists: Ints | None = None
    layers: Ints = field(default_factory=lambda: np.empty((0, 0), np.uint32))

    @classmethod
    def of(
        cls, candidates: Ranked, constraints: Constraints, traffic: Floats | None, storage: Storage
    ) -> "Ranker":
        given, (classes, most) = constraints.rules, constraints.quota_classes
        attention = np.asarray(constraints.attention / constraints.attention.max(), np.float64)
        changes = NO_LIMIT if given.max_changes is None else given.max_changes
        links = classes.indptr.astype(np.int32), classes.indices.astype(np.int32)
        rules = Rules(attention, np.argsort(-attention, kind="stable"), changes, given.keep_top, *links, most)
        if traffic is not None:
            traffic = np.where(candidates.lengths > 0, traffic, 0.0)
            traffic /= np.median(traffic[traffic > 0])
        extent = Extent.of(candidates)
        scale = scale_of(candidates) or extent.widest / _DEVIATIONS_IN_RANGE
        if extent.widest > _LARGEST_STEP * scale:
            candidates = without_cliffs(candidates, _LARGEST_STEP * scale, storage)
            extent = Extent.of(candidates)
        return cls(candidates, extent, scale, rules, traffic, storage)

    @property
    def step(self) -> float:
        """The exposure of a typical user's average slot."""
        return float(self.rules.attention[self.rules.attention > 0].mean())

    @property
    def n_shown(self) -> int:
        """The number of lists that hand out any exposure."""
        return self.extent.users if self.traffic is None else int(np.count_nonzero(self.traffic))

    @cached_property
    def largest_slot(self) -> float:
        """The most exposure that one slot hands out."""
        return 1.0 if self.traffic is None else float(self.traffic.max())

    @property
    def heaviest_list(self) -> float:
        """The most exposure that one list hands out."""
        return float(self.rules.attention.sum()) * self.largest_slot

    @cached_property
    def list_offsets(self) -> Ints:
        builder, n_slots = ArrayBuilder(np.int64, self.storage), 0
        builder.append(np.zeros(1))
        for _, block in self.candidates.blocks():
            builder.append(offsets := block.top_offsets(len(self.rules.attention))[1:] + n_slots)
            n_slots = offsets[-1]
        return builder.array()

    def users(self, first: int, block: Ranked) -> Users:
        assert block.scores is not None
        stop = first + block.n_users
        offsets, lists = block.offsets, _NO_INDICES
        if self.lists is not None:
            offsets = self.list_offsets[first : stop + 1]
            offsets, lists = offsets - offsets[0], self.lists[offsets[0] : offsets[-1]]
        # Unsigned indices spare Numba its checks for negative ones, which take a fifth of a pass.
        items = block.items.astype(np.int32, copy=False).view(np.uint32)
        weights = _NO_WEIGHTS if self.traffic is None else self.traffic[first:stop]
        pins = _NO_INDICES if block.pins is None else block.pins.astype(np.int32, copy=False)
        layers = self.layers[self.candidates.offsets[first] :]
        return Users(block.offsets, items, block.scores, weights, pins, offsets, lists, layers)

    def release(self) -> None:
        release(self.layers)
        if self.lists is not None:
            release(self.lists, self.list_offsets)

    def scratch(self) -> tuple[Draft, Ints]:
        """A draft, and a mark for each of a user's candidates."""
        return Draft.of(len(self.rules.attention)), np.full(self.extent.longest, -1)

    def under_rules(self) -> tuple["Ranker", RuleFaults]:
        """The ranker that starts from lists that obey the rules and pins."""
        rules = self.rules
        is_free = rules.max_changes == NO_LIMIT and not (len(rules.most) or rules.keep_top)
        if is_free and self.candidates.pins is None:
            return self, RuleFaults()

        def fill(users: Users, lists: Ints) -> _Sums:
            first_lists(users._replace(lists=lists), rules, *self.scratch(), faults := np.zeros(3, np.int64))
            return faults, 0

        ranker, (faults, _) = self._with_lists(fill)
        return ranker, RuleFaults(*faults.tolist())

    def measure(self, signatures: Ints, boosts: Floats) -> Measured:
        """One pass over the candidates."""
        return self._measured(*_added(self._map(lambda users: self._best(users, signatures, boosts))))

    def ranked_by(self, signatures: Ints, boosts: Floats) -> tuple["Ranker", Measured]:
        """As `measure`, and the ranker that holds those lists."""
        ranker, sums = self._with_lists(lambda users, lists: self._best(users, signatures, boosts, lists))
        return ranker, self._measured(*sums)

    def final_lists(self, scored: Ranked) -> Ranked:
        """The lists that it holds, with the scores of `scored`, whose slots are the candidates'."""

        def of_block(first: int, block: Ranked) -> Ranked:
            users = self.users(first, block)
            indices = indices_of(users.lists)
            slots = indices + np.repeat(block.offsets[:-1], np.diff(users.list_offsets))
            lists = replace(block, pins=None).take(users.list_offsets, slots)
            self.release()
            return lists.keep(indices != EMPTY) if (indices == EMPTY).any() else lists

        return Ranked.concatenate(scored.map_blocks(of_block), self.storage)

    @cached_property
    def sample(self) -> "Ranker | None":
        """A ranker for a sample of the users, or None if there are too few for sampling to save time."""
        stride = self.extent.users // _SAMPLE_USERS
        if stride < _MIN_SAMPLING_STRIDE or self.layers.size:  # each slice needs all of its own users
            return None

        mean = 1 if self.traffic is None else self.traffic.sum() / self.extent.users

        def draw(first: int, block: Ranked) -> tuple[Ints, Ranked]:
            numbers, lengths = np.arange(first, first + block.n_users), block.lengths
            # Hashed, because users often come in a pattern that a plain stride would follow.
            hashes = numbers.astype(np.uint32) * np.uint32(0x9E3779B1)
            # Heavy users are drawn more often, and count for less, so that none of them is missed.
            weights = 1 if self.traffic is None else self.traffic[numbers] / mean
            drawn = np.flatnonzero((hashes < weights * (2**32 // stride)) & (lengths > 0))
            offsets = offsets_of(lengths[drawn])
            slots = np.arange(offsets[-1]) + np.repeat(block.offsets[drawn] - offsets[:-1], lengths[drawn])
            return numbers[drawn], block.take(offsets, slots)

        numbers, blocks = zip(*self.candidates.map_blocks(draw), strict=True)
        storage = Storage(in_memory=True)
        sample = Ranked.concatenate(blocks, storage)
        if not sample.n_users:
            return None
        drawn = np.concatenate(numbers)
        traffic = None if self.traffic is None else np.maximum(self.traffic[drawn] / (mean * stride), 1)
        return Ranker(sample, Extent.of(sample), self.scale, self.rules, traffic, storage).under_rules()[0]

    @cached_property
    def _scales(self) -> tuple[float, float]:
        """The largest powers of two by which the sums of exposure and of utility still fit 64-bit integers.

        Integers add up exactly, so the result does not depend on the blocks or on the number of threads.
        """
        weight = self.extent.users if self.traffic is None else float(self.traffic.sum())
        most = weight * float(self.rules.attention.sum())
        exposure, utility = (min(61 - math.frexp(most * size)[1], 1000) for size in (1, self.extent.widest))
        return 2.0**exposure, 2.0**utility

    def _best(self, users: Users, signatures: Ints, boosts: Floats, lists: Ints = _NO_INDICES) -> _Sums:
        exposure = np.zeros(len(boosts), np.int64)
        highest = float(boosts.max())
        priced = signatures, boosts, highest + self.layers.shape[1] * max(highest, 0)
        return exposure, best_lists(users, self.rules, priced, self._scales, *self.scratch(), exposure, lists)

    def _measured(self, exposure: Ints, utility: int) -> Measured:
        return Measured(exposure / self._scales[0], utility / self._scales[1], self.layers.shape[1])

    def _map(self, work: Callable[[Users], Result]) -> Iterator[Result]:
        def of_block(first: int, block: Ranked) -> Result:
            result = work(self.users(first, block))
            self.release()
            return result

        return self.candidates.map_blocks(of_block)

    def _with_lists(self, fill: Callable[[Users, Ints], _Sums]) -> tuple["Ranker", _Sums]:
        """The ranker with the lists that `fill` writes for each block, and the total of what it returns."""
        builder, k = ArrayBuilder(np.int32, self.storage), len(self.rules.attention)

        def of_block(users: Users) -> tuple[Ints, _Sums]:
            offsets = offsets_of(np.minimum(np.diff(users.offsets), k))
            lists = users.lists.copy() if len(users.lists) else np.full(offsets[-1], EMPTY, np.int32)
            return lists, fill(users._replace(list_offsets=offsets), lists)

        def stored() -> Iterator[_Sums]:
            for lists, sums in self._map(of_block):
                builder.append(lists)
                yield sums

        sums = _added(stored())
        return replace(self, lists=builder.array()), sums


def _added(parts: Iterable[_Sums]) -> _Sums:
    return reduce(lambda ours, theirs: (ours[0] + theirs[0], ours[1] + theirs[1]), parts)
