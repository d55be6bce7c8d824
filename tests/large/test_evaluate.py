import json
from contextlib import nullcontext

import polars as pl
import pytest

import provfair
from provfair import CancelledError, InputError, ProvfairError
from tests.io.files import lists_of, read
from tests.large.tables import as_parts, assert_evaluated_alike, in_one_block, pairs, providers


@pytest.fixture
def tables(tmp_path):
    """Users who are only in some tables, repeated and unrated interactions, and test pairs that leak."""
    train = pairs(700, 8, seed=2, first_user=50).rename({"score": "rating"})
    test = pl.concat([pairs(700, 3, seed=3, first_user=150).drop("score"), train.head(40).drop("rating")])
    return {
        "providers": providers(),
        "by": "region",
        "train": as_parts(pl.concat([train, train.head(100)]), tmp_path / "train"),
        "test": as_parts(test, tmp_path / "test"),
    }


@pytest.mark.parametrize(
    "options", [{}, {"credit": "provider", "target": "interactions", "k": 4}, {"by": "popularity"}]
)
def test_the_numbers_are_those_in_memory(tmp_path, tables, options):
    new = as_parts(pairs(800, 12, seed=0), tmp_path / "new", 5)
    old = as_parts(pairs(750, 10, seed=1, first_user=100), tmp_path / "old")
    evaluation = assert_evaluated_alike(new, baseline=old, require="ndcg>=2*baseline", **tables | options)
    assert evaluation.results[1].differences["ndcg"].interval is not None
    assert not evaluation.passed


def test_several_attributes_with_attention_traffic_and_exclusions(tmp_path, tables):
    new = as_parts(pairs(800, 12, seed=0), tmp_path / "new")
    old = as_parts(pairs(750, 10, seed=1, first_user=100), tmp_path / "old")
    options = {
        "by": ["region", "popularity"],
        "attention": "1,0.5,0.7",
        "traffic": "activity",
        "exclude": ["i3", "i7"],
    }
    evaluation = assert_evaluated_alike(new, baseline=old, require="delta_e<=0.01", **tables | options)
    assert [check.attribute for check in evaluation.gate.checks] == ["region", "popularity"]
    assert 0 < evaluation.metrics["rbo"] < 0.2


def test_intervals_are_the_same_when_users_share_buckets(tmp_path):
    lists = as_parts(pairs(9_000, 2, seed=0), tmp_path / "lists")
    test = pairs(9_000, 2, seed=1).drop("score")
    assert_evaluated_alike(lists, pairs(9_000, 1, seed=2), test=test, providers=providers(), by="region")


def test_items_outside_the_catalog_are_hits_in_every_table(tmp_path):
    def lists(*items):
        return pl.DataFrame({"user": "u", "item": items})

    new = as_parts(lists("x", "a", "b"), tmp_path / "new")
    old = as_parts(lists("y", "z", "a"), tmp_path / "old")
    train = pl.DataFrame({"user": list("uvvvvv"), "item": list("cabyde")})
    assert_evaluated_alike(new, old, train=train, test=lists("z", "w", "x"), by="popularity")


def test_a_hand_worked_case_with_a_user_in_two_parts(tmp_path):
    rows = pl.DataFrame({"user": [1, 2, 1], "item": ["a", "a", "b"], "score": [0.1, 0.5, 0.9]})
    groups = pl.DataFrame({"item": ["a", "b"], "gender": ["f", "m"]})
    result = provfair.evaluate(as_parts(rows, tmp_path / "lists"), providers=groups, k=1).results[0]
    assert (result.users, result.groups["m"]["exposure"]) == (2, 0.5)


def test_padding_repeated_rows_and_unknown_items(tmp_path):
    rows = pairs(600, 8, seed=0)
    odd = pl.DataFrame({"user": ["nobody", "x", "x"], "item": ["-1", "-1", "new"], "score": [0.0, 0.0, 1.0]})
    lists = as_parts(pl.concat([rows, odd, rows.head(3)]), tmp_path / "lists")
    evaluation = assert_evaluated_alike(lists, providers=providers(), by="region")
    assert "Left out 3 repeated rows." in evaluation.stages[str(lists)][0].summary[1]


