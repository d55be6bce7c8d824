from math import log2

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import provfair
from tests.builders import interactions_of, ranked_from, run_of


def measure(n_items, lists, k, train=(), test=()):
    counts = np.eye(2)[np.arange(n_items) % 2]
    return provfair.evaluate(run_of(counts, ranked_from(lists), train, test), k=k).results[0]


def test_accuracy_by_hand():
    metrics = measure(6, [[0, 1, 2, 3]], k=3, test=[[1, 2, 3, 4]]).metrics
    assert metrics["ndcg"] == pytest.approx((1 / log2(3) + 1 / 2) / (1 + 1 / log2(3) + 1 / 2))
    assert metrics["map"] == pytest.approx((1 / 2 + 2 / 3) / 4)
    assert [metrics[name] for name in ("precision", "recall", "mrr", "hit_rate")] == [2 / 3, 0.5, 0.5, 1]


def test_accuracy_is_over_test_users_and_one_without_a_list_scores_zero():
    result = measure(3, [[0], [1], []], k=1, test=[[0], [], [2]])
    assert (result.metrics["ndcg"], result.users, result.test_users) == (0.5, 2, 2)
    assert "1 of 2 users with test items had no list, and scored 0." in result.notes


def test_accuracy_matches_trec_eval(vectors):
    for case in vectors("accuracy_metrics"):
        given, k, expected = case["input"], case["params"]["k"], case["expected"]
        metrics = measure(given["n_items"], given["rankings"], k, test=given["relevant"]).metrics
        assert {name: metrics[name] for name in expected["mean"]} == pytest.approx(expected["mean"], abs=1e-9)
        for user, (ranking, relevant) in enumerate(zip(given["rankings"], given["relevant"], strict=True)):
            alone = measure(given["n_items"], [ranking or []], k, test=[relevant]).metrics if ranking else {}
            for name, values in expected["per_user"].items():
                assert alone.get(name, 0) == pytest.approx(values[user], abs=1e-9)


def test_beyond_accuracy_matches_the_papers_notebook(vectors):
    for case in vectors("beyond_accuracy"):
        given, expected = case["input"], case["expected"]
        metrics = measure(given["n_items"], given["rankings"], case["params"]["k"], given["train"]).metrics
        ours = [metrics[name] for name in ("novelty", "diversity", "personalization", "serendipity")]
        theirs = [
            expected[name] for name in ("novelty", "diversity", "personalisation", "serendipity_vs_train")
        ]
        assert ours == pytest.approx(theirs, abs=1e-9)
        assert round(100 * metrics["coverage"], 2) == expected["coverage_percent_2dp"]


@pytest.mark.parametrize("n_items", [12, 400])
def test_cosine_metrics_match_a_dense_computation(n_items):
    random = np.random.default_rng(1)
    train, lists = (
        [random.choice(n_items, random.integers(7), False).tolist() for _ in range(60)] for _ in "tl"
    )
    cosines = cosine_similarity(interactions_of(train).matrix((60, n_items)).T.astype(float))

    metrics = measure(n_items, lists, 6, train).metrics

    within = [np.mean([cosines[i, j] for i in row for j in row if i != j]) for row in lists if len(row) > 1]
    across = [
        cosines[np.ix_(row, seen)].mean() for row, seen in zip(lists, train, strict=True) if row and seen
    ]
    assert metrics["diversity"] == pytest.approx(1 - np.mean(within))
    assert metrics["serendipity"] == pytest.approx(1 - np.mean(across))


def test_head_and_tail_counts_by_hand():
    result = measure(5, [[0, 1], [2, 3], [0, 4]], 2, train=[[3], [0], [0, 1]], test=[[0, 1], [2], [3]])
    names = ("head_slots", "tail_slots", "head_hits", "tail_hits", "head_tail_gap")
    assert [result.metrics[name] for name in names] == [2, 4, 1, 2, -2 / 3]
    assert "1 slot held an item from the user's training interactions." in result.notes
