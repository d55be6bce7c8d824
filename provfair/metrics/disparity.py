"""The metrics of groups: their gaps from their targets, and the ranking literature's AWRF, REO and EEL."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from provfair.data.arrays import Floats, Ints, stable_argsort
from provfair.data.attention import LOG
from provfair.data.slices import RARE_BELOW
from provfair.data.target import FAR_BELOW
from provfair.metrics.block import GroupCells, UserBlock
from provfair.metrics.estimate import Estimate, Extreme, Interval
from provfair.metrics.inputs import MetricInputs
from provfair.metrics.metric import UndefinedError
from provfair.metrics.totals import MAX_NEGATIVE_SCORES, Totals

# Up to this many cells for each slot, a table of lists × groups is faster than sorting the slots.
_DENSE_CELLS_PER_SLOT = 3
_SLOTS_IN_CACHE = 2**15
_ROUNDING = 1e-9
_LEAST_SHARE = 1e-7  # stands in for a target of 0, which would make one listed item infinitely far from it

_PLAUSIBLE_ODDS = np.linspace(1, 2, 11)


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
    shortfalls = [share.affine(-1, target) for share, target, _ in _shares_and_targets(totals, "exposure")]
    return Extreme.of([shortfalls[0].affine(0), *shortfalls])  # 0 when no group is below its target


def exposure_ratio(totals: Totals) -> Extreme:
    """The lowest exposure ÷ target."""
    ratios = [share.affine(1 / low) for share, low, _ in _shares_and_targets(totals, "exposure") if low]
    if not ratios:
        raise UndefinedError("the group's target is 0")
    # With all the groups measured, one is at or below its target. A single group may be far above it.
    return replace(Extreme.of(ratios, sign=-1), most=1 / totals.targets[0][totals.inputs.measured].sum())


def slices_on_target(totals: Totals) -> float:
    """The share of lists whose slice gives each group 80–125% of its target, allowing for noise."""
    return totals.of_slices["slices_on_target"]


def slice_delta_e(totals: Totals) -> float:
    """The widest ΔE in a slice that has 30 lists or more."""
    if "slice_delta_e" not in totals.of_slices:
        raise UndefinedError(f"no slice has {RARE_BELOW} lists, or one that has shows no labelled item")
    return totals.of_slices["slice_delta_e"]


def is_on_target(totals: Totals, intervals: Sequence[Interval | None]) -> bool | None:
    """Whether each group's interval meets its range, or comes near its one share. None if one is missing."""
    verdicts = []
    for group in totals.inputs.measured:
        if (interval := intervals[group]) is None:
            return None
        low, high = (ends.item(group) for ends in totals.targets)
        low, high = (low * FAR_BELOW, high / FAR_BELOW) if low == high else (low, high)
        verdicts.append(interval[0] <= high + _ROUNDING and interval[1] >= low - _ROUNDING)
    return all(verdicts) if verdicts else None


def unlabelled_exposure(totals: Totals) -> Extreme:
    """Exposure that goes to no group."""
    kind = "uncredited" if "uncredited" in totals.received else "exposure"
    if not totals.received[kind].any():
        raise UndefinedError("no list has an item")
    return Extreme([totals.unlabelled_share(kind)])


def _shares_and_targets(totals: Totals, kind: str) -> list[tuple[Estimate, float, float]]:
    """Each measured group's share, with the lowest and the highest that are on target."""
    if kind not in totals.shares:
        raise UndefinedError("no listed item is labelled")
    low, high = (ends.tolist() for ends in totals.targets)
    return [(totals.shares[kind][group], low[group], high[group]) for group in totals.inputs.measured]


def _widest_gap(totals: Totals, kind: str) -> Extreme:
    measured = _shares_and_targets(totals, kind)
    gaps = [gap for share, low, high in measured for gap in (share.affine(1, -high), share.affine(-1, low))]
    # Within a range, both gaps are negative.
    return Extreme.of([*gaps, gaps[0].affine(0)] if any(low < high for _, low, high in measured) else gaps)


