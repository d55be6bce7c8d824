"""Each constraint holds on a stream, as recomputed from the served lists."""

from dataclasses import replace

import numpy as np
import pytest

from provfair.api.policy import policy_from
from provfair.data.attention import LOG
from provfair.data.target import Target
from tests.serving.policies import (
    APPEAL,
    ATTENTION,
    GENDER,
    IDS,
    N_ITEMS,
    N_PROVIDERS,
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
    solution_of,
    stream,
)

TARGET = shares().target.shares
IS_FEMALE, IS_LABELLED = GENDER[:, 0] > 0, GENDER.any(axis=1)


def gap(lists):
    return abs(shares_of(lists)[0] - TARGET[0])


def test_two_attributes_meet_their_targets_and_the_status_agrees():
    policy, scores = policy_of(shares(), shares("region")), stream(8_003)
    lists = serve(policy, scores)

    assert gap(plain_lists(scores)) > 0.1
    assert gap(lists) < 0.001
    assert shares_of(lists, REGION) == pytest.approx([1 / 3] * 3, abs=0.001)
    gender = policy.status()["constraints"][0]
    assert gender["groups"]["female"]["delivered"] == pytest.approx(shares_of(lists)[0])
    assert gender["delta_e"] == pytest.approx(gap(lists))


def test_it_loses_little_more_score_than_the_best_prices_in_hindsight():
    scores = stream(5_000)
    excess = IS_LABELLED * (GENDER[:, 0] / np.maximum(GENDER.sum(axis=1), 1) - TARGET[0])
    low, high = 0, 5
    for _ in range(14):
        best = plain_lists(scores + (price := (low + high) / 2) * excess)
        low, high = (price, high) if shares_of(best)[0] < TARGET[0] else (low, price)

    def score(lists):
        return (np.take_along_axis(scores, lists, 1) @ ATTENTION).sum()

    plain = score(plain_lists(scores))
    assert plain - score(serve(policy_of(shares()), scores)) < 1.1 * (plain - score(best))


@pytest.mark.parametrize(
    ("target", "below", "above", "expected"),
    [(0.3, 0.05, 0.05, 0.25), (0.02, 0.02, 0.02, 0.04), (0.2, [0, np.inf], np.inf, 0.2)],
)
def test_a_range_moves_a_group_only_to_its_nearer_end(target, below, above, expected):
    asked = Target("", np.array([target, 1 - target]), (0,))
    lists = serve(policy_of(shares("gender", asked, np.array(below), above)), stream(3_000))
    assert shares_of(lists)[0] == pytest.approx(expected, abs=0.002)


def test_bounds_that_already_hold_change_nothing():
    policy = policy_of(shares(below=0.25, above=0.5), limits=[("item_cap", "50%")], gini=0.9)
    scores = stream(500)
    assert (serve(policy, scores) == plain_lists(scores)).all(axis=1).mean() > 0.97


def test_credit_by_provider_is_what_is_steered():
    lists = serve(policy_of(shares(credit="provider")), stream(3_000) + 3 * (GENDER[:, 0] > 1))
    credits = np.einsum("lkg,k->lg", GENDER[lists], ATTENTION)
    assert (credits[:, 0] / credits.sum(axis=1)).mean() == pytest.approx(TARGET[0], abs=0.002)
    assert gap(lists) > 0.005


def test_floors_and_caps_hold_for_every_member():
    limits = [("provider_floor", "0.3x"), ("provider_floor", "female=0.6x"), ("provider_cap", "6.5%")]
    policy, scores = policy_of(limits=[*limits, ("item_cap", "4%")]), stream(4_000)
    floors = np.where(PROVIDER_GENDER == 0, 0.6, 0.3) / N_PROVIDERS
    before, after = exposure_of(plain_lists(scores)), exposure_of(serve(policy, scores))

    assert (before @ SPLIT < floors).any()
    assert (before @ SPLIT).max() > 0.065
    assert before.max() > 0.04
    assert (after @ SPLIT >= floors).all()
    assert 0.06 < (after @ SPLIT).max() <= 0.065
    assert 0.037 < after.max() <= 0.04
    status = policy.status()["constraints"]
    assert [(limit["met"], limit["members"]) for limit in status] == [(20, 20), (5, 5), (20, 20), (60, 60)]
    assert status[3]["worst"] == pytest.approx(after.max())


