"""What several of the published re-rankers need: blocks of users, scaled scores and pieces of reports."""

from collections.abc import Iterator
from typing import Annotated, Literal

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
    Option("Stretch each user's scores to run from 0 to 1, or use them as they are."),
]


def user_blocks(problem: Problem, task: str) -> Iterator[tuple[int, int]]:
    """The first user of each block and the one after its last, with a report of progress in between."""
    n_users = problem.candidates.n_users
    for start in range(0, n_users, USERS_PER_BLOCK):
        problem.progress(Update(task, start, n_users))
        yield start, min(start + USERS_PER_BLOCK, n_users)
    problem.progress(Update(task, n_users, n_users))


def scaled_scores(problem: Problem, scaling: str) -> Floats:
    """The scores in float64. Under `min-max` a user's best is 1 and their worst 0, or all are 0 if equal."""
    scores = problem.scores.astype(np.float64)
    if scaling == "none":
        return scores
    offsets, lengths = problem.candidates.offsets, problem.candidates.lengths
    listed = lengths > 0
    best, worst = scores[offsets[:-1][listed]], scores[offsets[1:][listed] - 1]
    scores -= np.repeat(worst, lengths[listed])
    scores /= np.repeat(np.where(best > worst, best - worst, 1), lengths[listed])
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
    """The share of the lists that are not empty for which something holds."""
    listed = lists.lengths > 0
    return float(holds[listed].sum() / max(listed.sum(), 1))


def unchanged_note(problem: Problem, lists: Ranked, reason: str) -> list[str]:
    """A note that gives the reason if these lists are the plain top k, and else none."""
    if not np.array_equal(lists.items, problem.plain.items):
        return []
    return [f"No list changed: {reason}"]
