from math import log2

import numpy as np
import pytest

import provfair
from provfair.data.catalog import Providers
from provfair.evaluation.summary import summarize
from tests.builders import groups_of, ranked_from, run_of

# Item 0 is a's, 1 is b's, 2 has one provider of a and two of b, and 3 is unlabelled.
COUNTS = [[1, 0], [0, 1], [1, 2], [0, 0]]
LISTS = ranked_from([[1, 2], [3, 0]], [[3, 1], [2, 0]])
CATALOG_A = (1 + 1 / 3) / 3
FIRST = 1 / (1 + 1 / log2(3))
SECOND = 1 - FIRST


def measure(lists=LISTS, counts=COUNTS, **options):
    return provfair.evaluate(run_of(counts, lists), **{"k": 2} | options).results[0]


def test_shares_worked_by_hand_with_shared_and_unlabelled_items():
    result = measure()
    exposure = (SECOND / 3 + SECOND) / (1 + SECOND)
    visibility = (0.5 / 3 + 0.5) / 1.5
    relevance = 0.25 / 3  # the second user's unit goes to the unlabelled item

    assert {
        key: value for key, value in result.groups["a"].items() if "provider" not in key
    } == pytest.approx(
        {
            "catalog": CATALOG_A,
            "interactions": None,
            "target": CATALOG_A,
            "relevance": relevance,
            "visibility": visibility,
            "exposure": exposure,
            "coverage": 1,
        }
    )
    assert result.metrics["delta_e"] == pytest.approx(CATALOG_A - exposure)
    assert result.metrics["delta_v"] == pytest.approx(0)
    assert result.metrics["delta_r"] == pytest.approx(CATALOG_A - relevance)
    assert result.metrics["exposure_ratio"] == pytest.approx(exposure / CATALOG_A)
    assert result.metrics["unlabelled_exposure"] == pytest.approx(FIRST / 2)


def test_credit_by_provider_is_the_mean_of_each_users_printed_ratio():
    first_user = SECOND / (FIRST + 3 * SECOND)
    assert measure(credit="provider").groups["a"]["exposure"] == pytest.approx((first_user + 1) / 2)


def test_a_short_list_hands_out_less_than_a_full_one():
    result = measure(ranked_from([[0], [1, 2], []], [[5], [3, 1], []]))
    assert result.groups["a"]["exposure"] == pytest.approx((FIRST + SECOND / 3) / (FIRST + 1))
    assert result.groups["a"]["visibility"] == pytest.approx((1 + 1 / 3) / 3)
    assert result.groups["a"]["relevance"] == pytest.approx((1 + 2 * 0.25 / 3) / 3)
    assert (result.users, result.metrics["short_lists"]) == (2, 1)


@pytest.mark.parametrize(("n_negative", "relevance"), [(1, pytest.approx(5.5 / 10)), (3, None)])
def test_relevance_is_not_shared_out_when_over_a_tenth_of_the_scores_are_negative(n_negative, relevance):
    scores = [[1, -1]] * n_negative + [[1, 1]] * (10 - n_negative)
    result = measure(ranked_from([[0, 1]] * 10, scores))
    assert result.groups["a"]["relevance"] == relevance
    assert (result.metrics["delta_r"] is None) == ("15% of the listed" in result.missing.get("delta_r", ""))


def test_the_worst_group_counts_unless_one_is_named():
    lists = ranked_from([[0]] * 7 + [[1]] * 2 + [[2]])
    worst = measure(lists, np.eye(3), k=1).metrics
    assert (worst["delta_e"], worst["shortfall_e"]) == pytest.approx((0.7 - 1 / 3, 1 / 3 - 0.1))
    assert worst["exposure_ratio"] == pytest.approx(0.3)
    assert worst["coverage_minority"] is None

    assert measure(lists, np.eye(3), k=1, group="B ").metrics["delta_e"] == pytest.approx(1 / 3 - 0.2)
    assert measure(lists, np.eye(3), k=1, group="a").metrics["shortfall_e"] == 0


def test_groups_not_named_in_a_target_share_the_rest_in_catalog_proportion():
    counts = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]
    targets = [row["target"] for row in measure(counts=counts, target="a=10%").groups.values()]
    assert targets == pytest.approx([0.1, 0.3, 0.6])


def test_uniformly_random_lists_have_no_gap_even_with_shared_items():
    random = np.random.default_rng(0)
    counts = random.poisson([1.5, 0.3, 0.1], (200, 3))
    lists = ranked_from(np.argsort(random.random((20_000, 200)))[:, :10].tolist())
    assert measure(lists, counts, k=10).metrics["delta_e"] < 0.002


def test_what_lacks_its_input_is_null_with_a_reason():
    result = measure(ranked_from([[3], [3]]))
    for name in ("delta_e", "delta_r", "ndcg", "novelty", "provider_gini", "head_slots"):
        assert result.metrics[name] is None
        assert result.missing[name]
    assert "`test`" in result.missing["ndcg"]


def test_coverage_by_hand():
    metrics = measure(ranked_from([[2, 3]])).metrics
    assert (metrics["coverage"], metrics["coverage_minority"], metrics["coverage_majority"]) == (0.5, 0.5, 0)


def test_providers_split_their_items_exposure_evenly():
    behind = groups_of([[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 0, 1]]).counts
    providers = Providers(["p", "q", "r"], behind)
    before, after = (
        run_of(COUNTS, ranked_from(lists), providers=providers, labels=[0, 1, -1])
        for lists in ([[1], [1]], [[0], [2]])
    )

    evaluation = provfair.evaluate(before, after, k=1)

    changes = [(row.id, row.group, row.before, row.after) for row in summarize(evaluation).providers]
    assert changes == [("p", "a", 0, 0.75), ("r", None, 0, 0), ("q", "b", 1, 0.25)]
    mean_difference = (0.5 + 0.75 + 0.25) * 2 / 9
    assert evaluation.metrics["provider_gini"] == pytest.approx(mean_difference / (2 / 3))
