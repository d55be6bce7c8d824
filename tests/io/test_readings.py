"""A reading must fit the whole table, and be the only one that does."""

from datetime import datetime

import pandas as pd
import polars as pl
import pytest

from provfair import InputError
from tests.io.files import female, lists_of, measure, prepare, read, rows

AT_2 = 0.6309297535714575  # the attention of position 2


@pytest.fixture(autouse=True, params=[2, 10**5], ids=["many chunks", "one chunk"])
def chunks(request, monkeypatch):
    monkeypatch.setattr("provfair.io.tables.containers.CHUNK_ROWS", request.param)
    monkeypatch.setattr("provfair.io.tables.read.HEAD_ROWS", max(request.param, 4))


def days(times, **options):
    log = pl.DataFrame({"request_id": range(len(times)), "timestamp": times, "item": "a"})
    return [part.period for part in measure(log, over="day", **options).slices]


@pytest.mark.parametrize(
    ("times", "readings"),
    [
        (["26/03/01", "26/03/14"], {"year-first": "2026-03-01", "day-first": "2001-03-26"}),
        (["01.03.26 10:00", "13.03.26 10:00"], {"year-first": "2001-03-26", "day-first": "2026-03-01"}),
        (["01/03/2026"] * 9, {"day-first": "2026-03-01", "month-first": "2026-01-03"}),
        ([2026030114], {"year-first": "2026-03-01", "epoch": "2034-03-15"}),
        ([2603011400], {"year-first": "2026-03-01", "epoch": "2052-06-26"}),
        (["202603011405"], {"year-first": "2026-03-01", "epoch": "1976-06-02"}),
    ],
)
def test_two_readings_of_a_time(times, readings):
    with pytest.raises(InputError, match="row 1") as refusal:
        days(times)
    for reading, first_day in readings.items():
        assert f"--dates {reading}" in str(refusal.value)
        assert days(times, dates=reading)[0] == first_day


@pytest.mark.parametrize(
    ("usual", "last"),
    [
        ("01/03/2026", "13/03/2026"),
        ("03/01/2026", "03/13/2026"),
        ("3/1/26", "3/13/26"),
        ("20260301140500", "20260313140500"),
        (20260301, 20260313),
        (1772373900, 1773410700000),
    ],
)
def test_the_last_row_decides_the_reading(usual, last):
    assert days([usual] * 9 + [last]) == ["2026-03-01", "2026-03-13"]


@pytest.mark.parametrize(
    "times", [["13/03/2026"] * 6 + ["03/14/2026"] * 6, ["2026-03-01"] * 6 + ["1772373900"] * 6]
)
def test_no_reading_fits_every_row(times):
    with pytest.raises(InputError, match="time"):
        days(times)


def test_a_zero_among_times_is_named():
    with pytest.raises(InputError, match=r"row 2: 'timestamp' is '0'"):
        days([1772373900, 0, *[1772373900] * 7])


def test_seconds_and_milliseconds_sort_together():
    table = pl.DataFrame({"user": "u", "item": list("ab"), "timestamp": [1772373900000, 1773410700]})
    assert rows(prepare(table, ratios="50,0,50"), "test") == [("u", "b")]


@pytest.mark.parametrize("time", ["2026-03-01 20:00:00", datetime(2026, 3, 1, 20), 20260301200000])
def test_a_time_without_an_offset_under_a_zone(time):
    with pytest.raises(InputError, match=r"no offset.*--dates utc.*--dates local"):
        days([time], timezone="Asia/Tokyo")
    assert days([time], timezone="Asia/Tokyo", dates="local") == ["2026-03-01"]
    assert days([time], timezone="Asia/Tokyo", dates="utc") == ["2026-03-02"]


def test_local_times_beside_ones_with_an_offset():
    times = ["01/03/2026 20:00", "04/03/2026 20:00 +0000"]
    assert days(times, timezone="Asia/Tokyo", dates=["day-first", "local"]) == ["2026-03-01", "2026-03-05"]


