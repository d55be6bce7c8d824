"""Logs by request, by impression and aggregated, and the tables beside them."""

import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError
from tests.io.files import female, file
from tests.io.files import measure as measure_text
from tests.large.tables import assert_alike
from tests.logs.oracle import LOG, PROVIDERS, evaluate, margin, measure, share, upper_margin

PEOPLE, REQUESTS = LOG["user_id"].n_unique(), LOG["request_id"].n_unique()
IMPRESSIONS = LOG.drop("request_id", "user_id")
BY_USER = {
    "as it is": (LOG, ()),
    "the request as the user": (LOG, "user=request_id"),
    "shuffled": (LOG.sample(fraction=1, shuffle=True, seed=0), ()),
    "ids within a user": (LOG.with_columns(pl.col("request_id").rank("dense").over("user_id")), ()),
    "an id for each row too": (LOG.with_row_index("impression_id"), ()),
    "an id in two columns": (
        LOG.with_columns(page=pl.col("request_id") % 7, request_id=pl.col("request_id") // 7),
        "request=request_id+page",
    ),
    "a list in each cell": (
        LOG.group_by("user_id", "request_id").agg(items=pl.col("item").cast(str).str.join("|")),
        (),
    ),
}


@pytest.mark.parametrize(("log", "column"), BY_USER.values(), ids=BY_USER)
def test_requests_are_lists_and_intervals_are_over_their_users(log, column):
    result = measure(log, column=column)
    assert (result.lists, result.users, result.interval_unit) == (REQUESTS, PEOPLE, "user")
    assert result.groups["female"]["exposure"] == pytest.approx(share(LOG))
    assert upper_margin(result) == pytest.approx(margin(LOG, "user_id"), rel=0.02)


def test_without_users_intervals_are_over_requests():
    result = measure(LOG.drop("user_id"))
    assert (result.lists, result.interval_unit) == (REQUESTS, "request")
    assert upper_margin(result) == pytest.approx(margin(LOG, "request_id"), rel=0.02)


def test_a_request_beside_a_user_who_has_only_one_changes_nothing():
    log = LOG.filter(pl.col("request_id") == pl.col("request_id").first().over("user_id"))
    assert_alike(measure(log).to_dict(), measure(log.drop("request_id")).to_dict())


def test_each_anonymous_request_is_a_user():
    log = LOG.with_columns(pl.when(pl.col("request_id") >= 50).then("user_id"))
    result = measure(log)
    assert result.users == 50 + log["user_id"].drop_nulls().n_unique()
    assert "names no user in 500 rows" in " ".join(result.notes)


def test_impressions_are_independent_whether_or_not_they_were_added_up():
    added_up = IMPRESSIONS.group_by("item", "position").agg(impressions=pl.len(), clicks=pl.sum("click"))
    results = measure(IMPRESSIONS), measure(added_up)
    assert_alike(*(result.to_dict() | {"notes": []} for result in results))
    assert (results[0].lists, results[0].users, results[0].interval_unit) == (len(LOG), None, "impression")
    assert results[0].groups["female"]["exposure"] == pytest.approx(share(LOG))
    assert upper_margin(results[0]) == pytest.approx(margin(LOG, "row"), rel=0.03)
    assert results[0].metrics["personalization"] is results[0].metrics["short_lists"] is None


@pytest.mark.parametrize(
    "log",
    [LOG.drop("request_id"), LOG.group_by("user_id", "item", "position").agg(impressions=pl.len())],
    ids=["with times", "added up"],
)
def test_impressions_of_named_users(log):
    result = measure(log)
    assert (result.lists, result.users) == (len(LOG), PEOPLE)
    assert result.groups["female"]["exposure"] == pytest.approx(share(LOG))
    assert upper_margin(result) == pytest.approx(margin(LOG, "user_id"), rel=0.02)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (IMPRESSIONS.with_columns(n_impressions=3), {}, "weight=n_impressions"),
        (IMPRESSIONS, {"test": LOG.select("user_id", "item")}, "accuracy is measured on whole lists"),
        (file("item;position;impressions\n1;1;1.250\n"), {}, "decimals or thousands"),
        (LOG, {"test": LOG.select("user_id", "request_id", "item")}, "against its own rows"),
        (LOG, {"column": "user=request_id", "test": LOG.select("user_id", "item")}, "request=request_id"),
        (LOG.select("item", "position", page="request_id"), {}, "no column for the user"),
        (IMPRESSIONS, {"credit": "provider"}, "needs whole lists"),
        (IMPRESSIONS, {"rank_gaps": "close"}, "needs whole lists"),
        (IMPRESSIONS, {"require": "users>=5"}, "names no users"),
        (LOG, {"traffic": pl.DataFrame({"user": range(100), "requests": 2})}, "count that twice"),
        (LOG.select(kunde="user_id", item="item", score="click"), {}, "no column for the user"),
        (LOG.with_columns(pl.col("request_id") % 3), {}, r"in one request.*request=request_id\+"),
    ],
)
def test_what_a_log_cannot_answer_is_refused(log, options, message):
    with pytest.raises((InputError, OptionError), match=message):
        measure(log, **options)


