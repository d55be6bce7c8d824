"""What several re-rankers use: candidates beyond the stored ones, floors on slots, and small helpers."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import numpy as np
import scipy

from provfair.backbones.base import scorable_items
from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats, Ints, Sparse, sparse
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.runtime.jit import kernel
from provfair.runtime.threads import in_threads, one_blas_thread

USERS_PER_BLOCK = 2048

Scaling = Annotated[
    Literal["min-max", "none"],
    Option("Rescale each user's scores to run from 0 to 1, or use them as they are."),
]

Result = TypeVar("Result")

_SCORES_AT_ONCE = 2**20
_FEWEST_USERS_AT_ONCE = 16


def choose_lists(problem: Problem, task: str, choose: Callable[..., None], *arguments: Any) -> Ranked:
    """Run a kernel that treats each user separately, and report progress between blocks of users.

    `choose(users, offsets, list_offsets, slots, *arguments)` writes the slots of each user's chosen
    candidates to `slots[list_offsets[user] : list_offsets[user + 1]]`.
    """
    n_users, list_offsets = problem.candidates.n_users, problem.plain.offsets
    slots = np.empty(list_offsets[-1], np.int64)
    for start in range(0, n_users, USERS_PER_BLOCK):
        problem.progress(Update(task, start, n_users))
        users = np.arange(start, min(start + USERS_PER_BLOCK, n_users))
        choose(users, problem.candidates.offsets, list_offsets, slots, *arguments)
    problem.progress(Update(task, n_users, n_users))
    return problem.lists_from(slots)


def scaled_scores(problem: Problem, scaling: str) -> Floats:
    """The scores in float64. Under `min-max` a user's best is 1 and their worst 0, or all are 0 if equal."""
    scores = problem.scores.astype(np.float64)
    if scaling == "none":
        return scores
    offsets, lengths = problem.candidates.offsets, problem.candidates.lengths
    listed, ranges = lengths > 0, problem.candidates.score_ranges()
    scores -= np.repeat(scores[offsets[1:][listed] - 1], lengths[listed])
    scores /= np.repeat(np.where(ranges > 0, ranges, 1), lengths[listed])
    return scores


def minority_of(problem: Problem, method: str, advice: str = "") -> int:
    """The group that a method for two groups sets against all the others. `advice` ends the error."""
    if problem.minority is None:
        groups = problem.groups
        raise OptionError(
            f"{option('method', method)} sets one group against the rest, and {quoted(groups.by)} has "
            f"{count(len(groups), 'group')}: {sample(groups.names, most=12)}. Name one with "
            f"{option('group')}, or use {option('method', 'balance')}, which serves them all.{advice}"
        )
    return problem.minority


def share_of_lists(lists: Ranked, holds: Bools) -> float:
    """The share of the non-empty lists for which `holds` is true."""
    listed = lists.lengths > 0
    return float(holds[listed].sum() / max(listed.sum(), 1))


def unchanged_note(problem: Problem, lists: Ranked, reason: str) -> list[str]:
    """A note with the reason if no list changed. Otherwise no note."""
    return [f"No list changed: {reason}"] if np.array_equal(lists.items, problem.plain.items) else []


class SparseRows(NamedTuple):
    """The pattern of a CSR matrix, in a form that kernels accept."""

    offsets: Ints
    columns: Ints

    @classmethod
    def of(cls, matrix: Sparse) -> "SparseRows":
        return cls(matrix.indptr, matrix.indices)


@kernel
def row(rows: SparseRows, number: int) -> Ints:
    """The columns that are set in one row."""
    return rows.columns[rows.offsets[number] : rows.offsets[number + 1]]


@kernel
def best_slots(offsets: Ints, values: Floats, list_offsets: Ints) -> Ints:
    """The slots of the highest float64 `values` that fill each list. Of equal ones, the earlier slot wins."""
    slots = np.empty(list_offsets[-1], np.int64)
    for user in range(len(offsets) - 1):
        place, length = list_offsets[user], list_offsets[user + 1] - list_offsets[user]
        if not length:
            continue
        heap = [-np.inf] * length
        for value in values[offsets[user] : offsets[user + 1]]:
            if value > heap[0]:
                heapq.heapreplace(heap, value)
        lowest = heap[0]
        ties = heap.count(lowest)
        for slot in range(offsets[user], offsets[user + 1]):
            if values[slot] > lowest or (values[slot] == lowest and ties > 0):
                ties -= values[slot] == lowest
                slots[place] = slot
                place += 1
    return slots


def listed_pairs(ranked: Ranked, n_items: int) -> Sparse:
    """Users × items, with a 1 for each slot."""
    return sparse(ranked.slot_users(), ranked.items, (ranked.n_users, n_items))


def joined(ranked: Ranked, more: Ranked, n_items: int) -> Ranked:
    """Merge `more` into each user's ranking. A pair that is in both keeps its score from `ranked`."""
    more = more.keep(~more.found_in(listed_pairs(ranked, n_items)))
    assert more.scores is not None
    return merged(ranked, more.take(more.offsets, np.lexsort((-more.scores, more.slot_users()))))[0]


def merged(ranked: Ranked, more: Ranked) -> tuple[Ranked, Ints]:
    """Merge two rankings. Also returns, for each slot of `more`, its insertion point in `ranked`."""
    assert ranked.scores is not None
    assert more.scores is not None
    scores = more.scores.astype(ranked.scores.dtype)
    points = _insertion_points(ranked.offsets, ranked.scores, more.offsets, scores)
    items, scores = np.insert(ranked.items, points, more.items), np.insert(ranked.scores, points, scores)
    return Ranked(ranked.offsets + more.offsets, items, scores), points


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
        return cls(catalog.providers.ids, catalog.providers.items, "provider").among(catalog.active_providers)

    @classmethod
    def each_item(cls, problem: Problem) -> "Owners":
        """Each item as its own owner, except those that only a test table names, which come last."""
        catalog = problem.run.catalog
        n = max(catalog.size, int(problem.candidates.items.max(initial=-1)) + 1)
        owners = cls(catalog.items[:n], scipy.sparse.eye_array(len(catalog.items), n, format="csr"), "item")
        return owners if catalog.excluded is None else owners.among(~catalog.excluded[:n])

    def among(self, wanted: Bools) -> "Owners":
        return (
            self
            if wanted.all()
            else Owners(list(compress(self.ids, wanted)), self.items[:, wanted], self.noun)
        )

    def __len__(self) -> int:
        return len(self.ids)

    def appearances(self, lists: Ranked) -> Ints:
        """The slots that each owner's items fill. A shared item counts in full for all of its owners."""
        return self.totals(np.bincount(lists.items, minlength=self.items.shape[0]))

    def totals(self, item_counts: Ints) -> Ints:
        return np.asarray(self.items.T @ item_counts.astype(np.float64)).astype(np.int64)


def most_appearances(problem: Problem, cap: int | None = None) -> Ints:
    """How many lists could hold each item."""
    n_items, factors = problem.run.shape[1], problem.run.factors
    if factors is None:
        most = np.zeros(n_items, np.int64)
        for _, block in problem.candidates.blocks():
            most += np.bincount(block.items, minlength=n_items)
    else:
        listed = np.flatnonzero(problem.candidates.lengths)
        most = len(listed) - np.bincount(seen_pairs(problem)[listed].indices, minlength=n_items)
        most[~scorable_items(problem.run)] = 0
    return most if cap is None else np.minimum(most, cap)
