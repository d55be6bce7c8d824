"""Scores that mark an item as not to be shown, such as the −1e9 that a model gives to seen items."""

import numpy as np

from provfair.data.arrays import Floats

_LOWEST_FLOAT32 = -3.4e38
_HIGHEST_MASK = -99
# How far a mask lies below the other scores, in multiples of their range.
_FAR, _FAR_IF_ROUND = 1_000, 10


def extremes(scores: Floats) -> Floats:
    """The few scores that `mask_limit` depends on, so that those of a table's chunks can be put together.

    >>> extremes(np.array([0.9, 0.5, 0.1, -1200, -1300, -1400, np.nan])).tolist()
    [-1400.0, -1200.0, 0.1, 0.9]
    """
    is_usual = (scores > _HIGHEST_MASK) & (scores < np.inf)
    usual, low = (scores, scores[:0]) if is_usual.all() else (scores[is_usual], scores[~is_usual])
    low = np.sort(low[(low < 0) & (low > _LOWEST_FLOAT32)])
    # Between scores of one order of magnitude there is no gap wide enough for a mask.
    kept = [usual, *np.split(low, np.flatnonzero(np.diff(np.floor(np.log10(-low)))) + 1)]
    return np.unique([end for own in kept if len(own) for end in (own.min(), own.max())]).astype(np.float64)


def mask_limit(scores: Floats) -> float:
    """Scores up to this are far below all the rest. `scores` are `extremes`.

    >>> mask_limit(np.array([-1e9, -9999, 0.1, 0.9]))
    -4999.5
    """
    low, rest = scores[scores <= _HIGHEST_MASK][::-1], scores[scores > _HIGHEST_MASK]
    if not len(low):
        return _LOWEST_FLOAT32
    best, worst = (rest.max(), rest.min()) if len(rest) else (low[0], 0.0)
    above = np.append(worst, low[:-1])
    # Scores that all lie close to −5,000 are not far from one of −5,100.
    ranges = np.maximum(best - above, np.abs(above))
    drops = (above - low) * ((np.arange(len(low)) > 0) | (len(rest) > 0))
    is_round = np.abs(np.log10(-low) - np.log10(-low).round()) < 0.005  # −9999, or −1e9 plus a score
    found = drops > ranges * np.where(is_round, _FAR_IF_ROUND, _FAR)
    found[0] |= is_round[0] and low[0] <= -999 and worst >= 0 and (len(rest) > 0 or len(low) == 1)
    # Well inside the gap, so that it mostly holds for later chunks too.
    return min(float(low[found.argmax()]) / 2, _HIGHEST_MASK) if found.any() else _LOWEST_FLOAT32