def delta_e_best(totals: Totals) -> float:
    """The lowest ΔE if all unlabelled items were in one group."""
    return min(_gaps(totals))


def delta_e_worst(totals: Totals) -> float:
    """The highest ΔE if all unlabelled items were in one group."""
    return max(_gaps(totals))


def if_labelled(totals: Totals) -> dict[str, list[float]]:
    """The disparities of exposure by name, under plausible labels for the unlabelled items.

    Each group in turn is more common among those than among the labelled, up to twice the odds. The values
    run through the groups once for each step, and `part` is the group's part of the unlabelled items.
    """
    groups = totals.inputs.groups
    if "exposure" not in totals.shares or not groups.catalog_shares.any():
        return {}
    if groups.labelled.all() and not _received(totals)[-1]:
        return {}
    cases = []
    for odds in _PLAUSIBLE_ODDS:
        splits = groups.catalog_shares * (1 + (odds - 1) * np.eye(len(groups)))
        splits /= splits.sum(axis=1, keepdims=True)
        cases.append({"part": splits.diagonal().copy(), **_disparities(totals, splits)})
    values = {name: np.concatenate([case[name] for case in cases]) for name in cases[0]}
    return {name: cases.tolist() for name, cases in values.items() if np.isfinite(cases).all()}


def _received(totals: Totals) -> Floats:
    """Each group's exposure and, last, that of the unlabelled items."""
    return np.asarray(totals.received.get("all_credited", totals.received["exposure"]).sum(axis=1))


def _disparities(totals: Totals, splits: Floats) -> dict[str, Floats]:
    """A value for each row of `splits`, which shares the unlabelled items among the groups."""
    inputs = totals.inputs
    received = _received(totals)
    exposure = (received[:-1] + received[-1] * splits) / received.sum()
    exposure, low, high = (rows[:, inputs.measured] for rows in (exposure, *_moved_targets(totals, splits)))
    ratios = np.divide(exposure, low, out=np.full_like(exposure, np.inf), where=low > 0)
    return {
        "delta_e": np.abs(exposure - np.clip(exposure, low, high)).max(axis=1),
        "shortfall_e": (low - exposure).max(axis=1, initial=0),
        "exposure_ratio": ratios.min(axis=1),
    }


def _gaps(totals: Totals) -> list[float]:
    """The disparity if each group in turn had all the unlabelled items."""
    if "exposure" not in totals.shares:
        raise UndefinedError("no listed item is labelled")
    return list(_disparities(totals, np.eye(len(totals.inputs.groups)))["delta_e"].tolist())


def _moved_targets(totals: Totals, splits: Floats) -> tuple[Floats, Floats]:
    """For each row of `splits`, the lowest and highest targets."""
    inputs, groups, target = totals.inputs, totals.inputs.groups, totals.inputs.target
    assert target is not None
    low, high = (np.tile(ends, (len(groups), 1)) for ends in totals.targets)
    if target.by_list and target.by_list.tables.ranges:
        return low, high
    weights = inputs.groups.listable * (inputs.training_counts if target.name == "interactions" else 1)
    sizes = low[0] * weights[groups.labelled].sum() if target.by_list else groups.totals(weights)
    follows = np.full(len(groups), target.name != "equal")
    follows[list(target.named)] = False
    moved = (sizes + weights[~groups.labelled].sum() * splits)[:, follows]
    sums = moved.sum(axis=1, keepdims=True)
    low[:, follows] = low[0, follows].sum() * moved / np.where(sums > 0, sums, 1)
    return low, low


def awrf(block: UserBlock) -> Floats:
    """How near each single list is to the target.

    1 − the Jensen-Shannon divergence of its groups' shares from the target (TREC 2022 Fair Ranking).
    """
    block, numbers = block.patterns or (block, slice(None))
    targets, rows = block.targets
    is_dense = block.n_users * targets.shares.shape[1] <= _DENSE_CELLS_PER_SLOT * len(block.items)
    terms, totals = (_terms_by_group if is_dense else _terms_by_slot)(block, targets.shares, rows)
    return np.where(totals > 0, 1 - np.maximum(np.log(2) + terms / 2, 0), np.nan)[numbers]


