"""Rules that lists must meet. A rule that cannot be measured, or could never fail, is an error."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from provfair.core.errors import InputError, OptionError
from provfair.core.options import parse_number
from provfair.core.spelling import option
from provfair.core.text import quoted, suggestion
from provfair.data.groups import label_key
from provfair.evaluation.result import Result
from provfair.metrics.definitions import GAPS, METRICS, NEED_SIMILARITY, NEED_TEST, USERS, family

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?%?"
_RULE = re.compile(
    rf"(?P<metric>\w+)(?P<comparison><=|>=|<|>)"
    rf"(?:(?P<number>-?{_NUMBER})|(?P<factor>{_NUMBER})\*baseline|baseline(?P<shift>[-+]{_NUMBER})?)"
)
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_DIGITS = 12  # sums in another order differ past this, which must not decide a build


@dataclass(frozen=True)
class Rule:
    """`metric` compared with `factor` × its baseline + `constant`. Without a baseline, `factor` is None."""

    text: str
    metric: str
    comparison: str
    constant: float
    factor: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """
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
    def concerns_disparity(self) -> bool:
        return self.metric in family("disparity")

    @property
    def concerns_groups(self) -> bool:
        return self.concerns_disparity or self.metric in ("coverage_minority", "coverage_majority")

    @property
    def needs_similarity(self) -> bool:
        return self.metric in NEED_SIMILARITY

    def holds(self, value: float, threshold: float) -> bool:
        return _COMPARISONS[self.comparison](round(value, _DIGITS), round(threshold, _DIGITS))


@dataclass(frozen=True)
class Check:
    """One rule, on one result."""

    result: str
    rule: Rule
    value: float
    threshold: float

    @property
    def passed(self) -> bool:
        return self.rule.holds(self.value, self.threshold)


@dataclass(frozen=True)
class Gate:
    """`unprotected` are the groups so small that they could get nothing at all, and every rule still hold."""

    checks: Sequence[Check]
    unprotected: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        checks = [
            {
                "result": c.result,
                "rule": c.rule.text,
                "value": c.value,
                "threshold": c.threshold,
                "passed": c.passed,
            }
            for c in self.checks
        ]
        return {"passed": self.passed, "checks": checks, "unprotected": list(self.unprotected)}


def parse_rules(max_delta_e: float | None, require: Sequence[str]) -> list[Rule]:
    shorthand = [] if max_delta_e is None else [f"delta_e<={max_delta_e:.12g}"]
    return [Rule.parse(text) for text in (*shorthand, *require)]


def apply_rules(
    rules: Sequence[Rule],
    results: Sequence[Result],
    baseline: Result | None,
    *,
    group: str | None,
    min_labelled: float,
) -> Gate:
    """Check every rule on every result. `group` names the group whose gaps were measured, if not all."""
    checks: list[Check] = []
    unprotected: dict[str, None] = {}
    for result in results:
        watched = (name for name in result.groups if group is None or label_key(name) == label_key(group))
        targets = {name: result.groups[name]["target"] or 0 for name in watched}
        own = [_check(rule, result, baseline, list(targets.values()), min_labelled) for rule in rules]
        if disparities := [check for check in own if check.rule.concerns_disparity]:
            starved = [name for name, share in targets.items() if share and _may_starve(share, disparities)]
            _refuse_if_none_protected(disparities, result, list(targets))
            unprotected |= dict.fromkeys(starved)
        checks += own
    return Gate(checks, list(unprotected))


def _check(
    rule: Rule, result: Result, baseline: Result | None, targets: list[float], min_labelled: float
) -> Check:
    value, threshold = _measured(rule, result, min_labelled), rule.constant
    if rule.factor is not None:
        if baseline is None:
            raise OptionError(
                f"The rule {rule.text} needs a baseline: give {option('baseline')}, or a re-ranked run."
            )
        if rule.metric in NEED_TEST and not result.same_test_split:
            raise InputError(
                f"Cannot check {rule.text}: {result.name} and {baseline.name} have different test splits. "
                f"Make both from one prepared run, or export their lists and give both one {option('test')}."
            )
        threshold += rule.factor * _measured(rule, baseline, min_labelled)
    low, high = _range(rule.metric, targets)
    if rule.holds(low, threshold) and rule.holds(high, threshold):
        span = f"between {low:g} and {high:.4g}" if math.isfinite(high) else f"at least {low:g}"
        raise OptionError(
            f"The rule {rule.text} could never fail: its threshold is {threshold:g}, and {rule.metric} is "
            f"always {span} here. Shares are fractions: write one percent as 0.01 or 1%."
        )
    return Check(result.name, rule, value, threshold)


def _measured(rule: Rule, result: Result, min_labelled: float) -> float:
    if rule.metric == "users":
        return result.users
    value = result.metrics[rule.metric]
    if value is None:
        raise InputError(f"Cannot check {rule.text} on {result.name}: {result.missing[rule.metric]}.")
    if rule.concerns_disparity and result.empty_lists > result.users:
        raise InputError(
            f"Cannot check {rule.text} on {result.name}: {result.empty_lists:,} of its "
            f"{result.empty_lists + result.users:,} lists are empty. Find out why the recommender gave none."
        )
    labelled = 1 - (result.metrics["unlabelled_exposure"] or 0)
    if rule.concerns_disparity and round(labelled, _DIGITS) < min_labelled:
        raise InputError(
            f"Cannot check {rule.text} on {result.name}: only {labelled:.1%} of its exposure goes to "
            f"labelled items, and {option('min_labelled')} is {min_labelled:g}. Label more providers, or "
            "lower it."
        )
    return value


def _range(metric: str, targets: list[float]) -> tuple[float, float]:
    """The lowest and highest values that any lists could give."""
    if metric in GAPS:
        return 0, max(max(targets), 1 - min(targets))
    if metric == "shortfall_e":
        return 0, max(targets)
    if metric == "exposure_ratio":
        return 0, 1 / sum(targets)
    definition = METRICS.get(metric, USERS)
    return definition.low, definition.high


def _refuse_if_none_protected(checks: Sequence[Check], result: Result, watched: list[str]) -> None:
    """A limit on the gap that lets every group but the largest get nothing is no gate."""
    targets = {name: figures["target"] or 0 for name, figures in result.groups.items()}
    # With two groups, either one's gap is the other's.
    others = (
        watched if len(watched) == 1 and len(targets) > 2 else sorted(targets, key=targets.__getitem__)[:-1]
    )
    others = [name for name in others if targets[name]]
    limits = [c for c in checks if c.rule.metric != "exposure_ratio" and c.rule.comparison.startswith("<")]
    if limits and others and all(_may_starve(targets[name], checks) for name in others):
        largest = max(others, key=targets.__getitem__)
        raise OptionError(
            f"The rule {limits[0].rule.text} would pass with no exposure at all for {quoted(largest)}, "
            f"whose target is {targets[largest]:.4g}. Give a threshold below that, or add a rule such as "
            f"{option('require', 'exposure_ratio>=0.8')}. Shares are fractions: write one percent as 0.01 "
            "or 1%."
        )


def _may_starve(target: float, checks: Sequence[Check]) -> bool:
    """Whether a group with this target could get nothing and pass."""
    return all(c.rule.holds(0 if c.rule.metric == "exposure_ratio" else target, c.threshold) for c in checks)
