"""The svd backbone, against NumPy's exact SVD of the dense matrix."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import provfair
from provfair import evaluate, synth, train, upsample
from provfair.data.interactions import NO_INTERACTIONS


@pytest.fixture(scope="module")
def run():
    return synth(users=300, items=80, interactions=6000, tastes=4, interaction_share=0.1)


def exact_scores(run, rank, exponent):
    counts = np.zeros(run.shape)
    for pairs in (run.train, run.added):
        np.add.at(counts, (pairs.users, pairs.items), 1)
    by_user = np.diag(counts.sum(axis=1) ** -0.5)
    by_item = np.diag(np.maximum(counts.sum(axis=0), 1) ** -exponent)
    _, values, rows = np.linalg.svd(by_user @ counts @ by_item)
    top = rows[:rank]
    return counts @ by_item @ top.T @ np.diag(values[:rank] / values[0]) @ top @ np.linalg.inv(by_item)


def scores_of(run):
    return run.factors.users @ run.factors.items.T


@pytest.mark.parametrize(("rank", "exponent"), [(1, 0), (4, 0.25), (12, 0.5), (200, 1)])
@pytest.mark.parametrize("upsampled", [False, True])
def test_it_converges_to_the_exact_svd(run, rank, exponent, upsampled):
    run = upsample(run) if upsampled else run
    trained = train(run, backbone="svd", factors=rank, item_exponent=exponent, iterations=100)
    assert scores_of(trained) == pytest.approx(exact_scores(run, rank, exponent), abs=2e-3)


def test_the_default_iterations_come_close_to_it(run):
    exact = exact_scores(run, 4, 0.25)
    error = scores_of(train(run, backbone="svd", factors=4)) - exact
    assert np.linalg.norm(error) < 0.1 * np.linalg.norm(exact)


def test_the_thread_count_changes_nothing():
    run = synth(users=3000, items=2000, tastes=4)
    factors = []
    for threads in (1, 4):
        with threadpool_limits(threads):
            factors.append(train(run, backbone="svd", threads=threads).factors)
    assert np.array_equal(factors[0].users, factors[1].users)
    assert np.array_equal(factors[0].items, factors[1].items)


def test_it_reports_validation_ndcg_where_there_is_a_validation_split(run):
    assert "validation NDCG@10" in train(run, backbone="svd").stages[-1].summary[1]
    bare = train(replace(run, validation=NO_INTERACTIONS), backbone="svd")
    assert "NDCG" not in " ".join(bare.stages[-1].summary)


def test_on_movielens_it_is_accurate_and_upsampling_lifts_women_directors(data):
    files = data / "ml-1m"
    tables = {"providers": files / "movie_directors.csv", "attributes": files / "directors.csv"}
    run = provfair.prepare(files / "ratings.dat", **tables, by="gender", min_rating=3)
    plain, treated = (
        evaluate(train(source, backbone="svd"), similarity=False).metrics for source in (run, upsample(run))
    )
    assert plain["ndcg"] >= 0.115
    assert treated["exposure_ratio"] > plain["exposure_ratio"] + 0.2
