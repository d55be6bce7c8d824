"""The frontier over the dial's range: what each share of exposure costs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.progress import Progress, silent
from provfair.data.run import Run
from provfair.evaluation.result import Result
from provfair.pipeline.frontier import NDCG, SCORE_KEPT, rerank_and_measure, with_score_kept
from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.pipeline import PlanOutcome
from provfair_cli.tui.state.plan import EditablePlan

_POINTS = 9


@dataclass(frozen=True)
class DialPoint:
    """The group's share of exposure in some lists, and their NDCG or, with no test items, score kept."""

    share: float
    objective: float
    delta_e: float | None

    @classmethod
    def of(cls, dial: Dial, run: Run, result: Result) -> "DialPoint":
        metrics = with_score_kept(result, run)
        objective = metrics[SCORE_KEPT if metrics[NDCG] is None else NDCG]
        return cls(dial.share_in(result), objective or 0.0, metrics["delta_e"])


def objective_name(dial: Dial) -> str:
    return "Score kept" if dial.baseline.metrics[NDCG] is None else "NDCG"


def start_of(dial: Dial) -> DialPoint:
    """The lists before re-ranking."""
    return DialPoint.of(dial, dial.context.run, dial.baseline)


def point_of(dial: Dial, outcome: PlanOutcome) -> DialPoint:
    return DialPoint.of(dial, outcome.run, outcome.evaluation.results[-1])


def frontier_plan(dial: Dial) -> EditablePlan:
    """Plain `balance` at the target. Two dials for one group have the same frontier if this is equal."""
    plan = dial.outcome.plan
    return dial.plan_at(plan.with_options("rerank", {"k": plan["rerank"].get("k")}), dial.target)


def frontier(dial: Dial, progress: Progress = silent) -> Iterator[DialPoint]:
    """`balance` at some of the dial's stops, leaving out those that the candidates cannot reach."""
    plan = frontier_plan(dial)
    places = np.linspace(0, len(dial.stops) - 1, _POINTS).round().astype(int)
    for share in sorted({dial.target, *(dial.stops[place] for place in places)}):
        with suppress(UnreachableError):
            run, result = rerank_and_measure(dial.context, dial.plan_at(plan, share), False, progress)
            yield DialPoint.of(dial, run, result)
