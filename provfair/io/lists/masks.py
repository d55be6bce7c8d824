"""Scores that mark an item as not to be shown, such as the −1e9 that a model gives to seen items."""

import numpy as np
import polars as pl

_LOWEST_FLOAT32 = -3.4e38
_HIGHEST_MASK = -99
# How far a mask lies below the other scores, in multiples of their range.
_FAR, _FAR_IF_ROUND = 1_000, 10


def masked(scores: pl.Series) -> pl.Series:
    """Whether each score is far below all the rest.

    >>> masked(pl.Series([0.9, 0.1, -9999, -1e9])).to_list()
    [False, False, True, True]
    """
    low = scores.filter(scores <= _HIGHEST_MASK).unique().sort(descending=True).to_numpy()
    low = low[low > _LOWEST_FLOAT32]
    bar = _LOWEST_FLOAT32
    if len(low):
        rest = scores.filter((scores > _HIGHEST_MASK) & scores.is_finite()).to_numpy()
        best, worst = (rest.max(), rest.min()) if len(rest) else (low[0], 0.0)
        above = np.append(worst, low[:-1])
        # Scores that all lie close to −5,000 are not far from one of −5,100.
        jumps = (above - low) / np.maximum(best - above, np.maximum(np.abs(above), 1e-300))
        jumps[0] *= bool(len(rest))
        is_round = np.abs(np.log10(-low) - np.log10(-low).round()) < 0.005  # −9999, or −1e9 plus a score
        found = (jumps >= _FAR) | (is_round & (jumps >= _FAR_IF_ROUND))
        found[0] |= is_round[0] and low[0] <= -999 and worst >= 0 and (len(rest) > 0 or len(low) == 1)
        bar = low[found.argmax()] if found.any() else bar
    return (scores <= bar).fill_null(False)
