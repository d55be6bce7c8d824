"""`balance` calls a request impossible only with a proof, and what it accepts meets the request."""

import numpy as np
import polars as pl
import pytest

import provfair
from benchmarks.feasibility import compared
from provfair import UnreachableError
from provfair.rerankers.balance import solver

pytestmark = pytest.mark.slow

EVEN = {"target": "none", "attention": "uniform"}


def balanced(n_users, providers, **options):
    """Every user prefers the earlier items."""
    n_items = len(providers)
    scores = np.tile(np.arange(n_items, 0, -1), (n_users, 1))
    return provfair.balance(scores, np.arange(n_items) % 2, providers=providers, **options)


@pytest.fixture
def without_program(monkeypatch):
    monkeypatch.setattr(solver, "MAX_VARIABLES", 0)


@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_an_independent_integer_program(seed):
    comparison = compared(seed)
    assert comparison.agrees, comparison
    assert (comparison.loss or 1) < 1.15


# Three slots give a group 1/3 or 2/3, and half a slot would give it the 1/2 that is asked.
HALF_A_SLOT = {"k": 1, "target": "equal", "tolerance": 0.1}


def test_a_tolerance_that_whole_slots_cannot_meet_is_refused_with_a_proof():
    with pytest.raises(UnreachableError, match=r"cannot reach the target.*tolerance 0.1668"):
        balanced(3, [0, 1], **HALF_A_SLOT)


@pytest.mark.usefixtures("without_program")
def test_without_a_proof_it_says_only_that_it_found_no_solution():
    with pytest.raises(UnreachableError, match="No solution was found") as refusal:
        balanced(3, [0, 1], **HALF_A_SLOT)
    assert "cannot" not in str(refusal.value)
    assert "No solution was found" in balanced(3, [0, 1], **HALF_A_SLOT, best_effort=True).notes[0]


@pytest.mark.parametrize(
    ("n_users", "options", "slots"),
    [
        (3, {"provider_floor": "0.01x"}, 3),  # a slot for each of 4
        (7, {"provider_floor": "0.6x"}, 7),  # 1.05 slots each, which takes 2
        (7, {"provider_floor": "0.6x", "max_gini": 0.9, "item_cap": "3x", "provider_cap": "3x"}, 7),
        (5, {"provider_floor": "0.5x", "traffic": [96, 1, 1, 1, 1]}, 5),  # only one list is worth 12.5
        (5, {"provider_floor": "0.01x", "traffic": [1, 1, 1, 0, 0]}, 3),
    ],
)
def test_counting_slots_refuses_a_floor_before_any_solving(n_users, options, slots, monkeypatch):
    monkeypatch.delattr(solver.Solver, "solve")
    with pytest.raises(UnreachableError, match=f"cannot hold: the lists have {slots} slots.* 4 providers"):
        balanced(n_users, [0, 1, 2, 3], k=1, **EVEN, **options)


def test_a_floor_that_takes_every_slot_is_met():
    lists = balanced(8, [0, 1, 2, 3], k=1, provider_floor="0.6x", **EVEN).lists
    assert np.bincount(lists.ravel()).tolist() == [2, 2, 2, 2]


def test_one_slot_can_give_several_providers_their_floor():
    owners = np.array([[1, 0, 0], [1, 1, 1]])
    assert balanced(1, owners, k=1, provider_floor="0.9x", **EVEN).lists.tolist() == [[1]]


@pytest.mark.parametrize("credit", ["item", "provider"])
@pytest.mark.parametrize("limits", [{}, {"provider_floor": "0.5x", "max_per_provider": 2}])
@pytest.mark.parametrize("seed", range(6))
def test_accepted_lists_pass_the_gate_at_their_tolerance(seed, limits, credit):
    random = np.random.default_rng(seed)
    items = np.append(np.arange(60), random.choice(60, 20, replace=False))
    owners = np.append(np.arange(60) % 12, random.integers(12, size=20))
    genders = [("f", "m", "m", None)[owner % 4] for owner in owners]
    providers = pl.DataFrame({"item": items, "provider": owners, "gender": genders}).unique()
    users, candidates = np.nonzero(random.random((200, 60)) < 0.3)
    scores = random.normal(size=len(users)) - (candidates % 4 == 0)
    table = pl.DataFrame({"user": users, "item": candidates, "score": scores})

    run = provfair.rerank(table, providers=providers, k=5, credit=credit, tolerance=0.01, **limits)

    assert provfair.evaluate(run, credit=credit, max_delta_e=0.01, min_labelled=0.5).passed


def test_the_program_keeps_pins_and_the_lists_of_users_without_traffic():
    """Only the weights 5 + 3 + 3 give `b` its half, and the third user's pin is one of them."""
    requests, margins = [5, 4, 3, 7, 3, 0], [9, 1, 9, 2, 9, 1]
    rows = [
        (user, item, score, int(user == 2 and item == "b"))
        for user, margin in enumerate(margins)
        for item, score in (("a", margin), ("b", 0))
    ]
    run = provfair.rerank(
        pl.DataFrame(rows, ["user", "item", "score", "pinned"], orient="row"),
        providers=pl.DataFrame({"item": ["a", "b"], "gender": ["male", "female"]}),
        traffic=pl.DataFrame({"user": range(6), "requests": requests}),
        k=1,
        tolerance=0.01,
    )
    assert "".join(provfair.export(run).sort("user")["item"]) == "bababa"


def test_a_floor_that_dictates_every_slot_of_a_large_problem_is_refused_without_a_claim():
    items = np.arange(10_010)
    providers = pl.DataFrame({"item": items, "provider": items, "team": np.where(items % 2, "a", "b")})
    scores = pl.DataFrame({"user": items // 10, "item": items, "score": 1 / (items + 1)})
    with pytest.raises(UnreachableError, match="would take every one of the 10,010 slots") as raised:
        provfair.rerank(scores, providers=providers, by="team", provider_floor="0.05x")
    assert "cannot hold" not in str(raised.value)
