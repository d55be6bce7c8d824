"""One setting with one seed: running its stages and measuring its lists. Worker processes do this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from provfair.core.progress import Progress
from provfair.data.groups import Credit
from provfair.data.stages import STAGE_ORDER
from provfair.evaluation.result import Measurement
from provfair.evaluation.systems import EvaluationContext
from provfair.metrics.registry import METRICS
from provfair.pipeline.cache import StageCache
from provfair.pipeline.frontier import context_for, rerank_and_measure, with_score_kept
from provfair.pipeline.plan import Plan
from provfair.sweeps.holdout import validation_view


@dataclass(frozen=True)
class SharedOptions:
    """The options that every setting runs with and is measured against.

    Attributes:
        k: None for the default.
        on_validation: whether settings are chosen by validation NDCG, rather than by score kept.
    """

    k: int | None
    by: str | None
    credit: Credit | None
    target: str | Mapping[str, float] | None
    group: str | None
    similarity: bool
    on_validation: bool


@dataclass(frozen=True)
class Trial:
    """`choice` is what a setting is chosen by. `test` is what `evaluate` gives for its final lists."""

    choice: Measurement
    test: Measurement
    notes: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """A run with candidates, ready to be re-ranked and measured on its test and validation splits."""

    test: EvaluationContext
    validation: EvaluationContext | None

    @classmethod
    def of(cls, cache: StageCache, plan: Plan, shared: SharedOptions, progress: Progress) -> "ScoredRun":
        run = cache.run(plan.before("rerank"), progress)
        validation = context_for(validation_view(run), vars(shared)) if shared.on_validation else None
        return cls(context_for(run, vars(shared)), validation)

    def trial(self, plan: Plan, similarity: bool, progress: Progress) -> Trial:
        def measure(context: EvaluationContext) -> tuple[Measurement, list[str]]:
            run, result = rerank_and_measure(context, plan, similarity, progress)
            notes = [note for stage in run.stages if stage.name in STAGE_ORDER for note in stage.notes]
            metrics = with_score_kept(result, run)
            return replace(result.measurement(), name="a setting", metrics=metrics), notes

        test, notes = measure(self.test)
        return Trial(measure(self.validation)[0] if self.validation else _without_accuracy(test), test, notes)


def _without_accuracy(test: Measurement) -> Measurement:
    hidden = {name: None for name, metric in METRICS.items() if metric.needs_test}
    intervals = {name: ends for name, ends in test.intervals.items() if name not in hidden}
    return replace(test, metrics={**test.metrics, **hidden}, intervals=intervals)
