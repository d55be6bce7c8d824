"""One setting with one seed: running its stages, and measuring its lists. Workers do this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import provfair
from provfair.api.common import DEFAULT_K
from provfair.core.progress import Progress
from provfair.data.groups import Credit
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.result import Measurement
from provfair.evaluation.systems import System
from provfair.metrics.registry import METRICS
from provfair.rerankers import RERANKERS
from provfair.rerankers.effect import score_kept
from provfair.sweeps.holdout import validation_view
from provfair.sweeps.vary import STAGES

NDCG, SCORE_KEPT = "ndcg", "score_kept"


@dataclass(frozen=True)
class Aim:
    """What every setting aims at and is measured against. `k` is None where the default is meant."""

    k: int | None
    by: str | None
    credit: Credit | None
    target: str | Mapping[str, float] | None
    group: str | None
    similarity: bool
    on_validation: bool

    def context(self, run: Run) -> EvaluationContext:
        groups = run.groups(self.by, self.credit)
        target = run.target(groups, self.target)
        # Ranks only order the candidates that a sweep re-ranks.
        return EvaluationContext(run, groups, target, self.k or DEFAULT_K, self.group, rank_gaps="close")

    def completed(self, stage: Stage, seed: int) -> Stage:
        """A setting's stage with the options that all settings share, unless it has its own."""
        shared: dict[str, Any] = {"by": self.by, "target": self.target}
        if stage.name == "rerank":
            shared |= {"credit": self.credit, "group": self.group}
            if not RERANKERS[stage.options["method"]].aims_at_target:
                del shared["target"]
        else:
            shared["seed"] = seed
        if stage.name != "upsample":
            shared["k"] = self.k
        own = {name: value for name, value in stage.options.items() if value is not None}
        return Stage(stage.name, shared | own)


@dataclass(frozen=True)
class Trial:
    """`choice` is what a setting is chosen by. `test` is what `evaluate` gives for its final lists."""

    choice: Measurement
    test: Measurement
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Model:
    """A run with candidates, and its `validation_view` if settings are chosen on that."""

    run: Run
    view: Run | None

    @classmethod
    def of(cls, run: Run, aim: Aim) -> "Model":
        return cls(run, validation_view(run) if aim.on_validation else None)


def run_stage(run: Run, stage: Stage, progress: Progress) -> Run:
    made: Run = getattr(provfair, stage.name)(run, progress=progress, **stage.options)
    return made


def try_lists(model: Model, rerank: Stage | None, aim: Aim, progress: Progress) -> Trial:
    """Measure a model's lists, re-ranked or plain."""
    final = run_stage(model.run, rerank, progress) if rerank else model.run
    test = _measured(final, aim)
    if model.view is None:
        hidden = {name: None for name, metric in METRICS.items() if metric.needs_test}
        intervals = {name: ends for name, ends in test.intervals.items() if name not in hidden}
        choice = replace(test, metrics={**test.metrics, **hidden}, intervals=intervals)
    else:
        choice = _measured(run_stage(model.view, rerank, progress) if rerank else model.view, aim)
    notes = [note for stage in final.stages if stage.name in STAGES for note in stage.notes]
    return Trial(choice, test, notes)


def _measured(run: Run, aim: Aim) -> Measurement:
    result = System("the lists", aim.context(run)).measure(similarity=aim.similarity)
    metrics = {**result.metrics, SCORE_KEPT: score_kept(run.stage("rerank"))}
    return replace(result.measurement(), metrics=metrics)
