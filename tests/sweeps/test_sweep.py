from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import provfair
from provfair import InputError, OptionError, UnreachableError
from provfair.data.interactions import NO_INTERACTIONS, Interactions
from provfair.sweeps.trial import validation_view
from tests.builders import ranked_from, ranked_of, rows_of, run_of

QUICK = ["train.epochs=2", "train.factors=8"]


def names_of(point):
    return [stage.name for stage in point.stages]


@pytest.fixture
def table():
    """Two users whose plain top 1 is of group a. Item 1, of group b, costs them 1 and 4."""
    return run_of([[1, 0], [0, 1]], ranked_of([[10, 9], [10, 6]]), test=[[0], [1]])


def test_validation_candidates_are_those_of_scoring_every_untrained_item(trained):
    scores = trained.factors.users @ trained.factors.items.T
    scores[trained.train.users, trained.train.items] = -np.inf
    members = np.hstack([trained.groups(by).counts.toarray() for by in (None, "popularity")]) > 0
    expected = []
    for row in scores:
        order = [item for item in np.argsort(-row, kind="stable") if row[item] > -np.inf]
        wanted = set(order[:20]).union(*([i for i in order if group[i]][:10] for group in members.T))
        expected.append([item for item in order if item in wanted])
    view = validation_view(trained)
    assert rows_of(view.candidates) == expected
    assert view.candidates.found_in(trained.validation.matrix(trained.shape)).sum() < len(trained.validation)
    assert rows_of(validation_view(replace(trained, factors=None)).candidates) == expected


def test_validation_ndcg_by_brute_force(trained):
    scores = trained.factors.users @ trained.factors.items.T
    scores[trained.train.users, trained.train.items] = -np.inf
    weights, gains = 1 / np.log2(np.arange(10) + 2), []
    for user in np.unique(trained.validation.users):
        held = trained.validation.items[trained.validation.users == user]
        hits = np.isin(np.argsort(-scores[user], kind="stable")[:10], held)
        gains.append(weights[hits].sum() / weights[: len(held)].sum())
    (point,) = provfair.sweep(trained, vary=["rerank.method=none"]).points
    assert point.metrics["ndcg"] == pytest.approx(np.mean(gains))
    assert point.test["ndcg"] == provfair.evaluate(trained).metrics["ndcg"]


def test_the_default_goes_from_no_change_to_the_target_and_trains_once(prepared, calls):
    result = provfair.sweep(prepared, max_delta_e=0.0123)
    gaps = [point.test["delta_e"] for point in result.points]
    assert result.points[0].settings == {"rerank.method": "none"}
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] < 0.001 < 0.02 < gaps[0]
    assert 0.0123 in [point.settings.get("rerank.tolerance") for point in result.points]
    assert calls.count("train") == 1


def test_front_and_choice_by_brute_force(trained):
    vary = {
        "rerank.method": ["none", "balance", "far"],
        "rerank.tolerance": "0:0.04:3",
        "rerank.lambda": [0.2, 0.9],
    }
    result = provfair.sweep(trained, vary=vary, max_delta_e=0.03)
    assert len(result.points) == 1 + 3 + 2
    costs = [(point.metrics["delta_e"], -point.metrics["ndcg"]) for point in result.points]
    for point, (gap, loss) in zip(result.points, costs, strict=True):
        assert point.on_front == (not any(g <= gap and x <= loss and (g, x) != (gap, loss) for g, x in costs))
        assert point.passed == (max(gap, point.test["delta_e"]) <= 0.03)
    assert result.chosen.metrics["ndcg"] == max(p.metrics["ndcg"] for p in result.points if p.passed)


def test_a_setting_must_pass_in_its_final_lists_too(trained):
    (plain,) = provfair.sweep(trained, vary=["rerank.method=none"]).points
    middle = (plain.metrics["delta_e"] + plain.test["delta_e"]) / 2
    rule = f"delta_e{'<' if plain.metrics['delta_e'] < middle else '>'}{middle}"
    result = provfair.sweep(trained, vary=["rerank.method=none"], require=[rule])
    assert not result.passed
    assert "In its final lists" in result.points[0].notes[0]


def test_the_test_split_never_changes_the_choice(prepared):
    options = {"vary": [*QUICK, "train.lambda=0,0.3", "rerank.tolerance=0,0.02"], "max_delta_e": 0.03}
    options["require"] = ["ndcg>=0.5*baseline"]
    other = replace(prepared, test=Interactions(prepared.test.users, prepared.test.items[::-1].copy()))
    ours, *others = (
        provfair.sweep(run, **options) for run in (prepared, other, replace(prepared, test=NO_INTERACTIONS))
    )
    for theirs in others:
        assert [(p.metrics, p.on_front, p.passed) for p in theirs.points] == [
            (p.metrics, p.on_front, p.passed) for p in ours.points
        ]
        assert theirs.chosen.settings == ours.chosen.settings
        assert theirs.chosen.test["ndcg"] != ours.chosen.test["ndcg"]


def test_shared_stages_run_once(prepared, calls):
    vary = [*QUICK, "upsample.strategy=none,real", "train.lambda=0,0.3", "rerank.tolerance=0.4,0.5,0.50"]
    assert len(provfair.sweep(prepared, vary=vary).points) == 8
    assert Counter(calls) == {"upsample": 1, "train": 4, "rerank": 2 * 8}


