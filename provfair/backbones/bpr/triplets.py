"""One epoch's triplets for diagnostics, sampled without training. Importing this module imports Numba."""

from dataclasses import dataclass

import numpy as np

from provfair.backbones.bpr.kernel import draw
from provfair.backbones.bpr.shards import Shards
from provfair.backbones.bpr.trainer import aligned_zeros, empty_batch
from provfair.data.arrays import Floats, Ints
from provfair.data.run import Factors, Run

_MAX_MARGINS = 2**20
_TRIPLETS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Triplets:
    """How often each item is the observed and the unobserved one, and the margins of an even sample.

    A margin is the observed item's score less the unobserved one's. `margin_items` are those observed items.
    """

    observed: Ints
    unobserved: Ints
    margin_items: Ints
    margins: Floats


def draw_triplets(run: Run, negatives: int, hardest_of: int, seed: int) -> Triplets:
    """A run without factors scores every item 0."""
    pairs, n_items = run.train + run.added, len(run.catalog.items)
    model = run.factors or Factors(np.zeros((len(run.users), 1)), np.zeros((run.catalog.size, 1)))
    users, items = _padded(model.users), _padded(model.items)
    every = len(pairs) // _MAX_MARGINS + 1
    size = _TRIPLETS_AT_ONCE // negatives

    unobserved = np.zeros(n_items, np.int64)
    margin_items, margins = [], []
    for blocks in Shards(pairs.matrix((len(users), len(items)))).rounds(np.random.default_rng(seed), 1):
        for block in blocks:
            for first in range(0, len(block.users), size):
                batch = empty_batch(min(size, len(block.users) - first), negatives, 0, 0, 0)
                draw(block, first, len(batch.places), users, items, batch, hardest_of)
                found = batch.places[:, 1:] != batch.places[:, :1]
                drawn = batch.places[:, 1:][found]
                unobserved[block.members] += np.bincount(drawn, minlength=len(block.members))
                sample = np.flatnonzero(found[:, 0])[::every]
                margin_items.append(block.members[batch.places[sample, 0]])
                margins.append(batch.scores[sample, 0] - batch.scores[sample, 1])
    observed = pairs.item_counts(n_items) * negatives
    return Triplets(observed, unobserved, np.concatenate(margin_items), np.concatenate(margins))


def _padded(factors: Floats) -> Floats:
    padded = aligned_zeros(*factors.shape)
    padded[:, : factors.shape[1]] = factors
    return padded
