"""What slices cost in time: `rerank` from files with 1,000 of them, and a live request with and without
one."""

import copy
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import provfair
from provfair.serving import Policy

N_LISTS, N_ITEMS, N_SLICES, CANDIDATES = 50_000, 20_000, 1_000, 100
TIMINGS, TIMED_REQUESTS, DISTINCT = 5, 10_000, 1_000_000


def tables(seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Scores in which each slice has its own bias against a fifth of the items, and those items' labels."""
    random = np.random.default_rng(seed)
    is_female, slices = random.random(N_ITEMS) < 0.2, random.integers(N_SLICES, size=N_LISTS)
    starts, steps = random.integers(N_ITEMS, size=(N_LISTS, 1)), random.integers(1, 150, (N_LISTS, 1))
    items = (starts + steps * np.arange(CANDIDATES)) % N_ITEMS
    scores = (
        random.normal(size=items.shape) - random.normal(0.5, 0.4, N_SLICES)[slices, None] * is_female[items]
    )
    order = np.argsort(-scores, axis=1)
    columns = {
        "user": np.arange(N_LISTS).repeat(CANDIDATES),
        "item": np.take_along_axis(items, order, 1).ravel(),
        "score": np.take_along_axis(scores, order, 1).ravel().round(5),
        "market": pl.Series([f"m{number}" for number in range(N_SLICES)]).gather(slices.repeat(CANDIDATES)),
    }
    return pl.DataFrame(columns), pl.DataFrame(
        {"item": range(N_ITEMS), "gender": np.where(is_female, "female", "male")}
    )


def command_seconds(folder: Path, *options: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "provfair_cli", "rerank", "scores.csv", "--providers", "providers.csv"]
    subprocess.run([*command, *options, "-o", "fair.csv"], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def microseconds(policy: Policy, requests: Sequence[Any], names: Sequence[str | None]) -> float:
    slices = [name and {"market": name} for name in names]
    start = time.process_time()
    for (items, scores, _), values in zip(requests, slices, strict=True):
        policy.rerank(items, scores, slice=values)
    return 1e6 * (time.process_time() - start) / len(requests)


def main() -> None:
    scores, providers = tables()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scores.write_csv(folder / "scores.csv")
        providers.write_csv(folder / "providers.csv")
        plain, sliced = np.min(
            [[command_seconds(folder), command_seconds(folder, "--slice", "market")] for _ in range(TIMINGS)],
            axis=0,
        )
        print(f"rerank: {plain:.2f} s; with {N_SLICES:,} slices {sliced:.2f} s, {sliced / plain:.2f} ×.")
        policies = []
        for columns in [], ["market"]:
            provfair.rerank(scores, providers=providers, slice=columns, save_policy=folder / "policy.json")
            policies.append(Policy.load(folder / "policy.json"))

    first = scores.head(TIMED_REQUESTS * CANDIDATES).cast({"item": pl.String})
    requests = (
        first.group_by("user", maintain_order=True)
        .agg("item", "score", pl.first("market"))
        .drop("user")
        .rows()
    )
    whole, by_slice = policies
    flooded = copy.deepcopy(by_slice)
    for start in range(0, DISTINCT, TIMED_REQUESTS):
        microseconds(flooded, requests, [f"q{start + number}" for number in range(TIMED_REQUESTS)])
    zipf = np.random.default_rng(0).zipf(1.1, (TIMINGS, TIMED_REQUESTS))
    times = [
        [
            microseconds(whole, requests, [None] * TIMED_REQUESTS),
            microseconds(by_slice, requests, [market for _, _, market in requests]),
            microseconds(flooded, requests, [f"new{turn} {number}" for number in range(TIMED_REQUESTS)]),
            microseconds(flooded, requests, [f"z{number}" for number in zipf[turn]]),
        ]
        for turn in range(TIMINGS)
    ]
    without, *others = np.min(times, axis=0)
    print(f"A request without a slice: {without:.1f} µs.")
    cases = (
        f"In one of {N_SLICES:,} slices",
        f"In a new slice, after {DISTINCT:,}",
        "In slices of Zipf sizes, after those",
    )
    for case, took in zip(cases, others, strict=True):
        print(f"{case}: {took:.1f} µs, {took / without:.2f} ×.")
    print(f"The policy keeps {flooded.status()['constraints'][0]['slices']['kept']:,} slices.")


if __name__ == "__main__":
    main()
