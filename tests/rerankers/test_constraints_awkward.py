"""`balance` on awkward inputs: masked scores, uneven traffic, large providers and long lists."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import provfair
from provfair import OptionError, UnreachableError
from provfair.rerankers.balance import Balance
from tests.builders import rows_of
from tests.rerankers.problems import one_hot, with_factors

IS_RARE = (np.arange(20) % 4 == 0).astype(int)
SCORES = np.random.default_rng(0).normal(size=(500, 20)) - IS_RARE
FLOORS = {"providers": np.arange(20) // 2, "provider_floor": "0.8x"}


def mean_score(scores, **options):
    lists = provfair.balance(scores, IS_RARE, attention="1,0.5,0.2", **options).lists
    return (np.take_along_axis(SCORES, lists, 1) @ [1, 0.5, 0.2]).mean()


@pytest.mark.parametrize("options", [{}, FLOORS])
@pytest.mark.parametrize("mask", [-1e9, -3.4e38])
def test_a_huge_negative_score_is_as_good_as_leaving_the_item_out(mask, options):
    is_masked = np.random.default_rng(1).random(SCORES.shape) < 0.1
    masked, dropped = (
        mean_score(np.where(is_masked, masked_score, SCORES), **options) for masked_score in (mask, -np.inf)
    )
    assert masked == pytest.approx(dropped, abs=0.003)


def test_the_unit_of_the_scores_does_not_matter():
    assert mean_score(SCORES * 1e300, **FLOORS) == pytest.approx(mean_score(SCORES, **FLOORS), abs=0.003)


def test_tied_users_do_not_jump_past_a_floor_together():
    scores = np.tile([2, 1], (100, 1))
    lists = provfair.balance(scores, ["a", "b"], k=1, target={"b": 0.2}, at_least=True).lists
    assert lists.sum() == 20


def test_one_huge_user_does_not_excuse_a_wide_miss():
    traffic = np.append(1000, np.ones(499))  # the rare items get under a third of the exposure, or over two
    with pytest.raises(UnreachableError, match=r"No solution was found.*One user's list has 67%"):
        provfair.balance(SCORES, IS_RARE, k=1, target="equal", traffic=traffic)


def test_a_gini_is_reached_beside_a_huge_user_with_a_bound_that_makes_sense():
    problem = model(SCORES, np.eye(10)[np.arange(20) // 2], best=20, traffic=np.append(400, np.ones(499)))
    facts = Balance(max_gini=0.2).rerank(problem).facts
    assert 0 <= facts["least_given_up"] <= facts["given_up"]


def model(scores, providers, best, traffic=None, k=3):
    """A model with these scores, of which the run keeps only the `best`, and no target."""
    groups, train = one_hot(np.arange(scores.shape[1]) % 2), [[]] * len(scores)
    problem = with_factors(scores, groups, k, train=train, best=best, providers=providers)
    run, target = replace(problem.run, traffic=traffic), replace(problem.target, is_free=True)
    return replace(problem, run=run, target=target)


def test_lists_are_filled_from_the_factors_when_one_provider_has_all_the_candidates():
    problem = model(np.array([[9, 8, 7, 6, 1, 3, 2.5, 2]]), np.eye(4)[[0, 0, 0, 0, 1, 2, 2, 3]], best=4)
    outcome = Balance(max_per_provider=1).rerank(problem)
    assert rows_of(outcome.lists) == [[0, 5, 7]]
    assert not outcome.notes


def test_a_list_that_must_be_short_is_compared_with_as_many_of_the_best():
    problem = model(np.array([[9, 8, 7, 2]]), np.eye(2)[[0, 0, 0, 1]], best=4)
    second = 1 / np.log2(3)
    facts = Balance(max_per_provider=1).rerank(problem).facts
    assert facts["given_up"] == pytest.approx((8 - 2) * second / (1 + second))


def test_further_candidates_go_to_users_who_have_requests():
    scores = np.tile([9.0, 8, 7, 0], (200, 1))
    scores[:190, 3] = 6  # those who would mind least see no list
    problem = model(scores, np.eye(4), best=3, traffic=np.arange(200) // 190 * 1.0)
    assert Balance(provider_floor=["0.4x"]).rerank(problem).facts["status"] == "met"


def test_a_heavy_user_does_not_fill_a_floor_that_a_light_one_can():
    scores = np.tile([1.0, 0], (51, 1))
    scores[0, 1] = 0.9
    options = {"providers": [0, 1], "provider_floor": "0.01", "traffic": np.append(50, np.ones(50))}
    lists = provfair.balance(scores, [0, 1], k=1, target="none", **options).lists
    assert (lists[0, 0], lists.sum()) == (0, 1)


@pytest.mark.parametrize("kind", ["item_cap", "provider_cap"])
def test_caps_that_leave_exposure_over_are_refused_at_once(kind):
    with pytest.raises(UnreachableError, match=r"would allow only 50\.0% of all exposure"):
        provfair.balance(SCORES, IS_RARE, providers=np.arange(20), **{kind: "0.5x"})


def test_lists_that_end_before_any_attention_are_refused():
    with pytest.raises(OptionError, match="gives nothing"):
        provfair.balance([[2, 1]], [0, 1], providers=[0, 0], attention="0,1", max_per_provider=1)


def test_the_list_rules_hold_in_very_long_lists():
    scores, groups = np.random.default_rng(0).normal(size=(5, 1800)), np.arange(1800) % 2
    rules = {"providers": np.arange(1800) // 3, "max_per_provider": 2, "max_changes": 300}
    lists = provfair.balance(scores - 0.2 * groups, groups, k=1000, **rules).lists
    for row, top in zip(lists, np.argsort(0.2 * groups - scores)[:, :1000], strict=True):
        assert len(set(row) - {-1}) == 1000
        assert np.bincount(row // 3).max() == 2
        assert len(set(row) - set(top)) <= 300


def test_prices_settle_with_tiny_groups_and_unlabelled_items(data):
    folder = data / "bookcrossing-authors"
    run = provfair.prepare(
        folder / "ratings.csv", providers=folder / "books.csv", by="gender", column="provider=author"
    )
    facts = provfair.rerank(provfair.train(run, backbone="svd"), provider_floor="0.2x").stages[-1].facts
    assert facts["given_up"] < 1.1 * facts["least_given_up"]


def test_a_floor_far_below_one_slot_is_met_when_most_slots_are_needed():
    """The items that nobody wants all cost least with the same few users, who cannot take them all."""
    run = provfair.train(provfair.synth(users=200, items=1200, interactions=8000))
    one_each = pl.DataFrame({"item": run.catalog.items}).with_columns(provider="item")
    lists = provfair.export(provfair.rerank(run, providers=one_each, provider_floor="0.05x"))
    assert lists["item"].n_unique() == 1200
