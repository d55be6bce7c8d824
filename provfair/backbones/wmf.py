"""Weighted matrix factorization (Hu, Koren and Volinsky 2008), by implicit's alternating least squares."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import scipy

from provfair.backbones.base import Backbone, Dimension, Epochs, Fit, Patience, Task
from provfair.backbones.monitor import Monitor
from provfair.core.errors import DivergedError
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.data.run import Factors
from provfair.runtime.blas import one_blas_thread
from provfair.runtime.extras import require

_FRACTION_OF_NOISE = 0.6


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
