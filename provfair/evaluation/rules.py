"""The rules of a gate, such as `ndcg>=0.98*baseline`, the refusal of useless ones, and the verdict."""

import math
import operator
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from provfair.core.errors import OptionError
from provfair.core.options import parse_number
from provfair.core.spelling import option
from provfair.core.text import quoted, suggestion
from provfair.data.constraints import PROVIDER, Amount, LimitKind, Quota
from provfair.data.slices import Slice
from provfair.evaluation.slices import SliceResult
from provfair.metrics.estimate import Interval
from provfair.metrics.metric import Metric
from provfair.metrics.registry import METRICS, RULED

DIGITS = 12  # later digits depend on the order of summing, and must not decide whether a build passes

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?%?"
_RULE = re.compile(
    rf"(?:(?P<attribute>[^<>]+)\.)?(?P<metric>\w+)(?P<comparison><=|>=|<|>)"
    rf"(?:(?P<number>-?{_NUMBER})|(?P<factor>{_NUMBER})\*baseline|baseline(?P<shift>[-+]{_NUMBER})?)"
)
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}

_FRACTIONS = "Shares are fractions: write one percent as 0.01 or 1%."


@dataclass(frozen=True)
class Rule:
    """Compares `metric` with `factor` × baseline + `constant`. `factor` is None if there is no baseline.

    A rule on a metric that each attribute has holds for every attribute, unless it names its `attribute`.

    Attributes:
        limit: for a floor or a cap, its `[GROUP=]AMOUNT`. The catalog turns that into a threshold.
        members: the ids of that group's providers or items, where no attribute has its label.
        with_noise: whether the threshold leaves room for sampling noise, as a policy's does.
        on_changed_slots: whether clicks or revenue are compared on the slots in which two arms differ.
    """

    text: str
    metric: str
    comparison: str
    constant: float
    factor: float | None = None
    attribute: str | None = None
    limit: str | None = None
    members: frozenset[str] | None = field(default=None, repr=False)
    with_noise: bool = False
    quota: Quota | None = None
    on_changed_slots: bool = False

    @classmethod
    def of_limit(cls, kind: LimitKind, text: str) -> "Rule":
        """
        >>> Rule.of_limit("provider_floor", "female=0.2x").text
        'provider_floor[female]>=0.2x'
        """
        group, _, amount = text.rpartition("=")
        name, comparison = f"{kind}[{group}]" if group else kind, ">=" if kind == "provider_floor" else "<="
        return cls(
            f"{name}{comparison}{amount.strip()}",
            kind,
            comparison,
            Amount.parse(amount, option(kind)).value,
            limit=text,
        )

    @classmethod
    def of_quota(cls, quota: Quota) -> "Rule":
        metric, column = ("max_per_provider", "") if quota.by == PROVIDER else ("max_per", f"[{quota.by}]")
        return cls(f"{metric}{column}<={quota.most}", metric, "<=", quota.most, quota=quota)

    @classmethod
    def at_most(cls, metric: str, value: float) -> "Rule":
        return cls(f"{metric}<={value:.12g}", metric, "<=", value)

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """Read a rule, ignoring spaces and case.

        >>> rule = Rule.parse("Gender.delta_e <= 90% * baseline")
        >>> rule.text, rule.attribute, rule.metric, rule.factor
        ('gender.delta_e<=90%*baseline', 'gender', 'delta_e', 0.9)
        """
        written = compact(text)
        match = _RULE.fullmatch(written)
        if match is None:
            raise OptionError(
                f"{option('require')} cannot read {quoted(text)}. Write a rule in quotes, such as "
                "'delta_e<=0.01', 'ndcg>=0.98*baseline' or 'coverage>=baseline-0.02'."
            )
        known = [*METRICS, "users"]
        if match["metric"] not in known:
            hint = suggestion(match["metric"], known) or f" The metrics are {', '.join(known)}."
            raise OptionError(
                f"{option('require')} names {quoted(match['metric'])}, which is not a metric.{hint}"
            )
        constant = parse_number(match["number"] or match["shift"] or "0")
        factor = None if match["number"] else parse_number(match["factor"] or "1")
        if not math.isfinite(constant + (factor or 0)):
            raise OptionError(f"The number in the rule {quoted(text)} is too large.")
        rule = cls(written, match["metric"], match["comparison"], constant, factor, match["attribute"])
        if rule.attribute == "changed_slots" and rule.compares_outcomes:
            return replace(rule, attribute=None, on_changed_slots=True)
        if rule.attribute and not rule.definition.per_attribute:
            raise OptionError(
                f"The rule {written} names an attribute, but {rule.metric} is the same for all of them. "
                f"Leave out {quoted(rule.attribute + '.')}."
            )
        return rule

    def attributes_among(self, names: Collection[str]) -> Sequence[str | None]:
        """Those of the measured attributes that the rule is checked on, or None for the lists as a whole."""
        if self.attribute is None:
            return list(names) if self.definition.per_attribute else [None]
        if named := [name for name in names if compact(name) == self.attribute]:
            return named
        measured = " and ".join(quoted(name) for name in names if name) or "no attribute"
        raise OptionError(
            f"The rule {self.text} is about {quoted(self.attribute)}, and the lists are measured by "
            f"{measured}. Correct the rule, or add the attribute with {option('by')}."
        )

    @property
    def definition(self) -> Metric:
        return RULED[self.metric]

    @property
    def concerns_disparity(self) -> bool:
        return self.definition.family in ("disparity", "ranking fairness")

    @property
    def compares_outcomes(self) -> bool:
        """Clicks and revenue are so noisy that only their interval can decide such a rule."""
        return self.definition.family == "outcomes" and self.factor is not None

    @property
    def is_sliced(self) -> bool:
        """Whether it is checked on each slice too."""
        return self.definition.sliced and not self.on_changed_slots

    @property
    def needs_test(self) -> bool:
        return self.definition.needs_test

    def holds(self, value: float, threshold: float) -> bool:
        return bool(_COMPARISONS[self.comparison](round(value, DIGITS), round(threshold, DIGITS)))


