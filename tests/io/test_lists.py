import json

import polars as pl
import pytest

import provfair
from provfair.core.errors import InputError, OptionError
from tests.io.files import PROVIDERS, counts_of, file, lists_of, prepare, read, read_all, rows, told

EXPECTED = [("1", "20", 1, 0.9), ("1", "10", 2, 0.5), ("2", "10", 1, 0.7)]


def nested(column, item, score):
    lists = [[{item: 20, score: 0.9}, {item: 10, score: 0.5}], [{item: 10, score: 0.7}], []]
    return pl.DataFrame({"user_id": [1, 2, 3], column: lists})


@pytest.mark.parametrize(
    ("table", "order", "said"),
    [
        ("user,item,rank\nu,a,1\nu,b,0\nu,c,2\n", "bac", "by rank, then row"),
        ("user,item,rank,score\nu,a,2,9\nu,b,1,5\nu,c,3,7\n", "bac", "the ranks decide"),
        ("user,item,rank,score\nu,a,0,5\nu,b,0,9\nu,c,0,5\n", "bac", "by rank, then score"),
        ("user,item,score\nu,c,1\nv,a,5\nu,b,2\nu,a,1\n", "bca", "by score, then row"),
        ("user,item\nu,c\nv,a\nu,a\nu,b\n", "cab", "by row"),
        ("user,item,als\nu,c,0.2\nu,a,0.1\n", "ca", "--column score=NAME"),
        ("user,item,score,sales_rank\nu,a,1,1\nu,b,2,2\n", "ba", "by score"),
        ("u,a,1\nu,b,2\nu,c,4\n", "abc", "rank = column 3"),
        ("u,a,2\nu,b,1\nu,c,3\n", "bac", "rank = column 3"),
        ("u,a,950\nu,b,40\nu,c,1\n", "abc", "score = column 3"),
        ("u,a,5\nu,b,5\nu,c,4\n", "abc", "score = column 3"),
        ("u,a,2\nu,b,3\nu,c,4\n", "abc", "rank = column 3"),
        ("u,a,3\nu,c,1\nv,a,2\nv,b,1\nv,c,3\nw,a,1\nw,b,2\n", "ca", "rank = column 3"),
        ("u,a,2,5\nu,b,1,3\nu,c,3,4\n", "bac", "rank = column 3, score = column 4"),
        ("u,a,0.1\nu,b,0.2\n", "ba", "score = column 3"),
        ("u,a,0.1,1\nu,b,0.2,2\n", "ab", "score = column 3, rank = column 4"),
    ],
)
def test_rank_decides_then_score_then_row(table, order, said):
    run = read(table)
    assert lists_of(run)["u"] == list(order)
    assert said in told(run)


def test_a_list_along_one_row_is_not_misread():
    with pytest.raises(InputError, match="--layout wide"):
        read("1 10 11 12\n2 11 12 13\n")


@pytest.mark.parametrize("bad", ["nan", "n/a", ""])
def test_a_bad_score_without_a_header_is_refused(bad):
    with pytest.raises(InputError, match="line 2: column 3 is"):
        read(f"1,a,0.5\n1,b,{bad}\n1,c,0.7\n")


def test_ranks_alone_have_no_scores():
    assert read("user,item,rank\nu,a,1\n").candidates.scores is None
    assert read("user,item,rank,score\nu,a,1,\n").candidates.scores is None


def test_padding_gets_no_slot():
    run = read("user,item,score\nu,a,1\nu,-1,0\nu,-1,nan\nu,a,-3.4028235e38\nu,c,-inf\nv,b,-3.4e38\nw,,\n")
    assert lists_of(run) == {"u": ["a"]}
    assert run.stages[0].facts["users_with_only_padding"] == 2
    with pytest.raises(InputError, match="nothing but padding"):
        read("user,item\nu,-1\n")


def test_a_repeat_is_refused_unless_the_rows_are_identical():
    assert lists_of(read(",user,item,score\n0,u,a,2\n1,u,b,1\n2,u,a,2\n")) == {"u": ["a", "b"]}
    with pytest.raises(InputError, match=r"lines 2 and 4: the user 'u' has the same item twice \('a'\)"):
        read("user,item,score\nu,a,2\nu,b,1\nu,a,0\n")


@pytest.mark.parametrize("second", ["a", "c"])
def test_a_column_that_tells_lists_apart_is_named(second):
    table = f"model,user,item,rank\nals,u,a,1\nals,u,b,2\npop,u,{second},1\npop,v,d,1\n"
    with pytest.raises(InputError, match=r"evaluate each with --compare 'model'.*--column 'request=model'"):
        read(table)
    runs = read_all(table, compare="Model")
    assert {name: lists_of(run) for name, run in runs.items()} == {
        "als": {"u": ["a", "b"]},
        "pop": {"u": [second], "v": ["d"]},
    }
    assert runs["als"].users == runs["pop"].users
    with pytest.raises(OptionError, match="Did you mean 'model'"):
        read(table, compare="modl")


def test_tied_ranks_beside_a_title_are_one_list():
    assert lists_of(read("user,item,rank,title\nu,a,1,Up\nu,b,1,It\nu,c,3,Us\n")) == {"u": list("abc")}


def test_a_log_of_requests_beside_a_users_history():
    log = "request_id,user_id,item\nr1,u,a\nr2,u,a\nr2,u,b\n"
    run = read(log, column="user=request_id", train="user_id,item\nu,a\nu,b\n")
    assert lists_of(run) == {"r1": ["a"], "r2": ["a", "b"]}
    assert "seen" in run.stages[0].notes[0]


