from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError
from tests.builders import ranked_from, ranked_of, run_of

COUNTS = [[1, 0], [0, 1], [0, 0]]


def run_with(a, b, unlabelled=0, **splits):
    return run_of(COUNTS, ranked_from([[0]] * a + [[1]] * b + [[2]] * unlabelled), **splits)


def gate(run, *rules, **options):
    return provfair.evaluate(run, k=1, require=rules, **options).gate


@pytest.mark.parametrize(
    ("rule", "threshold", "passed"),
    [
        ("delta_e<=0.1", 0.1, True),
        ("delta_e<0.1", 0.1, False),
        (" Delta_E <= 9% ", 0.09, False),
        ("delta_e<=baseline", 0.3, True),
        ("delta_e<=0.25*baseline", 0.075, False),
        ("delta_e<=baseline-0.2", 0.1, True),
        ("exposure_ratio>=baseline+50%", 0.9, False),
        ("users>=10", 10, True),
        ("users>1e1", 10, False),
    ],
)
def test_each_form_of_rule(rule, threshold, passed):
    (check,) = gate(run_with(6, 4), rule, baseline=run_with(8, 2)).checks
    assert (check.threshold, check.passed) == (pytest.approx(threshold), passed)


def test_every_input_is_checked_and_the_baseline_is_not():
    inputs = {"fair": run_with(5, 5), "unfair": run_with(7, 3)}
    evaluation = provfair.evaluate(inputs, baseline=run_with(9, 1), k=1, max_delta_e=0.01)
    assert [result.name for result in evaluation.results] == ["run", "fair", "unfair"]
    assert [(c.result, c.passed) for c in evaluation.gate.checks] == [("fair", True), ("unfair", False)]
    assert not evaluation.passed


def test_a_reranked_run_brings_its_own_baseline_and_its_target():
    run = provfair.rerank(
        run_of(COUNTS[:2], ranked_of([[2 + user, 1] for user in range(10)])), k=1, target="b=0.2"
    )
    assert [result.metrics["delta_e"] for result in provfair.evaluate(run).results] == pytest.approx([0.2, 0])
    assert provfair.explain(run).to_dict() == provfair.explain(run, target="b=0.2").to_dict()
    evaluation = provfair.evaluate(run, max_delta_e=0.01, target="catalog")
    assert [result.metrics["delta_e"] for result in evaluation.results] == pytest.approx([0.5, 0.3])
    assert not evaluation.passed
    assert "--target b=0.2" in evaluation.results[1].notes[0]


@pytest.mark.parametrize(
    "rule",
    [
        "delta_e<=1",
        "delta_e<=0.5",
        "delta_e>=0",
        "coverage<=1",
        "users>0",
        "exposure_ratio>=baseline-1",
        "coverage>=0*baseline",
    ],
)
def test_a_rule_that_could_never_fail_is_refused(rule):
    with pytest.raises(OptionError, match="never fail"):
        gate(run_with(6, 4), rule, baseline=run_with(6, 4))


@pytest.mark.parametrize(
    "rule", ["delta_e", "delta_e==0", "delta<=1", "delta_e<=nan", "delta_e<=1e999", "0.1>=delta_e"]
)
def test_an_unreadable_rule_is_refused(rule):
    with pytest.raises(OptionError):
        gate(run_with(6, 4), rule)


def test_what_could_not_be_measured_never_passes():
    with pytest.raises(InputError, match="--test"):
        gate(run_with(5, 5), "ndcg>=0.1")
    with pytest.raises(InputError, match="no scores"):
        gate(run_with(5, 5), "delta_r<=0.1")
    with pytest.raises(OptionError, match="needs a baseline"):
        gate(run_with(5, 5), "delta_e<=baseline")
    with pytest.raises(InputError, match="no listed item is labelled"):
        gate(run_with(0, 0, 5), "delta_e<=0.1", min_labelled=0)


def test_disparity_is_not_judged_on_too_little_labelled_exposure():
    with pytest.raises(InputError, match=r"only 60\.0%"):
        gate(run_with(3, 3, 4), "delta_e<=0.01")
    assert gate(run_with(3, 3, 4), "delta_e<=0.01", min_labelled=0.6).passed
    assert gate(run_with(4, 4, 2), "delta_e<=0.01").passed
    assert gate(run_with(3, 3, 4), "coverage>=0.5").passed


