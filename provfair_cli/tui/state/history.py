"""The results of one sitting, each against the first plain lists that were measured the same way."""

from dataclasses import dataclass, replace
from typing import Any

from provfair.core.errors import ProvfairError
from provfair.core.spelling import key_of
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.gate import Gate
from provfair.evaluation.result import Result
from provfair.pipeline.shell import value_text
from provfair.pipeline.stages import METHODS
from provfair_cli.tui.state.pipeline import PlanOutcome
from provfair_cli.tui.state.plan import Plan


@dataclass(frozen=True, eq=False)
class Trial:
    """One row of the comparison.

    Attributes:
        plan: what makes these lists again.
        result: with its differences from the baseline. The baseline's own are empty.
        plain: the same model's lists before re-ranking, which are what `baseline` means in a rule.
        kept: False for a setting of the dial, which the next one replaces.
        passed: the verdict of the latest gate, if there is one and it can be checked on these lists.
    """

    plan: Plan
    result: Result
    plain: Result | None = None
    kept: bool = True
    passed: bool | None = None

    def against(self, baseline: Result, latest: Plan) -> "Trial":
        plan = self.plan.with_options("evaluate", latest["evaluate"])
        try:
            gate = Gate.of(plan["evaluate"])
            passed = gate.check([self.result], self.plain).passed if gate.rules else None
        except ProvfairError:
            passed = None
        result = self.result if self.result is baseline else self.result.beside(baseline)
        return replace(self, plan=plan, result=result, passed=passed)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Trials on the same data, groups, target and k, the baseline first. `evaluation` is the latest's."""

    evaluation: Evaluation
    trials: tuple[Trial, ...]


@dataclass(frozen=True, eq=False)
class History:
    comparisons: tuple[Comparison, ...] = ()

    def adding(self, outcome: PlanOutcome, kept: bool = True) -> "History":
        """The history with these lists, and with the plain lists behind them."""
        plan, evaluation = outcome.plan, outcome.evaluation
        new = [Trial(plan, evaluation.results[-1], evaluation.baseline, kept)]
        if evaluation.baseline:
            new.insert(
                0, Trial(plan.with_options("rerank", {}).switched("rerank", on=False), evaluation.baseline)
            )
        basis = _basis(plan, evaluation)
        own = next((c for c in self.comparisons if _basis(c.trials[0].plan, c.evaluation) == basis), None)
        trials = list(own.trials if own else ())
        for trial in new:
            same = next((n for n, old in enumerate(trials) if same_lists(old.plan, trial.plan)), None)
            if same is None:
                trials.append(trial)
            else:
                trials[same] = replace(trial, kept=trial.kept or trials[same].kept)
        trials = trials[:1] + [trial for trial in trials[1:] if trial.kept or same_lists(trial.plan, plan)]
        comparison = Comparison(evaluation, tuple(t.against(trials[0].result, plan) for t in trials))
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
