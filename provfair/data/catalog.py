"""The items, their providers and their groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse
from provfair.data.groups import Groups


@dataclass(frozen=True, eq=False)
class Providers:
    """Providers, sorted by id.

    `items` is items × providers, with a 1 where a provider stands behind an item. `group` is each one's
    number in the catalog's groups, or -1 when it has no label of its own.
    """

    ids: Sequence[str]
    items: Sparse
    group: Ints

    def totals(self, item_weights: Floats) -> Floats:
        """Each provider's part of some weight on items, an item's being split evenly among its providers."""
        return np.asarray(self.items.T @ (item_weights / np.maximum(np.diff(self.items.indptr), 1)))


@dataclass(frozen=True, eq=False)
class Catalog:
    """Items, numbered so that neither the provider table's order nor the test split moves a result.

    Training items come first, by their first row; then the catalog's other items, sorted by id. Those are
    the `size` items of the catalog proper. After them stand items that only a table of lists names,
    and then those that only the test table beside it names.
    `groups` is None without an attribute, and `providers` when no column says who they are.
    """

    items: Sequence[str]
    size: int
    groups: Groups | None = None
    providers: Providers | None = None
