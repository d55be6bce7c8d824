"""How much each user's list differs from theirs in the baseline."""

import numpy as np

from provfair.data.arrays import Floats
from provfair.metrics.block import UserBlock

_PERSISTENCE = 0.85


def rbo(block: UserBlock) -> Floats:
    """How alike lists are to the baseline's, top first.

    Rank-biased overlap (Webber et al. 2010), down to the end of the longer list and scaled to reach 1.
    """
    if block.inputs.is_baseline:
        return np.ones(block.n_users)
    depth = np.maximum(np.maximum(block.lengths, block.baseline.lengths), 1)
    depths = np.arange(1, depth.max(initial=1) + 1)
    weights = _PERSISTENCE ** (depths - 1)
    # An item that both lists have by depth d adds weight ÷ depth at d, and at every later depth.
    up_to, (users, from_depth) = np.append(0, np.cumsum(weights / depths)), block.overlap
    sums = np.bincount(users, up_to[depth][users] - up_to[from_depth - 1], block.n_users)
    return np.where(block.baseline.lengths > 0, np.minimum(sums / np.cumsum(weights)[depth - 1], 1), np.nan)


def lists_mostly_changed(block: UserBlock) -> Floats:
    """Lists that kept under half of the baseline's items."""
    if block.inputs.is_baseline:
        return np.zeros(block.n_users)
    kept, before = np.bincount(block.overlap.users, minlength=block.n_users), block.baseline.lengths
    return np.where(before > 0, 2 * kept < before, np.nan)
