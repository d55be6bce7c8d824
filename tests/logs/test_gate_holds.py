"""The gate on a log cannot be switched off by its user ids or by missing rows, and says what it decided."""

from dataclasses import replace

import polars as pl
import pytest

from benchmarks import monitoring
from benchmarks.simulated_log import Traffic
from provfair.core.errors import InputError
from tests.logs.oracle import PROVIDERS, evaluate, measure, share

pytestmark = pytest.mark.slow

TRAFFIC = Traffic(days=14, requests_a_day=120, users=900, markets=("de", "fr", "uk"))
FAIR, WRONG = (replace(TRAFFIC, drop=drop).log(PROVIDERS, 0) for drop in (0, 0.3))
IS_DE, DAY, REQUEST = pl.col("market") == "de", pl.col("timestamp").dt.day(), pl.col("request_id")
MONITOR = "evaluate log.csv --providers providers.csv --slice market"


def with_ids(log, ids, where=IS_DE):
    user_id = pl.col("user_id").cast(pl.String)
    return log.with_columns(user_id=pl.when(where).then(ids.cast(pl.String)).otherwise(user_id))


def failed(log, **options):
    checks = evaluate(log, slice="market", **options).gate.slice_checks
    return [check.part.name for check in checks if not check.passed]


@pytest.mark.parametrize("ids", monitoring.WRONG_IDS, ids=str)
def test_a_market_without_women_fails_whatever_its_user_ids(ids):
    assert "market=de" in failed(with_ids(WRONG, ids), max_delta_e=0.15, over="day")


@pytest.mark.parametrize("word", ["null", "(not set)", "undefined", r"\N", "guest", "-1"])
def test_a_placeholder_gives_the_figures_of_an_empty_user(word):
    empty, named = (measure(with_ids(FAIR, pl.lit(user_id)), slice="market") for user_id in (None, word))
    assert named.users == empty.users
    assert named.intervals["delta_e"] == pytest.approx(empty.intervals["delta_e"], rel=0.03)
    assert [market.users for market in named.slices] == [market.users for market in empty.slices]
    assert any("stand for many people" in note for note in named.notes)


def test_a_word_for_none_is_no_user_in_a_log_that_is_not_cut():
    empty, named = (measure(with_ids(FAIR, pl.lit(user_id), REQUEST < 10)) for user_id in (None, "NULL"))
    assert named.users == empty.users


