"""Slices and periods: their figures, their order, their times and their limits."""

from datetime import date, datetime

import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError
from provfair.io.tables import containers
from tests.io.files import measure as measure_text
from tests.io.files import read
from tests.large.tables import assert_alike
from tests.logs.oracle import LOG, margin, measure, share

DAY = pl.col("timestamp").dt.date()


def rows_of(sliced, log=LOG):
    log = log.filter(**sliced.slice) if sliced.slice else log
    return log.filter(date.fromisoformat(sliced.period) == DAY) if sliced.period else log


def test_every_slice_and_day_has_the_figures_of_its_own_rows():
    result = measure(LOG, by=["gender", "size"], slice=["market", "market+surface"], over="day")
    assert len(result.slices) > (3 + 6) * 9
    for sliced in result.slices:
        rows = rows_of(sliced)
        assert (sliced.lists, sliced.users) == (rows["request_id"].n_unique(), rows["user_id"].n_unique())
        assert sliced.groups["female"]["exposure"] == pytest.approx(share(rows))
        small = sliced.attributes["size"].groups["small"]["exposure"]
        assert small == pytest.approx(share(rows, "size", "small"))
        assert sliced.metrics["delta_e"] == max(
            part.metrics["delta_e"] for part in sliced.attributes.values()
        )
    sliced, whole = (part.to_dict() for part in (result, measure(LOG, by=["gender", "size"])))
    for document in (sliced, whole):
        for figures in (document, *document["attributes"].values()):
            figures["metrics"] |= {"slices_on_target": None, "slice_delta_e": None}
    assert_alike(*(document | {"slices": [], "changes": [], "notes": []} for document in (sliced, whole)))


def test_a_slices_interval_is_over_its_users():
    for sliced in measure(LOG, slice="surface", target="female=0").slices:
        low, high = sliced.intervals["delta_e"]
        assert (high - low) / 2 == pytest.approx(margin(rows_of(sliced), "user_id"), rel=0.1)


def test_the_worst_slice_comes_first_and_time_is_in_order():
    log = LOG.with_columns(
        item=pl.when(market="uk").then(pl.col("position") + 20).otherwise("item")
    ).reverse()
    slices = measure(log, slice="market", over="day").slices
    days = [f"2026-03-0{day}" for day in range(1, 10)]
    assert [(sliced.slice, sliced.period) for sliced in slices[:19]] == [
        *(({}, day) for day in days),
        *(({"market": "uk"}, day) for day in [None, *days]),
    ]


def test_slices_of_impressions_are_the_same_when_added_up():
    rows = LOG.select("item", "position", "market", "click", date=DAY)
    added_up = rows.group_by("item", "position", "market", "date").agg(
        impressions=pl.len(), clicks=pl.sum("click")
    )
    assert_alike(
        *(measure(log, slice="market", over="week").to_dict() | {"notes": []} for log in (rows, added_up))
    )


def test_accuracy_by_segment():
    lists = "user,segment,item\nu,new,a\nv,old,a\nw,old,b\n"
    result = measure_text(lists, k=1, slice="segment", test="user,item\nu,a\nv,b\nw,b\n")
    assert {sliced.slice["segment"]: sliced.metrics["ndcg"] for sliced in result.slices} == {
        "new": 1,
        "old": 0.5,
    }


def test_an_empty_cell_is_a_slice_unless_its_list_has_a_value():
    log = "request_id,market,item\n1,de,a\n1,,b\n2,,a\n2,,b\n3,DE,a\n4,de,a\n"
    slices = measure_text(log, slice="market").slices
    assert {sliced.slice["market"]: sliced.lists for sliced in slices} == {"de": 3, None: 1}


def test_a_list_in_two_slices_is_refused_until_it_is_split():
    log = "request_id,surface,item,position\n1,top,a,1\n1,side,b,2\n"
    with pytest.raises(InputError, match=r"lines 2 and 3.*differ in 'surface'.*request=request_id\+surface"):
        measure_text(log, slice="surface")
    assert measure_text(log, slice="surface", column="request=request_id+surface").lists == 2


