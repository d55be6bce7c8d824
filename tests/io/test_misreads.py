"""Tables that a plausible guess would read wrongly: each is read right, or stops with the option to give."""

import pandas as pd
import polars as pl
import pytest

import provfair
from provfair.core.errors import InputError, OptionError
from tests.io.files import PROVIDERS, counts_of, file, lists_of, prepare, read, read_all, rows, told

LISTS = "user,item\nu,a\nu,b\n"


@pytest.mark.parametrize(
    "name", ["predicted_rating", "pred_rating", "score_raw", "score_norm", "als_score_v2", "y_hat", "yhat"]
)
def test_a_prediction_outranks_a_rating(name):
    assert lists_of(read(f"user,item,{name},rating\nu,a,0.1,5\nu,b,0.9,1\n")) == {"u": ["b", "a"]}


@pytest.mark.parametrize(
    ("table", "rival", "kept"),
    [
        ("user,item,als\nu,a,0.1\nu,b,0.9\n", "als", "none"),
        ("user,item,als,rating\nu,b,0.9,1\nu,a,0.1,5\n", "als", "rating"),
        ("user;item;als\nu;a;0,1\nu;b;0,9\n", "als", "none"),
    ],
)
def test_an_unused_column_that_would_give_another_order(table, rival, kept):
    with pytest.raises(InputError, match=f"disagrees.*--column score=NAME.*'score={kept}'"):
        read(table)
    assert lists_of(read(table, column=f"score={rival}")) == {"u": ["b", "a"]}
    assert lists_of(read(table, column=f"score={kept}")) == {"u": ["a", "b"]}


def test_two_columns_of_scores_without_a_header():
    table = "u,a,4.5,0.1\nu,b,1.5,0.9\n"
    with pytest.raises(InputError, match="column 4 has no place"):
        read(table)
    with pytest.raises(InputError, match=r"disagrees.*--column score=NAME.*'score=3'"):
        read(table, column=["user=1", "item=2"])
    assert lists_of(read(table, column="score=4")) == {"u": ["b", "a"]}
    assert lists_of(read(table, column="score=3")) == {"u": ["a", "b"]}


def test_numbers_that_cannot_be_the_order_are_ruled_out():
    table = "user,item,year,shop_id,clicked,n\nu,a,1999,7,0,1\nu,b,2020,9,1,2\nu,c,1980,8,0,3\n"
    assert lists_of(read(table)) == {"u": ["a", "b", "c"]}
    compared = "user,item,als,model\nu,a,0.5,x\nu,b,0.4,x\nu,b,0.9,y\nu,a,0.8,y\n"
    assert lists_of(read_all(compared, compare="model")["y"]) == {"u": ["b", "a"]}


@pytest.mark.parametrize("table", ["u,a,3\nu,b,1\nv,a,2\nv,c,1\n", "u,a,9\nu,b,4\nv,a,2\nv,c,7\n"])
def test_whole_numbers_that_could_be_ranks_or_scores(table):
    with pytest.raises(InputError, match="--column rank=3 or --column score=3"):
        read(table)
    assert lists_of(read(table, column="rank=3"))["u"] == ["b", "a"]
    assert lists_of(read(table, column="score=3"))["u"] == ["a", "b"]


@pytest.mark.parametrize(
    "table",
    [
        "user,item,rank\nu,a,1\nu,b,2\nu,c,1\nu,d,2\n",
        "user,item,rank\nu,a,0\nu,b,1\nv,a,0\nu,c,0\n",
        "user,item,rank,score\nu,a,1,9\nu,b,2,8\nu,c,1,7\nu,d,2,6\n",
        "user,item,rank,score\nu,a,1,9\nu,b,2,8\nu,c,1,9\nu,d,2,8\n",
    ],
)
def test_ranks_that_start_again_are_two_lists(table):
    with pytest.raises(InputError, match=r"lines 2 and \d: the user 'u'.*start again"):
        read(table)


@pytest.mark.parametrize(
    "body", ["u,a,1,9\nu,c,3,5\nu,b,1,9\n", "u,a,1,9\nu,c,2,5\nu,b,1,9\n", "u,c,2,\nu,a,1,\nu,b,2,\n"]
)
def test_tied_ranks_are_one_list_in_any_order(body):
    assert lists_of(read("user,item,rank,score\n" + body))["u"][0] == "a"


