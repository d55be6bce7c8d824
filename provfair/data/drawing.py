"""Random draws for synthetic data: how many interactions each user has, and with which items."""

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.runtime.jit import kernel

OWN_TASTE_PROBABILITY = 0.75
"""The chance that a draw is among the items of the user's taste, rather than among all."""


def allocate(total: int, capacity: Ints, rng: np.random.Generator) -> Ints:
    """Spread `total` units at random over bins of these capacities, which must suffice."""
    allocated = np.zeros(len(capacity), np.int64)
    while left := total - int(allocated.sum()):
        bins = np.flatnonzero(allocated < capacity)
        allocated[bins] += rng.multinomial(left, np.full(len(bins), 1 / len(bins)))
        np.minimum(allocated, capacity, out=allocated)
    return allocated


def random_mask(marked: Ints, lengths: Ints, rng: np.random.Generator) -> Bools:
    """Concatenated rows of these lengths, each with `marked` true values at random positions."""
    runs = np.column_stack([marked, lengths - marked]).ravel()
    marks = np.repeat(np.tile([True, False], len(lengths)), runs)
    _shuffle_rows(marks, offsets_of(lengths), rng)
    return marks


class ItemSampler:
    """Weighted sampling without replacement. Item i has the taste i modulo `tastes`.

    The weights are the leaves of a binary tree of sums, in which node n has the children 2n and 2n + 1 and
    each taste is one subtree. A draw costs log(items), however skewed the weights or few the items left.
    """

    def __init__(self, weights: Floats, tastes: int) -> None:
        self._first_taste = _power_of_two(tastes)
        leaves_per_taste = _power_of_two(-(-len(weights) // tastes))
        n_leaves = self._first_taste * leaves_per_taste
        items = np.arange(len(weights), dtype=np.int32)
        leaves = items % tastes * leaves_per_taste + items // tastes
        self._item_of_leaf = np.zeros(n_leaves, np.int32)
        self._item_of_leaf[leaves] = items
        self._weights = np.zeros(n_leaves)
        self._weights[leaves] = weights
        levels = [self._weights]
        while len(levels[-1]) > 1:
            levels.append(levels[-1][::2] + levels[-1][1::2])
        self._sums = np.concatenate([[0.0], *reversed(levels)])

    def draw(self, counts: Ints, tastes: Ints, rng: np.random.Generator) -> Ints:
        """`counts[u]` distinct items for each user of taste `tastes[u]`, concatenated, in random order."""
        offsets = offsets_of(counts)
        leaves = _draw_leaves(self._sums, self._weights, offsets, self._first_taste + tastes, rng)
        # Popular items tend to be drawn first, which would put them in the training split.
        _shuffle_rows(leaves, offsets, rng)
        return self._item_of_leaf[leaves]


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


@kernel
def _draw_leaves(
    sums: Floats, weights: Floats, offsets: Ints, taste_nodes: Ints, rng: np.random.Generator
) -> Ints:
    n_leaves = len(weights)
    leaves = np.empty(offsets[-1], np.int32)
    for user in range(len(taste_nodes)):
        for slot in range(offsets[user], offsets[user + 1]):
            node = taste_nodes[user]
            if sums[node] == 0 or rng.random() >= OWN_TASTE_PROBABILITY:
                node = 1
            point = rng.random() * sums[node]
            while node < n_leaves:
                node *= 2
                if point >= sums[node] and sums[node + 1] > 0:
                    point -= sums[node]
                    node += 1
            leaves[slot] = node - n_leaves
            _set_weight(sums, node, 0.0)
        for leaf in leaves[offsets[user] : offsets[user + 1]]:
            _set_weight(sums, n_leaves + leaf, weights[leaf])
    return leaves


@kernel
def _set_weight(sums: Floats, node: int, weight: float) -> None:
    # Summing afresh, rather than subtracting, leaves an emptied subtree at exactly 0.
    sums[node] = weight
    while node > 1:
        weight += sums[node ^ 1]
        node //= 2
        sums[node] = weight


@kernel
def _shuffle_rows(values: Ints | Bools, offsets: Ints, rng: np.random.Generator) -> None:
    for row in range(len(offsets) - 1):
        start = offsets[row]
        for slot in range(start + 1, offsets[row + 1]):
            other = start + int(rng.random() * (slot - start + 1))
            values[slot], values[other] = values[other], values[slot]