def test_a_gate_runs_only_on_groups_that_someone_chose():
    run = run_of(np.eye(5), ranked_from([[0], [1]]), train=[[1], [0, 1]])
    run = replace(run, catalog=replace(run.catalog, groups=None))
    assert provfair.evaluate(run, k=1).by == "popularity"
    with pytest.raises(OptionError, match="none were chosen"):
        gate(run, "delta_e<=0.01")
    assert gate(run, "delta_e<=0.01", by="popularity").passed


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        ("delta_e<=0.05", {"target": "b=0.03"}),
        ("delta_e<=0.03", {"target": "b=0.03"}),
        ("delta_e<=0.05", {"target": "b=0.03", "group": "a"}),
        ("delta_v<=0.35", {"target": "b=0.3"}),
        ("shortfall_e<0.31", {"target": "b=0.3"}),
        ("delta_e<=baseline", {"target": "b=0.3", "baseline": run_with(10, 0)}),
    ],
)
def test_a_limit_that_lets_the_minority_get_nothing_is_refused(rule, options):
    with pytest.raises(OptionError, match="no exposure at all for 'b'"):
        gate(run_with(10, 0), rule, **options)
    assert not gate(run_with(10, 0), rule, "exposure_ratio>=0.5", **options | {"group": None}).passed


def test_the_gate_names_the_groups_that_it_does_not_protect():
    run, target = run_of(np.eye(3), ranked_from([[0], [1]])), "a=0.5,b=0.48,c=0.02"
    passed = gate(run, "delta_e<=0.05", target=target)
    assert (passed.passed, passed.unprotected) == (True, ["c"])
    assert gate(run, "delta_e<=0.05", "exposure_ratio>=0.5", target=target).unprotected == []
    assert gate(run, "delta_e<=0.01", target=target).unprotected == []
    with pytest.raises(OptionError, match="'c'"):
        gate(run, "delta_e<=0.05", target=target, group="c")


def test_without_a_rule_there_is_nothing_to_pass():
    with pytest.raises(OptionError, match="no gate"):
        _ = provfair.evaluate(run_with(5, 5), k=1).passed


def test_accuracy_is_not_compared_across_test_splits():
    easy, hard = run_with(5, 5, test=[[0]] * 5), run_with(5, 5, test=[[1]] * 5)
    assert "ndcg" not in provfair.evaluate(hard, easy, k=1).results[1].differences
    assert gate(easy, "delta_e<=baseline+0.1", baseline=hard).passed
    with pytest.raises(InputError, match="different test splits"):
        gate(easy, "ndcg>=baseline+0.1", baseline=hard)
    assert gate(easy, "recall>=baseline", baseline=run_with(6, 4, test=[[0]] * 5)).passed


def test_a_reranked_runs_baseline_is_the_plain_top_k_that_was_asked_for():
    run = provfair.rerank(run_of(COUNTS, ranked_of([[3, 2, 1]] * 2), test=[[2], [2]]), k=1)
    assert [result.metrics["recall"] for result in provfair.evaluate(run, k=3).results] == [1, 0]


def test_a_ratio_for_a_group_without_a_target_is_an_error_in_a_sweep_too():
    run = provfair.train(provfair.synth(users=100, items=50), backbone="popular")
    options = {"group": "minority", "target": "minority=0", "require": ["exposure_ratio>=0.8"]}
    with pytest.raises(InputError, match="target is 0"):
        provfair.sweep(run, resume=False, **options)


def test_a_rule_does_not_pass_on_the_few_lists_or_providers_that_it_can_see():
    lists = pl.DataFrame({"user": range(4), "item": list("aabc"), "rank": 1})
    providers = pl.DataFrame({"item": list("abc"), "provider": [None, "p", "q"], "kind": list("xyx")})
    options = {"providers": providers, "by": "kind", "baseline": lists.head(1), "k": 1}
    for rule, share in (("provider_gini<=0.1", "50.0%"), ("rbo>=0.9", "25.0%")):
        with pytest.raises(provfair.InputError, match=f"only {share} of its"):
            provfair.evaluate(lists, require=rule, **options)
        assert provfair.evaluate(lists, require=rule, min_labelled=0.25, **options).passed
