"""Which settings are worth having, which pass, and which to take."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter

from provfair.core.errors import InputError
from provfair.core.text import count
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.gate import Gate, Verdict
from provfair.evaluation.result import Measurement
from provfair.evaluation.rules import Rule
from provfair.sweeps.result import Point
from provfair.sweeps.trial import Trial

_DIGITS = 12


def with_front(points: Sequence[Point], objective: str) -> list[Point]:
    """The points, with those on the Pareto front of ΔE and the objective marked."""
    costs = [_costs(point, objective) for point in points]
    front, least = set(), math.inf
    for gap, loss in sorted(filter(None, costs)):
        if loss < least:
            front.add((gap, loss))
            least = loss
    return [replace(point, on_front=cost in front) for point, cost in zip(points, costs, strict=True)]


def best_passing(points: Sequence[Point], objective: str) -> Point | None:
    """Of equally accurate settings, the fairest, and then the first."""
    passing = [point for point in points if point.passed]
    return min(passing, key=lambda p: (_costs(p, objective) or (math.inf, math.inf))[::-1], default=None)


def _costs(point: Point, objective: str) -> tuple[float, float] | None:
    gap, gain = point.metrics.get("delta_e"), point.metrics.get(objective)
    return None if gap is None or gain is None else (round(gap, _DIGITS), -round(gain, _DIGITS))


@dataclass(frozen=True, eq=False)
class Judge:
    """The gate, on a sweep's figures. `baselines` has a trial for each seed, if a rule needs one."""

    gate: Gate
    baselines: Sequence[Trial] = ()

    def refuse_idle_rules(self, context: EvaluationContext) -> None:
        """A rule that could never fail shows from the targets alone, before any work."""
        shares = zip(context.groups.names, context.target.shares.tolist(), strict=True)
        self.gate.require_rules_can_fail(dict(shares))

    def judged(self, points: Sequence[Point]) -> list[Point]:
        """A setting that cannot be checked does not pass. When none can be, that is an error."""
        judged, errors = [], []
        # The final lists are what ships, so they too must meet the rules that need no held-out items.
        blind = [rule for rule in self.gate.rules if not rule.needs_test]
        for point in points:
            try:
                shown = self._failures_of(point, self.gate.rules, attrgetter("choice"))
                final = [] if shown else self._failures_of(point, blind, attrgetter("test"))
                unshown = [f"In its final lists it {failure}." for failure in final]
            except InputError as error:
                errors.append(error)
                shown, unshown = [], [str(error)]
            objections = [*(f"It {failure}." for failure in shown), *unshown]
            passed = bool(point.trials) and not objections
            judged.append(
                replace(point, passed=passed, objections=objections, notes=[*unshown, *point.notes])
            )
        if len(errors) == sum(bool(point.trials) for point in points):
            raise errors[0]
        return judged

    def notes_on_none(self, points: Sequence[Point]) -> Iterator[str]:
        """Why nothing was chosen, where the final lists' figures seem to say otherwise."""
        if any(rule.needs_test for rule in self.gate.rules):
            return
        with suppress(InputError):
            ran = [point for point in points if point.trials]
            rules = self.gate.rules
            if passing := sum(not self._failures_of(point, rules, attrgetter("test")) for point in ran):
                yield (
                    f"The final lists of {count(passing, 'setting')} meet the rules, but the lists that "
                    "they are chosen on, which may hold validation items, do not."
                )

    def notes_on(self, chosen: Point) -> Iterator[str]:
        """What `evaluate` will say of the chosen setting. By now, the test split changes nothing."""
        baseline = self.baselines[0].test if self.baselines else None
        try:
            gate = self._gate(self.gate.rules, chosen.trials[0].test, baseline)
        except InputError as error:
            yield f"The pipeline's own gate will not run. {error}"
            return
        for failure in _failures(gate):
            yield f"On the test split the chosen setting {failure}, so the pipeline's own gate fails."

    def unprotected(self, chosen: Point) -> Sequence[str]:
        trial, baseline = chosen.trials[0], self.baselines[0].choice if self.baselines else None
        return self._gate(self.gate.rules, trial.choice, baseline).unprotected

    def _failures_of(
        self, point: Point, rules: Sequence[Rule], side: Callable[[Trial], Measurement]
    ) -> list[str]:
        """Each seed is held against the baseline of the same seed."""
        gates = (
            self._gate(rules, side(trial), side(self.baselines[place]) if self.baselines else None)
            for place, trial in enumerate(point.trials)
        )
        return list(dict.fromkeys(failure for gate in gates for failure in _failures(gate)))

    def _gate(self, rules: Sequence[Rule], result: Measurement, baseline: Measurement | None) -> Verdict:
        baseline = baseline and replace(baseline, name="the baseline")
        return replace(self.gate, rules=rules).check([replace(result, name="a setting")], baseline)


def _failures(gate: Verdict) -> list[str]:
    return [f"fails {check.rule.text} with {check.value:.6g}" for check in gate.checks if not check.passed]
