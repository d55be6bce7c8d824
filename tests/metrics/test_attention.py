"""Attention, traffic and exclusions, as `evaluate` measures them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError, metrics
from provfair.data.attention import Attention
from provfair.data.run import Stage
from provfair.metrics import totals
from tests.builders import ranked_from, rows_of, run_of

RUN = run_of(np.eye(2)[[0, 1, 1]], ranked_from([[0, 1, 2], [1, 0]]), test=[[1], [0]])


@pytest.mark.parametrize(
    ("attention", "k", "share"),
    [("uniform", 10, 2 / 5), ("geometric:0.5", 10, 1.5 / 3.25), ("1,3", 2, 4 / 8), ([0, 1, 2], 3, 1 / 4)],
)
def test_attention_sets_exposure_and_leaves_ndcg_alone(attention, k, share):
    evaluation = provfair.evaluate(RUN, attention=attention)
    assert evaluation.k == k
    assert evaluation.results[0].groups["a"]["exposure"] == pytest.approx(share)
    assert evaluation.metrics["ndcg"] == pytest.approx(1 / np.log2(3))
    assert metrics.group_exposure([[0, 1, 2], [1, 0, -1]], list("abb"), attention=attention)[
        "a"
    ] == pytest.approx(share)
    assert Attention.of(evaluation.attention) == Attention.of(attention)


@pytest.mark.parametrize(
    "text",
    ["", "linear", "geometric", "geometric:1.5", "geometric:nan", "0.85", "1,,2", "1,-1", "0,0", "1,inf"],
)
def test_attention_that_makes_no_sense_is_refused(text):
    with pytest.raises(OptionError, match="--attention"):
        Attention.of(text)


def test_a_reranked_run_is_measured_with_its_own_attention():
    run = RUN.after(Stage("rerank", {"k": 3, "attention": "uniform"}), lists=RUN.candidates)
    inherited, other = (provfair.evaluate(run, attention=attention).results[1] for attention in (None, "log"))
    assert inherited.groups["a"]["exposure"] == pytest.approx(2 / 5)
    assert "aimed" not in str(inherited.notes)
    assert "rerank aimed at --attention uniform; these metrics are for --attention log." in other.notes


@pytest.mark.parametrize("credit", ["item", "provider"])
def test_traffic_is_the_same_as_repeating_lists(monkeypatch, credit):
    monkeypatch.setattr(totals, "_SLOTS_PER_BLOCK", 1)
    random = np.random.default_rng(0)
    counts, traffic = random.poisson(0.7, (20, 3)), random.integers(4, size=30)
    lists = [random.choice(20, random.integers(1, 5), False).tolist() for _ in traffic]

    def run(rows):
        return run_of(counts, ranked_from(rows, [[item + 1.0 for item in row] for row in rows]))

    table = pl.DataFrame({"user": run(lists).users, "requests": traffic})
    weighted = provfair.evaluate(run(lists), traffic=table, credit=credit).metrics
    repeats = [row for row, times in zip(lists, traffic, strict=True) for _ in range(times)]
    repeated = provfair.evaluate(run(repeats), credit=credit).metrics
    for name in ("delta_e", "delta_v", "delta_r", "delta_e_worst", "awrf", "unlabelled_exposure"):
        assert weighted[name] == pytest.approx(repeated[name])


def test_weighted_lists_are_not_compared_with_unweighted_ones():
    with pytest.raises(InputError, match="--traffic"):
        provfair.evaluate(replace(RUN, traffic=np.array([1.0, 2.0])), baseline=RUN)


@pytest.mark.parametrize(
    "argument",
    [
        {"traffic": [1]},
        {"traffic": [1, -1]},
        {"traffic": [0, 0]},
        {"exclude": [3]},
        {"exclude": [0, 1, 2]},
        {"baseline": [[0]]},
    ],
)
def test_arrays_that_do_not_fit_are_refused(argument):
    with pytest.raises(InputError, match=f"`{next(iter(argument))}`"):
        metrics.measure([[0], [1]], groups=list("abb"), **argument)


def test_excluded_items_leave_the_target_and_given_lists_stay_as_they_are():
    result = provfair.evaluate(RUN, exclude=["i2"], attention="uniform").results[0]
    assert (result.groups["a"]["target"], result.groups["a"]["exposure"]) == pytest.approx((1 / 2, 2 / 5))
    assert "1 slot held an excluded item" in str(result.notes)


def test_the_lists_before_reranking_skip_what_the_reranking_had_to():
    catalog = RUN.catalog.excluding(np.array([False, True, False]))
    run = replace(RUN, catalog=catalog, lists=ranked_from([[2], [0]]))
    run = replace(run, stages=(*RUN.stages, Stage("exclude"), Stage("rerank", {"k": 1})))
    before = provfair.evaluate(run).results[0]
    assert rows_of(run.candidates.top(1)) == [[0], [1]]
    assert before.groups["a"]["exposure"] == 1
