"""A policy with a target for each slice or request, checked on the lists that it serves."""

import copy
import json

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.core.errors import InputError, OptionError
from provfair.serving import Policy, lines
from tests.slices import MARKETS, ORIGINS, PROVIDERS, requests, shares, targets

ASKED = {"de": 0.5, "fr": 0.1, "uk": 0.3}
LIVE = requests(3000, seed=1)
IS_FEMALE = pl.col("item").is_in(PROVIDERS.filter(gender="female")["item"].implode())
LOCAL = {"attributes": ORIGINS, "by": "origin", "target": "local=0.45"}
LOCAL_LABELS = PROVIDERS.join(ORIGINS, on="seller")


@pytest.fixture
def fit(tmp_path):
    def fitted(**options):
        given = {"providers": PROVIDERS, "by": "gender", "k": 5, "slice": "market", **options}
        provfair.rerank(requests(300), save_policy=tmp_path / "policy.json", **given)
        return Policy.load(tmp_path / "policy.json")

    return fitted


def served(policy, table, terms=lambda market, surface: {"slice": {"market": market, "surface": surface}}):
    rows = (
        table.group_by("request", maintain_order=True)
        .agg("item", "score", pl.first("market", "surface"))
        .rows()
    )
    shown = [
        (request, market, surface, item, rank)
        for request, items, scores, market, surface in rows
        for rank, item in enumerate(policy.rerank(items, scores, **terms(market, surface)), 1)
    ]
    return pl.DataFrame(shown, ["request", "market", "surface", "item", "rank"], orient="row")


def slices_of(policy, *replicas):
    return policy.status(*replicas)["constraints"][0]["slices"]


@pytest.mark.parametrize("credit", ["item", "provider"])
def test_each_market_holds_its_target_and_the_status_agrees_with_the_lists(fit, credit):
    policy = fit(targets=targets(ASKED), credit=credit)
    found = shares(served(policy, LIVE))
    assert found == pytest.approx(ASKED, abs=0.005)
    status = slices_of(policy)
    assert (status["common"], status["on_target"]) == (3, 3)
    assert {
        row["slice"][-2:]: row["groups"]["female"]["delivered"] for row in status["worst"]
    } == pytest.approx(found)


def test_a_slice_that_was_never_seen_takes_the_default_target(fit):
    lists = served(
        fit(targets=targets({"de": 0.5}), target="female=0.2"),
        LIVE.with_columns(pl.col("market").replace({"fr": "jp"})),
    )
    assert shares(lists) == pytest.approx({"de": 0.5, "jp": 0.2, "uk": 0.2}, abs=0.005)


@pytest.mark.parametrize("columns", ["market+surface", ["market", "surface"]])
def test_several_columns(fit, columns):
    lists = served(fit(slice=columns, target="female=0.3"), LIVE)
    assert shares(lists) == pytest.approx(dict.fromkeys(MARKETS, 0.3), abs=0.01)
    assert shares(lists.with_columns(market="surface")) == pytest.approx({"app": 0.3, "web": 0.3}, abs=0.01)


def test_a_range_leaves_a_slice_alone_that_is_within_it(fit):
    table = pl.DataFrame({"market": MARKETS, "group": "female", "min": [0.3, 0.1, 0.3]})
    lists = served(fit(targets=table), LIVE)
    plain = LIVE.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("request")).filter(
        pl.col("rank") <= 5
    )
    assert shares(lists) == pytest.approx({"de": 0.3, "fr": shares(plain)["fr"], "uk": 0.3}, abs=0.005)


@pytest.mark.parametrize("columns", ["market", ()])
def test_a_request_may_bring_its_target(fit, columns):
    def terms(market, _):
        return {"target": {"female": ASKED[market]}, "slice": {"market": market} if columns else None}

    assert shares(served(fit(slice=columns), LIVE, terms)) == pytest.approx(ASKED, abs=0.01)


