"""AWRF, REO and EEL, against other implementations and brute force."""

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from provfair import InputError, metrics
from provfair.metrics import disparity


def test_awrf_matches_the_trec_track(vectors):
    for case in vectors("awrf"):
        given = case["input"]
        attention = 1 / np.log2(np.maximum(np.arange(len(given["rankings"][0])) + 1, 2))
        arguments = {"groups": given["groups"], "target": dict(enumerate(given["target"]))}
        values = metrics.per_user("awrf", given["rankings"], attention=attention, **arguments)
        assert values == pytest.approx(case["expected"], abs=1e-6)


@pytest.mark.parametrize("n_groups", [3, 40])
def test_awrf_with_few_or_many_groups_matches_scipy(monkeypatch, n_groups):
    monkeypatch.setattr(disparity, "_SLOTS_IN_CACHE", 20)
    random = np.random.default_rng(n_groups)
    counts = random.poisson(1.2 / n_groups, (200, n_groups))
    lists = np.array([random.choice(200, 3, False) for _ in range(100)])
    traffic = random.integers(1, 9, 100)
    lists[20:50], counts[-1] = -1, 0  # empty lists, which index an unlabelled item below
    parts = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    received = np.einsum("p,upg->ug", 1 / np.log2([2, 3, 4]), parts[lists])
    labelled = received.any(axis=1)
    expected = [1 - jensenshannon(row, parts.sum(axis=0)) ** 2 for row in received[labelled]]

    assert not labelled.all()
    assert metrics.awrf(lists, groups=counts, traffic=traffic) == pytest.approx(
        np.average(expected, weights=traffic[labelled])
    )


def test_reo_matches_elliot(vectors):
    for case in vectors("reo"):
        given = dict(case["input"])
        assert metrics.reo(given.pop("rankings"), **given) == pytest.approx(case["expected"], abs=1e-9)


def test_reo_leaves_out_test_items_that_were_trained_on():
    arguments = {"groups": ["a", "a", "b", "b"], "test": [{0, 1, 2, 3}], "train": [{1}]}
    assert metrics.reo([[0, 2]], **arguments) == pytest.approx(0.25 / 0.75)  # recalls of 1 and 1/2


def test_reo_needs_two_groups_with_test_items():
    with pytest.raises(InputError, match="fewer than two groups"):
        metrics.reo([[0]], groups=["a", "b"], test=[{0}])


def test_eel_matches_expeval(vectors):
    for case in vectors("eel"):
        given, attention = case["input"], f"geometric:{case['params']['patience']}"
        test = [set(given["relevant"])] * len(given["rankings"])
        value = metrics.eel(given["rankings"], test=test, groups=given["groups"], attention=attention)
        assert value == pytest.approx(case["expected"], abs=1e-9)


def test_eel_pools_users_and_stops_at_k_unless_attention_dies_out():
    # The first user's ideal list has item 0 (a), then one of a, b and b. The second's has both of b.
    arguments = {"groups": list("aabb"), "test": [{0}, {2, 3}, set()], "attention": [1, 0.5]}
    shown = (3 * np.array([1.5, 0]) + np.array([1, 0.5])) / 4
    ideal = (3 * np.array([1 + 0.5 / 3, 1 / 3]) + np.array([0, 1.5])) / 4
    value = metrics.eel([[0, 1], [0, 2], [2, 3]], traffic=[3, 1, 9], **arguments)
    assert value == pytest.approx(np.square(shown - ideal).sum())
    assert metrics.eel([[2, 3]], groups=list("aabb"), test=[{2, 3}]) == pytest.approx(0)
