"""From constraints to their rows."""

from collections.abc import Sequence

import numpy as np
import scipy

from provfair.data.arrays import Bools, Floats, Ints, Sparse
from provfair.data.constraints import Constraints
from provfair.rerankers.balance.rows import WHOLE, ConstraintMatrix, Span

_NOTHING = np.empty(0, np.int64)
_NO_SPAN = Span(slice(0), _NOTHING)


def rows_of(constraints: Constraints) -> ConstraintMatrix:
    catalog, builder = constraints.catalog, _Builder(len(constraints.catalog.items))
    shares = tuple(
        builder.add(bounds.groups.parts, base=builder.guard(bounds.groups.labelled))
        for bounds in constraints.shares
    )
    providers, items = (
        builder.add_limits(
            [limit.rows(catalog) for limit in constraints.limits if limit.on_items == on_items]
        )
        for on_items in (False, True)
    )
    gini, provided = _NO_SPAN, WHOLE
    if constraints.gini and catalog.providers:
        owners, parts = np.flatnonzero(catalog.active_providers), catalog.providers.parts
        provided = builder.guard(np.diff(parts.indptr) > 0)
        gini = Span(builder.add(parts[:, owners]), owners)

    matrix = scipy.sparse.hstack(builder.columns, "csr")
    hashes = matrix @ np.random.default_rng(0).uniform(1, 2, matrix.shape[1])
    _, examples, of_item = np.unique(hashes, return_index=True, return_inverse=True)
    signatures = of_item.astype(np.uint32), matrix[examples]
    low, high, base = map(np.concatenate, zip(*builder.ranges, strict=True))
    guards = np.isin(np.arange(len(low)), builder.guards)
    rows = ConstraintMatrix(*signatures, low, high, base, shares, guards, providers, items, gini, provided)
    return rows.with_ranges(constraints)


class _Builder:
    def __init__(self, n_items: int) -> None:
        self.columns: list[Sparse] = [scipy.sparse.csr_array((n_items, 0))]
        self.ranges: list[tuple[Floats, Floats, Ints]] = [(np.empty(0), np.empty(0), _NOTHING)]
        self.guards: list[int] = []

    def add(
        self, parts: Sparse, low: Floats | float = -np.inf, high: Floats | float = np.inf, base: int = WHOLE
    ) -> slice:
        start, n = sum(block.shape[1] for block in self.columns), parts.shape[1]
        self.columns.append(parts)
        self.ranges.append((np.full(n, low, np.float64), np.full(n, high, np.float64), np.full(n, base)))
        return slice(start, start + n)

    def add_limits(self, limits: Sequence[tuple[Sparse, Floats, Floats]]) -> Span:
        """A row for each provider or item that has a floor or a cap. The strictest of each counts."""
        if not limits:
            return _NO_SPAN
        (parts, *_), lows, highs = zip(*limits, strict=True)
        low, high = np.max(lows, axis=0), np.min(highs, axis=0)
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
