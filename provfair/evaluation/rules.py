"""One rule of a gate, such as `ndcg>=0.98*baseline`."""

import math
import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from provfair.core.errors import OptionError
from provfair.core.options import parse_number
from provfair.core.spelling import option
from provfair.core.text import quoted, suggestion
from provfair.data.constraints import PROVIDER, Amount, LimitKind, Quota
from provfair.metrics.metric import Metric
from provfair.metrics.registry import METRICS, RULED

DIGITS = 12  # later digits depend on the order of summing, and must not decide whether a build passes

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?%?"
_RULE = re.compile(
    rf"(?:(?P<attribute>[^<>]+)\.)?(?P<metric>\w+)(?P<comparison><=|>=|<|>)"
    rf"(?:(?P<number>-?{_NUMBER})|(?P<factor>{_NUMBER})\*baseline|baseline(?P<shift>[-+]{_NUMBER})?)"
)
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Rule:
    """Compares `metric` with `factor` × baseline + `constant`. `factor` is None if there is no baseline.

    A rule on a metric that each attribute has holds for every attribute, unless it names its `attribute`.

    Attributes:
        limit: for a floor or a cap, its `[GROUP=]AMOUNT`. The catalog turns that into a threshold.
        members: the ids of that group's providers or items, where no attribute has its label.
        with_noise: whether the threshold leaves room for sampling noise, as a policy's does.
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
    def needs_test(self) -> bool:
        return self.definition.needs_test

    def holds(self, value: float, threshold: float) -> bool:
        return bool(_COMPARISONS[self.comparison](round(value, DIGITS), round(threshold, DIGITS)))


def compact(text: str) -> str:
    return "".join(text.lower().split())
