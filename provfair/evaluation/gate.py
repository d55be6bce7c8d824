"""The gate: rules that lists must meet. A rule that cannot be measured, or could never fail, is an error."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.data.constraints import LIMIT_KINDS, Quota, quotas_of
from provfair.data.groups import label_key
from provfair.data.named_group import named_group
from provfair.data.run import Run
from provfair.evaluation.limits import limit_check, noise_room
from provfair.evaluation.result import Measurement, Result
from provfair.evaluation.rules import DIGITS, Rule
from provfair.evaluation.safeguards import unprotected_groups
from provfair.evaluation.verdict import Check, Reversal
from provfair.evaluation.verdict import Verdict as Verdict
from provfair.metrics.inputs import BASELINE, PROVIDERS

DEFAULT_MIN_LABELLED = 0.8

TargetShares = Mapping[str, Mapping[str, float]]
"""Each attribute's targets by group."""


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
    """The groups that would reverse the outcome of one attribute's checks, given all its unlabelled items."""

    def relabelled(check: Check, group: int) -> Check:
        rule, values = check.rule, result.if_labelled.get(check.rule.metric)
        if values is None:
            return check
        if rule.factor is not None and baseline and (before := baseline.if_labelled.get(rule.metric)):
            check = replace(check, threshold=rule.constant + rule.factor * before[group])
        return replace(check, value=values[group])

    passed = all(check.passed for check in checks)
    for group, name in enumerate(result.groups):
        others = [relabelled(check, group) for check in checks]
        if all(other.passed for other in others) != passed:
            yield Reversal(
                name, next(new for new, old in zip(others, checks, strict=True) if new.passed != old.passed)
            )
