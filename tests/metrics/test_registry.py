"""A new metric is one function and one registry line."""

import numpy as np
import pytest
import scipy.stats

import provfair
from provfair import InputError
from provfair.metrics.estimate import Extreme
from provfair.metrics.inputs import GROUPS, TEST
from provfair.metrics.metric import Metric, UndefinedError, UserMetric
from provfair.metrics.registry import METRICS
from tests.builders import ranked_from, run_of

LISTS = [[0, 1], [0, 2], [0, 1], [1, 0]]
HELD_OUT = [[0, 1], [2], [3], []]


def run(test=HELD_OUT):
    return run_of(np.eye(2)[[0, 0, 1, 1]], ranked_from(LISTS), test=test)


def hits(block):
    """Test items in a list."""
    return block.n_hits


def top_item_share(totals):
    """The share of slots that the most listed item has."""
    return totals.items["slots"].max() / totals.items["slots"].sum()


def visibility_spread(totals):
    """The largest difference between two groups' visibility."""
    shares = totals.shares["visibility"]
    return Extreme.of([ours - theirs for ours in shares for theirs in shares])


def test_a_new_mean_over_users_has_an_interval_a_reason_and_a_gate(monkeypatch):
    monkeypatch.setitem(METRICS, "hits", UserMetric(hits, "Hits", "accuracy", (TEST,), high=np.inf))

    evaluation = provfair.evaluate(run(), k=2, require=["hits>=1", "hits>1"])

    assert [(check.value, check.passed) for check in evaluation.gate.checks] == [(1, True), (1, False)]
    high = scipy.stats.ttest_1samp([2, 1, 0], 0).confidence_interval().high
    assert evaluation.results[0].intervals["hits"] == pytest.approx((0, high))
    assert provfair.metrics.hits(LISTS, test=HELD_OUT) == 1
    with pytest.raises(InputError, match="no test interactions"):
        provfair.evaluate(run(test=()), require=["hits>=1"])


def test_a_new_metric_on_items_or_groups_can_be_gated(monkeypatch):
    monkeypatch.setitem(METRICS, "top", Metric(top_item_share, "Top item", "coverage", better="lower"))
    monkeypatch.setitem(METRICS, "spread", Metric(visibility_spread, "Spread", "lists", (GROUPS,), "lower"))

    evaluation = provfair.evaluate(run(), k=2, require=["top<=0.5", "spread<=0.5"])

    checks = [(check.value, check.passed) for check in evaluation.gate.checks]
    assert checks == [(4 / 8, True), (7 / 8 - 1 / 8, False)]
    assert "spread" in evaluation.results[0].intervals


def test_a_metric_can_say_why_it_has_no_value(monkeypatch):
    def never(totals):
        raise UndefinedError("these lists are too plain")

    monkeypatch.setitem(METRICS, "never", Metric(never, "Never", "lists"))
    assert "No never: these lists are too plain." in provfair.evaluate(run()).to_dict()["results"][0]["notes"]


def test_the_command_line_shows_and_gates_a_new_metric(monkeypatch, examples, cli):
    monkeypatch.setitem(METRICS, "hits", UserMetric(hits, "Mean hits", "accuracy", (TEST,), high=np.inf))
    result = cli("evaluate lists.csv --test test.csv --require 'hits>=9'")
    assert result.returncode == 1
    assert "Mean hits" in result.stdout


def test_every_metric_says_what_it_means():
    assert [name for name, metric in METRICS.items() if not metric.meaning] == []
