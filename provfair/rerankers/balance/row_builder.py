"""From constraints to their rows."""

from collections.abc import Sequence

import numpy as np
import scipy

from provfair.data.arrays import Bools, Csr, Floats, Ints, Sparse, to_scipy
from provfair.data.constraints import Constraints, Limit
from provfair.rerankers.balance.rows import WHOLE, Rows, Span

_NOTHING = np.empty(0, np.int64)
_NO_SPAN = Span(slice(0), _NOTHING)


def rows_of(constraints: Constraints) -> Rows:
    catalog, builder = constraints.catalog, _Builder(len(constraints.catalog.items))
    shares = tuple(
        builder.add(own.groups.parts, base=builder.guard(own.groups.labelled)) for own in constraints.shares
    )
    providers = items = gini = _NO_SPAN
    if limits := [own for own in constraints.limits if own.kind != "item_cap"]:
        providers = builder.add_limits(limits, _split(constraints))
    if limits := [own for own in constraints.limits if own.kind == "item_cap"]:
        items = builder.add_limits(limits, scipy.sparse.eye_array(len(catalog.items), format="csr"))
    provided = WHOLE
    if constraints.gini:
        owners, parts = np.flatnonzero(catalog.active_providers), _split(constraints)
        provided = builder.guard(np.diff(parts.indptr) > 0)
        gini = Span(builder.add(parts[:, owners]), owners)

    matrix = scipy.sparse.hstack(builder.columns, "csr")
    hashes = matrix @ np.random.default_rng(0).uniform(1, 2, matrix.shape[1])
    _, examples, of_item = np.unique(hashes, return_index=True, return_inverse=True)
    signatures = of_item.astype(np.uint32), matrix[examples]
    low, high, base = map(np.concatenate, zip(*builder.ranges, strict=True))
    guards = np.isin(np.arange(len(low)), builder.guards)
    rows = Rows(*signatures, low, high, base, shares, guards, providers, items, gini, provided)
    return rows.with_ranges(constraints)


def _split(constraints: Constraints) -> Sparse:
    """Items × providers: an item's exposure is split evenly among its providers."""
    assert constraints.catalog.providers is not None
    links = constraints.catalog.providers.links
    per_item = np.diff(links.indptr)
    return to_scipy(Csr(1 / np.repeat(per_item, per_item), links.indices, links.indptr, links.shape))


class _Builder:
    def __init__(self, n_items: int) -> None:
        self.columns: list[Sparse] = [scipy.sparse.csr_array((n_items, 0))]
        self.ranges: list[tuple[Floats, Floats, Ints]] = [(np.empty(0), np.empty(0), _NOTHING)]
        self.guards: list[int] = []

    def add(
        self, parts: Sparse, low: Floats | float = -np.inf, high: Floats | float = np.inf, base: int = WHOLE
    ) -> slice:
        start, n = sum(each.shape[1] for each in self.columns), parts.shape[1]
        self.columns.append(parts)
        self.ranges.append((np.full(n, low, np.float64), np.full(n, high, np.float64), np.full(n, base)))
        return slice(start, start + n)

    def add_limits(self, limits: Sequence[Limit], parts: Sparse) -> Span:
        """A row for each column of `parts` that has a floor or a cap. The strictest of each counts."""
        low = np.max([np.where(own.members & own.is_floor, own.share, 0) for own in limits], axis=0)
        high = np.min([np.where(own.members & (not own.is_floor), own.share, 1) for own in limits], axis=0)
        owners = np.flatnonzero((low > 0) | (high < 1))
        low, high = np.where(low > 0, low, -np.inf), np.where(high < 1, high, np.inf)
        return Span(self.add(parts[:, owners], low[owners], high[owners]), owners)

    def guard(self, members: Bools) -> int:
        """A row for these items' exposure. If they are all items, that is `WHOLE`, and needs none."""
        if members.all():
            return WHOLE
        column = scipy.sparse.csr_array(members[:, None].astype(np.float64))
        self.guards.append(self.add(column).start)
        return self.guards[-1]
