"""LightFM (Kula 2015), with no features but the ids."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import scipy

from provfair.backbones.base import Backbone, Dimension, Epochs, Fit, LearningRate, Patience, Task
from provfair.backbones.monitor import Monitor
from provfair.core.errors import DivergedError
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.data.run import Factors
from provfair.runtime.extras import require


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
