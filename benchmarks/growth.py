"""How each stage's time and memory grow, from a tenth of a size to the whole. Each is its own process."""

import sys
import tempfile
from pathlib import Path

import provfair
from benchmarks.speed.timing import PROVFAIR, seconds_and_gigabytes

# Users, items and interactions, at a tenth and in whole. The first is the size of MovieLens-10M.
SIZES = {
    "users": [(7_000, 10_000, 1_000_000), (70_000, 10_000, 10_000_000)],
    "items": [(20_000, 100_000, 400_000), (20_000, 1_000_000, 4_000_000)],
}


def measure(folder: Path, users: int, items: int, interactions: int) -> dict[str, tuple[float, float, str]]:
    """Each stage's seconds and gigabytes, and a remark."""
    stages = {
        "synth": f"--users {users} --items {items} --interactions {interactions} --tastes 8 -o @synth.npz",
        "export": "@synth.npz --table train -o @train.csv",
        "prepare": "@ratings.csv --providers @providers.csv -o @data.npz",
        "upsample": "@data.npz -o @more.npz",
        "train": "@more.npz -o @trained.npz",
        "rerank": "@trained.npz -o @fair.npz",
        "evaluate": "@fair.npz --max-delta-e 0.001",
    }
    figures = {}
    for stage, arguments in stages.items():
        if stage == "prepare":
            _write_tables(folder)
        words = [str(folder / word[1:]) if word.startswith("@") else word for word in arguments.split()]
        figures[stage] = (*seconds_and_gigabytes(PROVFAIR, stage, *words, "--quiet"), "")
    epochs = len(provfair.load(folder / "trained.npz").stage("train").facts["history"])
    figures["train"] = (*figures["train"][:2], f" ({epochs} epochs)")
    return figures


def _write_tables(folder: Path) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    code = (
        "import sys, polars, provfair; run = provfair.load(sys.argv[1] + '/synth.npz'); "
        "splits = [provfair.export(run, table=name) for name in ('train', 'validation', 'test')]; "
        "polars.concat(splits).with_row_index('time').write_csv(sys.argv[1] + '/ratings.csv'); "
        "provfair.export(run, table='providers').write_csv(sys.argv[1] + '/providers.csv')"
    )
    seconds_and_gigabytes(sys.executable, "-c", code, str(folder))


if __name__ == "__main__":
    for name in sys.argv[1:] or SIZES:
        columns = []
        for size in SIZES[name]:
            with tempfile.TemporaryDirectory() as folder:
                columns.append(measure(Path(folder), *size))
        headings = ["{:,} users, {:,} items, {:,} interactions".format(*size) for size in SIZES[name]]
        print(f"\n| stage | {' | '.join(headings)} | time | memory |\n| --- | --- | --- | ---: | ---: |")
        for stage in columns[0]:
            small, large = (column[stage] for column in columns)
            cells = [f"{taken:.1f} s{remark}, {memory:.2f} GB" for taken, memory, remark in (small, large)]
            cells += [f"{large[figure] / small[figure]:.1f} ×" for figure in (0, 1)]
            print(f"| `{stage}` | {' | '.join(cells)} |", flush=True)
