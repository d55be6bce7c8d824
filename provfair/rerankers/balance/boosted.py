"""Rank every user's candidates by score plus boost, and add up what that gives."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse, offsets_of
from provfair.data.groups import Groups
from provfair.metrics.disparity import attention
from provfair.runtime.jit import in_threads, kernel

_SLOTS_PER_BLOCK = 2**19
_SAMPLE_USERS = 2**15
_LEAST_STRIDE = 4
_NO_PICKS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class GroupSignatures:
    """Items with the same providers' groups get the same boost, so the search works on *kinds* of items.

    `groups` has one row per kind.
    """

    of_item: Ints
    groups: Groups

    @classmethod
    def of(cls, groups: Groups) -> "GroupSignatures":
        fingerprints = groups.counts @ np.random.default_rng(0).uniform(1, 2, len(groups))
        _, examples, of_item = np.unique(fingerprints, return_index=True, return_inverse=True)
        counts: Sparse = groups.counts[examples]
        return cls(of_item.astype(np.int32), Groups(groups.by, groups.names, counts, 0, groups.credit))


@dataclass(frozen=True, eq=False)
class Sums:
    """What some users' boosted lists come to. Scores are position-weighted, and less each user's best.

    `exposure` and `provider_exposure` are per kind; the second is what each provider of that kind gets when
    credit is by provider. `boosted_score` includes the boosts and the jitter.

    All are whole numbers of `Units`. Those add up exactly, so the search takes the same steps, and ends in
    the same lists, however the users are divided among threads, shards or machines.
    """

    exposure: Ints
    provider_exposure: Ints
    score: int
    boosted_score: int

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            *(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Spread:
    """How far users' candidates' scores range: for a typical user, on average, and at most."""

    users: int
    typical: float
    mean: float
    widest: float

    @classmethod
    def of(cls, ranges: Floats) -> "Spread":
        """From the `Pool.ranges` of all users, in any order."""
        if not ranges.any():
            return cls(len(ranges), 1.0, 1.0, 1.0)
        ranges = np.sort(ranges)
        positive = ranges[np.searchsorted(ranges, 0, side="right") :]
        median = (positive[len(positive) // 2] + positive[(len(positive) - 1) // 2]) / 2
        return cls(len(ranges), float(median), float(ranges.mean()), float(ranges[-1]))


@dataclass(frozen=True)
class Units:
    """The finest powers of two in which all users' `Sums` still fit 64 bits."""

    exposure: float
    score: float

    @classmethod
    def of(cls, kinds: Groups, spread: Spread, boosts: Floats, jitter: float) -> "Units":
        def unit(per_user: float) -> float:
            return 2.0 ** max(math.frexp(per_user * spread.users)[1] - 62, -1000)

        fewest_providers = float(kinds.providers_per_item[kinds.labelled].min(initial=1))
        return cls(unit(1 / fewest_providers), unit(spread.mean + float(np.abs(boosts).max()) + jitter))


