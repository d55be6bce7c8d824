"""How far apart the candidates' utilities are, which sets the size of the solver's steps.

Scores that are no masks may still have a *cliff*, as a business rule's bonus makes: one step down a user's
ranking that dwarfs all the others, and says nothing about their size.
"""

from dataclasses import dataclass, replace

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.constraints import SPREAD_DEPTH
from provfair.data.ranked import Ranked
from provfair.runtime.jit import lean_kernel
from provfair.runtime.storage import ArrayBuilder, Storage

_RUNS_FOR_SCALE, _USERS_PER_RUN = 32, 16  # the median of 512 users is good to a few percent
_USERS_AT_ONCE = 2**15
_CLIFF = 30  # times the user's other steps together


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
