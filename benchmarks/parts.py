"""Time and peak memory of `evaluate` and `rerank` on a folder of Parquet parts.

    python benchmarks/parts.py --lists 20000000

The parts are synthetic, and are written to a temporary folder that is removed at the end. Every user's rows
stand in two different parts.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

ITEMS = 50_000
TEST_ITEMS = 2
USERS_PER_PART = 250_000


def write_tables(folder: Path, n_lists: int, length: int) -> None:
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    is_female = random.random(ITEMS) < 0.2
    genders = np.where(is_female, "female", "male")
    providers = {"item": np.arange(ITEMS), "provider": np.arange(ITEMS), "gender": genders}
    pl.DataFrame(providers).write_csv(folder / "providers.csv")
    for name in ("scores", "test"):
        (folder / name).mkdir()
    for first in range(0, n_lists, USERS_PER_PART):
        users = np.arange(first, min(first + USERS_PER_PART, n_lists))[:, None]
        steps = random.integers(1, ITEMS // (length + 1), users.shape)
        items = (random.integers(ITEMS, size=users.shape) + steps * np.arange(length + 1)) % ITEMS
        scores = (random.random(items.shape) - 0.1 * is_female[items]).astype(np.float32)
        parts = {
            f"scores/a-{first:012}": slice(length // 2),
            f"scores/b-{first:012}": slice(length // 2, length),
            f"test/{first:012}": slice(-TEST_ITEMS, None),
        }
        for name, own in parts.items():
            rows = {"user": np.repeat(users, items[:, own].shape[1]), "item": items[:, own].ravel()}
            if name.startswith("scores"):
                rows["score"] = scores[:, own].ravel()
            pl.DataFrame(rows).write_parquet(folder / f"{name}.parquet")


def size_of(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def measure(folder: Path, *arguments: str) -> None:
    """Run one command in a process of its own, whose peak memory the system reports."""
    options = "--providers", "providers.csv", "--by", "gender", "--scratch", "scratch"
    start, disk = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, "-m", "provfair_cli", *arguments, *options], cwd=folder)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        disk = max(disk, size_of(folder / "scratch"))
        time.sleep(0.5)
    _, status, usage = ended
    if status:
        sys.exit(f"{arguments[0]} failed.")
    seconds = time.perf_counter() - start
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{arguments[0]}: {seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{memory / 1e9:.2f} GB of memory, {disk / 1e9:.1f} GB of temporary files",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lists", type=int, default=20_000_000, help="how many users have a list")
    parser.add_argument("--length", type=int, default=10, help="the rows of each user")
    parser.add_argument("-k", default="5", help="the length of the re-ranked lists")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "scratch").mkdir()
        # A child starts with its parent's peak memory, so the parent stays small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_tables, folder, given.lists, given.length).result()
        measure(folder, "evaluate", "scores", "--test", "test", "-k", str(given.length))
        measure(folder, "rerank", "scores", "-k", given.k, "-o", "fair.parquet")


if __name__ == "__main__":
    main()