@pytest.mark.parametrize("nobody", ["Unknown", "N/A", "none", "?", ""])
def test_a_word_for_no_provider_is_nobody(nobody):
    table = f"item,provider,gender\na,{nobody},f\nb,{nobody},\nc,{nobody}|NA,f|m\nd,NA,\ne,{nobody},m\n"
    run = prepare(providers=table)
    assert counts_of(run) == {"a": {"f": 1}, "c": {"f": 1, "m": 1}, "d": {"m": 1}, "e": {"m": 1}}
    assert run.catalog.providers.ids == ["NA"]


def test_no_provider_in_two_tables():
    run = prepare(
        providers="item,author\na,Unknown\nb,p\nc,q\nd,Unknown\n",
        attributes="author,gender\nUnknown,f\nUnknown,m\np,f\nq,m\n",
    )
    assert counts_of(run) == {"b": {"f": 1}, "c": {"m": 1}}


def test_none_is_no_group_unless_it_is_renamed():
    table = "item,award\na,None\nb,gold\nc,silver\nd,nan\n"
    assert prepare(providers=table).groups().names == ("gold", "silver")
    assert counts_of(prepare(providers=table, merge="None=no award"))["a"] == {"no award": 1}


@pytest.mark.parametrize(
    "cells",
    [
        ["f", ["f", "m"], None, ("m",)],
        [["f"], {"f", "m"}, [], "m"],
        ["['f']", "['f', 'm']", "[]", "m"],
        ["['f' None]", "['f' 'm']", "", "('m',)"],
        ['["f"]', '["f","\\u006d"]', "[null]", "[np.str_('m')]"],
        ["[f]", "[f, m]", "[]", "[m]"],
    ],
)
def test_cells_that_are_lists(cells):
    frame = pd.DataFrame({"item": list("abcd"), "gender": cells})
    for table in (frame, frame.to_csv(index=False)):
        assert counts_of(prepare(providers=table)) == {"a": {"f": 1}, "b": {"f": 1, "m": 1}, "d": {"m": 1}}


@pytest.mark.parametrize("labels", [("(0, 18]", "[18, 25]"), ("[0, 17]", "[18, 25]"), ("1.0", "1.5")])
def test_labels_that_stay_as_they_are(labels):
    table = 'item,age\na,"{}"\nb,"{}"\nc,\n'.format(*labels)
    assert prepare(providers=table).groups().names == labels


def test_whole_labels_that_pandas_made_floats():
    assert prepare(providers="item,gender\na,0.0\nb,1.0\nc,\nd,1\n").groups().names == ("0", "1")


@pytest.mark.parametrize("header", ["auto", "no"])
@pytest.mark.parametrize(
    "table",
    [
        "Alien,Fox,m\nBig,Gracie,f\nScary Movie,Wayans Studio,m\nJaws,Zanuck,m\n",
        "Scary Movie,m\nAlien,m\nBig,f\nJaws,m\n",
        "Time,m\nAlien,m\nBig,f\nJaws,m\n",
        "Up,\nAlien,m\nBig,f\nJaws,m\n",
    ],
)
def test_no_row_of_data_is_lost_to_the_header(table, header):
    run = read("u,Alien\nu,Big\n", providers=table, header=header)
    assert set(run.catalog.items) == {line.partition(",")[0] for line in table.splitlines()}


def test_a_first_row_that_cannot_be_told():
    table = "titel,geschlecht\na,m\nb,m\nc,f\n"
    with pytest.raises(InputError, match=r"line 1: 'titel', 'geschlecht'.*--header yes.*--header no"):
        read(LISTS, providers=table)
    for way in ({"header": "yes"}, {"by": "geschlecht"}):
        assert read(LISTS, providers=table, column="item=titel", **way).groups().names == ("f", "m")


def test_a_full_row_above_a_header_is_not_dropped():
    with pytest.raises(InputError, match=r"line 2: 'item', 'gender'.*remove the lines above"):
        read(LISTS, providers="Exported,2024-05-01\nitem,gender\na,m\nb,f\n")


def test_items_that_only_the_test_names_move_nothing():
    lists, train = "user,item\nu,x\nu,b\nv,a\nv,b\n", "user,item\nu,a\nv,b\nv,c\nv,d\nv,e\n"
    test = "user,item\nu,b\n" + "".join(f"u,n{n}\n" for n in range(9))
    plain, tested = read(lists, train=train), read(lists, train=train, test=test)
    assert (tested.catalog.size, tested.catalog.items[:6]) == (5, plain.catalog.items)
    assert len(tested.test) == 10
    assert read(lists, test=test).catalog.size == read(lists).catalog.size == 0


