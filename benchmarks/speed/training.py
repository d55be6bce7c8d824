"""The rows about training."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import provfair
from benchmarks import datasets
from benchmarks.speed import models
from benchmarks.speed.timing import THREADS, Row, seconds
from provfair.backbones import BACKBONES
from provfair.backbones.base import Task

FINISH_LINE = 0.110
EPOCHS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64)

# Each is the quickest to a validation NDCG of 0.076, of 14 settings of ours and 2 to 6 of a peer's.
OURS = partial(
    models.provfair_bpr, factors=32, negatives=2, learning_rate=0.07, momentum=0, weight_decay=0.02
)
PEERS = {
    "implicit ALS": partial(models.implicit_als, factors=16, regularization=1),
    "LightFM WARP": partial(models.lightfm_warp, no_components=16),
    "Cornac BPR": partial(models.cornac_bpr, k=32, learning_rate=0.05, lambda_reg=0.01),
    "implicit BPR": partial(models.implicit_bpr, factors=32, learning_rate=0.05, regularization=0.01),
}
# The best test NDCG@10 of LightFM WARP, implicit ALS and implicit BPR, each tuned over a few settings.
BEST_PEER = {"ml-1m": 0.113, "epinions": 0.112, "bookcrossing": 0.089, "gowalla": 0.271, "lastfm": 0.284}


def time_to_accuracy() -> Iterator[Row]:
    run = datasets.movielens()

    def time_of(fit: models.Fitter) -> float:
        enough = next((epochs for epochs in EPOCHS if models.ndcg_of(run, fit(epochs)) >= FINISH_LINE), None)
        return np.inf if enough is None else seconds(partial(fit, enough))

    ours, default = time_of(OURS(run)), time_of(models.provfair_bpr(run))
    peers = {name: time_of(fitter(run)) for name, fitter in PEERS.items()}
    for name, theirs in sorted(peers.items(), key=lambda peer: peer[1]):
        against = f"{name} {theirs:.2f} s" if theirs < np.inf else f"{name}: not in {EPOCHS[-1]} epochs"
        goal = 3 if theirs == min(peers.values()) else None
        yield Row(
            f"Time to NDCG {FINISH_LINE:.3f}",
            f"{ours:.2f} s ({default:.2f} by default)",
            against,
            theirs / ours,
            goal,
        )


def accuracy() -> Iterator[Row]:
    for name, best in BEST_PEER.items():
        run = datasets.movielens() if name == "ml-1m" else datasets.long_tail(name)
        ndcg = provfair.evaluate(provfair.train(run), similarity=False).metrics["ndcg"]
        label = datasets.LONG_TAIL.get(name, "MovieLens-1M")
        yield Row(f"Default BPR's NDCG, {label}", f"{ndcg:.3f}", f"best peer {best:.3f}", ndcg / best, 0.97)


def epoch_costs() -> Iterator[Row]:
    run = datasets.movielens()
    groups = run.groups()
    fitted = {}

    def time_of(threads: int, lambda_: float) -> float:
        def fit() -> None:
            task = Task(run, groups, run.target(groups), 10, 0, threads)
            fitted[threads, lambda_] = (
                BACKBONES.build("bpr", {"epochs": 8, "lambda": lambda_}).fit(task).model
            )

        return seconds(fit) / 8

    one, two, regularized = time_of(1, 0), time_of(THREADS, 0), time_of(THREADS, 0.3)
    assert np.array_equal(fitted[1, 0].items, fitted[THREADS, 0].items)
    yield Row(
        "An epoch on 2 threads, identical factors", f"{two:.3f} s", f"1 thread {one:.3f} s", one / two, 1.6
    )
    yield Row(
        "An epoch with the regularizer",
        f"{regularized:.3f} s",
        f"plain {two:.3f} s",
        regularized / two,
        1.2,
        True,
    )
