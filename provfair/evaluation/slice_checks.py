"""The gate on slices. Some are past any threshold by chance, so each is judged by its interval."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.data.groups import label_key
from provfair.evaluation.result import Result
from provfair.evaluation.rules import Rule
from provfair.evaluation.slices.results import SliceResult, slice_name
from provfair.evaluation.verdict import SliceCheck
from provfair.metrics.estimate import MIN_UNITS, Interval, corrected_level
from provfair.metrics.slicing import Slice

Measured = TypeVar("Measured", Result, SliceResult)


def slice_checks(
    rules: Sequence[Rule], results: Sequence[Result], baseline: Result | None, min_labelled: float
) -> list[SliceCheck]:
    """Every rule whose metric the slices have, on each of them."""
    cases = [
        (result, rule, by)
        for result in results
        for rule in rules
        if result.slices and rule.definition.sliced
        for by in rule.attributes_among(result.by_attribute()) or [None]
    ]
    level = corrected_level(sum(len(result.slices) * _n_gaps(result, rule, by) for result, rule, by in cases))
    earlier = {_key(own.slice, own.period): own for own in (baseline.slices if baseline else ())}
    checks = []
    for result, rule, by in cases:
        if result.outage and rule.concerns_disparity:
            raise InputError(
                f"Cannot check {rule.text} on {result.name}: the lists were mostly empty in {result.outage}. "
                "Find out why the recommender gave none."
            )
        for own in result.slices:
            part, threshold = _part(own, by), rule.constant
            if rule.concerns_disparity:
                _require_labels(result.name, rule, part, level, min_labelled)
            if (value := part.metrics[rule.metric]) is None:
                value = math.nan  # It has no interval either, and so counts as too small to tell.
            interval = _interval(part, rule.metric, level)
            if rule.factor is not None and baseline:
                before = next(_counterparts(own, earlier), None)
                reference = _part(before, by) if before else _part(baseline, by)
                then, ends = reference.metrics.get(rule.metric) or 0, _interval(reference, rule.metric, level)
                threshold += rule.factor * then
                low, high = (rule.factor * (end - then) for end in ends or (then, then))
                interval = (interval[0] - high, interval[1] - low) if interval and ends else None
            plain = result.name, rule, value, threshold, by if result.attributes else None
            checks.append(SliceCheck(*plain, slice=own.slice, period=own.period, interval=interval))
    return checks


def _n_gaps(result: Result, rule: Rule, by: str | None) -> int:
    """The worst of several groups is one more choice among many. Two groups have one gap between them."""
    n_groups = len(_part(result, by).groups)
    return n_groups if rule.concerns_disparity and n_groups > 2 else 1


def _key(values: Slice, period: str | None) -> tuple[tuple[str | None, ...], ...]:
    return tuple(map(label_key, values)), tuple(own and label_key(own) for own in values.values()), (period,)


def _counterparts(own: SliceResult, earlier: Mapping[Any, SliceResult]) -> Iterator[SliceResult]:
    """A baseline from another month has the slice, but not the period. A smaller one may have too little."""
    keys = _key(own.slice, own.period), _key(own.slice, None)
    return (earlier[key] for key in keys if key in earlier and earlier[key].units >= MIN_UNITS)


def _part(measured: Measured, by: str | None) -> Measured:
    parts: Mapping[str, Any] = measured.attributes
    return next((own for name, own in parts.items() if by and label_key(name) == label_key(by)), measured)


def _interval(measured: Result | SliceResult, metric: str, level: float) -> Interval | None:
    estimate = measured.estimates.get(metric)
    if estimate is None or (isinstance(measured, SliceResult) and measured.units < MIN_UNITS):
        return None
    return estimate.interval(level)


def _require_labels(name: str, rule: Rule, own: SliceResult, level: float, min_labelled: float) -> None:
    unlabelled = _interval(own, "unlabelled_exposure", level)
    if unlabelled and unlabelled[0] > 1 - min_labelled:
        raise InputError(
            f"Cannot check {rule.text} on {name}: in {slice_name(own.slice, own.period)} only "
            f"{1 - (own.metrics['unlabelled_exposure'] or 0):.1%} of exposure goes to labelled items, and "
            f"{option('min_labelled')} is {min_labelled:g}. Label more providers, or lower it."
        )
