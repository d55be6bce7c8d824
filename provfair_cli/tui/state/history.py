"""The results since the app started, each compared with the lists that are “before”."""

from dataclasses import dataclass, replace
from typing import Any

from provfair.core.errors import ProvfairError
from provfair.core.spelling import key_of
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.gate import Gate
from provfair.evaluation.result import Result
from provfair.pipeline.shell import value_text
from provfair.pipeline.stages import methods_of
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.plan import EditablePlan


@dataclass(frozen=True, eq=False)
class HistoryEntry:
    """One row of the comparison.

    Attributes:
        plan: what makes these lists again.
        result: with its differences from the baseline. The baseline itself has none.
        before: what `baseline` means in a rule.
        kept: False for a setting of the dial, which the next one replaces.
        passed: the verdict of the latest gate, if there is one and it can be checked on these lists.
    """

    plan: EditablePlan
    result: Result
    before: Result | None = None
    kept: bool = True
    passed: bool | None = None

    def against(self, baseline: Result, latest: EditablePlan) -> "HistoryEntry":
        plan = self.plan.with_options("evaluate", latest["evaluate"])
        try:
            gate = Gate.of(plan["evaluate"])
            passed = gate.check([self.result], self.before).passed if gate.rules else None
        except ProvfairError:
            passed = None
        result = self.result if self.result is baseline else self.result.beside(baseline)
        return replace(self, plan=plan, result=result, passed=passed)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Entries on the same data, groups, target and k, baseline first, with the latest `evaluation`."""

    evaluation: Evaluation
    entries: tuple[HistoryEntry, ...]


@dataclass(frozen=True, eq=False)
class History:
    comparisons: tuple[Comparison, ...] = ()

    def adding(self, outcome: PlanOutcome, kept: bool = True) -> "History":
        """The history with these lists, and with their model's lists before re-ranking."""
        plan, evaluation = outcome.plan, outcome.evaluation
        before = outcome.other_model or plan.plain
        comparisons = {_comparison_key(c.entries[0].plan, c.evaluation): c for c in self.comparisons}
        earlier = comparisons.pop(_comparison_key(before, evaluation), None)
        entries = {entry.plan.key("rerank"): entry for entry in (earlier.entries if earlier else ())}
        if evaluation.baseline:
            entries[before.key("rerank")] = HistoryEntry(before, evaluation.baseline)
        if outcome.plain:
            entries[plan.plain.key("rerank")] = HistoryEntry(plan.plain, outcome.plain, evaluation.baseline)
        key = plan.key("rerank")
        kept = kept or (key in entries and entries[key].kept)
        entries[key] = HistoryEntry(plan, outcome.result, evaluation.baseline, kept)
        first = next(iter(entries.values()))
        shown = (entry for entry in entries.values() if entry.kept or entry in (first, entries[key]))
        latest = Comparison(evaluation, tuple(entry.against(first.result, plan) for entry in shown))
        return History((*comparisons.values(), latest))


def label(plan: EditablePlan) -> str:
    """What makes a plan's lists, in few words.

    >>> label(EditablePlan.demo().changed("train", lambda_="auto").changed("rerank", at_least=True))
    'bpr lambda=auto → balance at-least'
    """
    return " → ".join(stage_label(plan, stage) for stage in plan.active[1:-1]) or "the scores as given"


def lists_labels(outcome: PlanOutcome) -> tuple[str | None, str]:
    """What the lists before are, if there are any, and what those on screen are."""
    plan, has_before = outcome.plan, outcome.before is not None
    if plan.is_audit:
        return plan["data"].get("baseline") if has_before else None, str(plan.path)
    return label(outcome.other_model or plan.plain) if has_before else None, label(plan)


def stage_label(plan: EditablePlan, stage: str) -> str:
    """A stage's command or method, with the options that are not at their defaults."""
    # An opened run records every default that its stages resolved, which would make the label long.
    options = {name: v for name, v in plan[stage].items() if plan.stored[stage].get(name) != v}
    name = plan.command(stage)
    if methods := methods_of(stage):
        name = plan.method(stage)
        options.pop(methods.option, None)
    return " ".join([name, *(_spelled(*option) for option in options.items())])


def _spelled(name: str, value: Any) -> str:
    if name in ("target", "strategy"):
        return value_text(value)
    if isinstance(value, tuple):
        value = ",".join(value)
    return key_of(name) if value is True else f"{key_of(name)}={value_text(value)}"


def _comparison_key(before: EditablePlan, evaluation: Evaluation) -> tuple[object, ...]:
    exposure = evaluation.k, evaluation.credit, evaluation.attention, evaluation.has_traffic
    return before.key("train"), *evaluation.scopes, *exposure
