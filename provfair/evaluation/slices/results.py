"""The metrics of each slice of a log, over all time and in each period."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from provfair.data.arrays import Bools, Floats
from provfair.data.groups import label_key
from provfair.evaluation.slices.series import Series
from provfair.metrics.estimate import Extreme, Interval
from provfair.metrics.group_columns import by_group, received_columns
from provfair.metrics.metric import Metric
from provfair.metrics.registry import METRICS
from provfair.metrics.slicing import Slice
from provfair.metrics.totals import Totals
from provfair.metrics.values import MetricValues

_HEAVY = 0.1
"""An account with more of a slice's exposure than this can widen its interval alone."""


@dataclass(frozen=True, eq=False)
class SliceResult:
    """The lists of one slice in one period.

    Attributes:
        period: its first day, or None for all time.
        lists: for a log of impressions, their number.
        users: None where the log names none.
        metrics: those that have an interval and can be taken apart. With several attributes, the worst.
        attributes: with several, the result by each.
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
        }


def slice_name(values: Slice, period: str | None = None) -> str:
    """
    >>> slice_name({"market": "de", "surface": None}, "2026-03-01"), slice_name({})
    ('market=de, surface=(empty), 2026-03-01', 'all')
    """
    parts = [f"{name}={'(empty)' if value is None else value}" for name, value in values.items()]
    return ", ".join([*parts, period] if period else parts) or "all"


def slice_key(values: Slice) -> tuple[tuple[str, str | None], ...]:
    """The same for two logs that spell a slice differently. pandas writes 1 as 1.0 in a column with gaps."""
    return tuple(
        (label_key(name), value and label_key(value).removesuffix(".0")) for name, value in values.items()
    )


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
        by_slice[1:] = sorted(
            filter(None, by_slice[1:]), key=lambda results: _badness(results[0]), reverse=True
        )
        return [result for results in by_slice for result in results]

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
        number, span = (
            self._numbers[_as_written(result.slice)],
            self._span(result.period, result.since, result.until),
        )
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
        return replace(worst, attributes=results)


def _badness(result: SliceResult) -> tuple[bool, float, float]:
    """Slices are ranked by the low end of the gap's interval, or the smallest would always come first."""
    return not result.lists, result.intervals.get("delta_e", (0, 0))[0], result.metrics.get("delta_e") or 0


def _filled(result: SliceResult, measured: MetricValues, metrics: Mapping[str, Metric]) -> SliceResult:
    return replace(
        result,
        metrics={name: measured.values.get(name) for name in metrics},
        intervals=measured.intervals,
        groups=by_group(received_columns(measured.totals), measured.totals.inputs.groups),
        estimates=measured.estimates,
    )
