"""The results of one sitting, each against the first plain lists that were measured the same way."""

from dataclasses import dataclass, replace
from typing import Any

from provfair.interactive.pipeline import Outcome
from provfair.interactive.plan import Plan
from provfair.metrics.evaluation import Evaluation
from provfair.metrics.result import Result
from provfair.options import key_of
from provfair.pipeline import METHODS, value_text


@dataclass(frozen=True, eq=False)
class Trial:
    """One row of the comparison.

    Attributes:
        plan: what makes these lists again.
        result: with its differences from the baseline. The baseline's own are empty.
        passed: the gate's verdict, if it had one.
        kept: False for a setting of the dial, which the next one replaces.
    """

    plan: Plan
    result: Result
    passed: bool | None = None
    kept: bool = True


@dataclass(frozen=True, eq=False)
class Comparison:
    """Trials on the same data, groups, target and k, the baseline first. `evaluation` is the first's."""

    evaluation: Evaluation
    trials: tuple[Trial, ...]


@dataclass(frozen=True, eq=False)
class History:
    comparisons: tuple[Comparison, ...] = ()

    def adding(self, outcome: Outcome, kept: bool = True) -> "History":
        """The history with these lists, and with the plain lists behind them."""
        plan, evaluation = outcome.plan, outcome.evaluation
        passed = evaluation.gate.passed if evaluation.gate else None
        new = [Trial(plan, evaluation.results[-1], passed, kept)]
        if evaluation.baseline:
            new.insert(0, Trial(plan.switched("rerank", on=False), evaluation.baseline))
        basis = _basis(plan, evaluation)
        own = next((c for c in self.comparisons if _basis(c.trials[0].plan, c.evaluation) == basis), None)
        trials = list(own.trials if own else ())
        for trial in new:
            same = next((n for n, old in enumerate(trials) if same_lists(old.plan, trial.plan)), None)
            if same is None:
                trials.append(trial)
            elif trial is new[-1]:
                trials[same] = replace(trial, kept=trial.kept or trials[same].kept)
        baseline, *others = (trial for trial in trials if trial.kept or same_lists(trial.plan, plan))
        compared = (
            replace(
                trial,
                result=replace(trial.result, differences=trial.result.differences_from(baseline.result)),
            )
            for trial in others
        )
        comparison = Comparison(own.evaluation if own else evaluation, (baseline, *compared))
        return History((*(c for c in self.comparisons if c is not own), comparison))


def same_lists(ours: Plan, theirs: Plan) -> bool:
    return ours.key("rerank") == theirs.key("rerank")


def label(plan: Plan) -> str:
    """What makes a plan's lists, in few words.

    >>> label(Plan("demo").changed("train", lambda_="auto").changed("rerank", at_least=True))
    'bpr lambda=auto → balance at-least'
    """
    return " → ".join(stage_label(plan, stage) for stage in plan.active[1:-1]) or "as given"


def stage_label(plan: Plan, stage: str) -> str:
    """A stage's verb or method, with the options that are not at their defaults."""
    # An opened run spells out every default that its stages resolved.
    options = {name: v for name, v in plan[stage].items() if plan.held.get(stage, {}).get(name) != v}
    name = plan.verb(stage)
    if stage in METHODS:
        name = plan.method(stage)
        options.pop(METHODS[stage].option, None)
    return " ".join([name, *(_spelled(*option) for option in options.items())])


def _spelled(name: str, value: Any) -> str:
    if name in ("target", "strategy"):
        return value_text(value)
    if isinstance(value, tuple):
        value = ",".join(value)
    return key_of(name) if value is True else f"{key_of(name)}={value_text(value)}"


def _basis(plan: Plan, evaluation: Evaluation) -> tuple[object, ...]:
    return plan["data"], evaluation.k, evaluation.by, evaluation.credit, evaluation.target, evaluation.group
