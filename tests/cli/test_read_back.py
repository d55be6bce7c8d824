"""provfair's own output raises no note when it is read back."""

import json

import polars as pl
import pytest


@pytest.fixture
def quiet_success(examples, cli):
    """Runs a command that must succeed without a note."""

    def run(command):
        is_measured = command.startswith("evaluate")
        result = cli(f"{command} --format json" if is_measured else command)
        assert result.returncode == 0, result.stderr
        assert "Note" not in result.stderr
        if is_measured:  # the JSON's notes also say which metrics lack an input
            notes = [note for system in json.loads(result.stdout)["results"] for note in system["notes"]]
            assert [note for note in notes if not note.startswith("No ")] == []

    return run


def test_a_runs_tables(quiet_success):
    quiet_success("prepare ratings.csv --providers providers.csv -o data.npz")
    quiet_success("upsample data.npz -o more.npz")
    quiet_success("train more.npz --backbone svd -o trained.npz")
    quiet_success("rerank trained.npz -o fair.npz")
    names = {table: f"own-{table}.csv" for table in ("lists", "candidates", "providers", "train", "test")}
    for table, name in names.items():
        quiet_success(f"export fair.npz --table {table} -o {name}")
    tables = " ".join(f"--{table} {names[table]}" for table in ("providers", "train", "test"))

    quiet_success(f"evaluate {names['lists']} --baseline {names['candidates']} {tables}")
    quiet_success(f"rerank {names['candidates']} {tables} -o again.csv")
    quiet_success(
        f"prepare {names['train']} --test {names['test']} --providers {names['providers']} -o again.npz"
    )


@pytest.mark.parametrize(
    ("columns", "options"),
    [([], ""), (["request"], ""), (["requests"], ""), (["request", "requests"], "--sortable-scores")],
)
def test_reranked_and_served_lists(quiet_success, cli, examples, columns, options):
    number = pl.col("user").str.slice(1).cast(int)
    extra = {"request": "r" + number.cast(str), "requests": 1 + number % 4}
    scores = pl.read_csv(examples / "scores.csv").with_columns(**{name: extra[name] for name in columns})
    scores.write_csv(examples / "given.csv")

    cli(f"rerank given.csv --providers providers.csv --save-policy policy.json -o fair.csv {options}")
    cli(f"apply policy.json given.csv -o served.csv {options}")

    quiet_success("evaluate served.csv --baseline fair.csv --providers providers.csv --max-delta-e 0.01")
