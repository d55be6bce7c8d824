"""Changes in scale, outages and heavy weights neither flood the lists nor stall the prices."""

import numpy as np
import pytest

from provfair.data.target import Target
from provfair.serving import lines
from tests.serving.policies import (
    APPEAL,
    ATTENTION,
    GENDER,
    IDS,
    N_ITEMS,
    PROVIDER_GENDER,
    REGION,
    SPLIT,
    exposure_of,
    gini_of,
    plain_lists,
    policy_of,
    serve,
    shares,
    shares_of,
    stream,
)

pytestmark = pytest.mark.slow

TARGET, IS_FEMALE = shares().target.shares[0], GENDER[:, 0] > 0
POLICIES = {
    "exact": lambda cost: policy_of(shares(), cost=cost),
    "at least": lambda cost: policy_of(shares(below=np.array([0, np.inf]), above=np.inf), cost=cost),
    "tolerance": lambda cost: policy_of(shares(below=0.01, above=0.01), cost=cost),
    "floors": lambda cost: policy_of(shares(), limits=[("provider_floor", "0.6x")], cost=cost),
}


def warm(kind="exact", cost="relative"):
    serve(policy := POLICIES[kind](cost), stream(2_500, seed=7))
    return policy


def windows(lists, target=TARGET):
    """The group's share over its target, in windows of 200 requests."""
    return (
        np.array([shares_of(lists[start : start + 200])[0] for start in range(0, len(lists) - 199, 50)])
        / target
    )


def is_steady(lists):
    return 0.8 < windows(lists).min() <= windows(lists).max() < 1.25


def loss(scores, lists):
    return float(
        (
            (np.take_along_axis(scores, plain_lists(scores), 1) - np.take_along_axis(scores, lists, 1))
            @ ATTENTION
        ).mean()
    )


@pytest.mark.parametrize(
    ("cost", "factor"), [("relative", 0.01), ("score", 0.01), ("score", 100), ("ndcg", 100)]
)
def test_a_new_scale_is_followed_at_once(cost, factor):
    assert is_steady(serve(warm(cost=cost), stream(600) * factor))


def test_under_the_relative_cost_no_scale_or_offset_changes_a_list():
    scores, factors = stream(300), 2.0 ** np.random.default_rng(0).integers(-20, 20, (300, 1))
    assert (serve(warm(), (scores + 8) * factors) == serve(warm(), scores)).all()


@pytest.mark.parametrize("kind", POLICIES)
def test_an_absent_group_is_reported_and_not_repaid(kind):
    policy, scores = warm(kind), stream(1_200)
    serve(policy, np.where(IS_FEMALE, -np.inf, stream(2_500, seed=2)))
    status = policy.status()
    assert status["constraints"][0]["out_of_reach"] == ["female"]
    assert status["constraints"][0]["groups"]["female"]["unavailable"] == pytest.approx(TARGET / 2, abs=0.015)
    assert any("is not repaid" in note for note in lines.notes(status))

    after = serve(policy, scores)
    assert is_steady(after)
    assert loss(scores, after) < 1.2 * loss(scores, serve(warm(kind), scores))
    assert not policy.status()["out_of_reach"]


def test_a_group_that_was_scarce_does_not_flood_the_lists_when_it_is_back():
    policy, gone = warm(), np.flatnonzero(IS_FEMALE)[1:]
    serve(policy, np.where(np.isin(np.arange(N_ITEMS), gone), -np.inf, stream(2_000, seed=2)))
    after = windows(serve(policy, stream(800)))
    assert after[0] < 1.5
    assert 0.75 < after[1:].min() <= after[1:].max() < 1.25


def test_a_rare_group_is_owed_what_requests_without_it_could_not_give():
    policy, scores = policy_of(shares("gender", Target("", np.array([0.03, 0.97]), (0,)))), stream(8_000)
    scores[np.random.default_rng(0).random(8_000)[:, None] < 0.9 * IS_FEMALE] = -np.inf
    assert shares_of(serve(policy, scores))[0] == pytest.approx(0.03, rel=0.06)


