"""Dating the shifts in a slice's worst gap, by binary segmentation.

The likeliest date is the one that leaves the least squared error between two levels. The shares before and
after it are then compared, paired by user, at a level that allows for every slice, date and group tried.
In two weeks or more of days, the shift must also remain when each day of the week has a level of its own.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import sub
from typing import Any

import numpy as np

from provfair.data.arrays import Bools, Floats
from provfair.data.slices import Slice
from provfair.metrics.estimate import MIN_UNITS, Estimate, Share, corrected_level
from provfair.metrics.totals import LEAST, MOST, Totals, at_one_target

_DEPTH = 2  # Two levels of splits find a dip that ends, and at most three changes in a slice.
_STEPS_FOR_A_SPREAD = 6
_WEEK = 7
_MEDIAN_OF_NORMAL = 0.6745  # This is the median of |z| for a standard normal z.


@dataclass(frozen=True, eq=False)
class Series:
    """`sums` are rows × periods × buckets. `whole` are the totals of the whole log, by one attribute."""

    of: Slice
    whole: Totals
    sums: Mapping[str, Floats]

    @classmethod
    def each(cls, whole: Totals) -> Iterator["Series"]:
        """That of all the lists, and then that of each slice."""
        slicing, sums = whole.inputs.slicing, whole.sliced.sums
        assert slicing is not None
        for parts in zip(*map(slicing.series, sums.values()), strict=True):
            yield cls(parts[0][0], whole, {name: array for name, (_, array) in zip(sums, parts, strict=True)})

    def without(self, buckets: Bools) -> "Series":
        return replace(self, sums={name: array * ~buckets for name, array in self.sums.items()})

    def __add__(self, other: "Series") -> "Series":
        return replace(self, sums={name: array + other.sums[name] for name, array in self.sums.items()})

    def with_one_target(self) -> "Series":
        """As if every period had the same target, so that another mix of slices is no shift."""
        if LEAST not in self.sums:
            return self
        exposure = self.sums["exposure"].copy()
        exposure[:-2] = at_one_target(exposure[:-2], self.sums[LEAST])
        sums = {name: array for name, array in self.sums.items() if name not in (LEAST, MOST)}
        return replace(self, sums=sums | {"exposure": exposure})

    def totals(self, periods: slice, size: tuple[int, int] | None = None) -> Totals:
        """They hold for the metrics that are `sliced`. `size` is as in `Totals`."""
        sums = {name: array[:, periods].sum(axis=1) for name, array in self.sums.items()}
        received = {name: array[:-1] for name, array in sums.items() if name in self.whole.received}
        user_sums = {name: array for name, array in sums.items() if name not in received}
        return replace(self.whole, received=received, user_sums=user_sums, size=size)


@dataclass(frozen=True)
class Change:
    """A slice's ΔE `before` and `after` the period that starts on `since`, up to its next change either way.

    Attributes:
        group: the group whose share moved, from `exposure_before` to `exposure_after`.
    """

    slice: Slice
    since: str
    before: float
    after: float
    attribute: str
    group: str
    exposure_before: float
    exposure_after: float
    target: float

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"slice": dict(self.slice)}


def find_changes(attributes: Sequence[Totals]) -> list[Change]:
    """The widest shift first."""
    slicing = attributes[0].inputs.slicing
    if slicing is None or len(slicing.periods) < 2:
        return []
    level = corrected_level(
        len(slicing.all_slices)
        * (len(slicing.periods) - 1)
        * sum(totals.inputs.n_gaps for totals in attributes)
    )
    changes = [
        change
        for totals in attributes
        for series in (Series.each(totals) if totals.inputs.groups else ())
        for change in _Search(series, slicing.periods, level).changes()
    ]
    return sorted(changes, key=lambda change: -abs(change.exposure_after - change.exposure_before))


class _Search:
    def __init__(self, series: Series, periods: Sequence[str], level: float) -> None:
        self._series, self._level, self._inputs = series.with_one_target(), level, series.whole.inputs
        self._received = self._series.sums["exposure"][:-2].sum(axis=2)
        self._measured = np.array(self._inputs.measured)
        self._low, self._high = (ends[:, None] for ends in series.totals(slice(None)).targets)
        self._periods, self._sizes = periods, self._received.sum(axis=0)
        days = np.array(periods, "datetime64[D]").astype(np.int64)
        has_weeks = self._inputs.log.over == "day" and np.count_nonzero(self._sizes) >= 2 * _WEEK
        self._weekdays = np.eye(_WEEK)[days % _WEEK] if has_weeks else None

    def changes(self) -> Iterator[Change]:
        periods = self._periods
        splits = dict(self._splits(0, len(periods), _DEPTH))
        bounds = [0, *splits, len(periods)]
        for (split, group), start, stop in zip(splits.items(), bounds, bounds[2:], strict=False):
            sums = np.add.reduceat(self._received[:, start:stop], [0, split - start], axis=1)
            shares = sums / sums.sum(axis=0)
            before, after = np.abs(self._gaps(shares)).max(axis=0).tolist()
            share_before, share_after = shares[group].tolist()
            groups, target = (
                self._inputs.groups,
                float(np.clip(share_after, self._low[group, 0], self._high[group, 0])),
            )
            described = groups.by, groups.names[group], share_before, share_after, target
            yield Change(self._series.of, periods[split], before, after, *described)

    def _gaps(self, shares: Floats) -> Floats:
        """From groups × spans of shares, how far each measured group is above its target."""
        return np.asarray((shares - np.clip(shares, self._low, self._high))[self._measured])

    def _splits(self, start: int, stop: int, depth: int) -> Iterator[tuple[int, int]]:
        """The first period after each shift, in order, with the group that moved."""
        candidates = [self._likeliest(received, start, stop) for received in self._views()] if depth else []
        sizes = {}
        for split, group in dict.fromkeys(filter(None, candidates)):
            sides = slice(start, split), slice(split, stop)
            if self._is_significant(group, *sides) and (size := self._beyond_weekdays(group, *sides)) > 1:
                sizes[split, group] = size
        if sizes:
            found = max(sizes, key=sizes.__getitem__)
            yield from self._splits(start, found[0], depth - 1)
            yield found
            yield from self._splits(found[0], stop, depth - 1)

    def _views(self) -> Iterator[Floats]:
        """The exposure, and then the same without its weekly pattern, which may hide a smaller shift."""
        yield self._received
        if self._weekdays is not None:
            shares = self._received @ self._weekdays / np.maximum(self._sizes @ self._weekdays, 1e-300)
            overall = self._received.sum(axis=1, keepdims=True) / self._sizes.sum()
            yield self._received - (shares - overall) @ self._weekdays.T * self._sizes

    def _likeliest(self, received: Floats, start: int, stop: int) -> tuple[int, int] | None:
        """Among the groups that have the worst gap on either side."""
        sums = np.cumsum(received[:, start:stop], axis=1)
        before, after = sums[:, :-1], sums[:, -1:] - sums[:, :-1]
        # A slice may have no list in a period, and no shift starts in such a one.
        splits = np.flatnonzero(before.any(axis=0) & self._received[:, start + 1 : stop].any(axis=0))
        if not len(splits):
            return None
        sizes = [side[:, splits].sum(axis=0) for side in (before, after)]
        gaps = [self._gaps(side[:, splits] / size) for side, size in zip((before, after), sizes, strict=True)]
        is_worst = np.any([np.abs(gap) >= np.abs(gap).max(axis=0) - 1e-12 for gap in gaps], axis=0)
        shifts = (gaps[1] - gaps[0]) * np.sqrt(sizes[0] * sizes[1]) * is_worst
        split = int(np.abs(shifts).max(axis=0).argmax())
        # Two groups move alike. Name the one that is further below its target.
        tied = np.flatnonzero(np.isclose(np.abs(shifts[:, split]), np.abs(shifts[:, split]).max()))
        group = tied[np.minimum(*gaps)[tied, split].argmin()]
        return start + int(splits[split]) + 1, int(self._measured[group])

    def _is_significant(self, group: int, before: slice, after: slice) -> bool:
        sides = [self._share(group, span) for span in (before, after)]
        if min(side.spread()[1] + 1 for side in sides) < MIN_UNITS:
            return False
        # A share that is low by chance has too low a variance. Each gets at least that of the pooled share.
        pooled = self._share(group, slice(before.start, after.stop)).value
        shift = sides[1] - sides[0]
        for side in (
            side if isinstance(side, Share) else Share.of(side, side.spread()[1] + 1) for side in sides
        ):
            missing = max(pooled * (1 - pooled) / side.size - side.variance, 0)
            shift = replace(shift, variance=shift.variance + missing)
        margin = self._margin(shift)
        return bool(
            abs(shift.value) > margin and abs(shift.value) > margin * self._dispersion(group, after.start)
        )

    def _beyond_weekdays(self, group: int, before: slice, after: slice) -> float:
        """The shift over its margin of error, in a least-squares fit with a level for each weekday."""
        if self._weekdays is None:
            return np.inf
        # `before` is the reference. The days outside both sides still show the weekly pattern.
        places = np.arange(len(self._sizes))
        is_after = (places >= after.start) & (places < after.stop)
        design = np.column_stack([is_after, places < before.start, places >= after.stop, self._weekdays])
        roots = np.sqrt(self._sizes / self._sizes.sum())
        weights = np.linalg.pinv(design * roots[:, None], 1e-9)[0] * roots
        days = np.flatnonzero(self._sizes).tolist()
        first, *others = (self._share(group, slice(day, day + 1)).affine(weights[day]) for day in days)
        shift = reduce(sub, (term.affine(-1) for term in others), first)
        return abs(shift.value) / self._margin(shift)

    def _margin(self, shift: Estimate) -> float:
        interval = shift.interval(self._level)
        return (interval[1] - shift.value if interval else np.inf) + 1e-9

    def _dispersion(self, group: int, split: int) -> float:
        """How much more the share moves from one period to the next than sampling explains.

        Promotions do that, and a large log would otherwise find a shift in every slice.
        """
        periods = np.flatnonzero(self._received.any(axis=0)).tolist()
        shares = {period: self._share(group, slice(period, period + 1)) for period in periods}
        steps = [shares[later] - shares[earlier] for earlier, later in pairwise(periods) if later != split]
        sizes = [abs(step.value) / np.sqrt(variance) for step in steps if (variance := step.spread()[0])]
        return float(np.median(sizes)) / _MEDIAN_OF_NORMAL if len(sizes) >= _STEPS_FOR_A_SPREAD else 1

    def _share(self, group: int, periods: slice) -> Estimate:
        return self._series.totals(periods).shares["exposure"][group]