def test_the_target_may_be_the_shares_among_the_candidates(fit):
    table = LIVE.filter(~IS_FEMALE | (pl.col("market") != "de") | (pl.int_range(pl.len()) % 2 == 0))
    lists = served(fit(), table, lambda market, _: {"slice": {"market": market}, "target": "candidates"})
    offered = table.with_columns(units=1 / pl.len().over("request"))
    assert shares(lists) == pytest.approx(shares(offered), abs=0.005)


def test_rare_slices_are_on_target_together_within_the_memory_limit(fit, monkeypatch):
    monkeypatch.setattr("provfair.serving.slices.MAX_LIVE_SLICES", 1_000)
    policy = fit(targets=targets(ASKED), target="female=0.4")
    name = (
        pl.when(pl.col("market") == "de")
        .then("market")
        .otherwise(pl.format("{}{}", pl.lit("x" * 500), "request"))
    )
    lists = served(policy, requests(6000, seed=2).with_columns(market=name))
    pooled = lists.with_columns(market=pl.col("market").str.head(2))
    assert shares(pooled) == pytest.approx({"de": 0.5, "xx": 0.4}, abs=0.01)
    assert (slices_of(policy)["kept"], slices_of(policy)["worst"][0]["requests"]) == (1_000, 2_000)
    assert len(json.dumps(policy._document())) < 500_000


@pytest.mark.parametrize("kept", [0, 20])
def test_a_slice_without_supply_spoils_no_other_and_is_not_flooded_afterwards(fit, kept):
    policy = fit(target="female=0.3")
    is_offered = (pl.int_range(pl.len()) % kept == 0) if kept else pl.lit(False)
    lists = served(policy, LIVE.filter(~IS_FEMALE | (pl.col("market") != "fr") | is_offered))
    assert shares(lists.filter(pl.col("market") != "fr")) == pytest.approx({"de": 0.3, "uk": 0.3}, abs=0.005)
    assert slices_of(policy)["out_of_reach"] == ["market=fr"]
    assert policy.status()["out_of_reach"]
    assert shares(served(policy, requests(1500, seed=3)))["fr"] == pytest.approx(0.3, rel=0.25)


def test_a_saved_policy_goes_on_where_it_was_and_replicas_add_up(fit, tmp_path):
    policy = fit(targets=targets(ASKED))
    served(policy, LIVE.head(5000))
    policy.save(tmp_path / "later.json")
    again = Policy.load(tmp_path / "later.json")
    assert served(again, LIVE.tail(5000)).equals(served(policy, LIVE.tail(5000)))
    assert slices_of(policy, again)["worst"][0]["requests"] == 2 * slices_of(policy)["worst"][0]["requests"]


def test_a_frozen_policy_counts_and_keeps_its_prices(fit):
    policy = fit(targets=targets(ASKED))
    policy.adapt = False
    assert served(policy, LIVE.head(5000)).equals(served(policy, LIVE.head(5000)))
    assert slices_of(policy)["common"] == 3


def test_labels_follow_the_slice_through_catalog_changes(fit):
    policy = fit(**LOCAL)
    assert shares(served(policy, LIVE), LOCAL_LABELS, origin="local") == pytest.approx(
        dict.fromkeys(MARKETS, 0.45), abs=0.005
    )
    assert policy.sync(LOCAL_LABELS.rename({"seller": "provider"}).iter_rows(named=True)) == {
        "added": 0,
        "relabelled": 0,
        "removed": 0,
    }

    moved = LOCAL_LABELS.with_columns(pl.col("market").replace({"de": "fr", "fr": "jp", "uk": "de"}))
    assert policy.sync(moved.rename({"seller": "provider"}).iter_rows(named=True))["relabelled"] == 120
    lists = served(copy.deepcopy(policy), LIVE.with_columns(pl.col("market").replace({"uk": "jp"})))
    assert shares(lists, moved, origin="local") == pytest.approx(
        {"de": 0.45, "fr": 0.45, "jp": 0.45}, abs=0.01
    )
    with pytest.raises(InputError, match="It needs 'market'"):
        policy.sync([{"item": "i1", "origin": "local"}])


