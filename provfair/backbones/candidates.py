"""The scored items that re-rankers choose from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from provfair.backbones.base import Model
from provfair.core.errors import InputError, OptionError
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Floats
from provfair.data.groups import POPULARITY, Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run


def score_candidates(
    run: Run,
    model: Model,
    shape: tuple[int, int],
    best: int,
    k: int,
    groupings: Sequence[Groups],
    threads: int | None = None,
    progress: Progress = silent,
) -> tuple[Ranked, Floats]:
    """Each user's `best` unseen items plus their k best of every group, and the validation pairs' scores.

    `shape` is the users and items that the model knows. Other users get no list, and other pairs score 0.
    """
    from provfair.backbones.scoring import Selector

    n_users, n_items = shape
    selector = Selector(run, n_items, max(best, k), users=np.arange(n_users), groupings=groupings, k=k)
    lists, validation = selector.select(
        model, threads, lambda done: progress(Update("Scoring", done * n_users, n_users))
    )
    candidates = replace(lists, offsets=np.pad(lists.offsets, (0, len(run.users) - n_users), "edge"))

    users, items = run.validation.users, run.validation.items
    known = (users < n_users) & (items < n_items)
    validation_scores = np.zeros(len(users), np.float32)
    validation_scores[np.flatnonzero(known)[np.argsort(users[known], kind="stable")]] = validation.scores
    return candidates, validation_scores


def groupings_of(run: Run) -> list[Groups]:
    """The run's own groups, and those by popularity unless the catalog is too small for a short head."""
    own = [] if run.catalog.groups is None else [run.catalog.groups]
    try:
        return [*own, run.groups(POPULARITY)]
    except InputError:
        return own


def candidates_for(run: Run, k: int, groups: Groups) -> Ranked:
    """Candidates that hold each user's best k of every one of these groups, scored again if need be."""
    if run.candidates is None:
        raise InputError("The run has no scored candidates yet. Pass it through `provfair train` first.")
    scoring = run.settings.scoring
    if scoring is None or (k <= scoring.k and not scoring.regrouped):
        return run.candidates
    if run.factors is None:
        purpose, remedy = f"lists of {k}", f"Train again with {option('k', k)}"
        if scoring.regrouped:
            purpose = f"the groups by {quoted(groups.by)}"
            remedy = "Give `prepare` these groups and train again"
        raise OptionError(
            f"The run's candidates were not chosen for {purpose}, and {option('backbone', scoring.backbone)} "
            f"leaves no factors to score others with. {remedy}."
        )
    shape = len(run.factors.users), len(run.factors.items)
    groupings = [groups, *(other for other in groupings_of(run) if other.by != groups.by)]
    return score_candidates(run, run.factors, shape, best=scoring.depth, k=k, groupings=groupings)[0]
