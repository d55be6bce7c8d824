"""The constraints as the rows of one sparse matrix, each with a range for its total.

A row's total is Σ coefficient × exposure over the items. Items with the same coefficients in every row share
a *signature*, and so a boost.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import scipy

from provfair.data.arrays import Bools, Floats, Ints, Sparse, distinct_rows, gini_index
from provfair.data.constraints import MAX_MISS, ROUNDING, Constraints, Prices, ShareBounds
from provfair.data.groups import Groups
from provfair.rerankers.balance.layers import Layer
from provfair.rerankers.balance.ranker import Measured

PROOF_MARGIN = 1.001
"""A dual value proves infeasibility only this far below the least utility, which rounding cannot explain."""

WHOLE = -1
"""The `base` of a row whose bounds are shares of all exposure."""

_GUARD_SLACK = 5e-4  # the exposure that guarded items may lose, or one list's if that is more
_NEGLIGIBLE = ROUNDING / 10  # so that what the solver accepts is within rounding in any other sum

_NOTHING = np.empty(0, np.int64)

_MIN_KEPT = 0.95  # of its share, for a group that has no exact target
_SMOOTHING = 1e-5  # keeps the ratio of two tiny shares near 1


@dataclass(frozen=True, eq=False)
class Span:
    """The consecutive `rows` for some providers or items, whose numbers are `owners`."""

    rows: slice
    owners: Ints

    def spread(self, values: Floats, n_owners: int) -> Floats:
        """A value for every provider or item, from those of all rows. It is 0 where there is no row."""
        spread = np.zeros(n_owners)
        spread[self.owners] = values[self.rows]
        return spread


@dataclass(frozen=True, eq=False)
class ConstraintMatrix:
    """Row r asks that its total, as a share of the total of row `base[r]`, be from `low[r]` to `high[r]`.

    The Gini index is not linear, so its rows have no range of their own: see `descent.GiniPrices`.

    Attributes:
        of_item: each item's signature.
        matrix: signatures × rows.
        shares: the rows of each attribute's groups.
        guards: the rows that keep exposure on labelled items, and on items that have a provider.
        provided: the latter guard.
        sizes: the part of the traffic that each row is over. `one_list` is a list's part of that.
        precision: how far each exact share may be missed.
    """

    of_item: Ints
    matrix: Sparse
    low: Floats
    high: Floats
    base: Ints
    shares: tuple[slice, ...]
    guards: Bools
    providers: Span
    items: Span
    gini: Span
    provided: int = WHOLE
    max_gini: float | None = None
    sizes: Floats | float = 1
    one_list: Floats | float = 0
    precision: Floats | float = MAX_MISS

    def with_ranges(self, constraints: Constraints, one_list: float = 0) -> "ConstraintMatrix":
        """With these constraints' shares, guards and Gini bound. `one_list` is a list's share of exposure."""
        low, high = np.append(self.low, 0), self.high.copy()  # the last takes what is meant for `WHOLE`
        of_pools = np.tile([1, 0, MAX_MISS], (len(low), 1))
        for rows, bounds in zip(self.shares, constraints.shares, strict=True):
            guard = self.base[rows.start]
            low[rows], high[rows], low[guard] = bounds.low, bounds.high, bounds.min_labelled
            of_pools[rows] = of_pools[guard] = bounds.size, bounds.one_list, bounds.precision
        sizes, of_one_list, precision = of_pools[:-1].T
        low[self.provided] = constraints.gini.min_provided if constraints.gini else 0
        return replace(
            self,
            low=low[:-1],
            high=high,
            max_gini=constraints.gini.high if constraints.gini else None,
            sizes=sizes,
            one_list=np.maximum(np.maximum(self.one_list, of_one_list), one_list),
            precision=precision,
        )

    def __len__(self) -> int:
        return len(self.low)

    @cached_property
    def is_share(self) -> Bools:
        is_share = np.zeros(len(self), np.bool_)
        for rows in self.shares:
            is_share[rows] = True
        return is_share

    @cached_property
    def is_approximate(self) -> Bools:
        """The shares of each attribute that has an exact target, which whole slots can only come near."""
        is_approximate = np.zeros(len(self), np.bool_)
        for rows in self.shares:
            is_approximate[rows] = (self.low[rows] == self.high[rows]).any()
        return is_approximate

    @property
    def has_only_shares(self) -> bool:
        return bool((self.is_share | self.guards).all())

    @cached_property
    def slack(self) -> Floats:
        """How far outside its range each row may end, beyond the `MAX_MISS` of a share."""
        rounding = _NEGLIGIBLE * np.where(self.low > 0, self.low, self.high.clip(max=1))
        most = self.sizes * np.maximum(self.one_list, _GUARD_SLACK)
        return np.where(self.guards, np.clip(self.low / 2, _NEGLIGIBLE, most), rounding)

    @cached_property
    def room(self) -> Floats:
        """How much each share's range can be narrowed at its ends while some shares still fit them all."""
        room = np.zeros(len(self))
        for rows in self.shares:
            low, high = self.low[rows], self.high[rows]
            room[rows] = np.minimum((high - low) / 2, (1 - low[low > 0].sum()) / max((low > 0).sum(), 1))
        return np.where(room > _NEGLIGIBLE, room, 0)

    def totals(self, exposure: Floats) -> Floats:
        """Each row's total, from each signature's exposure."""
        return np.asarray(exposure @ self.matrix)

    def bases(self, totals: Floats, whole: float) -> Floats:
        """The total that each row's range is a share of."""
        return np.asarray(np.maximum(np.append(totals, whole)[self.base], _NEGLIGIBLE * whole))

    def shares_of(self, totals: Floats) -> list[Floats]:
        """Each attribute's shares, with credit by item."""
        return [totals[rows] / (totals[rows].sum() or 1) for rows in self.shares]

    def gini_of(self, totals: Floats) -> float:
        return gini_index(totals[self.gini.rows])

    def misses(self, totals: Floats, whole: float) -> Floats:
        """How far each row's share is below (negative) or above (positive) its range and its slack."""
        shares = totals / self.bases(totals, whole)
        return np.asarray(shares - np.clip(shares, self.low - self.slack, self.high + self.slack))

    def largest_miss(self, totals: Floats, whole: float) -> float:
        """Lists that break a guard count as missing by more than any that do not."""
        misses = np.abs(self.misses(totals, whole))
        return float(misses.max(initial=0) + misses[self.guards].any())

    def shortfalls(self, totals: Floats, whole: float) -> Floats:
        """The exposure that each provider's row lacks. For the Gini, that is up to an even share."""
        floors = np.zeros(len(self))
        floors[self.providers.rows] = self.low[self.providers.rows].clip(0) * whole
        floors[self.gini.rows] = whole / max(len(self.gini.owners), 1)
        return np.maximum(floors - totals, 0) * (floors > 0)

    def exposure_needed(self, whole: float) -> Floats:
        """For each item, its part of the exposure that its providers may need from further candidates."""
        n_items = np.maximum(self.totals(np.bincount(self.of_item).astype(np.float64)), 1)
        needs = np.zeros(len(self))
        needs[self.providers.rows] = self.low[self.providers.rows].clip(0) * whole
        if self.max_gini is not None:
            needs[self.gini.rows] = (1 - self.max_gini) * whole / len(self.gini.owners)
        return np.asarray((self.matrix > 0) @ (needs / n_items))[self.of_item]

    def forced_out(self, guarded: Bools, totals: Floats, whole: float, slot: float) -> float:
        """The most exposure that floors and caps could have to move from the guarded items to the others."""
        others = self.matrix[np.unique(self.of_item[~guarded])].tocoo()
        smallest_part = np.full(len(self), np.inf)
        np.minimum.at(smallest_part, others.col, others.data)
        shortfalls = self.shortfalls(totals, whole)
        excess = np.maximum(totals - self.high * whole, 0)[~self.is_share]
        return float(
            (shortfalls / smallest_part + slot * (shortfalls > 0) * (smallest_part <= 1)).sum() + excess.sum()
        )

    def on_bases(self, rows: Ints, amounts: Floats) -> tuple[Floats, float]:
        """These rows' amounts, added up for each row that is their base, and for `WHOLE`."""
        sums = np.bincount(self.base[rows] % (len(self) + 1), amounts, len(self) + 1)
        return sums[:-1].astype(np.float64), float(sums[-1])

    def base_prices(self, prices: Floats) -> tuple[Floats, float]:
        """In total ≥ limit × base, the base stands on the other side, at the price −price × limit."""
        limits = np.where(prices > 0, self.low, self.high)
        return self.on_bases(np.arange(len(self)), -prices * np.where(np.isfinite(limits), limits, 0))

    def boosts(self, prices: Floats) -> Floats:
        """Each signature's boost."""
        return np.asarray(self.matrix @ (prices + self.base_prices(prices)[0]))

    def described(self, prices: Floats, constraints: Constraints, scale: float) -> Prices:
        """The prices by constraint."""
        catalog = constraints.catalog
        n_providers = len(catalog.providers.ids) if catalog.providers else 0
        guards = np.append(np.where(self.guards, prices, 0), 0)
        bases = [int(self.base[rows.start]) for rows in self.shares]
        return Prices(
            groups=tuple(prices[rows] for rows in self.shares),
            labelled=tuple(float(guards[base]) for base in bases),
            providers=self.providers.spread(prices, n_providers),
            items=self.items.spread(prices, len(catalog.items)),
            gini=self.gini.spread(prices, n_providers),
            provided=float(guards[self.provided]),
            scale=scale,
        )


