"""How far the groups' shares are from their targets."""

from dataclasses import replace

from provfair.metrics.estimate import Estimate, Extreme
from provfair.metrics.metric import UndefinedError
from provfair.metrics.totals import MAX_NEGATIVE_SCORES, Totals


def delta_e(totals: Totals) -> Extreme:
    """The widest gap between exposure and target."""
    return _widest_gap(totals, "exposure")


def delta_v(totals: Totals) -> Extreme:
    """The same gap, with every position worth the same."""
    return _widest_gap(totals, "visibility")


def delta_r(totals: Totals) -> Extreme:
    """The same gap, with every slot worth its score."""
    if "exposure" in totals.shares and "relevance" not in totals.shares:
        if (negative := totals.negative_scores) > MAX_NEGATIVE_SCORES:
            raise UndefinedError(f"{negative:.0%} of the listed scores are negative, and have no share")
        raise UndefinedError("no labelled item has a score above 0")
    return _widest_gap(totals, "relevance")


def shortfall(totals: Totals) -> Extreme:
    """The widest exposure gap of a group below target."""
    shortfalls = [share.affine(-1, target) for share, target in _shares_and_targets(totals, "exposure")]
    return Extreme.of([shortfalls[0].affine(0), *shortfalls])  # 0 when no group is below its target


def exposure_ratio(totals: Totals) -> Extreme:
    """The lowest exposure ÷ target."""
    ratios = [share.affine(1 / target) for share, target in _shares_and_targets(totals, "exposure") if target]
    if not ratios:
        raise UndefinedError("the group's target is 0")
    # With all the groups measured, one is at or below its target. A single group may be far above it.
    return replace(Extreme.of(ratios, sign=-1), most=1 / sum(totals.inputs.targets.values()))


def unlabelled_exposure(totals: Totals) -> Extreme:
    """Exposure that goes to no group."""
    kind = "uncredited" if "uncredited" in totals.received else "exposure"
    if not totals.received[kind].any():
        raise UndefinedError("no list has an item")
    return Extreme([totals.unlabelled_share(kind)])


def _shares_and_targets(totals: Totals, kind: str) -> list[tuple[Estimate, float]]:
    if kind not in totals.shares:
        raise UndefinedError("no listed item is labelled")
    return [(totals.shares[kind][group], target) for group, target in totals.inputs.targets.items()]


def _widest_gap(totals: Totals, kind: str) -> Extreme:
    pairs = _shares_and_targets(totals, kind)
    return Extreme.of([share.affine(sign, -sign * target) for share, target in pairs for sign in (1, -1)])
