"""The gate: rules that lists must meet. A rule that cannot be measured, or could never fail, is an error."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, zip_longest
from math import pi, sqrt
from statistics import NormalDist
from typing import Any, TypeVar, cast

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.data.constraints import LIMIT_KINDS, Limit, LimitKind, Quota, limit_of, quotas_of
from provfair.data.groups import label_key, named_group
from provfair.data.run import Run
from provfair.data.slices import Slice, slice_key
from provfair.evaluation.experiment import decided_value
from provfair.evaluation.result import Measurement, Result
from provfair.evaluation.rules import DIGITS, Check, Reversal, Rule, SliceCheck, Verdict, unprotected_groups
from provfair.evaluation.slices import SliceResult
from provfair.metrics.estimate import LEVEL, MIN_UNITS, Interval, corrected_level
from provfair.metrics.inputs import BASELINE, PROVIDERS

DEFAULT_MIN_LABELLED = 0.8

TargetShares = Mapping[str, Mapping[str, float]]
"""Each attribute's targets by group."""

_STARVED = 0.1  # A group is starved if it gets less than this part of its target.
_LISTS_TO_STARVE = 100  # In fewer lists, a mild taste and chance may give a group next to nothing.

Measured = TypeVar("Measured", bound=Result | SliceResult)


def limit_check(rule: Rule, result: Result) -> Check:
    """On the provider or item that is furthest past its threshold, or else nearest to it."""
    limit = _limit(rule, result)
    exposure = limit.check(result.catalog, result.item_exposure / result.item_exposure.sum()).exposure
    members, sign = np.flatnonzero(limit.members), -1 if limit.is_floor else 1
    worst_first = members[np.argsort(-sign * exposure[members], kind="stable")]
    # Simes's test: one member must be far past the limit to fail, and many need be only a little past it.
    ranks = (
        sorted({*(1 << np.arange(len(members).bit_length())).tolist(), len(members)})
        if rule.with_noise
        else [1]
    )
    thresholds = [
        _with_room(limit, rank / len(members), result.effective_slots) if rule.with_noise else limit.share
        for rank in ranks
    ]
    if limit.is_floor and limit.share and thresholds[-1] <= 0:
        raise InputError(
            f"Cannot check {rule.text} on {result.name}: it has so few lists that a provider at the floor "
            "could get nothing by chance. Measure a longer log."
        )
    values = exposure[worst_first[np.array(ranks) - 1]]
    place = int(np.argmax(excess) if (excess := sign * (values - thresholds)).max() > 0 else 0)
    threshold = max(thresholds[place], 0)
    n_past = int(np.count_nonzero(np.round(sign * (exposure[members] - threshold), DIGITS) > 0))
    return Check(
        result.name,
        rule,
        float(values[place]),
        threshold,
        None,
        limit.ids(result.catalog)[int(worst_first[ranks[place] - 1])],
        n_past,
    )


def noise_room(rule: Rule, result: Result) -> float:
    """How far above its true value chance may put a gap or a Gini index."""
    if estimate := result.estimates.get(rule.metric):
        # A policy steers over requests, whoever makes them. So a heavy account cannot widen the room past
        # that of independent lists, each of which gives a group all or nothing.
        level = corrected_level(len(result.groups))
        most = NormalDist().inv_cdf((1 + level) / 2) / (2 * sqrt(result.effective_lists))
        return min(estimate.value - interval[0], most) if (interval := estimate.interval(level)) else most
    # Among equal providers, noise alone gives an index of √(providers ÷ π slots). It adds as an error does.
    of_noise = np.count_nonzero(result.catalog.active_providers) / (pi * result.effective_slots)
    return sqrt(rule.constant**2 + of_noise) - rule.constant + 1 / sqrt(result.effective_slots)


def _limit(rule: Rule, result: Result) -> Limit:
    catalog, kind, text = result.catalog, cast(LimitKind, rule.metric), str(rule.limit)
    measured = (part.attribute for part in result.by_attribute().values())
    attributes = list({groups.by: groups for groups in (*catalog.attributes, *measured)}.values())
    if rule.members is None:
        return limit_of(kind, text, catalog, attributes)
    limit = limit_of(kind, text.rpartition("=")[2], catalog, attributes)
    ids = limit.ids(catalog)
    members = limit.members & np.fromiter(map(rule.members.__contains__, ids), np.bool_, len(ids))
    if not members.any():
        raise InputError(f"Cannot check {rule.text} on {result.name}: the catalog has none of that group.")
    return replace(limit, members=members)


def _with_room(limit: Limit, part: float, slots: float) -> float:
    """The share that chance takes no such `part` of the members past. A member's slots are a Poisson count.

    Its upper tail is long, so a cap's room is taken on the square root.
    """
    margin = NormalDist().inv_cdf(1 - (1 - LEVEL) * part) / sqrt(slots)
    return (
        limit.share - margin * sqrt(limit.share) if limit.is_floor else (sqrt(limit.share) + margin / 2) ** 2
    )


