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

PROVIDERS = pl.DataFrame({"item": range(200), "gender": ["female"] * 60 + ["male"] * 140})
ALLOWED_GAP = 0.01


def outcomes(traffic: Traffic, drop: float, seed: int) -> dict[str, float]:
    """One fair month, and the same month with a drop that starts on any day but the first or last three."""
    since = int(np.random.default_rng([seed, 1]).integers(3, traffic.days - 3))
    unfair = replace(traffic, drop=drop, since=since)
    monitor = partial(provfair.evaluate, providers=PROVIDERS, slice="market", over="day")
    fair, bad = (monitor(own.log(PROVIDERS, seed), max_delta_e=ALLOWED_GAP) for own in (traffic, unfair))
    (result,), market = fair.results, {"market": traffic.markets[0]}
    named = [change for change in bad.results[0].changes if change.slice]
    late = (date.fromisoformat(named[0].since) - unfair.first_bad_day).days if named else 0
    return {
        "covered": result.intervals["delta_e"][0] == 0,
        "slices covered": np.mean([own.intervals["delta_e"][0] == 0 for own in result.slices]),
        "fails": not fair.passed,
        "a slice fails at 0": any(
            check.interval and check.interval[0] > 0 for check in fair.gate.slice_checks
        ),
        "false change": bool(result.changes),
        "dated": bool(named) and named[0].slice == market and abs(late) <= 2,
        "caught": any(check.slice == market and not check.passed for check in bad.gate.slice_checks),
    }


def rates(traffic: Traffic, drop: float, seeds: Iterable[int]) -> dict[str, float]:
    months = [outcomes(traffic, drop, seed) for seed in seeds]
    return {name: float(np.mean([month[name] for month in months])) for name in months[0]}


ROWS = {
    "covered": "a fair month's 95% interval of ΔE covers 0",
    "slices covered": "the same, for each slice and day",
    "fails": f"a fair month fails `--max-delta-e {ALLOWED_GAP}`",
    "a slice fails at 0": "a slice of a fair month would fail with a threshold of 0",
    "false change": "a fair month has a change",
    "dated": "a drop of 4 points in one market is named first, and dated within two days",
    "caught": f"that market fails `--max-delta-e {ALLOWED_GAP}`",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1_000)
    given = parser.parse_args()
    found = rates(Traffic(), 0.04, range(given.first_seed, given.first_seed + given.months))
    print(f"| in {given.months} months | how often |\n| --- | ---: |")
    for name, text in ROWS.items():
        print(f"| {text} | {found[name]:.1%} |")
