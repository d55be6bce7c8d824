"""What every backbone that is fitted here promises."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import provfair
from provfair import CancelledError, OptionError, evaluate, synth, train, upsample
from provfair.backbones import BACKBONES
from provfair.core.options import parameters
from provfair.data.interactions import NO_INTERACTIONS
from tests.builders import interactions_of, rows_of

# The slow backbones learn enough from so small a run with these.
SMALL_RUN_OPTIONS = {
    "neumf": {"batch_size": 256, "learning_rate": 0.01, "epochs": 7},
    "pf": {"factors": 6, "epochs": 20},
}
FITTED = [name for name, backbone in BACKBONES.items() if backbone.learns]
every_backbone = pytest.mark.parametrize("backbone", FITTED)
every_learner = pytest.mark.parametrize("backbone", [name for name in FITTED if name != "popular"])


@cache
def small_run():
    return synth(users=400, items=150, interactions=8000, tastes=4, interaction_share=0.1)


def takes(backbone, option):
    return option in {parameter.name for parameter in parameters(BACKBONES[backbone])}


every_iterative = pytest.mark.parametrize("backbone", [name for name in BACKBONES if takes(name, "epochs")])


def fit(backbone, run=None, **options):
    try:
        return train(run or small_run(), backbone=backbone, **SMALL_RUN_OPTIONS.get(backbone, {}) | options)
    except OptionError as error:
        if isinstance(error.__cause__, ModuleNotFoundError):
            pytest.skip(str(error))
        raise


def brief_fit(backbone, run=None, **options):
    return fit(backbone, run, **{"epochs": 2} if takes(backbone, "epochs") else {}, **options)


@cache
def trained(backbone):
    return fit(backbone)


def same_candidates(first, second):
    ours, theirs = first.candidates, second.candidates
    return np.array_equal(ours.items, theirs.items) and np.array_equal(ours.scores, theirs.scores)


def top_ten(run):
    return np.array([row[:10] for row in rows_of(run.candidates)])


def hits(run):
    return run.test.matrix(run.shape).toarray()[np.arange(len(run.users))[:, None], top_ten(run)].sum()


def minority_exposure(run):
    weights = 1 / np.log2(np.arange(2, 12))
    return (run.groups().part(1)[top_ten(run)] @ weights).mean() / weights.sum()


@every_backbone
def test_candidates_are_distinct_unseen_best_first_and_hold_every_group(backbone):
    run = trained(backbone)
    seen = (run.train + run.validation).matrix(run.shape).toarray() > 0
    minority = run.groups().part(1)
    for user, items in enumerate(rows_of(run.candidates)):
        scores = run.candidates.block(user, user + 1).scores
        assert len(set(items)) == len(items) >= 100
        assert not seen[user, items].any()
        assert np.isfinite(scores).all()
        assert (np.diff(scores) <= 0).all()
        assert minority[items].sum() >= 10


@every_backbone
def test_the_best_scores_are_positive_so_that_relevance_can_be_shared_out(backbone):
    assert (trained(backbone).candidates.top(10).scores > 0).mean() > 0.95


@every_learner
def test_it_learns_tastes(backbone):
    assert hits(trained(backbone)) > 1.25 * hits(trained("popular"))


@every_learner
@pytest.mark.parametrize("strategy", ["real", "fake", "fake-by-pop"])
@pytest.mark.slow
def test_upsampled_pairs_raise_minority_exposure(backbone, strategy):
    treated = fit(backbone, upsample(small_run(), strategy=strategy, target="minority=0.5"))
    assert minority_exposure(treated) > minority_exposure(trained(backbone)) + 0.05


@every_backbone
def test_upsampled_pairs_hide_no_item(backbone):
    run = brief_fit(backbone, upsample(small_run(), strategy="fake"), candidates=150)
    assert run.candidates.found_in(run.added.matrix(run.shape)).sum() == len(run.added) > 0


@every_backbone
def test_a_seed_gives_the_same_scores_whatever_the_test_split(backbone):
    without_test = replace(small_run(), test=NO_INTERACTIONS)
    assert same_candidates(brief_fit(backbone, seed=5), brief_fit(backbone, without_test, seed=5))


@every_learner
def test_another_seed_gives_other_scores(backbone):
    assert not same_candidates(brief_fit(backbone, seed=5), brief_fit(backbone, seed=2**32 - 1))


@every_iterative
def test_it_reports_every_epoch(backbone):
    updates = []
    brief_fit(backbone, progress=updates.append)
    figures = [update.figures for update in updates if update.figures]
    assert [epoch["epoch"] for epoch in figures] == [1, 2]
    assert all({"validation_ndcg", "delta_e"} <= set(epoch) for epoch in figures)


@every_iterative
def test_it_keeps_the_model_of_its_best_epoch(backbone):
    run = trained(backbone)
    facts = run.stage("train").facts
    (reported,) = (
        epoch["validation_ndcg"] for epoch in facts["history"] if epoch["epoch"] == facts["best_epoch"]
    )
    scores = np.full(run.shape, -np.inf)
    scores[run.candidates.slot_users(), run.candidates.items] = run.candidates.scores
    scores[run.validation.users, run.validation.items] = run.validation_scores
    relevant = run.validation.matrix(run.shape).toarray()
    gains = np.take_along_axis(relevant, np.argsort(-scores, axis=1, kind="stable")[:, :10], axis=1)
    weights, counts = 1 / np.log2(np.arange(2, 12)), relevant.sum(axis=1).astype(int)
    ndcg = (gains @ weights)[counts > 0] / np.cumsum(weights)[np.minimum(counts[counts > 0], 10) - 1]
    assert ndcg.mean() == pytest.approx(reported, abs=1e-5)


@every_backbone
def test_it_stops_at_once_when_cancelled(backbone):
    updates = []

    def cancel(update):
        updates.append(update)
        raise CancelledError

    with pytest.raises(CancelledError):
        fit(backbone, progress=cancel)
    assert len(updates) == 1


@every_backbone
def test_it_prints_and_warns_of_nothing(backbone, capfd, recwarn):
    brief_fit(backbone)
    assert capfd.readouterr() == ("", "")
    assert [str(w.message) for w in recwarn if issubclass(w.category, UserWarning | RuntimeWarning)] == []


@every_backbone
def test_its_run_survives_a_round_trip_and_can_be_evaluated(backbone, tmp_path):
    trained(backbone).save(tmp_path / "run.npz")
    loaded = provfair.load(tmp_path / "run.npz")
    assert same_candidates(loaded, trained(backbone))
    assert evaluate(loaded).results[0].metrics["ndcg"] > 0


@every_backbone
def test_a_tiny_run_with_a_sated_user_a_cold_user_cold_items_and_no_validation(backbone):
    run = synth(users=4, items=6, interactions=4)
    for history, lengths in ([[0, 1, 2, 3, 4, 5], [0], [1, 0]], [0, 5, 4, 0]), ([[0]], [5, 0, 0, 0]):
        tiny = replace(run, train=interactions_of(history))
        assert brief_fit(backbone, tiny).candidates.lengths.tolist() == lengths


@every_backbone
def test_lambda_is_honoured_or_refused(backbone):
    if takes(backbone, "lambda_"):
        assert not same_candidates(brief_fit(backbone, lambda_=0.3), brief_fit(backbone))
    else:
        with pytest.raises(OptionError, match=f"--backbone {backbone} cannot honour --lambda"):
            train(small_run(), backbone=backbone, lambda_=0.3)


def test_reading_the_registry_loads_no_heavy_library():
    heavy = {"cornac", "implicit", "lightfm", "numba", "scipy.sparse", "torch"}
    code = f"import sys, provfair.backbones; print(*{heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
