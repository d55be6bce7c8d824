"""The rows about training."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import provfair
from benchmarks import datasets
from benchmarks.speed import models
from benchmarks.speed.timing import PROVFAIR, THREADS, Row, seconds, side_by_side
from provfair.backbones import BACKBONES
from provfair.backbones.base import Task

NDCG_TO_REACH = 0.110
EPOCHS = (1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64)

# Each is the quickest to a validation NDCG of 0.076, of 14 settings of our BPR and 2 to 6 of the others.
OURS = {
    "svd": partial(models.provfair_svd, factors=24),
    "svd by default": models.provfair_svd,
    "bpr": partial(
        models.provfair_bpr, factors=32, negatives=2, learning_rate=0.07, momentum=0, weight_decay=0.02
    ),
    "bpr by default": models.provfair_bpr,
}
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
        enough = next(
            (epochs for epochs in EPOCHS if models.ndcg_of(run, fit(epochs)) >= NDCG_TO_REACH), None
        )
        return np.inf if enough is None else seconds(partial(fit, enough))

    ours, peers = ({name: time_of(fitter(run)) for name, fitter in side.items()} for side in (OURS, PEERS))
    fastest, *slower = sorted(peers, key=peers.get)
    for model, peer in [*((model, fastest) for model in ours), *(("svd", peer) for peer in slower)]:
        theirs = peers[peer]
        against = f"{peer} {theirs:.3f} s" if theirs < np.inf else f"{peer}: not in {EPOCHS[-1]} epochs"
        work = f"Fit to test NDCG@10 {NDCG_TO_REACH:.3f}, MovieLens-1M"
        yield Row(work, f"{model} {ours[model]:.3f} s", against, ours[model] / theirs)


def train_command() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        datasets.movielens().save(Path(name, "data.npz"))
        commands = [
            [PROVFAIR, "train", "data.npz", "--backbone", model, "-o", f"{model}.npz", "--quiet"]
            for model in ("svd", "bpr")
        ]
        svd, bpr = side_by_side(*commands, cwd=Path(name))
    yield Row(
        "The whole `train` command, MovieLens-1M", f"svd {svd}", f"bpr {bpr}", svd.seconds / bpr.seconds
    )


def accuracy() -> Iterator[Row]:
    for name, best in BEST_PEER.items():
        run = datasets.movielens() if name == "ml-1m" else datasets.long_tail(name)
        work = f"Test NDCG@10 with default options, {datasets.LONG_TAIL.get(name, 'MovieLens-1M')}"
        for model in ("bpr", "svd"):
            ndcg = provfair.evaluate(provfair.train(run, backbone=model), similarity=False).metrics["ndcg"]
            yield Row(work, f"{model} {ndcg:.3f}", f"best peer {best:.3f}", ndcg / best)


def epoch_costs() -> Iterator[Row]:
    run = datasets.movielens()
    groups = run.groups()
    fitted = {}

    def time_of(threads: int, lambda_: float) -> float:
        def fit() -> None:
            task = Task(run, [groups], [run.target(groups)], 10, 0, threads)
            fitted[threads, lambda_] = (
                BACKBONES.build("bpr", {"epochs": 8, "lambda": lambda_}).fit(task).model
            )

        return seconds(fit) / 8

    one, two, regularized = time_of(1, 0), time_of(THREADS, 0), time_of(THREADS, 0.3)
    assert np.array_equal(fitted[1, 0].items, fitted[THREADS, 0].items)
    yield Row("An epoch on 2 threads, identical factors", f"{two:.3f} s", f"1 thread {one:.3f} s", two / one)
    yield Row(
        "An epoch with the regularizer",
        f"{regularized:.3f} s",
        f"plain {two:.3f} s",
        regularized / two,
    )
