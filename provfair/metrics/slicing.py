"""A log's lists in a grid of slices × periods, and the sums of each cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_SLICE_SHARES, MAX_SLICES
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.groups import label_key
from provfair.data.log import Labels, Log, Period

SLICE_BUCKETS = 127
"""The buckets of a cell's users. So few widen a 95% interval by 1%, and a prime fits no pattern of rows."""

Slice = Mapping[str, str | None]
"""A value, or None for an empty cell, in each of some columns. With no columns it is all the lists."""

_THURSDAY = 3  # 1970-01-01, as days after a Monday
_LARGEST_LOOKUP = 2**22


@dataclass(frozen=True, eq=False)
class Slicing:
    """Each *cut* divides all the lists among some of the `slices`.

    Attributes:
        periods: the first day of each that has a list, in order. Empty if the log is not cut by time.
        cuts: for each cut, each list's cell, counted along the periods of one slice after another.
        n_first: the number of slices in the first cut.
        n_buckets: impressions of nobody in particular are independent, and need only one.
    """

    slices: Sequence[Slice]
    periods: Sequence[str]
    cuts: Sequence[Ints]
    n_first: int
    n_buckets: int

    @classmethod
    def of(cls, log: Log, wanted: Bools, n_groups: int) -> "Slicing":
        """Only the lists that are `wanted` have a slice and a period."""
        starts: Ints = np.empty(0, np.int64)
        in_period: Ints = np.zeros(len(wanted), np.int32)
        if log.days is not None and log.over:
            days, in_period = _numbered(log.days, wanted)
            starts, of_day = np.unique(_period_starts(days, log.over), return_inverse=True)
            in_period = of_day.astype(np.int32)[in_period]
        slices: list[Slice] = []
        cuts, n_first = [], 0
        for names in log.slices or [()]:
            crossed, codes = _crossed({name: log.labels[name] for name in names}, wanted)
            _refuse_too_many(len(slices) + len(crossed), len(starts), n_groups)
            cuts.append((codes + np.int32(len(slices))) * np.int32(max(len(starts), 1)) + in_period)
            slices += crossed
            n_first = n_first or len(slices)
        periods = np.datetime_as_string(starts.astype("datetime64[D]")).tolist()
        return cls(slices, periods, cuts, n_first, 1 if log.unit == "impression" else SLICE_BUCKETS)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.slices), max(len(self.periods), 1), self.n_buckets

    @property
    def all_slices(self) -> Sequence[Slice]:
        """The slices in the order of `series`, starting with `{}` for all the lists."""
        return [{}, *self.slices] if self.slices[0] else self.slices

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def places(self, start: int, buckets: Ints) -> Iterator[Ints]:
        """For each cut, the places in the grid of the lists from `start` on, given their buckets."""
        folded = buckets % self.n_buckets
        return (cells[start : start + len(folded)] * np.intp(self.n_buckets) + folded for cells in self.cuts)

    def series(self, sums: Floats) -> Iterator[tuple[Slice, Floats]]:
        """All the lists and then each slice, with its part of the sums as rows × periods × buckets."""
        grid = sums.reshape(len(sums), *self.shape)
        if self.slices[0]:
            yield {}, grid[:, : self.n_first].sum(axis=1)
        yield from zip(self.slices, grid.swapaxes(0, 1), strict=True)

    def counts(self, shown: Bools, people: Labels | None) -> Ints:
        """Series × periods: the number of lists, or of distinct `people`. A last column covers all time."""
        n_slices, n_periods, _ = self.shape
        cuts = [cells[shown] for cells in self.cuts]
        if self.slices[0]:
            cuts = [cuts[0] % n_periods, *(cells + n_periods for cells in cuts)]
            n_slices += 1
        counts = np.zeros((n_slices, n_periods + 1), np.int64)
        owners = None if people is None else people.codes[shown].astype(np.int64) * (n_slices * n_periods)
        for cells in cuts:
            if owners is not None:
                keys = _distinct(np.sort(owners + cells))
                cells, slices = keys % (n_slices * n_periods), _distinct(keys // n_periods) % n_slices
            else:
                slices = cells // n_periods
            counts[:, :-1] += np.bincount(cells, minlength=n_slices * n_periods).reshape(n_slices, -1)
            counts[:, -1] += np.bincount(slices, minlength=n_slices)
        return counts


def _distinct(ordered: Ints) -> Ints:
    return ordered.compress(np.append(True, ordered[1:] != ordered[:-1]))


def _period_starts(days: Ints, over: Period) -> Ints:
    """Weeks start on Monday."""
    if over == "month":
        return days.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return days - (days + _THURSDAY) % 7 if over == "week" else days


def _numbered(keys: Ints, wanted: Bools) -> tuple[Ints, Ints]:
    """The distinct keys of the wanted lists in order, and each list's number among them. Others get any."""
    if keys.max() > _LARGEST_LOOKUP:
        distinct = np.unique(keys[wanted])
        return distinct, np.minimum(np.searchsorted(distinct, keys), len(distinct) - 1).astype(np.int32)
    is_used = np.zeros(int(keys.max()) + 1, np.bool_)
    is_used[keys[wanted]] = True
    return np.flatnonzero(is_used), np.maximum(np.cumsum(is_used, dtype=np.int32) - 1, 0)[keys]


def _crossed(columns: Mapping[str, Labels], wanted: Bools) -> tuple[list[Slice], Ints]:
    """The combinations of values that occur, sorted, and each list's number among them."""
    slices: list[Slice] = [{}]
    codes: Ints = np.zeros(len(wanted), np.int32)
    for name, labels in columns.items():
        values, numbers = _merged(labels)
        keys, codes = _numbered(codes * len(values) + numbers[labels.codes], wanted)
        _refuse_too_many(len(keys), 0, 0)
        pairs = (divmod(key, len(values)) for key in keys.tolist())
        slices = [{**slices[earlier], name: values[code]} for earlier, code in pairs]
    return slices, codes


def _merged(labels: Labels) -> tuple[list[str | None], Ints]:
    """The sorted values, and each code's number among them. As with groups, `de` and `DE` are one."""
    texts, counts = list(labels.values), np.bincount(labels.codes + 1, minlength=len(labels.values) + 1)[1:]
    keys = list(map(label_key, texts))
    # The usual spelling comes last, and so it stays.
    spellings = {key: text for _, text, key in sorted(zip(counts.tolist(), texts, keys, strict=True))}
    numbers = {key: number for number, key in enumerate(sorted(spellings))}
    codes = np.array([*map(numbers.__getitem__, keys), len(numbers)], np.int32)
    return [*map(spellings.__getitem__, numbers), None], codes


def _refuse_too_many(n_slices: int, n_periods: int, n_groups: int) -> None:
    factors = [count(n_slices, "slice")]
    if n_periods:
        factors.append(count(n_periods, "period"))
    n_cells, limit = n_slices * max(n_periods, 1), MAX_SLICES
    if n_cells <= limit:
        n_cells, limit = n_cells * n_groups, MAX_SLICE_SHARES
        factors.append(count(n_groups, "group"))
    if n_cells > limit:
        longer = f", or a longer period with {option('over')}" if n_periods > 1 else ""
        raise OptionError(
            f"{' × '.join(factors)} are past the limit of {limit:,}. Give {option('slice')} columns with "
            f"fewer values{longer}."
        )