def test_a_partitioned_folder_with_a_list_in_each_row(tmp_path):
    nested = pairs(900, 10, seed=0).group_by("user").agg(recommendations=pl.struct("item", rating="score"))
    nested.with_columns(day=pl.int_range(pl.len()) % 3).write_parquet(tmp_path / "als", partition_by="day")
    (tmp_path / "als" / "_SUCCESS").touch()
    nested.clear().write_parquet(tmp_path / "als" / "day=0" / "empty.parquet")
    assert (
        assert_evaluated_alike(tmp_path / "als", providers=providers(), by="region").results[0].users == 900
    )


def test_any_metric_can_be_gated_at_any_size(tmp_path, tables):
    lists = as_parts(pairs(800, 5, seed=0), tmp_path / "lists")
    assert assert_evaluated_alike(lists, require=["diversity>=0.5", "serendipity>=0.5"], **tables).passed


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_ndjson, pl.DataFrame.write_ipc])
def test_every_format_is_read_in_chunks(tmp_path, write):
    rows = pairs(600, 10, seed=0).with_columns(title=pl.lit('On "two",\nlines'))
    write(rows, tmp_path / "lists")
    options = {"providers": providers(), "by": "region"}
    evaluation = assert_evaluated_alike(tmp_path / "lists", **options)
    assert evaluation.metrics == provfair.evaluate(rows, **options).metrics


def test_the_lists_are_those_of_a_plain_sort(tmp_path):
    rows = pairs(700, 12, seed=0)
    run = read(as_parts(rows, tmp_path / "lists"))
    expected = rows.sort("score", descending=True).group_by("user").agg("item")
    assert lists_of(run) == dict(expected.rows())
    assert list(run.users) == rows["user"].unique(maintain_order=True).to_list()
    assert (run.users[-1], list(run.users[5:7])) == (list(run.users)[-1], list(run.users)[5:7])


def test_a_gap_in_a_late_block(tmp_path):
    rows = pairs(900, 5, seed=0).sort("user").with_columns(position=pl.int_range(pl.len()).over("user"))
    rows[-1, "position"] = 8
    assert read(rows.drop("score")).candidates.positions.tolist() == rows["position"].to_list()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_text_that_turns_foreign_and_then_bad_far_down(encoding, end):
    lines = ["user,item", *(f"u{n},a" for n in range(9_000)), "Zoë,café", "Åsa,thé"]
    assert lists_of(read(end.join(lines).encode(encoding)))["Zoë"] == ["café"]
    with pytest.raises(InputError, match="line 9004: 'u,a,b' has too many"):
        read(end.join([*lines, "u,a,b", "v,a"]).encode(encoding))


def _with(column, value):
    return lambda rows: pl.concat(
        [rows, rows.head(1).with_columns(pl.lit(value, rows[column].dtype).alias(column))]
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_with("score", 7.0), r"part-0.parquet, row 1 and \S+part-2.parquet, row 1801: .* same item twice"),
        (_with("score", float("nan")), r"part-2.parquet, row 1801: 'score' is 'nan'"),
        (_with("user", None), r"part-2.parquet, row 1801: 'user' is empty"),
        (
            lambda rows: _with("model", "b")(rows.with_columns(model=pl.lit("a"))),
            "'model' tells the rows apart",
        ),
        (lambda rows: rows.with_columns(pl.col("item").str.to_uppercase()), "upper and lower case"),
        (lambda rows: rows.with_columns(item=pl.lit("-1")), "nothing but padding"),
    ],
)
def test_bad_rows_are_refused_as_in_memory(tmp_path, spoil, message):
    rows = spoil(pairs(600, 10, seed=0))
    (lists := tmp_path / "lists").mkdir()
    for number, part in enumerate([rows[:1800], rows[1800:3600], rows[3600:]]):
        part.write_parquet(lists / f"part-{number}.parquet")
    errors = []
    for size in (nullcontext, in_one_block):
        with size(), pytest.raises(InputError, match=message) as caught:
            provfair.evaluate(lists, providers=providers(), by="region")
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_users_who_do_not_match_are_refused_with_the_cause(tmp_path):
    lists = as_parts(pairs(900, 5, seed=0), tmp_path / "lists")
    test = pairs(900, 3, seed=1).with_columns(pl.col("user").str.to_uppercase())
    with pytest.raises(InputError, match=r"only 0 of 900 users .* upper and lower case"):
        provfair.evaluate(lists, test=test.drop("score"), providers=providers(), by="region")