@dataclass(frozen=True)
class Gate:
    """The rules, and how to apply them.

    Attributes:
        group: the one group whose disparity was measured, or None for the worst group's.
        min_labelled: the share of exposure that must be labelled for a rule on disparity to be checked.
    """

    rules: Sequence[Rule] = ()
    group: str | None = None
    min_labelled: float = DEFAULT_MIN_LABELLED

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Gate":
        """From the options of `evaluate` that give rules, `group` and `min_labelled`. Others are ignored."""

        def at_most(metric: str, name: str) -> list[Rule]:
            return [] if options.get(name) is None else [Rule.at_most(metric, options[name])]

        rules = [
            *at_most("delta_e", "max_delta_e"),
            *map(Rule.parse, options.get("require", ())),
            *(Rule.of_limit(kind, text) for kind in LIMIT_KINDS for text in options.get(kind, ())),
            *at_most("provider_gini", "max_gini"),
            *map(Rule.of_quota, quotas_of(options.get("max_per", ()), options.get("max_per_provider"))),
        ]
        return cls(rules, options.get("group"), options.get("min_labelled", DEFAULT_MIN_LABELLED))

    @property
    def needs_similarity(self) -> bool:
        return any(rule.definition.needs_similarity for rule in self.rules)

    @property
    def quotas(self) -> list[Quota]:
        return [rule.quota for rule in self.rules if rule.quota]

    @property
    def baseline_rules(self) -> list[Rule]:
        """The rules that compare with a baseline."""
        return [rule for rule in self.rules if rule.factor is not None]

    def check(self, results: Sequence[Measurement], baseline: Measurement | None = None) -> Verdict:
        """Apply every rule to every result, and to each attribute that it is about."""
        checks: list[Check] = []
        unprotected: list[str] = []
        reversals: list[Reversal] = []
        irreversible = False
        for result in results:
            attributes = result.by_attribute()
            checked = [
                (by, self._check(rule, by, result, baseline))
                for rule in self.rules
                for by in rule.attributes_among(attributes)
            ]
            checks += [check for _, check in checked]
            targets = {
                by: {name: shares["target"] or 0 for name, shares in part.groups.items()}
                for by, part in attributes.items()
            }
            unprotected += self._unprotected([(by, c.rule, c.threshold) for by, c in checked], targets)
            irreversible |= any(by is None and not check.passed for by, check in checked)
            for by, part in attributes.items():
                on_part = [check for name, check in checked if name == by]
                reversal = next(_reversals(on_part, part, baseline and _part(baseline, by)), None)
                reversals += [reversal] if reversal else []
                irreversible |= reversal is None and not all(check.passed for check in on_part)
        # One failure reverses a pass, but a failed gate passes only if every failure goes.
        passed = all(check.passed for check in checks)
        reversals = [
            reversal for reversal in reversals if reversal.check.passed != passed and not irreversible
        ]
        return Verdict(checks, list(dict.fromkeys(unprotected)), reversals)

    def require_rules_can_fail(self, targets: TargetShares) -> None:
        """Refuse, before any work, what `check` would refuse given only each group's target."""
        pairs = [(by, rule) for rule in self.rules for by in rule.attributes_among(targets)]
        self._unprotected([(by, rule, rule.constant) for by, rule in pairs if rule.factor is None], targets)

    def require_chosen_groups(self, run: Run, by: object) -> None:
        """Refuse to gate on popularity by default, so that a forgotten provider table cannot pass."""
        chosen = by or run.catalog.groups or run.settings.chose_groups
        for rule in self.rules:
            if rule.definition.concerns_groups and not chosen:
                raise OptionError(
                    f"The rule {rule.text} is about groups, and none were chosen. Give "
                    f"{option('providers', 'FILE')}, or {option('by', 'popularity')} to gate on the short "
                    "head and the tail."
                )

    def _check(self, rule: Rule, by: str | None, result: Measurement, baseline: Measurement | None) -> Check:
        attribute = by if result.attributes else None
        part = _part(result, by)
        if rule.limit and isinstance(result, Result):
            check = limit_check(rule, result)
            self._require_coverage(rule, result, None)
            return check
        if rule.quota and isinstance(result, Result):
            return Check(result.name, rule, self._most_of_one_class(rule, rule.quota, result), rule.constant)
        value = self._value(rule, part, attribute)
        if rule.factor is None:
            room = noise_room(rule, part) if rule.with_noise and isinstance(part, Result) else 0
            return Check(result.name, rule, value, rule.constant + room, attribute)
        if baseline is None:
            raise OptionError(
                f"The rule {rule.text} needs a baseline: give {option('baseline')}, or a re-ranked run."
            )
        if rule.needs_test and not result.same_test_split:
            raise InputError(
                f"Cannot check {rule.text}: {result.name} and {baseline.name} have different test splits. "
                f"Make both from one prepared run, or export their lists and give both one {option('test')}."
            )
        before = self._value(rule, _part(baseline, by), attribute)
        if rule.compares_outcomes and isinstance(result, Result) and isinstance(baseline, Result):
            value = decided_value(rule, result, baseline)
        return Check(result.name, rule, value, rule.constant + rule.factor * before, attribute)

    def _most_of_one_class(self, rule: Rule, quota: Quota, result: Result) -> int:
        cannot, exposure = _cannot(rule, result, None), result.item_exposure
        if quota.by not in result.most_per:
            raise InputError(f"{cannot}: that takes whole lists.")
        has_class = np.diff(quota.classes(result.catalog).links.indptr) > 0
        covered = float(exposure[has_class].sum() / exposure.sum())
        self._require_share(
            cannot, covered, f"exposure goes to items with a {quota.by}", "Fill in more of that column"
        )
        return result.most_per[quota.by]

    def _value(self, rule: Rule, result: Measurement, attribute: str | None) -> float:
        values = {"users": result.users, **result.metrics}
        if (value := values[rule.metric]) is None:
            reason = {"users": "it names no users", **result.null_reasons}[rule.metric]
            raise InputError(f"{_cannot(rule, result, attribute)}: {reason}.")
        self._require_coverage(rule, result, attribute)
        return value

    def _require_coverage(self, rule: Rule, result: Measurement, attribute: str | None) -> None:
        cannot = _cannot(rule, result, attribute)
        if rule.concerns_disparity and result.empty_lists > result.lists:
            raise InputError(
                f"{cannot}: {result.empty_lists:,} of its {result.empty_lists + result.lists:,} lists are "
                "empty. Find out why the recommender gave none."
            )
        labelled, needs = 1 - (result.metrics["unlabelled_exposure"] or 0), rule.definition.needs
        covered = (
            (rule.concerns_disparity, labelled, "exposure goes to labelled items", "Label more providers"),
            (
                PROVIDERS in needs,
                result.with_provider,
                "exposure goes to items with a provider",
                "Name more providers",
            ),
            (
                BASELINE in needs,
                result.with_baseline,
                "lists are in the baseline too",
                "Compare the same users",
            ),
        )
        for applies, share, what, remedy in covered:
            if applies:
                self._require_share(cannot, share, what, remedy)

    def _require_share(self, cannot: str, share: float, what: str, remedy: str) -> None:
        if round(share, DIGITS) < self.min_labelled:
            raise InputError(
                f"{cannot}: only {share:.1%} of its {what}, and {option('min_labelled')} is "
                f"{self.min_labelled:g}. {remedy}, or lower it."
            )

    def _unprotected(
        self, limits: Sequence[tuple[str | None, Rule, float]], targets: TargetShares
    ) -> list[str]:
        """`limits` are thresholds, each with its rule and the attribute that it is on, if any."""
        named = named_group(self.group, targets)
        unprotected = unprotected_groups([(r, t) for by, r, t in limits if by is None], {}, None, None)
        for by, shares in targets.items():
            on_attribute = [(rule, threshold) for name, rule, threshold in limits if name == by]
            unprotected += unprotected_groups(
                on_attribute, shares, named.get(by), by if len(targets) > 1 else None
            )
        return unprotected