@dataclass(frozen=True, eq=False)
class Pool:
    """Some users' candidates, as in `Ranked`. `numbers` say who the users are, which fixes their jitter."""

    offsets: Ints
    items: Ints
    scores: Floats
    numbers: Ints

    def ranges(self) -> Floats:
        """From the best score to the worst, for each user who has candidates."""
        listed = np.diff(self.offsets) > 0
        best, worst = self.scores[self.offsets[:-1][listed]], self.scores[self.offsets[1:][listed] - 1]
        return best.astype(np.float64) - worst

    def sample(self, of_users: int) -> "Pool":
        """Those of these users who are in the sample of so many. Too few to be worth sampling give none."""
        stride, lengths = of_users // _SAMPLE_USERS, np.diff(self.offsets)
        # Scrambled, because users often come in a pattern that a plain stride would follow.
        lots = self.numbers.astype(np.uint32) * np.uint32(0x9E3779B1)
        drawn = np.flatnonzero((lots < 2**32 // max(stride, 2)) & (lengths > 0) & (stride >= _LEAST_STRIDE))
        offsets = offsets_of(lengths[drawn])
        slots = np.arange(offsets[-1]) + np.repeat(self.offsets[drawn] - offsets[:-1], lengths[drawn])
        return Pool(offsets, self.items[slots], self.scores[slots], self.numbers[drawn])


class Candidates(Protocol):
    """All that the search needs, wherever the candidates are held."""

    @property
    def kinds(self) -> GroupSignatures: ...

    @property
    def spread(self) -> Spread: ...

    @property
    def sample(self) -> "Candidates | None":
        """A small part of many users, on which the search finds its way."""

    def sums(self, boosts: Floats, jitter: float) -> Sums: ...


@dataclass(frozen=True, eq=False)
class HeldCandidates:
    """Candidates in memory. When they are a piece of more, `spread` is that of the whole."""

    pool: Pool
    kinds: GroupSignatures
    k: int
    spread: Spread

    @classmethod
    def of(cls, pool: Pool, kinds: GroupSignatures, k: int) -> "HeldCandidates":
        return cls(pool, kinds, k, Spread.of(pool.ranges()))

    @cached_property
    def sample(self) -> "HeldCandidates | None":
        pool = self.pool.sample(self.spread.users)
        return HeldCandidates.of(pool, self.kinds, self.k) if len(pool.numbers) else None

    def sums(self, boosts: Floats, jitter: float) -> Sums:
        """Rank with these boosts per kind, each shifted for each user by a fixed amount up to `jitter`."""
        return self._rank(boosts, jitter, (_NO_PICKS, _NO_PICKS))

    def picks(self, boosts: Floats, jitter: float) -> Ints:
        """The slots of the lists that `sums` adds up."""
        offsets = offsets_of(np.minimum(np.diff(self.pool.offsets), self.k))
        picks = np.empty(offsets[-1], np.int64)
        self._rank(boosts, jitter, (offsets, picks))
        return picks

    def _rank(self, boosts: Floats, jitter: float, out: tuple[Ints, Ints]) -> Sums:
        pool, groups, weights = self.pool, self.kinds.groups, attention(self.k)
        providers = groups.providers_per_item if groups.credit == "provider" else np.empty(0)
        units = Units.of(groups, self.spread, boosts, jitter)
        slots = pool.offsets, pool.items, pool.scores, self.kinds.of_item
        shift, scales = (boosts, float(jitter), pool.numbers), (1 / units.exposure, 1 / units.score)
        n_users = len(pool.numbers)
        size = max(_SLOTS_PER_BLOCK * n_users // max(len(pool.items), 1), 1)

        def rank(start: int) -> Sums:
            users = start, min(start + size, n_users)
            return Sums(*_rank_users(users, slots, shift, weights, providers, scales, out))

        return rank(0) if n_users <= size else reduce(Sums.__add__, in_threads(rank, range(0, n_users, size)))


@kernel
def _rank_users(
    users: tuple[int, int],
    slots: tuple[Ints, Ints, Floats, Ints],
    shift: tuple[Floats, float, Ints],
    weights: Floats,
    providers: Floats,
    scales: tuple[float, float],
    out: tuple[Ints, Ints],
) -> tuple[Ints, Ints, int, int]:
    offsets, items, scores, kind_of = slots
    boosts, jitter, numbers = shift
    exposure_scale, score_scale = scales
    pick_offsets, picks = out
    exposure, provider_exposure = np.zeros(len(boosts), np.int64), np.zeros(len(boosts), np.int64)
    score = boosted_score = 0
    unit, most = 1 / weights.sum(), boosts.max() + jitter
    values, chosen = np.empty(len(weights)), np.empty(len(weights), np.int64)

    for user in range(users[0], users[1]):
        start, stop = offsets[user], offsets[user + 1]
        length = min(len(weights), stop - start)
        if not length:
            continue
        best, bar = np.float64(scores[start]), -np.inf
        for slot in range(start, stop):
            own = scores[slot] - best
            if own + most <= bar:  # scores only fall from here
                break
            kind = kind_of[items[slot]]
            value = own + boosts[kind]
            if jitter:
                value += jitter * _noise(numbers[user], kind)
            if value > bar:
                place = min(slot - start, length - 1)
                while place and values[place - 1] < value:
                    values[place], chosen[place] = values[place - 1], chosen[place - 1]
                    place -= 1
                values[place], chosen[place] = value, slot
                if slot - start >= length - 1:
                    bar = values[length - 1]

        own_score = own_boosted_score = credited = 0.0
        for place in range(length):
            weight, kind = weights[place] * unit, kind_of[items[chosen[place]]]
            exposure[kind] += int(weight * exposure_scale)
            own_score += weight * (scores[chosen[place]] - best)
            own_boosted_score += weight * values[place]
            if len(providers):
                credited += weights[place] * providers[kind]
        score += int(own_score * score_scale)
        boosted_score += int(own_boosted_score * score_scale)
        for place in range(length if credited else 0):
            kind = kind_of[items[chosen[place]]]
            if providers[kind]:
                provider_exposure[kind] += int(weights[place] / credited * exposure_scale)
        for place in range(length if len(picks) else 0):
            picks[pick_offsets[user] + place] = chosen[place]
    return exposure, provider_exposure, score, boosted_score


@kernel
def _noise(user: int, kind: int) -> float:
    """A fixed number from −1 to 1 for each user and kind (the SplitMix64 mixer)."""
    bits = (np.uint64(user) * np.uint64(1_000_003) + np.uint64(kind) + np.uint64(1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**52 - 1
