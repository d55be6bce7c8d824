"""The tables of `traffic` and `exclude`, and what a run keeps of them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import provfair
from provfair.api.inputs import InputReader
from provfair.core.errors import InputError
from provfair.data.run import Stage
from tests.io.files import PROVIDERS, file, options_of, read, told

LISTS = "user,item,score\nu1,a,2\nu1,b,1\nu2,c,2\nu2,d,1\nu3,a,1\n"


def opened(run=None, traffic=None, exclude=None, **options):
    traffic, exclude = (
        file(source) if isinstance(source, str) and "\n" in source else source
        for source in (traffic, exclude)
    )
    reader = InputReader(options_of(**options), traffic=traffic, exclude=exclude)
    return reader.open([run or read(LISTS, providers=PROVIDERS)], [None])[0]["run"]


def traffic_of(run):
    return dict(zip(run.users, run.traffic.tolist(), strict=True))


def excluded_of(run):
    flags = run.catalog.excluded
    return None if flags is None else sorted(np.array(run.catalog.items)[flags])


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("user,requests\nu3,0\nu2,2.5\nu1,7\n", ()),
        ("u1\t7\nu2\t2.5\nu3\t0\nu9\t1\n", ()),
        ("userId;country;n_visits\nu1;de;7\nu2;fr;2,5\n", ()),
        ("who,a,b\nu1,1,7\nu2,1,2.5\n", ["traffic.user=who", "traffic.weight=b"]),
        (pd.DataFrame({"user": ["u1", "u2"], "n": [7, 2.5]}), ()),
    ],
)
def test_traffic_tables(table, column, tmp_path):
    opened(traffic=table, column=column).save(tmp_path / "run.npz")
    assert traffic_of(provfair.load(tmp_path / "run.npz")) == {"u1": 7, "u2": 2.5, "u3": 0}


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("user,requests\nu1,1\nu2,-1\n", "line 3: 'requests' is '-1'"),
        ("user,requests\nu1,1\nu2,\n", "line 3: 'requests' is empty"),
        ("user,requests\nu1,1\nu2,nan\n", "line 3"),
        ("user,requests\nu1,1\nu2,many\n", "not a number"),
        ("user,requests\nu1,1\nu2,1\nu1,1\n", "lines 2 and 4: the user 'u1' has two rows"),
        ("user,requests\nu1,0\nu2,0\nu9,4\n", "no user with a list made a request"),
        ("user,requests\n1,1\n2,1\n", "do not match"),
        ("user,item\nu1,1\nu2,1\n", "one column for their number of requests"),
        ("activity", "there are none"),
    ],
)
def test_wrong_traffic_is_refused(table, words):
    with pytest.raises(InputError, match=words):
        opened(traffic=table)


def test_missing_users_are_named():
    assert "for 1 user, such as 'u3'" in told(opened(traffic="user,requests\nu1,1\nu2,1\n"))


def test_activity_is_inherited_by_later_stages_and_by_tables_until_it_is_turned_off():
    run = opened(read(LISTS, providers=PROVIDERS, train="user,item\nu1,c\nu1,d\nu2,a\nu3,b\n"), "activity")
    beside = read("user,item,score\nu3,a,1\nu1,b,1\n", like=run)

    assert traffic_of(run.before("upsample")) == traffic_of(beside) == {"u1": 2, "u2": 1, "u3": 1}
    assert opened(run, "none").traffic is None


def test_a_table_of_requests_keeps_its_ids_pins_and_histories_in_a_run_file(tmp_path):
    table = "user,request,item,score,pinned\nu1,r1,a,2,\nu1,r1,b,1,1\nu1,r2,a,1,\nu2,r3,c,1,\n"
    run = read(table, providers=PROVIDERS, train="user,item\nu1,d\nu2,a\n")
    run.save(tmp_path / "run.npz")
    again = provfair.load(tmp_path / "run.npz")

    shown = provfair.export(again).select("user", "request", "item").rows()
    assert shown == [("u1", "r1", "a"), ("u1", "r1", "b"), ("u1", "r2", "a"), ("u2", "r3", "c")]
    assert again.candidates.pins.tolist() == [-1, 0, -1, -1]
    assert [again.catalog.items[item] for item in again.train.block(0, 3).items] == ["d", "d", "a"]


def test_exported_lists_keep_their_weights():
    run = read("user,item,rank,requests\nu1,a,1,5\nu2,b,1,2\n", providers=PROVIDERS)
    assert read(provfair.export(run).drop("score")).candidates.weights.tolist() == [5, 2]


def test_traffic_is_not_counted_twice():
    run = read("user,item,rank,impressions\nu1,a,1,5\nu2,b,1,2\n", providers=PROVIDERS)
    with pytest.raises(InputError, match="count that twice"):
        opened(run, "user,requests\nu1,5\nu2,2\n")


@pytest.mark.parametrize(
    "items",
    [
        "c\nd\n",
        "item\nd\nc\nc\ngone\n",
        "sku,reason\nc,sold out\nd,recalled\n",
        ["c", "d"],
        {"c", "d"},
        np.array(["c", "d"]),
        pl.Series(["c", "d"]),
        pd.DataFrame({"item": ["c", "d"]}),
    ],
)
def test_excluded_items_leave_the_targets_and_the_providers(items, tmp_path):
    opened(exclude=items).save(tmp_path / "run.npz")
    run = provfair.load(tmp_path / "run.npz")

    assert excluded_of(run) == ["c", "d"]
    assert run.target(run.groups()).shares.tolist() == [0.5, 0.5]
    assert run.groups().count_items().tolist() == [1, 1]
    assert run.catalog.active_providers.tolist() == [True, True, False]


def test_every_kind_of_target_leaves_out_excluded_items():
    tiers = "item,tier\na,x\nb,y\nc,z\nd,x\n"
    run = opened(read(LISTS, providers=tiers, train="user,item\nu1,c\nu2,a\nu3,b\nu3,d\n"), exclude=["c"])
    shares = [run.target(run.groups(), asked).shares for asked in ("equal", "interactions", "x=0.25")]
    np.testing.assert_allclose(shares, [[1 / 2, 1 / 2, 0], [2 / 3, 1 / 3, 0], [1 / 4, 3 / 4, 0]])


@pytest.mark.parametrize("header", ["", "item\n"])
@pytest.mark.parametrize("ids", [["Pulp Fiction", "Toy Story"], ["spotify:track:1", "spotify:track:2"]])
def test_one_column_is_never_split(header, ids):
    run = read("user,item,score\n" + "".join(f"u1,{item},1\n" for item in [*ids, "other"]))
    assert excluded_of(opened(run, exclude=header + "\n".join(ids))) == ids


def test_an_id_that_looks_like_a_header_is_excluded_too():
    run = read("user,item,score\nu1,video,2\nu1,b2,1\nu1,c3,0\n")
    assert excluded_of(opened(run, exclude="video\nb2\n")) == ["b2", "video"]


@pytest.mark.parametrize("nothing", ["item\n", [], pl.DataFrame(schema={"item": pl.String})])
def test_nothing_may_be_excluded(nothing):
    assert excluded_of(opened(exclude=nothing)) == []


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([1, 2], "do not match"),
        (["A", "B"], "upper and lower case"),
        (list("abcd"), "names every item"),
        ("user,item\nu1,a\n", "holds for every user"),
        ("i1,i2,i3\n", "no column for the item"),
    ],
)
def test_wrong_exclusions_are_refused(items, words):
    with pytest.raises(InputError, match=words):
        opened(exclude=items)


def test_a_run_keeps_its_exclusions_until_they_are_lifted():
    def reranked(run):
        return run.before("rerank").after(Stage("rerank"), lists=run.candidates)

    first = reranked(opened(exclude=["c"]))
    second = reranked(opened(first, exclude=["d"]))
    lifted = reranked(opened(second, exclude="none"))

    runs = first, reranked(first), first.before("train"), second, lifted
    assert [excluded_of(run) for run in runs] == [["c"], ["c"], ["c"], ["c", "d"], []]
    assert "already excluded 1 other item" in second.stage("exclude").notes[0]
    assert lifted.groups().catalog_shares.tolist() == [0.25, 0.75]
    assert excluded_of(opened(first, providers="item,tier\n0,x\na,x\nb,y\nc,y\n")) == ["c"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sold out, May 2026\n\nitem_id\na\nc\n", "ac"),
        ("Sold out\nitem\na\nc\n", "ac"),
        ("# sold out, do not list\na # recalled\n#\n# and\nc\n", "ac"),
        ("a\nitem\nc\n", "ac"),
        ("# nothing today\n", ""),
        ("Sold out\nitem_id\n", ""),
    ],
)
def test_titles_and_comments_around_one_column(text, expected):
    catalog = (run := opened(exclude=text)).catalog
    assert "".join(sorted(np.array(catalog.items)[catalog.excluded])) == expected
    assert bool(run.stages[-1].notes) == text.startswith("a")
