from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import provfair
from provfair.core.errors import InputError, OptionError
from tests.io.files import PROVIDERS, prepare, rows, told


def items(run, split):
    return "".join(item for _, item in rows(run, split))


def in_time_order(times, **options):
    table = "user;item;time\n" + "".join(
        f"u;{item};{time}\n" for item, time in zip("abc", times, strict=True)
    )
    run = prepare(table, ratios="33,33,34", **options)
    return items(run, "train") + items(run, "validation") + items(run, "test")


@pytest.mark.parametrize(
    "times",
    [
        ["1735603200", "1706745600", "1709251200"],
        ["1735603200.5", "1706745600", "1706745600.25"],
        ["1735603200000000002", "1735603200000000000", "1735603200000000001"],
        ["2024-12-31", "2024-02-01", "2024-03-01"],
        ["2024-12-31T10:00:00", "2024-12-31", "2024-12-31 09:59:59.5"],
        ["2024-12-31T10:00:00Z", "2024-12-31T12:00:00+05:30", "2024-12-31T08:00:00-0100"],
        ["2024-12-31 10:00:00 UTC", "2024-12-31 08:00:00 UTC", "2024-12-31 09:00:00 UTC"],
        ["31.12.2024", "02.01.2024", "01.02.2024"],
        ["01.03.99 10:00", "02.01.99 10:00", "01.02.99 9:00"],
        ["31/12/2024", "02/01/2024", "01/02/2024"],
        ["12/31/2024", "1/2/2024", "2/1/2024"],
        ["12/31/2024 1:00 PM", "12/31/2024 12:30 AM", "12/31/2024 11:00 AM"],
        ["31 Dec 2024", "1 February 2024", "Mar 1, 2024"],
    ],
)
def test_times_in_any_spelling_give_the_same_order(times):
    assert in_time_order(times) == "bca"


def test_dates_that_no_row_settles_need_the_option():
    times = ["01/01/2024", "01/03/2024", "02/01/2024"]
    with pytest.raises(InputError, match=r"line 3: 'time' is '01/03/2024'.*--dates day-first"):
        in_time_order(times)
    assert in_time_order(times, dates="day-first") == "acb"
    assert in_time_order(times, dates="month-first") == "abc"
    assert sorted(in_time_order(times, split="random")) == list("abc")


@pytest.mark.parametrize("bad", ["", "soon", "2024-02-30", "nan"])
@pytest.mark.parametrize("good", ["2024-01-01", "17"])
def test_a_bad_time_is_refused(good, bad):
    with pytest.raises(InputError, match="line 3: 'time' is"):
        in_time_order([good, bad, good])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_times_in_frames(frame):
    table = frame({"user": [1, 1], "item": ["a", "b"], "date": [datetime(2024, 2, 1), datetime(2024, 1, 1)]})
    assert items(prepare(table, ratios="50,0,50"), "train") == "b"


def test_without_a_header_come_rating_and_time():
    run = prepare("1::a::5::30\n1::b::4::10\n1::c::2::20\n", min_rating=3, ratios="50,0,50")
    assert (items(run, "train"), items(run, "test")) == ("b", "a")
    assert items(prepare("1,a,978300761\n1,b,978300760\n", ratios="50,0,50"), "train") == "b"


def test_which_ratings_count():
    table = "user,item,rating\nu,a,0\nu,b,\nu,c,0.5\nu,d,3\nu,e,-1\n"
    assert items(prepare(table, ratios="100,0,0"), "train") == "bcd"
    assert items(prepare(table, ratios="100,0,0", min_rating=3), "train") == "d"
    with pytest.raises(InputError, match=r"at least 4: the highest is 3"):
        prepare(table, min_rating=4)
    with pytest.raises(OptionError, match="--min-rating needs ratings"):
        prepare(min_rating=1)


def test_a_repeat_purchase_is_one_interaction_at_its_earliest_time():
    run = prepare("user,item,time\nu,a,9\nu,b,5\nu,a,1\n", ratios="50,0,50")
    assert (items(run, "train"), items(run, "test")) == ("a", "b")


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 25), st.integers(0, 6)), min_size=1, max_size=70))
def test_the_split_follows_its_definition(events):
    earliest = {}
    for row, (user, item, time) in enumerate(events):
        earliest[user, item] = min(earliest.get((user, item), (time, row)), (time, row))
    expected = {"train": [], "validation": [], "test": []}
    for user, item in sorted(earliest, key=lambda pair: earliest[pair][1]):
        history = sorted(when for (other, _), when in earliest.items() if other == user)
        p, n = history.index(earliest[user, item]), len(history)
        split = "train" if 10 * p < 7 * n else "validation" if 10 * p < 8 * n else "test"
        expected[split].append((str(user), str(item)))
    run = prepare(pl.DataFrame(events, ["user", "item", "time"], orient="row"))
    assert {split: rows(run, split) for split in expected} == expected


