"""Wide tables, adjacency lines and TREC files."""

from math import log2

import pandas as pd
import pytest

from provfair import InputError
from tests.io.files import file, lists_of, measure, prepare, read, rows

BODY = "1,13,14,11\n2,15,12,16\n3,14,16,\n"
LISTS = {"1": ["13", "14", "11"], "2": ["15", "12", "16"], "3": ["14", "16"]}


@pytest.mark.parametrize(
    "header", ["book_1,book_2,book_3", "item,item.1,item.2", "item,item,item", "rec0,rec1,rec2"]
)
def test_numbered_columns_of_items_are_a_list(header):
    table = f"user_id,{header}\n{BODY}"
    assert lists_of(read(table)) == lists_of(read(pd.read_csv(file(table)))) == LISTS


def test_the_hint_for_one_column_of_items_still_reads_them_all():
    table = f"user_id,book_1,book_2,book_3\n{BODY}"
    assert lists_of(read(table, column="item=book_1")) == LISTS
    assert lists_of(read(table, column=["item=book_2", "score=none"], layout="long"))["1"] == ["14"]


def test_wide_columns_go_by_their_numbers_and_bring_their_scores():
    run = read("score_2,item_2,user,item_1,score_1\n0.5,b,u,a,0.9\n")
    assert rows(run, "candidates") == [("u", "a", 1, 0.9), ("u", "b", 2, 0.5)]


@pytest.mark.parametrize(
    "header", ["", "user,0,1,2\n", "user,top_1,top_2,top_3\n", "user,first_item,second_item,third_item\n"]
)
def test_other_wide_tables_need_the_option(header):
    with pytest.raises(InputError, match="--layout wide"):
        read(header + BODY)
    assert lists_of(read(header + BODY, layout="wide")) == LISTS


@pytest.mark.parametrize("test", ["1 15 13 14\n2 11 15 12\n", "1 15 13\n2 11 15\n", "1 15 13 14\n2 15\n3\n"])
def test_adjacency_lines_beside_a_long_table(test):
    lists = "1,13,1\n1,15,2\n2,15,1\n2,16,2\n"
    with pytest.raises(InputError, match="--layout wide"):
        read(lists, test=test)
    run = read(lists, test=test, layout="wide")
    lines = [line.split() for line in test.splitlines()]
    assert rows(run, "test") == [(user, item) for user, *items in lines for item in items]
    assert lists_of(run) == {"1": ["13", "15"], "2": ["15", "16"]}


def test_a_ragged_line_far_down_and_a_very_long_one():
    lines = [f"u{n} a{n} b{n}" for n in range(200)] + ["last " + " ".join(f"c{n}" for n in range(3_000))]
    assert len(prepare("\n".join(lines), layout="wide", ratios="100,0,0").train) == 3_400


@pytest.mark.parametrize("test", ["1 13 5 978824351\n2 15 4 978824352\n", "1 13 1\n2 15 1\n"])
@pytest.mark.parametrize("layout", [None, "wide"])
def test_one_held_out_row_for_each_user_is_not_wide(test, layout):
    assert rows(read("user,item\n1,13\n2,15\n", test=test, layout=layout), "test") == [
        ("1", "13"),
        ("2", "15"),
    ]


RUN = "# made by hand, twice\n1 Q0 d1 1 0.5 x\n1 Q0 d3 2 0.9 x\n#\n1\tQ0\td2 3 0.5 x\n2 Q0 d1 1 1 x\n"


def test_a_trec_run_goes_by_score_and_then_by_descending_id():
    assert lists_of(read(RUN)) == {"1": ["d3", "d2", "d1"], "2": ["d1"]}
    assert lists_of(read(RUN, column="rank=4"))["1"] == ["d1", "d3", "d2"]


@pytest.mark.parametrize("iterations", [(0, 0, 0), (0.5, 4.5, 1), (1, 2, 3), ("Q0",) * 3])
def test_qrels_topics_with_nothing_relevant_count_zero(iterations):
    qrels = "# judged\n1 {} d2 1\n1 {} d3 0\n2 {} d1 0\n".format(*iterations)
    result = measure(RUN, providers=None, test=qrels)
    assert (result.test_users, result.metrics["ndcg"]) == (2, pytest.approx(1 / log2(3) / 2))
