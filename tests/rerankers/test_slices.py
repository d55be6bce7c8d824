"""Targets within each slice, checked on the exported lists and against a linear program."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, sparse

import provfair
from provfair.core.errors import InputError, OptionError, UnreachableError
from tests.slices import MARKETS, ORIGINS, PROVIDERS, requests, shares, targets

K = 5


def reranked(scores, **options):
    run = provfair.rerank(
        scores, **{"providers": PROVIDERS, "by": "gender", "k": K, "slice": "market", **options}
    )
    return run, provfair.export(run)


def least_loss(scores, asked):
    """The linear program over each candidate's part of each position, with one equation for each market."""
    rows = scores.join(PROVIDERS, on="item", maintain_order="left")
    units, n = 1 / np.log2(np.arange(2, K + 2)), len(rows)
    lists, markets = (
        np.unique(rows[name].to_numpy(), return_inverse=True)[1] for name in ("request", "market")
    )
    excess = (rows["gender"] == "female").to_numpy() - rows["market"].replace_strict(asked).to_numpy()
    fills = sparse.kron(sparse.csr_array((np.ones(n), (lists, np.arange(n)))), sparse.eye(K))
    meets = sparse.kron(sparse.csr_array((excess, (markets, np.arange(n)))), units[None])
    best = optimize.linprog(
        -np.kron(rows["score"], units),
        sparse.kron(sparse.eye(n), np.ones((1, K))),
        np.ones(n),
        sparse.vstack([fills, meets]),
        np.r_[np.ones(fills.shape[0]), np.zeros(meets.shape[0])],
    )
    return (
        total_score(
            scores.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("request"))
        )
        + best.fun
    )


def total_score(lists):
    return (
        lists.filter(pl.col("rank") <= K).select((pl.col("score") / (pl.col("rank") + 1).log(2)).sum()).item()
    )


def test_each_market_meets_its_own_target_at_nearly_the_least_cost():
    scores, asked = requests(300), {"de": 0.5, "fr": 0.1, "uk": 0.3}
    run, lists = reranked(scores, targets=targets(asked))
    assert shares(lists) == pytest.approx(asked, abs=0.002)
    plain = scores.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("request"))
    assert total_score(plain) - total_score(lists) == pytest.approx(least_loss(scores, asked), rel=0.02)
    assert "3 of 3 slices on target" in " ".join(run.stages[-1].brief)


def test_one_target_holds_in_each_slice_and_not_only_overall():
    scores = requests(600)
    assert shares(reranked(scores, target="female=0.3")[1]) == pytest.approx(
        dict.fromkeys(MARKETS, 0.3), abs=0.002
    )
    overall = reranked(scores, target="female=0.3", slice=())[1]
    markets = scores.select(pl.col("request").cast(pl.String), "market").unique()
    assert min(shares(overall.join(markets, on="request")).values()) < 0.25


def test_a_slice_without_a_row_takes_the_default_and_a_range_binds_only_at_its_ends():
    scores = requests(600)
    before = shares(reranked(scores, target="none", keep_top=K, max_per_provider=K)[1])
    table = pl.DataFrame({"market": ["de", "fr"], "group": "female", "min": [0.01, None], "max": [0.9, 0.05]})
    after = shares(reranked(scores, targets=table, target="female=0.4")[1])
    assert after["de"] == pytest.approx(before["de"])
    assert 0.045 < after["fr"] <= 0.05 < before["fr"]
    assert after["uk"] == pytest.approx(0.4, abs=0.002)


def test_at_least_lifts_and_never_caps():
    after = shares(
        reranked(requests(600), targets=targets({"de": 0.001, "fr": 0.5, "uk": 0.5}), at_least=True)[1]
    )
    assert after["de"] > 0.05
    assert 0.5 <= after["fr"] < 0.505


@pytest.mark.parametrize("word", ["catalog", "equal"])
def test_eligible_items_set_the_shares(word):
    cells = [
        "|".join(m for place, m in enumerate(MARKETS) if n % (place + 2) or n % 5 == 0)
        for n in range(len(PROVIDERS))
    ]
    table = PROVIDERS.with_columns(market=pl.Series(cells))
    pairs = (
        table.with_columns(pl.col("market").str.split("|")).explode("market").filter(pl.col("market") != "")
    )
    scores = requests(600, 40).join(pairs, on=["item", "market"], how="semi", maintain_order="left")
    expected = dict(
        pairs.group_by("market")
        .agg((pl.col("gender") == "female").mean() if word == "catalog" else 0.5)
        .rows()
    )
    lists = reranked(scores, providers=table, eligible=table, target=word)[1]
    assert shares(lists) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("layout", ["items", "attributes", "default"])
