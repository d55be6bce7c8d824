"""A column's content must fit its role, and an unused column that could change the answer stops the work."""

from math import log2

import numpy as np
import pytest

import provfair
from provfair import InputError
from provfair.data.placeholders import extremes, mask_limit
from tests.io.files import PROVIDERS, file, lists_of, measure, prepare, read, rows

AT_2 = 1 / log2(3)


def table(header, *values):
    """Two users with the items a, b and c, in that order of rows, and each item's values."""
    lines = (f"{user},{item},{value}" for user in "uv" for item, value in zip("abc", values, strict=True))
    return "\n".join([header, *lines] if header else lines) + "\n"


def order(lists, **options):
    return "".join(lists_of(read(lists, **options))["u"])


@pytest.mark.parametrize("name", ["prob_pos", "score_pos", "PageRank", "sort_order"])
def test_a_name_that_only_ends_like_a_rank(name):
    assert order(table(f"user,item,{name}", 0.9, 0.5, 0.1)) == "abc"
    with pytest.raises(InputError, match="--column score=NAME if higher is better"):
        order(table(f"user,item,{name}", 0.1, 0.9, 0.5))
    assert order(table(f"user,item,{name}", 0.1, 0.9, 0.5), column=f"score={name}") == "bca"


@pytest.mark.parametrize(("name", "column"), [("rank", ()), ("pos", ()), ("p", "rank=p")])
def test_fractions_are_never_ranks(name, column):
    with pytest.raises(InputError, match="A rank is a whole number"):
        order(table(f"user,item,{name}", 0.9, 0.5, 0.1), column=column)


def test_an_items_own_rank_does_not_override_the_score():
    assert order(table("user,item,score,bestseller_rank", "0.9,40", "0.5,700", "0.1,12")) == "abc"
    for name, values in (("rank", (40, 700, 12)), ("pos", (1, 0, 1)), ("price_rank", (3, 1, 2))):
        lists = table(f"user,item,score,{name}", *map("{},{}".format, (0.9, 0.5, 0.1), values))
        with pytest.raises(InputError, match="--column rank=none"):
            order(lists)
        assert order(lists, column="rank=none") == "abc"


@pytest.mark.parametrize("name", ["rec_rank", "final_position", "predicted_rank"])
def test_a_rank_of_the_list_under_a_longer_name(name):
    assert order(table(f"user,item,{name}", 3, 1, 2)) == "bca"


def test_a_score_that_may_have_been_replaced():
    with pytest.raises(InputError, match="'final_score' could order"):
        order(table("user,item,score,final_score", "0.9,0.1", "0.5,0.7", "0.1,0.3"))


def test_two_lists_that_were_sorted_together():
    with pytest.raises(InputError, match="every rank more than once"):
        read("user,item,rank\nu,a,1\nu,b,1\nu,c,2\nu,d,2\n")


@pytest.mark.parametrize("name", ["distance", "_distance", "distance_score", "cosine_dist", "L2Distance"])
def test_a_lower_distance_is_better(name):
    assert order(table(f"user,item,{name}", 0.5, 0.1, 0.9)) == "bac"


def test_rerank_pays_in_distance():
    near = "user,item,distance\nu,b,0.1\nu,a,0.2\nv,b,0.1\nv,a,0.9\n"
    run = provfair.rerank(file(near), providers=file(PROVIDERS), k=1, target="equal")
    assert rows(run, "lists") == [("u", "a", 1, -0.2), ("v", "b", 1, -0.1)]


@pytest.mark.parametrize(
    ("header", "options"),
    [("", {}), ("user,item,knn_score", {}), ("user,item,distance", {"column": "score=distance"})],
)
def test_a_score_that_would_reverse_every_list(header, options):
    lists, name = table(header, 0.1, 0.5, 0.9), header.rpartition(",")[2] or "3"
    with pytest.raises(InputError, match=f"rises along every list.*--column 'distance={name}'"):
        order(lists, **options)
    assert order(lists, column=f"distance={name}") == "abc"


@pytest.mark.parametrize("mask", [-999, -9999, -1e4, -1e9, -1e9 + 0.37, -1e30, -65504, -(2**31), -100])
def test_a_score_far_below_the_rest_is_padding(mask):
    assert order(table("user,item,score", 0.9, mask, -0.4)) == "ac"


@pytest.mark.parametrize(
    "scores", [(-120, -700, -1000), (-0.001, -0.002, -30), (5000, 20, -100), (-1.70e9, -1.71e9, -1.9e9)]
)
def test_low_scores_that_are_no_masks(scores):
    assert min(scores) > mask_limit(extremes(np.array(scores, float)))


