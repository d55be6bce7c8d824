"""BPR's weights, and one epoch of training on them. Importing this module imports Numba."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import scipy

from provfair.backbones.base import Task
from provfair.backbones.bpr.kernel import (
    NO_SLOT,
    Batch,
    Hyperparameters,
    PairBlock,
    Regularizer,
    Weights,
    train_pairs,
)
from provfair.backbones.bpr.shards import Shards
from provfair.backbones.simd import LANES
from provfair.data.arrays import Floats
from provfair.data.groups import Groups
from provfair.data.run import Factors
from provfair.runtime.threads import in_threads

if TYPE_CHECKING:
    from provfair.backbones.bpr import BPR

_START_DEVIATION = 0.01
_TRIPLETS_BETWEEN_TICKS = 2**19
_ROWS_AT_ONCE = 2**10


class Trainer:
    """`average` is the model: a moving average of the weights, which smooths out SGD noise."""

    def __init__(
        self, task: Task, options: "BPR", *, factors: int, learning_rate: float, lambda_: float
    ) -> None:
        self._task = task
        self._options = options
        self._random = np.random.default_rng(task.seed)
        self._shards = Shards(task.pairs.matrix(task.shape))
        rates = np.array([learning_rate, options.momentum, options.weight_decay, lambda_], np.float32)
        self._settings = Hyperparameters(factors, options.hardest_of, *rates)
        self._users, self._items = (self._starting_weights(rows) for rows in task.shape)
        self.average = Factors(*(np.zeros((rows, factors), np.float32) for rows in task.shape))
        self._epochs = 0

    def epoch(self, regularizer: Regularizer, tick: Callable[[float], None]) -> float:
        """Train on every pair once, and return the mean of −log σ(margin)."""
        loss, count = 0.0, self._shards.count
        for turn, blocks in enumerate(self._shards.rounds(self._random, self._task.threads)):
            train = partial(self._train_block, regularizer=regularizer, tick=partial(tick, turn / count))
            loss += sum(in_threads(train, blocks, self._task.threads))
        self._epochs += 1
        self._update_average()
        return loss / (self._shards.n_pairs * self._options.negatives)

    def _train_block(self, block: PairBlock, regularizer: Regularizer, tick: Callable[[], None]) -> float:
        negatives, n_pairs = self._options.negatives, len(block.users)
        size = max(min(self._options.batch_size // negatives, n_pairs), 1)
        batch = empty_batch(
            size, negatives, len(block.members), self._items.factors.shape[1], len(regularizer.aim)
        )
        step = size * max(_TRIPLETS_BETWEEN_TICKS // (size * negatives), 1)
        loss = 0.0
        for start in range(0, n_pairs, step):
            tick()
            stop = min(start + step, n_pairs)
            loss += train_pairs(
                block, start, stop, self._users, self._items, batch, self._settings, regularizer
            )
        return loss

    def _starting_weights(self, rows: int) -> Weights:
        """Rows are padded to whole vectors with zeros, which no gradient ever moves."""
        n_factors = self._settings.n_factors
        factors = aligned_zeros(rows, n_factors)
        for start in range(0, rows, _ROWS_AT_ONCE):
            part = factors[start : start + _ROWS_AT_ONCE, :n_factors]
            if self._options.init == "uniform":
                part[:] = self._random.random(part.shape, np.float32)
            else:
                part[:] = _START_DEVIATION * self._random.standard_normal(part.shape, np.float32)
        return Weights(factors, aligned_zeros(rows, factors.shape[1] + LANES))

    def _update_average(self) -> None:
        # Warm-up: the first epochs improve fast, so they are forgotten sooner.
        newest = np.float32(max(1 - self._options.averaging, min(3 / (self._epochs + 1), 1)))
        for average, weights in (self.average.users, self._users), (self.average.items, self._items):
            for start in range(0, len(average), _ROWS_AT_ONCE):
                part = average[start : start + _ROWS_AT_ONCE]
                part *= 1 - newest
                part += newest * weights.factors[start : start + _ROWS_AT_ONCE, : part.shape[1]]


def regularizer_of(attributes: Sequence[Groups], aims: Sequence[Floats]) -> Regularizer:
    """The kernel's view of Eq. 10. One with no attributes is for λ = 0 only."""
    if not attributes:
        no_groups = np.zeros(0, np.int32)
        return Regularizer(np.zeros(1, np.int64), no_groups, np.zeros(0), np.zeros(0), no_groups)
    parts = scipy.sparse.hstack([groups.parts for groups in attributes], "csr")
    attribute_of = np.repeat(np.arange(len(aims), dtype=np.int32), [len(aim) for aim in aims])
    offsets, groups = parts.indptr.astype(np.int64), parts.indices.astype(np.int32)
    return Regularizer(offsets, groups, parts.data, np.concatenate(aims), attribute_of)


def empty_batch(n_pairs: int, negatives: int, n_places: int, width: int, n_groups: int) -> Batch:
    shape = n_pairs, negatives + 1
    n_slots = min(n_pairs * (negatives + 1), n_places)
    return Batch(
        places=np.empty(shape, np.int32),
        scores=np.empty(shape, np.float32),
        score_gradients=np.empty(shape, np.float32),
        slot_of_place=np.full(n_places, NO_SLOT, np.int32),
        place_of_slot=np.empty(n_slots, np.int32),
        uses=np.zeros(n_slots, np.float32),
        gradients=aligned_zeros(n_slots, width),
        user_gradient=aligned_zeros(1, width),
        by_group=np.empty(n_groups),
        attribute_totals=np.empty(n_groups),
        attribute_slopes=np.empty(n_groups),
    )


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Rows of whole vectors that start on cache lines, so that no two threads ever write to the same line."""
    width = -(-columns // LANES) * LANES
    cells = np.zeros(rows * width + LANES, np.float32)
    start = -(cells.ctypes.data // cells.itemsize) % LANES
    return cells[start : start + rows * width].reshape(rows, width)