@pytest.mark.parametrize("credit", ["item", "provider"])
def test_labels_may_depend_on_the_slice(layout, credit):
    sellers = PROVIDERS.select("item", "seller")
    by_item = sellers.join(ORIGINS, on="seller")
    exceptions = pl.concat(
        [
            by_item.filter(origin="local"),
            sellers.with_columns(market=pl.lit(None, pl.String), origin=pl.lit("foreign")),
        ]
    )
    tables = {
        "items": {"providers": by_item},
        "attributes": {"providers": sellers, "attributes": ORIGINS},
        "default": {"providers": exceptions},
    }
    lists = reranked(requests(600), by="origin", target="local=0.45", credit=credit, **tables[layout])[1]
    assert shares(lists, by_item, origin="local") == pytest.approx(dict.fromkeys(MARKETS, 0.45), abs=0.002)


def test_labels_by_slice_cross_with_others():
    options = {
        "providers": PROVIDERS,
        "attributes": ORIGINS,
        "by": "origin+gender",
        "target": "local+female=0.12",
    }
    labels = PROVIDERS.join(ORIGINS, on="seller")
    found = shares(reranked(requests(600, 40), **options)[1], labels, origin="local", gender="female")
    assert found == pytest.approx(dict.fromkeys(MARKETS, 0.12), abs=0.002)


@pytest.mark.parametrize("in_memory", [True, False])
def test_everything_at_once(in_memory, monkeypatch):
    monkeypatch.setattr("provfair.core.limits.MAX_HELD_BYTES", 1000)
    monkeypatch.setattr("provfair.data.ranked._SLOTS_PER_BLOCK", 5000)
    scores = requests(900, 40).rename({"request": "user"})
    traffic = pl.DataFrame({"user": range(900), "requests": 1 + np.arange(900) % 7})
    table = pl.DataFrame(
        {
            "market": ["de", "fr", "de"],
            "attribute": ["gender", "gender", "size"],
            "group": ["female", "female", "small"],
            "share": [0.4, 0.2, 0.5],
        }
    )
    options = {
        "attention": "geometric:0.8",
        "traffic": traffic,
        "provider_floor": "0.6x",
        "item_cap": "1.5%",
        "max_per_provider": 1,
    }
    lists = reranked(
        scores, by=["gender", "size"], slice="market+surface", targets=table, in_memory=in_memory, **options
    )[1]
    lists = (
        lists.with_columns(pl.col("user").cast(pl.Int64))
        .join(traffic, on="user")
        .with_columns(units=pl.col("requests") * 0.8 ** (pl.col("rank") - 1))
    )
    default = (PROVIDERS["gender"] == "female").mean()
    for surface in ("app", "web"):
        part = lists.filter(surface=surface)
        assert shares(part) == pytest.approx({"de": 0.4, "fr": 0.2, "uk": default}, abs=0.003)
        assert shares(part, size="small") == pytest.approx({"de": 0.5, "fr": 1 / 3, "uk": 1 / 3}, abs=0.003)
    shown = lists.join(PROVIDERS, on="item").with_columns(pl.col("units") / pl.sum("units"))
    assert (
        shown.group_by("seller").agg(pl.sum("units"))["units"].min()
        >= 0.6 / PROVIDERS["seller"].n_unique() - 1e-9
    )
    assert shown.group_by("item").agg(pl.sum("units"))["units"].max() <= 0.015 + 1e-9
    assert shown.select("user", "seller").is_unique().all()


def test_two_ways_of_slicing_both_hold():
    lists = reranked(requests(900), slice=["market", "surface"], target="female=0.35")[1]
    assert shares(lists) == pytest.approx(dict.fromkeys(MARKETS, 0.35), abs=0.002)
    assert shares(lists.with_columns(market="surface")) == pytest.approx(
        {"app": 0.35, "web": 0.35}, abs=0.002
    )


