"""A sweep's rules. They may name what a gate does, and also the columns that only a sweep has."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from provfair.core.errors import OptionError
from provfair.core.spelling import option
from provfair.evaluation.gate import Gate
from provfair.evaluation.rules import Rule
from provfair.metrics.registry import METRICS
from provfair.pipeline.frontier import NDCG, SCORE_KEPT

TEST, DEVIATION = "test_", "_sd"
"""What marks a column as measured on the final lists, and as a standard deviation over the seeds."""

_COLUMN = re.compile(rf"({TEST})?(?:([^<>]+)\.)?(\w+?)({DEVIATION})?([<>].*)")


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