def _cannot(rule: Rule, result: Measurement, attribute: str | None) -> str:
    return f"Cannot check {rule.text} on {result.name}" + (f" by {attribute}" if attribute else "")


def _part(measurement: Measurement, by: str | None) -> Measurement:
    """The measurement by one attribute, whose name two inputs may spell differently, or else the whole."""
    parts = measurement.by_attribute().items()
    return next((part for name, part in parts if by and label_key(name) == label_key(by)), measurement)


def _reversals(
    checks: Sequence[Check], result: Measurement, baseline: Measurement | None
) -> Iterator[Reversal]:
    """The plausible labels that would reverse the outcome of one attribute's checks, the likeliest first."""

    def relabelled(check: Check, case: int) -> Check:
        rule, values = check.rule, result.if_labelled.get(check.rule.metric)
        if values is None:
            return check
        if rule.factor is not None and baseline and (before := baseline.if_labelled.get(rule.metric)):
            check = replace(check, threshold=rule.constant + rule.factor * before[case])
        return replace(check, value=values[case])

    passed = all(check.passed for check in checks)
    for case, (name, part) in enumerate(zip(cycle(result.groups), result.if_labelled.get("part", ()))):
        others = [relabelled(check, case) for check in checks]
        if all(other.passed for other in others) != passed:
            changed = (new for new, old in zip(others, checks, strict=True) if new.passed != old.passed)
            yield Reversal(name, part, next(changed))


# The gate on slices. Some are past any threshold by chance, so each is judged by its interval.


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
        if result.slices and rule.is_sliced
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
