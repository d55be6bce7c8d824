"""The metrics of groups: their gaps from their targets, and the ranking literature's AWRF, REO and EEL."""

from dataclasses import replace
from typing import Any

import numpy as np

from provfair.data.arrays import Floats, Ints, stable_argsort
from provfair.metrics.block import GroupCells, UserBlock
from provfair.metrics.estimate import Estimate, Extreme
from provfair.metrics.inputs import MetricInputs
from provfair.metrics.metric import UndefinedError
from provfair.metrics.totals import MAX_NEGATIVE_SCORES, Totals

# Up to this many cells for each slot, a table of lists × groups is faster than sorting the slots.
_DENSE_CELLS_PER_SLOT = 3
_SLOTS_IN_CACHE = 2**15


def delta_e(totals: Totals) -> Extreme:
    """The widest gap between exposure and target."""
    return _widest_gap(totals, "exposure")


def delta_v(totals: Totals) -> Extreme:
    """The same gap, with every position worth the same."""
    return _widest_gap(totals, "visibility")


def delta_r(totals: Totals) -> Extreme:
    """The same gap, with every slot worth its score."""
    if "exposure" in totals.shares and "relevance" not in totals.shares:
        if (negative := totals.negative_scores) > MAX_NEGATIVE_SCORES:
            raise UndefinedError(f"{negative:.0%} of the listed scores are negative, and have no share")
        raise UndefinedError("no labelled item has a score above 0")
    return _widest_gap(totals, "relevance")


def shortfall(totals: Totals) -> Extreme:
    """The widest exposure gap of a group below target."""
    shortfalls = [share.affine(-1, target) for share, target in _shares_and_targets(totals, "exposure")]
    return Extreme.of([shortfalls[0].affine(0), *shortfalls])  # 0 when no group is below its target


def exposure_ratio(totals: Totals) -> Extreme:
    """The lowest exposure ÷ target."""
    ratios = [share.affine(1 / target) for share, target in _shares_and_targets(totals, "exposure") if target]
    if not ratios:
        raise UndefinedError("the group's target is 0")
    # With all the groups measured, one is at or below its target. A single group may be far above it.
    return replace(Extreme.of(ratios, sign=-1), most=1 / sum(totals.inputs.targets.values()))


def unlabelled_exposure(totals: Totals) -> Extreme:
    """Exposure that goes to no group."""
    kind = "uncredited" if "uncredited" in totals.received else "exposure"
    if not totals.received[kind].any():
        raise UndefinedError("no list has an item")
    return Extreme([totals.unlabelled_share(kind)])


def _shares_and_targets(totals: Totals, kind: str) -> list[tuple[Estimate, float]]:
    if kind not in totals.shares:
        raise UndefinedError("no listed item is labelled")
    return [(totals.shares[kind][group], target) for group, target in totals.inputs.targets.items()]


def _widest_gap(totals: Totals, kind: str) -> Extreme:
    pairs = _shares_and_targets(totals, kind)
    return Extreme.of([share.affine(sign, -sign * target) for share, target in pairs for sign in (1, -1)])


def delta_e_best(totals: Totals) -> float:
    """The lowest ΔE if all unlabelled items were in one group."""
    return min(_gaps(totals))


def delta_e_worst(totals: Totals) -> float:
    """The highest ΔE if all unlabelled items were in one group."""
    return max(_gaps(totals))


def if_labelled(totals: Totals) -> dict[str, list[float]]:
    """The disparities of exposure by name, each with a value for every group that could take those items."""
    inputs = totals.inputs
    if "exposure" not in totals.shares:
        return {}
    received = totals.received.get("all_credited", totals.received["exposure"]).sum(axis=1)
    exposure = (received[:-1] + received[-1] * np.eye(len(inputs.groups))) / received.sum()
    exposure, targets = exposure[:, inputs.measured], _moved_targets(inputs)[:, inputs.measured]
    ratios = np.divide(exposure, targets, out=np.full_like(exposure, np.inf), where=targets > 0)
    values = {
        "delta_e": np.abs(exposure - targets).max(axis=1),
        "shortfall_e": (targets - exposure).max(axis=1, initial=0),
        "exposure_ratio": ratios.min(axis=1),
    }
    return {name: cases.tolist() for name, cases in values.items() if np.isfinite(cases).all()}


