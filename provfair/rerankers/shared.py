"""Helpers that several of the published re-rankers use."""

import heapq
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats, Ints, Sparse
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.runtime.jit import kernel

USERS_PER_BLOCK = 2048

Scaling = Annotated[
    Literal["min-max", "none"],
    Option("Rescale each user's scores to run from 0 to 1, or use them as they are."),
]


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
