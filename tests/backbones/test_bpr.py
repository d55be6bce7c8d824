from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from provfair import InputError, OptionError, evaluate, prepare, synth, train
from provfair.core.errors import DivergedError
from provfair.data.interactions import NO_INTERACTIONS
from tests.builders import groups_of


@cache
def unfair_run():
    shares = {"catalog_share": 0.3, "interaction_share": 0.15}
    return synth(users=1500, items=400, interactions=30_000, tastes=4, **shares)


def with_groups(run, counts):
    return replace(run, catalog=replace(run.catalog, groups=groups_of(counts), providers=None))


def metric(run, name, **options):
    return evaluate(run, **options).results[-1].metrics[name]


def same_model(first, second):
    return all(
        np.array_equal(getattr(first.factors, s), getattr(second.factors, s)) for s in ("users", "items")
    )


@cache
def plain():
    return train(unfair_run(), factors=32)


@pytest.mark.parametrize("lambda_", [0, "auto"])
@pytest.mark.slow
def test_threads_change_nothing_even_among_several_fits_at_once(lambda_):
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda n: train(unfair_run(), epochs=3, threads=n, lambda_=lambda_), [1, 2, 5]))
    for run in runs[1:]:
        assert same_model(run, runs[0])
        assert np.array_equal(run.candidates.scores, runs[0].candidates.scores)
        assert run.stages[-1].facts == runs[0].stages[-1].facts


def test_with_lambda_0_the_groups_and_the_target_change_nothing():
    other_groups = with_groups(unfair_run(), np.eye(3)[np.arange(400) % 3])
    assert same_model(train(other_groups, factors=32, lambda_=0, target="a=0.9"), plain())
    assert "target_shares" not in plain().stages[-1].facts


def test_the_regularizer_narrows_the_gap():
    treated = train(unfair_run(), factors=32, lambda_=0.5)
    assert metric(treated, "delta_e") < 0.7 * metric(plain(), "delta_e")
    assert treated.stages[-1].facts["target"] == "catalog"


@pytest.mark.parametrize("share", [0.3, 0.05])
def test_auto_lands_on_a_target_above_or_below_the_plain_exposure(share):
    target = {unfair_run().groups().names[unfair_run().groups().minority()]: share}
    steered = train(unfair_run(), factors=32, lambda_="auto", target=target)
    assert metric(steered, "delta_e", target=target) <= 0.002 < metric(plain(), "delta_e", target=target)
    assert metric(steered, "ndcg") > 0.85 * metric(plain(), "ndcg")
    assert not steered.stages[-1].notes
    assert f"{100 * metric(steered, 'delta_e', target=target):.2f} pp" in steered.stages[-1].summary[-1]


def test_auto_lands_with_several_groups_and_shared_and_unlabelled_items():
    counts = np.random.default_rng(0).random((400, 4)) < [0.1, 0.2, 0.4, 0.6]
    run = with_groups(unfair_run(), counts)
    assert metric(train(run, factors=32), "delta_e") > 0.02
    assert metric(train(run, factors=32, lambda_="auto"), "delta_e") <= 0.003


def test_auto_says_when_it_misses():
    run = train(unfair_run(), lambda_="auto", target="equal", epochs=3)
    facts = run.stages[-1].facts
    assert "No epoch came within 0.002" in run.stages[-1].notes[0]
    assert metric(run, "delta_e", target="equal") == pytest.approx(
        min(h["delta_e"] for h in facts["history"])
    )


def test_lambda_needs_a_labelled_interaction():
    run = unfair_run()
    counts = np.zeros((401, 2))
    counts[400] = 1
    run = with_groups(
        replace(run, catalog=replace(run.catalog, items=[*run.catalog.items, "new"], size=401)), counts
    )
    with pytest.raises(InputError, match="nothing to act on"):
        train(run, lambda_=0.3)


def test_explicit_options_win_over_the_preset_even_at_their_default():
    run = train(unfair_run(), preset="paper", epochs=1, hardest_of=5, factors=None)
    expected = {"epochs": 1, "hardest_of": 5, "factors": 100, "batch_size": 1024, "init": "uniform"}
    assert expected.items() <= run.stages[-1].options.items()
    assert run.factors.items.shape == (400, 100)
    assert run.factors.items.mean() > 0.2


def test_the_recorded_options_repeat_the_run():
    assert same_model(train(unfair_run(), **plain().stages[-1].options), plain())


def test_without_validation_items_every_epoch_runs_and_the_last_is_kept():
    facts = train(replace(unfair_run(), validation=NO_INTERACTIONS), factors=8, patience=1).stages[-1].facts
    assert facts["best_epoch"] == len(facts["history"]) == 25
    assert facts["history"][-1]["validation_ndcg"] is None


@pytest.mark.parametrize("rate", [3, 1e6])
def test_a_diverging_fit_is_an_error(rate):
    with pytest.raises(DivergedError, match="--learning-rate"):
        train(unfair_run(), learning_rate=rate)


def test_a_model_that_ranks_far_below_popularity_says_so():
    assert "--backbone popular" in train(unfair_run(), factors=16, weight_decay=1).stages[-1].notes[0]
    assert not plain().stages[-1].notes


def test_an_option_of_bpr_is_refused_elsewhere():
    with pytest.raises(OptionError, match="cannot honour --preset"):
        train(unfair_run(), backbone="popular", preset="paper")


@pytest.mark.parametrize(("name", "ndcg"), [("bookcrossing", 0.078), ("gowalla", 0.235)])
def test_the_defaults_rank_real_data_well(data, name, ndcg):
    folder = data / "long-tail" / name
    run = prepare(folder / "train.txt", validation=folder / "tune.txt", test=folder / "test.txt")
    assert metric(train(run), "ndcg") >= ndcg


def test_a_fixed_lambda_that_leaves_a_group_short_says_so():
    trained = train(unfair_run(), lambda_=0.01, epochs=3)
    exposure = evaluate(trained).results[-1].groups["minority"]["exposure"]
    (note,) = (note for note in trained.stage("train").notes if "--lambda auto" in note)
    assert float(note.split("'minority' with ")[1].partition("%")[0]) / 100 == pytest.approx(
        exposure, abs=0.02
    )
