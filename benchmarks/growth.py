"""How each stage's time and memory grow, from a tenth of a size to the whole. Each is its own process."""

import sys
import tempfile
from pathlib import Path

import polars as pl

import provfair
from benchmarks.speed.timing import PROVFAIR, Usage, measure

# Users, items and interactions, at a tenth and in whole. The first is the size of MovieLens-10M.
SIZES = {
    "users": [(7_000, 10_000, 1_000_000), (70_000, 10_000, 10_000_000)],
    "items": [(20_000, 100_000, 400_000), (20_000, 1_000_000, 4_000_000)],
}


def measure_stages(folder: Path, users: int, items: int, interactions: int) -> dict[str, tuple[Usage, str]]:
    """Each stage's time and memory, and a remark."""
    stages = {
        "synth": f"--users {users} --items {items} --interactions {interactions} --tastes 8 -o synth.npz",
        "export": "synth.npz --table train -o train.csv",
        "prepare": "ratings.csv --providers providers.csv -o data.npz",
        "upsample": "data.npz -o more.npz",
        "train": "more.npz -o trained.npz",
        "rerank": "trained.npz -o fair.npz",
        "evaluate": "fair.npz --max-delta-e 0.001",
    }
    results = {}
    for stage, arguments in stages.items():
        if stage == "prepare":
            _write_tables(folder)
        results[stage] = measure([PROVFAIR, stage, *arguments.split(), "--quiet"], folder), ""
    epochs = len(provfair.load(folder / "trained.npz").stage("train").facts["history"])
    return results | {"train": (results["train"][0], f" ({epochs} epochs)")}


def _write_tables(folder: Path) -> None:
    run = provfair.load(folder / "synth.npz")
    splits = [provfair.export(run, table=name) for name in ("train", "validation", "test")]
    pl.concat(splits).with_row_index("time").write_csv(folder / "ratings.csv")
    provfair.export(run, table="providers").write_csv(folder / "providers.csv")


if __name__ == "__main__":
    for name in sys.argv[1:] or SIZES:
        columns = []
        for size in SIZES[name]:
            with tempfile.TemporaryDirectory() as folder:
                columns.append(measure_stages(Path(folder), *size))
        headings = ["{:,} users, {:,} items, {:,} interactions".format(*size) for size in SIZES[name]]
        print(f"\n| stage | {' | '.join(headings)} | time | memory |\n| --- | --- | --- | ---: | ---: |")
        for stage in columns[0]:
            (small, _), (large, _) = results = [column[stage] for column in columns]
            cells = [f"{usage}{remark}" for usage, remark in results]
            cells += [f"{large.seconds / small.seconds:.1f} ×", f"{large.memory / small.memory:.1f} ×"]
            print(f"| `{stage}` | {' | '.join(cells)} |", flush=True)