def _gaps(totals: Totals) -> list[float]:
    if not (values := if_labelled(totals)):
        raise UndefinedError("no listed item is labelled")
    return values["delta_e"]


def _moved_targets(inputs: MetricInputs) -> Floats:
    """Groups × groups: in each row, the targets if that row's group took the unlabelled items."""
    groups, target = inputs.groups, inputs.target
    assert target is not None
    weights = inputs.groups.listable * (inputs.training_counts if target.name == "interactions" else 1)
    moved = groups.totals(weights) + weights[~groups.labelled].sum() * np.eye(len(groups))
    follows = np.full(len(groups), target.name != "equal")
    follows[list(target.named)] = False
    targets = np.tile(target.shares, (len(groups), 1))
    moved = moved[:, follows]
    sums = moved.sum(axis=1, keepdims=True)
    targets[:, follows] = target.shares[follows].sum() * moved / np.where(sums > 0, sums, 1)
    return targets


def awrf(block: UserBlock) -> Floats:
    """How near each single list is to the target.

    1 − the Jensen-Shannon divergence of its groups' shares from the target (TREC 2022 Fair Ranking).
    """
    assert block.inputs.target is not None
    target = block.inputs.target.shares
    is_dense = block.n_users * len(target) <= _DENSE_CELLS_PER_SLOT * len(block.items)
    terms, totals = _terms_by_group(block, target) if is_dense else _terms_by_slot(block, target)
    return np.where(totals > 0, 1 - np.maximum(np.log(2) + terms / 2, 0), np.nan)


def _terms_by_group(block: UserBlock, target: Floats) -> tuple[Floats, Floats]:
    """Each list's sum of `_terms`, and its labelled exposure."""
    cells, n_lists = block.group_cells, block.n_users
    received = cells.sums(cells.of(block.slot_users, n_lists), block.exposure, n_lists)[:-1]
    totals, terms = received.sum(axis=0), np.zeros(n_lists)
    divisors = np.where(totals > 0, totals, 1)
    for amounts, share, of_share in zip(received, target, _x_log_x(target), strict=True):
        terms += _terms(amounts / divisors, share, of_share)
    return terms, totals


def _terms_by_slot(block: UserBlock, target: Floats) -> tuple[Floats, Floats]:
    """The same, from only the groups that each list has."""
    terms, totals = np.empty((2, block.n_users))
    step = _SLOTS_IN_CACHE * block.n_users // max(len(block.items), 1) + 1
    bits, of_target = len(target).bit_length(), _x_log_x(target)
    for start in range(0, block.n_users, step):
        stop = min(start + step, block.n_users)
        span = slice(*block.lists.offsets[[start, stop]])
        slots, groups, parts = GroupCells(block.inputs.groups, block.items[span]).labelled()
        users = block.slot_users[span][slots] - np.intp(start)
        keys, received = _sums_by_key(users << bits | groups, block.exposure[span][slots] * parts)
        users, groups = keys >> bits, keys & (2**bits - 1)
        totals[start:stop] = sums = np.bincount(users, received, stop - start)
        received /= np.where(sums > 0, sums, 1)[users]
        terms[start:stop] = np.bincount(users, _terms(received, target[groups], of_target[groups]), len(sums))
    return terms, totals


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
    users, items, n_relevant = block.test_users, block.test.items, block.test.counts
    if not (listable := inputs.groups.listable[items]).all():
        users, items = users[listable], items[listable]
        n_relevant = np.bincount(users, minlength=block.n_users)
    n_listable = np.count_nonzero(inputs.groups.listable)

    # The ideal ranker shuffles the test items over the best positions, and the other items over the rest.
    cumulative = _ideal_attention(inputs, int(n_listable))
    at_top = cumulative.take(n_relevant, mode="clip")
    relevant = weights * at_top / np.maximum(n_relevant, 1)
    other = weights * (cumulative[-1] - at_top) / np.maximum(n_listable - n_relevant, 1)
    ideal = (
        np.bincount(items, (relevant - other)[users], inputs.n_items) + other.sum() * inputs.groups.listable
    )
    shown = block.item_exposure
    if block.lengths[~counted].any():
        exposure = block.exposure * np.repeat(counted, block.lengths)
        shown = np.bincount(block.items, exposure, inputs.n_items).astype(np.float64, copy=False)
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
