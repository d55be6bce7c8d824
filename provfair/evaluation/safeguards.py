"""Refusing rules that would pass whatever the lists are, or with no exposure for the smaller groups."""

import math
from collections.abc import Mapping, Sequence

from provfair.core.errors import OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.evaluation.rules import Rule

_FRACTIONS = "Shares are fractions: write one percent as 0.01 or 1%."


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
