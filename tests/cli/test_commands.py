import json

import polars as pl
import pytest

import provfair
from provfair_cli.main import COMMANDS

RERANK = "rerank scores.csv --providers providers.csv"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(command, cli):
    result = cli(f"{command} --help")
    assert result.returncode == 0
    assert f"provfair {command}" in result.stdout.partition("Examples:")[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{RERANK} -o scores.csv", "also an input"),
        (f"{RERANK} -o ./providers.csv", "also an input"),
        (f"{RERANK} -o nowhere/fair.csv", "does not exist"),
        (f"{RERANK} -o same.csv --save-boosts same.csv", "same file"),
        (f"{RERANK} -o fair.npz --format csv", "does not fit"),
        (f"{RERANK} -k 0", "-k takes a whole number"),
        (f"{RERANK} -k 10001", "at most 10,000"),
        (f"{RERANK} --tolerance nan", "--tolerance takes a number"),
        (f"{RERANK} --alpha 0.1", "cannot honour --alpha"),
        (f"{RERANK} --method far --target equal", "takes no --target"),
        ("prepare ratings.csv -o data.csv", "writes a run"),
        ("train ratings.csv", "is not a run"),
        ("evaluate lists.csv --providers providers.csv --report lists.csv", "also an input"),
        ("evaluate lists.csv --providers providers.csv --max-delta-e 1", "never fail"),
        ("evaluate lists.csv --train train.csv --max-delta-e 0.1", "none were chosen"),
        ("evaluate lists.csv --bogus", "No such option"),
        ("evaluate lists.csv --providers providers.csv --group male --group female", "takes one value"),
        (f"{RERANK} -o fair.csv.gz", "writes no .gz"),
        (f"{RERANK} -o fair.json", "what its ending says"),
        ("evaluate lists.csv --providers providers.csv -o page.html", "what its ending says"),
        ("evaluate lists.csv --test test.csv --max-delta-e 0.1", "none were chosen"),
        ("rerank scores.csv", "no groups"),
        ("bogus", "No such command"),
    ],
)
def test_a_mistake_is_exit_2_and_changes_no_file(arguments, message, examples, cli):
    before = {path: path.read_bytes() for path in examples.iterdir()}
    result = cli(arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert {path: path.read_bytes() for path in examples.iterdir()} == before


def test_a_bug_is_exit_2_without_a_traceback(examples, cli, monkeypatch):
    monkeypatch.setattr("provfair.metrics.estimate.t_quantile", lambda degrees: 1 / 0)
    result = cli("evaluate lists.csv --providers providers.csv --max-delta-e 0.01")
    assert result.returncode == 2
    assert "This is a bug" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_ending_chooses_the_format(examples, cli):
    for name in ("fair.csv", "fair.tsv", "fair.parquet", "fair.npz"):
        assert cli(f"{RERANK} -o {name}").returncode == 0
    lists = pl.read_csv(examples / "fair.csv")
    assert pl.read_csv(examples / "fair.tsv", separator="\t").equals(lists)
    assert pl.read_parquet(examples / "fair.parquet").rows() == lists.rows()
    assert provfair.export(examples / "fair.npz").rows() == lists.rows()
    assert lists.join(pl.read_csv(examples / "scores.csv"), on=["user", "item", "score"]).height == 3000


def test_inspect_shows_the_counts_and_how_the_run_was_made(examples, cli):
    cli("prepare ratings.csv --providers providers.csv --min-rating 4 --seed 7 -o data.npz")
    cli("train data.npz --backbone popular -o trained.npz")
    rated_4 = pl.read_csv(examples / "ratings.csv").filter(pl.col("rating") >= 4).height

    described = json.loads(cli("inspect trained.npz --format json").stdout)
    shown = cli("inspect trained.npz --diagnostics").stdout

    assert (described["interactions"], described["groups"]["female"]["items"]) == (rated_4, 60)
    assert described["stages"][0]["options"]["seed"] == 7
    assert "--min-rating 4" in shown
    assert "Diagnostics" in shown
    assert "exposure_per_provider_mean" in cli("inspect trained.npz --diagnostics --format csv").stdout


def test_a_run_takes_other_groups_but_not_other_splits(examples, cli):
    cli("prepare ratings.csv -o data.npz")
    cli("train data.npz --backbone popular -o trained.npz")
    assert cli("rerank trained.npz --providers providers.csv -o fair.npz").returncode == 0
    assert cli("evaluate fair.npz --max-delta-e 0.001").returncode == 0
    assert "applies to tables" in cli("evaluate fair.npz --test test.csv").stderr
    assert "applies to tables" in cli("evaluate fair.npz lists.csv --test test.csv").stderr


def test_without_groups_accuracy_is_measured_and_items_get_floors(examples, cli):
    alone = json.loads(cli("evaluate lists.csv --test test.csv --format json").stdout)
    full = json.loads(
        cli("evaluate lists.csv --test test.csv --providers providers.csv --format json").stdout
    )
    assert (alone["by"], alone["results"][0]["metrics"]["delta_e"]) == (None, None)
    assert alone["results"][0]["metrics"]["ndcg"] == full["results"][0]["metrics"]["ndcg"]
    assert "NDCG" in cli("evaluate lists.csv --test test.csv").stdout

    assert cli("rerank scores.csv --method ilp --lambda 0 --max-per-item 30 -o capped.csv").returncode == 0
    assert pl.read_csv(examples / "capped.csv")["item"].value_counts()["count"].max() == 30
    assert cli("rerank scores.csv --method fair-rec -o floors.csv").returncode == 0
    assert pl.read_csv(examples / "floors.csv")["item"].n_unique() == 200


def test_one_compared_value_can_be_the_baseline_of_the_others(examples, cli):
    (examples / "all.csv").write_text("model,user,item\nnew,u1,i075\nold,u1,i098\nold,u2,i098\n")
    command = "evaluate all.csv --providers providers.csv --compare model --require 'users>=baseline'"
    result = cli(f"{command} --baseline old --format json")
    assert [system["name"] for system in json.loads(result.stdout)["results"]] == ["old", "new"]
    assert result.returncode == 1
    assert "'new', 'old'" in cli(f"{command} --baseline older").stderr


def test_a_gate_does_not_judge_lists_that_are_mostly_empty(examples, cli):
    (examples / "thin.csv").write_text("user,item\nu1,i075\nu2,-1\nu3,-1\n")
    result = cli("evaluate thin.csv --providers providers.csv --max-delta-e 0.5")
    assert result.returncode == 2
    assert "2 of its 3 lists are empty" in result.stderr
