import math

import numpy as np
import pytest

from provfair.core.errors import OptionError
from provfair.rerankers.far import Far, Pfar
from tests.builders import rows_of
from tests.rerankers.problems import notes_of, one_hot, problem_of

FALLING = [1.0, 0.9, 0.8, 0.7, 0.0]


def test_outside_vectors(vectors):
    for case in vectors("far"):
        params, given = case["params"], case["input"]
        history = [
            given["groups"].index(group)
            for group, times in enumerate(given.get("history_counts", []))
            for _ in range(times)
        ]
        problem = problem_of(given["scores"], one_hot(given["groups"]), params["k"], train=[history])
        weights = dict(zip("ab", params["group_weights"], strict=True))
        method = {"far": Far, "pfar": Pfar}[params["method"]](params["lambda"], weights, "none")
        assert rows_of(method.rerank(problem).lists) == [case["expected"]["ranking"]], case["id"]
        tolerance = method.tolerance(problem, problem.groups.counts)
        assert tolerance == pytest.approx([case["expected"]["tolerance"]], abs=1e-9)


@pytest.mark.parametrize(("weight", "expected"), [(0.1, [0, 1, 2]), (0.25, [0, 1, 3]), (0.5, [0, 3, 1])])
def test_the_bonus_must_make_up_the_gap(weight, expected):
    # Item 3 gains λ/2, and trails item 2 by (1 − λ)·0.1 and item 1 by (1 − λ)·0.2.
    problem = problem_of(FALLING, one_hot([0, 0, 0, 1, 1]), 3)
    assert rows_of(Far(weight).rerank(problem).lists) == [expected]


def greedy(scores, counts, k, weight, tolerance):
    scaled = (scores - scores.min()) / np.ptp(scores)
    picked, covered = [], np.zeros(counts.shape[1], bool)
    for _ in range(k):
        values = (1 - weight) * scaled + weight * tolerance * ((counts > 0) & ~covered).mean(axis=1)
        picked.append(max(set(range(len(scores))) - set(picked), key=values.__getitem__))
        covered |= counts[picked[-1]] > 0
    return picked


@pytest.mark.parametrize("method", [Far, Pfar])
def test_matches_the_formula_with_shared_and_unlabelled_items(method):
    random = np.random.default_rng(0)
    scores, counts = random.normal(size=(40, 25)) * 300, random.binomial(2, 0.15, (25, 4))
    train = [random.choice(25, random.integers(6), replace=False) for _ in scores]
    lists = method(0.8).rerank(problem_of(scores, counts, 6, train=train)).lists
    for row, user_scores, history in zip(rows_of(lists), scores, train, strict=True):
        seen = (counts[history] > 0).sum(axis=0)
        entropy = -sum(n / seen.sum() * math.log(n / seen.sum()) for n in seen if n)
        assert row == greedy(user_scores, counts, 6, 0.8, entropy if method is Pfar else 1)


def test_a_large_bonus_puts_every_group_first_and_the_rest_in_score_order():
    outcome = Far(0.9).rerank(problem_of([6, 5, 4, 3, 2, 1], one_hot([0, 0, 0, 1, 1, 2]), 5))
    assert rows_of(outcome.lists) == [[0, 3, 5, 1, 2]]
    assert outcome.facts["criterion"] == {"name": "lists_covering_all_groups", "before": 0, "after": 1}
    assert outcome.facts["groups_per_list"] == {"before": 2, "after": 3}
    assert not outcome.notes


@pytest.mark.parametrize(
    ("method", "train", "reason"),
    [
        (Far(0), [], "--lambda 0"),
        (Far(0.01), [], "Raise it"),
        (Pfar(), [], "Give --train"),
        (Pfar(), [[0, 1]], "no user's history has two groups"),
    ],
)
def test_says_why_nothing_changed(method, train, reason):
    outcome = method.rerank(problem_of(FALLING, one_hot([0, 0, 0, 1, 1]), 3, train=train))
    assert rows_of(outcome.lists) == [[0, 1, 2]]
    assert reason in notes_of(outcome)[0]


def test_bad_weights_are_refused_under_their_own_name():
    with pytest.raises(OptionError, match="--weights names 'z'"):
        Far(weights="z=0.5").rerank(problem_of(FALLING, one_hot([0, 0, 0, 1, 1]), 3))


def test_weights_by_interactions_are_refused_under_their_own_name_without_any():
    with pytest.raises(OptionError, match=r"--weights interactions needs .* --train"):
        Far(weights="interactions").rerank(problem_of(FALLING, one_hot([0, 0, 0, 1, 1]), 3))
