"""Weighted matrix factorization (Hu, Koren and Volinsky 2008), by implicit's alternating least squares."""

from dataclasses import dataclass
from typing import Annotated

import scipy

from provfair.backbones.base import Backbone, Fit, Task
from provfair.backbones.monitor import Monitor
from provfair.backbones.outside import Epochs, Patience, Size, WeightDecay, require
from provfair.data.run import Factors
from provfair.errors import DivergedError
from provfair.options import Option


@dataclass(frozen=True)
class WMF(Backbone):
    """Weighted matrix factorization, from implicit. Needs the backbones extra.

    A pair weighs `confidence` for each time that it occurs, and every other cell 1.
    """

    factors: Size = 64
    epochs: Epochs = 30
    patience: Patience = 5
    confidence: Annotated[float, Option("Weight of an interaction, against 1 for its absence.", low=1)] = 5.0
    weight_decay: WeightDecay = 50.0

    def fit(self, task: Task) -> Fit:
        als = require("implicit.cpu.als", "wmf", "backbones")
        from implicit.recommender_base import ModelFitError
        from threadpoolctl import threadpool_limits

        matrix = scipy.sparse.csr_matrix(task.matrix)
        monitor = Monitor(task, self.epochs, self.patience)
        # implicit has threads of its own, and warns when BLAS has too.
        with threadpool_limits(1, "blas"):
            model = als.AlternatingLeastSquares(
                factors=self.factors,
                regularization=self.weight_decay,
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
                        "Training diverged. Try a lower --confidence or a higher --weight-decay."
                    ) from error
                if monitor.record(factors := Factors(model.user_factors.copy(), model.item_factors.copy())):
                    best = factors
        return monitor.fit(best)
