"""An unexplained category stops the command, and each hint that it gives leads to the right answer."""

import re
import shlex

import polars as pl
import pytest

from provfair import InputError
from tests.io.files import counts_of, measure, prepare, rows

LISTS = "user,item,rank\nu,a,1\nu,b,2\nv,c,1\nv,d,2\n"
PAIRS = pl.DataFrame({"user": list("uuvv"), "item": list("abcd")})
KINDS = [("view", "buy"), ("I", "C"), (1, 2), (0, 1), (False, True), (None, "x"), (0.5, 1.5)]


def hints(attempt, value=None):
    """The options that a refusal offers, in order, with the user's own value filled in."""
    with pytest.raises(InputError) as refusal:
        attempt()
    found = re.findall(r"""--(where|column) ("[^"]*"|'[^']*'|\S+[^\s.,])""", refusal.value.shell_message)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return [{name: shlex.split(given)[0].replace("VALUE", text)} for name, given in found]


@pytest.mark.parametrize("name", ["event_name", "eventName", "action_name", "y_true", "t", "status"])
@pytest.mark.parametrize(("no", "yes"), KINDS)
@pytest.mark.parametrize("beside", [{}, {"score": 0.9}])
@pytest.mark.slow
def test_a_kind_of_row_in_the_test_table(name, no, yes, beside):
    test = PAIRS.with_columns(pl.Series(name, [no, yes] * 2), **beside)
    *selecting, ignoring = hints(lambda: measure(LISTS, test=test), yes)
    assert len(selecting) == 1 + (no == 0)
    assert {measure(LISTS, test=test, **hint).metrics["mrr"] for hint in selecting} == {0.5}
    assert measure(LISTS, test=test, **ignoring).metrics["mrr"] == 1


def test_a_hint_for_the_training_table_leaves_the_test_tables_ratings_alone():
    tables = {
        "train": "user,item,device\nu,c,web\nu,d,app\nv,a,app\n",
        "test": PAIRS.with_columns(rating=pl.Series([0, 5] * 2)),
    }
    ignoring = hints(lambda: measure(LISTS, **tables))[-1]
    assert measure(LISTS, **tables, **ignoring).metrics["mrr"] == 0.5


def test_a_column_that_belongs_to_the_user_or_the_item_is_explained():
    table = pl.DataFrame({"user": [1, 2, 3, 4]}).join(pl.DataFrame({"item": list("abcd")}), how="cross")
    table = table.with_columns(segment=pl.col("user") % 2, action=pl.col("item") < "c")
    assert len(rows(prepare(table, ratios="100,0,0"), "train")) == 16
    with pytest.raises(InputError, match="'segment' is '0' in 9 rows, '1' in 7 rows"):
        prepare(table.with_columns(segment=pl.when(pl.int_range(16) > 0).then("segment").otherwise(0)))


def test_one_row_for_each_user_shows_nothing():
    table = pl.DataFrame({"user": list("uvwx"), "item": list("abcd")})
    assert len(prepare(table.with_columns(country=pl.Series(["de", "fr"] * 2))).users) == 4
    with pytest.raises(InputError, match="'y' is"):
        prepare(table.with_columns(y=pl.Series([0, 1] * 2)))


def test_a_plain_rating_needs_no_other_explanation():
    test = PAIRS.with_columns(rating=pl.Series([0, 5] * 2), device=pl.Series(["web", "app", "app", "web"]))
    assert measure(LISTS, test=test).metrics["mrr"] == 0.5


def test_unrated_rows_and_grades():
    test = PAIRS.with_columns(rating=pl.Series([None, 3, None, 1]))
    result = measure(LISTS, test=test)
    assert result.metrics["mrr"] == 0.5
    assert "2 unrated rows, which do not count" in " ".join(result.notes)
    assert "grades in data frame count alike" in " ".join(result.notes)
    assert measure(LISTS, test=test.with_columns(rating=None)).metrics["mrr"] == 1
    run = prepare(test, ratios="100,0,0")
    assert len(run.train) == 4
    assert "2 unrated rows, which count as interactions" in run.stages[-1].notes[0]