def test_items_that_only_the_test_names_are_owed_no_exposure():
    scores = "user,item,score\nu,a,2\nu,b,1\nv,a,2\nv,b,1\n"
    run = provfair.rerank(file(scores), test=file("user,item\nu,a\nv,x\n"), method="fair-rec", alpha=1, k=1)
    assert sorted(item for _, item, *_ in rows(run, "lists")) == ["a", "b"]


@pytest.mark.parametrize(
    "column",
    [["lists.item=zzz", "providers.item=item"], ["item=zzz", "item=item"], ["attributes.provider=x"]],
)
def test_a_name_that_fits_nothing_is_refused_beside_one_that_fits(column):
    with pytest.raises(OptionError, match=r"--column names '(zzz|x)'"):
        read(LISTS, providers=PROVIDERS, column=column)


def test_a_name_that_fits_nothing_is_refused_on_a_run():
    with pytest.raises(OptionError, match="'zzz'"):
        provfair.evaluate(read(LISTS, providers=PROVIDERS), providers=file(PROVIDERS), column="item=zzz")


def test_tables_of_lists_that_differ_each_take_their_own_name():
    tables = [file(f"user,{name}\nu,a\nu,b\n", f"{name}.csv") for name in ("film_a", "film_b")]
    result = provfair.evaluate(*tables, providers=file(PROVIDERS), column=["item=film_a", "item=film_b"])
    assert len(result.results) == 2


def test_a_choice_for_the_lists_leaves_the_ratings_alone():
    run = read("u,a,2\nu,b,1\n", test="u,a,5\nu,b,0\n", column="rank=3")
    assert rows(run, "test") == [("u", "a")]


def test_a_column_under_a_header_goes_by_number_too():
    run = read(LISTS, providers=PROVIDERS.replace("item", ""), column="providers.item=1")
    assert counts_of(run)["a"] == {"female": 1}
    with pytest.raises(OptionError, match="'3' as the rank"):
        read("user,item,score\nu,a,2\nu,b,1\n", column="lists.rank=3")


def test_ids_in_an_unnamed_index():
    with pytest.raises(InputError, match=r"reset_index\(\)"):
        read(LISTS, providers=pd.DataFrame({"gender": ["f", "m"]}, index=["a", "b"]))


@pytest.mark.parametrize("mark", ",\t ")
def test_colons_inside_ids(mark):
    table = "s:user:u1,s:track:t1,1,0.5\ns:user:u1,s:track:t2,2,0.25\n".replace(",", mark)
    assert lists_of(read(table)) == {"s:user:u1": ["s:track:t1", "s:track:t2"]}


def test_row_names_from_r():
    assert lists_of(read('"user" "item" "rank"\n"1" "u" "a" 2\n"2" "u" "b" 1\n')) == {"u": ["b", "a"]}
    with pytest.raises(InputError, match="too many cells"):
        read("user,item\n1,10,5\n2,11,4\n")


DAYS = "user,item,date,time\nu,a,2024-01-02,08:00:00\nu,b,2024-01-01,23:00:00\nu,c,2024-01-01,09:30:00\n"


@pytest.mark.parametrize(
    "table",
    [
        DAYS,
        pl.read_csv(DAYS.encode(), try_parse_dates=True),
        pd.read_csv(file(DAYS), parse_dates=["date"]),
        "user,item,date,view_time\nu,a,2024-01-03,1\nu,b,2024-01-02,2\nu,c,2024-01-01,3\n",
        "user,item,view_time\nu,a,1700000003\nu,b,1700000002\nu,c,1700000001\n",
    ],
)
def test_what_says_when(table):
    run = prepare(table, ratios="33,33,34")
    assert [rows(run, split)[0][1] for split in ("train", "validation", "test")] == list("cba")


def test_a_duration_is_no_timestamp():
    assert "split at random" in told(prepare("user,item,view_time\nu,a,35\nu,b,2\n"))


def test_small_ids_are_not_called_row_numbers():
    with pytest.raises(InputError, match="user ids") as refusal:
        read("user,item\n1,a\n2,a\n3,a\n", test="user,item\n1,a\n7,a\n8,a\n")
    assert "row numbers" not in str(refusal.value)


def test_a_test_table_of_misses_is_no_mismatch():
    assert len(read(LISTS, test="user,item\nu,x\nu,y\nu,z\n").test) == 3
    with pytest.raises(InputError, match="decimal point"):
        read("user,item\nu,1\nu,2\n", test="user,item\nu,1.0\nu,2.0\n")
