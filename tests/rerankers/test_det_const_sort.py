from fractions import Fraction
from math import floor

import numpy as np
import pytest

from provfair.rerankers.det_const_sort import DetConstSort, main_groups
from tests.builders import groups_of, rows_of
from tests.rerankers.problems import one_hot, problem_of


def sort(labels, k, target):
    """The outcome for one user, whose scores fall with the item's number."""
    scores = -np.arange(len(labels))
    return DetConstSort().rerank(problem_of(scores, one_hot(labels, len(target)), k, target=target))


def test_outside_vectors(vectors):
    for case in vectors("detconstsort"):
        params, given = case["params"], case["input"]
        counts = one_hot(given["groups"], len(params["target"]))
        problem = problem_of(given["scores"], counts, params["k"], target=params["target"])
        assert rows_of(DetConstSort().rerank(problem).lists) == [case["expected"]["ranking"]], case["id"]


def test_no_item_slips_past_its_deadline():
    outcome = sort([0, 0, 0, 1, 1, 1], 4, [0.5, 0.5])
    assert rows_of(outcome.lists) == [[0, 3, 1, 4]]
    assert outcome.facts["criterion"] == {"name": "lists_meeting_floors", "before": 0, "after": 1}


def test_floors_are_exact():
    (row,) = rows_of(sort([0] * 100 + [1] * 100, 100, [0.71, 0.29]).lists)
    assert sum(item >= 100 for item in row) == 29


@pytest.mark.parametrize("shares", [("1/3", "1/3", "1/3"), ("0.7", "0.3"), ("0.55", "0.25", "0.15", "0.05")])
def test_every_prefix_meets_its_floors_and_groups_keep_their_order(shares):
    shares = [Fraction(share) for share in shares]
    labels = np.arange(80) % len(shares)
    scores = np.random.default_rng(0).normal(size=(50, 80))
    problem = problem_of(scores, one_hot(labels), 20, target=[float(share) for share in shares])

    def meets(row):
        return all(
            (labels[row[:t]] == g).sum() >= floor(t * p) for t in range(21) for g, p in enumerate(shares)
        )

    outcome = DetConstSort().rerank(problem)
    for row, user_scores in zip(rows_of(outcome.lists), scores, strict=True):
        assert meets(row)
        for group in range(len(shares)):
            listed = [item for item in row if labels[item] == group]
            assert (
                listed == [item for item in np.argsort(-user_scores) if labels[item] == group][: len(listed)]
            )
    assert outcome.facts["criterion"]["before"] == np.mean([meets(row) for row in rows_of(problem.plain)])


def test_unlabelled_items_keep_their_places():
    assert rows_of(sort([0, -1, 0, 0, -1, 1, 1, 1, -1], 6, [0.5, 0.5]).lists) == [[0, 1, 5, 2, 4, 6]]


def test_a_shared_item_goes_to_its_largest_group_and_on_a_tie_to_the_smaller():
    assert main_groups(groups_of([[1, 0], [1, 0], [2, 1], [1, 1], [0, 0]])).tolist() == [0, 0, 0, 1, -1]


def test_a_group_with_no_share_only_fills_up():
    assert rows_of(sort([1, 1, 0, 0], 3, [1, 0]).lists) == [[2, 3, 0]]


def test_reports_a_floor_that_the_candidates_cannot_meet():
    outcome = sort([0, 0, 0, 0, 0, 1], 4, [0.5, 0.5])
    assert rows_of(outcome.lists) == [[0, 5, 1, 2]]
    assert outcome.facts["criterion"]["after"] == 0
    assert "too few candidates" in outcome.notes[0]


def test_warns_of_a_group_too_small_for_a_place():
    outcome = sort([1] + [0] * 20, 10, [0.95, 0.05])
    assert rows_of(outcome.lists) == [list(range(1, 11))]
    assert "'b' can lose all exposure" in outcome.notes[0]
