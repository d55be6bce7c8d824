"""A log's results by slice and period, and the traffic that is missing from it."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby
from operator import add
from typing import Any

import numpy as np

from provfair.core.text import first_few
from provfair.data.arrays import Floats
from provfair.data.ranked import Period
from provfair.data.slices import RARE_BELOW, Slice, pools_of, slice_key, slice_name
from provfair.evaluation.shifts import Series
from provfair.evaluation.sums import Cells
from provfair.metrics.disparity import is_on_target
from provfair.metrics.estimate import MIN_UNITS, Extreme, Interval
from provfair.metrics.metric import Metric, MetricValues
from provfair.metrics.registry import METRICS
from provfair.metrics.totals import Totals, by_group, received_columns

_HEAVY = 0.1
"""An account with more of a slice's exposure than this can widen its interval alone."""

_NAMED = 3
_LISTS_EXPECTED = 10
"""A slice that should have had this many lists does not lack them all by chance."""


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
    """A log's sums by slice and period, from which any slice can be measured over any stretch of time."""

    def __init__(self, attributes: Sequence[Totals], cells: Cells) -> None:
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
        self._shown, self._logged, self._users = cells.shown, cells.shown + cells.unshown, cells.users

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


def outage(cells: Cells) -> str | None:
    """In words, the slices and periods that show nothing in the top k, or whose lists were mostly empty.

    Most of the lists may well lie past k, as later pages do.
    """
    slicing, filled, missing, blank = cells.slicing, cells.shown, cells.unshown, cells.empty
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
