"""The trade-off between fairness and accuracy: measuring re-rankings of one model, and the Pareto front."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from provfair.api.common import DEFAULT_K
from provfair.core.progress import Progress
from provfair.data.run import Run
from provfair.evaluation.result import Measurement, Result
from provfair.evaluation.systems import AFTER, EvaluationContext, System, own_baselines
from provfair.pipeline.plan import Plan
from provfair.pipeline.stages import STAGES, Options
from provfair.rerankers.effect import score_kept

NDCG, SCORE_KEPT = "ndcg", "score_kept"
"""The objectives that ΔE is traded against. Score kept is used when there are no held-out items."""

_DIGITS = 12  # sums in another order differ beyond this


class TradeOff(NamedTuple):
    """One set of lists on the plot: lower ΔE is fairer, and a higher objective is better."""

    delta_e: float
    objective: float

    @classmethod
    def of(cls, metrics: Mapping[str, float | None], objective: str) -> "TradeOff | None":
        gap, value = metrics.get("delta_e"), metrics.get(objective)
        return None if gap is None or value is None else cls(round(gap, _DIGITS), round(value, _DIGITS))


def context_for(run: Run, options: Options) -> EvaluationContext:
    """What re-rankings of this run are measured against, given options of `evaluate`."""
    groups = run.groups(options.get("by"), options.get("credit"))
    target = run.target(groups, options.get("target"))
    k = options.get("k") or DEFAULT_K
    # Ranks only order the candidates of a re-ranking, so gaps between them mean nothing.
    return EvaluationContext(run, [groups], [target], k, options.get("group"), rank_gaps="close")


def rerank_and_measure(
    context: EvaluationContext, plan: Plan, similarity: bool, progress: Progress
) -> tuple[Run, Result]:
    """Apply the plan's `rerank` stage, if it has one, to the context's run, and measure the lists."""
    run = context.run
    if "rerank" in plan:
        run = STAGES["rerank"](run, progress=progress, **plan["rerank"])
    system = System(AFTER, replace(context, run=run))
    return run, system.measure(similarity, baseline=next(iter(own_baselines([system])), None))


def with_score_kept(result: Measurement, run: Run) -> dict[str, float | None]:
    """The metrics of a run's lists, with both objectives among them."""
    return {**result.metrics, SCORE_KEPT: score_kept(run.stage("rerank"))}


def pareto_front(points: Sequence[TradeOff | None]) -> set[TradeOff]:
    """The points that no other matches on both axes and beats on one.

    >>> sorted(pareto_front([TradeOff(0.1, 0.5), TradeOff(0.2, 0.4), TradeOff(0.3, 0.6)]))
    [TradeOff(delta_e=0.1, objective=0.5), TradeOff(delta_e=0.3, objective=0.6)]
    """
    front, best = set(), -math.inf
    for point in sorted(filter(None, points), key=lambda point: (point.delta_e, -point.objective)):
        if point.objective > best:
            front.add(point)
            best = point.objective
    return front
