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
    monkeypatch.setattr("provfair.metrics.scorecard.gini", lambda amounts: 1 / 0)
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


def test_a_run_takes_other_groups_but_not_other_splits(examples, cli):
    cli("prepare ratings.csv -o data.npz")
    cli("train data.npz --backbone popular -o trained.npz")
    assert cli("rerank trained.npz --providers providers.csv -o fair.npz").returncode == 0
    assert cli("evaluate fair.npz --max-delta-e 0.001").returncode == 0
    assert "applies to tables" in cli("evaluate fair.npz --test test.csv").stderr
