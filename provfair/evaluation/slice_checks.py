"""The gate on slices. Some are past any threshold by chance, so each is judged by its interval."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, TypeVar

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.data.groups import label_key
from provfair.evaluation.result import Result
from provfair.evaluation.rules import Rule
from provfair.evaluation.slices.results import SliceResult, slice_key
from provfair.evaluation.verdict import SliceCheck
from provfair.metrics.estimate import MIN_UNITS, Interval, corrected_level
from provfair.metrics.slicing import Slice

_STARVED = 0.1  # A group is starved if it gets less than this part of its target.
_LISTS_TO_STARVE = 100  # In fewer lists, a mild taste and chance may give a group next to nothing.

Measured = TypeVar("Measured", bound=Result | SliceResult)


def slice_checks(
    rules: Sequence[Rule], results: Sequence[Result], baseline: Result | None, min_labelled: float
) -> list[SliceCheck]:
    """Every rule whose metric the slices have, on each of them and on the time since each shift."""
    for result in results:
        _require_traffic(result)
    parts = {result.name: [*result.slices, *_stretches(result)] for result in results}
    cases = [
        (result, rule, by)
        for result in results
        for rule in rules
        if result.slices and rule.definition.sliced
        for by in rule.attributes_among(result.by_attribute()) or [None]
    ]
    level = corrected_level(
        sum(len(parts[result.name]) * _n_gaps(result, rule, by) for result, rule, by in cases)
    )
    earlier = {
        (slice_key(sliced.slice), sliced.period): sliced for sliced in (baseline.slices if baseline else ())
    }
    checks = []
    for result, rule, by in cases:
        for sliced in parts[result.name]:
            if rule.concerns_disparity:
                _require_labels(result.name, rule, sliced, by, level, min_labelled)
            reference = (
                _counterpart(sliced, baseline, earlier) if baseline and rule.factor is not None else None
            )
            check = _check(result, rule, by, sliced, reference, level)
            if check.is_suspect and result.history and (found := result.history.without_heavy(sliced)):
                rest, heavy = found
                again = _check(result, rule, by, rest, reference, level)
                check = _repeated(
                    check, again, heavy, _starves(_by_attribute(sliced, by), _by_attribute(rest, by), heavy)
                )
            checks.append(check)
    return checks


def _check(
    result: Result,
    rule: Rule,
    by: str | None,
    sliced: SliceResult,
    reference: Result | SliceResult | None,
    level: float,
) -> SliceCheck:
    part, threshold = _by_attribute(sliced, by), rule.constant
    if (value := part.metrics[rule.metric]) is None:
        value = math.nan  # It has no interval either, and so is undecided.
    interval = _interval(part, rule.metric, level)
    if reference and rule.factor is not None:
        before = _by_attribute(reference, by)
        then, ends = before.metrics.get(rule.metric) or 0, _interval(before, rule.metric, level)
        threshold += rule.factor * then
        low, high = (rule.factor * (end - then) for end in ends or (then, then))
        interval = (interval[0] - high, interval[1] - low) if interval and ends else None
    return SliceCheck(
        result.name, rule, value, threshold, by if result.attributes else None, part=sliced, interval=interval
    )


def _repeated(check: SliceCheck, again: SliceCheck, heavy: float, starves: bool) -> SliceCheck:
    """The check, given its outcome without the heavy accounts. Accounts that starve a group still count."""
    if again.passed and starves and again.interval:
        low, high = (check.value + (1 - heavy) * (end - again.value) for end in again.interval)
        again = replace(check, interval=(low, high))
    return replace(check, heavy=heavy, interval=check.interval if again.passed else again.interval)


def _starves(whole: SliceResult, rest: SliceResult, heavy: float) -> bool:
    """Whether accounts with most of the exposure show a group next to nothing. Taste seldom does that."""
    has_most = heavy > 0.5 and heavy * whole.lists >= _LISTS_TO_STARVE
    return has_most and any(
        (shares["exposure"] or 0) - (1 - heavy) * (rest.groups[name]["exposure"] or 0)
        < _STARVED * heavy * (shares["target"] or 0)
        for name, shares in whole.groups.items()
        if shares["target"]
    )


def _require_traffic(result: Result) -> None:
    if result.outage:
        raise InputError(
            f"Cannot check {result.name}: the lists were mostly empty in {result.outage}. Find out why the "
            f"recommender gave none, or why their positions lie past {option('k')}."
        )
    if result.vanished:
        raise InputError(
            f"Cannot check {result.name}: it has no rows for {result.vanished}, which the baseline has. Find "
            f"out where they went. If they are meant to be gone, leave them out with {option('where')}."
        )


def _stretches(result: Result) -> Iterator[SliceResult]:
    """The time from each shift to the slice's next. Periods that are too small alone may fail together."""
    dates: dict[object, tuple[Slice, set[str]]] = {}
    for change in result.changes:
        dates.setdefault(slice_key(change.slice), (change.slice, set()))[1].add(change.since)
    for values, days in dates.values():
        for since, until in zip_longest(sorted(days), sorted(days)[1:]):
            if result.history and (stretch := result.history.stretch(values, since, until)):
                yield stretch


def _n_gaps(result: Result, rule: Rule, by: str | None) -> int:
    """The worst of several groups is one more choice among many. Two groups have one gap between them."""
    n_groups = len(_by_attribute(result, by).groups)
    return n_groups if rule.concerns_disparity and n_groups > 2 else 1


def _counterpart(
    sliced: SliceResult, baseline: Result, earlier: Mapping[Any, SliceResult]
) -> Result | SliceResult:
    """A baseline from another month has the slice, but not the period. A smaller one may have too little."""
    key, history = slice_key(sliced.slice), baseline.history
    same = (
        history.stretch(sliced.slice, sliced.since, sliced.until)
        if sliced.since and history
        else earlier.get((key, sliced.period))
    )
    return next((one for one in (same, earlier.get((key, None))) if one and one.units >= MIN_UNITS), baseline)


def _by_attribute(measured: Measured, by: str | None) -> Measured:
    parts: Mapping[str, Any] = measured.attributes
    return next((part for name, part in parts.items() if by and label_key(name) == label_key(by)), measured)


def _interval(measured: Result | SliceResult, metric: str, level: float) -> Interval | None:
    estimate = measured.estimates.get(metric)
    if estimate is None or (isinstance(measured, SliceResult) and measured.units < MIN_UNITS):
        return None
    return estimate.interval(level)


def _require_labels(
    name: str, rule: Rule, sliced: SliceResult, by: str | None, level: float, min_labelled: float
) -> None:
    part = _by_attribute(sliced, by)
    unlabelled = _interval(part, "unlabelled_exposure", level)
    if unlabelled and unlabelled[0] > 1 - min_labelled:
        raise InputError(
            f"Cannot check {rule.text} on {name}: in {sliced.name} only "
            f"{1 - (part.metrics['unlabelled_exposure'] or 0):.1%} of exposure goes to labelled items, and "
            f"{option('min_labelled')} is {min_labelled:g}. Label more providers, or lower it."
        )
