"""Time and peak memory of `evaluate` and `rerank` out of core, on a folder of Parquet files.

    python -m benchmarks.out_of_core --lists 20000000

The files are synthetic, and are written to a temporary folder that is removed at the end. Every user's rows
are in two different files.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.timing import PROVFAIR, measure

ITEMS = 50_000
TEST_ITEMS = 2
USERS_PER_FILE = 250_000


def write_tables(folder: Path, n_lists: int, length: int) -> None:
    random = np.random.default_rng(0)
    is_female = random.random(ITEMS) < 0.2
    genders = np.where(is_female, "female", "male")
    providers = {"item": np.arange(ITEMS), "provider": np.arange(ITEMS), "gender": genders}
    pl.DataFrame(providers).write_csv(folder / "providers.csv")
    for name in ("scores", "test"):
        (folder / name).mkdir()
    for first in range(0, n_lists, USERS_PER_FILE):
        users = np.arange(first, min(first + USERS_PER_FILE, n_lists))[:, None]
        steps = random.integers(1, ITEMS // (length + 1), users.shape)
        items = (random.integers(ITEMS, size=users.shape) + steps * np.arange(length + 1)) % ITEMS
        scores = (random.random(items.shape) - 0.1 * is_female[items]).astype(np.float32)
        files = {
            f"scores/a-{first:012}": slice(length // 2),
            f"scores/b-{first:012}": slice(length // 2, length),
            f"test/{first:012}": slice(-TEST_ITEMS, None),
        }
        for name, file in files.items():
            rows = {"user": np.repeat(users, items[:, file].shape[1]), "item": items[:, file].ravel()}
            if name.startswith("scores"):
                rows["score"] = scores[:, file].ravel()
            pl.DataFrame(rows).write_parquet(folder / f"{name}.parquet")


def report(folder: Path, *arguments: str) -> None:
    options = "--providers", "providers.csv", "--by", "gender", "--scratch", "scratch", "--quiet"
    usage = measure([PROVFAIR, *arguments, *options], folder, scratch=folder / "scratch")
    print(
        f"{arguments[0]}: {usage.seconds:.0f} s, {usage.cpu_seconds:.0f} s of CPU, "
        f"{usage.memory:.2f} GB of memory, {usage.temporary_files:.1f} GB of temporary files",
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
        write_tables(folder, given.lists, given.length)
        report(folder, "evaluate", "scores", "--test", "test", "-k", str(given.length))
        report(folder, "rerank", "scores", "-k", given.k, "-o", "fair.parquet")


if __name__ == "__main__":
    main()
