"""`--where` and `--clicks`."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError
from tests.io.files import PROVIDERS, file, lists_of, measure, prepare, read, rows

TABLE = pl.DataFrame(
    {
        "user": ["u", "v", "w", "x"],
        "item": "a",
        "Zip Code": ["007", "7", "10", None],
        "n": [2, 10, 9, None],
        "limit": [10, 9, 10, 1],
        "big": [2**60, 2**60 + 1, 0, 0],
        "paid": [True, False, True, None],
        "seen": [datetime(2026, 3, day, 12, tzinfo=UTC) for day in (1, 8, 13, 20)],
    }
)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("condition", "users"),
    [
        ("n > 5", "vw"),
        ("n <= '9'", "uw"),
        ("n BETWEEN 3 AND 9.5 OR user = 'x'", "wx"),
        ("N IN (2, 10) AND NOT paid", "v"),
        ('n < "limit"', "uw"),
        ("n IS NULL", "x"),
        ("n != 2", "vw"),
        ("n % 2 = 1 OR abs(n * 2) = 4", "uw"),
        ("CASE WHEN user = 'u' THEN n < 5 ELSE n > 9 END", "uv"),
        (f"big = {2**60 + 1}", "v"),
        ("paid", "uw"),
        ("paid = false", "v"),
        ("\"Zip Code\" = '007'", "u"),
        ("zip_code = 7", "uv"),
        ("user LIKE 'v%' or user in ('it''s and', 'x')", "vx"),
        ("lists: seen >= '2026-03-08'", "vwx"),
        ("seen < DATE '2026-03-09'", "uv"),
        ("seen > '2026-03-08T13:30:00+02:00' AND seen < '2026-03-14'", "vw"),
    ],
)
def test_a_condition_means_the_same_in_text_and_in_types(condition, users, as_text):
    run = read(TABLE.write_csv() if as_text else TABLE, where=condition)
    assert "".join(lists_of(run)) == users
    assert f"4 rows (user, item), {4 - len(users)} left out" in run.stages[-1].brief[0]


@pytest.mark.parametrize(
    "days", [("07/03/2026", "13/03/2026"), (20260307, 20260313), (1772880000, 1773400000)]
)
def test_dates_compare_as_dates_however_they_are_written(days):
    assert list(
        lists_of(read("user,item,dt\nu,a,{}\nv,a,{}\nw,a,\n".format(*days), where="dt >= '2026-03-08'"))
    ) == ["v"]


@pytest.mark.parametrize(
    ("condition", "problem"),
    [
        ("n >", "cannot be used"),
        ("n > AVG(n)", "each row's own columns"),
        ("n = 1 paid", "each row's own columns"),
        ("n + 1", "not true or false"),
        ("log: n > 1", "'log' is not one of the tables"),
        ("test: n > 1", "a table that was not given"),
        ("lists: seeen > 1", "Did you mean 'seen'"),
        ("user = u", "needs 'u', and no table has.*single quotes"),
        ("user > 5", "row 1: 'user' is 'u'. That is not a number"),
        ("seen > '08/03/2026'", "a date is written as"),
        ("user = 'U'", "leaves no row of data frame.*'u', 'v'"),
    ],
)
def test_a_bad_condition(condition, problem):
    with pytest.raises((InputError, OptionError), match=problem):
        read(TABLE, where=condition)


def test_a_run_has_no_rows_to_choose():
    with pytest.raises(OptionError, match="--where applies to tables"):
        provfair.evaluate(read(TABLE, providers=PROVIDERS), where="n > 1")


def test_a_field_of_the_records_in_a_list():
    items = [{"id": "a", "is_ad": True}, {"id": "b", "is_ad": False}]
    assert lists_of(read(pl.DataFrame({"user": ["u"], "items": [items]}), where="NOT is_ad")) == {"u": ["b"]}


def test_one_folder_as_the_lists_and_their_baseline(tmp_path):
    for day, item in (("07", "b"), ("08", "a")):
        (part := tmp_path / f"dt=2026-03-{day}").mkdir()
        pl.DataFrame({"user": [1, 2], "item": item, "rank": 1}).write_parquet(part / "0.parquet")
    where = ["lists: dt >= '2026-03-08'", "baseline: dt < '2026-03-08'"]
    evaluation = provfair.evaluate(tmp_path, baseline=tmp_path, providers=file(PROVIDERS), where=where)
    assert [result.groups["female"]["exposure"] for result in evaluation.results] == [0, 1]


def test_one_table_as_all_the_splits():
    table = pl.DataFrame({"user": "u", "item": list("abc"), "fold": ["train", "valid", "test"]})
    table = pl.concat([table, pl.DataFrame({"user": "v", "item": list("abc"), "fold": "train"})])
    where = ["train: fold = 'train'", "validation: fold = 'valid'", "test: fold = 'test'"]
    run = prepare(table, validation=table, test=table, where=where)
    assert (len(run.train), rows(run, "validation"), rows(run, "test")) == (4, [("u", "b")], [("u", "c")])


def test_rerank_and_apply_take_conditions(examples, cli):
    options = "--providers providers.csv --where \"user <= 'u050'\""
    assert cli(f"rerank scores.csv {options} --save-policy policy.json -o fair.csv").returncode == 0
    assert cli(f"apply policy.json scores.csv {options} -o served.csv").returncode == 0
    assert [pl.read_csv(examples / name)["user"].n_unique() for name in ("fair.csv", "served.csv")] == [
        50,
        50,
    ]


@pytest.mark.parametrize("keys", [["request_id", "user_id"], ["request_id"]])
def test_clicks_as_rows_of_their_own_give_what_a_column_of_clicks_does(examples, cli, keys):
    log = pl.read_csv(examples / "log.csv")
    clicks = log.filter(click=1).select(*keys, "item", event=pl.lit("click"))
    shown = log.drop("click").with_columns(event=pl.lit("impression"))
    pl.concat([clicks, shown], how="diagonal").write_csv(examples / "events.csv")
    clicks.drop("event").write_csv(examples / "clicks.csv")
    shown.write_csv(examples / "shown.csv")
    (examples / "events.toml").write_text(
        '[evaluate]\nclicks = "events.csv"\n'
        """where = ["lists: event = 'impression'", "clicks: event = 'click'"]\n"""
    )

    def groups(arguments):
        result = cli(f"evaluate {arguments} --providers providers.csv --slice market --format json")
        (measured,) = json.loads(result.stdout)["results"]
        return measured["groups"], measured["slices"]

    assert groups("shown.csv --clicks clicks.csv") == groups("log.csv")
    if len(keys) == 2:
        assert groups("events.csv --config events.toml") == groups("log.csv")


SHOWN = "request_id,user,item,position\n1,u,a,1\n1,u,b,2\n2,u,a,1\n2,u,b,2\n2,u,b,2\n1,v,a,1\n1,v,b,2\n"


@pytest.mark.parametrize(
    ("clicks", "rates"),
    [
        ("user,item\nu,a\nu,b\nv,b\n", (1 / 3, 2 / 3)),
        ("request_id,item\n1,a\n2,b\n", (1 / 3, 1 / 3)),
        ("request_id,user,item,clicks\n1,u,a,2\n1,v,b,0\n", (2 / 3, 0)),
    ],
)
def test_a_click_counts_once_however_many_impressions_match_it(clicks, rates):
    groups = measure(SHOWN, clicks=file(clicks)).groups
    assert (groups["female"]["ctr"], groups["male"]["ctr"]) == pytest.approx(rates)


def test_clicks_by_an_id_for_each_impression():
    result = measure(
        "impression_id,item,position\n1,a,1\n2,a,1\n3,b,1\n", clicks=file("impression_id,item\n2,a\n")
    )
    assert result.groups["female"]["ctr"] == 0.5


def test_clicks_without_an_impression():
    result = measure(SHOWN, clicks=file("user,item\nu,a\nw,a\nu,c\n", "clicks.csv"))
    assert "Left out 2 clicks of clicks.csv without an impression in lists.csv." in result.notes
    with pytest.raises(InputError, match=r"No click of table\.csv matches"):
        measure(SHOWN, clicks=file("user,item\nw,a\n"))
    with pytest.raises(InputError, match="Every row would count as a click"):
        measure(SHOWN, clicks=file("user,item,event\nu,a,view\nu,a,click\n"))


def test_an_export_of_google_analytics():
    def event(name, time, *items):
        listed = [
            {"item_id": item, "item_name": item.upper(), "item_list_index": place} for item, place in items
        ]
        parameters = [{"key": "page", "value": {"string_value": "/", "int_value": None}}]
        ids = {"event_timestamp": 1772373900000000 + time, "user_id": None, "user_pseudo_id": "1.2"}
        return json.dumps({"event_name": name, **ids, "event_params": parameters, "items": listed})

    events = "\n".join(
        [
            event("page_view", 0),
            event("view_item_list", 1, ("a", "1"), ("b", "2")),
            event("select_item", 2, ("b", "2")),
            event("view_item_list", 3, ("b", "1"), ("a", "2")),
        ]
    )
    result = measure(
        events,
        clicks=file(events),
        where=["lists: event_name = 'view_item_list'", "clicks: event_name = 'select_item'"],
        column=["user=user_pseudo_id", "rank=item_list_index", "lists.request=event_timestamp"],
    )
    assert (result.lists, result.groups["male"]["exposure"], result.groups["male"]["ctr"]) == (2, 0.5, 0.5)


def test_rows_that_are_no_clicks():
    clicks = "request_id,user,item,label\n1,u,a,1\n1,u,b,0\n2,u,a,0\n"
    with pytest.raises(InputError, match=r"give --column 'clicks\.click=label'"):
        measure(SHOWN, clicks=file(clicks))
    assert measure(SHOWN, clicks=file(clicks), column="clicks.click=label").groups["female"]["clicks"] == 1
    with pytest.raises(InputError, match="its own click"):
        measure(SHOWN, clicks=file(SHOWN, "lists.csv"))


def test_a_condition_that_leaves_out_every_top_slot():
    log = "request_id,item,position,is_ad\n" + "".join(f"{n},d,0,1\n{n},a,1,0\n{n},b,2,0\n" for n in range(3))
    with pytest.raises(InputError, match=r"all 3 rows whose 'position' is 0.*keep.*position > 0"):
        measure(log, where="NOT is_ad", k=2)
    assert measure(log, where="NOT is_ad", k=2, rank_gaps="keep").groups["female"]["exposure"] == 1
    from_one = measure(log, where=["NOT is_ad", "position > 0"], k=2, attention="uniform")
    assert from_one.groups["female"]["exposure"] == 0.5


def test_a_word_for_null_is_null():
    assert list(lists_of(read("user,item,tag\nu,a,x\nv,a,NULL\nw,a,\\N\n", where="tag IS NOT NULL"))) == ["u"]


def test_an_export_of_opensearch():
    def event(action, query, item, place):
        fields = {"object": {"object_id": item, "object_id_field": "asin"}, "position": {"ordinal": place}}
        ids = {"query_id": f"q{query}", "client_id": "c1"}
        return json.dumps({"application": "shop", "action_name": action, **ids, "event_attributes": fields})

    shown = [
        event("impression", query, item, place + 1) for query in (1, 2) for place, item in enumerate("ab")
    ]
    events = "\n".join([*shown, event("click", 1, "a", 1), event("click", 2, "b", 2)])
    where = ["lists: action_name = 'impression'", "clicks: action_name = 'click'"]
    result = measure(
        events,
        clicks=file(events),
        where=where,
        column=["request=query_id", "item=object_id", "rank=ordinal"],
    )
    assert (result.lists, result.groups["female"]["ctr"]) == (2, 0.5)


def test_the_command_that_explain_suggests_has_no_condition_on_the_baseline(examples, cli):
    where = "--where \"baseline: user < 'u100'\" --where \"lists: user < 'u200'\""
    result = cli(f"explain scores.csv --baseline lists.csv --providers providers.csv {where} --format json")
    assert "u200" in result.stdout
    assert "u100" not in json.dumps(json.loads(result.stdout)["remedies"])
