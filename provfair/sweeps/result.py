"""What `sweep` returns: a point for each setting, and the chosen one."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from provfair.core.errors import OptionError
from provfair.core.spelling import option
from provfair.data.groups import Credit
from provfair.data.stages import Stage
from provfair.evaluation.result import Measurement
from provfair.evaluation.rules import Rule
from provfair.sweeps.trial import Trial

SCHEMA = 1


@dataclass(frozen=True, eq=False)
class Point:
    """One setting, measured.

    Attributes:
        settings: the values of `vary` that apply to it, by STAGE.OPTION.
        stages: what it runs on the input, with the first seed.
        trials: its results for each seed. There are none when it failed, and `failure` says why.
        on_front: whether no other setting is at least as good on ΔE and the objective, and better on one.
        passed: whether it meets every rule with every seed, or None without rules. `objections` say why not.
        command: the shell pipeline that makes its lists and measures them.
        notes: those of its stages, and any reason for failing the gate that `metrics` do not show.
    """

    settings: Mapping[str, Any]
    stages: Sequence[Stage]
    trials: Sequence[Trial] = ()
    failure: str | None = None
    on_front: bool = False
    passed: bool | None = None
    objections: Sequence[str] = ()
    command: str = ""
    notes: Sequence[str] = ()

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """What it is chosen by, as means over the seeds. None of it comes from the test split."""
        return _over_seeds([trial.choice for trial in self.trials], statistics.mean)

    @cached_property
    def test(self) -> dict[str, Any]:
        """What `evaluate` gives for its final lists, as means over the seeds."""
        return _over_seeds([trial.test for trial in self.trials], statistics.mean)

    @cached_property
    def deviations(self) -> dict[str, Any]:
        """The standard deviation of `metrics` over the seeds, when there are several."""
        return _over_seeds([t.choice for t in self.trials if len(self.trials) > 1], statistics.stdev)

    @cached_property
    def test_deviations(self) -> dict[str, Any]:
        return _over_seeds([t.test for t in self.trials if len(self.trials) > 1], statistics.stdev)

    def to_dict(self) -> dict[str, Any]:
        seeds = [
            {
                "metrics": trial.choice.metrics,
                "test": trial.test.metrics,
                "test_intervals": {name: list(ends) for name, ends in trial.test.intervals.items()},
                "groups": trial.test.groups,
            }
            for trial in self.trials
        ]
        return {
            "settings": dict(self.settings),
            "on_front": self.on_front,
            "passed": self.passed,
            "objections": list(self.objections),
            "failure": self.failure,
            "metrics": self.metrics,
            "test": self.test,
            "deviations": self.deviations,
            "test_deviations": self.test_deviations,
            "seeds": seeds,
            "command": self.command,
            "notes": list(self.notes),
        }


def _over_seeds(measurements: Sequence[Measurement], statistic: Any) -> dict[str, Any]:
    names = measurements[0].metrics if measurements else ()
    columns = {name: [each.metrics[name] for each in measurements] for name in names}
    return {name: None if None in values else statistic(values) for name, values in columns.items()}


@dataclass(frozen=True, eq=False)
class Sweep:
    """Every setting's point, in the order of the grid.

    Attributes:
        objective: what is traded against ΔE: `ndcg` on the validation split, or else `score_kept`.
        chosen: the passing point that is best on the objective. None without rules, or when none passes.
        summary: how tables were read, and what was run. `notes` are warnings for the user.
        unprotected: the groups that could get no exposure at all without failing the rules.
    """

    points: Sequence[Point]
    objective: str
    k: int
    by: str
    credit: Credit
    target: str
    group: str | None
    seeds: Sequence[int]
    rules: Sequence[Rule] = ()
    chosen: Point | None = None
    summary: Sequence[str] = ()
    notes: Sequence[str] = ()
    unprotected: Sequence[str] = ()

    @property
    def front(self) -> list[Point]:
        """The Pareto front, fairest first."""
        return sorted((p for p in self.points if p.on_front), key=lambda p: p.metrics["delta_e"])

    @property
    def passed(self) -> bool:
        """Whether some setting meets every rule. Without a rule, asking is an error."""
        if not self.rules:
            raise OptionError(
                f"There is no gate to pass: give sweep {option('max_delta_e')} or {option('require')}."
            )
        return self.chosen is not None

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints. `chosen` is an index into `points`, from 0."""
        gate = {"passed": self.chosen is not None, "rules": [rule.text for rule in self.rules]}
        return {
            "schema": SCHEMA,
            "k": self.k,
            "by": self.by,
            "credit": self.credit,
            "target": self.target,
            "group": self.group,
            "objective": self.objective,
            "seeds": list(self.seeds),
            "points": [point.to_dict() for point in self.points],
            "gate": gate | {"unprotected": list(self.unprotected)} if self.rules else None,
            "chosen": self.chosen and self.points.index(self.chosen),
            "command": self.chosen and self.chosen.command,
            "notes": list(self.notes),
        }
