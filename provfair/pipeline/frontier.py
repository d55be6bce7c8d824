"""The trade-off between fairness and accuracy: measuring re-rankings of one model, and the Pareto front."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from provfair.api.common import DEFAULT_K
from provfair.api.inputs import InputReader
from provfair.core.progress import Progress
from provfair.data.attention import Attention
from provfair.data.constraints import quotas_of
from provfair.data.run import Run
from provfair.evaluation.result import Measurement, Result
from provfair.evaluation.systems import AFTER, BEFORE, EvaluationContext, System
from provfair.io.tables.options import TableOptions
from provfair.pipeline.plan import Plan
from provfair.pipeline.stages import STAGES, Options
from provfair.rerankers.effect import score_kept

NDCG, SCORE_KEPT = "ndcg", "score_kept"
"""The objectives that fairness is traded against. Score kept is used when there are no held-out items."""

_DIGITS = 12  # sums in another order differ beyond this


class TradeOff(NamedTuple):
    """One set of lists on the plot: lower unfairness, such as ΔE, and a higher objective are better."""

    unfairness: float
    objective: float

    @classmethod
    def of(cls, metrics: Mapping[str, float | None], against: str, objective: str) -> "TradeOff | None":
        gap, value = metrics.get(against), metrics.get(objective)
        return None if gap is None or value is None else cls(round(gap, _DIGITS), round(value, _DIGITS))


def context_for(run: Run, options: Options, needs_groups: bool = True) -> EvaluationContext:
    """What re-rankings of this run are measured against, given options of `evaluate`."""
    tables = TableOptions(by=options.get("by"), credit=options.get("credit"))
    reader = InputReader(tables, traffic=options.get("traffic"), exclude=options.get("exclude"))
    (run,) = reader.open([run], [None])[0].values()
    attributes = reader.attributes_of(run, required=needs_groups and run.catalog.providers is None)
    targets = run.targets(attributes, options.get("target"))
    k, attention = options.get("k") or DEFAULT_K, Attention.of(options.get("attention"))
    # Ranks only order the candidates of a re-ranking, so gaps between them mean nothing.
    group, quotas = (
        options.get("group"),
        quotas_of(options.get("max_per", ()), options.get("max_per_provider")),
    )
    return EvaluationContext(run, attributes, targets, k, group, "close", attention, quotas=quotas)


def rerank_and_measure(
    context: EvaluationContext,
    plan: Plan,
    similarity: bool,
    progress: Progress,
    baseline: System | None = None,
) -> tuple[Run, Result]:
    """Apply the plan's `rerank` stage, if it has one, to the context's run, and measure the lists.

    They are compared with `baseline`, or else with the lists before re-ranking.
    """
    run = context.run
    if "rerank" in plan:
        run = STAGES["rerank"](run, progress=progress, **plan["rerank"])
    system = System(AFTER, replace(context, run=run))
    return run, system.measure(similarity, baseline=baseline or replace(system, name=BEFORE, plain=True))


def with_score_kept(result: Measurement, run: Run) -> dict[str, float | None]:
    """The metrics of a run's lists, with both objectives among them."""
    return {**result.metrics, SCORE_KEPT: score_kept(run.stage("rerank"))}


def pareto_front(points: Sequence[TradeOff | None]) -> set[TradeOff]:
    """The points that no other matches on both axes and beats on one.

    >>> sorted(pareto_front([TradeOff(0.1, 0.5), TradeOff(0.2, 0.4), TradeOff(0.3, 0.6)]))
    [TradeOff(unfairness=0.1, objective=0.5), TradeOff(unfairness=0.3, objective=0.6)]
    """
    front, best = set(), -math.inf
    for point in sorted(filter(None, points), key=lambda point: (point.unfairness, -point.objective)):
        if point.objective > best:
            front.add(point)
            best = point.objective
    return front
