"""A log's results by slice and period, the traffic that is missing from it, and ids that stand for many
people.

Intervals are over users, so a slice whose lists all had one id could never fail. Such an id is taken for an
empty one, and each of its lists counts as a user.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby
from math import comb
from operator import add
from typing import Any

import numpy as np

from provfair.core.text import count, first_few
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.placeholders import NO_LABEL, is_placeholder
from provfair.data.ranked import Period
from provfair.data.slices import RARE_BELOW, Labels, Slice, pools_of, slice_key, slice_name
from provfair.evaluation.shifts import Series
from provfair.metrics.disparity import is_on_target
from provfair.metrics.estimate import MIN_UNITS, Extreme, Interval
from provfair.metrics.inputs import Slicing
from provfair.metrics.metric import Metric, MetricValues
from provfair.metrics.registry import METRICS
from provfair.metrics.totals import Totals, by_group, received_columns

_HEAVY = 0.1
"""An account with more of a slice's exposure than this can widen its interval alone."""

_NAMED = 3
_LISTS_EXPECTED = 10
"""A slice that should have had this many lists does not lack them all by chance."""

_IDS_READ = 50
"""Only the most active ids are read as words. A placeholder with fewer lists decides nothing."""
_LEAP = 30
"""Activity has a heavy tail, but the most active person seldom has this many times the next one's lists."""
_CHANCE = 0.01
"""How often real people in small slices may be taken for placeholders."""
_SLICES_NAMED = 3


@dataclass(frozen=True, eq=False)
class SliceResult:
    """The lists of one slice in one period.

    Attributes:
        period: its first day, or None for all time.
        lists: for a log of impressions, their number.
        users: None where the log names none.
        metrics: those that have an interval and can be taken apart. With several attributes, the worst.
        attributes: with several, the result by each.
        share_intervals: that of each group's share of the exposure.
        on_target: whether each group is near its target, allowing for noise. None if that cannot be told.
        since, until: for the time from one shift up to the next, the periods that they are dated to.
    """

    slice: Slice
    period: str | None
    lists: int
    users: int | None
    metrics: Mapping[str, float | None]
    intervals: Mapping[str, Interval]
    groups: Mapping[str, Mapping[str, float | None]]
    estimates: Mapping[str, Extreme] = field(repr=False)
    attributes: Mapping[str, "SliceResult"] = field(default_factory=dict)
    since: str | None = None
    until: str | None = None
    on_target: bool | None = None
    share_intervals: Sequence[Interval | None] = field(default=(), repr=False)

    @property
    def name(self) -> str:
        if not self.since:
            return slice_name(self.slice, self.period)
        when = f"since {self.since} and before {self.until}" if self.until else f"since {self.since}"
        return slice_name(self.slice, when) if self.slice else f"all lists {when}"

    @property
    def units(self) -> int:
        """How many independent observations there are."""
        return self.users or self.lists

    def to_dict(self) -> dict[str, Any]:
        where = {"slice": dict(self.slice), "period": self.period, "lists": self.lists, "users": self.users}
        parts = {by: part._values() for by, part in self.attributes.items()}
        return where | self._values() | ({"attributes": parts} if parts else {})

    def _values(self) -> dict[str, Any]:
        return {
            "metrics": dict(self.metrics),
            "intervals": {name: list(interval) for name, interval in self.intervals.items()},
            "groups": {name: dict(shares) for name, shares in self.groups.items()},
            "on_target": self.on_target,
        }

    def by_attribute(self, by: str) -> "SliceResult":
        return self.attributes.get(by, self)


def _as_written(values: Slice) -> tuple[tuple[str, str | None], ...]:
    return tuple(values.items())


