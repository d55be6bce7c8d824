"""The whole pipe on MovieLens-1M, on the clock: first with nothing compiled, then as it runs ever after."""

import shlex
import tempfile

from benchmarks import datasets
from benchmarks.speed.timing import PROVFAIR, seconds_and_gigabytes

STAGES = [
    "prepare ratings.dat --providers movie_directors.csv --attributes directors.csv "
    "--by gender --min-rating 3",
    "train",
    "rerank",
    "evaluate --max-delta-e 0.001",
]

if __name__ == "__main__":
    pipe = " | ".join(f"{shlex.quote(PROVFAIR)} {stage} --quiet" for stage in STAGES)
    command = f"cd {shlex.quote(str(datasets.folder('ml-1m')))} && {pipe}"
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (
            seconds_and_gigabytes("bash", "-c", command, NUMBA_CACHE_DIR=cache) for _ in range(3)
        )
    taken, memory = min(later)
    print(f"The pipe takes {taken:.1f} s, and its largest stage {memory:.2f} GB.")
    print(f"The first run takes {first[0]:.1f} s, of which {first[0] - taken:.1f} s is compiling.")