def test_a_cap_holds_for_an_unknown_item_too():
    policy = policy_of(limits=[("item_cap", "8%")])
    lists = np.array([policy.choose([*IDS, "viral"], [*row, 4]) for row in stream(1_500)])
    assert 0.07 < ((lists == N_ITEMS) @ ATTENTION).mean() / ATTENTION.sum() <= 0.08


def test_the_gini_index_ends_just_under_its_bound():
    policy, scores = policy_of(gini=0.2), stream(5_000)
    lists = serve(policy, scores)
    assert gini_of(plain_lists(scores)) > 0.3
    assert 0.195 < gini_of(lists) <= 0.2
    assert policy.status()["constraints"][0]["delivered"] == pytest.approx(gini_of(lists))


def test_no_share_is_won_by_listing_unlabelled_items():
    scores, asked = stream(3_000) - 2 * IS_FEMALE, Target("", np.array([0.5, 0.5]), (0,))
    lists = serve(policy_of(shares("gender", asked)), scores)[1_500:]
    before, after = (
        exposure_of(served)[~IS_LABELLED].sum() for served in (plain_lists(scores[1_500:]), lists)
    )
    assert after < before + 0.01
    assert shares_of(lists)[0] > 0.49


@pytest.mark.parametrize(
    ("cost", "factor"), [("score", 10), ("score", 1e-6), ("relative", 1e9), ("ndcg", 10)]
)
def test_prices_follow_a_jump_in_the_scale(cost, factor):
    scores = stream(3_500)
    scores[1_500:] *= factor
    lists = serve(policy_of(shares(), cost=cost), scores)
    assert gap(lists[2_500:]) < 0.015
    assert gap(lists) < 0.002


def test_one_wild_request_does_not_move_the_scale():
    policy, scores = policy_of(shares()), stream(300)
    scores[::60] *= 1e50
    serve(policy, scores)
    assert policy.status()["scale"] == pytest.approx(scores[1:60].std(axis=1).mean(), rel=0.15)


@pytest.mark.parametrize("row", [np.zeros(N_ITEMS), APPEAL, APPEAL.round()], ids=["equal", "same", "tied"])
def test_tied_scores_still_meet_the_target(row):
    assert gap(serve(policy_of(shares()), [row] * 4_000)) < 0.005


def test_weights_count_whatever_their_unit():
    scores, weights = stream(6_000), np.tile([1e4, 1e3], 3_000)
    scores[::2] -= IS_FEMALE
    policy = policy_of(shares())
    lists = np.array([policy.choose(IDS, row, weight=w) for row, w in zip(scores, weights, strict=True)])
    assert shares_of(lists, weights=weights)[0] == pytest.approx(TARGET[0], abs=0.003)
    assert gap(lists) > 0.03


def test_a_target_out_of_reach_is_reported_spares_the_others_and_is_recovered_from():
    policy, scores = policy_of(shares("region")), stream(5_500) + 0.7 * REGION[:, 1]
    scores[:3_000, REGION[:, 0] > 0] = -np.inf
    serve(policy, scores[:2_000])
    price = policy.status()["constraints"][0]["groups"]["east"]["price"]
    during = serve(policy, scores[2_000:3_000])

    (status,) = policy.status()["constraints"]
    assert policy.status()["out_of_reach"]
    assert status["out_of_reach"] == ["east"]
    assert status["groups"]["east"]["price"] == pytest.approx(price, rel=0.1)
    assert shares_of(during, REGION)[1:] == pytest.approx([0.5, 0.5], abs=0.02)
    after = serve(policy, scores[3_000:])
    assert not policy.status()["out_of_reach"]
    assert shares_of(after[1_500:], REGION) == pytest.approx([1 / 3] * 3, abs=0.02)


