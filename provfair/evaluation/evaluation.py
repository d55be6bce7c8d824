"""What `evaluate` returns: results side by side, and the gate's verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from provfair.core.errors import OptionError
from provfair.data.groups import Credit
from provfair.data.stages import Stage
from provfair.evaluation.gate import Verdict
from provfair.evaluation.result import Result

SCHEMA = 1


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`results` has the baseline first, if there is one, then each input in order.

    `group` is the one group that the disparities are about, if `--group` named one. `stages` say how
    each result's lists were made and read, by its name.
    """

    k: int
    by: str
    credit: Credit
    target: str
    group: str | None
    minority: str | None
    results: Sequence[Result]
    has_baseline: bool = False
    gate: Verdict | None = None
    stages: Mapping[str, Sequence[Stage]] = field(default_factory=dict)

    @property
    def baseline(self) -> Result | None:
        return self.results[0] if self.has_baseline else None

    @property
    def inputs(self) -> Sequence[Result]:
        return self.results[self.has_baseline :]

    @property
    def metrics(self) -> dict[str, Any]:
        """The last input's metrics."""
        return dict(self.results[-1].metrics)

    @property
    def passed(self) -> bool:
        """Whether every rule held. Without a rule nothing was checked, so asking is an error."""
        if self.gate is None:
            raise OptionError("There is no gate to pass: give evaluate max_delta_e or require.")
        return self.gate.passed

    @property
    def unprotected(self) -> Sequence[str]:
        """The groups that could get no exposure at all, and the gate still pass."""
        return self.gate.unprotected if self.gate else ()

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return {
            "schema": SCHEMA,
            "k": self.k,
            "by": self.by or None,
            "credit": self.credit,
            "target": self.target,
            "group": self.group,
            "minority": self.minority,
            "baseline": self.baseline and self.baseline.name,
            "results": [result.to_dict() for result in self.results],
            "gate": self.gate and self.gate.to_dict(),
        }