def test_an_item_may_be_labelled_in_one_slice(fit):
    policy = fit(**LOCAL)
    policy.add_item("new", groups={"origin": "foreign"})
    policy.add_item("new", groups={"origin": "local"}, slice={"market": "FR"})
    for market, local in ("de", 0), ("fr", 1):
        before = policy.status()["constraints"][0]["groups"]
        replica = copy.deepcopy(policy)
        replica.rerank(["new"], [1], slice={"market": market})
        assert (
            before["local"]["delivered"],
            replica.status()["constraints"][0]["groups"]["local"]["delivered"],
        ) == (None, local)


def test_apply_takes_the_slices_from_the_policy_and_the_gate_its_targets(fit, tmp_path):
    policy = fit(attributes=ORIGINS, by="origin", targets=targets(ASKED, "local"))
    lists = provfair.apply(copy.deepcopy(policy), LIVE)
    assert lists.select("item", "market").equals(served(policy, LIVE).select("item", "market"))
    assert provfair.evaluate(lists, policy=tmp_path / "policy.json").passed
    swapped = lists.with_columns(pl.col("market").replace({"de": "fr", "fr": "de"}))
    assert not provfair.evaluate(swapped, policy=tmp_path / "policy.json").passed


def test_apply_replaces_the_tables(fit):
    policy = fit(slice=())
    assert shares(provfair.apply(policy, LIVE, slice="market", targets=targets(ASKED))) == pytest.approx(
        ASKED, abs=0.01
    )
    eligible = pl.concat(
        [
            PROVIDERS.with_columns(market=pl.lit("de|fr")),
            PROVIDERS.head(2).with_columns(market=pl.lit("uk")),
            PROVIDERS.slice(2, 3).with_columns(market=pl.lit("uk")),
        ]
    )
    lists = provfair.apply(policy, LIVE, targets="none", eligible=eligible)
    assert shares(lists.tail(10_000)) == pytest.approx({"de": 0.25, "fr": 0.25, "uk": 0.4}, abs=0.015)
    with pytest.raises(OptionError, match="is sliced by 'market'"):
        provfair.apply(policy, LIVE, slice="surface")


def test_apply_relabels_in_each_slice(fit):
    moved = ORIGINS.with_columns(pl.col("market").replace({"de": "fr", "fr": "de"}))
    lists = provfair.apply(fit(**LOCAL), LIVE, providers=PROVIDERS, attributes=moved)
    assert shares(lists, PROVIDERS.join(moved, on="seller"), origin="local") == pytest.approx(
        dict.fromkeys(MARKETS, 0.45), abs=0.01
    )


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({}, "a request needs its `slice`"),
        ({"slice": "de"}, "a request needs its `slice`"),
        ({"slice": {"shop": "de"}}, "a request needs its `slice`"),
        ({"slice": {"market": " "}}, "a request needs its `slice`"),
        ({"slice": {"market": ["de"]}}, "must be text or a number"),
        ({"slice": {"market": "de"}, "target": {"female": 1.5}}, "Give one from 0 to 1"),
        ({"slice": {"market": "de"}, "target": {"female": 0.7, "male": 0.7}}, "add up to 1.4"),
        ({"slice": {"market": "de"}, "target": {"femme": 0.1}}, "not a group of 'gender'"),
        ({"slice": {"market": "de"}, "target": "catalog"}, "takes 'candidates'"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(fit, terms, message):
    policy = fit()
    before = policy._document()
    assert message in lines.answer(policy, json.dumps({"items": ["i0"], "scores": [1], **terms}))["error"]
    assert policy._document() == before


def test_a_slice_has_one_name_however_it_is_spelled(fit):
    policy = fit()
    for values in ({"market": 7}, {"Market": "7"}, {"market": 7.0}, {"market": np.int64(7), "other": 1}):
        policy.rerank(["i0"], [1], slice=values)
    assert slices_of(policy)["kept"] == len(MARKETS) + 1
    with pytest.raises(InputError, match="has no slices"):
        fit(slice=()).rerank(["i0"], [1], slice={"market": "de"})
