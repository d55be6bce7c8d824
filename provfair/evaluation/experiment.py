"""Two arms of an experiment: whether the users were split soundly, and what one arm cost against the
other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, log10, sqrt
from typing import Any

import numpy as np

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.core.units import PERCENT, PLAIN, share
from provfair.evaluation.result import Difference, Result
from provfair.evaluation.rules import Rule
from provfair.metrics.estimate import MIN_UNITS, Estimate, Interval, effective_size, t_quantile
from provfair.metrics.outcomes import CHANGED
from provfair.metrics.registry import OUTCOMES

_MISMATCH = 0.001
"""A sound split is refused this often. It is the usual level for a test of the sample ratio."""
_UNEVEN_MARKS = 0.25
"""Both arms mark the same slots as changed, so their counts should not be this part apart."""
_SKEW = (2 * 1.96**2 + 1) / 6
"""How many standard errors a skewness of 1 moves a 95% interval."""
_MOST_STEPS = 200
_POWER = 0.84
"""So many further standard errors make a test succeed four times in five."""


@dataclass(frozen=True)
class Experiment:
    """The split of the users, or of the lists where none are named.

    Attributes:
        sizes: each arm's number of them, with the baseline first.
        in_both: how many are in the baseline and in another arm.
        holdout: the planned share of the baseline, if it is known.
    """

    sizes: dict[str, int]
    unit: str
    in_both: int
    holdout: float | None

    @classmethod
    def of(cls, results: Sequence[Result], in_both: int, holdout: float | None) -> "Experiment | None":
        """None if the results are mostly of the same users, and no `holdout` says that they are arms.

        Raises:
            InputError: if chance does not explain how far the baseline is from its planned share.
        """
        sizes = {result.name: result.users or result.lists for result in results}
        experiment = cls(sizes, results[0].interval_unit, in_both, holdout)
        if holdout is None:
            return experiment if 2 * in_both < min(sizes.values()) else None
        if (experiment.p_value or 0) < _MISMATCH:
            raise InputError(
                f"Sample ratio mismatch: {experiment.described()}, and {option('holdout')} is "
                f"{holdout * 100:g}%. Chance does not explain that, so the arms are not alike and their "
                "difference would mislead. Check the planned share, and look for an arm whose rows were "
                "lost or filtered."
            )
        return experiment

    @property
    def share(self) -> float:
        """The baseline's part of all."""
        return next(iter(self.sizes.values())) / sum(self.sizes.values())

    @property
    def p_value(self) -> float | None:
        """That of the exact binomial test against the planned share: twice the smaller tail."""
        if self.holdout is None:
            return None
        from scipy.special import bdtr, bdtrc

        held, total = next(iter(self.sizes.values())), sum(self.sizes.values())
        return float(min(2 * bdtr(held, total, self.holdout), 2 * bdtrc(held - 1, total, self.holdout), 1))

    def described(self) -> str:
        everyone = count(sum(self.sizes.values()), self.unit)
        return f"{next(iter(self.sizes))} has {share(self.share)} of the {everyone}"

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"share": self.share, "p_value": self.p_value}


@dataclass(frozen=True)
class Contrast:
    """A `change` from the baseline, whose own value is `base`. Each user counts once, in whichever arms.

    A few users have much of the revenue, and a small arm that lacks them by chance also has a low variance.
    A plain interval would then understate the cost, so this one allows for skewness and for heavy tails.

    Attributes:
        units: the number of independent samples in the smaller arm.
        critical: Student's value, on Satterthwaite's degrees of freedom.
        shared: of the variance that is in no bucket, the part that the change and the base have in common.
    """

    change: Estimate
    base: Estimate
    units: int
    critical: float
    shared: float

    @classmethod
    def of(cls, ours: Estimate, theirs: Estimate, base: Estimate) -> "Contrast":
        change, units = _unbiased(ours) - _unbiased(theirs), min(ours.spread()[1], theirs.spread()[1]) + 1
        squares = np.square(change.influence)
        degrees = min(round(2 * effective_size(squares)), units - 1) if squares.any() else units - 1
        return cls(change, _unbiased(base), units, t_quantile(max(degrees, 1)), theirs.variance)

    def beyond(self, part: float) -> Interval:
        """How far the change may be above this part of the base, by Cornish and Fisher's expansion."""
        excess = self.change - self.base.affine(part)
        variance = max(
            float(excess.influence @ excess.influence) + excess.variance + 2 * part * self.shared, 0
        )
        middle = excess.value + (_SKEW * float(np.sum(excess.influence**3)) / variance if variance else 0)
        margin = self.critical * sqrt(variance)
        return middle - margin, middle + margin

    def difference(self) -> Difference:
        value, has_spread = self.change.value, self.units > 1
        parts = self._parts() if has_spread else None
        relative = Difference(value / self.base.value, parts) if self.base.value else None
        return Difference(value, self.beyond(0) if has_spread else None, relative)

    def _parts(self) -> Interval | None:
        """Fieller's interval: the parts of the base that the change is not surely above or below.

        So it agrees with the gate. It has no ends where the base itself could be 0.
        """
        base = self.base
        if base.value <= (self.critical + _SKEW) * sqrt(base.influence @ base.influence + base.variance):
            return None
        ends = [0.0, 0.0]
        for side in (0, 1):
            for _ in range(_MOST_STEPS):
                ends[side] += (step := self.beyond(ends[side])[side] / base.value)
                if abs(step) < 1e-12:
                    break
        return ends[0], ends[1]