def test_guests_fail_a_market_whose_named_users_are_treated_fairly():
    is_guest = IS_DE & (REQUEST % 5 > 0)
    few_each = with_ids(FAIR.filter(~is_guest), REQUEST // 3, pl.lit(True))
    log = pl.concat([few_each, with_ids(WRONG.filter(is_guest), pl.lit("visitor"))])
    assert failed(log, max_delta_e=0.1) == ["market=de"]


def test_one_id_for_a_whole_day_does_not_hide_that_day():
    busy, is_bad = replace(TRAFFIC, requests_a_day=300), IS_DE & (DAY == 5)
    fair, wrong = (replace(busy, drop=drop).log(PROVIDERS, 0) for drop in (0, 0.3))
    log = with_ids(pl.concat([fair.filter(~is_bad), wrong.filter(is_bad)]), pl.lit("x"), is_bad)
    assert "market=de, 2026-03-05" in failed(log, max_delta_e=0.1, over="day")


@pytest.fixture(scope="module")
def diluted():
    """A market that is 20 points off, but for one account with fair lists and over a third of the traffic."""
    log = replace(TRAFFIC, drop=0.2).log(PROVIDERS, 0)
    account = FAIR.filter(REQUEST < 330).with_columns(REQUEST + 10**6, user_id=-1, market=pl.lit("de"))
    return pl.concat([log, account], how="vertical_relaxed")


def test_a_check_that_a_heavy_account_leaves_undecided_is_repeated_without_it(diluted):
    gate = evaluate(diluted, slice="market", max_delta_e=0.05).to_dict()["gate"]
    (check,) = (check for check in gate["checks"] if check["slice"] and not check["passed"])
    market = diluted.filter(IS_DE)
    assert check["value"] == pytest.approx(0.3 - share(market))
    assert check["heavy"] == pytest.approx((market["user_id"] == -1).mean(), abs=0.03)
    assert check["interval"][0] < 0.3 - share(market.filter(pl.col("user_id") >= 0)) < check["interval"][1]


def test_the_other_users_do_not_fail_a_slice_whose_own_value_passes(diluted):
    assert failed(diluted, max_delta_e=0.15) == []


@pytest.mark.parametrize(("where", "name"), [(IS_DE, "market=de"), (DAY == 5, "2026-03-05")])
@pytest.mark.parametrize("dropped", [[], ["request_id", "user_id"]], ids=["lists", "impressions"])
def test_a_slice_or_day_past_k_stays_in_the_result_and_stops_the_gate(where, name, dropped):
    log = FAIR.with_columns(pl.col("position") + 10 * where).drop(dropped)
    result = measure(log, slice="market", over="day")
    assert name in [piece.name for piece in result.slices if not piece.lists]
    with pytest.raises(InputError, match=f"mostly empty in {name}"):
        evaluate(log, slice="market", over="day", max_delta_e=0.05)


def test_later_pages_of_a_market_are_no_outage():
    log = FAIR.with_columns(pl.col("position") + 10 * (IS_DE & (REQUEST % 3 > 0)))
    assert evaluate(log, slice="market", max_delta_e=0.05).passed


def test_a_market_that_only_the_baseline_has_stops_the_gate():
    log = FAIR.filter(~IS_DE)
    assert "no rows for market=de" in measure(log, slice="market", baseline=FAIR).notes[-1]
    with pytest.raises(InputError, match="no rows for market=de, which the baseline has"):
        evaluate(log, slice="market", baseline=FAIR, max_delta_e=0.05)
    assert evaluate(log, slice="market", baseline=FAIR, max_delta_e=0.05, where="market <> 'de'").passed


def test_a_market_that_could_be_absent_by_chance_does_not():
    baseline = FAIR.filter(~IS_DE | (REQUEST < 15))
    assert evaluate(FAIR.filter(~IS_DE), slice="market", baseline=baseline, max_delta_e=0.05).passed


def test_days_without_rows_are_named_and_drawn_as_gaps(examples, cli):
    log = pl.read_csv(examples / "log.csv", try_parse_dates=True)
    log.filter(~DAY.is_between(4, 6) & ~(IS_DE & (DAY > 12))).write_csv(examples / "log.csv")
    printed = cli(f"{MONITOR} --over day").stdout
    assert "no rows for the days 2026-03-04 to 2026-03-06." in printed
    assert "no rows for market=de (2026-03-13 to 2026-03-14)." in printed
    bars = next(line for line in printed.splitlines() if line.startswith("market=de")).split()[-1]
    assert [day for day, bar in enumerate(bars, 1) if bar == "·"] == [4, 5, 6, 13, 14]


def test_four_bad_days_fail_together(examples, cli):
    result = cli(f"{MONITOR} --over day --max-delta-e 0.12")
    assert result.returncode == 1
    assert "market=de, since 2026-03-11 fails delta_e<=0.12: value 18.81 pp" in result.stdout


def test_a_shift_that_the_baseline_shares_is_compared_over_the_same_days():
    log = replace(TRAFFIC, drop=0.2, since=10).log(PROVIDERS, 0)
    gate = evaluate(log, baseline=log, slice="market", over="day", require="delta_e<=baseline+0.01").gate
    stretches = [check for check in gate.slice_checks if check.part.since]
    assert stretches
    assert [check.threshold for check in stretches] == pytest.approx(
        [check.value + 0.01 for check in stretches]
    )


@pytest.mark.parametrize("dropped", [[], ["request_id", "user_id"]], ids=["lists", "impressions"])
def test_a_weekly_pattern_is_no_shift_and_hides_none(dropped):
    weekly = Traffic(days=28, requests_a_day=1_000, markets=("de",), weekend=0.08)
    assert measure(weekly.log(PROVIDERS, 0).drop(dropped), over="day").changes == []
    log = replace(weekly, drop=0.04, since=16).log(PROVIDERS, 0).drop(dropped)
    assert [change.since for change in measure(log, over="day").changes] == ["2026-03-17"]


def test_heavy_users_with_strong_tastes_seldom_fail_a_fair_log():
    logs = (monitoring.SKEWED.log(PROVIDERS, seed) for seed in range(40))
    assert sum(bool(failed(log, k=4, max_delta_e=0.01)) for log in logs) <= 4


def test_a_pass_says_what_is_undecided(examples, cli):
    printed = cli(f"{MONITOR} --max-delta-e 0.05 --report report.html").stdout
    page = (examples / "report.html").read_text()
    assert "Gate passed, with 1 check undecided" in printed
    assert "but undecided: market=de (6.27 pp)" in printed
    assert "rule out values above 9." in printed
    assert "every check" not in page
    assert "market=de (6.27 percentage points)" in page


def test_active_people_in_small_markets_are_not_taken_for_placeholders():
    traffic = Traffic(requests_a_day=600, users=1_500, concentration=5, k=4)
    small = pl.when(pl.col("user_id") < 150).then(pl.col("user_id") // 5).otherwise(-1)
    logs = (traffic.log(PROVIDERS, seed).with_columns(market=small) for seed in range(10))
    assert sum(bool(failed(log, k=4, max_delta_e=0.05)) for log in logs) <= 1


def test_guests_who_are_shown_no_women_fail_a_market_beside_an_active_user():
    is_guest = IS_DE & (REQUEST % 10 > 2)
    log = with_ids(pl.concat([FAIR.filter(~is_guest), WRONG.filter(is_guest)]), pl.lit(0), is_guest)
    assert failed(with_ids(log, pl.lit("bot"), ~IS_DE & (REQUEST % 10 == 0)), max_delta_e=0.1) == [
        "market=de"
    ]


def test_a_market_of_impressions_that_are_all_padding_stops_the_gate():
    log = FAIR.with_columns(item=pl.when(IS_DE).then(-1).otherwise("item")).drop("request_id", "user_id")
    with pytest.raises(InputError, match="mostly empty in market=de"):
        evaluate(log, slice="market", max_delta_e=0.05)


def test_a_market_that_pandas_wrote_as_a_float_has_not_vanished():
    log = FAIR.with_columns(market=(pl.col("user_id") % 3).cast(pl.String))
    assert evaluate(
        log, baseline=log.with_columns(pl.col("market") + ".0"), slice="market", max_delta_e=0.1
    ).passed
