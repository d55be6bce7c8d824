"""The metrics of each slice of a log, over all time and in each period."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from provfair.data.arrays import Bools
from provfair.evaluation.slices.series import Series
from provfair.metrics.estimate import MIN_UNITS, Extreme, Interval
from provfair.metrics.group_columns import by_group, received_columns
from provfair.metrics.metric import Metric
from provfair.metrics.registry import METRICS
from provfair.metrics.slicing import Slice, Slicing
from provfair.metrics.totals import Totals
from provfair.metrics.values import MetricValues


@dataclass(frozen=True, eq=False)
class SliceResult:
    """The lists of one slice in one period.

    Attributes:
        period: its first day, or None for all time.
        lists: for a log of impressions, their number.
        users: None where the log names none.
        metrics: those that have an interval and can be taken apart. With several attributes, the worst.
        attributes: with several, the result by each.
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

    @property
    def units(self) -> int:
        """How many independent observations there are."""
        return self.users or self.lists

    def to_dict(self) -> dict[str, Any]:
        where = {"slice": dict(self.slice), "period": self.period, "lists": self.lists, "users": self.users}
        parts = {by: own._values() for by, own in self.attributes.items()}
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


def slice_results(attributes: Sequence[Totals], shown: Bools) -> list[SliceResult]:
    """All the lists by period, and then the slices, worst first: each over all time, and then by period."""
    slicing, inputs = attributes[0].inputs.slicing, attributes[0].inputs
    assert slicing is not None
    log = inputs.log
    metrics = {name: own for name, own in METRICS.items() if own.sliced and not own.unmet_need(inputs)}
    lists = slicing.counts(shown, None)
    users = slicing.counts(shown, log.people) if log.people else lists
    by_slice = []
    for number, each in enumerate(zip(*map(Series.each, attributes), strict=True)):
        own_lists = lists[number]
        if log.by_row:
            impressions = each[0].sums["visibility"][:-1].sum(axis=(0, 2))
            own_lists = np.append(impressions, impressions.sum()).round()
        counts = own_lists.astype(int).tolist(), users[number].tolist() if log.unit == "user" else None
        by_slice.append(list(_results(each, slicing.periods, metrics, *counts)))
    by_slice[1:] = sorted(filter(None, by_slice[1:]), key=lambda own: _badness(own[0]), reverse=True)
    return [result for own in by_slice for result in own]


def worst_outage(slicing: Slicing, shown: Bools, empty: Bools) -> str | None:
    """In words, the slice or period with most empty lists, among those whose lists were mostly empty."""
    if not empty.any():
        return None
    filled, missing = (slicing.counts(own, None) for own in (shown, empty))
    missing[(missing <= filled) | (missing < MIN_UNITS)] = 0
    if not missing.any():
        return None
    # Where one period has them all, it comes before all time.
    number, period = divmod(int(missing.argmax()), missing.shape[1])
    name = slice_name(slicing.all_slices[number], [*slicing.periods, None, None][period])
    return f"{name} ({missing[number, period]:,} of {(missing + filled)[number, period]:,})"


def _badness(result: SliceResult) -> tuple[float, float]:
    """The gap that is sure comes before the gap that was seen, or the smallest slices would always lead."""
    return result.intervals.get("delta_e", (0, 0))[0], result.metrics.get("delta_e") or 0


def _results(
    each: Sequence[Series],
    periods: Sequence[str],
    metrics: Mapping[str, Metric],
    lists: Sequence[int],
    users: Sequence[int] | None,
) -> Iterator[SliceResult]:
    """`each` has one slice by every attribute. The counts are by period, and last over all time."""
    for number in [-1] * bool(each[0].of) + list(range(len(periods))):
        if not lists[number]:
            continue
        span, period = (slice(None), None) if number < 0 else (slice(number, number + 1), periods[number])
        totals = [series.totals(span, (users or lists)[number]) for series in each]
        measured = MetricValues.of_totals(totals, metrics)
        empty = SliceResult(
            each[0].of, period, lists[number], users[number] if users else None, {}, {}, {}, {}
        )
        results = {own.totals.inputs.groups.by: _filled(empty, own, metrics) for own in measured}
        if len(each) == 1:
            yield from results.values()
        else:
            worst = _filled(empty, MetricValues.worst_of(measured, metrics), metrics)
            yield replace(worst, attributes=results)


def _filled(result: SliceResult, measured: MetricValues, metrics: Mapping[str, Metric]) -> SliceResult:
    return replace(
        result,
        metrics={name: measured.values.get(name) for name in metrics},
        intervals=measured.intervals,
        groups=by_group(received_columns(measured.totals), measured.totals.inputs.groups),
        estimates=measured.estimates,
    )
