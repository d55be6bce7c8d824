"""The default re-ranker on NumPy arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from provfair.api.common import DEFAULT_K, K, TargetOption, list_length
from provfair.core.errors import InputError
from provfair.core.options import checked
from provfair.core.progress import Progress, silent
from provfair.core.spelling import in_python, spelled
from provfair.data.arrays import Floats, Ints
from provfair.data.catalog import Catalog
from provfair.data.from_arrays import candidates_from, groups_from
from provfair.data.run import Run
from provfair.rerankers import RERANKERS
from provfair.rerankers.base import Problem
from provfair.rerankers.running import run_method
from provfair.runtime.storage import Storage


@dataclass(frozen=True, eq=False)
class BalancedLists:
    """What `balance` returns.

    Attributes:
        lists: users × k items, best first. Users with fewer candidates have -1 at the end.
        boosts: for each item, what to add to its scores so that sorting gives the same exposure. None when
            scores tie across users, since boosts cannot then change only some of those users' lists.
        notes: warnings, such as that there are too few users to meet the target exactly.
    """

    lists: Ints
    boosts: Floats | None
    notes: tuple[str, ...]


@checked
def balance(
    scores: ArrayLike,
    groups: ArrayLike,
    *,
    items: ArrayLike | None = None,
    k: K = DEFAULT_K,
    target: TargetOption = "catalog",
    group: object = None,
    tolerance: float = 0.0,
    at_least: bool = False,
    best_effort: bool = False,
    progress: Progress = silent,
) -> BalancedLists:
    """Choose top-k lists that give each group its target share of exposure, at the least cost in score.

    This is `rerank` with its default method, on arrays. Items are integers from 0.

    Args:
        scores: users × items, or users × candidates if `items` is given. Rows need not be sorted. A score of
            -inf leaves the item out, as for one that the user has seen.
        groups: a label for each item (None or -1 if unlabelled), or an items × groups array of shares, whose
            labels are the column numbers.
        items: the item that each score is for, in the same shape. -1 pads the rows.
        k: the length of each list.
        target: each group's share: "catalog" (its share of the items), "equal", or shares by label.
        group: the label of the one group to move to its target. By default all move.
        tolerance: move a group only until it is this near its target.
        at_least: lift groups to their shares, and never cap one.
        best_effort: return the nearest lists if the candidates cannot reach the target.
        progress: called during the search. It can raise `CancelledError` to stop it.

    Returns:
        The `lists`, the items' `boosts`, and any `notes`.

    Raises:
        UnreachableError: if the candidates cannot reach the target, unless `best_effort` is set.

    Example:
        The second user minds least about getting item 1.

        >>> balance([[9, 1], [5, 4]], ["male", "female"], k=1).lists.tolist()
        [[0], [1]]
    """
    labelled, _ = groups_from(groups)
    n_items = labelled.catalog_size
    candidates = candidates_from(scores, items, n_items)
    if candidates.lengths.max() > 1 and not candidates.score_ranges().any():
        raise InputError("Each user's `scores` are all equal, so they carry no order.")
    # Nothing reads the ids of a run that is not exported.
    run = Run([""] * candidates.n_users, Catalog([""] * n_items, n_items, labelled))
    only = None if group is None else labelled.minority(str(group))
    goal, k = replace(run.target(labelled, target), only=only), list_length(k, run)
    problem = Problem(
        run, candidates, labelled, goal, k, only, progress, Storage(in_memory=True), prefers_boosts=True
    )
    options = {"tolerance": tolerance, "at_least": at_least, "best_effort": best_effort}
    outcome = run_method("balance", RERANKERS.build("balance", options), problem)
    lists = np.full((candidates.n_users, k), -1)
    lists[np.arange(k) < outcome.lists.lengths[:, None]] = outcome.lists.items
    return BalancedLists(lists, outcome.boosts, tuple(spelled(note, in_python) for note in outcome.notes))
