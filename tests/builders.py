"""Small runs, written out by hand."""

from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import scipy.sparse

from provfair.data.arrays import offsets_of
from provfair.data.catalog import Catalog
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Run, Stage


def groups_of(counts, names="abcdefghijklmnopqrstuvwxyz"):
    """Groups from an items × groups table of provider counts."""
    counts = np.asarray(counts, float)
    return Groups("kind", tuple(names[: counts.shape[1]]), scipy.sparse.csr_array(counts), len(counts))


def interactions_of(items_by_user):
    pairs = [(user, item) for user, items in enumerate(items_by_user) for item in items]
    users, items = np.array(pairs, np.int32).reshape(-1, 2).T
    return Interactions(users.copy(), items.copy())


def ranked_from(items, scores=None):
    """From one sequence of items, and perhaps of scores, per user."""
    return Ranked(
        offsets_of(np.array([len(row) for row in items], np.int64)),
        np.fromiter(chain.from_iterable(items), np.int32),
        None if scores is None else np.fromiter(chain.from_iterable(scores), np.float64),
    )


def ranked_of(score_matrix):
    """Every item as every user's candidate, best first."""
    scores = np.asarray(score_matrix, float)
    order = np.argsort(-scores, axis=1, kind="stable")
    return ranked_from(order.tolist(), np.take_along_axis(scores, order, axis=1).tolist())


def run_of(counts, candidates, train=(), test=(), providers=None, labels=None):
    """A run with groups a, b, … and these candidates, as if from a table. `labels` are the providers'."""
    groups = replace(groups_of(counts), of_providers=None if labels is None else np.array(labels))
    items = [f"i{item}" for item in range(len(counts))]
    return Run(
        users=[f"u{user}" for user in range(candidates.n_users)],
        catalog=Catalog(items, len(items), groups, providers),
        train=interactions_of(train),
        test=interactions_of(test),
        candidates=candidates,
        stages=(Stage("read"),),
    )


def rows_of(ranked):
    return [ranked.items[start:stop].tolist() for start, stop in pairwise(ranked.offsets)]
