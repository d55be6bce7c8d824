"""Random mixes of constraints, against a plain check of the lists and against the linear program."""

import numpy as np
import pytest

from provfair import UnreachableError
from provfair.data import ranked
from tests.builders import rows_of
from tests.rerankers.constraint_cases import Case

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_no_constraint_is_broken_and_no_feasible_request_refused(seed):
    case = Case.random(seed, users=60, items=14, providers=7)
    try:
        run = case.rerank()
    except UnreachableError:
        assert case.optimum() is None
        return
    assert not case.broken(run)
    assert case.share_miss(run) <= case.weights.max() / case.weights.sum()


@pytest.mark.parametrize("seed", range(2000, 2008))
def test_the_score_lost_is_near_the_linear_programs(seed):
    case = Case.random(seed, users=300, items=16)
    optimum, run = case.optimum(), case.rerank()
    assert case.best_score - case.score(rows_of(run.lists)) <= 1.03 * (case.best_score - optimum) + 1e-9

    whole, facts = case.weights.sum() * case.attention.sum(), run.stages[-1].facts
    plain = case.score(case.order[:, : len(case.attention)])
    assert facts["given_up"] == pytest.approx((plain - case.score(rows_of(run.lists))) / whole)
    assert facts["least_given_up"] <= (plain - optimum) / whole + 1e-6 * case.scores.std()


def test_the_lists_do_not_depend_on_how_users_are_divided(monkeypatch):
    case = Case.random(0)
    case.options = {"provider_floor": 0.08, "item_cap": 0.12, "max_gini": 0.2}
    whole = case.rerank()
    monkeypatch.setattr(ranked, "_SLOTS_PER_BLOCK", 333)
    assert np.array_equal(case.rerank().lists.items, whole.lists.items)