@pytest.mark.parametrize("name", ["event", "event_name", "actionType", "interaction_code", "type"])
@pytest.mark.parametrize(("shown", "clicked"), [("view_item_list", "select_item"), ("I", "C"), (1, 2)])
@pytest.mark.parametrize("keys", [["request_id", "user_id"], ["request_id"], ["user_id"], []])
@pytest.mark.parametrize("position", [1, None])
@pytest.mark.slow
def test_a_kind_of_row_in_a_log(name, shown, clicked, keys, position):
    log = pl.DataFrame(
        {
            **{key: [1, 1, 2, 2, 1] for key in keys},
            "item": list("ababa"),
            "position": [1, 2, 1, 2, position],
            name: [shown] * 4 + [clicked],
        }
    )
    keeping = hints(lambda: measure(log), shown)[0]
    assert measure(log, attention="uniform", **keeping).groups["female"]["exposure"] == 0.5


def test_clicks_under_any_name_in_a_log_of_impressions():
    with pytest.raises(InputError, match="'what' is 'Click' in 1 row"):
        measure("item,position,what\na,1,seen\nb,2,seen\nb,1,seen\na,1,Click\n")


def test_a_log_whose_every_row_is_an_impression():
    log = "request_id,item,position,click,action\n1,a,1,1,opened\n1,b,2,0,none\n2,a,1,0,none\n2,b,2,0,none\n"
    assert measure(log, **hints(lambda: measure(log))[-1]).groups["female"]["ctr"] == 0.5


def test_no_hint_makes_clicks_into_exposure():
    log = "request_id,item,position,t\n1,a,1,I\n1,b,2,I\n2,a,1,I\n2,b,2,I\n1,b,2,C\n"
    (hint,) = hints(lambda: measure(log), "I")
    assert measure(log, attention="uniform", **hint).groups["female"]["exposure"] == 0.5


def test_a_row_without_a_position():
    log = "request_id,item,position\n1,a,1\n1,b,2\n1,c,\n"
    (hint,) = hints(lambda: measure(log))
    assert measure(log, attention="uniform", **hint).groups["female"]["exposure"] == 0.5


MARKETS = pl.DataFrame({"item": list("aabbcc"), "market": ["de", "fr"] * 3, "origin": list("lfflff")})


@pytest.mark.parametrize("sellers", [None, list("ppqqrr"), list("pqrstu")])
def test_labels_that_depend_on_the_market(sellers):
    labels = MARKETS.with_columns(seller=pl.Series(sellers)) if sellers else MARKETS
    log = "request_id,market,item,position\n1,de,a,1\n2,fr,a,1\n"
    one_market = hints(lambda: measure(log, labels, by="origin"), "fr")[0]
    assert measure(log, labels, by="origin", **one_market).groups["l"]["exposure"] == 0


def test_labels_that_all_hold_at_once():
    every = hints(lambda: prepare("user,item\nu,a\n", providers=MARKETS, by="origin"))[-1]
    assert counts_of(prepare("user,item\nu,a\n", providers=MARKETS, by="origin", **every))["a"] == {
        "f": 1,
        "l": 1,
    }


def test_a_column_that_does_not_tell_the_labels_apart():
    providers = "item,genre,tag\na,x,1\na,x,2\na,y,1\na,y,2\nb,x,3\nc,y,4\nd,y,4\n"
    assert counts_of(prepare(providers=providers, by="genre", column="provider=none"))["a"] == {
        "x": 1,
        "y": 1,
    }


def test_every_unexplained_column_is_named():
    test = PAIRS.with_columns(
        device=pl.Series(["ios", "web", "web", "ios"]), outcome=pl.Series(["skip", "buy"] * 2)
    )
    with pytest.raises(InputError, match=r"'device' is 'ios' in 2 rows.*'outcome' is 'buy' in 2 rows"):
        measure(LISTS, test=test)


@pytest.mark.parametrize("other", ["event_source", "type"])
def test_choosing_one_column_of_events_does_not_explain_another(other):
    rows = [(source, event, "a", 1, 0) for source in ("app", "web") for event in ("view", "view", "tap")]
    log = pl.DataFrame(rows, [other, "event_name", "item", "position", "click"], orient="row")
    with pytest.raises(InputError, match="'event_name' is 'view' in 2 rows"):
        measure(log, where=f"{other} = 'web'")


def test_clicks_after_the_head_of_a_log(monkeypatch):
    monkeypatch.setattr("provfair.io.tables.read.HEAD_ROWS", 3)
    with pytest.raises(InputError, match="'click' in 1 row"):
        measure("item,position,what\na,1,seen\nb,2,seen\nb,1,seen\na,1,click\n")


def test_plain_lists_are_no_log_of_events():
    assert (
        measure("user,item,rank,type\nu,a,1,popular\nu,b,2,personal\nv,a,1,personal\nv,b,2,popular\n").lists
        == 2
    )
