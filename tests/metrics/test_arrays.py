import pickle
from dataclasses import replace
from math import log2

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import provfair
from provfair import ProvfairError, metrics
from provfair.data.catalog import Providers
from tests.builders import ranked_from, run_of

LISTS = np.array([[0, 1, 2], [3, 0, -1]])
LABELS = ["b", "b", "a", None]
RELEVANT = np.array([[0, 1, 0, 0], [0, 0, 1, 1]], bool)


def padded(rows, width):
    return np.array([[*row, *[-1] * (width - len(row))] for row in rows])


def test_each_users_accuracy_matches_trec_eval(vectors):
    for case in vectors("accuracy_metrics"):
        given, k = case["input"], case["params"]["k"]
        lists = padded(given["rankings"], max(map(len, given["rankings"])))
        for name, expected in case["expected"]["per_user"].items():
            ours = metrics.per_user(name, lists, k=k, test=given["relevant"])
            assert ours == pytest.approx(expected, abs=1e-9)


def test_every_metric_is_what_evaluate_gives():
    random = np.random.default_rng(0)
    lists, train, test = (
        [random.choice(30, random.integers(6), False).tolist() for _ in range(80)] for _ in range(3)
    )
    counts, owners, scores = random.poisson(0.7, (30, 3)), np.arange(30) % 7, random.random((80, 5))
    providers = Providers(list("pqrstuv"), scipy.sparse.csr_array(np.eye(7)[owners]))
    ranked = ranked_from(
        lists, [row_scores[: len(row)] for row_scores, row in zip(scores, lists, strict=True)]
    )
    run = run_of(counts, ranked, train, test, providers)
    before = run_of(counts, ranked_from(test), train, test, providers)
    options = {"k": 4, "attention": "geometric:0.7"}
    traffic = random.integers(5, size=80)
    before, run = (replace(source, traffic=traffic.astype(float)) for source in (before, run))
    expected = provfair.evaluate(run, baseline=before, target={"b": 0.2}, group="b", **options).metrics

    arguments = {"test": test, "train": train, "groups": counts, "scores": scores, "providers": owners}
    arguments |= {"target": {1: 0.2}, "group": 1, "baseline": padded(test, 5), "traffic": traffic, **options}

    for of_logs in ("slices_on_target", "slice_delta_e", "clicks_per_list", "revenue_per_list"):
        assert expected.pop(of_logs) is None
    assert metrics.measure(padded(lists, 5), **arguments) == pytest.approx(expected)
    for name, value in expected.items():
        assert getattr(metrics, name)(padded(lists, 5), **arguments) == pytest.approx(value)


@pytest.mark.parametrize(
    "test",
    [
        [{1}, {2, 3}],
        [[1, 1], np.array([3, 2])],
        np.array([[1, -1], [2, 3]]),
        pd.Series([[1], [2, 3]]),
        RELEVANT,
        scipy.sparse.csr_matrix(RELEVANT),
        scipy.sparse.coo_array(RELEVANT * 4.5),
    ],
)
def test_every_form_of_test_items(test):
    assert metrics.per_user("recall", LISTS, test=test).tolist() == [1, 0.5]


@pytest.mark.parametrize(
    ("groups", "label"),
    [
        (LABELS, "a"),
        (["b", "b", "a", -1], "a"),
        (pd.Series(LABELS), "a"),
        (np.array([7, 7, 10, -1]), 10),
        ([[0, 1], [0, 2], [0.5, 0], [0, 0]], 0),
    ],
)
def test_every_form_of_groups(groups, label):
    share = 0.5 / (1.5 + 2 / log2(3))
    assert metrics.group_exposure(LISTS, groups)[label] == pytest.approx(share)
    assert metrics.delta_e(LISTS, groups=groups) == pytest.approx(1 / 3 - share)


def test_an_item_after_padding_keeps_its_position():
    assert metrics.mrr([[-1, -1, 5]], test=[{5}]) == 1 / 3


def test_without_names_it_measures_what_the_arguments_allow():
    assert set(metrics.measure(LISTS)) == {"unlabelled_exposure", "short_lists", "personalization"}
    assert metrics.measure(LISTS, n_items=8)["coverage"] == 0.5


