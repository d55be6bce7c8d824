"""What `sweep` returns: a point for each setting, the rules that they are held to, and the chosen one."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from provfair.core.errors import OptionError
from provfair.core.shown import Shown
from provfair.core.spelling import option
from provfair.data.groups import Credit
from provfair.data.run import Stage
from provfair.evaluation.gate import Gate
from provfair.evaluation.result import Measurement
from provfair.evaluation.rules import Rule
from provfair.metrics.registry import METRICS, attribute_metrics
from provfair.pipeline.workspace import NDCG, SCORE_KEPT
from provfair.sweeps.trial import Trial

TEST, DEVIATION = "test_", "_sd"
"""What marks a column as measured on the final lists, and as a standard deviation over the seeds."""

_COLUMN = re.compile(rf"({TEST})?(?:([^<>]+)\.)?(\w+?)({DEVIATION})?([<>].*)")

SCHEMA = 1


# A sweep's rules. They may name what a gate does, and also the columns that only a sweep has.


@dataclass(frozen=True)
class SweepRules:
    """The rules, sorted by how they are checked.

    Attributes:
        gate: those on the metrics that a setting is chosen by.
        final: those on the metrics of its final lists, written `test_METRIC`.
        columns: those on score kept and on deviations, which `evaluate` lacks. `metric` is the column.
    """

    gate: Gate
    final: Gate
    columns: Sequence[Rule]

    @classmethod
    def of(cls, options: Mapping[str, Any], seeds: int) -> "SweepRules":
        """From the options that `Gate.of` reads."""
        plain, final, columns = [], [], []
        for given in options["require"]:
            text = "".join(given.lower().split())
            parts = _COLUMN.fullmatch(text)
            if parts and (parts[3] == SCORE_KEPT or (parts[4] and parts[3] in METRICS)):
                columns.append(_column_rule(parts, seeds))
            elif parts and parts[1]:
                final.append(replace(Rule.parse(text.removeprefix(TEST)), text=text))
            else:
                plain.append(given)
        gate = Gate.of({**options, "require": plain})
        return cls(gate, replace(gate, rules=final), columns)

    @property
    def all(self) -> list[Rule]:
        return [*self.gate.rules, *self.final.rules, *self.columns]

    @property
    def of_evaluate(self) -> Gate:
        """Every rule that `evaluate` can check on the final lists."""
        return replace(self.gate, rules=[*self.gate.rules, *self.final.rules])


def is_on_test_accuracy(rule: Rule) -> bool:
    """Whether a rule on a column reads the test split, and so must not choose a setting."""
    parts = _COLUMN.fullmatch(rule.text)
    return bool(parts and parts[1] and parts[3] in METRICS and METRICS[parts[3]].needs_test)


def _column_rule(parts: re.Match[str], seeds: int) -> Rule:
    text, comparison = parts[0], parts[5]
    try:
        rule = Rule.parse(NDCG + comparison)
    except OptionError:
        rule = Rule.parse(text)  # raises the error again, about the rule as it was given
    if parts[4] and (seeds < 2 or rule.factor is not None):
        raise OptionError(
            f"The rule {text} is about a standard deviation over seeds. It needs {option('seeds')} of 2 or "
            "more, and a number as its threshold."
        )
    if rule.holds(0, rule.constant) and ">" in rule.comparison and rule.factor is None:
        raise OptionError(f"The rule {text} could never fail. Give a threshold above 0.")
    return replace(rule, text=text, metric=text.removesuffix(comparison))


@dataclass(frozen=True, eq=False)
class Point:
    """One setting, measured.

    Attributes:
        settings: the values of `vary` that apply to it, by STAGE.OPTION.
        stages: what it runs on the input, with the first seed.
        trials: its results for each seed. There are none when it failed, and `failure` says why.
        on_front: whether no other setting is at least as good on both axes, and better on one.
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
        """What it is chosen by, as means over the seeds. None of it comes from the test split.

        With several attributes, each has its own values too, such as `gender.delta_e`.
        """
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

    @property
    def columns(self) -> dict[str, Any]:
        """All of the above under the names that CSV gives them, which rules may use."""
        return {
            **self.metrics,
            **{TEST + name: value for name, value in self.test.items()},
            **{name + DEVIATION: value for name, value in self.deviations.items()},
            **{TEST + name + DEVIATION: value for name, value in self.test_deviations.items()},
        }

    def to_dict(self) -> dict[str, Any]:
        seeds = [
            {
                "metrics": _flat(trial.choice),
                "test": _flat(trial.test),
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


def _flat(measurement: Measurement) -> dict[str, Any]:
    parts, names = measurement.attributes.items(), attribute_metrics()
    return {**measurement.metrics, **{column_of(by, n): part.metrics[n] for by, part in parts for n in names}}


def column_of(attribute: str | None, metric: str) -> str:
    """An attribute is spelled as in a rule.

    >>> column_of("Home Country", "delta_e"), column_of(None, "ndcg")
    ('homecountry.delta_e', 'ndcg')
    """
    return f"{''.join(attribute.lower().split())}.{metric}" if attribute else metric


def _over_seeds(measurements: Sequence[Measurement], statistic: Any) -> dict[str, Any]:
    flat = list(map(_flat, measurements))
    columns = {name: [each[name] for each in flat] for name in (flat[0] if flat else ())}
    return {name: None if None in values else statistic(values) for name, values in columns.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Shown):
    """Every setting's point, in the order of the grid.

    Attributes:
        objective: `ndcg` on the validation split, or else `score_kept`.
        against: the metric that it is traded against, of which less is fairer.
        by, target: the first of `targets`, which has each attribute's. `group_by` is that of `group`.
        chosen: the passing point that is best on the objective. None without rules, or when none passes.
        test_failures: how the chosen point fails the rules on test accuracy, which take no part in choosing.
        summary: how tables were read, and what was run, which `brief` says in fewer lines.
        notes: warnings for the user.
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
    brief: Sequence[str] = ()
    notes: Sequence[str] = ()
    unprotected: Sequence[str] = ()
    against: str = "delta_e"
    targets: Mapping[str, str] = field(default_factory=dict)
    attention: str = "log"
    has_traffic: bool = False
    test_failures: Sequence[str] = ()
    group_by: str | None = None

    def by_attribute(self) -> list["Sweep"]:
        """The same, with `by`, `target` and `group` for each attribute in turn."""
        return [
            replace(self, by=by, target=target, group=self.group if by == self.group_by else None)
            for by, target in self.targets.items()
        ]

    @property
    def front(self) -> list[Point]:
        """The Pareto front, fairest first."""
        return sorted((p for p in self.points if p.on_front), key=lambda p: p.metrics[self.against])

    @property
    def passed(self) -> bool:
        """Whether some setting meets every rule. Without a rule, asking is an error."""
        if not self.rules:
            raise OptionError(
                f"There is no gate to pass: give sweep {option('max_delta_e')} or {option('require')}."
            )
        return self.chosen is not None and not self.test_failures

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints. `chosen` is an index into `points`, from 0."""
        gate = {
            "passed": bool(self.rules) and self.passed,
            "rules": [rule.text for rule in self.rules],
            "unprotected": list(self.unprotected),
            "test_failures": list(self.test_failures),
        }
        return {
            "schema": SCHEMA,
            "k": self.k,
            "by": self.by,
            "credit": self.credit,
            "target": self.target,
            "group": self.group,
            "targets": dict(self.targets),
            "attention": self.attention,
            "traffic": self.has_traffic,
            "objective": self.objective,
            "against": self.against,
            "seeds": list(self.seeds),
            "points": [point.to_dict() for point in self.points],
            "gate": gate if self.rules else None,
            "chosen": self.chosen and self.points.index(self.chosen),
            "command": self.chosen and self.chosen.command,
            "notes": list(self.notes),
        }
