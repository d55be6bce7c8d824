"""The Gini index, which the metric, the solver and a serving policy all use."""

import numpy as np

from provfair.data.arrays import Floats


def gini_weights(n: int) -> Floats:
    """The index is the mean of these, weighted by the amounts in rising order."""
    return (2 * np.arange(1, n + 1) - n - 1) / n


def gini_index(amounts: Floats) -> float:
    """0 when all are equal, and (n−1)/n when one of n has everything. 1 when there is nothing to share.

    >>> gini_index(np.array([0, 3, 0, 0]))
    0.75
    """
    return (
        float((gini_weights(len(amounts)) * np.sort(amounts)).sum() / amounts.sum()) if amounts.any() else 1.0
    )
