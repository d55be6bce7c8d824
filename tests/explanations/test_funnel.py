"""The funnel and the providers' rows, against cases worked by hand."""

import csv
import io
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import provfair
from provfair import explain
from provfair.explanations.funnel import expected_by_popularity

# Item e is shared, and f has no label.
PROVIDERS = pl.DataFrame(
    {
        "item": list("abcdeef"),
        "artist_id": ["m1", "m2", "w1", "w2", "m1", "w1", "x"],
        "artist_name": ["Max", "=Mo <b>", "Wen", "Wu", "Max", "Wen", None],
        "gender": ["male", "male", "female", "female", "male", "female", None],
    }
)
TRAIN = pl.DataFrame({"user": [1, 2, 3, 1, 2, 3, 1, 1], "item": list("aaabbbcf")})
SCORES = pl.DataFrame({"user": [1, 1, 1, 2, 2, 2], "item": list("abcaeb"), "score": [3, 2, 1] * 2})
OPTIONS = {"providers": PROVIDERS, "by": "gender", "attention": "3,1"}


def test_each_steps_shares_and_survivors():
    result = explain(SCORES, train=TRAIN, **OPTIONS)
    female, male = result.funnels
    assert female.shares == pytest.approx(
        {"catalog": 2.5 / 5, "interactions": 1 / 7, "candidates": 1.5 / 6, "exposure": 0.5 / 8}
    )
    assert list(female.survivors.items.values()) == [3, 1, 2, 1]
    assert list(female.survivors.providers.values()) == [2, 1, 1, 1]
    assert list(male.survivors.providers.values()) == [2, 2, 2, 2]
    assert list(result.overall.items.values()) == [6, 4, 4, 3]
    assert list(result.overall.providers.values()) == [5, 4, 3, 3]


def test_each_providers_row_with_traffic_and_a_baseline():
    traffic = pl.DataFrame({"user": [1, 2], "requests": [1, 3]})
    earlier = pl.DataFrame({"user": [1, 1, 2, 2], "item": list("dada"), "rank": [1, 2] * 2})
    rows = explain(SCORES, baseline=earlier, traffic=traffic, **OPTIONS).providers()
    keys = ("name", "group:gender", "items", "items_shown", "candidate_slots", "slots", "mean_position")
    assert [[row[key] for key in keys] for row in rows[:4]] == [
        ["Max", "male", 2, 2, 7, 7, 10 / 7],
        ["Wen", "female", 2, 1, 4, 3, 2],
        ["=Mo <b>", "male", 1, 1, 4, 1, 2],
        ["Wu", "female", 1, 0, 0, 0, None],
    ]
    assert [row["exposure"] * 16 for row in rows] == [13.5, 1.5, 1, 0, 0]
    assert [row["change"] * 16 for row in rows] == [9.5, 1.5, 1, -12, 0]


@pytest.mark.parametrize("penalty", [1, 0.5])
def test_popularity_explains_a_gap_only_as_far_as_equally_popular_items_do_equally_well(penalty):
    # 40 popular items, of which 4 are the minority's, and 160 others, of which half are.
    counts, is_minority = np.repeat([9, 1], [40, 160]), np.r_[np.arange(40) < 4, np.arange(160) % 2 == 0]
    shown = counts**2 * np.where(is_minority, penalty, 1)
    expected = expected_by_popularity(shown, counts, np.ones(200, bool))
    assert expected.sum() == pytest.approx(shown.sum())
    items = np.arange(200)
    result = explain(
        pl.DataFrame({"user": items, "item": items, "rank": 1, "impressions": shown}),
        train=pl.DataFrame(
            {"user": np.concatenate([np.arange(n) for n in counts]), "item": items.repeat(counts)}
        ),
        providers=pl.DataFrame({"item": items, "group": np.where(is_minority, "few", "many")}),
        k=1,
    )
    popular, other = 81 * (36 + 4 * penalty), 80 + 80 * penalty
    actual = (4 * 81 + 80) * penalty / (popular + other)
    left = actual - (0.1 * popular + 0.5 * other) / (popular + other)
    assert result.focus.gap_at_equal_popularity == pytest.approx(left, abs=1e-12)
    assert (result.focus.group, result.focus.cause) == ("few", "interactions")