def test_a_provider_who_is_never_a_candidate_is_named():
    policy = policy_of(limits=[("provider_floor", "0.5x")])
    serve(policy, np.where(SPLIT[:, 3] > 0, -np.inf, stream(2_500)))
    (status,) = policy.status()["constraints"]
    assert (status["out_of_reach"], status["met"], status["worst"]) == (["p3"], 19, 0)


def test_frozen_prices_give_the_solutions_boosts_for_good():
    random, bounds = np.random.default_rng(2), shares()
    limits = [
        ("provider_floor", "0.1x"),
        ("provider_floor", "female=0.2x"),
        ("provider_cap", "9%"),
        ("item_cap", "4%"),
    ]
    solution = solution_of(bounds, limits=limits, gini=0.5)
    providers, gini, items = *random.normal(size=(2, N_PROVIDERS)), -random.random(N_ITEMS)
    groups = np.array([0.7, -0.1])
    prices = {
        "groups": (groups,),
        "labelled": (0.2,),
        "providers": providers,
        "items": items,
        "gini": gini,
        "provided": 0.3,
    }
    policy = policy_from(replace(solution, prices=replace(solution.prices, scale=0.4, **prices)), LOG)
    policy.adapt = False

    parts = GENDER / np.maximum(GENDER.sum(axis=1, keepdims=True), 1)
    boosts = IS_LABELLED * (0.2 + (parts - TARGET) @ groups) + SPLIT @ (providers + gini + 0.3) + items
    scores = stream(300)
    assert (serve(policy, scores) == plain_lists(scores + boosts)).all()
    assert policy.status()["requests"] == 300


def test_the_ndcg_cost_follows_scores_of_another_scale_from_the_first_request():
    def mean_rank(factor):
        scores = stream(1_500)
        lists = serve(policy_of(shares(), limits=[("provider_floor", "0.3x")], cost="ndcg"), scores * factor)
        return np.take_along_axis((-scores).argsort().argsort(), lists, 1)[1_000:].mean()

    assert mean_rank(100) < 1.3 * mean_rank(1)


def test_prices_move_again_after_a_huge_weight():
    policy = policy_of(shares())
    policy.rerank(IDS, APPEAL, weight=1e6)
    assert gap(serve(policy, stream(4_000))[3_000:]) < 0.03


def test_the_status_tells_a_gap_within_the_bounds_from_a_miss():
    policy = policy_of(shares(below=0.05, above=0.05))
    policy.adapt = False
    missed = gap(serve(policy, stream(100)))
    (status,) = policy.status()["constraints"]
    assert (status["delta_e"], status["miss"]) == pytest.approx((missed, missed - 0.05))


def test_a_target_of_zero_that_is_met_is_not_out_of_reach():
    policy, scores = policy_of(shares("gender", Target("", np.array([0.0, 1.0]), (0,)))), stream(700)
    lists = serve(policy, scores + 3 * IS_FEMALE)
    assert shares_of(lists[500:])[0] == 0
    assert not policy.status()["out_of_reach"]


def test_a_member_is_not_judged_before_its_limit_is_worth_a_slot():
    policy = policy_of(limits=[("provider_floor", "0.1x"), ("item_cap", "5%")])
    assert [(limit["met"], limit["too_early"]) for limit in policy.status()["constraints"]] == [
        (0, 20),
        (0, 60),
    ]
    serve(policy, stream(300))
    policy.add_item("new", ["newcomer"])
    policy.rerank(["new"], [1])
    cap = policy.status()["constraints"][1]
    assert (cap["too_early"], cap["members"]) == (1, 61)
    assert cap["worst"] < 0.06
