"""A trained run as it would be if its validation split were the test split."""

from dataclasses import replace

import numpy as np

from provfair.backbones.candidates import groupings_of, scorable_items
from provfair.data.arrays import Bools, Floats
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Run

_USERS_PER_SPARED_USER = 5


def validation_view(run: Run, spares_users: bool = False) -> Run:
    """The run with candidates that leave out training items only, and its validation items as the test.

    A validation item becomes a candidate only if its score is high enough. If all were added, a re-ranker
    that reaches far down a list would find mostly relevant items there, and look better than it is.

    A re-ranker that fits a parameter on validation items must not be measured on the same ones. So with
    `spares_users`, every fifth user keeps theirs as validation items, and is left out of accuracy.
    """
    scoring = run.settings.scoring
    assert scoring is not None
    assert run.validation_scores is not None
    held = run.validation
    spared = (held.users % _USERS_PER_SPARED_USER == 1) & (spares_users and run.factors is not None)
    test = Interactions(held.users[~spared], held.items[~spared])
    merged = _with_items(run, test, run.validation_scores[~spared])
    wanted = merged.slot_positions() < max(scoring.depth, scoring.k)
    for groups in groupings_of(run):
        wanted |= _best_of_each_group(merged, groups, scoring.k)
    return replace(
        run.before("rerank"),
        candidates=merged.keep(wanted),
        validation=Interactions(held.users[spared], held.items[spared]),
        validation_scores=run.validation_scores[spared],
        test=test,
    )


def _with_items(run: Run, held: Interactions, held_scores: Floats) -> Ranked:
    candidates = run.candidates
    assert candidates is not None
    assert candidates.scores is not None
    scored = (candidates.lengths > 0)[held.users] & scorable_items(run)[held.items]
    users = np.append(candidates.slot_users(), held.users[scored])
    items = np.append(candidates.items, held.items[scored])
    scores = np.append(candidates.scores, held_scores[scored])
    return Ranked.by_score(users, items, scores, candidates.n_users)


def _best_of_each_group(lists: Ranked, groups: Groups, k: int) -> Bools:
    """For each slot, whether it is among its user's first k of some group."""
    by_group = groups.counts[lists.items].tocsc()
    slots = by_group.indices
    pairs = np.repeat(np.arange(len(groups)), np.diff(by_group.indptr)) * lists.n_users
    pairs += lists.slot_users()[slots]
    wanted = np.zeros(len(lists.items), np.bool_)
    wanted[slots[np.arange(len(pairs)) - np.searchsorted(pairs, pairs) < k]] = True
    return wanted