class History:
    """A log's sums by slice and period, from which any slice can be measured over any stretch of time.

    `shown` says which lists have an item in the top k, and `logged` which have a slice at all.
    """

    def __init__(self, attributes: Sequence[Totals], shown: Bools, logged: Bools) -> None:
        slicing, inputs = attributes[0].inputs.slicing, attributes[0].inputs
        assert slicing is not None
        self._periods, self._log = slicing.periods, inputs.log
        self._metrics = {
            name: metric
            for name, metric in METRICS.items()
            if metric.sliced and not metric.unmet_need(inputs)
        }
        self._series = list(zip(*map(Series.each, attributes), strict=True))
        slices = list(enumerate(each[0].of for each in self._series))
        self._numbers = {key(values): number for key in (slice_key, _as_written) for number, values in slices}
        self._shown = lists = slicing.counts(shown, None)
        self._logged = lists if np.array_equal(logged, shown) else slicing.counts(logged, None)
        self._users = slicing.counts(shown, self._log.people) if self._log.people else lists

    def results(self) -> list[SliceResult]:
        """All the lists by period, and then the slices, worst first: over all time, and then by period."""
        spans = [(-1, slice(None), None), *((n, slice(n, n + 1), day) for n, day in enumerate(self._periods))]
        by_slice = [
            [
                self._measured(each, span, period, self._lists(number, span), int(self._users[number, place]))
                for place, span, period in spans[not each[0].of :]
                if self._logged[number, place]
            ]
            for number, each in enumerate(self._series)
        ]
        self._judge_rare({number: results for number, results in enumerate(by_slice) if number and results})
        by_slice[1:] = sorted(
            filter(None, by_slice[1:]), key=lambda results: _badness(results[0]), reverse=True
        )
        return [result for results in by_slice for result in results]

    def _judge_rare(self, by_number: Mapping[int, list[SliceResult]]) -> None:
        """Noise excuses nearly anything in a rare slice, so it is on target only if its whole pool is too."""
        for _, cut in groupby(by_number, lambda number: list(by_number[number][0].slice)):
            wholes = {number: by_number[number][0] for number in cut}
            pools, of_slice = pools_of(
                [r.slice for r in wholes.values()], np.array([r.lists for r in wholes.values()])
            )
            for place in (place for place, pool in enumerate(pools) if pool.rare):
                members = np.array(list(wholes))[of_slice == place].tolist()
                each = [
                    reduce(add, series) for series in zip(*(self._series[n] for n in members), strict=True)
                ]
                lists = sum(wholes[number].lists for number in members)
                users = min(sum(wholes[number].units for number in members), int(self._users[0, -1]))
                pooled = self._measured(each, slice(None), None, lists, users)
                for number in members:
                    by_number[number][0] = _within(wholes[number], pooled)

    def stretch(self, values: Slice, since: str, until: str | None) -> SliceResult | None:
        """From the period `since` to the last one before `until`. None if the slice has no list there."""
        number = self._numbers.get(_as_written(values), self._numbers.get(slice_key(values)))
        span = self._span(None, since, until)
        if number is None or not (lists := self._lists(number, span)):
            return None
        # People come back, so the periods' users do not add up. There are at least this many.
        users = max(self._users[number, span].max(), np.count_nonzero(self._by_bucket(number, span)))
        result = self._measured(
            self._series[number], span, None, lists, int(users) if self._log.people else lists
        )
        return replace(result, since=since, until=until)

    def without_heavy(self, result: SliceResult) -> tuple[SliceResult, float] | None:
        """The result without its heavy accounts, and their part of its exposure. None if it has none."""
        if not (self._log.people and result.users):
            return None
        number = self._numbers[_as_written(result.slice)]
        span = self._span(result.period, result.since, result.until)
        exposure = self._by_bucket(number, span)
        is_heavy = exposure > _HEAVY * exposure.sum()
        if not is_heavy.any() or not exposure[~is_heavy].any():
            return None
        part, rest = float(exposure[is_heavy].sum() / exposure.sum()), result.users - int(is_heavy.sum())
        each = [series.without(is_heavy) for series in self._series[number]]
        return self._measured(each, span, result.period, round(result.lists * (1 - part)), rest), part

    def _span(self, period: str | None, since: str | None, until: str | None) -> slice:
        if since:
            return slice(bisect_left(self._periods, since), bisect_left(self._periods, until or "9"))
        return slice(start := bisect_left(self._periods, period), start + 1) if period else slice(None)

    def _by_bucket(self, number: int, span: slice) -> Floats:
        exposure: Floats = self._series[number][0].sums["exposure"][:-1, span].sum(axis=(0, 1))
        return exposure

    def _lists(self, number: int, span: slice) -> int:
        if self._log.by_row:
            return round(float(self._series[number][0].sums["visibility"][:-1, span].sum()))
        return int(self._shown[number, :-1][span].sum())

    def _measured(
        self, each: Sequence[Series], span: slice, period: str | None, lists: int, users: int
    ) -> SliceResult:
        """`each` has one slice by every attribute."""
        named = users if self._log.unit == "user" else None
        totals = [series.totals(span, (named or lists, lists)) for series in each]
        measured = MetricValues.of_totals(totals, self._metrics)
        empty = SliceResult(each[0].of, period, lists, named, {}, {}, {}, {})
        results = {
            values.totals.inputs.groups.by: _filled(empty, values, self._metrics) for values in measured
        }
        if len(each) == 1:
            return next(iter(results.values()))
        worst = _filled(empty, MetricValues.worst_of(measured, self._metrics), self._metrics)
        verdicts = [result.on_target for result in results.values()]
        return replace(
            worst, attributes=results, on_target=False if False in verdicts else all(verdicts) or None
        )