_NO_SPAN = Span(slice(0), _NOTHING)


def rows_of(constraints: Constraints, layers: Sequence[Layer] = ()) -> ConstraintMatrix:
    catalog, builder = constraints.catalog, _Builder(len(constraints.catalog.items))
    shares = tuple(rows for layer in layers for rows in builder.add_layer(layer)) or tuple(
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
    examples, of_item = distinct_rows(matrix)
    matrix = matrix[examples]
    if layers:
        of_layers = scipy.sparse.block_diag([layer.matrix for layer in layers], "csr")
        of_layers.resize(of_layers.shape[0], matrix.shape[1])
        matrix = scipy.sparse.csr_array(scipy.sparse.vstack([matrix, of_layers], "csr"))
    signatures = of_item.astype(np.uint32), matrix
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
        self,
        parts: Sparse,
        low: Floats | float = -np.inf,
        high: Floats | float = np.inf,
        base: Ints | int = WHOLE,
    ) -> slice:
        start, n = sum(block.shape[1] for block in self.columns), parts.shape[1]
        self.columns.append(parts)
        self.ranges.append((np.full(n, low, np.float64), np.full(n, high, np.float64), np.full(n, base)))
        return slice(start, start + n)

    def add_layer(self, layer: Layer) -> list[slice]:
        """Rows that no item has a part in. Returns those of each pool's groups."""
        start, width = sum(block.shape[1] for block in self.columns), len(layer.groups) + 1
        guards = start + width * np.arange(len(layer.pools))
        bases = np.where(np.arange(width) > 0, guards[:, None], WHOLE).ravel()
        self.add(scipy.sparse.csr_array((self.columns[0].shape[0], len(bases))), base=bases)
        self.guards += guards.tolist()
        return [slice(guard + 1, guard + width) for guard in guards.tolist()]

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


