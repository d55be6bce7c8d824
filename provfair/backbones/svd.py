"""A truncated SVD of the degree-normalized training matrix."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from provfair.backbones.base import Backbone, Dimension, Fit, Task
from provfair.backbones.validation import measured
from provfair.core.options import Option
from provfair.core.progress import Update
from provfair.data.arrays import Floats, Sparse
from provfair.data.run import Factors
from provfair.runtime.blas import one_blas_thread

# Extra columns in the iteration, which make the last of the wanted singular vectors converge.
_OVERSAMPLING = 8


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
