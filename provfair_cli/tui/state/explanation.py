"""Why the lists share exposure as they do, and the plans that would change it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from provfair.api.inputs import InputReader
from provfair.evaluation.systems import BEFORE
from provfair.explanations.remedies import Origin
from provfair.explanations.result import Explanation
from provfair.explanations.steps import Steps
from provfair.io.tables.options import TableOptions
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.plan import EditablePlan


class Fix(NamedTuple):
    purpose: str
    plan: EditablePlan


@dataclass(frozen=True, eq=False)
class Explained:
    """The explanations have no commands, since the app offers `fixes` in their place."""

    after: Explanation
    before: Explanation | None
    fixes: list[Fix]

    @classmethod
    def of(cls, outcome: PlanOutcome) -> "Explained":
        (steps, earlier), plan, origin = _steps(outcome), outcome.plan, _origin(outcome)
        after = Explanation.of(steps, earlier, None, origin)
        before = Explanation.of(earlier, None, None, origin) if earlier else None
        fixes = list(_fixes(after, plan, plan))
        if before:
            model = (outcome.other_model or plan).with_options("evaluate", plan["evaluate"])
            fixes += _fixes(before, model, plan)
        distinct = {fix.plan.key(): fix for fix in fixes if fix.plan != plan}
        return cls(_bare(after), _bare(before) if before else None, list(distinct.values()))


def explain_provider(outcome: PlanOutcome, provider: str) -> Explanation:
    return _bare(Explanation.of(*_steps(outcome), provider, _origin(outcome)))


@lru_cache(maxsize=1)
def _steps(outcome: PlanOutcome) -> tuple[Steps, Steps | None]:
    """What `explain` works from, for the lists on screen and for those before."""
    steps = Steps.of(outcome.after)
    if outcome.before is None:
        return steps, None
    return steps, steps.before_reranking(BEFORE) if outcome.before.plain else Steps.of(outcome.before)


def _bare(explanation: Explanation) -> Explanation:
    return replace(explanation, remedies=())


def _origin(outcome: PlanOutcome) -> Origin:
    measured = outcome.plan["evaluate"]
    aim = {name: measured.get(name) for name in ("target", "group")}
    return Origin.of(None, True, InputReader(TableOptions.among(measured)), aim, "")


def _fixes(explanation: Explanation, model: EditablePlan, shown: EditablePlan) -> Iterator[Fix]:
    """Each remedy as a change to the plan of the model that was explained, which has its own `train`."""
    for remedy in () if model.is_audit else explanation.remedies:
        plan = model
        for stage in (step for step in remedy.stages if step.name != "train"):
            given = {name: value for name, value in stage.options.items() if value is not None}
            kept = {name: value for name, value in shown.exposure_options.items() if value is not None}
            plan = plan.with_options(stage.name, given | kept).switched(stage.name, on=True)
        yield Fix(remedy.purpose.rstrip(":") + ".", plan)
