"""Helpers that several of the published re-rankers use."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem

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


def minority_of(problem: Problem, method: str) -> int:
    """The group that a method for two groups sets against all the others."""
    if problem.minority is None:
        groups = problem.groups
        raise OptionError(
            f"{option('method', method)} sets one group against the rest, and {quoted(groups.by)} has "
            f"{count(len(groups), 'group')}: {sample(groups.names, most=12)}. Name one with "
            f"{option('group')}, or use {option('method', 'balance')}, which serves them all."
        )
    return problem.minority


def share_of_lists(lists: Ranked, holds: Bools) -> float:
    """The share of the non-empty lists for which `holds` is true."""
    listed = lists.lengths > 0
    return float(holds[listed].sum() / max(listed.sum(), 1))


def unchanged_note(problem: Problem, lists: Ranked, reason: str) -> list[str]:
    """A note with the reason if no list changed. Otherwise no note."""
    if not np.array_equal(lists.items, problem.plain.items):
        return []
    return [f"No list changed: {reason}"]
