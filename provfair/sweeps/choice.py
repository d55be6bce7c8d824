"""Applying the rules to a sweep's settings, and choosing the best one that passes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.gate import Gate, Verdict
from provfair.pipeline.frontier import TradeOff, pareto_front
from provfair.sweeps.result import Point, column_of
from provfair.sweeps.rules import SweepRules, is_on_test_accuracy
from provfair.sweeps.trial import Trial

Lists = Literal["choice", "test"]

_OF_GROUPS = ("delta_e", "delta_v", "shortfall_e")
_OF_PROVIDERS = ("provider_gini", "top_provider_share")


def fairness_axis(asked: str | None, context: EvaluationContext, limits_providers: bool) -> str:
    """The column that the frontier trades the objective against."""
    catalog, has_groups = context.run.catalog, bool(context.groups)
    has_providers = catalog.providers is not None and not context.groups.partial
    disparities = _OF_GROUPS if has_groups else ()
    known = [*disparities, *(_OF_PROVIDERS if has_providers else ())]
    if asked is None:
        return "provider_gini" if has_providers and (limits_providers or not has_groups) else "delta_e"
    # With one attribute, its columns have no prefix.
    is_alone = len(context.attributes) == 1
    columns = {name: name for name in known} | {
        column_of(groups.by, name): column_of(None if is_alone else groups.by, name)
        for groups in context.attributes
        for name in disparities
    }
    if (column := columns.get("".join(asked.lower().split()))) is None:
        raise OptionError(
            f"{option('against')} takes one of {', '.join(known)} for this input, not {quoted(asked)}. A "
            "disparity may start with an attribute, as in gender.delta_e."
        )
    return column


def with_front(points: Sequence[Point], against: str, objective: str) -> list[Point]:
    """The points, with those on the Pareto front marked."""
    trade_offs = [TradeOff.of(point.metrics, against, objective) for point in points]
    front = pareto_front(trade_offs)
    return [
        replace(point, on_front=trade_off in front)
        for point, trade_off in zip(points, trade_offs, strict=True)
    ]


def best_passing(points: Sequence[Point], against: str, objective: str) -> Point | None:
    """The passing point with the highest objective. A tie goes to the fairest, and then to the first."""

    def rank(point: Point) -> tuple[float, float]:
        trade_off = TradeOff.of(point.metrics, against, objective)
        return (-trade_off.objective, trade_off.unfairness) if trade_off else (math.inf, math.inf)

    return min((point for point in points if point.passed), key=rank, default=None)


@dataclass(frozen=True, eq=False)
class SettingChecker:
    """Applies the rules to each seed of a setting. `baselines` has a trial per seed, if a rule needs them."""

    rules: SweepRules
    baselines: Sequence[Trial]

    def checked(self, points: Sequence[Point]) -> list[Point]:
        """A setting that cannot be checked does not pass. When none can be checked, that is an error."""
        checked, errors = [], []
        # The final lists are what ships, so they too must meet the rules that need no held-out items.
        final_gate = _only(self.rules.of_evaluate, needs_test=False)
        for point in points:
            try:
                failures = [
                    *self._failures(self.rules.gate, point, "choice"),
                    *self._in_columns(point, on_test=False),
                ]
                final = [] if failures else self._failures(final_gate, point, "test")
                notes = [f"In its final lists it {failure}." for failure in final]
            except InputError as error:
                errors.append(error)
                failures, notes = [], [error.shell_message]
            objections = [*(f"It {failure}." for failure in failures), *notes]
            passed = bool(point.trials) and not objections
            checked.append(replace(point, passed=passed, objections=objections, notes=[*notes, *point.notes]))
        if len(errors) == sum(bool(point.trials) for point in points):
            raise errors[0]
        return checked

    def test_failures(self, chosen: Point) -> list[str]:
        """How it fails the rules that name test accuracy. They must not choose, so only it is checked."""
        failures = self._failures(_only(self.rules.final, needs_test=True), chosen, "test")
        return [*failures, *self._in_columns(chosen, on_test=True)]

    def notes_on_no_choice(self, points: Sequence[Point]) -> Iterator[str]:
        """Explain why nothing was chosen, when the final lists' metrics seem to pass."""
        gate = self.rules.of_evaluate
        if self.rules.columns or any(rule.needs_test for rule in gate.rules):
            return
        with suppress(InputError):
            if passing := sum(not self._failures(gate, p, "test") for p in points if p.trials):
                yield (
                    f"The final lists of {count(passing, 'setting')} meet the rules, but the lists that "
                    "they are chosen on, which may hold validation items, do not."
                )

    def notes_on_choice(self, chosen: Point) -> Iterator[str]:
        """Warn if `evaluate` will reject the chosen setting. The test split no longer affects the choice."""
        try:
            for failure in self._failures(self.rules.gate, replace(chosen, trials=chosen.trials[:1]), "test"):
                yield f"On the test split the chosen setting {failure}, so the pipeline's own gate fails."
        except InputError as error:
            yield f"The pipeline's own gate will not run. {error.shell_message}"

    def verdict(self, gate: Gate, point: Point, lists: Lists, seed_index: int = 0) -> Verdict:
        baseline = None
        if self.baselines:
            baseline = replace(getattr(self.baselines[seed_index], lists), name="the baseline")
        return gate.check([getattr(point.trials[seed_index], lists)], baseline)

    def _failures(self, gate: Gate, point: Point, lists: Lists) -> list[str]:
        verdicts = (self.verdict(gate, point, lists, index) for index in range(len(point.trials)))
        failed = (check for verdict in verdicts for check in verdict.checks if not check.passed)
        return list(dict.fromkeys(f"fails {check.text} with {check.value:.6g}" for check in failed))

    def _in_columns(self, point: Point, on_test: bool) -> Iterator[str]:
        """The rules on columns that it fails. The baseline keeps all of its score, so it stands for 1."""
        seeds = [replace(point, trials=[trial]).columns for trial in point.trials]
        rules = [rule for rule in self.rules.columns if is_on_test_accuracy(rule) == on_test]
        for rule in rules if seeds else ():
            for columns in seeds if rule.metric in seeds[0] else [point.columns]:
                if (value := columns.get(rule.metric)) is None:
                    raise InputError(
                        f"Cannot check {rule.text}: {rule.metric} is not measured in this sweep."
                    )
                if not rule.holds(value, rule.constant + (rule.factor or 0)):
                    yield f"fails {rule.text} with {value:.6g}"
                    break


def _only(gate: Gate, needs_test: bool) -> Gate:
    return replace(gate, rules=[rule for rule in gate.rules if rule.needs_test == needs_test])
