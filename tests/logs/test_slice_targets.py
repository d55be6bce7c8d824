"""Measuring against each slice's own target, in `evaluate`, `explain` and `sweep`."""

import math

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.core.errors import OptionError
from tests.slices import ORIGINS, PROVIDERS, requests, shares, targets

LABELS = pl.DataFrame({"item": list("abcx"), "gender": ["female", "male", "male", None]})


def log(**by_market):
    """From each market's number of requests that show each item."""
    rows = [
        (market, item) for market, shown in by_market.items() for item, n in shown.items() for _ in range(n)
    ]
    return (
        pl.DataFrame(rows, ["market", "item"], orient="row")
        .with_row_index("request")
        .with_columns(position=1)
    )


def measured(lists, **options):
    return provfair.evaluate(lists, **{"providers": LABELS, "k": 1, "slice": "market", **options})


def test_the_total_target_is_the_mean_by_labelled_exposure():
    result = measured(
        log(de={"a": 30, "b": 70}, fr={"a": 30, "b": 20, "x": 50}), targets=targets({"de": 0.3, "fr": 0.9})
    ).results[0]
    assert result.groups["female"]["target"] == pytest.approx((100 * 0.3 + 50 * 0.9) / 150)
    assert result.metrics["delta_e"] == pytest.approx(0.5 - 60 / 150)
    assert {part.name: part.metrics["delta_e"] for part in result.slices} == pytest.approx(
        {"market=de": 0, "market=fr": 0.3}
    )
    assert (result.metrics["slices_on_target"], result.metrics["slice_delta_e"]) == pytest.approx((0.5, 0.3))


def test_a_range_has_no_gap_inside_it():
    table = pl.DataFrame(
        {
            "market": ["de", "fr", "uk"],
            "group": "female",
            "min": ["20%", "20%", None],
            "max": [None, "0.4", "0.1"],
        }
    )
    lists = log(de={"a": 900, "b": 100}, fr={"a": 100, "b": 900}, uk={"a": 300, "b": 700})
    evaluation = measured(lists, targets=table, require="slices_on_target>=0.9")
    slices = {part.slice["market"]: part for part in evaluation.results[0].slices}
    assert {market: part.metrics["delta_e"] for market, part in slices.items()} == pytest.approx(
        {"de": 0, "fr": 0.1, "uk": 0.2}
    )
    assert [slices["fr"].groups["male"][end] for end in ("min", "max")] == pytest.approx([0.6, 0.8])
    assert evaluation.metrics["slices_on_target"] == pytest.approx(1 / 3)
    assert not evaluation.passed


def test_the_verdict_and_the_report_name_the_worst_slice(cli, tmp_path):
    log(de={"a": 30, "b": 70}, fr={"a": 2, "b": 98}).write_csv(tmp_path / "log.csv")
    LABELS.write_csv(tmp_path / "labels.csv")
    result = cli(
        f"evaluate {tmp_path}/log.csv --providers {tmp_path}/labels.csv -k 1 --slice market --report "
        f"{tmp_path}/r.html"
    )
    for text in (" ".join(result.stdout.split()), (tmp_path / "r.html").read_text()):
        assert "1 of 2 slices is on target. The worst is market=fr, where female receives 2.00%" in text


def test_noise_excuses_a_small_slice_but_not_all_the_rare_ones_together():
    assert measured(log(de={"a": 7, "b": 33})).metrics["slices_on_target"] == 1
    assert measured(log(de={"a": 700, "b": 3300})).metrics["slices_on_target"] == 0
    assert measured(log(**{f"q{n}": {"b": 2} for n in range(200)})).metrics["slices_on_target"] == 0
    assert (
        measured(log(**{f"q{n}": {"a" if n % 3 == 0 else "b": 2} for n in range(200)})).metrics[
            "slices_on_target"
        ]
        == 1
    )


def test_labels_follow_the_slice():
    labels = pl.DataFrame(
        {"item": list("aabb"), "market": ["de", "fr"] * 2, "origin": ["local", "foreign", "foreign", "local"]}
    )
    lists = log(de={"a": 100}, fr={"a": 100})
    evaluation = measured(
        lists, providers=labels, target="local=0.3", group="local", require="shortfall_e<=0.01"
    )
    assert {part.name: part.groups["local"]["exposure"] for part in evaluation.results[0].slices} == {
        "market=de": 1,
        "market=fr": 0,
    }
    assert not evaluation.passed


