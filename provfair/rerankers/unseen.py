"""Scores for the items outside the stored candidates, from the model's factors."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from provfair.backbones.candidates import scorable_items
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints, Sparse
from provfair.rerankers.base import Problem
from provfair.rerankers.shared import USERS_PER_BLOCK
from provfair.runtime.blas import one_blas_thread
from provfair.runtime.threads import in_threads

Result = TypeVar("Result")

_SCORES_AT_ONCE = 2**20
_FEWEST_USERS_AT_ONCE = 16


def seen_pairs(problem: Problem) -> Sparse:
    """Users × items: the pairs that must not be recommended."""
    return (problem.run.train + problem.run.validation).matrix(problem.run.shape)


def why_few_candidates(problem: Problem) -> str:
    """What limits the candidates, and how to get more, as a sentence."""
    if problem.run.factors is not None:
        return "Every unseen item that the model knows was considered."
    if scoring := problem.run.settings.scoring:
        return (
            f"{option('backbone', scoring.backbone)} leaves no factors to score other items "
            f"with: train again with more {option('candidates')}, or with a backbone that has factors, such "
            "as bpr."
        )
    return "Only the scored pairs can be listed: score more items for each user."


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

    items = np.flatnonzero(wanted & scorable_items(problem.run)).astype(np.int32)
    columns = factors.items[items].T
    with one_blas_thread():
        for users in _user_blocks(np.arange(len(factors.users)), len(items)):
            rows, scores = np.arange(len(users) + 1), factors.users[users] @ columns
            yield ScoreBlock(int(users[0]), np.zeros_like(rows), items, rows * len(items), scores.ravel())


def map_unseen_scores(
    work: Callable[[Ints, Floats], Result], problem: Problem, users: Ints, seen: Sparse
) -> Iterator[Result]:
    """`work(users, scores)` for blocks of these users, on threads. What must not be listed scores −inf."""
    factors = problem.run.factors
    assert factors is not None
    n_items = len(factors.items)
    barred = np.flatnonzero(~scorable_items(problem.run)[:n_items])

    def of_block(block_users: Ints) -> Result:
        scores, (rows, items) = factors.users[block_users] @ factors.items.T, seen[block_users].nonzero()
        scores[rows[items < n_items], items[items < n_items]] = scores[:, barred] = -np.inf
        return work(block_users, scores)

    with one_blas_thread():
        yield from in_threads(of_block, _user_blocks(users, n_items))


def _user_blocks(users: Ints, n_items: int) -> list[Ints]:
    size = min(max(_SCORES_AT_ONCE // max(n_items, 1), _FEWEST_USERS_AT_ONCE), USERS_PER_BLOCK)
    return [users[start : start + size] for start in range(0, len(users), size)]
