import pickle

import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError, UnreachableError
from provfair.rerankers.balance import ranker
from tests.large.tables import as_parts, assert_reranked_alike, pairs, providers

GROUPS = {"providers": providers(), "by": "region", "merge": "south=north"}


@pytest.fixture
def fair(tmp_path):
    return tmp_path / "fair.parquet"


@pytest.mark.parametrize(
    "options",
    [
        {"target": "equal", "merge": ()},
        {"credit": "provider", "k": 3, "target": "equal", "tolerance": 0.02},
        {"target": "east=0.35", "at_least": True},
        {"target": "east=0.99", "best_effort": True},
    ],
)
def test_the_lists_are_those_in_memory(tmp_path, fair, options):
    scores = as_parts(pairs(300, 25, seed=0), tmp_path / "scores")
    run = assert_reranked_alike(scores, fair, **GROUPS | options)
    assert run.stages[-1].facts["lists_changed"] > 0


def test_seen_items_are_dropped_and_popularity_is_counted_over_all_shards(tmp_path, fair):
    scores = as_parts(pairs(300, 25, seed=0), tmp_path / "scores")
    train = as_parts(pairs(300, 9, seed=1, first_user=20).drop("score"), tmp_path / "train")
    run = assert_reranked_alike(scores, fair, train=train, target="head=0.2", k=5)
    assert run.stages[-1].notes[0].startswith("Dropped")
    assert pl.read_parquet(fair).join(pl.read_parquet(train), on=["user", "item"]).is_empty()


@pytest.mark.parametrize("sample_users", [2**15, 64])
def test_ties_fall_as_in_memory(tmp_path, fair, monkeypatch, sample_users):
    monkeypatch.setattr(ranker, "_SAMPLE_USERS", sample_users)
    tied = pairs(400, 15, seed=0).with_columns(score=(pl.col("score") * 2).round())
    scores = as_parts(tied, tmp_path / "scores")
    run = assert_reranked_alike(scores, fair, k=3, target="equal", **GROUPS)
    assert run.boosts is None
    assert provfair.evaluate(fair, k=3, target="equal", **GROUPS).metrics["delta_e"] < 0.002


def test_ranks_decide_for_all_when_one_users_scores_disagree(tmp_path, fair):
    rows = pairs(300, 20, seed=0).with_columns(rank=pl.col("score").rank(descending=True).over("user"))
    rows = rows.with_columns(score=pl.when(pl.int_range(pl.len()) > 0).then("score").otherwise(9.0))
    run = assert_reranked_alike(
        as_parts(rows, tmp_path / "scores"), fair, k=3, target="equal", tolerance=0.02, **GROUPS
    )
    assert "The scores disagree with the ranks" in run.stages[-1].notes[0]


def test_rows_without_scores_keep_their_order_across_parts(tmp_path, fair):
    assert_reranked_alike(
        as_parts(pairs(300, 20, seed=0).drop("score"), tmp_path / "scores"),
        fair,
        k=3,
        target="equal",
        tolerance=0.02,
        **GROUPS,
    )


def test_a_failure_leaves_the_output_as_it_was(tmp_path, fair):
    rows = pairs(300, 20, seed=0)
    fair.write_text("earlier")
    with pytest.raises(UnreachableError):
        provfair.rerank(as_parts(rows, tmp_path / "scores"), target="east=0.99", output=fair, **GROUPS)
    with pytest.raises(InputError, match="scores are all equal"):
        provfair.rerank(as_parts(rows.with_columns(score=1), tmp_path / "equal"), output=fair, **GROUPS)
    assert fair.read_text() == "earlier"


def test_every_method_gives_a_whole_run_that_can_be_saved(tmp_path, fair):
    scores = as_parts(pairs(100, 20, seed=0), tmp_path / "scores")
    run = assert_reranked_alike(scores, fair, method="det-const-sort", **GROUPS)
    run.save(tmp_path / "run.npz")
    assert provfair.export(tmp_path / "run.npz").equals(pl.read_parquet(fair))
    assert provfair.export(pickle.loads(pickle.dumps(run))).equals(pl.read_parquet(fair))
    with pytest.raises(OptionError, match=r"End it in \.csv"):
        provfair.rerank(scores, output=tmp_path / "fair.txt", **GROUPS)


def test_the_output_cannot_replace_a_part_of_the_input(tmp_path):
    scores = as_parts(pairs(100, 20, seed=0), tmp_path / "scores")
    for name in ("part-0.parquet", "fair.csv"):
        with pytest.raises(OptionError, match="would become a part of the input"):
            provfair.rerank(scores, output=scores / name, **GROUPS)


def test_the_command_pipes_the_lists_and_saves_the_boosts(tmp_path, cli):
    as_parts(pairs(300, 25, seed=0), tmp_path / "scores")
    providers().write_csv(tmp_path / "providers.csv")
    line = "rerank scores --providers providers.csv --by region --save-boosts boosts.csv"
    ours, boosts = cli(line), (tmp_path / "boosts.csv").read_text()
    theirs = cli(f"{line} --in-memory")
    assert (ours.returncode, ours.stdout, ours.stderr) == (0, theirs.stdout, theirs.stderr)
    assert boosts == (tmp_path / "boosts.csv").read_text()
    assert "Saved the lists as fair.csv" in cli(f"{line} -o fair.csv").stderr
    assert (tmp_path / "fair.csv").read_text() == ours.stdout
    cli(f"{line} -o fair.npz")
    assert len(provfair.load(tmp_path / "fair.npz").users) == 300


def test_every_constraint_gives_the_lists_in_memory(tmp_path, fair):
    scores = as_parts(pairs(300, 25, seed=0), tmp_path / "scores")
    owned = providers().with_columns(
        provider=pl.format("{}{}", pl.col("region").fill_null(""), pl.int_range(pl.len()) % 4)
    )
    limits = {"provider_floor": "0.7x", "max_gini": 0.1, "max_per_provider": 2, "keep_top": 1, "cost": "ndcg"}
    run = assert_reranked_alike(scores, fair, k=4, **GROUPS | {"providers": owned} | limits)
    assert all(constraint["met"] for constraint in run.stages[-1].facts["constraints"][1:])
