"""The gate on slices, and dated changes."""

import csv
import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import yaml
from scipy import stats

from benchmarks.monitoring import rates
from benchmarks.simulated_log import Traffic
from provfair import InputError, OptionError
from provfair.evaluation.summary import summarize
from provfair.metrics.estimate import Estimate, Share, t_quantile
from tests.conftest import ROOT
from tests.logs.oracle import PROVIDERS, evaluate, measure

FAIR = Traffic(days=12, requests_a_day=400, users=2_000, markets=("de", "fr"))
DAY = pl.col("timestamp").dt.day()
MONITOR = "evaluate log.csv --providers providers.csv --slice market --over day --max-delta-e 0.03"


@pytest.fixture(scope="module")
def fair():
    return FAIR.log(PROVIDERS, seed=0)


def men_only(log, where):
    return log.with_columns(item=pl.when(where).then(pl.col("position") + 20).otherwise("item"))


@pytest.mark.slow
def test_simulated_weeks():
    """With the rates that theory gives, each bound is missed by about one set of seeds in a hundred."""
    found = rates(Traffic(days=8, requests_a_day=300, users=800, markets=("de", "fr")), 0.15, range(15))
    assert 0.91 <= found["slices covered"] <= 0.99
    assert min(found["covered"], found["dated"], found["caught"]) >= 0.8
    assert max(found["a slice fails at 0"], found["false change"]) <= 0.2


@pytest.mark.parametrize(("degrees", "level"), [(1, 0.99), (19, 0.9999), (126, 1 - 1e-7)])
def test_corrected_quantiles(degrees, level):
    assert t_quantile(degrees, level) == pytest.approx(stats.t.ppf((1 + level) / 2, degrees), rel=1e-6)


@pytest.mark.parametrize("hits", [0, 3, 4_000])
def test_a_share_of_equal_impressions_has_wilsons_interval(hits):
    expected = stats.binomtest(hits, 10_000).proportion_ci(method="wilson")
    ours = Share.of_impressions(hits, 10_000, hits, 10_000, 10_000).interval()
    assert ours == pytest.approx(tuple(expected), rel=1e-3, abs=1e-12)


def test_a_dip_that_ended_has_both_its_dates(fair):
    log = men_only(fair, (pl.col("market") == "fr") & DAY.is_between(4, 8))
    changes = [change for change in measure(log, slice="market", over="day").changes if change.slice]
    assert sorted((change.slice["market"], change.since) for change in changes) == [
        ("fr", "2026-03-04"),
        ("fr", "2026-03-09"),
    ]
    fall = min(changes, key=lambda change: change.since)
    assert (fall.group, fall.exposure_after, fall.after) == ("female", 0, pytest.approx(0.3))


def test_a_share_that_swings_every_day_has_not_shifted(fair):
    log = men_only(fair, (DAY % 2 == 0) & (pl.col("request_id") % 2 == 0))
    assert measure(log, over="day").changes == []


def test_one_bad_day_fails_the_gate_that_the_total_passes(fair):
    log = men_only(fair, (pl.col("market") == "fr") & (DAY == 5))
    gate = evaluate(log, slice="market", over="day", max_delta_e=0.2).to_dict()["gate"]
    assert not gate["passed"]
    failed = [check for check in gate["checks"] if not check["passed"]]
    assert [check["slice"] for check in failed] == [{"market": "fr"}] * 2
    assert [(check["period"], check["since"], check["until"]) for check in failed] == [
        ("2026-03-05", None, None),
        (None, "2026-03-05", "2026-03-06"),
    ]


@pytest.mark.parametrize("users", [1, 5, 19])
def test_a_few_users_are_too_few_to_tell(fair, users):
    few = pl.col("user_id").rank("dense") <= users
    log = men_only(fair, few).with_columns(market=pl.when(few).then(pl.lit("tiny")).otherwise("market"))
    gate = evaluate(log, slice="market", max_delta_e=0.1).gate
    assert gate.passed
    assert [check.slice for check in gate.slice_checks if check.too_small] == [{"market": "tiny"}]


def test_a_rule_on_the_baseline_compares_each_slice_with_its_own_past(fair):
    bad = replace(FAIR, drop=0.2).log(PROVIDERS, seed=1)
    next_year = (
        replace(FAIR, drop=0.2).log(PROVIDERS, seed=2).with_columns(pl.col("timestamp").dt.offset_by("1y"))
    )
    options = {"slice": "market", "over": "day", "require": "delta_e<=baseline+0.12"}
    assert evaluate(next_year, baseline=bad, **options).passed
    worse = evaluate(next_year, baseline=fair, **options).gate
    assert worse.checks[0].passed
    assert {check.slice.get("market") for check in worse.slice_checks if not check.passed} == {"de"}


def test_a_slice_without_labels_cannot_pass(fair):
    hidden = (pl.col("market") == "fr") & (DAY == 5)
    log = fair.with_columns(item=pl.when(hidden).then(pl.col("item") + 100).otherwise("item"))
    with pytest.raises(InputError, match=r"2026-03-05 only .* of exposure goes to labelled"):
        evaluate(log, slice="market", over="day", max_delta_e=0.1)