def test_the_figures_are_those_of_evaluate_for_every_attribute_and_before_reranking():
    trained = provfair.train(provfair.synth(users=150, items=100), backbone="svd", factors=8)
    run = provfair.rerank(trained)
    options = {"by": [trained.groups().by, "popularity"], "traffic": "activity"}
    before, after = provfair.evaluate(run, similarity=False, **options).results
    funnels = explain(run, **options).funnels
    assert len(funnels) == 4
    for funnel in funnels:
        plain, final = (result.attributes[funnel.by].groups[funnel.group] for result in (before, after))
        assert (funnel.shares["plain"], funnel.baseline) == (plain["exposure"],) * 2
        for step in "catalog", "interactions", "exposure":
            assert funnel.shares[step] == pytest.approx(final[step])
        providers = funnel.survivors.providers
        assert providers["exposure"] / providers["catalog"] == pytest.approx(final["providers_shown"])


def test_no_figure_depends_on_where_a_block_of_lists_ends(examples, monkeypatch):
    def figures(**more):
        tables = {name: examples / f"{name}.csv" for name in ("providers", "train")}
        result = explain(examples / "scores.csv", traffic="activity", **tables, **more)
        return pl.DataFrame(result.providers()).sort("provider")

    whole = figures(in_memory=True)
    monkeypatch.setattr("provfair.data.ranked._SLOTS_PER_BLOCK", 1000)
    assert_frame_equal(figures(), whole)


def test_a_log_without_users_counts_impressions_at_their_positions():
    log = pl.DataFrame({"item": list("aacd"), "position": [1, 2, 2, 3], "impressions": [10, 30, 20, 99]})
    result = explain(log, **OPTIONS)
    assert result.funnels[0].shares == pytest.approx({"catalog": 0.5, "exposure": 20 / 80})
    assert result.providers()[0]["mean_position"] == 1.75


def test_every_format_keeps_names_as_text(cli, tmp_path):
    SCORES.with_columns(pl.col("item").replace({"a": "b", "b": "a"})).write_csv(tmp_path / "s.csv")
    PROVIDERS.write_csv(tmp_path / "p.csv")
    line = "explain s.csv --providers p.csv --by gender -k 2 --group male"
    assert next(csv.DictReader(io.StringIO(cli(f"{line} --format csv").stdout)))["name"] == "'=Mo <b>"
    assert r"Mo \<b\>" in cli(f"{line} --format markdown --report r.html").stdout
    assert "Mo &lt;b&gt;" in (tmp_path / "r.html").read_text()
    result = json.loads(cli(f"{line} --format json").stdout)
    assert result["attributes"]["gender"]["groups"]["female"]["shares"]["candidates"] == 0.25


def test_many_groups_still_fit_a_small_terminal(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    run = provfair.synth(users=150, items=100)
    table = provfair.export(run, table="providers")
    table.with_columns(land=pl.format("country {}", pl.int_range(pl.len()) % 30)).write_csv(
        tmp_path / "p.csv"
    )
    provfair.rerank(provfair.train(run, backbone="popular"), tolerance=0.05).save(tmp_path / "run.npz")
    done = cli(f"explain run.npz --providers p.csv --by land --by {run.groups().by} -q")
    lines = done.stdout.splitlines()
    assert "more groups" in done.stdout
    assert sum(max(len(line) - 1, 0) // 80 + 1 for line in lines) <= 37


def test_on_movielens_few_women_directors_are_shown(data):
    folder = data / "ml-1m"
    tables = {"providers": folder / "movie_directors.csv", "attributes": folder / "directors.csv"}
    run = provfair.prepare(folder / "ratings.dat", min_rating=3, by="gender", **tables)
    focus = explain(provfair.train(run, backbone="svd")).focus
    assert (focus.group, focus.cause) == ("female", "interactions")
    assert [round(focus.shares[step], 4) for step in ("catalog", "interactions")] == [0.0555, 0.0295]
    assert focus.survivors.providers["exposure"] < 25 < 119 == focus.survivors.providers["catalog"]
