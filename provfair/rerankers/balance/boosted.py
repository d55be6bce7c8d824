"""Rank every user's candidates by score plus boost, and add up what that gives."""

from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np

from provfair.compiled import in_threads, kernel
from provfair.data.arrays import Floats, Ints, Sparse
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.metrics.disparity import position_weights

_SLOTS_PER_BLOCK = 2**19
_NO_PICKS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Kinds:
    """Items with the same providers' groups get the same boost, so the search works on *kinds* of items.

    `groups` has one row per kind.
    """

    of_item: Ints
    groups: Groups

    @classmethod
    def of(cls, groups: Groups) -> "Kinds":
        fingerprints = groups.counts @ np.random.default_rng(0).uniform(1, 2, len(groups))
        _, examples, of_item = np.unique(fingerprints, return_index=True, return_inverse=True)
        counts: Sparse = groups.counts[examples]
        return cls(of_item.astype(np.int32), Groups(groups.by, groups.names, counts, 0, groups.credit))


@dataclass(frozen=True, eq=False)
class Sums:
    """What some users' boosted lists come to. Scores are position-weighted, and less each user's best.

    `exposure` and `provider_exposure` are per kind; the second is what each provider of that kind gets when
    credit is by provider. `boosted_score` includes the boosts and the jitter.
    """

    exposure: Floats
    provider_exposure: Floats
    score: float
    boosted_score: float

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
    def of(cls, offsets: Ints, scores: Floats) -> "Spread":
        listed = np.diff(offsets) > 0
        ranges = scores[offsets[:-1][listed]].astype(np.float64) - scores[offsets[1:][listed] - 1]
        if not ranges.any():
            return cls(len(ranges), 1.0, 1.0, 1.0)
        return cls(
            len(ranges), float(np.median(ranges[ranges > 0])), float(ranges.mean()), float(ranges.max())
        )


class Candidates(Protocol):
    """All that the search needs, wherever the candidates are held."""

    @property
    def kinds(self) -> Kinds: ...

    @property
    def spread(self) -> Spread: ...

    def sums(self, boosts: Floats, jitter: float) -> Sums: ...


class HeldCandidates:
    """Candidates in memory. `first_user` is the number of the first, when they are a piece of more."""

    def __init__(self, candidates: Ranked, scores: Floats, kinds: Kinds, k: int, first_user: int = 0) -> None:
        self.kinds = kinds
        self.spread = Spread.of(candidates.offsets, scores)
        self._slots = candidates.offsets, kinds.of_item[candidates.items], scores
        self._pick_offsets = candidates.top_offsets(k)
        self._weights = position_weights(k)
        self._first_user = first_user
        size = max(_SLOTS_PER_BLOCK * candidates.n_users // max(len(scores), 1), 1)
        self._blocks = [(s, min(s + size, candidates.n_users)) for s in range(0, candidates.n_users, size)]

    def sums(self, boosts: Floats, jitter: float) -> Sums:
        """Rank with these boosts per kind, each shifted for each user by a fixed amount up to `jitter`."""
        return self._rank(boosts, jitter, _NO_PICKS)

    def picks(self, boosts: Floats, jitter: float) -> Ints:
        """The slots of the lists that `sums` adds up."""
        picks = np.empty(self._pick_offsets[-1], np.int64)
        self._rank(boosts, jitter, picks)
        return picks

    def _rank(self, boosts: Floats, jitter: float, picks: Ints) -> Sums:
        groups = self.kinds.groups
        providers = groups.providers_per_item if groups.credit == "provider" else np.empty(0)

        def rank(users: tuple[int, int]) -> Sums:
            shift, out = (boosts, float(jitter), self._first_user), (self._pick_offsets, picks)
            return Sums(*_rank_users(users, self._slots, shift, self._weights, providers, out))

        if len(self._blocks) == 1:
            return rank(self._blocks[0])
        return reduce(Sums.__add__, in_threads(rank, self._blocks))


@kernel
def _rank_users(
    users: tuple[int, int],
    slots: tuple[Ints, Ints, Floats],
    shift: tuple[Floats, float, int],
    weights: Floats,
    providers: Floats,
    out: tuple[Ints, Ints],
) -> tuple[Floats, Floats, float, float]:
    offsets, kinds, scores = slots
    boosts, jitter, first_user = shift
    pick_offsets, picks = out
    exposure, provider_exposure = np.zeros(len(boosts)), np.zeros(len(boosts))
    score = boosted_score = 0.0
    list_weights, most = np.cumsum(weights), boosts.max() + jitter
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
            value = own + boosts[kinds[slot]]
            if jitter:
                value += jitter * _noise(first_user + user, kinds[slot])
            if value > bar:
                place = min(slot - start, length - 1)
                while place and values[place - 1] < value:
                    values[place], chosen[place] = values[place - 1], chosen[place - 1]
                    place -= 1
                values[place], chosen[place] = value, slot
                if slot - start >= length - 1:
                    bar = values[length - 1]

        unit = 1 / list_weights[length - 1]
        for place in range(length):
            weight = weights[place] * unit
            exposure[kinds[chosen[place]]] += weight
            score += weight * (scores[chosen[place]] - best)
            boosted_score += weight * values[place]
        if len(providers):
            _credit_providers(kinds, chosen[:length], weights, providers, provider_exposure)
        if len(picks):
            for place in range(length):
                picks[pick_offsets[user] + place] = chosen[place]
    return exposure, provider_exposure, score, boosted_score


@kernel
def _credit_providers(
    kinds: Ints, chosen: Ints, weights: Floats, providers: Floats, exposure: Floats
) -> None:
    total = 0.0
    for place, slot in enumerate(chosen):
        total += weights[place] * providers[kinds[slot]]
    if total:
        for place, slot in enumerate(chosen):
            exposure[kinds[slot]] += weights[place] / total


@kernel
def _noise(user: int, kind: int) -> float:
    """A fixed number from −1 to 1 for each user and kind (the SplitMix64 mixer)."""
    bits = (np.uint64(user) * np.uint64(1_000_003) + np.uint64(kind) + np.uint64(1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**52 - 1