@pytest.mark.parametrize(
    ("lists", "arguments", "message"),
    [
        ([0, 1], {}, r"users × positions, and its shape is \(2,\)"),
        ([[0, 1], [2]], {}, "differ in length"),
        ([[0.5, 1]], {}, "must be integers"),
        ([[0, -2]], {}, "must be integers"),
        ([[-1]], {}, "nothing but padding"),
        ([[0, 1], [2, 2]], {}, "Row 1 of `lists` has item 2 twice"),
        (LISTS, {"k": 0}, "whole number from 1"),
        (LISTS, {"test": [{1}]}, "`test` has 1 rows, and `lists` has 2"),
        (LISTS, {"test": [1, 2]}, "a row of items for each user"),
        (LISTS, {"test": {0: {1}, 1: {2}}}, "a row of items for each user"),
        (LISTS, {"test": RELEVANT * 1}, "boolean"),
        (LISTS, {"train": [{"a"}, {"b"}]}, "`train` must be integers"),
        (LISTS, {"groups": LABELS[:3]}, "item 3, but the catalog has 3 items"),
        (LISTS, {"groups": LABELS, "n_items": 9}, "disagree"),
        (LISTS, {"n_items": 4.5}, "n_items"),
        (LISTS, {"groups": ["a"] * 4}, "from 2 to"),
        (LISTS, {"groups": [None] * 4}, "No item has a label"),
        (LISTS, {"groups": ["a", "A", "b", "b"]}, "differ only"),
        (LISTS, {"groups": [[1], [0, 1], [1], [0]]}, "a label for each item"),
        (LISTS, {"groups": -np.ones((4, 2))}, "not negative"),
        (LISTS, {"groups": np.ones((4, 2, 1))}, "items × groups"),
        (LISTS, {"groups": LABELS, "target": {"c": 0.1}}, "not a group"),
        (LISTS, {"scores": np.ones((2, 2))}, r"shape \(2, 2\)"),
        (LISTS, {"scores": np.full((2, 3), np.nan)}, "finite"),
        (LISTS, {"metrics": ["ndgc"]}, "not a metric"),
        (LISTS, {"metrics": ["ndcg"]}, "no test interactions"),
        (LISTS, {"metrics": ["delta_e"]}, "give `groups`"),
        (LISTS, {"metrics": ["coverage"]}, "n_items"),
        ([[0]], {"metrics": ["personalization"]}, "only one list"),
    ],
)
def test_a_bad_argument_is_named(lists, arguments, message):
    with pytest.raises(ProvfairError, match=message):
        metrics.measure(lists, **arguments)


def test_only_a_mean_has_a_value_for_each_user():
    with pytest.raises(ProvfairError, match="not a mean over users"):
        metrics.per_user("delta_e", LISTS, groups=LABELS)


TWO_LISTS = [[0, 1, 2], [3, 0, -1]]


@pytest.mark.parametrize(
    "test",
    [
        [[0, 0, 1, 0], [0, 0, 1, 0]],
        np.array([[0, 5, 0, 0], [0, 0, 3, 4]]),
        pl.DataFrame([[1, 2], [3, 2]], orient="row"),
    ],
)
def test_a_matrix_or_a_frame_never_passes_for_rows_of_items(test):
    with pytest.raises(provfair.InputError, match=r"boolean or sparse|data frame"):
        metrics.recall(TWO_LISTS, test=test)


def test_masked_cells_are_padding():
    assert (
        metrics.recall(np.ma.masked_equal(TWO_LISTS, 3), test=np.ma.masked_equal([[1, 3], [3, 2]], 3)) == 0.5
    )
    scores = np.ma.masked_equal([[9.0, 1, 2, 0], [9, 4, 1, 2]], 9)
    assert provfair.balance(scores, list("abab"), k=1).lists.tolist() == [[2], [1]]


def test_labels_that_became_floats_and_a_target_of_the_wrong_type():
    groups = np.array([0.0, 1, np.nan, 1])
    assert metrics.delta_e([[0], [1]], groups=groups, target={1: 0.2}) == pytest.approx(0.3)
    with pytest.raises(provfair.OptionError, match="takes catalog"):
        metrics.delta_e([[0], [1]], groups=groups, target=[0.5, 0.5])


def test_a_metric_can_go_to_another_process():
    assert pickle.loads(pickle.dumps(metrics.recall))(TWO_LISTS, test=[[1, 2], [3, 2]]) == 0.75
