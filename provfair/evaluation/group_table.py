"""Each group's shares, coverage and concentration."""

import numpy as np

from provfair.data.arrays import Floats, Ints, cell_rows
from provfair.data.catalog import Catalog
from provfair.data.groups import Groups
from provfair.metrics.concentration import share_shown, top_share
from provfair.metrics.group_cells import GroupCells
from provfair.metrics.group_columns import GroupColumns, by_group, received_columns
from provfair.metrics.totals import Totals


def group_table(totals: Totals, catalog: Catalog) -> dict[str, dict[str, float | None]]:
    """A row for each group of the totals' attribute. What cannot be measured is None."""
    groups = totals.inputs.groups
    coverage = groups.count_items(totals.items["slots"] > 0) / np.maximum(groups.count_items(), 1)
    providers = _provider_exposure(totals, catalog)
    columns: GroupColumns = {
        "catalog": None if groups.partial else groups.catalog_shares,
        "interactions": groups.shares(totals.inputs.training_counts),
        **received_columns(totals),
        "coverage": None if groups.partial else coverage,
        "providers_shown": [share_shown(own) for own in providers] or None,
        "top_provider_share": [top_share(own) for own in providers] or None,
    }
    return by_group(columns, groups)


def _provider_exposure(totals: Totals, catalog: Catalog) -> list[Floats]:
    """For each group, the exposure of each of its providers. Empty if they are not all known."""
    groups, exposure = totals.inputs.groups, totals.provider_exposure
    if exposure is None or groups.partial or not groups:
        return []
    return [exposure[own[catalog.active_providers[own]]] for own in providers_by_group(catalog, groups)]


def providers_by_group(catalog: Catalog, groups: Groups) -> list[Ints]:
    """The numbers of the providers that `Catalog.providers_in` gives, for all groups in one pass."""
    assert catalog.providers is not None
    n_providers = len(catalog.providers.ids)
    if (labels := catalog.provider_labels(groups)) is not None:
        keys = (labels.astype(np.int64) * n_providers + np.arange(n_providers))[labels >= 0]
    else:
        links = catalog.providers.links
        items = cell_rows(links)
        listable = catalog.listable[items]
        cells, labels, _ = GroupCells(groups, items[listable]).labelled()
        keys = labels.astype(np.int64) * n_providers + links.indices[listable][cells]
    keys.sort()
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return np.split(keys % n_providers, np.searchsorted(keys, np.arange(1, len(groups)) * n_providers))
