"""Properties of the whole pipeline, and the figures that it gives on real data."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import provfair
from provfair.data.interactions import Interactions
from tests.builders import rows_of


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), k=st.integers(1, 12), backbone=st.sampled_from(["bpr", "popular"]))
def test_lists_are_distinct_unseen_of_length_k_and_blind_to_the_test_split(seed, k, backbone):
    def lists_of(run):
        options = {"epochs": 2} if backbone == "bpr" else {}
        trained = provfair.train(provfair.upsample(run), backbone=backbone, k=k, **options)
        return rows_of(provfair.rerank(trained, best_effort=True).lists)

    run = provfair.synth(users=80, items=60, interactions=1000, seed=seed)
    lists = lists_of(run)

    seen = (run.train + run.validation).matrix(run.shape).toarray()
    assert all(len(set(items)) == len(items) == k for items in lists)
    assert not any(seen[user, items].any() for user, items in enumerate(lists))
    other_test = Interactions(run.test.users[::2], run.test.items[::-1][::2].copy())
    assert lists_of(replace(run, test=other_test)) == lists


@pytest.mark.parametrize("backbone", ["bpr", "popular"])
def test_a_user_who_has_seen_everything_gets_an_empty_list_that_is_counted(backbone):
    pairs = [("all", item) for item in "abcdef"] + [("one", "a"), ("two", "b"), ("two", "f")]
    train = pl.DataFrame(pairs, ["user", "item"], orient="row")
    groups = pl.DataFrame({"item": list("abcdef"), "kind": list("xxxyyy")})
    run = provfair.prepare(train, test=pl.DataFrame({"user": ["one"], "item": ["b"]}), providers=groups)

    fair = provfair.rerank(provfair.train(run, backbone=backbone, k=3), best_effort=True)

    assert [len(items) for items in rows_of(fair.lists)] == [0, 3, 3]
    assert provfair.evaluate(fair).metrics["short_lists"] == 1


@pytest.fixture(scope="module")
def movielens(data):
    folder = data / "ml-1m"
    groups = {
        "providers": folder / "movie_directors.csv",
        "attributes": folder / "directors.csv",
        "by": "gender",
    }
    return provfair.train(provfair.prepare(folder / "ratings.dat", min_rating=3, **groups))


def test_movielens_is_made_fair_at_under_one_percent_of_its_ndcg(movielens):
    assert not provfair.evaluate(movielens, max_delta_e=0.01).passed

    evaluation = provfair.evaluate(
        provfair.rerank(movielens), max_delta_e=0.0005, require="ndcg>=0.99*baseline"
    )

    assert evaluation.baseline.metrics["ndcg"] >= 0.110
    assert evaluation.passed


def test_movielens_is_made_fair_for_six_continents_and_with_tied_scores(movielens, data):
    continents = {"providers": data / "ml-1m" / "movie_country_continent.csv", "column": {"item": "movie_id"}}
    by_continent = provfair.evaluate(provfair.rerank(movielens, by="continent", **continents))
    tied = provfair.evaluate(provfair.rerank(provfair.train(movielens, backbone="popular")))

    assert len(by_continent.results[-1].groups) == 6
    assert by_continent.metrics["delta_e"] <= 0.001
    assert tied.metrics["delta_e"] <= 0.001


def test_movielens_as_plain_tables_gives_the_runs_own_numbers(movielens, tmp_path):
    fair = provfair.rerank(movielens, save_boosts=tmp_path / "boosts.csv")
    for name in ("lists", "candidates", "providers", "train", "test"):
        provfair.export(fair, table=name).write_csv(tmp_path / f"{name}.csv")
    tables = {name: tmp_path / f"{name}.csv" for name in ("providers", "train", "test")}
    own = provfair.evaluate(fair).results[-1]

    as_tables = provfair.evaluate(tmp_path / "lists.csv", **tables).results[0]
    boosted = (
        pl.read_csv(tmp_path / "candidates.csv")
        .join(pl.read_csv(tmp_path / "boosts.csv"), on="item")
        .select("user", "item", score=pl.col("score") + pl.col("boost"))
    )
    outside = provfair.evaluate(boosted, providers=tables["providers"]).results[0]

    assert as_tables.metrics == pytest.approx(own.metrics, abs=1e-12)
    assert np.array(list(as_tables.intervals.values())) == pytest.approx(
        np.array(list(own.intervals.values()))
    )
    assert outside.groups["female"]["exposure"] == pytest.approx(own.groups["female"]["exposure"], abs=0.001)
