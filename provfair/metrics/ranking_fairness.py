"""Group fairness as the ranking literature measures it: AWRF, REO and the expected exposure loss."""

from typing import Any

import numpy as np

from provfair.data.arrays import Floats, Ints, stable_argsort
from provfair.metrics.block import UserBlock
from provfair.metrics.group_cells import GroupCells
from provfair.metrics.inputs import MetricInputs
from provfair.metrics.metric import UndefinedError
from provfair.metrics.totals import Totals

# Up to this many cells for each slot, a table of lists × groups is faster than sorting the slots.
_DENSE_CELLS_PER_SLOT = 3
_SLOTS_IN_CACHE = 2**15


def awrf(block: UserBlock) -> Floats:
    """How near each single list is to the target.

    1 − the Jensen-Shannon divergence of its groups' shares from the target (TREC 2022 Fair Ranking).
    """
    assert block.inputs.target is not None
    groups, target, offsets = block.inputs.groups, block.inputs.target.shares, block.lists.offsets
    step = _SLOTS_IN_CACHE * block.n_users // max(len(block.items), 1) + 1
    divergences = np.empty(block.n_users)
    for start in range(0, block.n_users, step):
        lengths = block.lengths[start : start + step]
        slots = slice(offsets[start], offsets[start + len(lengths)])
        cells = GroupCells(groups, block.items[slots])
        divergences[start : start + step] = _divergences(cells, lengths, block.exposure[slots], target)
    return 1 - np.maximum(divergences, 0)


def _divergences(cells: GroupCells, lengths: Ints, exposure: Floats, target: Floats) -> Floats:
    """Each list's divergence from the target, or NaN if it has no labelled item."""
    n_lists, n_groups = len(lengths), len(target)
    users = np.repeat(np.arange(n_lists), lengths)
    if n_lists * n_groups <= _DENSE_CELLS_PER_SLOT * len(exposure):
        received = cells.sums(cells.of(users, n_lists), exposure, n_lists)[:-1]
        totals = received.sum(axis=0)
        received /= np.where(totals > 0, totals, 1)
        terms = _terms(received, target[:, None], _x_log_x(target)[:, None]).sum(axis=0)
    else:
        slots, groups, parts = cells.labelled()
        bits = n_groups.bit_length()
        keys, received = _sums_by_key(users[slots] << bits | groups, exposure[slots] * parts)
        users, groups = keys >> bits, keys & (2**bits - 1)
        totals = np.bincount(users, received, n_lists)
        received /= np.where(totals > 0, totals, 1)[users]
        terms = np.bincount(users, _terms(received, target[groups], _x_log_x(target)[groups]), n_lists)
    return np.where(totals > 0, np.log(2) + terms / 2, np.nan)


def _terms(shares: Floats, targets: Floats, of_targets: Floats) -> Floats:
    """The divergence is ln 2 + half their sum. A group that a list lacks adds 0, so it can be left out."""
    terms = _x_log_x(shares)
    terms += of_targets
    terms -= _x_log_x(shares + targets)
    return terms


def _x_log_x(values: Floats) -> Floats:
    result: Floats = values + 1e-300  # so that 0 gives 0
    np.log(result, out=result)
    result *= values
    return result


def _sums_by_key(keys: Ints, values: Floats) -> tuple[Ints, Floats]:
    order = stable_argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[starts], np.add.reduceat(values[order], starts)


def reo_sums(block: UserBlock) -> dict[str, Any]:
    """How many users have each item among their test items, and not among their training items."""
    items = block.test.items
    if block.inputs.train:
        items = np.delete(items, block.train.find(block.test_users, items))
    return {"relevant": np.bincount(items, minlength=block.inputs.n_items)}


def reo(totals: Totals) -> float:
    """How much the groups' recall differs.

    Ranking-based equal opportunity (Zhu et al. 2020): the standard deviation of their recall over its mean.
    """
    groups = totals.inputs.groups
    hits, relevant = groups.totals(totals.items["hits"]), groups.totals(totals.sums["relevant"])
    recalls = hits[relevant > 0] / relevant[relevant > 0]
    if len(recalls) < 2:
        raise UndefinedError("fewer than two groups have test items")
    if not recalls.any():
        raise UndefinedError("no labelled test item is listed")
    return float(recalls.std() / recalls.mean())


def eel_sums(block: UserBlock) -> dict[str, Any]:
    """Over the test users with a list: each item's exposure, less what an ideal ranker would give it."""
    inputs, counted = block.inputs, block.is_tested & (block.lengths > 0)
    weights = counted * block.list_weights
    listable = inputs.groups.listable[block.test.items]
    users, items = block.test_users[listable], block.test.items[listable]
    n_relevant, n_listable = (
        np.bincount(users, minlength=block.n_users),
        np.count_nonzero(inputs.groups.listable),
    )

    # The ideal ranker shuffles the test items over the best positions, and the other items over the rest.
    cumulative = _ideal_attention(inputs, int(n_listable))
    at_top = cumulative.take(n_relevant, mode="clip")
    relevant = weights * at_top / np.maximum(n_relevant, 1)
    other = weights * (cumulative[-1] - at_top) / np.maximum(n_listable - n_relevant, 1)
    ideal = (
        np.bincount(items, (relevant - other)[users], inputs.n_items) + other.sum() * inputs.groups.listable
    )
    shown = np.bincount(block.items, block.exposure * np.repeat(counted, block.lengths), inputs.n_items)
    return {"excess_exposure": shown - ideal, "tested_lists": weights.sum()}


def _ideal_attention(inputs: MetricInputs, n_items: int) -> Floats:
    """The attention of the best 0, 1, 2, … positions.

    Diaz et al.'s ideal ranker lists every item. Unless attention dies out geometrically, it would then hand
    out many times what a list of k can, and the loss would only measure the catalog's size. So it stops at k.
    """
    attention, depth = inputs.attention, inputs.k
    if attention.kind == "geometric" and attention.numbers[0] < 1:
        depth = int(np.log(np.finfo(np.float64).eps) / np.log(attention.numbers[0])) + 1
        depth = min(depth, n_items)
    best_first = np.sort(attention.weights(depth))[::-1][:n_items]
    return np.append(0, np.cumsum(best_first))


def eel(totals: Totals) -> float:
    """How far groups' exposure is from an ideal ranker's.

    The expected exposure loss (Diaz et al. 2020), between the means over users.
    """
    if not totals.sums["tested_lists"]:
        raise UndefinedError("no user with test items has a list")
    excess = totals.inputs.groups.totals(totals.sums["excess_exposure"]) / totals.sums["tested_lists"]
    return float(np.square(excess).sum())
