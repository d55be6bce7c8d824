"""The PyTorch backbones, NeuMF (He et al. 2017) and VAECF (Liang et al. 2018), with Cornac's networks.

They have their own training loop, since Cornac's cannot be watched or cancelled, and drop repeated pairs.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from provfair.backbones.base import Backbone, Dimension, Epochs, Fit, LearningRate, Patience, Scorer, Task
from provfair.backbones.monitor import Monitor
from provfair.core.errors import DivergedError
from provfair.core.limits import MAX_BATCH_SIZE, MAX_DRAWS
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.data.arrays import Floats, Ints
from provfair.data.run import Factors
from provfair.runtime.executors import require

_ITEMS_AT_ONCE = 4096
# For its first hundred or so steps the network learns only popularity. With few steps in an epoch, early
# stopping would take that plateau for the end.
_MIN_STEPS, _MIN_BATCH, _MAX_BATCH = 40, 32, 1024

# The network takes dense rows, so a large catalog is given fewer users at a time.
_MAX_CELLS_AT_ONCE = 2**24


@contextmanager
def torch_settings(task: Task) -> Iterator[None]:
    """The task's seed and threads. Both are global in PyTorch, so the caller's are put back."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(task.threads or 1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(task.seed)
            yield
    finally:
        torch.set_num_threads(threads)


def run_epoch(
    examples: Ints,
    batch_size: int,
    loss_of: Callable[[Ints], Any],
    optimizers: Sequence[Any],
    monitor: Monitor,
) -> float:
    """One step for each batch of `examples`, in their order. Returns the mean loss."""
    losses = []
    for start in range(0, len(examples), batch_size):
        monitor.tick(start / len(examples))
        loss = loss_of(examples[start : start + batch_size])
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise DivergedError
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return float(np.mean(losses))


# Neural matrix factorization (He et al. 2017), with Cornac's network.
@dataclass(frozen=True)
class NeuMF(Backbone):
    """Neural matrix factorization, from Cornac. Needs the backbones extra.

    A score is the probability of an interaction. It is no dot product, so the run keeps no factors.
    """

    factors: Dimension = 16
    epochs: Epochs = 40
    patience: Patience = 5
    learning_rate: LearningRate = 0.003
    batch_size: Annotated[
        int | None,
        Option(
            f"Training pairs per optimizer step. By default 1/{_MIN_STEPS} of them, "
            f"from {_MIN_BATCH} to {_MAX_BATCH:,}.",
            low=1,
            high=MAX_BATCH_SIZE,
        ),
    ] = None
    negatives: Annotated[int, Option("Sampled negatives per training pair.", low=1, high=MAX_DRAWS)] = 4

    def fit(self, task: Task) -> Fit:
        library = require("cornac.models.ncf.backend_pt", f"{option('backbone')} neumf", "backbones")
        import torch

        rng = np.random.default_rng(task.seed)
        batch_size = self.batch_size or min(max(len(task.pairs) // _MIN_STEPS, _MIN_BATCH), _MAX_BATCH)
        monitor = Monitor(task, self.epochs, self.patience)

        def loss_of(rows: Ints) -> Any:
            users, items, labels = map(torch.from_numpy, self._examples(task, rows, rng))
            predicted = network(users, items)
            if predicted.isnan().any():
                raise DivergedError
            return torch.nn.functional.binary_cross_entropy(predicted, labels)

        with torch_settings(task):
            layers = (4 * self.factors, 2 * self.factors, self.factors)
            network = library.NeuMF(*task.shape, self.factors, layers)
            optimizers = self._optimizers(network)
            for _ in monitor:
                loss = run_epoch(rng.permutation(len(task.pairs)), batch_size, loss_of, optimizers, monitor)
                monitor.record(scorer_of(deepcopy(network), task), loss)
        return monitor.fit(batch_size=batch_size)

    def _examples(self, task: Task, rows: Ints, rng: np.random.Generator) -> tuple[Ints, Ints, Floats]:
        """These rows of the task's pairs with the label 1, and random items that their users lack with 0."""
        users, items = task.pairs.users[rows], task.pairs.items[rows]
        other_users = np.repeat(users, self.negatives)
        other_items = rng.integers(task.shape[1], size=len(other_users), dtype=np.int32)
        unseen = task.matrix[other_users, other_items] == 0
        labels = np.repeat(np.array([1, 0], np.float32), [len(rows), unseen.sum()])
        return np.append(users, other_users[unseen]), np.append(items, other_items[unseen]), labels

    def _optimizers(self, network: Any) -> list[Any]:
        """Adam, which for the embeddings touches only a batch's rows: a step costs the same at any size."""
        import torch

        tables = [module for module in network.modules() if isinstance(module, torch.nn.Embedding)]
        for table in tables:
            table.sparse = True
        layers = [*network.mlp.mlp_model.parameters(), *network.logit.parameters()]
        return [
            torch.optim.SparseAdam([table.weight for table in tables], self.learning_rate),
            torch.optim.Adam(layers, self.learning_rate, fused=True),
        ]


def scorer_of(network: Any, task: Task) -> Scorer:
    """The network's forward pass, with the parts that concern only a user or only an item done once."""
    import torch

    network.requires_grad_(False)
    gmf, mlp = network.gmf, network.mlp
    first, rest = mlp.mlp_model[0], mlp.mlp_model[1:]
    from_user, from_item = first.weight.chunk(2, dim=1)
    from_gmf, from_mlp = network.logit.weight[0].chunk(2)
    item_inputs = (mlp.item_embedding.weight @ from_item.T + first.bias).split(_ITEMS_AT_ONCE)

    def score(users: Ints) -> Floats:
        with torch_settings(task):
            rows = torch.tensor(users)
            logits = (gmf.user_embedding(rows) * from_gmf) @ gmf.item_embedding.weight.T + network.logit.bias
            for row, user_input in zip(logits, mlp.user_embedding(rows) @ from_user.T, strict=True):
                row += torch.cat([rest(block + user_input) @ from_mlp for block in item_inputs])
            return np.asarray(logits.sigmoid().numpy())

    return score


# The variational autoencoder of Liang et al. (2018), with Cornac's network and loss.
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
