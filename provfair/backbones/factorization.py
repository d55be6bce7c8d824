"""Backbones that give a vector to each user and item: an SVD, other libraries' models, and yours."""

import io
import math
import threading
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
import scipy

from provfair.backbones.base import Backbone, Dimension, Epochs, Fit, LearningRate, Patience, Task
from provfair.backbones.monitor import Monitor, measured
from provfair.core.errors import DivergedError, OptionError
from provfair.core.options import Option
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.data.arrays import Floats, Sparse
from provfair.data.run import Factors
from provfair.files.source import Source
from provfair.runtime.executors import require
from provfair.runtime.threads import one_blas_thread

# Extra columns in the iteration, which make the last of the wanted singular vectors converge.
_OVERSAMPLING = 8

_FRACTION_OF_NOISE = 0.6

# Cornac's solver always prints. Two threads that redirect at once could leave standard output redirected.
_REDIRECTING = threading.Lock()


@dataclass(frozen=True)
class SVD(Backbone):
    """Truncated SVD of the normalized interaction matrix: the fastest model to fit.

    X counts each pair, D_u and D_i hold its row and column sums, and a is `item_exponent`. With the top
    singular values s and right singular vectors V of D_u^-0.5 · X · D_i^-a, the scores are
    X · D_i^-a · V · diag(s / s₁) · Vᵀ · D_i^a.
    """

    factors: Dimension = 64
    item_exponent: Annotated[
        float,
        Option("Before the SVD, divide each item's column by its popularity to this power.", low=0, high=1),
    ] = 0.25
    iterations: Annotated[
        int,
        Option("Power iterations of the randomized SVD. More come closer to the exact one.", low=1, high=100),
    ] = 3

    def fit(self, task: Task) -> Fit:
        counts = task.matrix
        user_scale = np.sqrt(np.maximum(counts.sum(axis=1), 1))
        item_scale = np.maximum(counts.sum(axis=0), 1) ** np.float32(self.item_exponent)
        values = counts.data / (np.repeat(user_scale, np.diff(counts.indptr)) * item_scale[counts.indices])
        normalized = type(counts)((values, counts.indices, counts.indptr), counts.shape)
        with one_blas_thread():
            projected, singular_values, vectors = self._truncated_svd(normalized, task)
        projected *= user_scale[:, None]
        projected *= singular_values / singular_values[0]
        vectors *= item_scale[:, None]
        return measured(task, Factors(projected, vectors))

    def _truncated_svd(self, matrix: Sparse, task: Task) -> tuple[Floats, Floats, Floats]:
        """`matrix @ V`, s and V, by randomized subspace iteration (Halko, Martinsson and Tropp 2011).

        scikit-learn's `randomized_svd` does the same, but importing it takes longer than the rest of `train`.
        """
        width = min(self.factors + _OVERSAMPLING, matrix.shape[1])
        basis = np.random.default_rng(task.seed).standard_normal((matrix.shape[1], width), np.float32)
        for done in range(self.iterations):
            task.progress(Update("Training", done, self.iterations))
            basis = np.linalg.qr(matrix.T @ (matrix @ basis)).Q
        projected = matrix @ basis
        squares, rotation = np.linalg.eigh(projected.T @ projected)
        top = np.argsort(-squares)[: self.factors]
        return projected @ rotation[:, top], np.sqrt(squares[top].clip(0)), basis @ rotation[:, top]


# Weighted matrix factorization (Hu, Koren and Volinsky 2008), by implicit's alternating least squares.
@dataclass(frozen=True)
class WMF(Backbone):
    """Weighted matrix factorization, from implicit. Needs the backbones extra.

    A pair weighs `confidence` for each time that it occurs, and every other cell 1.
    """

    factors: Dimension = 64
    epochs: Epochs = 30
    patience: Patience = 5
    confidence: Annotated[float, Option("Weight of an interaction, against 1 for its absence.", low=1)] = 3.0
    weight_decay: Annotated[
        float | None,
        Option("Strength of L2 regularization. By default it grows with the data.", low=0),
    ] = None

    def fit(self, task: Task) -> Fit:
        als = require("implicit.cpu.als", f"{option('backbone')} wmf", "backbones")
        from implicit.recommender_base import ModelFitError

        matrix = scipy.sparse.csr_matrix(task.matrix)
        # The penalty removes every singular value below it, so a fixed one would wipe out a small data set.
        # The default is a fraction of the largest singular value that noise of this density would have.
        noise = sum(math.sqrt(len(task.run.train) / size) for size in task.shape)
        default = _FRACTION_OF_NOISE * self.confidence * noise
        penalty = default if self.weight_decay is None else self.weight_decay
        monitor = Monitor(task, self.epochs, self.patience)
        # implicit has threads of its own, and warns when BLAS has too.
        with one_blas_thread():
            model = als.AlternatingLeastSquares(
                factors=self.factors,
                regularization=penalty,
                alpha=self.confidence,
                iterations=1,
                num_threads=task.threads or 1,
                random_state=task.seed,
            )
            for _ in monitor:
                try:
                    model.fit(matrix, show_progress=False)
                except ModelFitError as error:
                    raise DivergedError(
                        f"Training diverged. Try a lower {option('confidence')} or a higher "
                        f"{option('weight_decay')}."
                    ) from error
                monitor.record(Factors(model.user_factors, model.item_factors))
        fit = monitor.fit()
        return replace(fit, facts={**fit.facts, "weight_decay": penalty})


