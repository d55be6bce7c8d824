"""Problems for re-rankers, written out by hand or drawn at random."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from provfair.core.spelling import in_shell, spelled
from provfair.data.catalog import Providers
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Stage
from provfair.rerankers.base import Problem
from tests.builders import ranked_from, ranked_of, run_of


def one_hot(labels, width=None):
    """Items × groups from each item's group, or -1 for none."""
    labels = np.asarray(labels)
    return (labels[:, None] == np.arange(width or max(labels.max() + 1, 2))).astype(float)


def providers_of(table):
    """Providers p0, p1, … from an items × providers table."""
    table = np.asarray(table, np.float32)
    ids = [f"p{provider}" for provider in range(table.shape[1])]
    return Providers(ids, scipy.sparse.csr_array(table))


def problem_of(scores, counts, k, *, target=None, minority=1, train=(), providers=None):
    """`scores` are users × items, or ready candidates. `target` is `--target`, or a share for each group."""
    candidates = scores if isinstance(scores, Ranked) else ranked_of(np.atleast_2d(scores))
    run = run_of(counts, candidates, train, providers=None if providers is None else providers_of(providers))
    groups = run.groups()
    if isinstance(target, list):
        target = dict(zip(groups.names, target, strict=True))
    return Problem(run, candidates, groups, run.target(groups, target), k, minority)


def notes_of(outcome):
    """A method's notes as the user sees them."""
    return [spelled(note, in_shell) for note in outcome.notes]


def unseen(scores, train, best=None):
    """Each user's best items outside their history."""
    rows = [
        [item for item in np.argsort(-row, kind="stable").tolist() if item not in seen][:best]
        for row, seen in zip(scores, train, strict=True)
    ]
    return ranked_from(rows, [row[items].tolist() for row, items in zip(scores, rows, strict=True)])


def with_factors(scores, counts, k, *, train, best, **others):
    """A trained model with these scores, whose run keeps only each user's `best` candidates."""
    scores = np.asarray(scores, np.float32)
    problem = problem_of(unseen(scores, train, best), counts, k, train=train, **others)
    factors = Factors(scores, np.eye(scores.shape[1], dtype=np.float32))
    return replace(problem, run=replace(problem.run, factors=factors))


def without_factors(problem):
    """The same candidates, from a backbone that leaves no factors."""
    stages = (Stage("train", {"backbone": "neumf", "candidates": 100, "k": problem.k}),)
    return replace(problem, run=replace(problem.run, factors=None, stages=stages))
