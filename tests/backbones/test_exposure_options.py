"""Training under several attributes, attention and traffic."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from provfair import OptionError, synth, train
from provfair.backbones.base import candidates_for
from provfair.data.run import Factors
from tests.builders import groups_of, rows_of


@cache
def run_with_regions():
    run = synth(users=400, items=150, interactions=8000, tastes=4, interaction_share=0.1)
    region = groups_of(np.eye(3)[np.arange(150) % 3], ["east", "north", "west"])
    return replace(
        run, catalog=run.catalog.with_attributes([run.catalog.groups, replace(region, by="region")])
    )


def shares(run, groups, attention, traffic=1):
    lists = np.array([row[: len(attention)] for row in rows_of(run.candidates)])
    totals = np.einsum("u,p,upg->g", np.ones(400) * traffic, attention, groups.parts.toarray()[lists])
    return totals / totals.sum()


def test_auto_steers_every_attribute_under_the_attention_and_traffic_that_were_given():
    run, requests = run_with_regions(), 1 + np.arange(400) % 7
    traffic = pl.DataFrame({"user": list(run.users), "requests": requests})
    options = {"target": "region:east=0.5", "attention": "1,0.9,0.2,0.1", "traffic": traffic}
    plain, steered = (train(run, lambda_=lambda_, **options) for lambda_ in (0, "auto"))

    def gaps(trained):
        attributes = run.attributes()
        pairs = zip(attributes, run.targets(attributes, options["target"]), strict=True)
        return [abs(shares(trained, g, [1, 0.9, 0.2, 0.1], requests) - t.shares).max() for g, t in pairs]

    stage = steered.stage("train")
    assert all(after < before / 2 for before, after in zip(gaps(plain), gaps(steered), strict=True))
    assert stage.history[stage.best_epoch - 1]["delta_e"] == pytest.approx(max(gaps(steered)))
    assert stage.summary[-1].endswith(f"ΔE over all users is {100 * max(gaps(steered)):.2f} pp.")
    assert [aim.by for aim in stage.aims] == [groups.by for groups in run.attributes()]
    assert stage.k == 4


def test_an_attribute_with_no_target_is_not_aimed_at():
    run, first = run_with_regions(), run_with_regions().catalog.groups.by
    alone, beside = (
        train(run, lambda_=0.5, epochs=2, **options) for options in ({"by": first}, {"target": "region:none"})
    )
    assert np.array_equal(alone.factors.items, beside.factors.items)
    with pytest.raises(OptionError, match="nothing to aim at"):
        train(run, lambda_="auto", target="none")


def test_candidates_hold_the_best_of_every_group_and_are_scored_again_for_a_cross_or_an_exclusion():
    run = train(run_with_regions(), backbone="svd", factors=8, candidates=3, k=3)
    model: Factors = run.factors
    scores = model.users @ model.items.T
    scores[(run.train + run.validation).matrix(run.shape).toarray() > 0] = -np.inf

    def holds_the_best(candidates, attributes, allowed=True):
        masks = [(g.part(group) > 0) & allowed for g in attributes for group in range(len(g))]
        best = np.hstack([np.argsort(-np.where(mask, scores, -np.inf))[:, :3] for mask in masks])
        return all(set(wanted) <= set(row) for wanted, row in zip(best, rows_of(candidates), strict=True))

    assert candidates_for(run, 3, run.attributes()) is run.candidates
    assert holds_the_best(run.candidates, run.attributes())
    crossed = run.attributes(f"{run.catalog.groups.by}+region")
    assert not holds_the_best(run.candidates, crossed)
    assert holds_the_best(candidates_for(run, 3, crossed), crossed)

    excluded = np.arange(150) < 30
    without = candidates_for(replace(run, catalog=run.catalog.excluding(excluded)), 3, run.attributes())
    assert holds_the_best(without, run.attributes(), ~excluded)
    assert not excluded[without.items].any()