def test_which_stages_run(prepared, trained):
    def stages(run, *vary, **options):
        return provfair.sweep(run, vary=vary, **options).points[0].stages

    assert [s.name for s in stages(prepared, "upsample.strategy=real", *QUICK)] == ["upsample", "train"]
    assert [s.name for s in stages(trained, "rerank.tolerance=0.5")] == ["rerank"]
    assert [s.name for s in stages(trained, "rerank.tolerance=0.5", seeds=2)] == ["train", "rerank"]
    train, rerank = stages(provfair.rerank(trained, tolerance=0.02), "train.lambda=0.1")
    assert (train.options["factors"], train.options["lambda_"], rerank.options["tolerance"]) == (8, 0.1, 0.02)
    (train,) = stages(trained, "train.backbone=popular")
    assert "factors" not in train.options
    assert train.options["candidates"] == 20


def test_seeds_give_means_and_deviations(prepared):
    (point,) = provfair.sweep(prepared, vary=QUICK, seeds=2, seed=5).points
    runs = [provfair.train(prepared, epochs=2, factors=8, seed=seed) for seed in (5, 6)]
    values = [provfair.evaluate(run).metrics["ndcg"] for run in runs]
    assert point.test["ndcg"] == pytest.approx(np.mean(values))
    assert point.test_deviations["ndcg"] == pytest.approx(np.std(values, ddof=1))


def test_a_table_chooses_by_score_kept(table):
    vary = ["rerank.method=none,balance", "rerank.target=b=0.5,b=1"]
    result = provfair.sweep(
        table, vary=vary, k=1, require=["shortfall_e<=0.1", "coverage_minority>=0.5"], group="b"
    )
    assert [point.metrics["score_kept"] for point in result.points] == pytest.approx([1, 19 / 20, 15 / 20])
    assert result.chosen is result.points[1]
    assert result.chosen.metrics["ndcg"] is None
    assert result.chosen.test["ndcg"] == 0


def test_a_loss_lowers_score_kept_below_zero_too(table):
    negative = replace(table, candidates=replace(table.candidates, scores=table.candidates.scores - 20))
    result = provfair.sweep(negative, vary=["rerank.tolerance=0"], k=1)
    assert result.points[0].metrics["score_kept"] == pytest.approx(1 - 1 / 20)


def test_a_setting_that_fails_is_a_row():
    run = run_of([[1, 0], [0, 1]], ranked_from([[0, 1], [0], [0], [0]], [[2, 1], [1], [1], [1]]))
    result = provfair.sweep(run, vary=["rerank.tolerance=0,0.3"], k=1, max_delta_e=0.3)
    assert "cannot reach the target" in result.points[0].failure
    assert "--best-effort" in result.points[0].failure
    assert not result.points[0].passed
    assert result.chosen is result.points[1]
    with pytest.raises(UnreachableError, match="No setting could be run"):
        provfair.sweep(run, vary=["rerank.tolerance=0,0.1"], k=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": ["lambda=0,1"]}, "STAGE.OPTION=VALUES"),
        ({"vary": ["train.lamda=0,1"]}, "Did you mean 'train.lambda'"),
        ({"vary": ["train.lambda"]}, "lacks a value"),
        ({"vary": ["train.lambda=0,,1"]}, "lacks a value"),
        ({"vary": ["train.lambda=0,7"]}, "not '7'"),
        ({"vary": ["train.lambda=0:1"]}, "FIRST:LAST:COUNT"),
        ({"vary": ["train.lambda=0:1:1e12"]}, "FIRST:LAST:COUNT"),
        ({"vary": ["train.backbone=bpr,none"]}, "not 'none'"),
        ({"vary": ["upsample.strategy=real,faux"]}, "takes none, real"),
        ({"vary": ["train.seed=1,2"]}, "--seeds"),
        ({"vary": ["rerank.alpha=0.1"]}, "needs --vary rerank.method with one of fa-ir, fair-rec"),
        ({"vary": ["rerank.target=equal,nobody=0.1"]}, "'nobody'"),
        ({"vary": ["train.lambda=0:1:4000", "train.momentum=0:0.9:4000"]}, "16,000,000 runs"),
        ({"vary": ["train.lambda=0:1:100"], "seeds": 100}, "10,000 runs"),
        ({"target": {"minority": "a quarter"}}, "the share 'a quarter'"),
        ({"group": {"minority": 0.1}}, "--group takes text"),
        ({"vary": ["rerank.method=far", "rerank.weights=equal,nobody=0.1"]}, "--weights names 'nobody'"),
        ({"vary": ["rerank.method=fa-ir", "rerank.window=50,5"]}, "--window 5 is shorter"),
        ({"vary": ["rerank.method=far", "rerank.group=minority"]}, "one of balance, ilp, fa-ir"),
        ({"max_delta_e": 1}, "could never fail"),
        ({"group": "nobody"}, "'nobody'"),
    ],
)
def test_mistakes_are_refused_before_any_work(prepared, calls, options, message):
    with pytest.raises(OptionError) as caught:
        provfair.sweep(prepared, **options)
    assert message in caught.value.shell_message
    assert not calls


def test_nothing_is_chosen_on_the_test_split(prepared, table):
    with pytest.raises(OptionError, match="needs a validation split"):
        provfair.sweep(table, require=["ndcg>=0.1"])
    with pytest.raises(OptionError, match="compared on a validation split"):
        provfair.sweep(replace(prepared, validation=NO_INTERACTIONS), vary=["train.lambda=0,1"])
    with pytest.raises(OptionError, match="can only be re-ranked"):
        provfair.sweep(table, vary=["train.lambda=0,1"])


def test_a_rule_that_no_setting_can_be_checked_on_is_an_error(table):
    with pytest.raises(InputError, match="Cannot check novelty"):
        provfair.sweep(table, k=1, require=["novelty>=1"])
