"""The gate: rules that lists must meet. A rule that cannot be measured, or could never fail, is an error."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.groups import label_key
from provfair.data.run import Run
from provfair.evaluation.result import Measurement
from provfair.evaluation.rules import DIGITS, Rule

DEFAULT_MIN_LABELLED = 0.8
_FRACTIONS = "Shares are fractions: write one percent as 0.01 or 1%."


@dataclass(frozen=True)
class Check:
    """One rule, applied to the result with this name."""

    result: str
    rule: Rule
    value: float
    threshold: float

    @property
    def passed(self) -> bool:
        return self.rule.holds(self.value, self.threshold)


@dataclass(frozen=True)
class Verdict:
    """The outcome of a gate. `unprotected` groups are so small that they could get no exposure and pass."""

    checks: Sequence[Check]
    unprotected: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        checks = [vars(check) | {"rule": check.rule.text, "passed": check.passed} for check in self.checks]
        return {"passed": self.passed, "checks": checks, "unprotected": list(self.unprotected)}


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
        """From the options `max_delta_e`, `require`, `group` and `min_labelled`. Others are ignored."""
        limit = options.get("max_delta_e")
        texts = [*([] if limit is None else [f"delta_e<={limit:.12g}"]), *options.get("require", ())]
        rules = [Rule.parse(text) for text in texts]
        return cls(rules, options.get("group"), options.get("min_labelled", DEFAULT_MIN_LABELLED))

    @property
    def needs_similarity(self) -> bool:
        return any(rule.definition.needs_similarity for rule in self.rules)

    @property
    def baseline_rules(self) -> list[Rule]:
        """The rules that compare with a baseline."""
        return [rule for rule in self.rules if rule.factor is not None]

    def check(self, results: Sequence[Measurement], baseline: Measurement | None = None) -> Verdict:
        """Apply every rule to every result."""
        checks: list[Check] = []
        unprotected: list[str] = []
        for result in results:
            own = [
                Check(result.name, rule, self._value(rule, result), self._threshold(rule, result, baseline))
                for rule in self.rules
            ]
            targets = {name: shares["target"] or 0 for name, shares in result.groups.items()}
            unprotected += self._unprotected([(check.rule, check.threshold) for check in own], targets)
            checks += own
        return Verdict(checks, list(dict.fromkeys(unprotected)))

    def require_rules_can_fail(self, targets: Mapping[str, float]) -> None:
        """Refuse, before any work, what `check` would refuse given only each group's target."""
        self._unprotected([(rule, rule.constant) for rule in self.rules if rule.factor is None], targets)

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

    def _value(self, rule: Rule, result: Measurement) -> float:
        value = result.users if rule.metric == "users" else result.metrics[rule.metric]
        cannot = f"Cannot check {rule.text} on {result.name}"
        if value is None:
            raise InputError(f"{cannot}: {result.null_reasons[rule.metric]}.")
        if rule.concerns_disparity and result.empty_lists > result.users:
            raise InputError(
                f"{cannot}: {result.empty_lists:,} of its {result.empty_lists + result.users:,} lists are "
                "empty. Find out why the recommender gave none."
            )
        labelled = 1 - (result.metrics["unlabelled_exposure"] or 0)
        if rule.concerns_disparity and round(labelled, DIGITS) < self.min_labelled:
            raise InputError(
                f"{cannot}: only {labelled:.1%} of its exposure goes to labelled items, and "
                f"{option('min_labelled')} is {self.min_labelled:g}. Label more providers, or lower it."
            )
        return value

    def _threshold(self, rule: Rule, result: Measurement, baseline: Measurement | None) -> float:
        if rule.factor is None:
            return rule.constant
        if baseline is None:
            raise OptionError(
                f"The rule {rule.text} needs a baseline: give {option('baseline')}, or a re-ranked run."
            )
        if rule.needs_test and not result.same_test_split:
            raise InputError(
                f"Cannot check {rule.text}: {result.name} and {baseline.name} have different test splits. "
                f"Make both from one prepared run, or export their lists and give both one {option('test')}."
            )
        return rule.constant + rule.factor * self._value(rule, baseline)

    def _unprotected(self, limits: Sequence[tuple[Rule, float]], targets: Mapping[str, float]) -> list[str]:
        """The groups that could get no exposure and pass. Thresholds that protect nobody are an error."""
        measured = [
            name for name in targets if self.group is None or label_key(name) == label_key(self.group)
        ]
        for rule, threshold in limits:
            _require_can_fail(rule, threshold, [targets[name] for name in measured])
        limits = [(rule, threshold) for rule, threshold in limits if rule.concerns_disparity]

        def passes_unexposed(name: str) -> bool:
            # With no exposure, a group's gap equals its target and its ratio is 0.
            return all(r.holds(0 if r.metric == "exposure_ratio" else targets[name], t) for r, t in limits)

        # With two groups, one's gap is also the other's, so naming the larger still measures the smaller.
        is_single = len(measured) == 1 and len(targets) > 2
        smaller = measured if is_single else sorted(targets, key=targets.__getitem__)[:-1]
        smaller = [name for name in smaller if targets[name]]
        caps = [rule for rule, _ in limits if rule.metric != "exposure_ratio" and "<" in rule.comparison]
        if caps and smaller and all(map(passes_unexposed, smaller)):
            largest = max(smaller, key=targets.__getitem__)
            raise OptionError(
                f"The rule {caps[0].text} would pass with no exposure at all for {quoted(largest)}, whose "
                f"target is {targets[largest]:.4g}. Give a threshold below that, or add a rule such as "
                f"{option('require', quoted('exposure_ratio>=0.8'))}. {_FRACTIONS}"
            )
        return [name for name in measured if limits and targets[name] and passes_unexposed(name)]


def _require_can_fail(rule: Rule, threshold: float, targets: list[float]) -> None:
    low, high = rule.definition.low, rule.definition.high
    if rule.metric in ("delta_e", "delta_v", "delta_r"):
        high = max(max(targets), 1 - min(targets))
    elif rule.metric == "shortfall_e":
        high = max(targets)
    elif rule.metric == "exposure_ratio":
        high = 1 / sum(targets) if any(targets) else math.inf
    if rule.holds(low, threshold) and rule.holds(high, threshold):
        span = f"between {low:g} and {high:.4g}" if math.isfinite(high) else f"at least {low:g}"
        raise OptionError(
            f"The rule {rule.text} could never fail: its threshold is {threshold:g}, and {rule.metric} is "
            f"always {span} here. {_FRACTIONS}"
        )