def test_the_example_hides_a_bad_market(examples, cli):
    assert cli("evaluate log.csv --providers providers.csv --max-delta-e 0.03").returncode == 0
    result = cli(MONITOR)
    assert result.returncode == 1
    assert "In market=de, female fell from" in result.stdout
    assert "since 2026-03-11" in result.stdout
    assert "too small to tell" in result.stdout

    rows = list(csv.DictReader(io.StringIO(cli(f"{MONITOR} --format csv").stdout)))
    assert len(rows) == 4 * 15
    assert sum(int(row["lists"]) for row in rows if row["slice:market"] and row["period"]) == int(
        rows[0]["lists"]
    )
    assert [row["period"] for row in rows if row["slice"] == "market=de" and row["delta_e_after"]] == [
        "2026-03-11"
    ]


def test_the_scheduled_workflow_fails_and_charts_the_trend(examples, shell):
    job = yaml.safe_load((ROOT / "examples" / "monitoring.yml").read_text())["jobs"]["exposure"]
    (script,) = (step["run"] for step in job["steps"] if step.get("name") == "Monitor exposure")
    log = pl.read_csv(examples / "log.csv").with_columns(pl.col("market").replace("de", "<b>$de$"))
    log.write_csv(examples / "log.csv")

    assert shell(script, **job["env"], GITHUB_STEP_SUMMARY="summary.md").returncode == 1

    summary, report = ((examples / name).read_text() for name in ("summary.md", "report.html"))
    assert summary.startswith("### ✗ Gate failed")
    assert "The share of exposure that “female” received each day" in report
    assert "&lt;b&gt;$de$" in report
    assert "<b>" not in summary + report


def test_a_market_whose_lists_were_empty_cannot_pass(fair):
    log = fair.with_columns(item=pl.when(market="de").then(-1).otherwise("item")).filter(DAY < 3)
    log = pl.concat([log, fair.filter(DAY > 2, market="fr")])
    with pytest.raises(InputError, match="mostly empty in market=de"):
        evaluate(log, slice="market", over="day", max_delta_e=0.1)


def test_a_baseline_without_the_columns_stands_for_every_slice_with_its_total(fair):
    bad, plain = men_only(fair, pl.col("market") == "de"), fair.drop("market", "timestamp")
    found = evaluate(bad, baseline=plain, slice="market", over="week", require="delta_e<=baseline+0.05")
    assert {check.threshold for check in found.gate.slice_checks} == {
        found.baseline.metrics["delta_e"] + 0.05
    }
    assert not any(check.passed for check in found.gate.slice_checks if check.slice == {"market": "de"})
    assert "has no 'market', 'time'" in found.baseline.notes[0]
    with pytest.raises(OptionError, match="no column"):
        evaluate(plain, baseline=bad, slice="market")


def test_a_rare_group_in_small_slices_seldom_fails_by_chance():
    random, level, users, samples = np.random.default_rng(0), 0.99, 40, 6_000
    shares = random.binomial(10, random.beta(0.15, 2.85, (samples, users))) / 10  # 5% on average
    ends = np.array(
        [Share.of(Estimate.ratio(amounts, np.ones(users)), users).interval(level) for amounts in shares]
    )
    assert np.mean((ends[:, 0] > 0.05) | (ends[:, 1] < 0.05)) < 1 - level


def test_a_slice_without_a_value_is_counted_as_too_small(fair):
    test = fair.filter(market="fr").select("user_id", "item").head(2_000)
    gate = evaluate(fair.filter(DAY < 3), test=test, slice="market", require="ndcg>=0.01").gate
    checks = {check["slice"]["market"]: check for check in gate.to_dict()["checks"] if check["slice"]}
    assert (checks["de"]["value"], checks["de"]["too_small"]) == (None, True)
    assert not checks["fr"]["too_small"]


@pytest.mark.parametrize(("last_day", "leads"), [(12, True), (8, False)])
def test_a_lasting_shift_is_the_verdict(fair, last_day, leads):
    log = men_only(fair, (pl.col("market") == "de") & DAY.is_between(6, last_day))
    first = summarize(evaluate(log, slice="market", over="day")).findings[0].sentences[0]
    assert first.startswith("In market=de") == leads


def test_the_request_that_is_offered_leaves_the_time_free(fair):
    log = fair.rename({"request_id": "page_view_id", "position": "tile_index"})
    with pytest.raises(InputError, match="request=page_view_id"):
        evaluate(log, over="day")


def test_shuffled_rows_are_not_taken_in_order_beside_an_index(fair):
    log = fair.rename({"position": "tile_index"})
    expected = evaluate(fair).results[0].metrics["delta_e"]
    assert evaluate(log).results[0].metrics["delta_e"] == pytest.approx(expected)
    shuffled = log.sample(fraction=1, shuffle=True, seed=0)
    with pytest.raises(InputError, match="'tile_index' could order the lists"):
        evaluate(shuffled)
    assert evaluate(shuffled, column="rank=tile_index").results[0].metrics["delta_e"] == pytest.approx(
        expected
    )
