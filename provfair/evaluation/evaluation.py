"""What `evaluate` returns: results side by side, and the gate's verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.groups import Credit, label_key
from provfair.data.stages import Stage
from provfair.evaluation.gate import Gate, Verdict
from provfair.evaluation.result import Result
from provfair.evaluation.systems import AFTER, System, measure_all, own_baselines

SCHEMA = 1


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Measured lists, and what they were measured against.

    Attributes:
        group: the one group that the disparities are about, if one was named.
        results: the baseline first, if there is one, then each input in order.
        gate: None without rules.
        stages: how each result's lists were made and read, by its name.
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

    @classmethod
    def of(
        cls, inputs: Sequence[System], baseline: System | None, gate: Gate, similarity: bool
    ) -> "Evaluation":
        """Measure and check the inputs. By default the baseline is their lists before re-ranking."""
        if baseline is None:
            baseline = _default_baseline(inputs, gate)
            if baseline and [system.name for system in inputs] == ["run"]:
                inputs = [replace(inputs[0], name=AFTER)]
        systems = [baseline, *inputs] if baseline else inputs
        _require_same_groups(inputs[0], systems)
        results = measure_all(systems, similarity)
        context = inputs[0].context
        number = context.groups.minority(context.group)
        minority = None if number is None else context.groups.names[number]
        return cls(
            k=context.k,
            by=context.groups.by,
            credit=context.groups.credit,
            target=context.target.name,
            group=None if context.group is None else minority,
            minority=minority,
            results=results,
            has_baseline=baseline is not None,
            gate=gate.check(results[-len(inputs) :], results[0] if baseline else None)
            if gate.rules
            else None,
            stages={result.name: system.run.stages for result, system in zip(results, systems, strict=True)},
        )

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
        """The groups that could get no exposure at all, without failing the gate."""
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


def _default_baseline(inputs: Sequence[System], gate: Gate) -> System | None:
    baselines = own_baselines(inputs)
    if len(baselines) > 1 and gate.baseline_rules:
        raise OptionError(
            f"The rule {gate.baseline_rules[0].text} needs one baseline, and the runs were re-ranked from "
            f"different lists. Name one with {option('baseline')}, or evaluate each run by itself."
        )
    return baselines[0] if len(baselines) == 1 else None


def _require_same_groups(first: System, systems: Sequence[System]) -> None:
    def described(system: System) -> tuple[str, str, list[str]]:
        groups = system.context.groups
        return label_key(groups.by), groups.credit, [label_key(name) for name in groups.names]

    for other in systems:
        if described(other) != described(first):
            raise InputError(
                f"{first.name} and {other.name} do not have the same groups and credit (they are by "
                f"{quoted(first.context.groups.by)} and {quoted(other.context.groups.by)}), so they cannot "
                f"be compared. Give both the same with {option('providers')}, {option('by')} and "
                f"{option('credit')}."
            )
