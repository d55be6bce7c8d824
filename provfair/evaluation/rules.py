"""One rule of a gate, such as `ndcg>=0.98*baseline`."""

import math
import operator
import re
from dataclasses import dataclass

from provfair.core.errors import OptionError
from provfair.core.options import parse_number
from provfair.core.spelling import option
from provfair.core.text import quoted, suggestion
from provfair.metrics.metric import Metric
from provfair.metrics.registry import METRICS, USERS

DIGITS = 12  # later digits depend on the order of summing, and must not decide whether a build passes

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?%?"
_RULE = re.compile(
    rf"(?P<metric>\w+)(?P<comparison><=|>=|<|>)"
    rf"(?:(?P<number>-?{_NUMBER})|(?P<factor>{_NUMBER})\*baseline|baseline(?P<shift>[-+]{_NUMBER})?)"
)
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Rule:
    """Compares `metric` with `factor` × baseline + `constant`. `factor` is None if there is no baseline."""

    text: str
    metric: str
    comparison: str
    constant: float
    factor: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """Read a rule, ignoring spaces and case.

        >>> Rule.parse("ndcg >= 98% * baseline")
        Rule(text='ndcg>=98%*baseline', metric='ndcg', comparison='>=', constant=0.0, factor=0.98)
        """
        compact = "".join(text.lower().split())
        match = _RULE.fullmatch(compact)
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
        return cls(compact, match["metric"], match["comparison"], constant, factor)

    @property
    def definition(self) -> Metric:
        return METRICS.get(self.metric, USERS)

    @property
    def concerns_disparity(self) -> bool:
        return self.definition.family == "disparity"

    @property
    def needs_test(self) -> bool:
        return self.definition.needs_test

    def holds(self, value: float, threshold: float) -> bool:
        return bool(_COMPARISONS[self.comparison](round(value, DIGITS), round(threshold, DIGITS)))
