from fractions import Fraction
from itertools import product
from math import comb

import numpy as np
import pytest

import provfair
from provfair.core.errors import OptionError
from provfair.rerankers.fa_ir import FaIr, failure_probability, minimum_table
from tests.builders import rows_of
from tests.rerankers.problems import notes_of, one_hot, problem_of

ADJUSTMENTS = {"unadjusted": "none", "closest": "closest", "conservative": "conservative"}


def test_outside_tables(vectors):
    for case, kind in product(vectors("fair_mtable"), ADJUSTMENTS):
        params, expected = case["params"], case["expected"][kind]
        table = minimum_table(params["k"], params["p"], params["alpha"], ADJUSTMENTS[kind])
        assert table.tolist() == expected["table"], (case["id"], kind)
        assert failure_probability(table, params["p"]) == pytest.approx(expected["fail_prob"], abs=1e-9)


def test_outside_rankings(vectors):
    for case in vectors("fair_topk"):
        params, given, expected = case["params"], case["input"], case["expected"]
        method = FaIr(params["p"], params["alpha"], adjustment=ADJUSTMENTS[params["table_kind"]])
        outcome = method.rerank(problem_of(given["scores"], one_hot(given["protected"]), params["k"]))
        assert outcome.facts["table"] == given["table"]
        assert rows_of(outcome.lists) == [expected["ranking"]], case["id"]
        assert outcome.facts["criterion"]["after"] == expected["satisfies_table"]


def exact_tables(length, p, alpha):
    """Every table at a level up to α, with its failure probability, in fractions."""
    at_most = [
        np.cumsum([comb(t, x) * p**x * (1 - p) ** (t - x) for x in range(t + 1)])
        for t in range(1, length + 1)
    ]
    for level in sorted({alpha} | {value for row in at_most for value in row if value < alpha}):
        table, alive = [int((row < level).sum()) for row in at_most], [Fraction(1)]
        for least in table:
            alive = [(1 - p) * same + p * fewer for same, fewer in zip([*alive, 0], [0, *alive], strict=True)]
            alive[:least] = [0] * least
        yield table, 1 - sum(alive)


@pytest.mark.parametrize(
    ("length", "p", "alpha"),
    list(product([1, 3, 7, 24], ["0.2", "0.5", "0.75"], ["0.0625", "0.1", "0.125", "0.5"])),
)
def test_tables_match_exact_arithmetic(length, p, alpha):
    level = Fraction(alpha)
    tables = list(exact_tables(length, Fraction(p), level))
    expected = {
        "none": tables[-1][0],
        "closest": min(tables, key=lambda pair: abs(pair[1] - level))[0],
        "conservative": [table for table, failure in tables if failure <= level][-1],
    }
    assert {
        kind: minimum_table(length, float(p), float(alpha), kind).tolist() for kind in expected
    } == expected


@pytest.mark.parametrize(("p", "needed"), [(0.35, 1), (0.5, 2)])
def test_a_window_of_50_asks_what_boratto_reports_of_a_top_10(p, needed):
    outcome = FaIr(p, window=50).rerank(problem_of(np.arange(30, 0, -1), one_hot([0] * 20 + [1] * 10), 10))
    assert sum(item >= 20 for item in rows_of(outcome.lists)[0]) == needed


def test_every_prefix_meets_the_table_and_each_queue_keeps_its_order():
    random = np.random.default_rng(0)
    labels = np.arange(40) % 3 == 0
    scores = random.normal(size=(60, 40)) - labels
    outcome = FaIr(0.6).rerank(problem_of(scores, one_hot(labels.astype(int)), 12))
    for row, user_scores in zip(rows_of(outcome.lists), scores, strict=True):
        assert (np.cumsum(labels[row]) >= outcome.facts["table"]).all()
        for side in (True, False):
            queue = [item for item in np.argsort(-user_scores) if labels[item] == side]
            listed = [item for item in row if labels[item] == side]
            assert listed == queue[: len(listed)]
    assert outcome.facts["criterion"]["before"] < outcome.facts["criterion"]["after"] == 1


def test_a_shared_item_is_protected_and_an_unlabelled_one_is_not():
    counts = [[1, 0], [0, 0], [1, 0], [1, 0], [0, 0], [3, 1], [0, 1]]
    outcome = FaIr(0.5, adjustment="none").rerank(problem_of([7, 6, 5, 4, 3, 2, 1], counts, 4))
    assert rows_of(outcome.lists) == [[0, 1, 2, 5]]


def test_a_small_minority_changes_nothing_even_on_ties_and_says_why():
    outcome = FaIr(0.06).rerank(problem_of([2] + [1] * 11, one_hot([0] * 11 + [1]), 10))
    assert rows_of(outcome.lists) == [list(range(10))]
    assert "passes the test. Raise --p (to 0.21 at the least)" in notes_of(outcome)[0]
    assert [minimum_table(10, p, 0.1)[-1] for p in (0.2, 0.21)] == [0, 1]


def test_p_defaults_to_the_target():
    assert FaIr().rerank(problem_of([3, 2, 1], one_hot([0, 0, 1]), 2, target="b=0.4")).facts["p"] == 0.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 1, "group": "b"}, "at least 2"),
        ({}, "Name one with --group"),
        ({"p": 0.3, "target": "equal", "group": "b"}, "Give one"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(OptionError, match=message):
        provfair.rerank(problem_of([3, 2, 1], one_hot([0, 1, 2]), 2).run, method="fa-ir", k=2, **options)