def test_pandas_times_keep_their_zone():
    log = pd.DataFrame({"request_id": [1], "item": "a", "time": pd.Timestamp("2026-03-01 20:00", tz="UTC")})
    assert measure(log, over="day", timezone="Asia/Tokyo").slices[0].period == "2026-03-02"


def test_floats_are_the_same_text_in_every_chunk():
    log = pl.DataFrame({"request_id": range(9), "item": "a", "version": [2.0] * 8 + [2.5]})
    slices = measure(log, slice=["version"]).slices
    assert {part.slice["version"]: part.lists for part in slices} == {"2": 8, "2.5": 1}


def log_from(tops, **columns):
    """A list of a and b for each of these first positions."""
    positions = [top + place for top in tops for place in (0, 1)]
    requests = [request for request in range(len(tops)) for _ in "ab"]
    return pl.DataFrame(
        {"request_id": requests, "item": list("ab") * len(tops), "position": positions, **columns}
    )


@pytest.mark.parametrize("by_row", [False, True])
def test_one_row_at_zero_moves_no_other(by_row):
    stray = pl.DataFrame({"request_id": [0], "item": ["c"], "position": [0]})
    log = pl.concat([log_from([1] * 30), stray]).drop(["request_id"] * by_row)
    for options in ({}, {"rank_gaps": "keep"}):
        with pytest.raises(InputError, match=r"row 61: 'position' is '0'.*--where 'lists: position > 0'"):
            female(log, **options)
    assert female(log, where="lists: position > 0") == pytest.approx(1 / (1 + AT_2))


def test_sources_that_count_positions_differently():
    log = log_from([0, 1] * 5, source=["app", "app", "web", "web"] * 5)
    with pytest.raises(InputError, match=r"rows disagree.*--rank-gaps close.*--compare.*--rank-gaps keep"):
        female(log)
    assert female(log, rank_gaps="close") == pytest.approx(1 / (1 + AT_2))
    assert female(log, compare="source") == pytest.approx(1 / (1 + AT_2))
    assert female(log, rank_gaps="keep") == pytest.approx((1 + AT_2) / (1 + 2 * AT_2 + 0.5))


def test_rows_lost_at_random_are_no_disagreement():
    log = log_from([0] * 10).with_row_index().filter(~pl.col("index").is_in([0, 3])).drop("index")
    assert female(log) == pytest.approx(1 / (1 + AT_2))


@pytest.mark.parametrize("keys", [["request_id"], []])
def test_positions_that_restart_on_each_page(keys):
    log = pl.DataFrame(
        {"request_id": 1, "item": list("abcd"), "position": [1, 2, 1, 2], "page": [1, 1, 2, 2]}
    )
    with pytest.raises(InputError, match=r"start again for each 'page'.*--where 'lists: page = 1'"):
        female(log.select(*keys, "item", "position", "page", click=0))
    assert female(log, where="lists: page = 1") == pytest.approx(1 / (1 + AT_2))
    assert female(log, column="request=request_id+page") == pytest.approx(1 / (2 + 2 * AT_2))
    assert female(log.with_columns(position=pl.Series([1, 2, 3, 4])), k=2) == pytest.approx(1 / (1 + AT_2))


def test_ranks_without_a_header_are_judged_on_whole_lists():
    table = pl.DataFrame(
        [(f"u{n}", item, rank) for item, rank in (("i1", 1), ("i2", 2)) for n in range(9)], orient="row"
    )
    assert lists_of(read(table))["u0"] == ["i1", "i2"]


def test_a_first_user_with_many_rows_is_not_the_only_one():
    table = pl.DataFrame({"user": [1] * 6 + [2] * 6, "item": list("abcdef") * 2, "session_id": range(12)})
    assert len(prepare(table).users) == 2


def test_a_rank_past_the_limit():
    with pytest.raises(InputError, match=r"limit of 1e\+15"):
        read("user,item,position\nu,a,1000000000000001\n")
