"""What a gate found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from provfair.evaluation.rules import Rule


@dataclass(frozen=True)
class Check:
    """One rule, applied to the result with this name and, if it has several, to one of its attributes."""

    result: str
    rule: Rule
    value: float
    threshold: float
    attribute: str | None = None

    @property
    def passed(self) -> bool:
        return self.rule.holds(self.value, self.threshold)

    @property
    def text(self) -> str:
        """The rule, with the attribute that it was checked on."""
        is_implied = self.attribute is not None and self.rule.attribute is None
        return f"{self.attribute}.{self.rule.text}" if is_implied else self.rule.text

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"rule": self.rule.text, "passed": self.passed}


@dataclass(frozen=True)
class Reversal:
    """How a check would come out if all the unlabelled items belonged to `group`."""

    group: str
    check: Check


@dataclass(frozen=True)
class Verdict:
    """The outcome of a gate.

    Attributes:
        unprotected: groups so small that they could get no exposure and pass.
        reversals: labels for the unlabelled items that would give the opposite outcome.
    """

    checks: Sequence[Check]
    unprotected: Sequence[str] = ()
    reversals: Sequence[Reversal] = ()

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "checks": [check.to_dict() for check in self.checks],
            "unprotected": list(self.unprotected),
            "reversals": [{"group": own.group, **own.check.to_dict()} for own in self.reversals],
        }