def test_masked_items_are_never_served():
    scores = "user,item,score\nu,b,0.9\nu,c,0.8\nu,a,-1e9\nv,b,0.7\nv,c,0.1\nv,a,-1e9\n"
    with pytest.raises(provfair.UnreachableError):
        provfair.rerank(file(scores), providers=file(PROVIDERS), k=1)


def test_one_masked_row_changes_no_list(examples):
    scores = (examples / "scores.csv").read_text()
    plain, with_mask = (
        provfair.export(provfair.rerank(file(text), providers=examples / "providers.csv"))
        for text in (scores, scores + "u001,i075,-1e30\n")
    )
    assert plain.equals(with_mask)


def test_fractions_and_constants_are_not_ids():
    with pytest.raises(InputError, match="no column for the item"):
        read("user,thing,prob_item\nu,a,0.5\nu,b,0.25\n")
    assert lists_of(read("user,item\nu,2101.00123\n")) == {"u": ["2101.00123"]}
    with pytest.raises(InputError, match="'client' has one value in every row, so the user may be 'who'"):
        prepare("client,who,item\nweb,u,a\nweb,v,a\n")


LOG = "user,item,{}\nu,a,{}\nu,b,{}\n"


@pytest.mark.parametrize("name", ["is_click", "clicked", "hasPurchased", "is_relevant"])
@pytest.mark.parametrize(("no", "yes"), [(0, 1), ("false", "true"), ("", 1)])
def test_a_row_without_a_click_is_no_hit(name, no, yes):
    result = measure("user,item\nu,a\nu,b\n", test=LOG.format(name, no, yes))
    assert result.metrics["ndcg"] == pytest.approx(AT_2)


@pytest.mark.parametrize(
    ("test", "keep"),
    [
        (LOG.format("y", 0, 1), "none"),
        (LOG.format("watched", "False", "True"), "none"),
        (LOG.format("event", "impression", "click"), "none"),
        (LOG.format("rating,is_click", "4,0", "5,1"), "rating"),
    ],
)
def test_an_unused_column_that_says_a_row_was_no_interaction(test, keep):
    with pytest.raises(InputError, match=f"makes a difference, give --column 'test.rating={keep}'"):
        measure("user,item\nu,a\nu,b\n", test=test)
    assert measure("user,item\nu,a\nu,b\n", test=test, column=f"rating={keep}").metrics["ndcg"] == 1


def last_item(ratings, **options):
    return rows(prepare(ratings, ratios="50,0,50", **options), "test")[0][1]


@pytest.mark.parametrize("name", ["time_stamp", "TimeStamp", "time_ms", "event_ts", "timestamp_utc"])
@pytest.mark.parametrize(
    "times",
    [
        (1680000002, 1680000001),
        ("2023-03-01 08:00:00 +0000 UTC", "2023-03-01 08:30:00.5 +0100 CET"),
        ("2023-03-01T08:00:00Z[UTC]", "2023-03-01T08:30:00+01:00[Europe/Paris]"),
    ],
)
def test_times_under_other_names_and_zones(name, times):
    assert last_item(LOG.format(name, *times)) == "a"


@pytest.mark.parametrize(
    ("name", "times"),
    [("zeit", (1680000002, 1680000001)), ("dt", (20230302, 20230301)), ("prep_time", (9, 5))],
)
def test_a_column_that_may_be_the_time(name, times):
    with pytest.raises(InputError, match=f"--column 'time={name}'"):
        last_item(LOG.format(name, *times))
    assert last_item(LOG.format(name, *times), column=f"time={name}") == "a"


@pytest.mark.parametrize(
    ("row", "user", "item"),
    [
        ("{event},{user},{item},{day}", 2, 3),
        ("{user},{event},{item},{day}", 1, 3),
        ("{day},{user},{item}", 2, 3),
        ("{code},{user},{item},{day}", 2, 3),
        ("like,u{user},i{item}", 2, 3),
    ],
)
def test_a_first_column_that_is_not_the_user(row, user, item):
    events = [(user, item) for user in (31, 32) for item in range(531, 537)]
    ratings = "".join(
        row.format(event=["like", "read"][i % 2], code=1 + i % 2, user=u, item=i, day=f"2023-03-0{i - 530}")
        + "\n"
        for u, i in events
    )
    with pytest.raises(InputError, match=r"--column interactions\.user=NUMBER"):
        prepare(ratings)
    chosen = [f"interactions.user={user}", f"interactions.item={item}"]
    assert prepare(ratings, column=chosen, split="random").shape == (2, 6)
