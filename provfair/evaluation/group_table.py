"""Each group's shares, coverage and concentration, and where it stands against its target."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from provfair.core.units import share
from provfair.data.arrays import Bools, Floats, Ints, cell_rows
from provfair.data.catalog import Catalog
from provfair.data.groups import Groups
from provfair.data.target import harm_of
from provfair.metrics.concentration import share_shown, top_share
from provfair.metrics.group_cells import GroupCells
from provfair.metrics.group_columns import GroupColumns, by_group, received_columns
from provfair.metrics.totals import Totals

GroupShares = Mapping[str, Mapping[str, float | None]]

FAR_BELOW = 0.8
"""The four-fifths rule: a group with less of its target than this is harmed, however small it is."""
_ROUNDING = 0.001  # A smaller gap counts as none. This is twice the tolerance of re-ranking.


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
        "providers_shown": [share_shown(exposure) for exposure in providers] or None,
        "top_provider_share": [top_share(exposure) for exposure in providers] or None,
    }
    return by_group(columns, groups)


def _provider_exposure(totals: Totals, catalog: Catalog) -> list[Floats]:
    """For each group, the exposure of each of its providers. Empty if they are not all known."""
    groups = totals.inputs.groups
    if catalog.providers is None or groups.partial or not groups:
        return []
    members = GroupProviders(catalog, groups)
    each = zip(members.numbers, members.totals(totals.items["exposure"]), strict=True)
    return [amounts[catalog.active_providers[numbers]] for numbers, amounts in each]


class GroupProviders:
    """For every group, the `numbers` of the providers that `Catalog.providers_in` gives."""

    def __init__(self, catalog: Catalog, groups: Groups) -> None:
        assert catalog.providers is not None
        links, n_providers = catalog.providers.links, len(catalog.providers.ids)
        items = cell_rows(links)
        cells: Ints
        parts: Floats
        if (provider_labels := catalog.provider_labels(groups)) is not None:
            of_each = provider_labels.astype(np.int64) * n_providers + np.arange(n_providers)
            cells = np.flatnonzero(provider_labels[links.indices] >= 0)
            of_cells, keys, parts = (
                of_each[links.indices[cells]],
                of_each[provider_labels >= 0],
                np.ones(len(cells)),
            )
        else:
            listable = np.flatnonzero(catalog.listable[items])
            cells, labels, parts = GroupCells(groups, items[listable]).labelled()
            cells = listable[cells]
            of_cells = keys = labels.astype(np.int64) * n_providers + links.indices[cells]
        keys = np.sort(keys)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        self._places, self._size = np.searchsorted(keys, of_cells), len(keys)
        self._items = items[cells]
        self._parts = parts / np.diff(links.indptr)[self._items]
        self._bounds = np.searchsorted(keys, np.arange(1, len(groups)) * n_providers)
        self.numbers: list[Ints] = np.split(keys % n_providers, self._bounds)

    def totals(self, item_weights: Floats | Ints | Bools) -> list[Floats]:
        """Their parts of some weight on items. Where labels are on items, only the group's own count."""
        sums = np.bincount(self._places, item_weights[self._items] * self._parts, self._size).astype(
            np.float64
        )
        return np.split(sums, self._bounds)


@dataclass(frozen=True)
class Standing:
    """A group's share of the exposure, beside its target."""

    name: str
    exposure: float
    target: float

    @property
    def gap(self) -> float:
        return self.exposure - self.target

    @property
    def ratio(self) -> float:
        return self.exposure / self.target if self.target else float("inf")

    @property
    def part_of_target(self) -> str:
        """The ratio in percent. It has decimals where 0% or 100% would mislead."""
        text = f"{self.ratio:,.0%}"
        misleads = (text == "0%" and self.exposure) or (text == "100%" and self.is_harmed)
        return share(self.ratio) if misleads else text

    @property
    def harm(self) -> float:
        return float(harm_of(np.array(self.exposure), np.array(self.target)))

    @property
    def rank(self) -> tuple[float, float]:
        """A sort key that puts the most harmed group first, and the most favoured last."""
        return -self.harm, self.gap

    @property
    def is_harmed(self) -> bool:
        return self.gap < -_ROUNDING or self.ratio < FAR_BELOW

    @property
    def is_favoured(self) -> bool:
        return self.gap > _ROUNDING


def standings(groups: GroupShares, only: str | None = None) -> list[Standing]:
    """From the most harmed to the most favoured. `only` is the one group that is measured, if any."""
    measured = [
        Standing(name, exposure, target)
        for name, row in groups.items()
        if only == name or only not in groups
        if (exposure := row["exposure"]) is not None and (target := row["target"]) is not None
    ]
    return sorted(measured, key=lambda group: group.rank)


def holders_of_half(exposure: Floats) -> int:
    """The fewest providers who have half of this exposure together."""
    running = np.sort(exposure)[::-1].cumsum()
    return int(np.sum(running < running[-1] / 2 * (1 - 1e-12))) + 1
