"""What takes the whole table to decide must not depend on where its chunks and blocks end."""

import json

import polars as pl
import pytest

import provfair
from provfair import InputError
from tests.io.files import file, lists_of, read, rows
from tests.large.tables import assert_evaluated_alike

USERS = 3_000
PROVIDERS = pl.DataFrame({"item": list("abc"), "kind": list("xxy")})


def rank_by_rank(**scores):
    return pl.concat(
        pl.DataFrame({"user": range(USERS)}).with_columns(item=pl.lit(item), score=pl.lit(score, pl.Float64))
        for item, score in scores.items()
    )


def share_of_y(lists, **options):
    evaluation = assert_evaluated_alike(lists, providers=PROVIDERS, **options)
    return evaluation.to_dict()["results"][0]["groups"]["y"]["exposure"]


@pytest.mark.parametrize(
    ("scores", "is_shown"),
    [
        ({"a": 0.9, "b": 0.5, "c": -1e9 + 0.5}, False),
        ({"c": -100, "a": 0.9, "b": 0.5}, False),
        ({"a": -50, "b": -500, "c": -1000}, True),
        ({"c": -1000, "b": -500, "a": -50}, True),
    ],
)
def test_masks(scores, is_shown):
    assert (share_of_y(rank_by_rank(**scores)) > 0) == is_shown


def test_a_second_request_far_down():
    first = rank_by_rank(a=0.9).with_columns(request_id=pl.lit("r1"))
    second = rank_by_rank(c=0.9).with_columns(request_id=pl.lit("r2")).tail(1)
    run = read(pl.concat([first, second]))
    assert run.candidates.lengths.tolist() == [1] * (len(first) + 1)


def test_clicks_before_all_the_rows_without_one():
    test = rank_by_rank(a=1, b=0).select("user", "item", rating=5, clicked="score")
    with pytest.raises(InputError, match="'clicked' is '0' in 3,000 rows"):
        read(rank_by_rank(a=0.9), test=test)


def test_a_decimal_comma_makes_every_point_a_thousands_mark(tmp_path):
    lines = [f"u{user};{cells}" for cells in ("c;1.200", "a;900,5") for user in range(4 * USERS)]
    (path := tmp_path / "lists.csv").write_text("\n".join(["user;item;score", *lines]))
    assert share_of_y(path, k=1) == 1


def test_one_odd_list_alone_in_the_last_block():
    tidy = rank_by_rank(a=0.9).with_columns(rank=1)
    tidy = pl.concat([tidy, rank_by_rank(b=0.5).with_columns(rank=2)]).filter(pl.col("user") < 752)
    odd = pl.DataFrame({"user": 752, "item": list("abc"), "score": [0.1, 0.2, 0.9], "rank": [1, 1, 3]})
    assert lists_of(read(pl.concat([tidy, odd], how="vertical_relaxed")))["752"] == list("bac")


def test_one_users_gap_moves_no_tie_of_another():
    run = read("user,item,rank\nu,a,1\nu,b,3\nu,c,3\nv,a,1\nv,b,40\n")
    assert run.candidates.positions.tolist() == [0, 1, 2, 0, 39]


def test_whole_scores_at_the_start_of_a_json_mapping():
    lists = {f"u{user}": [{"item": "a", "score": 1 if user < 200 else 0.25}] for user in range(201)}
    assert rows(read(json.dumps(lists)), "candidates")[-1] == ("u200", "a", 1, 0.25)


def test_json_columns_with_their_rows_in_another_order():
    columns = {"user": {"0": "u", "1": "u"}, "item": {"1": "c", "0": "a"}, "score": {"0": 0.9, "1": 0.1}}
    with pytest.raises(InputError, match="same rows"):
        read(json.dumps(columns))


@pytest.mark.parametrize(
    "test",
    [file(json.dumps({"u": ["a"], "v": []})), pl.DataFrame({"user": ["u", "v"], "items": [["a"], []]})],
)
def test_an_empty_list_of_interactions(test):
    assert rows(read("user,item\nu,a\nv,b\n", test=test), "test") == [("u", "a")]


def test_parts_whose_types_differ(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    pl.DataFrame({"user": [2**60, 2**60 + 1], "item": ["a", "b"]}).write_parquet(folder / "0.parquet")
    pl.DataFrame({"user": [5.0], "item": ["c"]}).write_parquet(folder / "1.parquet")
    assert lists_of(read(folder)) == {str(2**60): ["a"], str(2**60 + 1): ["b"], "5": ["c"]}
    pl.DataFrame({"user": [5], "item": [["a", "c"]]}).write_parquet(folder / "1.parquet")
    with pytest.raises(InputError, match="holds lists in only one"):
        provfair.evaluate(folder, providers=PROVIDERS)


def test_a_later_part_with_no_list_at_all(tmp_path):
    (folder := tmp_path / "parts").mkdir()
    pl.DataFrame({"user": range(USERS), "items": [["c"]] * USERS}).write_parquet(folder / "0.parquet")
    pl.DataFrame({"user": [USERS], "items": [None]}).write_parquet(folder / "1.parquet")
    assert share_of_y(folder) == 1