@pytest.mark.parametrize("credit", ["item", "provider"])
def test_clicks(credit):
    log = "request_id,item,position,clicked\n1,a,1,true\n1,b,2,\n2,b,1,TRUE\n2,a,2,false\n3,c,1,true\n"
    groups = measure_text(log, credit=credit).groups
    assert (groups["female"]["clicks"], groups["female"]["ctr"]) == pytest.approx((1 / 3, 1 / 2))
    assert (groups["male"]["clicks"], groups["male"]["ctr"]) == pytest.approx((2 / 3, 2 / 3))


@pytest.mark.parametrize("cell", ["soon", "4812"])
def test_columns_that_were_ignored_change_no_result(cell):
    table = f"user,item,score,clicks,timestamp,pinned\nu,a,2,{cell},never,true\nu,b,1,0,,true\n"
    assert female(table) == female("user,item,score\nu,a,2\nu,b,1\n")
    assert "ctr" not in measure_text(table).groups["female"]


def test_each_request_is_scored_against_its_users_interactions():
    log = "user,request_id,item,rank\nu,1,a,1\nv,1,a,1\nu,2,b,1\nu,3,c,1\n"
    splits = {"train": "user,item\nu,c\nv,b\nw,b\n", "test": "user,item\nu,a\nv,a\nw,d\n"}
    result = measure_text(log, k=1, **splits)
    assert (result.lists, result.users, result.test_users) == (4, 2, 3)
    assert result.metrics["hit_rate"] == pytest.approx(2 / 5)  # w has no list, and scores 0
    assert "1 slot held an item from the user's training interactions." in result.notes


def test_repeating_each_request_changes_no_mean():
    once = LOG.filter(pl.col("request_id") == pl.col("request_id").first().over("user_id"))
    twice = pl.concat([once, once.with_columns(pl.col("request_id") + REQUESTS)])
    pairs = LOG.select("user_id", "item").unique(maintain_order=True)
    splits = {"train": pairs.filter(pl.col("item") % 3 > 0), "test": pairs.filter(pl.col("item") % 3 == 0)}
    ours, theirs = measure(twice, **splits), measure(once, **splits)
    for name in ("delta_e", "ndcg", "novelty", "diversity", "serendipity"):
        assert ours.metrics[name] == pytest.approx(theirs.metrics[name])
        assert ours.intervals[name] == pytest.approx(theirs.intervals[name])


def test_two_logs_are_paired_by_user_and_matched_by_request():
    reordered = LOG.sort("request_id", descending=True, maintain_order=True)
    both = pl.concat([LOG.with_columns(arm=pl.lit("a")), reordered.with_columns(arm=pl.lit("b"))])
    for evaluation in (evaluate(reordered, baseline=LOG), evaluate(both, compare="arm", baseline="a")):
        baseline, result = evaluation.results
        assert result.differences["unlabelled_exposure"].interval == (0, 0)
        assert result.differences["awrf"].interval == pytest.approx((0, 0), abs=1e-12)
        assert result.metrics["rbo"] == pytest.approx(baseline.metrics["rbo"])
    later = LOG.with_columns(pl.col("request_id") + REQUESTS)
    assert measure(later, baseline=LOG).metrics["rbo"] is None


def test_rerank_makes_a_list_for_each_request_and_writes_its_id_back(tmp_path):
    scores = LOG.select("user_id", "request_id", "item", score=1 / pl.col("position"))
    seen = LOG.group_by("user_id").agg(pl.col("item").first())
    run = provfair.rerank(scores, providers=PROVIDERS, by="gender", k=3, train=seen, target="female=0.4")
    run.save(tmp_path / "run.npz")
    for source in (run, provfair.load(tmp_path / "run.npz")):
        lists = provfair.export(source).cast({"user": int, "request": int, "item": int})
        keys = {"left_on": ["user", "request", "item"], "right_on": ["user_id", "request_id", "item"]}
        assert len(lists) == len(lists.join(scores, **keys)) == 3 * REQUESTS
        assert lists.join(seen, left_on=["user", "item"], right_on=["user_id", "item"]).is_empty()
        for result in (
            provfair.evaluate(source).results[-1],
            measure(lists, k=3, baseline=source, train=None),
        ):
            assert (result.lists, result.users) == (REQUESTS, PEOPLE)
            assert result.groups["female"]["exposure"] == pytest.approx(0.4, abs=0.002)


