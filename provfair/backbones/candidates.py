"""The scored items that re-rankers choose from."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from provfair.backbones.base import Model
from provfair.core.errors import InputError, OptionError
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Floats, offsets_of
from provfair.data.groups import POPULARITY, Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run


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

    has_user, offered = with_vectors(model if isinstance(model, Factors) else None, shape)
    offered &= run.catalog.listable[: shape[1]]
    if not offered.any():
        raise InputError(f"{option('exclude')} leaves no item that the model can score.")
    listed = np.flatnonzero(has_user)
    selector = Selector(run, offered, max(best, k), users=listed, groupings=groupings, k=k)
    lists, validation = selector.select(
        model, threads, lambda done: progress(Update("Scoring", done * len(listed), len(listed)))
    )
    lengths = np.zeros(len(run.users), np.int64)
    lengths[listed] = lists.lengths

    users, items = run.validation.users, run.validation.items
    known = _padded(has_user, run.shape[0])[users] & _padded(offered, run.shape[1])[items]
    validation_scores = np.zeros(len(users), np.float32)
    validation_scores[np.flatnonzero(known)[np.argsort(users[known], kind="stable")]] = validation.scores
    return replace(lists, offsets=offsets_of(lengths)), validation_scores


def with_vectors(factors: Factors | None, shape: tuple[int, int]) -> tuple[Bools, Bools]:
    """Which of a model's users and items it can score. Only a model from elsewhere may lack some."""
    users, items = np.ones(shape[0], np.bool_), np.ones(shape[1], np.bool_)
    if factors is not None:
        users[factors.missing_users] = items[factors.missing_items] = False
    return users, items


def scorable_items(run: Run) -> Bools:
    """For each of a trained run's items, whether its model scores it and lists may hold it."""
    if run.factors is None:
        return run.catalog.listable
    has_vector = with_vectors(run.factors, _shape(run.factors))[1]
    return _padded(has_vector, run.shape[1]) & run.catalog.listable


def groupings_of(run: Run) -> list[Groups]:
    """The run's attributes, and the groups by popularity unless the catalog is too small for a short head."""
    attributes = [*run.catalog.attributes, *(run.attributes() if run.catalog.chosen else ())]
    with suppress(InputError):
        attributes.append(run.groups(POPULARITY))
    return _distinct(attributes)


def candidates_for(run: Run, k: int, attributes: Groups | Sequence[Groups]) -> Ranked:
    """Candidates that hold each user's best k of every group of these attributes, scored again if need be.

    Where there are factors, other items take the place of excluded ones. Otherwise those stay candidates.
    """
    if run.candidates is None:
        raise InputError("The run has no scored candidates yet. Pass it through `provfair train` first.")
    scoring = run.settings.scoring
    if scoring is None:
        return run.candidates
    asked = [attributes] if isinstance(attributes, Groups) else list(attributes)
    stored = [POPULARITY, *run.catalog.chosen, *(groups.by for groups in run.catalog.attributes)]
    covered = () if scoring.regrouped else stored
    new = [groups.by for groups in asked if groups and groups.by not in covered]
    if run.factors is not None and (new or k > scoring.k or run.catalog.excluded is not None):
        groupings = _distinct([*filter(None, asked), *groupings_of(run)])
        return score_candidates(run, run.factors, _shape(run.factors), scoring.depth, k, groupings)[0]
    if new or k > scoring.k:
        purpose, remedy = f"lists of {k}", f"Train again with {option('k', k)}"
        if new:
            purpose = f"the groups by {quoted(new[0])}"
            remedy = "Give `prepare` these groups and train again"
        raise OptionError(
            f"The run's candidates were not chosen for {purpose}, and {option('backbone', scoring.backbone)} "
            f"leaves no factors to score others with. {remedy}."
        )
    return run.candidates


def _distinct(groupings: Sequence[Groups]) -> list[Groups]:
    return list({groups.by: groups for groups in groupings}.values())


def _shape(factors: Factors) -> tuple[int, int]:
    return len(factors.users), len(factors.items)


def _padded(flags: Bools, length: int) -> Bools:
    return np.pad(flags, (0, length - len(flags)))
