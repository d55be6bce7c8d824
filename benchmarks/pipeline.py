"""Wall time of the whole pipe on MovieLens-1M: first with an empty compile cache, then with a full one."""

import shlex
import tempfile

from benchmarks import datasets
from benchmarks.speed.timing import PROVFAIR, measure

STAGES = [
    "prepare ratings.dat --providers movie_directors.csv --attributes directors.csv "
    "--by gender --min-rating 3",
    "train",
    "rerank",
    "evaluate --max-delta-e 0.001",
]

if __name__ == "__main__":
    pipe = " | ".join(f"{shlex.quote(PROVFAIR)} {stage} --quiet" for stage in STAGES)
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (
            measure(["bash", "-c", pipe], datasets.folder("ml-1m"), NUMBA_CACHE_DIR=cache) for _ in range(3)
        )
    warm = min(later)
    compiling = first.seconds - warm.seconds
    print(f"The pipe takes {warm.seconds:.1f} s, and its largest stage {warm.memory:.2f} GB.")
    print(f"The first run takes {first.seconds:.1f} s, of which {compiling:.1f} s is compiling.")
