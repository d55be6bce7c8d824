"""Helpers for provider floors, which need items that no user ranks highly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints, Sparse, sparse
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.shared import USERS_PER_BLOCK
from provfair.runtime.blas import one_blas_thread
from provfair.runtime.jit import kernel

_SCORES_AT_ONCE = 2**20
_FEWEST_USERS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Owners:
    """The providers, or the items, that have floors. `items` is items × owners, and `noun` names one."""

    ids: Sequence[str]
    items: Sparse
    noun: str

    @classmethod
    def of(cls, problem: Problem) -> "Owners":
        """The catalog's providers, or its items when it names none."""
        catalog = problem.run.catalog
        if catalog.providers is None or not len(catalog.providers.ids):
            return cls.each_item(problem)
        return cls(catalog.providers.ids, catalog.providers.items, "provider")

    @classmethod
    def each_item(cls, problem: Problem) -> "Owners":
        """Each item as its own owner, except those that only a test table names, which come last."""
        catalog = problem.run.catalog
        n = max(catalog.size, int(problem.candidates.items.max(initial=-1)) + 1)
        return cls(catalog.items[:n], scipy.sparse.eye_array(len(catalog.items), n, format="csr"), "item")

    def __len__(self) -> int:
        return len(self.ids)

    def appearances(self, lists: Ranked) -> Ints:
        """The slots that each owner's items fill. A shared item counts in full for all of its owners."""
        return self.totals(np.bincount(lists.items, minlength=self.items.shape[0]))

    def totals(self, item_counts: Ints) -> Ints:
        return np.asarray(self.items.T @ item_counts.astype(np.float64)).astype(np.int64)


def seen_pairs(problem: Problem) -> Sparse:
    """Users × items: the pairs that must not be recommended."""
    return (problem.run.train + problem.run.validation).matrix(problem.run.shape)


def most_appearances(problem: Problem, cap: int | None = None) -> Ints:
    """How many lists could hold each item."""
    n_items, factors = problem.run.shape[1], problem.run.factors
    if factors is None:
        most = np.bincount(problem.candidates.items, minlength=n_items)
    else:
        listed = np.flatnonzero(problem.candidates.lengths)
        most = len(listed) - np.bincount(seen_pairs(problem)[listed].indices, minlength=n_items)
        most[len(factors.items) :] = 0
    return most if cap is None else np.minimum(most, cap)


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


def joined(ranked: Ranked, more: Ranked, n_items: int) -> Ranked:
    """Merge `more` into each user's ranking. A pair that is in both keeps its score from `ranked`."""
    assert ranked.scores is not None
    more = more.keep(~more.found_in(listed_pairs(ranked, n_items)))
    assert more.scores is not None
    order = np.lexsort((-more.scores, more.slot_users()))
    items, scores = more.items[order], more.scores[order].astype(ranked.scores.dtype)
    points = _insertion_points(ranked.offsets, ranked.scores, more.offsets, scores)
    offsets = ranked.offsets + more.offsets
    return Ranked(offsets, np.insert(ranked.items, points, items), np.insert(ranked.scores, points, scores))


@kernel
def _insertion_points(offsets: Ints, scores: Floats, new_offsets: Ints, new_scores: Floats) -> Ints:
    """The slot before which each new score belongs: after all of its user's that are at least as high."""
    points = np.empty(len(new_scores), np.int64)
    for user in range(len(offsets) - 1):
        slot = offsets[user]
        for new in range(new_offsets[user], new_offsets[user + 1]):
            while slot < offsets[user + 1] and scores[slot] >= new_scores[new]:
                slot += 1
            points[new] = slot
    return points


def listed_pairs(ranked: Ranked, n_items: int) -> Sparse:
    """Users × items, with a 1 for each slot."""
    return sparse(ranked.slot_users(), ranked.items, (ranked.n_users, n_items))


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