def test_open_bandit(data):
    folder = data / "open-bandit"
    logs = folder / "bts.csv", folder / "random.csv"
    results = provfair.evaluate(
        *logs, providers=folder / "items.csv", by="item_feature_3", over="day"
    ).results
    assert [round(result.metrics["delta_e"], 4) for result in results] == [0.1827, 0.0072]
    assert [day.period for day in results[0].slices] == [f"2019-11-{day}" for day in range(24, 31)]


@pytest.mark.parametrize(("log", "column"), [(LOG.drop("user_id"), ()), (LOG, "user=request_id")])
def test_request_7_is_not_user_7(log, column):
    train = LOG.select("user_id", "item").head(900)
    numbered = measure(log, column=column, train=train)
    named = measure(log, column=column, train=train.with_columns(user_id=pl.format("u{}", "user_id")))
    assert_alike(numbered.to_dict(), named.to_dict())
    assert numbered.metrics["serendipity"] is None
    assert numbered.metrics["novelty"]
    assert not any("training interactions." in note for note in numbered.notes)


def test_requests_are_users_where_the_options_say_so_or_the_ids_are_no_numbers():
    log, train = LOG.drop("user_id"), LOG.select(user_id="request_id", item="item").gather_every(10)
    seen = f"{REQUESTS} slots held an item from the user's training interactions."
    assert seen in measure(log, train=train, column="interactions.user=user_id").notes
    log = log.with_columns(request_id=pl.format("x{}", "request_id"))
    train = train.with_columns(user_id=pl.format("x{}", "user_id"))
    assert seen in measure(log, train=train).notes


def test_requests_do_not_take_the_traffic_of_the_users_with_their_numbers():
    traffic = pl.DataFrame({"user_id": range(100), "requests": range(100)})
    with pytest.raises(InputError, match="The lists are by request"):
        measure(LOG.drop("user_id"), traffic=traffic)
    lists = LOG.filter(pl.col("request_id") == pl.col("request_id").first().over("user_id"))
    lists = lists.select("user_id", "item", score=-pl.col("position"))
    run = provfair.rerank(lists, providers=PROVIDERS, by="gender", traffic=traffic, k=5, best_effort=True)
    for log in (LOG, LOG.drop("user_id")):
        assert measure(log, baseline=run, k=10).groups["female"]["exposure"] == pytest.approx(share(LOG))


@pytest.mark.parametrize("options", [{}, {"over": "week"}])
def test_an_impression_that_was_logged_twice_counts_once(options):
    later = LOG.gather_every(7).with_columns(pl.col("timestamp").dt.offset_by("2s"))
    twice = pl.concat([LOG.with_columns(pl.col("click") * (pl.int_range(pl.len()) % 7 > 0)), later])
    ours, clean = (measure(log, **options) for log in (twice.with_row_index("event_id"), LOG))
    assert_alike(ours.to_dict(), clean.to_dict())
    with pytest.raises(InputError, match="the same item twice"):
        measure(pl.concat([LOG, later.with_columns(pl.col("position") + 1)]), **options)


def test_rows_of_clicks_are_not_taken_for_impressions():
    log = IMPRESSIONS.with_columns(event=pl.lit("impression"))
    clicks = log.filter(click=1).with_columns(event=pl.lit("click"))
    with pytest.raises(InputError, match="'impression' in 5,400 rows, 'click' in 155 rows"):
        measure(pl.concat([log, clicks]).drop("click"))
    assert measure(log.drop("click")).lists == len(LOG)


def test_each_frame_is_its_own_kind_of_log():
    results = evaluate(LOG.drop("request_id"), baseline=LOG).results
    assert [result.lists for result in results] == [REQUESTS, len(LOG)]


def test_a_note_counts_what_was_shown_past_k():
    assert f"{6 * REQUESTS:,} rows stood past position 4, and got no exposure." in measure(LOG, k=4).notes[0]


@pytest.mark.parametrize("request_id", [pl.int_range(pl.len()), pl.col("position") // 4])
def test_requests_that_only_cut_each_users_list_change_nothing(request_id):
    log = LOG.filter(pl.col("request_id") == pl.col("request_id").first().over("user_id")).drop("request_id")
    test = log.select("user_id", "item").gather_every(3)
    cut = log.with_columns(request_id=request_id)
    assert_alike(measure(cut, test=test).to_dict(), measure(log, test=test).to_dict())
    assert measure(cut, column="request=request_id").lists == cut.n_unique(["user_id", "request_id"])
