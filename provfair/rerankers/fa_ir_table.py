"""FA*IR's table M: the fewest protected items that each prefix of a fair ranking may hold.

M_a(t) is the smallest x with F(x; t, p) ≥ a, where F is the binomial distribution function. Testing every
prefix at level α rejects far more than α of fair rankings, so the level is lowered (Zehlike et al. 2020).
"""

from bisect import bisect_right
from functools import cache
from typing import Literal

import numpy as np

from provfair.core.progress import Progress, Update, silent
from provfair.data.arrays import Floats, Ints

Adjustment = Literal["closest", "conservative", "none"]

# Probabilities that are equal as fractions, as many are at p = 0.5, differ by less than this ratio in floats.
_SAME = 1 + 1e-10


def minimum_table(
    length: int, p: float, alpha: float, adjustment: Adjustment = "closest", progress: Progress = silent
) -> Ints:
    """M(1) to M(length).

    Of the tables at levels up to α, `closest` is the one whose failure probability is nearest to α,
    `conservative` the largest that stays within it, and `none` the one at α itself.

    >>> minimum_table(12, 0.5, 0.1, "none").tolist()
    [0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 3, 4]
    """
    smallest, steps, ends = _tables(length, p, alpha)

    def table(number: int) -> Ints:
        return smallest + np.bincount(steps[: ends[number]], minlength=length)

    @cache
    def failure(number: int) -> float:
        progress(Update("Adjusting the significance", 0))
        return failure_probability(table(number), p)

    largest = len(ends) - 1
    if adjustment == "none":
        return table(largest)
    within = bisect_right(range(len(ends)), alpha * _SAME, lo=1, key=failure) - 1
    if adjustment == "closest" and within < largest:
        next_is_closer = (failure(within) + failure(within + 1)) * _SAME < 2 * alpha
        return table(within + next_is_closer)
    return table(within)


def failure_probability(table: Ints, p: float) -> float:
    """The chance that a ranking whose items are each protected with probability p fails some prefix."""
    # Counts that have reached the table's last value can no longer fail, and are dropped.
    chances = np.zeros(table[-1] + 1)
    chances[0] = 1
    failed = 0.0
    for least in table:
        _draw(chances, p)
        failed += float(chances[:least].sum())
        chances[:least] = 0
    return failed


def _tables(length: int, p: float, alpha: float) -> tuple[Ints, Ints, Ints]:
    """Every table from level α/length, which cannot fail more often than α, up to level α.

    As the level rises, the minimum of one prefix after another goes up by 1. Returns the smallest table,
    those prefixes in order, and for each table how many of them have gone up.
    """
    chances = np.zeros(length + 1)
    chances[0] = 1
    smallest = np.empty(length, np.int64)
    levels = []
    for prefix in range(length):
        _draw(chances[: prefix + 2], p)
        at_most = np.cumsum(chances[: prefix + 2])
        smallest[prefix], largest = np.searchsorted(at_most, [alpha / length / _SAME, alpha / _SAME])
        levels.append(at_most[smallest[prefix] : largest].copy())
    prefixes = np.repeat(np.arange(length), [len(row) for row in levels])
    level = np.concatenate(levels)
    order = np.argsort(level)
    edges = np.concatenate([[0], level[order], [np.inf]])
    return smallest, prefixes[order], np.flatnonzero(edges[1:] >= edges[:-1] * _SAME)


def _draw(chances: Floats, p: float) -> None:
    """Update the chance of each count of protected items for one more item."""
    risen = p * chances[:-1]
    chances *= 1 - p
    chances[1:] += risen