@pytest.mark.parametrize(
    "table",
    [
        "user_id,item_id,score,rank\n1,10,0.5,2\n1,20,0.9,1\n2,10,0.7,1\n",
        "1\t20\t0.9\n1\t10\t0.5\n2\t10\t0.7\n",
        "1 Q0 20 1 0.9 bm25\n1 Q0 10 2 0.5 bm25\n2 Q0 10 1 0.7 bm25\n",
        nested("items", "item_id", "score"),
        "\n".join(
            json.dumps(
                {"input": {"userId": user}, "output": output, "error": None if output else "No such user"}
            )
            for user, output in [
                ("1", {"recommendedItems": ["20", "10"], "scores": [0.9, 0.5]}),
                ("2", {"recommendedItems": ["10"], "scores": [0.7]}),
                ("3", None),
            ]
        ),
    ],
    ids=["lenskit", "elliot", "trec", "lenskit native", "personalize"],
)
def test_other_tools_layouts(table):
    assert rows(read(table), "candidates") == EXPECTED


def test_a_folder_of_spark_parts(tmp_path):
    table = nested("recommendations", "movieId", "rating")
    table[:1].write_parquet(tmp_path / "part-00000.snappy.parquet")
    table[1:].write_parquet(tmp_path / "part-00001.snappy.parquet")
    for marker in ("_SUCCESS", ".part-00000.snappy.parquet.crc"):
        (tmp_path / marker).write_text("x")
    run = read(tmp_path)
    assert rows(run, "candidates") == EXPECTED
    assert run.stages[0].facts["users_with_only_padding"] == 1


def test_trec_truth():
    run = read("q Q0 a 1 2 x\nq Q0 b 2 1 x\n", test="q 0 a 0\nq 0 b 2\n")
    assert rows(run, "test") == [("q", "b")]


def test_users_and_items_from_every_table():
    run = read(
        "user,item\nv,x\nv,a\nu,b\n",
        providers=PROVIDERS,
        train="user,item\nu,b\nt,d\n",
        test="user,item\nw,a\nu,b\nu,c\n",
    )
    assert (run.users, run.catalog.items, run.catalog.size) == (list("utvw"), list("bdacx"), 4)
    assert lists_of(run) == {"u": ["b"], "v": ["x", "a"]}
    assert rows(run, "test") == [("u", "c"), ("w", "a")]
    assert "Users in both: 1, of 2 in lists.csv and 2 in test.csv." in told(run)


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        (["5863.0", "70.0"], "'5863.0', '70.0'.*'5863', '70', '0451'.*decimal point"),
        (["0", "1", "2"], "lists.csv look like row numbers"),
        (["451"], "leading zeros"),
        (["m5863", "m70"], "bare numbers"),
        (["70", "x", "y"], "--column item=NAME"),
    ],
)
@pytest.mark.parametrize("beside", ["providers", "train"])
def test_ids_that_do_not_match(listed, cause, beside):
    tables = {"providers": "item,kind\n5863,a\n70,b\n0451,a\n", "train": "user,item\nu,5863\nu,70\nu,0451\n"}
    with pytest.raises(InputError, match=f"do not match.*{cause}"):
        read("user,item\n" + "".join(f"u,{item}\n" for item in listed), **{beside: tables[beside]})


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(("row", "noun"), [("1.0,a", "user"), ("1,A", "item")])
def test_a_split_with_other_ids(split, row, noun):
    with pytest.raises(InputError, match=f"{noun} ids of lists.csv and {split}.csv do not match"):
        read("user,item\n1,a\n", providers=PROVIDERS, **{split: f"user,item\n{row}\n"})


def test_a_few_ids_that_nearly_match_get_a_note_and_many_are_refused():
    lists, providers = "user,item\nu,7\n", PROVIDERS + "007,p1,female\n"
    run = read(lists + "".join(f"u{user},a\n" for user in range(100)), providers=providers)
    assert "leading zeros" in run.stages[0].notes[0]
    with pytest.raises(InputError, match="leading zeros"):
        read(lists + "u,a\nu,b\nu,c\n", providers=providers)


def test_a_table_beside_a_run_takes_what_it_lacks():
    like = prepare(providers=PROVIDERS, test="user,item\nu1,c\n")
    run = read("user,item\nnew,x\nu1,c\nu1,d\n", like=like)
    assert (run.users, run.catalog.items) == ([*like.users, "new"], [*like.catalog.items, "x"])
    assert counts_of(run) == counts_of(like)
    assert [rows(run, split) for split in ("train", "test")] == [
        rows(like, split) for split in ("train", "test")
    ]


def test_a_pipe_serves_every_table_of_lists():
    evaluation = provfair.evaluate(*(file(f"u,{item}\n") for item in "ab"), providers=file(PROVIDERS))
    assert [result.groups["female"]["exposure"] for result in evaluation.results] == [1, 0]


def test_real_outputs_of_other_tools(data):
    folder = data / "tool-outputs"
    runs = read_all(folder / "topn-java-recs.csv", compare="Algorithm", test=folder / "topn-java-truth.csv")
    assert [len(run.candidates.items) for run in runs.values()] == [9_800] * 8
    assert read(folder / "librec-itemknn").candidates.n_users == 943
    assert len(read(folder / "ranx-toy-run.trec", test=folder / "ranx-toy-qrels.trec").test) == 5