@pytest.mark.parametrize(
    "limits", [{"limits": [("provider_floor", "0.7x")]}, {"gini": 0.12}], ids=["floors", "gini"]
)
def test_providers_who_were_absent_come_back_at_their_usual_exposure(limits):
    policy, theirs = policy_of(**limits, cost="relative"), (PROVIDER_GENDER == 0).astype(float)
    usual = exposure_of(serve(policy, stream(4_000, seed=7))[2_000:]) @ SPLIT @ theirs
    for _ in range(2):
        serve(policy, np.where(IS_FEMALE, -np.inf, stream(1_500, seed=2)))
        after = serve(policy, stream(400))
        for start in (0, 200):
            assert 0.8 < exposure_of(after[start : start + 200]) @ SPLIT @ theirs / usual < 1.35


def test_caps_that_an_outage_made_impossible_settle_soon_after_it():
    policy, is_away = policy_of(limits=[("item_cap", "1.5x")], cost="relative"), np.arange(N_ITEMS) % 2 == 0
    usual = exposure_of(serve(policy, stream(3_000, seed=7))[1_500:]) @ is_away
    serve(policy, np.where(is_away, -np.inf, stream(2_000, seed=2)))
    assert exposure_of(serve(policy, stream(600))[400:]) @ is_away < 1.25 * usual


def test_floors_on_all_groups_recover_from_pins_that_starved_them():
    asked = Target("", np.array([0.35, 0.3, 0.35]), (0, 1, 2))
    policy = policy_of(shares("region", asked, np.array([0, 0, 0.03]), np.inf), cost="relative")
    for row in stream(1_000):
        policy.rerank(IDS, row, pins={"i2": 1, "i5": 2, "i8": 3})
    assert shares_of(serve(policy, stream(800))[200:], REGION) == pytest.approx([0.36, 0.31, 0.33], abs=0.04)


def weighted(policy, scores, weights):
    return np.array(
        [policy.choose(IDS, row, weight=weight) for row, weight in zip(scores, weights, strict=True)]
    )


@pytest.mark.parametrize(("heavy_at", "weight"), [(0, 1e6), (999, 1e6), (999, 1e3)])
def test_one_huge_weight_counts_in_the_status_and_stalls_nothing(heavy_at, weight):
    policy, weights = policy_of(shares(), cost="relative"), np.where(np.arange(1_000) == heavy_at, weight, 1)
    lists = weighted(policy, stream(1_000), weights)
    delivered = policy.status()["constraints"][0]["groups"]["female"]["delivered"]
    assert delivered == pytest.approx(shares_of(lists, weights=weights)[0])
    after = serve(policy, stream(3_500, seed=2) - IS_FEMALE)[300:]
    assert is_steady(after)
    assert shares_of(after[1_500:])[0] == pytest.approx(TARGET, abs=0.015)


def test_zipf_weights_stall_nothing():
    policy, weights = warm(), np.random.default_rng(0).zipf(1.5, 3_000).astype(float)
    lists = weighted(policy, stream(3_000) - np.outer(np.arange(3_000) >= 1_500, IS_FEMALE), weights)
    assert shares_of(lists[1_900:2_500])[0] == pytest.approx(TARGET, rel=0.12)


def test_heavy_lists_that_keep_coming_count_in_full():
    policy, scores = warm(), stream(12_000)
    weights = np.where(np.arange(len(scores)) % 20 == 0, 200.0, 1)
    lists = weighted(policy, scores - np.outer(weights > 1, 0.7 * IS_FEMALE), weights)
    assert shares_of(lists[6_000:], weights=weights[6_000:])[0] == pytest.approx(TARGET, abs=0.02)
    assert shares_of(lists[6_000:])[0] > TARGET + 0.08


def test_the_gini_bound_holds_in_each_window_while_the_providers_change():
    policy, random = policy_of(gini=0.2, cost="relative"), np.random.default_rng(0)
    serve(policy, stream(1_000))
    for seed in range(2):
        scores = stream(10_000, seed) - APPEAL + SPLIT @ random.normal(0, 0.6, SPLIT.shape[1])
        assert gini_of(serve(policy, scores)) < 0.21 < gini_of(plain_lists(scores))
