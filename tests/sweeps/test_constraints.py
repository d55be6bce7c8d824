"""Sweeps over the constraints of `balance`, with several attributes, and with rules on any column."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import provfair
from provfair import OptionError
from provfair.sweeps.trial import validation_view
from tests.sweeps.test_command import assert_reproduced, sweep  # noqa: F401


def test_floors_are_traded_against_the_providers_gini(trained):
    result = provfair.sweep(
        trained, vary=["provider-floor=default,0.2x,0.6x"], require=["provider_gini<0.99"]
    )
    assert [point.settings for point in result.points] == [
        {"rerank.provider-floor": value} for value in ("default", "0.2x", "0.6x")
    ]
    ginis = [point.test["provider_gini"] for point in result.points]
    assert ginis == sorted(set(ginis), reverse=True)
    assert (
        ginis[1]
        == provfair.evaluate(provfair.rerank(trained, provider_floor="0.2x")).metrics["provider_gini"]
    )
    assert (result.against, result.front[0]) == ("provider_gini", result.points[2])


def test_the_pipeline_has_the_attributes_attention_traffic_and_exclusions(sweep, shell, trained):  # noqa: F811
    pl.DataFrame({"item": trained.catalog.items[:5]}).write_csv("sold out.csv")
    first = trained.groups().by
    options = [f"--by={first}", "--by=popularity", "--target=popularity:tail=0.4", "--attention=1,1,0.5"]
    options += ["--traffic", "activity", "--exclude", "sold out.csv", "--vary=rerank.method=balance"]
    rules = ["--require=popularity.delta_e<=0.02", "--require=ndcg>=0.3*baseline", "--require=rbo>0.01"]
    output = sweep("trained.npz", *options, *rules, "--vary=train.backbone=popular,svd", "--format", "json")
    assert_reproduced(shell, output)
    point = json.loads(output.out)["points"][0]["test"]
    assert point["delta_e"] == max(point[f"{first}.delta_e"], point["popularity.delta_e"]) < 0.01


def test_a_rule_may_name_every_column(trained):
    def chosen(*rules, **options):
        result = provfair.sweep(trained, vary=["tolerance=0,0.5"], require=rules, **options)
        return result.chosen and result.points.index(result.chosen), result.passed

    strict, loose = (point.columns for point in provfair.sweep(trained, vary=["tolerance=0,0.5"]).points)
    assert strict["score_kept"] < 1 == loose["score_kept"]
    assert chosen("score_kept>=baseline") == chosen("test_score_kept>=100%") == (1, True)
    assert chosen("test_delta_e<=0.002") == (0, True)
    assert chosen("test_delta_e<=0.002", "score_kept>=1") == (None, False)
    assert chosen("delta_e<=0.002", "delta_e_sd<=0.01", seeds=2) == (0, True)


def test_a_rule_on_test_accuracy_can_fail_the_gate_but_never_chooses(trained):
    points = provfair.sweep(trained, vary=["tolerance=0,0.5"]).points
    best, other = sorted(points, key=lambda point: -point.metrics["ndcg"])
    comparison = ">" if other.test["ndcg"] > best.test["ndcg"] else "<"
    rule = f"test_ndcg{comparison}{(best.test['ndcg'] + other.test['ndcg']) / 2}"
    result = provfair.sweep(trained, vary=["tolerance=0,0.5"], require=[rule])
    assert (result.chosen.settings, result.passed) == (best.settings, False)


def test_a_rule_on_the_deviation_of_test_accuracy_judges_the_choice_without_making_it(trained):
    options = {"vary": ["train.epochs=1,2"], "seeds": 2}
    loose, tight = (provfair.sweep(trained, require=[f"test_ndcg_sd<{n}"], **options) for n in (0.9, 1e-12))
    assert tight.chosen.settings == loose.chosen.settings
    assert (loose.passed, tight.passed) == (True, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": ["ndcg_sd<0.1"]}, "needs --seeds"),
        ({"require": ["score_kept>=0"]}, "could never fail"),
        ({"require": ["score_kept>=most"]}, "cannot read 'score_kept>=most'"),
        ({"vary": ["lambda=0,1"]}, "train.lambda or rerank.lambda"),
        ({"vary": ["attention=log,uniform"]}, "all settings share it"),
        ({"against": "ndcg"}, "takes one of delta_e"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_work(trained, calls, options, message):
    with pytest.raises(OptionError, match=message):
        provfair.sweep(trained, **options)
    assert calls == []


def test_the_cost_ndcg_is_fitted_on_other_users_than_those_it_is_measured_on(trained):
    view = validation_view(trained, spares_users=True)
    assert (
        len(view.validation) + len(view.test)
        == len(trained.validation)
        > len(view.test)
        > len(view.validation)
        > 0
    )
    assert not np.intersect1d(view.validation.users, view.test.users).size

    (point,) = provfair.sweep(trained, vary=["cost=ndcg", "max-gini=0.4"]).points
    blind = provfair.rerank(replace(view, test=trained.added), cost="ndcg", max_gini=0.4)
    assert point.metrics["ndcg"] == provfair.evaluate(replace(blind, test=view.test)).metrics["ndcg"]