def test_a_random_split_follows_its_seed():
    table = "user,item\n" + "".join(f"u,i{n}\n" for n in range(30))
    first, again, other = (rows(prepare(table, seed=seed), "test") for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == 6
    with pytest.raises(OptionError, match="--split temporal needs times"):
        prepare(table, split="temporal")


@pytest.mark.parametrize("ratios", ["70,30", "70,10,10", "0,50,50", "a,b,c", "110,-10,0"])
def test_bad_ratios(ratios):
    with pytest.raises(OptionError, match="--ratios"):
        prepare(ratios=ratios)


def test_short_users_train_and_are_counted():
    run = prepare("user,item\nu,a\n")
    assert rows(run, "train") == [("u", "a")]
    assert "1 user without test items" in told(run)


def test_filters_repeat_until_nobody_has_too_few():
    table = "user,item\nu,a\nu,b\nv,a\nv,b\nw,b\nw,c\nx,c\n"
    assert prepare(table, min_user=2, min_item=2).users == ["u", "v"]
    with pytest.raises(InputError, match="left after --min-user 3"):
        prepare(table, min_user=3)


def test_a_pair_in_two_ready_splits_stays_in_the_earlier():
    run = prepare(validation="user,item\nu1,a\nu1,c\n", test="user,item\nu1,b\nu1,c\nu1,d\n")
    assert [items(run, split) for split in ("train", "validation", "test")] == ["abcd", "c", "d"]
    assert len(run.stages[0].notes) == 3
    with pytest.raises(InputError, match="none is held out"):
        prepare(test="user,item\nu1,a\n")
    with pytest.raises(OptionError, match="ready splits"):
        prepare(test="user,item\nu1,c\n", ratios="80,0,20")


def test_the_test_split_moves_no_number():
    providers = PROVIDERS + "z,p1,female\ny,p2,male\n"
    one, other = (
        prepare(providers=providers, test=f"user,item\n{test}") for test in ("new,z\nu1,c\n", "u2,y\nu2,a\n")
    )
    assert one.catalog.items == other.catalog.items == list("abcdyz")
    assert one.users[:2] == other.users[:2]
    assert np.array_equal(one.train.items, other.train.items)


def test_the_catalog_may_be_only_what_was_interacted_with():
    run = prepare(providers=PROVIDERS + "z,p9,other\n", catalog="interacted")
    assert (run.catalog.size, run.catalog.groups.names) == (4, ("female", "male"))
    assert run.catalog.providers.ids == ["p1", "p2", "p3"]


def test_the_stage_records_who_chose_the_groups():
    assert prepare().stages[0].options["by"] is None
    options = prepare(providers=PROVIDERS).stages[0].options
    assert (options["by"], options["providers"]) == ("gender", "providers.csv")
    with pytest.raises(OptionError, match="needs --providers"):
        prepare(by="gender")


def test_movielens_1m(data):
    folder = data / "ml-1m"
    run = provfair.prepare(
        folder / "ratings.dat",
        providers=folder / "movie_directors.csv",
        attributes=folder / "directors.csv",
        min_rating=3,
    )
    groups = run.groups()
    assert (len(run.train), len(run.validation), len(run.test)) == (588_272, 83_358, 164_848)
    assert (run.catalog.size, groups.labelled.sum()) == (3_767, 3_091)
    assert groups.catalog_shares[0] == pytest.approx(0.055511, abs=5e-7)
    assert groups.shares(run.training_counts())[0] == pytest.approx(0.029458, abs=5e-7)


def test_epinions_as_in_karimi_table_1(data):
    folder = data / "long-tail" / "epinions"
    run = provfair.prepare(folder / "train.txt", validation=folder / "tune.txt", test=folder / "test.txt")
    assert run.shape == (2_677, 2_060)
    assert run.stages[0].facts["interactions"] == 103_567
    assert run.groups().part(0).sum() == 412


@pytest.mark.parametrize(
    ("ratings", "providers", "options", "n_groups"),
    [
        ("ml-latest-small", "ml-1m/movies.dat", {}, 18),
        ("ml-latest-small", "ml-1m/ml1m-dir-gender.csv", {"by": "gender_1,gender_2"}, 2),
        (
            "ml-latest-small",
            "ml-1m/movie_country_continent.csv",
            {"by": "continent", "column": "item=movie_id"},
            6,
        ),
        ("bookcrossing-authors", "bookcrossing-authors/books.csv", {"by": "gender"}, 4),
    ],
)
def test_real_provider_tables_as_they_stand(data, ratings, providers, options, n_groups):
    run = provfair.prepare(data / ratings / "ratings.csv", providers=data / providers, **options)
    assert len(run.groups()) == n_groups
