import numpy as np
import pytest

from provfair.rerankers.fair_rec import FairRec, round_robin
from provfair.rerankers.shared import Owners
from tests.builders import ranked_from, rows_of
from tests.rerankers.problems import notes_of, one_hot, problem_of, unseen, with_factors, without_factors


def two_groups(n_items):
    return one_hot(np.arange(n_items) % 2)


def test_outside_vectors(vectors):
    for case in vectors("fairrec"):
        scores, expected = np.array(case["input"]["scores"]), case["expected"]
        problem = problem_of(scores, two_groups(scores.shape[1]), case["params"]["k"])
        outcome = FairRec(case["params"]["alpha"]).rerank(problem)
        assert outcome.facts["floor"] == expected["copies"]
        assert rows_of(outcome.lists) == expected["rankings"], case["id"]
        taken = rows_of(round_robin(problem, Owners.of(problem), expected["copies"]))
        assert taken == [picks[: len(row)] for row, picks in zip(taken, expected["pick_order"], strict=True)]


@pytest.mark.parametrize("seed", range(20))
def test_the_published_bounds_hold_on_negative_scores(seed):
    random = np.random.default_rng(seed)
    n_users, n_items, k = random.integers(8, 30), random.integers(7, 16), int(random.integers(2, 7))
    scores = -random.random((n_users, n_items)) - np.arange(n_items)
    outcome = FairRec(1).rerank(problem_of(scores, two_groups(n_items), k))
    floor, counts = n_users * k // n_items, np.bincount(outcome.lists.items, minlength=n_items)
    assert all(len(set(row)) == k for row in rows_of(outcome.lists))
    assert counts.min() >= 1
    assert (counts < floor).sum() <= k - 1
    assert outcome.facts["criterion"]["after"] == (counts >= floor).mean() >= 1 - floor / (n_users + 1)


def test_the_floor_is_exact():
    assert FairRec(0.29).rerank(problem_of(np.tile([2, 1], (200, 1)), two_groups(2), 1)).facts["floor"] == 29


def test_providers_share_copies_among_their_items_and_a_shared_item_serves_all_of_its_own():
    providers = [[0, 0, 0], [1, 0, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1]]
    problem = problem_of(np.tile([5, 4, 3, 2, 1], (3, 1)), two_groups(5), 1, providers=providers)
    outcome = FairRec(1).rerank(problem)
    assert rows_of(outcome.lists) == [[1], [3], [0]]
    assert outcome.facts["criterion"] == {"name": "providers_at_floor", "before": 0, "after": 1}


def test_a_user_with_nothing_to_take_is_skipped():
    candidates = ranked_from([[0], [0], [0, 1]], [[1], [1], [2, 1]])
    assert rows_of(FairRec(1).rerank(problem_of(candidates, two_groups(2), 1)).lists) == [[0], [0], [1]]


@pytest.fixture
def trained():
    random = np.random.default_rng(0)
    scores = (random.normal(size=(60, 40)) - np.arange(40) / 2).astype(np.float32)
    train = [random.choice(40, 5, replace=False).tolist() for _ in scores]
    providers = np.maximum(one_hot(np.arange(40) // 2), one_hot([19] + [-1] * 38 + [3], 20))
    return scores, train, providers


def test_factors_give_what_every_unseen_item_as_a_candidate_would(trained):
    scores, train, providers = trained
    few = FairRec().rerank(with_factors(scores, two_groups(40), 4, train=train, best=6, providers=providers))
    everything = problem_of(unseen(scores, train), two_groups(40), 4, train=train, providers=providers)
    expected = FairRec().rerank(everything).lists
    assert rows_of(few.lists) == rows_of(expected)
    assert few.lists.scores.tolist() == expected.scores.tolist()
    assert few.facts["criterion"]["after"] >= 0.95


def test_says_when_a_model_without_factors_starves_the_floors(trained):
    scores, train, providers = trained
    problem = with_factors(scores, two_groups(40), 4, train=train, best=6, providers=providers)
    (note,) = notes_of(FairRec().rerank(without_factors(problem)))
    assert "fewer candidates than the floor. --backbone neumf leaves no factors" in note


@pytest.mark.parametrize(("n_users", "remedy"), [(2, "Raise -k"), (4, "Raise it to 0.75")])
def test_says_why_a_floor_of_zero_changes_nothing(n_users, remedy):
    outcome = FairRec().rerank(problem_of(np.tile([3, 2, 1], (n_users, 1)), two_groups(3), 1))
    assert rows_of(outcome.lists) == [[0]] * n_users
    assert remedy in notes_of(outcome)[0]