def compact(text: str) -> str:
    return "".join(text.lower().split())


def unprotected_groups(
    limits: Sequence[tuple[Rule, float]],
    targets: Mapping[str, float],
    group: str | None,
    attribute: str | None,
) -> list[str]:
    """The groups that could get no exposure and pass. Thresholds that protect nobody are an error.

    Args:
        limits: the rules on one attribute, each with its threshold.
        group: the one group whose disparity is measured, if any.
        attribute: its name, if it is one of several.
    """
    measured = list(targets) if group is None else [group]
    where, prefix = (f" of {quoted(attribute)}", f"{attribute}:") if attribute else ("", "")
    for rule, threshold in limits:
        _require_can_fail(
            rule, threshold, targets, measured, f"by {quoted(attribute)}" if attribute else "here"
        )
    limits = [(rule, threshold) for rule, threshold in limits if rule.definition.family == "disparity"]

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
            f"The rule {caps[0].text} would pass with no exposure at all for {quoted(largest)}{where}, whose "
            f"target is {targets[largest]:.4g}. Give a threshold below that, or add a rule such as "
            f"{option('require', quoted('exposure_ratio>=0.8'))}. {_FRACTIONS}"
        )
    return [prefix + name for name in measured if limits and targets[name] and passes_unexposed(name)]


def _require_can_fail(
    rule: Rule, threshold: float, targets: Mapping[str, float], measured: Sequence[str], where: str
) -> None:
    low, high, shares = rule.definition.low, rule.definition.high, [targets[name] for name in measured]
    if rule.metric in ("delta_e", "delta_v", "delta_r"):
        high = max(max(shares), 1 - min(shares))
    elif rule.metric == "shortfall_e":
        high = max(shares)
    elif rule.metric == "exposure_ratio":
        high = 1 / sum(shares) if any(shares) else math.inf
    elif rule.metric == "reo":  # when one group has all the hits
        high = math.sqrt(len(targets) - 1)
    if rule.holds(low, threshold) and rule.holds(high, threshold):
        span = f"between {low:.4g} and {high:.4g}" if math.isfinite(high) else f"at least {low:g}"
        raise OptionError(
            f"The rule {rule.text} could never fail: its threshold is {threshold:g}, and {rule.metric} is "
            f"always {span} {where}. {_FRACTIONS}"
        )


