"""The variational autoencoder of Liang et al. (2018), with Cornac's network and loss."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from provfair.backbones.base import Backbone, Dimension, Epochs, Fit, LearningRate, Patience, Task
from provfair.backbones.monitor import Monitor
from provfair.backbones.neural import run_epoch, torch_settings
from provfair.core.limits import MAX_BATCH_SIZE
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.data.arrays import Ints
from provfair.data.run import Factors
from provfair.runtime.extras import require

# The network takes dense rows, so a large catalog is given fewer users at a time.
_MAX_CELLS_AT_ONCE = 2**24


@dataclass(frozen=True)
class VAECF(Backbone):
    """A variational autoencoder, from Cornac. Needs the backbones extra.

    Its input is the set of a user's items, and it reconstructs each pair's count. A score is the log
    of the item's probability over that of a uniform guess.
    """

    factors: Dimension = 32
    epochs: Epochs = 200
    patience: Patience = 15
    learning_rate: LearningRate = 0.003
    batch_size: Annotated[int, Option("Examples per optimizer step.", low=1, high=MAX_BATCH_SIZE)] = 128
    kl_weight: Annotated[float, Option("Weight of the KL term in the loss.", low=0)] = 1.0

    def fit(self, task: Task) -> Fit:
        library = require("cornac.models.vaecf.vaecf", f"{option('backbone')} vaecf", "backbones")
        import torch

        n_users, n_items = task.shape
        batch_size = max(min(self.batch_size, _MAX_CELLS_AT_ONCE // n_items), 1)
        rng = np.random.default_rng(task.seed)
        monitor = Monitor(task, self.epochs, self.patience)

        def loss_of(users: Ints) -> Any:
            counts = torch.from_numpy(task.matrix[users].toarray())
            return network.loss(counts, *network(counts.sign()), self.kl_weight)

        with torch_settings(task):
            network = library.VAE(self.factors, [n_items, 2 * self.factors], "tanh", "mult")
            optimizer = torch.optim.Adam(network.parameters(), self.learning_rate, fused=True)
            for _ in monitor:
                loss = run_epoch(rng.permutation(n_users), batch_size, loss_of, [optimizer], monitor)
                with torch.no_grad():
                    monitor.record(_factors_of(network, task, batch_size, monitor), loss)
        return monitor.fit()


def _factors_of(network: Any, task: Task, batch_size: int, monitor: Monitor) -> Factors:
    """The decoder's last layer is linear, so its input is the users' factors and its weights the items'."""
    import torch

    n_users, n_items = task.shape
    *first_layers, last = network.decoder
    blocks = []
    for start in range(0, n_users, batch_size):
        monitor.tick(1.0)
        mean, _ = network.encode(torch.from_numpy(task.matrix[start : start + batch_size].toarray()).sign())
        hidden = torch.nn.Sequential(*first_layers)(mean)
        shift = math.log(n_items) - last(hidden).logsumexp(dim=1)
        blocks.append(torch.column_stack([hidden, torch.ones(len(hidden)), shift]))
    items = torch.column_stack([last.weight, last.bias, torch.ones(n_items)])
    return Factors(torch.cat(blocks).numpy(), items.numpy())