def _terms_by_group(block: UserBlock, targets: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """Each list's sum of `_terms`, and its labelled exposure. Its target is its row of `targets`."""
    cells, n_lists = block.group_cells, block.n_users
    received = cells.sums(cells.of(block.slot_users, n_lists), block.exposure, n_lists)[:-1]
    totals, terms = received.sum(axis=0), np.zeros(n_lists)
    divisors, by_group = np.where(totals > 0, totals, 1), (targets if len(targets) == 1 else targets[rows]).T
    for amounts, shares in zip(received, by_group, strict=True):
        terms += _terms(amounts / divisors, shares)
    return terms, totals


def _terms_by_slot(block: UserBlock, targets: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """The same, from only the groups that each list has."""
    terms, totals = np.empty((2, block.n_users))
    step = _SLOTS_IN_CACHE * block.n_users // max(len(block.items), 1) + 1
    bits, (attribute, lists) = targets.shape[1].bit_length(), block.labelled
    for start in range(0, block.n_users, step):
        stop = min(start + step, block.n_users)
        span = slice(*lists.offsets[[start, stop]])
        slots, groups, parts = GroupCells(attribute, lists.items[span]).labelled()
        users = block.slot_users[span][slots] - np.intp(start)
        keys, received = _sums_by_key(users << bits | groups, block.exposure[span][slots] * parts)
        users, groups = keys >> bits, keys & (2**bits - 1)
        totals[start:stop] = sums = np.bincount(users, received, stop - start)
        received /= np.where(sums > 0, sums, 1)[users]
        terms[start:stop] = np.bincount(
            users, _terms(received, targets[rows[start + users], groups]), len(sums)
        )
    return terms, totals


def ndkl(block: UserBlock) -> Floats:
    """How far the top of each list is from its target.

    The KL divergence of the groups' shares in each top i, averaged with the weights 1/log₂(i + 1) (Geyik et
    al. 2019). Unlabelled items are passed over.
    """
    block, numbers = block.patterns or (block, slice(None))
    (groups, lists), (targets, rows) = block.labelled, block.targets
    lists = lists if (is_labelled := groups.labelled[lists.items]).all() else lists.keep(is_labelled)
    lengths, members = lists.lengths, groups.members
    # i × KL = Σ n·ln n − Σ n·ln target − i·ln i, where n is a group's count. A slot changes only its own n.
    costs = -np.log(np.maximum(targets.shares, _LEAST_SHARE)).ravel()
    counts, (sums, values) = np.zeros(len(lengths) * len(groups)), np.zeros((2, len(lengths)))
    weights, users = LOG.weights(int(lengths.max(initial=1))), np.flatnonzero(lengths)
    for depth, weight in enumerate(weights.tolist(), 1):
        users = owners = users[lengths[users] >= depth]
        items = lists.items[lists.offsets[users] + depth - 1]
        cells, stops = members.indptr[items], members.indptr[items + 1]
        while len(owners):  # once for each group that an item has
            labels, parts = members.indices[cells], groups.cell_parts[cells]
            before = counts[places := owners * len(groups) + labels]
            counts[places] = after = before + parts
            sums[owners] += (
                _x_log_x(after) - _x_log_x(before) + parts * costs[rows[owners] * len(groups) + labels]
            )
            more = np.flatnonzero(cells + 1 < stops)
            owners, cells, stops = owners[more], cells[more] + 1, stops[more]
        values += (lengths >= depth) * (weight * (sums / depth - np.log(depth)))
    return np.where(lengths > 0, np.maximum(values, 0) / np.cumsum(weights)[lengths - 1], np.nan)[numbers]


def _terms(shares: Floats, targets: Floats) -> Floats:
    """The divergence is ln 2 + half their sum. A group that a list lacks adds 0, so it can be left out."""
    terms = _x_log_x(shares)
    terms += _x_log_x(targets)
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