@dataclass(frozen=True)
class Check:
    """One rule, applied to the result with this name and, if it has several, to one of its attributes.

    For a floor or a cap, the value is that of one `member`, and `members_past` are past the threshold.
    """

    result: str
    rule: Rule
    value: float
    threshold: float
    attribute: str | None = None
    member: str | None = None
    members_past: int | None = None

    @property
    def passed(self) -> bool:
        return self.rule.holds(self.value, self.threshold)

    @property
    def text(self) -> str:
        """The rule, with the attribute that it was checked on."""
        is_implied = self.attribute is not None and self.rule.attribute is None
        return f"{self.attribute}.{self.rule.text}" if is_implied else self.rule.text

    def to_dict(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(Check)}
        return values | {"rule": self.rule.text, "passed": self.passed, "slice": {}, "period": None}


@dataclass(frozen=True, kw_only=True)
class SliceCheck(Check):
    """A check on one slice and period of a log, which fails only if its whole interval does.

    Attributes:
        value: NaN if the slice has none.
        interval: corrected for the number of checks, and widened by any noise in the baseline. None if there
            are too few users for one. If the check fails when it is repeated, it is the one that failed.
        heavy: the part of the exposure that went to heavy accounts, if the check was repeated without them.
    """

    part: SliceResult = field(repr=False)
    interval: Interval | None
    heavy: float | None = None

    @property
    def slice(self) -> Slice:
        return self.part.slice

    @property
    def period(self) -> str | None:
        return self.part.period

    @property
    def passed(self) -> bool:
        return not self.interval or any(self.rule.holds(end, self.threshold) for end in self.interval)

    @property
    def too_small(self) -> bool:
        """Whether the check is undecided: the truth could lie on either side of the threshold."""
        return not self.interval or len({self.rule.holds(end, self.threshold) for end in self.interval}) > 1

    @property
    def is_suspect(self) -> bool:
        """Whether it is undecided, with a value past the threshold."""
        return self.too_small and not (math.isnan(self.value) or self.rule.holds(self.value, self.threshold))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "value": None if math.isnan(self.value) else self.value,
            "slice": dict(self.slice),
            "period": self.period,
            "since": self.part.since,
            "until": self.part.until,
            "heavy": self.heavy,
            "interval": self.interval and [*self.interval],
            "too_small": self.too_small,
        }


@dataclass(frozen=True)
class Reversal:
    """How a check would come out if a `part` of the unlabelled items belonged to `group`."""

    group: str
    part: float
    check: Check


@dataclass(frozen=True)
class Verdict:
    """The outcome of a gate.

    Attributes:
        checks: those on the totals.
        unprotected: groups so small that they could get no exposure and pass.
        reversals: labels for the unlabelled items that would give the opposite outcome.
    """

    checks: Sequence[Check]
    unprotected: Sequence[str] = ()
    reversals: Sequence[Reversal] = ()
    slice_checks: Sequence[SliceCheck] = ()

    @property
    def undecided(self) -> list[SliceCheck]:
        return [check for check in self.slice_checks if check.too_small]

    @property
    def every_check(self) -> list[Check]:
        return [*self.checks, *self.slice_checks]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.every_check)

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "checks": [check.to_dict() for check in self.every_check],
            "undecided": len(self.undecided),
            "unprotected": list(self.unprotected),
            "reversals": [
                {"group": reversal.group, "part": reversal.part, **reversal.check.to_dict()}
                for reversal in self.reversals
            ],
        }
