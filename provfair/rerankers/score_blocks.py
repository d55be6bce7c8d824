"""The scores of every item that users could be given, one block of users at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.rerankers.base import Problem
from provfair.rerankers.shared import USERS_PER_BLOCK
from provfair.runtime.blas import one_blas_thread

_SCORES_AT_ONCE = 2**20
_FEWEST_USERS_AT_ONCE = 16


class ScoreBlock(NamedTuple):
    """Row r is user `first_user + r`.

    Its scores are `scores[score_offsets[r] : score_offsets[r + 1]]`, for the items from `item_offsets[r]` on.
    """

    first_user: int
    item_offsets: Ints
    items: Ints
    score_offsets: Ints
    scores: Floats


def score_blocks(problem: Problem, wanted: Bools) -> Iterator[ScoreBlock]:
    """The `wanted` items scored from the factors, seen ones included. Without factors, the candidates."""
    candidates, factors = problem.candidates, problem.run.factors
    if factors is None:
        for start in range(0, candidates.n_users, USERS_PER_BLOCK):
            offsets = candidates.offsets[start : start + USERS_PER_BLOCK + 1]
            yield ScoreBlock(start, offsets, candidates.items, offsets, problem.scores)
        return

    items = np.flatnonzero(wanted[: len(factors.items)]).astype(np.int32)
    columns = factors.items[items].T
    size = min(max(_SCORES_AT_ONCE // max(len(items), 1), _FEWEST_USERS_AT_ONCE), USERS_PER_BLOCK)
    with one_blas_thread():
        for start in range(0, len(factors.users), size):
            scores = factors.users[start : start + size] @ columns
            rows = np.arange(len(scores) + 1)
            yield ScoreBlock(start, np.zeros_like(rows), items, rows * len(items), scores.ravel())