def anchored(constraints: Constraints, rows: ConstraintMatrix, start: Measured, slot: float) -> Constraints:
    """The constraints with their guards, and with floors under the groups that have no exact target."""
    totals, whole, providers = rows.totals(start.exposure), start.whole, constraints.catalog.providers

    @cache
    def forced_out(groups: Groups) -> float:
        labels = groups.by_slice
        return rows.forced_out(
            labels.of_items[:-1].min(axis=0) > 0 if labels else groups.labelled, totals, whole, slot
        )

    def least(guard: int, forced: float) -> float:
        """The plain lists' share, less what floors and caps may force out of it."""
        return 0.0 if guard == WHOLE else max(totals[guard] - forced, 0) / whole

    shares = tuple(
        replace(
            _sparing_others(bounds, now),
            min_labelled=least(int(rows.base[span.start]), forced_out(bounds.groups)),
        )
        for bounds, span, now in zip(constraints.shares, rows.shares, rows.shares_of(totals), strict=True)
    )
    if (gini := constraints.gini) and providers:
        forced = rows.forced_out(np.diff(providers.links.indptr) > 0, totals, whole, slot)
        gini = replace(gini, min_provided=least(rows.provided, forced))
    return replace(constraints, shares=shares, gini=gini)


def _sparing_others(bounds: ShareBounds, shares: Floats) -> ShareBounds:
    """Let no group fall far below its present share, or its target if lower, to pay for another."""
    return replace(bounds, low=np.maximum(bounds.low, _MIN_KEPT * np.minimum(shares, bounds.target.shares)))


def within_reach(bounds: ShareBounds, shares: Floats) -> ShareBounds:
    """The nearest ranges for groups that could get no more than these `shares`.

    What a group cannot take goes to the others, in proportion.
    """
    moves = np.minimum(shares - bounds.low, 0)
    weights = np.where(moves == 0, np.clip(bounds.low, ROUNDING, 1), 0)
    if weights.any() and np.isfinite(bounds.high).all():
        moves = moves - moves.sum() * weights / weights.sum()
    low, high = bounds.low + moves, bounds.high + moves
    return replace(bounds, low=low, high=high if bounds.is_exact else np.maximum(high, shares))


def for_credit(bounds: ShareBounds, by_item: Floats, credited: Floats, margins: Floats) -> ShareBounds:
    """The ranges by item that would put the credited shares this far inside theirs."""
    ratios = (by_item + _SMOOTHING) / (credited + _SMOOTHING)
    low, high = (bounds.low + margins) * ratios, (bounds.high - margins) * ratios
    return (
        replace(bounds, low=low / low.sum(), high=low / low.sum())
        if bounds.is_exact
        else replace(bounds, low=low, high=high)
    )
