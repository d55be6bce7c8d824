"""The default re-ranker on NumPy arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from provfair.api.common import AttentionOption, K, TargetOption, list_length
from provfair.core.errors import InputError
from provfair.core.options import checked
from provfair.core.progress import Progress, silent
from provfair.core.spelling import in_python, spelled
from provfair.data.arrays import Floats, Ints
from provfair.data.attention import Attention
from provfair.data.catalog import Catalog, Providers
from provfair.data.from_arrays import candidates_from, groups_from, labels_from
from provfair.data.run import Run
from provfair.metrics.array_inputs import traffic_from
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
            scores tie across users, or when there are constraints beyond the groups' targets.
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
    k: K = None,
    target: TargetOption = "catalog",
    group: object = None,
    providers: ArrayLike | None = None,
    attention: AttentionOption = None,
    traffic: ArrayLike | None = None,
    tolerance: float = 0.0,
    at_least: bool = False,
    best_effort: bool = False,
    progress: Progress = silent,
    **constraints: Any,
) -> BalancedLists:
    """Choose top-k lists that give each group its target share of exposure, at the least cost in score.

    This is `rerank` with its default method, on arrays. Items are integers from 0.

    Args:
        scores: users × items, or users × candidates if `items` is given. Rows need not be sorted. A score of
            -inf, or a mask such as -1e9, leaves the item out, as for one that the user has seen.
        groups: a label for each item (None or -1 if unlabelled), or an items × groups array of shares, whose
            labels are the column numbers.
        items: the item that each score is for, in the same shape. -1 pads the rows.
        k: the length of each list. By default 10, or the number of `attention` weights.
        target: each group's share: "catalog" (its share of the items), "equal", "none", or shares by label.
        group: the label of the one group to move to its target. By default all move.
        providers: a provider for each item (None or -1 if it has none), or an items × providers matrix.
        attention: "log", "uniform", "geometric:0.85", or a weight for each position.
        traffic: each user's number of requests.
        tolerance: move a group only until it is this near its target.
        at_least: lift groups to their shares, and never cap one.
        best_effort: return the nearest lists if the candidates cannot reach the target.
        progress: called during the search. It can raise `CancelledError` to stop it.
        **constraints: the other options of `rerank`'s `balance`, such as `provider_floor` or `max_gini`.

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
    owners = None if providers is None else labels_from(providers, "providers")[0]
    if owners and owners.catalog_size != n_items:
        raise InputError(f"`providers` has {owners.catalog_size:,} items, and `groups` has {n_items:,}.")
    # Only an error about a cap reads the items' ids, and nothing reads the users'.
    ids = list(map(str, range(n_items))) if constraints else [""] * n_items
    catalog = Catalog(ids, n_items, labelled, Providers(owners.names, owners.members) if owners else None)
    weights = None if traffic is None else traffic_from(traffic, candidates.n_users)
    run = Run([""] * candidates.n_users, catalog, traffic=weights)
    only = None if group is None else labelled.minority(str(group))
    goal, k = replace(run.target(labelled, target), only=only), list_length(k, run, attention)
    problem = Problem(run, candidates, labelled, goal, k, only, progress, Storage(in_memory=True))
    problem = replace(problem, attention=Attention.of(attention), prefers_boosts=True)
    options = {"tolerance": tolerance, "at_least": at_least, "best_effort": best_effort, **constraints}
    outcome = run_method("balance", RERANKERS.build("balance", options), problem)
    lists = np.full((candidates.n_users, k), -1)
    lists[np.arange(k) < outcome.lists.lengths[:, None]] = outcome.lists.items
    return BalancedLists(lists, outcome.boosts, tuple(spelled(note, in_python) for note in outcome.notes))
