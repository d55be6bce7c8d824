"""What `balance` and `ilp` do in place of listing more unlabelled items."""

import itertools

import numpy as np
import pytest
import scipy

import provfair
from provfair.rerankers.ilp import Ilp
from tests.builders import ranked_of, rows_of, run_of
from tests.rerankers.problems import one_hot, problem_of

LABELS = np.array([0, 0, -1, -1, 1, 1])
WEIGHTS = np.array([1, 1 / np.log2(3)]) / (1 + 1 / np.log2(3))


@pytest.fixture
def scores():
    return np.random.default_rng(0).normal(size=(1000, 6)) + np.repeat([2, 1, 0], 2)


def test_balance_matches_the_linear_program_that_caps_unlabelled_exposure(scores):
    orders = np.array(list(itertools.permutations(range(6), 2)))
    a, b, unlabelled = (np.tile((LABELS[orders] == label) @ WEIGHTS, 1000) for label in (0, 1, -1))
    plain = ((LABELS[np.argsort(-scores)[:, :2]] == -1) @ WEIGHTS).sum()
    best = scipy.optimize.linprog(
        -(scores[:, orders] @ WEIGHTS).ravel(),
        A_ub=[unlabelled],
        b_ub=[plain],
        A_eq=scipy.sparse.vstack(
            [scipy.sparse.kron(scipy.sparse.eye(1000), np.ones((1, 30))), (a - b)[None]]
        ),
        b_eq=[1] * 1000 + [0],
    )
    assert best.ineqlin.marginals[0] < -0.1  # the cap binds

    lists = np.array(rows_of(provfair.rerank(run_of(one_hot(LABELS), ranked_of(scores)), k=2).lists))
    a, b, unlabelled = (((LABELS[lists] == label) @ WEIGHTS).sum() for label in (0, 1, -1))
    assert b / (a + b) == pytest.approx(0.5, abs=0.001)
    assert unlabelled <= plain + 1
    assert (np.take_along_axis(scores, lists, 1) @ WEIGHTS).sum() == pytest.approx(-best.fun, rel=0.001)


def test_a_target_that_only_unlabelled_items_could_meet_is_out_of_reach():
    # Three users in ten can be given b's item. It would be 35% of labelled exposure if a's lost a seventh.
    scores = np.random.default_rng(0).random((1000, 3)) - np.arange(3)
    candidates = ranked_of(scores)
    candidates = candidates.keep((candidates.items < 2) | (candidates.slot_users() < 300))
    with pytest.raises(provfair.UnreachableError, match=r"'b' 30\.0\d% against 35\.00%"):
        provfair.rerank(run_of(one_hot([0, -1, 1]), candidates), k=1, target="b=0.35")


@pytest.mark.parametrize("solver", ["auto", "pulp"])
def test_ilp_ranks_unlabelled_items_as_the_majoritys(solver):
    # At an imbalance of 0, item 1 would beat both others: 3 − 1, 2.5 and 1.2 + 1.
    problem = problem_of([[3, 2.5, 1.2]], one_hot([0, -1, 1]), 1, target="equal")
    assert rows_of(Ilp(1, solver=solver).rerank(problem).lists) == [[2]]
    assert rows_of(Ilp(0.8, solver=solver).rerank(problem).lists) == [[0]]
