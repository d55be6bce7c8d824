"""Scores that mark an item as not to be shown, such as the −1e9 that a model gives to seen items."""

import numpy as np

from provfair.data.arrays import Bools, Floats

_LOWEST_FLOAT32 = -3.4e38
_HIGHEST_MASK = -99
# How far a mask lies below the other scores, in multiples of their range.
_FAR, _FAR_IF_ROUND = 1_000, 10


def masked(scores: Floats) -> Bools:
    """Whether each score is far below all the rest.

    >>> masked(np.array([0.9, 0.1, -9999, -1e9])).tolist()
    [False, False, True, True]
    """
    if not (is_low := scores <= _HIGHEST_MASK).any():
        return is_low
    scores = scores.astype(np.float64)
    low, bar = np.unique(scores[is_low & (scores > _LOWEST_FLOAT32)])[::-1], _LOWEST_FLOAT32
    if len(low):
        rest = scores[~is_low & np.isfinite(scores)]
        best, worst = (rest.max(), rest.min()) if len(rest) else (low[0], 0.0)
        above = np.append(worst, low[:-1])
        # Scores that all lie close to −5,000 are not far from one of −5,100.
        ranges = np.maximum(best - above, np.abs(above))
        drops = (above - low) * ((np.arange(len(low)) > 0) | (len(rest) > 0))
        is_round = np.abs(np.log10(-low) - np.log10(-low).round()) < 0.005  # −9999, or −1e9 plus a score
        found = drops > ranges * np.where(is_round, _FAR_IF_ROUND, _FAR)
        found[0] |= is_round[0] and low[0] <= -999 and worst >= 0 and (len(rest) > 0 or len(low) == 1)
        bar = low[found.argmax()] if found.any() else bar
    return scores <= bar