def test_ratings_are_judged_over_the_whole_table(tmp_path):
    lists = as_parts(pairs(900, 5, seed=0), tmp_path / "lists")
    rated = pairs(900, 9, seed=1).rename({"score": "rating"}).sort("rating")
    options = {"train": as_parts(rated, tmp_path / "train"), "by": "popularity"}
    assert_evaluated_alike(lists, min_rating=0.4, **options)
    with pytest.raises(InputError, match=f"the highest is {rated['rating'].max()}"):
        provfair.evaluate(lists, min_rating=2, **options)


def test_parts_that_do_not_belong_are_named(tmp_path):
    lists = as_parts(pairs(900, 5, seed=0), tmp_path / "lists")
    providers().write_parquet(lists / "stray.parquet")
    with pytest.raises(InputError, match=r"stray\.parquet has the columns"):
        provfair.evaluate(lists, providers=providers(), by="region")
    (lists / "stray.parquet").write_bytes((lists / "part-0.parquet").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"Cannot read \S+stray\.parquet"):
        provfair.evaluate(lists, providers=providers(), by="region")


def test_scores_that_the_first_chunks_lack_are_refused(tmp_path):
    rows = pairs(900, 5, seed=0).with_columns(
        rank=1, score=pl.when(pl.int_range(pl.len()) >= 2_500).then("score")
    )
    with pytest.raises(InputError, match=r"part-1.parquet, row 1151: .* Earlier rows have no score"):
        provfair.evaluate(as_parts(rows, tmp_path / "lists"), providers=providers(), by="region")


def test_a_cancel_removes_the_temporary_files(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()

    def cancel(update):
        if update.task.startswith("Ordering") and update.done:
            raise CancelledError

    lists = as_parts(pairs(900, 10, seed=0), tmp_path / "lists")
    with pytest.raises(CancelledError):
        provfair.evaluate(lists, providers=providers(), by="region", scratch=scratch, progress=cancel)
    assert not list(scratch.iterdir())
    with pytest.raises(ProvfairError, match=r"Cannot keep temporary files in \S+absent"):
        provfair.evaluate(lists, providers=providers(), by="region", scratch=tmp_path / "absent")


def test_compared_values_at_any_size(tmp_path):
    rows = pl.concat([pairs(500, 5, seed).with_columns(model=seed) for seed in (0, 1)])
    options = {"providers": providers(), "by": "region", "compare": "model"}
    assert len(assert_evaluated_alike(as_parts(rows, tmp_path / "lists"), **options).results) == 2


def test_in_memory_writes_no_file(tmp_path):
    options = {"providers": providers(), "by": "region", "scratch": tmp_path / "absent"}
    assert provfair.evaluate(pairs(900, 5, seed=0), in_memory=True, **options).results[0].users == 900


def test_the_command_gates_and_writes_the_same_report(tmp_path, tables, cli, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    as_parts(pairs(800, 12, seed=0), tmp_path / "new")
    as_parts(pairs(800, 12, seed=1), tmp_path / "old")
    providers().write_csv(tmp_path / "providers.csv")
    line = (
        "evaluate new --baseline old --test test --providers providers.csv --by region --max-delta-e 0.0001"
    )
    done = cli(f"{line} --format json --report pieces.html")
    assert done.returncode == cli(f"{line} --in-memory --report whole.html").returncode == 1
    assert json.loads(done.stdout)["results"][1]["users"] == 800
    assert (tmp_path / "pieces.html").read_text() == (tmp_path / "whole.html").read_text()
