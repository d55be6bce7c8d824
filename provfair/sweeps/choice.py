"""Applying the gate to a sweep's settings, and choosing the best one that passes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from provfair.core.errors import InputError
from provfair.core.text import count
from provfair.evaluation.gate import Gate, Verdict
from provfair.pipeline.frontier import TradeOff, pareto_front
from provfair.sweeps.result import Point
from provfair.sweeps.trial import Trial

Lists = Literal["choice", "test"]


def with_front(points: Sequence[Point], objective: str) -> list[Point]:
    """The points, with those on the Pareto front marked."""
    trade_offs = [TradeOff.of(point.metrics, objective) for point in points]
    front = pareto_front(trade_offs)
    return [replace(point, on_front=own in front) for point, own in zip(points, trade_offs, strict=True)]


def best_passing(points: Sequence[Point], objective: str) -> Point | None:
    """The passing point with the highest objective. A tie goes to the fairest, and then to the first."""

    def rank(point: Point) -> tuple[float, float]:
        own = TradeOff.of(point.metrics, objective)
        return (-own.objective, own.delta_e) if own else (math.inf, math.inf)

    return min((point for point in points if point.passed), key=rank, default=None)


@dataclass(frozen=True, eq=False)
class SettingChecker:
    """Applies the gate to each seed of a setting. `baselines` has a trial per seed, if a rule needs them."""

    gate: Gate
    baselines: Sequence[Trial]

    def checked(self, points: Sequence[Point]) -> list[Point]:
        """A setting that cannot be checked does not pass. When none can be checked, that is an error."""
        checked, errors = [], []
        # The final lists are what ships, so they too must meet the rules that need no held-out items.
        final_gate = replace(self.gate, rules=[rule for rule in self.gate.rules if not rule.needs_test])
        for point in points:
            try:
                failures = self._failures(self.gate, point, "choice")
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

    def notes_on_no_choice(self, points: Sequence[Point]) -> Iterator[str]:
        """Explain why nothing was chosen, when the final lists' metrics seem to pass."""
        if any(rule.needs_test for rule in self.gate.rules):
            return
        with suppress(InputError):
            if passing := sum(not self._failures(self.gate, p, "test") for p in points if p.trials):
                yield (
                    f"The final lists of {count(passing, 'setting')} meet the rules, but the lists that "
                    "they are chosen on, which may hold validation items, do not."
                )

    def notes_on_choice(self, chosen: Point) -> Iterator[str]:
        """Warn if `evaluate` will reject the chosen setting. The test split no longer affects the choice."""
        try:
            for failure in self._failures(self.gate, replace(chosen, trials=chosen.trials[:1]), "test"):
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
        return list(dict.fromkeys(f"fails {check.rule.text} with {check.value:.6g}" for check in failed))