def test_a_directors_own_country_is_no_market():
    labels = pl.DataFrame(
        {
            "item": list("aabc"),
            "director": list("pqrs"),
            "market": ["de", "fr", "de", "fr"],
            "gender": ["female", "male", "male", "male"],
        }
    )
    result = measured(log(de={"a": 40}, fr={"a": 40}), providers=labels, by="gender").results[0]
    assert [part.groups["female"]["exposure"] for part in result.slices] == [0.5, 0.5]


def test_another_mix_of_markets_is_no_shift_and_no_noise():
    days = [
        log(de={"a": 9 * n, "b": n}, fr={"a": 100 - n, "b": 900 - 9 * n}).with_columns(
            pl.col("request") + 10_000 * day, day=pl.date(2026, 3, 1 + day)
        )
        for day, n in enumerate([10] * 4 + [90] * 4)
    ]
    result = measured(pl.concat(days), targets=targets({"de": 0.9, "fr": 0.1}), over="day").results[0]
    assert not result.changes
    assert max(part.metrics["delta_e"] for part in result.slices) < 1e-9
    assert result.intervals["delta_e"][1] == pytest.approx(1.96 * math.sqrt(0.09 / 8000), rel=0.1)


def ndkl_by_definition(parts, target):
    """`parts` has each labelled slot's part in each group."""
    means = np.cumsum(parts, axis=0) / np.arange(1, len(parts) + 1)[:, None]
    divergences = [sum(p * math.log(p / q) for p, q in zip(mean, target, strict=True) if p) for mean in means]
    return np.average(divergences, weights=1 / np.log2(np.arange(2, len(parts) + 2)))


def test_ndkl_follows_its_definition_against_each_lists_target():
    parts = {"a": [1, 0], "b": [0, 1], "c": [0, 1], "d": [0.5, 0.5]}
    labels = pl.concat([LABELS, pl.DataFrame({"item": ["d"], "gender": ["female|male"]})])
    random, asked = np.random.default_rng(0), {"de": 0.2, "fr": 0.7}
    lists = [
        (n, ["de", "fr"][n % 2], random.permutation(list("abcdx"))[: 2 + n % 4].tolist()) for n in range(40)
    ]
    table = pl.DataFrame(
        [(n, market, item, rank) for n, market, items in lists for rank, item in enumerate(items, 1)],
        ["user", "market", "item", "rank"],
        orient="row",
    )
    values = [
        ndkl_by_definition([parts[item] for item in items if item in parts], [asked[m], 1 - asked[m]])
        for _, m, items in lists
    ]
    evaluation = measured(
        table, providers=labels, k=5, targets=targets(asked), require="ndkl<=0.01", min_labelled=0.5
    )
    assert evaluation.metrics["ndkl"] == pytest.approx(np.mean(values))
    assert not evaluation.passed


def test_a_baseline_needs_the_columns_that_the_targets_depend_on():
    lists = log(de={"a": 30, "b": 70})
    with pytest.raises(OptionError, match="some lists are not sliced by it"):
        measured(lists, baseline=lists.drop("market"), targets=targets({"de": 0.3}))


def test_explain_follows_each_slice_and_its_command_fixes_it():
    scores, table = requests(900), targets({"de": 0.5, "fr": 0.2}, "local")
    options = {
        "providers": PROVIDERS,
        "attributes": ORIGINS,
        "by": "origin",
        "slice": "market",
        "targets": table,
        "k": 5,
    }
    explanation, labels = provfair.explain(scores, **options), PROVIDERS.join(ORIGINS, on="seller")
    funnel = explanation.slice_focus
    ranked = scores.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("request"))
    assert (funnel.slice, funnel.group, funnel.target, funnel.cause) == (
        {"market": "de"},
        "local",
        0.5,
        "catalog",
    )
    assert funnel.shares == pytest.approx(
        {
            "catalog": 1 / 3,
            "candidates": shares(ranked.with_columns(units=1), labels, origin="local")["de"],
            "exposure": shares(ranked.filter(pl.col("rank") <= 5), labels, origin="local")["de"],
        }
    )
    assert "--slice market --targets targets.csv" in explanation.command


def test_a_sweep_chooses_no_setting_that_fails_in_a_slice():
    options = {"providers": PROVIDERS, "by": "gender", "slice": "market", "k": 5, "resume": False}
    result = provfair.sweep(
        requests(900), vary={"rerank.tolerance": [0.5, 0.03]}, max_delta_e=0.08, **options
    )
    loose, tight = result.points
    assert loose.metrics["delta_e"] < 0.08
    assert "in market=de" in loose.objections[0] or "in market=fr" in loose.objections[0]
    assert result.chosen is tight
    assert result.against == "slice_delta_e"
