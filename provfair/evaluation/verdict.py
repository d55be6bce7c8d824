"""What a gate found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from provfair.evaluation.rules import Rule
from provfair.evaluation.slices.results import SliceResult
from provfair.metrics.estimate import Interval
from provfair.metrics.slicing import Slice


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
    """How a check would come out if all the unlabelled items belonged to `group`."""

    group: str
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
                {"group": reversal.group, **reversal.check.to_dict()} for reversal in self.reversals
            ],
        }
