"""Coverage, false alarms and detection on simulated months. Prints the table in docs/monitoring.md."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from functools import partial

import numpy as np
import polars as pl

import provfair
from benchmarks.simulated_log import Traffic
from provfair.core.errors import InputError

PROVIDERS = pl.DataFrame({"item": range(200), "gender": ["female"] * 60 + ["male"] * 140})
ALLOWED_GAP = 0.01
SKEWED = Traffic(
    requests_a_day=300, users=3_000, markets=tuple("abcdefghij"), pareto=1.2, concentration=5, k=4
)
SMALL = Traffic(requests_a_day=100)
_REQUEST = pl.col("request_id")
WRONG_IDS = [
    pl.col("user_id"),
    *map(pl.lit, (None, "anonymous", "null", 0)),
    *(-1 - _REQUEST % n for n in (2, 10, 25, 50)),
    pl.when(_REQUEST % 10 > 0).then(-1).otherwise("user_id"),
]
"""What a market may log as its users: their own ids, one for all, a few in turn, or one for most."""


def outcomes(traffic: Traffic, drop: float, seed: int) -> dict[str, float]:
    """One fair month, and the same month with a drop that starts on any day but the first or last three."""
    since = int(np.random.default_rng([seed, 1]).integers(3, traffic.days - 3))
    unfair = replace(traffic, drop=drop, since=since)
    monitor = partial(provfair.evaluate, providers=PROVIDERS, slice="market", over="day")
    fair, bad = (
        monitor(simulation.log(PROVIDERS, seed), max_delta_e=ALLOWED_GAP) for simulation in (traffic, unfair)
    )
    (result,), market = fair.results, {"market": traffic.markets[0]}
    named = [change for change in bad.results[0].changes if change.slice]
    late = (date.fromisoformat(named[0].since) - unfair.first_bad_day).days if named else 0
    return {
        "covered": result.intervals["delta_e"][0] == 0,
        "slices covered": np.mean([period.intervals["delta_e"][0] == 0 for period in result.slices]),
        "fails": not fair.passed,
        "a slice fails at 0": any(
            check.interval and check.interval[0] > 0 for check in fair.gate.slice_checks
        ),
        "false change": bool(result.changes),
        "dated": bool(named) and named[0].slice == market and abs(late) <= 2,
        "caught": any(check.slice == market and not check.passed for check in bad.gate.slice_checks),
    }


def hard_outcomes(seed: int) -> dict[str, float]:
    """Fair months that look unfair, and unfair ones that are hard to see."""
    monitor = partial(provfair.evaluate, providers=PROVIDERS, slice="market", max_delta_e=ALLOWED_GAP)
    skewed = SKEWED.log(PROVIDERS, seed)
    requests = skewed["user_id"].value_counts(sort=True)["count"]
    weekly = monitor(Traffic(weekend=0.04).log(PROVIDERS, seed), over="day")

    def fails_a_slice(**options: object) -> bool:
        return not all(check.passed for check in monitor(skewed, k=SKEWED.k, **options).gate.slice_checks)

    return {
        "heaviest": requests[: SKEWED.users // 100].sum() / requests.sum(),
        "skewed": fails_a_slice(),
        "skewed by day": fails_a_slice(over="day"),
        "weekly": bool(weekly.results[0].changes),
        **wrong_market(seed),
    }


def wrong_market(seed: int) -> dict[str, float]:
    """The threshold is so loose that the total passes, and only the market's own check can fail."""
    monitor = partial(provfair.evaluate, providers=PROVIDERS, slice="market", over="day", max_delta_e=0.1)
    log, is_wrong = replace(SMALL, drop=0.3).log(PROVIDERS, seed), pl.col("market") == SMALL.markets[0]
    others = pl.col("user_id").cast(pl.String)
    logs = (
        log.with_columns(user_id=pl.when(is_wrong).then(ids.cast(pl.String)).otherwise(others))
        for ids in WRONG_IDS
    )
    try:
        is_missed = monitor(log.filter(~is_wrong), baseline=SMALL.log(PROVIDERS, seed)).passed
    except InputError:
        is_missed = False
    return {"wrong": any(monitor(log).passed for log in logs), "missing": is_missed}


def rates(traffic: Traffic, drop: float, seeds: Iterable[int]) -> dict[str, float]:
    return means([outcomes(traffic, drop, seed) for seed in seeds])


def means(months: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([month[name] for month in months])) for name in months[0]}


ROWS = {
    "covered": "a fair month's 95% interval of ΔE covers 0",
    "slices covered": "the same, for each slice and day",
    "fails": f"a fair month fails `--max-delta-e {ALLOWED_GAP}`",
    "a slice fails at 0": "a slice of a fair month would fail with a threshold of 0",
    "false change": "a fair month has a change",
    "dated": "a drop of 4 points in one market is named first, and dated within two days",
    "caught": f"that market fails `--max-delta-e {ALLOWED_GAP}`",
    "weekly": "a month with a steady 4-point weekend effect has a change",
    "heaviest": "with skewed traffic, the part of the requests that 1% of the users make",
    "skewed": f"a market of such a fair month fails `--max-delta-e {ALLOWED_GAP}`",
    "skewed by day": "the same, with `--over day`",
    "wrong": f"a market that shows no women passes, with any of {len(WRONG_IDS)} kinds of user id",
    "missing": "it passes when it has no rows, and the baseline has",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1_000)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.months)
    found = rates(Traffic(), 0.04, seeds) | means([hard_outcomes(seed) for seed in seeds])
    print(f"| in {given.months} months | how often |\n| --- | ---: |")
    for name, text in ROWS.items():
        print(f"| {text} | {found[name]:.1%} |")
