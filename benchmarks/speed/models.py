"""provfair's models and their peers, each as a function from a run and a number of epochs to factors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

from benchmarks.speed.timing import THREADS
from provfair.backbones import BACKBONES
from provfair.backbones.base import Task, score_candidates
from provfair.data.interactions import NO_INTERACTIONS
from provfair.data.run import Factors, Run
from provfair.metrics.accuracy import mean_ndcg

Fitter = Callable[[int], Factors]


def ndcg_of(run: Run, factors: Factors) -> float:
    shape = len(factors.users), len(factors.items)
    lists, _ = score_candidates(run, factors, shape, best=10, k=10, groupings=[])
    return mean_ndcg(lists, run.test.matrix(run.shape), 10) or 0.0


def provfair_bpr(run: Run, **options: Any) -> Fitter:
    """The fit alone, as for the peers: no validation after each epoch, and no candidates."""
    bare = replace(run, validation=NO_INTERACTIONS, test=NO_INTERACTIONS)

    def fit(epochs: int) -> Factors:
        model = (
            BACKBONES.build("bpr", options | {"epochs": epochs}).fit(Task(bare, [], [], 10, 0, THREADS)).model
        )
        assert isinstance(model, Factors)
        return model

    return fit


def provfair_svd(run: Run, **options: Any) -> Fitter:
    """Its epochs are power iterations. Like implicit's models, it is given the sparse matrix ready made."""
    task = Task(replace(run, validation=NO_INTERACTIONS, test=NO_INTERACTIONS), [], [], 10, 0, THREADS)
    assert task.matrix.nnz
    return lambda epochs: BACKBONES.build("svd", options | {"iterations": epochs}).fit(task).model


def lightfm_warp(run: Run, **options: Any) -> Fitter:
    from lightfm import LightFM

    pairs = _matrix(run).tocoo()

    def fit(epochs: int) -> Factors:
        model = LightFM(loss="warp", random_state=0, **options).fit(pairs, epochs=epochs, num_threads=THREADS)
        return _with_bias(model.user_embeddings, model.item_embeddings, model.item_biases)

    return fit


def implicit_als(run: Run, **options: Any) -> Fitter:
    from implicit.cpu.als import AlternatingLeastSquares

    return _implicit(AlternatingLeastSquares, run, options)


def implicit_bpr(run: Run, **options: Any) -> Fitter:
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    return _implicit(BayesianPersonalizedRanking, run, options)


def cornac_bpr(run: Run, **options: Any) -> Fitter:
    import cornac

    n_users, n_items = run.shape
    pairs = run.train.users.astype(int), run.train.items.astype(int), np.ones(len(run.train))
    data = cornac.data.Dataset(n_users, n_items, *({n: n for n in range(size)} for size in run.shape), pairs)

    def fit(epochs: int) -> Factors:
        model = cornac.models.BPR(max_iter=epochs, num_threads=THREADS, **options).fit(data)
        return _with_bias(model.u_factors, model.i_factors, model.i_biases)

    return fit


def _implicit(kind: Any, run: Run, options: dict[str, Any]) -> Fitter:
    pairs = _matrix(run)

    def fit(epochs: int) -> Factors:
        with threadpool_limits(1, "blas"):  # as implicit asks
            model = kind(iterations=epochs, num_threads=THREADS, random_state=0, **options)
            model.fit(pairs, show_progress=False)
        return Factors(model.user_factors, model.item_factors)

    return fit


def _matrix(run: Run) -> Any:
    return scipy.sparse.csr_matrix(run.train.matrix(run.shape))


def _with_bias(users: Any, items: Any, biases: Any) -> Factors:
    columns = np.column_stack([users, np.ones(len(users))]), np.column_stack([items, biases])
    return Factors(*(np.ascontiguousarray(part, np.float32) for part in columns))
