"""The items, their providers and their groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from provfair.data.arrays import Csr, Floats, Ints, Sparse, to_scipy
from provfair.data.groups import Groups


@dataclass(frozen=True, eq=False)
class Providers:
    """Providers, sorted by id.

    Attributes:
        links: items × providers, with a 1 for each of an item's providers.
        group: each provider's number in the catalog's groups, or -1 when it has no label of its own.
    """

    ids: Sequence[str]
    links: Csr
    group: Ints

    @cached_property
    def items(self) -> Sparse:
        """`links` as a SciPy matrix."""
        return to_scipy(self.links)

    def totals(self, item_weights: Floats) -> Floats:
        """Each provider's part of some weight on items. An item's providers split its weight evenly."""
        per_item = np.diff(self.links.indptr)
        weights = np.repeat(item_weights / np.maximum(per_item, 1), per_item)
        return np.bincount(self.links.indices, weights, len(self.ids)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Catalog:
    """Items, numbered so that neither the provider table's order nor the test split moves a result.

    Training items come first, by their first row; then the catalog's other items, sorted by id. Those are
    the `size` items of the catalog itself. Items found only in the lists follow, then those found only in
    the test table.
    `groups` is None without an attribute, and `providers` when no column says who they are.
    """

    items: Sequence[str]
    size: int
    groups: Groups | None = None
    providers: Providers | None = None