def _within(result: SliceResult, pool: SliceResult) -> SliceResult:
    attributes = {by: _within(part, pool.attributes[by]) for by, part in result.attributes.items()}
    return replace(result, attributes=attributes, on_target=result.on_target is not False and pool.on_target)


def slice_figures(results: Sequence[SliceResult], by: str) -> dict[str, float]:
    """The metrics that follow from all the slices. Of several ways of slicing the lists, the worst counts."""
    cuts: dict[tuple[str, ...], list[SliceResult]] = {}
    for result in (result for result in results if result.slice and result.lists and not result.period):
        cuts.setdefault(tuple(result.slice), []).append(result.by_attribute(by))
    if not cuts:
        return {}
    shares = (sum(r.lists for r in cut if r.on_target) / sum(r.lists for r in cut) for cut in cuts.values())
    gaps = [r.metrics["delta_e"] for cut in cuts.values() for r in cut if r.lists >= RARE_BELOW]
    is_measured = gaps and None not in gaps
    return {"slices_on_target": min(shares)} | (
        {"slice_delta_e": max(gap or 0 for gap in gaps)} if is_measured else {}
    )


def _badness(result: SliceResult) -> tuple[bool, float, float]:
    """Slices are ranked by the low end of the gap's interval, or the smallest would always come first."""
    return not result.lists, result.intervals.get("delta_e", (0, 0))[0], result.metrics.get("delta_e") or 0


def _filled(result: SliceResult, measured: MetricValues, metrics: Mapping[str, Metric]) -> SliceResult:
    shares = measured.totals.shares.get("exposure", ())
    intervals = [share.interval() for share in shares] or [None] * len(measured.totals.inputs.groups)
    return replace(
        result,
        metrics={name: measured.values.get(name) for name in metrics},
        intervals=measured.intervals,
        groups=by_group(received_columns(measured.totals), measured.totals.inputs.groups),
        estimates=measured.estimates,
        on_target=is_on_target(measured.totals, intervals),
        share_intervals=intervals,
    )