def test_rare_slices_are_held_together_each_with_its_own_target():
    name = (
        pl.when(pl.col("request") < 200)
        .then(pl.lit("big"))
        .otherwise(pl.format("q{}", pl.col("request") // 4))
    )
    scores = requests(600).with_columns(market=name)
    asked = {
        market: 0.1 + 0.3 * (place % 2)
        for place, market in enumerate(scores["market"].unique(maintain_order=True))
    }
    run, lists = reranked(scores, targets=targets(asked))
    found = shares(lists)
    assert found.pop("big") == pytest.approx(asked.pop("big"), abs=0.002)
    assert np.mean(list(found.values())) == pytest.approx(np.mean(list(asked.values())), abs=0.002)
    assert max(abs(found[market] - asked[market]) for market in asked) > 0.1
    assert "held together" in " ".join(run.stages[-1].brief)


def test_a_slice_that_cannot_be_met_is_named_and_spoils_no_other():
    is_female = pl.col("item").is_in(PROVIDERS.filter(gender="female")["item"].implode())
    scores = requests(600).filter(~(is_female & (pl.col("market") == "fr") & (pl.col("request") % 10 > 0)))
    with pytest.raises(
        UnreachableError, match=r"cannot reach the target.* in market=fr: 'female'"
    ) as refusal:
        reranked(scores, target="female=0.3")
    assert "market=de" not in str(refusal.value)
    run, lists = reranked(scores, target="female=0.3", best_effort=True)
    alone = reranked(scores.filter(pl.col("market") != "fr"), target="female=0.3")[1]
    assert shares(lists.filter(pl.col("market") != "fr")) == pytest.approx({"de": 0.3, "uk": 0.3}, abs=0.002)
    assert total_score(lists.filter(pl.col("market") != "fr")) == pytest.approx(total_score(alone), rel=0.001)
    assert "market=fr" in run.stages[-1].notes[0]


def test_no_slice_meets_its_target_by_listing_unlabelled_items():
    labels = PROVIDERS.with_columns(gender=pl.when(pl.col("size") != "small").then("gender"))
    scores, options = requests(600), {"providers": labels}
    before, after = (
        shares(reranked(scores, **options, **more)[1], size="small")
        for more in (
            {"target": "none", "keep_top": K, "max_per_provider": K},
            {"targets": targets({"de": 0.8})},
        )
    )
    assert after["de"] <= before["de"] + 0.006


def test_a_run_keeps_its_slices_targets_and_labels(tmp_path):
    table = targets({"de": 0.5, "fr": 0.2}, "local")
    run, lists = reranked(requests(300), attributes=ORIGINS, by="origin", targets=table)
    run.save(tmp_path / "run.npz")
    stored, fresh = provfair.evaluate(tmp_path / "run.npz"), provfair.evaluate(run)
    assert stored.to_dict()["results"][1]["slices"] == fresh.to_dict()["results"][1]["slices"]
    assert stored.metrics["slice_delta_e"] < 0.002
    assert provfair.export(provfair.rerank(tmp_path / "run.npz", k=K)).equals(lists)
    assert provfair.evaluate(tmp_path / "run.npz", targets="none").metrics["slice_delta_e"] > 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"targets": targets({"dee": 0.3})},
            "target for market=dee, which has no list. Did you mean 'market=de'",
        ),
        ({"targets": targets({"de": 30})}, "A share is from 0 to 1"),
        (
            {"targets": pl.concat([targets({"de": 0.7}), targets({"DE": 0.6}, "male")])},
            "in market=DE add up to 1.3",
        ),
        ({"targets": pl.concat([targets({"de": 0.2}), targets({"de": 0.6}, "male")])}, "add up to 0.8"),
        ({"targets": pl.concat([targets({"de": 0.2}), targets({"de": 0.6})])}, "two targets for 'female'"),
        ({"targets": targets({"de": 0.3}, "femal")}, "no group. Did you mean 'female'"),
        ({"targets": targets({"de": 0.3}).with_columns(min=0.1)}, "a share, or else a min"),
        (
            {"targets": targets({"de": 0.3}).rename({"share": "min"}).with_columns(max=0.1)},
            "above the row's max",
        ),
        (
            {"targets": targets({"de": 0.3}).rename({"share": "goal"})},
            "needs the column 'group', and 'share'",
        ),
        (
            {"targets": targets({"de": 0.3}).rename({"market": "shop"})},
            "needs a column that the lists are sliced by",
        ),
        ({"targets": targets({"de": 0.3}), "slice": ()}, "Name the column that the lists are sliced by"),
        ({"eligible": requests(30)}, "seems to hold a model's best items"),
        (
            {
                "eligible": requests(30)
                .unique("market", keep="first")
                .select("request")
                .join(requests(30), on="request")
                .select("market", "item")
            },
            "exactly 25 items in each slice",
        ),
        ({"eligible": PROVIDERS.with_columns(market=pl.lit("de,fr,uk"))}, "no items for most of the lists"),
        ({"method": "far"}, "cannot hold a target within each slice"),
        ({"save_boosts": "boosts.csv"}, "cannot hold a target within each slice"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((InputError, OptionError), match=message):
        reranked(requests(120), **options)


def test_a_request_needs_its_slice():
    scores = requests(120).with_columns(market=pl.when(pl.col("request") != 7).then("market"))
    with pytest.raises(InputError, match="'market' is empty in 1 list"):
        reranked(scores)
