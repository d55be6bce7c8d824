"""From the tables that are given by slice (targets, eligible items and labels) to each list's target."""

from dataclasses import replace

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_SLICE_CELLS
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Floats
from provfair.data.catalog import Catalog
from provfair.data.groups import Groups, label_key
from provfair.data.interactions import Interactions
from provfair.data.ranked import Log
from provfair.data.slices import NO_SLICES, SliceRows, as_keys, joined_index
from provfair.data.target import ListTargets, Shares, SliceTargets, Target


def slice_targets(
    target: Target, groups: Groups, catalog: Catalog, train: Interactions
) -> SliceTargets | None:
    """None if every slice has the same labels, and `target` itself."""
    ranges = _ranges(groups, catalog)
    if not groups or not (ranges or groups.by_slice or catalog.eligible):
        return None
    sizes = None
    if (groups.by_slice or catalog.eligible) and len(target.named) < len(groups) - 1:
        weights = groups.listable * 1.0
        if target.name == "interactions":
            weights *= train.item_counts(len(weights))
        sizes = _sizes(groups, catalog, weights, target.name == "equal")
    return SliceTargets(np.array(target.named, np.intp), sizes, ranges)


def _ranges(groups: Groups, catalog: Catalog) -> SliceRows | None:
    """The table's ranges, in the order of these groups."""
    for asked in (asked for asked in catalog.targets if label_key(asked.by) == label_key(groups.by)):
        ranges = np.full((len(asked.ranges.index.keys), len(groups), 2), np.nan)
        numbers = [groups.index(label, option("targets")) for label in asked.groups]
        ranges[:, numbers] = asked.ranges.values.reshape(len(ranges), -1, 2)
        return SliceRows(asked.ranges.index, ranges.ravel())
    return None


def _sizes(groups: Groups, catalog: Catalog, weights: Floats, are_equal: bool) -> SliceRows | None:
    """Each group's part of some weight on the items that each slice can show, by their labels there."""
    labels, eligible = groups.slice_labels, catalog.eligible
    index = joined_index(eligible.index if eligible else NO_SLICES, labels.index)
    refuse_too_many_cells(len(index.keys), len(groups), "groups")
    keyed, sizes = as_keys(index.slices), np.zeros((len(index.keys), len(groups)))
    for row, values in enumerate(keyed):
        signatures, item_weights = labels.of_items[labels.index.row(values)], weights
        if eligible:
            links, number = eligible.links, eligible.index.row(values)
            items = links.indices[links.indptr[number] : links.indptr[number + 1]]
            signatures, item_weights = signatures[items], weights[items]
        sizes[row] = groups.signatures.totals(
            np.bincount(signatures, item_weights, labels.signatures.shape[0])
        )
    return SliceRows(index, ((sizes > 0) * 1.0 if are_equal else sizes).ravel()) if keyed else None


def for_each_list(
    target: Target, groups: Groups, tables: SliceTargets, log: Log | None, wanted: Bools
) -> Target:
    """The target with that of each list. Only the `wanted` lists count towards the mean."""
    log, index = log or Log(), groups.by_slice.index if groups.by_slice else NO_SLICES
    columns = {name: log.column(name) for name in (*tables.columns, *index.columns)}
    for name in (name for name, column in columns.items() if column is None):
        raise OptionError(
            f"The targets or labels by {quoted(groups.by)} depend on {quoted(name)}, and some lists are not "
            f"sliced by it. Give every table of lists that column, and {option('slice', quoted(name))}."
        )
    slices, of_list = log.sliced_by(list(dict.fromkeys(filter(None, columns.values()))), wanted)
    refuse_too_many_cells(len(slices), len(groups), "groups")
    keyed = as_keys(slices)
    rows = Shares.of(*tables.terms(keyed, target.shares))
    mean = np.average(rows.shares, 0, np.bincount(of_list[wanted], minlength=len(slices)))
    return replace(
        target, shares=mean, by_list=ListTargets(tables, target.shares, of_list, rows, index.rows(keyed))
    )


def refuse_too_many_cells(n_slices: int, width: int, noun: str) -> None:
    if n_slices * width > MAX_SLICE_CELLS:
        raise InputError(
            f"{n_slices:,} slices × {width:,} {noun} are past the limit of {MAX_SLICE_CELLS:,}. Give "
            f"{option('slice')} columns with fewer values."
        )