def outage(slicing: Slicing, shown: Bools, unshown: Bools, empty: Bools) -> str | None:
    """In words, the slices and periods that show nothing in the top k, or whose lists were mostly `empty`.

    Most of the lists may well lie past k, as later pages do. `unshown` has those and the empty ones.
    """
    if not unshown.any():
        return None
    filled, missing, blank = (slicing.counts(lists, None) for lists in (shown, unshown, empty))
    enough = np.full(filled.shape, MIN_UNITS)
    # A whole period or slice is missed however small it is, but for the stray lists that name no slice.
    enough[0] = enough[[None not in values.values() for values in slicing.all_slices], -1] = 1
    is_out = ((filled == 0) & (missing >= enough)) | ((blank > filled) & (blank >= MIN_UNITS))
    if not is_out.any():
        return None
    # Where one period has them all, it comes before all time.
    number, period = divmod(int((missing * is_out).argmax()), missing.shape[1])
    name = slice_name(slicing.all_slices[number], [*slicing.periods, None, None][period])
    others = [
        slice_name(slicing.all_slices[other])
        for other in np.flatnonzero(is_out[:, -1]).tolist()
        if other not in (0, number)
    ]
    rest = f", and in {first_few(others, _NAMED)}" if others else ""
    return f"{name} ({missing[number, period]:,} of {(missing + filled)[number, period]:,}){rest}"


def vanished(
    slices: Sequence[SliceResult], lists: int, earlier: Sequence[SliceResult], lists_then: int
) -> str | None:
    """In words, a baseline's sizeable slices that are not among `slices`. That of empty cells may go."""
    present = {slice_key(result.slice) for result in slices}
    gone = [
        result
        for result in earlier
        if present
        and result.period is None
        and None not in result.slice.values()
        and slice_key(result.slice) not in present
        if result.lists >= MIN_UNITS and result.lists * lists >= _LISTS_EXPECTED * lists_then
    ]
    gone.sort(key=lambda result: -result.lists)
    return first_few((slice_name(result.slice) for result in gone), _NAMED) or None


def calendar(first: str, last: str, over: Period) -> list[str]:
    """The first day of every period, with or without rows.

    >>> calendar("2026-01-01", "2026-03-01", "month")
    ['2026-01-01', '2026-02-01', '2026-03-01']
    """
    unit = "datetime64[M]" if over == "month" else "datetime64[D]"
    start, stop = np.array([first, last], "datetime64[D]").astype(unit)
    days = np.arange(start, stop + 1, 7 if over == "week" else 1).astype("datetime64[D]")
    return list(map(str, days))


def gap_notes(slices: Sequence[SliceResult], over: Period) -> Iterator[str]:
    """The periods without rows: in the whole log, and in slices too busy to lack any by chance."""
    series = [list(results) for _, results in groupby(slices, lambda result: result.slice)]
    logged = [result.period for result in series[0] if result.period]
    if gaps := _gaps(calendar(logged[0], logged[-1], over), series[0]):
        yield f"The log has no rows for the {over}s {gaps}."
    lacking = [
        f"{slice_name(whole.slice)} ({gaps})"
        for whole, *periods in series[1:]
        if whole.lists >= _LISTS_EXPECTED * len(periods) and None not in whole.slice.values()
        if (gaps := _gaps(logged, periods))
    ]
    if lacking:
        yield f"On some {over}s there are no rows for {first_few(lacking, _NAMED)}."


def _gaps(periods: Sequence[str], results: Sequence[SliceResult]) -> str:
    present = {result.period for result in results}
    runs = [list(run) for has_rows, run in groupby(periods, present.__contains__) if not has_rows]
    return first_few((run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs), _NAMED)


