"""Rank every user's candidates by score plus boost, one block of users at a time, and measure the lists."""

import math
import operator
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.metrics.exposure import attention
from provfair.runtime.jit import kernel
from provfair.runtime.storage import Storage

_SAMPLE_USERS = 2**15
_MIN_SAMPLING_STRIDE = 4
_NO_SLOTS = np.empty(0, np.int64)

# Exposure by signature, the same for each provider when credit is by provider, score, and boosted score.
_Sums = tuple[Ints, Ints, int, int]


@dataclass(frozen=True, eq=False)
class GroupSignatures:
    """The distinct rows of `Groups.counts`. Items with the same signature get the same boost.

    `of_item` is each item's signature, and `groups` has one row for each signature.
    """

    of_item: Ints
    groups: Groups

    @classmethod
    def of(cls, groups: Groups) -> "GroupSignatures":
        hashes = groups.counts @ np.random.default_rng(0).uniform(1, 2, len(groups))
        _, examples, of_item = np.unique(hashes, return_index=True, return_inverse=True)
        distinct = Groups(groups.by, groups.names, groups.counts[examples], 0, groups.credit)
        return cls(of_item.astype(np.uint32), distinct)


@dataclass(frozen=True)
class ScoreRanges:
    """Statistics of the gap between a user's best and worst score, over the users who have candidates."""

    users: int
    median: float
    mean: float
    widest: float

    @classmethod
    def of(cls, candidates: Ranked) -> "ScoreRanges":
        ranges, users = np.empty(candidates.n_users), 0
        for own in candidates.map_blocks(lambda _, block: block.score_ranges()):
            ranges[users : users + len(own)] = own
            users += len(own)
        ranges = ranges[:users]
        if not ranges.any():
            return cls(users, 1.0, 1.0, 1.0)
        ranges.sort()
        positive = ranges[np.searchsorted(ranges, 0, side="right") :]
        median = (positive[len(positive) // 2] + positive[(len(positive) - 1) // 2]) / 2
        return cls(users, float(median), float(ranges.mean()), float(ranges[-1]))


@dataclass(frozen=True, eq=False)
class BoostResult:
    """Measurements of the lists that one set of boosts gives. Scores and exposure are means over users.

    Attributes:
        boosts: one for each signature.
        jitter: the most by which a user's boosts were perturbed, to break ties.
        shares: each group's share of exposure, with the groups' own credit.
        item_shares: the same with credit by item.
        labelled: the exposure that goes to labelled items. A full list has 1 in all.
        score: the position-weighted score, relative to the user's best candidate.
        boosted_score: the same with the boosts and the jitter added.
    """

    boosts: Floats
    jitter: float
    shares: Floats
    item_shares: Floats
    labelled: float
    score: float
    boosted_score: float


class BoostedRanker:
    """Makes lists of k for any boosts. A sample has `user_numbers`, so that its users keep their jitter."""

    def __init__(
        self, candidates: Ranked, signatures: GroupSignatures, k: int, user_numbers: Ints | None = None
    ) -> None:
        self.signatures, self.ranges = signatures, ScoreRanges.of(candidates)
        self._candidates, self._k, self._user_numbers = candidates, k, user_numbers

    @cached_property
    def sample(self) -> "BoostedRanker | None":
        """A ranker for a sample of the users, or None if there are too few for sampling to save time."""
        stride = self.ranges.users // _SAMPLE_USERS
        if stride < _MIN_SAMPLING_STRIDE:
            return None

        def draw(first: int, block: Ranked) -> tuple[Ints, Ranked]:
            numbers, lengths = self._numbers(first, block), block.lengths
            # Hashed, because users often come in a pattern that a plain stride would follow.
            hashes = numbers.astype(np.uint32) * np.uint32(0x9E3779B1)
            drawn = np.flatnonzero((hashes < 2**32 // stride) & (lengths > 0))
            offsets = offsets_of(lengths[drawn])
            slots = np.arange(offsets[-1]) + np.repeat(block.offsets[drawn] - offsets[:-1], lengths[drawn])
            return numbers[drawn], block.take(offsets, slots)

        numbers, blocks = zip(*self._candidates.map_blocks(draw), strict=True)
        sample = Ranked.concatenate(blocks, Storage(in_memory=True))
        if not sample.n_users:
            return None
        return BoostedRanker(sample, self.signatures, self._k, np.concatenate(numbers))

    def measure(self, boosts: Floats, jitter: float = 0) -> BoostResult:
        """One pass over the candidates."""
        groups, units = self.signatures.groups, self._units(boosts, jitter)
        blocks = self._candidates.map_blocks(partial(self._rank, boosts, jitter, units))
        exposure, provider_exposure, score, boosted_score = reduce(_add, blocks)
        exposure_unit, score_unit = units
        by_item = credited = groups.parts.T @ (exposure * exposure_unit)
        if groups.credit == "provider":
            credited = groups.counts.T @ (provider_exposure * exposure_unit)
        shares, item_shares = (amounts / (amounts.sum() or 1) for amounts in (credited, by_item))
        totals = by_item.sum(), score * score_unit, boosted_score * score_unit
        means = (float(total) / self.ranges.users for total in totals)
        return BoostResult(boosts, jitter, shares, item_shares, *means)

    def lists(self, result: BoostResult, storage: Storage) -> Ranked:
        """The lists that were measured for this result."""
        units = self._units(result.boosts, result.jitter)

        def top(first: int, block: Ranked) -> Ranked:
            offsets = block.top_offsets(self._k)
            slots = np.empty(offsets[-1], np.int64)
            self._rank(result.boosts, result.jitter, units, first, block, slots)
            return block.take(offsets, slots)

        return Ranked.concatenate(self._candidates.map_blocks(top), storage)

    def _units(self, boosts: Floats, jitter: float) -> tuple[float, float]:
        """The finest powers of two in which the sums of exposure and of scores still fit 64-bit integers.

        Integers add up exactly, so the result does not depend on the blocks or on the number of threads.
        """

        def unit(per_user: float) -> float:
            return 2.0 ** max(math.frexp(per_user * self.ranges.users)[1] - 62, -1000)

        groups = self.signatures.groups
        fewest_providers = float(groups.providers_per_item[groups.labelled].min(initial=1))
        return unit(1 / fewest_providers), unit(self.ranges.mean + float(np.abs(boosts).max()) + jitter)

    def _numbers(self, first: int, block: Ranked) -> Ints:
        stop = first + block.n_users
        return np.arange(first, stop) if self._user_numbers is None else self._user_numbers[first:stop]

    def _rank(
        self,
        boosts: Floats,
        jitter: float,
        units: tuple[float, float],
        first: int,
        block: Ranked,
        slots: Ints = _NO_SLOTS,
    ) -> _Sums:
        assert block.scores is not None
        groups = self.signatures.groups
        providers = groups.providers_per_item if groups.credit == "provider" else np.empty(0)
        # Unsigned indices spare Numba its checks for negative ones, which take a fifth of a pass.
        items = block.items.astype(np.int32, copy=False).view(np.uint32)
        candidates = self._numbers(first, block), block.offsets, items, block.scores
        signatures = self.signatures.of_item, boosts, providers
        return _rank_users(candidates, signatures, float(jitter), attention(self._k), units, slots)


def _add(ours: _Sums, theirs: _Sums) -> _Sums:
    return tuple(map(operator.add, ours, theirs))


@kernel
def _rank_users(
    candidates: tuple[Ints, Ints, Ints, Floats],
    signatures: tuple[Ints, Floats, Floats],
    jitter: float,
    weights: Floats,
    units: tuple[float, float],
    slots: Ints,
) -> _Sums:
    """Sums over each user's top k, in `units`. The lists go to `slots`, unless that is empty."""
    user_numbers, offsets, items, scores = candidates
    signature_of, boosts, providers = signatures
    exposure_scale, score_scale = 1 / units[0], 1 / units[1]
    exposure, provider_exposure = np.zeros(len(boosts), np.int64), np.zeros(len(boosts), np.int64)
    score = boosted_score = filled = 0
    normalizer, max_boost = 1 / weights.sum(), boosts.max() + jitter
    values, chosen = np.empty(len(weights)), np.empty(len(weights), np.int64)

    for user in range(len(user_numbers)):
        start, stop = offsets[user], offsets[user + 1]
        length = min(len(weights), stop - start)
        if not length:
            continue
        # An insertion sort that keeps the best `length`. A candidate has to beat `threshold` to get in.
        best, threshold = np.float64(scores[start]), -np.inf
        for slot in range(start, stop):
            own = scores[slot] - best
            if own + max_boost <= threshold:  # scores only fall from here
                break
            signature = signature_of[items[slot]]
            value = own + boosts[signature]
            if jitter:
                value += jitter * noise(user_numbers[user], signature)
            if value > threshold:
                rank = min(slot - start, length - 1)
                while rank and values[rank - 1] < value:
                    values[rank], chosen[rank] = values[rank - 1], chosen[rank - 1]
                    rank -= 1
                values[rank], chosen[rank] = value, slot
                if slot - start >= length - 1:
                    threshold = values[length - 1]

        own_score = own_boosted_score = credited = 0.0
        for rank in range(length):
            weight, signature = weights[rank] * normalizer, signature_of[items[chosen[rank]]]
            exposure[signature] += int(weight * exposure_scale)
            own_score += weight * (scores[chosen[rank]] - best)
            own_boosted_score += weight * values[rank]
            if len(providers):
                credited += weights[rank] * providers[signature]
        score += int(own_score * score_scale)
        boosted_score += int(own_boosted_score * score_scale)
        for rank in range(length if credited else 0):
            signature = signature_of[items[chosen[rank]]]
            if providers[signature]:
                provider_exposure[signature] += int(weights[rank] / credited * exposure_scale)
        for rank in range(length if len(slots) else 0):
            slots[filled + rank] = chosen[rank]
        filled += length
    return exposure, provider_exposure, score, boosted_score


@kernel
def noise(user: int, signature: int) -> float:
    """A fixed number from −1 to 1 for each user and signature (the SplitMix64 mixer)."""
    bits = np.uint64(user) * np.uint64(1_000_003) + np.uint64(signature) + np.uint64(1)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**52 - 1