def _unbiased(estimate: Estimate) -> Estimate:
    """With influences whose squares add up to the variance."""
    n = int(np.count_nonzero(estimate.present))
    return replace(estimate, influence=estimate.influence * sqrt(n / max(n - 1, 1)))


def contrast(result: Result, baseline: Result, metric: str, on_changed_slots: bool) -> Contrast | None:
    """None if either lacks the metric, or the changed slots that are asked for."""
    if metric not in result.estimates or metric not in baseline.estimates:
        return None
    ours, theirs = (side.estimates[metric].estimates[0] for side in (result, baseline))
    if not on_changed_slots:
        return Contrast.of(ours, theirs, theirs)
    if (
        metric not in result.on_changed
        or metric not in baseline.on_changed
        or _uneven_marks(result, baseline)
    ):
        return None
    return Contrast.of(result.on_changed[metric], baseline.on_changed[metric], theirs)


def _uneven_marks(result: Result, baseline: Result) -> str | None:
    """A service that marks only the re-ranked arm would seem to gain every click on a changed slot."""
    if not (result.on_changed and baseline.on_changed):
        return None
    ours, theirs = result.on_changed[CHANGED], baseline.on_changed[CHANGED]
    gap = Contrast.of(ours, theirs, theirs)
    low, high = gap.beyond(0)
    room = max(high - low, _UNEVEN_MARKS * max(ours.value, theirs.value))
    if ours.value and theirs.value and abs(gap.change.value) <= room:
        return None
    return (
        f"A list has {ours.value:.2f} changed slots in {result.name} and {theirs.value:.2f} in "
        f"{baseline.name}, so there is no estimate on changed slots. Both arms must log where the two "
        "rankings differ."
    )


def with_costs(result: Result, baseline: Result) -> Result:
    """Its differences in clicks and revenue, also as parts of the baseline's and on changed slots alone."""
    differences = dict(result.differences)
    for name in OUTCOMES:
        if whole := contrast(result, baseline, name, False):
            changed = contrast(result, baseline, name, True)
            differences[name] = replace(
                whole.difference(), changed_slots=changed.difference() if changed else None
            )
    notes = [*result.notes, *filter(None, [_uneven_marks(result, baseline)])]
    return replace(result, differences=differences, notes=notes)


def decided_value(rule: Rule, result: Result, baseline: Result) -> float:
    """The value for a rule that compares clicks or revenue with the baseline.

    Raises:
        InputError: unless the whole interval is on one side of the threshold.
    """
    assert rule.factor is not None
    cannot = f"Cannot decide {rule.text} on {result.name}"
    if not (found := contrast(result, baseline, rule.metric, rule.on_changed_slots)):
        lacking = f"Both arms need a column that marks them ({option('column', 'changed=NAME')})."
        raise InputError(
            f"{cannot}. {_uneven_marks(result, baseline) or 'It is about changed slots. ' + lacking}"
        )
    if found.units < MIN_UNITS:
        raise InputError(
            f"{cannot}: that takes at least {count(MIN_UNITS, result.interval_unit)} on each side."
        )
    low, high = found.beyond(rule.factor - 1)
    if not low < rule.constant < high:
        return found.base.value + found.change.value

    units = sum(side.users or side.lists for side in (result, baseline))
    allowed, margin = (rule.factor - 1) * found.base.value + rule.constant, (high - low) / 2
    gaps = {"is as measured": found.change.value - allowed, "is 0": allowed}
    needed = [
        f"about {_needed(units, margin, gap, found.critical):,} if the true change {case}"
        for case, gap in gaps.items()
        if round(gap / margin, 3)
    ]
    enough = f" With the same split it would take {', and '.join(needed)}." if needed else ""
    narrower = ""
    if not rule.on_changed_slots and contrast(result, baseline, rule.metric, True):
        narrower = (
            f" The rule changed_slots.{rule.text} needs fewer, but misses any effect on the other slots."
        )
    raise InputError(
        f"{cannot}: the change is {change_text(found.difference())}, and "
        f"{count(units, result.interval_unit)} are too few to tell.{enough}{narrower}"
    )


def _needed(units: int, margin: float, gap: float, critical: float) -> int:
    """To two digits."""
    needed = ceil(units * (margin / gap * (1 + _POWER / critical)) ** 2)
    return round(needed, 1 - int(log10(needed)))


def change_text(difference: Difference) -> str:
    """As a part of the baseline, where that has an interval.

    >>> change_text(Difference(-0.1, (-0.3, 0.1), Difference(-0.005, (-0.019, 0.009))))
    '-0.50% (from -1.90% to +0.90%)'
    """
    relative = difference.relative
    shown, unit = (relative, PERCENT) if relative and relative.interval else (difference, PLAIN)
    value, *ends = (unit.text(figure, signed=True) for figure in (shown.value, *(shown.interval or ())))
    return f"{value} (from {' to '.join(ends)})" if ends else value