@dataclass(frozen=True, eq=False)
class SharedIds:
    """`lists` says which have such an id. The `note` names none, since an id may be a person's after all."""

    lists: Bools
    note: str

    @classmethod
    def of(cls, people: Labels, shown: Bools, slicing: Slicing | None) -> "SharedIds | None":
        codes = people.codes[shown]
        sizes = np.bincount(codes, minlength=len(people.values))
        top = np.argpartition(-sizes, min(_IDS_READ, len(sizes) - 1))[:_IDS_READ]
        top = top[np.argsort(-sizes[top])]
        words = [
            person
            for person in top.tolist()
            if sizes[person] > 1 and is_placeholder(people.values[person], NO_LABEL)
        ]
        leaps = np.flatnonzero(sizes[top[:-1]] >= _LEAP * np.maximum(sizes[top[1:]], 1))
        giants = top[: leaps.max(initial=-1) + 1]
        shared, names = set(words), dict[str, None]()
        for cut in slicing.cuts if slicing else ():
            assert slicing is not None
            cells, n_periods = cut[shown], slicing.shape[1]
            found = _of_few(codes, cells // n_periods, sizes) + _of_cells(codes, cells, giants, n_periods)
            shared |= {person for person, _ in found}
            names |= {
                slice_name(slicing.slices[number]): None for person, number in found if person not in words
            }
        if not shared:
            return None
        lists = np.isin(people.codes, list(shared))
        where = (
            f", such as most of those in {first_few(names, _SLICES_NAMED)}" if set(names) - {"all"} else ""
        )
        return cls(
            lists,
            f"{count(len(shared), 'user id')} {'seems' if len(shared) == 1 else 'seem'} to stand for many "
            f"people. Each of the {np.count_nonzero(lists & shown):,} lists with such an id counts as a "
            f"user{where}.",
        )

    def parted(self, people: Labels) -> Labels:
        """With a number of its own for each of the lists. Those numbers have no id."""
        numbers = len(people.values) + np.cumsum(self.lists) - 1
        return Labels(people.values, np.where(self.lists, numbers, people.codes))


def _of_few(people: Ints, slices: Ints, sizes: Ints) -> list[tuple[int, int]]:
    """In the slices with too few ids for an interval, those too active to be people like the rest."""
    # A slice has at least this many ids, so the lists of nearly all need no sorting.
    doubtful = (np.bincount(slices, 1 / sizes[people]) < MIN_UNITS)[slices]
    keys = slices[doubtful].astype(np.int64) * len(sizes) + people[doubtful]
    keys, lists = np.unique(keys, return_counts=True)
    where, who = np.divmod(keys, len(sizes))
    is_few = np.bincount(where)[where] < MIN_UNITS
    if not len(busy := np.unique(where[is_few & (lists >= MIN_UNITS)])):
        return []
    others, found = np.delete(sizes, who[is_few]), []
    others, chance = np.sort(others[others > 0]), _CHANCE / len(np.unique(where[is_few]))
    for number in busy.tolist():
        span = slice(*np.searchsorted(where, [number, number + 1]))
        order = np.argsort(-lists[span])
        activity = lists[span][order]
        # The part of the other users who are as active. It is 0 only for an id that is far ahead of them all.
        tails = (len(others) - np.searchsorted(others, activity) + (activity < 2 * others.max(initial=0))) / (
            len(others) + 1
        )
        ranks = range(1, np.count_nonzero(activity >= MIN_UNITS) + 1)
        n_shared = max((n for n in ranks if comb(len(activity), n) * tails[n - 1] ** n < chance), default=0)
        found += [(person, number) for person in who[span][order][:n_shared].tolist()]
    return found


def _of_cells(people: Ints, cells: Ints, giants: Ints, n_periods: int) -> list[tuple[int, int]]:
    """The ids that have most of a slice's lists in a period and are `giants`, or that displace all others."""
    lists = np.bincount(cells)
    last = np.zeros(len(lists), people.dtype)
    last[cells] = people
    of_others = np.bincount(cells, people != last[cells])
    has_others = np.bincount(np.arange(len(lists)) // n_periods, of_others) >= MIN_UNITS
    alone = np.flatnonzero((of_others == 0) & (lists >= MIN_UNITS))
    alone = alone[has_others[alone // n_periods]]
    found = list(zip(last[alone].tolist(), (alone // n_periods).tolist(), strict=True))
    for person in giants.tolist():
        giant_lists = np.bincount(cells[people == person], minlength=len(lists))
        found += [(person, cell // n_periods) for cell in np.flatnonzero(2 * giant_lists > lists).tolist()]
    return found
