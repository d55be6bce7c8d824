"""What each setting of the dial costs."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.progress import Progress, silent
from provfair.rerankers.effect import score_kept
from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.pipeline import Pipeline, PlanOutcome
from provfair_cli.tui.state.plan import Plan

_POINTS = 9


@dataclass(frozen=True)
class Point:
    """The group's share of exposure in some lists, and their NDCG or, with no test items, score kept."""

    share: float
    merit: float
    delta_e: float | None


def merit_name(dial: Dial) -> str:
    return "Score kept" if dial.baseline.metrics["ndcg"] is None else "NDCG"


def start_of(dial: Dial) -> Point:
    """The lists before re-ranking."""
    ndcg = dial.baseline.metrics["ndcg"]
    return Point(dial.start, 1.0 if ndcg is None else ndcg, dial.baseline.metrics["delta_e"])


def point_of(dial: Dial, outcome: PlanOutcome) -> Point:
    result = outcome.evaluation.results[-1]
    merit = result.metrics["ndcg"]
    if merit is None:
        merit = score_kept(outcome.run.stage("rerank"))
    return Point(dial.share_in(result), merit, result.metrics["delta_e"])


def frontier_plan(dial: Dial) -> Plan:
    """Plain `balance` at the target. Dials of one group that agree on this have the same frontier."""
    plan = dial.outcome.plan
    return dial.plan_at(plan.with_options("rerank", {"k": plan["rerank"].get("k")}), dial.target)


def frontier(dial: Dial, progress: Progress = silent) -> Iterator[Point]:
    """`balance` at some of the dial's stops, leaving out those that the candidates cannot reach."""
    pipeline = Pipeline(frontier_plan(dial))
    places = np.linspace(0, len(dial.stops) - 1, _POINTS).round().astype(int)
    for share in sorted({dial.target, *(dial.stops[place] for place in places)}):
        try:
            outcome = dial.turned(pipeline, share, progress).outcome
        except UnreachableError:
            continue
        assert outcome is not None
        yield point_of(dial, outcome)