def periods(*times, **options):
    rows = "".join(f"{request},{time},a\n" for request, time in enumerate(times))
    slices = measure_text(f"request_id,timestamp,item\n{rows}", **{"over": "day", **options}).slices
    return [sliced.period for sliced in slices]


@pytest.mark.parametrize(
    "time",
    [
        *(f"1772407800{zeros}" for zeros in ("", ".5", "000", "000000", "000000000")),
        *("2026-03-01T23:30:00Z", "2026-03-01 23:30", "2026-03-02T00:30:00+01:00", "01.03.2026 23:30"),
    ],
)
def test_one_moment_however_it_is_written(time):
    assert periods(time) == ["2026-03-01"]
    assert periods(time, timezone="Europe/Berlin", dates="utc") == ["2026-03-02"]


@pytest.mark.parametrize("day", ["2026-03-01", "20260301"])
def test_a_date_takes_no_zone(day):
    assert periods(day) == ["2026-03-01"]
    with pytest.raises(OptionError, match="has only dates"):
        periods(day, timezone="America/New_York")


def test_a_chunk_of_midnights_is_in_the_zone_too(monkeypatch):
    monkeypatch.setattr(containers, "CHUNK_ROWS", 2)
    hours = pl.DataFrame({"time": [datetime(2026, 3, 2, hour) for hour in (0, 0, 1, 1)], "item": [1, 20] * 2})
    result = measure(hours.with_columns(impressions=5), over="day", timezone="America/New_York", dates="utc")
    assert [(sliced.period, sliced.lists) for sliced in result.slices] == [("2026-03-01", 20)]


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ns"), pl.Datetime("ms", "Asia/Tokyo")])
def test_typed_times(dtype):
    log = LOG.with_columns(pl.col("timestamp").cast(dtype))
    assert [day.lists for day in measure(log, over="day").slices] == [60] * 9


def test_weeks_start_on_monday():
    days = "2026-03-02", "2026-03-01", "2026-02-23", "2025-12-31"
    assert periods(*days, over="week") == ["2025-12-29", "2026-02-23", "2026-03-02"]
    assert periods(*days, over="month") == ["2025-12-01", "2026-02-01", "2026-03-01"]


def test_a_request_has_the_day_of_its_earliest_row():
    log = "request_id,time,item\n1,2026-03-02 00:01,a\n1,2026-03-01 23:59,b\n"
    assert [day.period for day in measure_text(log, over="day").slices] == ["2026-03-01"]
    with pytest.raises(InputError, match="differ in 'time'"):
        measure_text(log.replace("03-02", "03-09"), over="day")


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG, {"slice": "markets"}, "Did you mean 'market'"),
        (LOG.drop("timestamp"), {"over": "day"}, "no column for the time"),
        (LOG.with_columns(timestamp=3), {"over": "day", "column": "time=timestamp"}, "no time from 1973"),
        (LOG, {"over": "day", "timezone": "Berlin"}, "Europe/Berlin"),
        (LOG, {"slice": "user_id"}, "'user_id', whose ids would then be in the results"),
        (LOG, {"slice": "market+request_id"}, "'request_id', whose ids"),
        (LOG, {"timezone": "Europe/Berlin"}, "only with"),
        (pl.DataFrame({"user": range(10_001), "item": 1}), {"slice": "user"}, "more than 10,000 values"),
        (
            pl.DataFrame({"user": range(101), "item": 1}).with_columns(
                time=(pl.col("user") + 20_000) * 86_400, shop="user"
            ),
            {"slice": "shop", "over": "day"},
            "101 slices × 101 periods are past the limit",
        ),
    ],
)
def test_what_cannot_be_sliced_is_refused(log, options, message):
    with pytest.raises((InputError, OptionError), match=message):
        measure(log, **options)


def test_a_run_has_nothing_to_slice_by():
    run = read("user,item\nu,a\n")
    with pytest.raises(OptionError, match="is a run"):
        provfair.evaluate(run, slice="market")