# Poisson factorization (Gopalan, Hofman and Blei 2015), by Cornac's variational inference.
@dataclass(frozen=True)
class PF(Backbone):
    """Poisson factorization, from Cornac. Needs the backbones extra.

    A pair's count is the number of times that it occurs, and its score the count that the model expects.
    """

    factors: Dimension = 16
    epochs: Epochs = 60
    patience: Patience = 10

    def fit(self, task: Task) -> Fit:
        # The solver behind `HPF(hierarchical=False)`, which takes user and item indices as they are.
        solve = require("cornac.models.hpf.hpf", f"{option('backbone')} pf", "backbones").pf
        # It builds a matrix by inserting cells, which is only quick column by column.
        cells = task.matrix.tocsc().tocoo()
        triplets = np.column_stack([cells.row, cells.col, cells.data])
        state = dict.fromkeys(["G_s", "G_r", "L_s", "L_r"])
        monitor = Monitor(task, self.epochs, self.patience)
        for _ in monitor:
            with _REDIRECTING, redirect_stdout(io.StringIO()):
                state = solve(triplets, *task.shape, self.factors, 1, task.seed, state)
            monitor.record(Factors(np.asarray(state["Z"], np.float32), np.asarray(state["W"], np.float32)))
        return monitor.fit()


# LightFM (Kula 2015), with no features but the ids.
@dataclass(frozen=True)
class LightFM(Backbone):
    """LightFM's matrix factorization, with the WARP or the BPR loss. Needs the lightfm extra."""

    loss: Annotated[Literal["warp", "bpr"], Option("LightFM's ranking loss.")] = "warp"
    factors: Dimension = 32
    epochs: Epochs = 30
    patience: Patience = 6
    learning_rate: LearningRate = 0.05
    weight_decay: Annotated[float, Option("Strength of L2 regularization.", low=0)] = 1e-4

    def fit(self, task: Task) -> Fit:
        model = require("lightfm", f"{option('backbone')} lightfm", "lightfm").LightFM(
            no_components=self.factors,
            loss=self.loss,
            learning_rate=self.learning_rate,
            item_alpha=self.weight_decay,
            user_alpha=self.weight_decay,
            random_state=task.seed,
        )
        # LightFM takes each COO entry as one example, whatever its value. Any conversion would merge repeats.
        pairs = task.pairs
        examples = scipy.sparse.coo_matrix(
            (np.ones(len(pairs), np.float32), (pairs.users, pairs.items)), shape=task.shape
        )
        monitor = Monitor(task, self.epochs, self.patience)
        for _ in monitor:
            try:
                model.fit_partial(examples, num_threads=task.threads or 1)
            except ValueError as error:
                raise DivergedError from error
            # The users' biases change no list, and drift so low that most scores would be negative.
            users = np.column_stack([model.user_embeddings, np.ones_like(model.user_biases)])
            monitor.record(Factors(users, np.column_stack([model.item_embeddings, model.item_biases])))
        return monitor.fit()


@dataclass(frozen=True)
class Embeddings(Backbone):
    """Another model's user and item vectors, which score the whole catalog by their dot product."""

    learns: ClassVar[bool] = False

    embeddings: Annotated[
        Source | None,
        Option("A table of kind,id,factor_1,…, as `provfair export --table factors` writes it."),
    ] = None

    def fit(self, task: Task) -> Fit:
        from provfair.io.embeddings import read_embeddings
        from provfair.io.ids import ReadReport

        if self.embeddings is None:
            raise OptionError(f"{option('backbone', 'embeddings')} needs {option('embeddings', 'FILE')}.")
        report = ReadReport()
        fit = measured(task, read_embeddings(self.embeddings, task.run, task.shape, report))
        return replace(
            fit,
            brief=[*report.brief, *fit.summary],
            summary=[*report.summary, *fit.summary],
            notes=[*report.notes, *fit.notes],
        )
