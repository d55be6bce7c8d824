"""How long `provfair rerank` takes to refuse a floor that counting slots shows to be impossible."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

N_ITEMS, N_PROVIDERS, N_CANDIDATES, REPEATS = 300_000, 30_000, 100, 5
FLOOR = "--provider-floor 0.05x"
BESIDE = "--max-gini 0.9 --item-cap 300x --provider-cap 50x"
CAUSES = {  # the number of users, and of providers whose items are candidates
    "too few slots": (2_999, N_PROVIDERS),
    "no slot to spare": (3_000, N_PROVIDERS),
    "a provider without candidates": (6_000, N_PROVIDERS - 1),
}


def write_tables(folder: Path, n_users: int, n_offered: int) -> None:
    random, items = np.random.default_rng(0), np.arange(N_ITEMS)
    providers = items % N_PROVIDERS
    catalog = pl.DataFrame({"item": items, "provider": providers, "team": np.where(providers % 2, "a", "b")})
    catalog.write_parquet(folder / "providers.parquet")
    offered = items[providers < n_offered]
    candidates = np.ravel([random.choice(offered, N_CANDIDATES, replace=False) for _ in range(n_users)])
    users, scores = np.repeat(np.arange(n_users), N_CANDIDATES), random.normal(size=len(candidates))
    pl.DataFrame({"user": users, "item": candidates, "score": scores}).write_parquet(
        folder / "scores.parquet"
    )


def seconds_to_refuse(folder: Path, options: str) -> float:
    words = (
        f"rerank scores.parquet --providers providers.parquet --by team -o lists.parquet {options}".split()
    )
    start = time.perf_counter()
    result = subprocess.run(
        [Path(sys.executable).with_name("provfair"), *words], cwd=folder, capture_output=True, check=False
    )
    assert b"cannot hold" in result.stderr or b"would take every one" in result.stderr, result.stderr
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for cause, sizes in CAUSES.items():
            write_tables(Path(name), *sizes)
            for options in (FLOOR, f"{FLOOR} {BESIDE}"):
                median = statistics.median(seconds_to_refuse(Path(name), options) for _ in range(REPEATS))
                print(f"{cause}, {options}: {median:.2f} s")
