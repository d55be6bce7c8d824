"""Poisson factorization (Gopalan, Hofman and Blei 2015), by Cornac's variational inference."""

import io
import threading
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np

from provfair.backbones.base import Backbone, Dimension, Epochs, Fit, Patience, Task
from provfair.backbones.monitor import Monitor
from provfair.core.spelling import option
from provfair.data.run import Factors
from provfair.runtime.extras import require

# Cornac's solver always prints. Two threads that redirect at once could leave standard output redirected.
_REDIRECTING = threading.Lock()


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
