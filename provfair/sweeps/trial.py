"""One setting with one seed: running its stages and measuring its lists. Worker processes do this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from provfair.api.common import DEFAULT_K, list_length
from provfair.api.inputs import InputReader
from provfair.core.progress import Progress
from provfair.data.attention import Attention
from provfair.data.groups import Credit
from provfair.data.run import Run
from provfair.data.stages import STAGE_ORDER
from provfair.data.target import AskedTarget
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
        first_attribute: with several attributes, the `by` and `target` of a stage that works on one.
        on_validation: whether settings are chosen by validation NDCG, rather than by score kept.
        spares_users: whether some users' validation items are kept for re-ranking to learn from.
    """

    k: int | None
    by: str | Sequence[str] | None
    credit: Credit | None
    target: AskedTarget
    group: str | None
    attention: str | None
    first_attribute: Mapping[str, Any]
    similarity: bool
    on_validation: bool
    spares_users: bool = False

    @classmethod
    def of(
        cls,
        run: Run,
        reader: InputReader,
        k: int | None,
        target: AskedTarget,
        group: str | None,
        attention: str | Sequence[float] | None,
        similarity: bool,
    ) -> "SharedOptions":
        """From the options of `sweep`, for the run that the reader opened."""
        k, attention = list_length(k, run, attention), attention or run.settings.attention
        model = Attention.of(attention)
        earlier = [model.default_k, *(stage.k for stage in run.stages)]
        attributes = reader.attributes_of(run, required=run.catalog.providers is None)
        first = {}
        if len(attributes) > 1:
            first = {"by": attributes[0].by, "target": target and run.targets(attributes, target)[0].name}
        has_model = run.candidates is None or run.stage("train") is not None
        return cls(
            k=None if all(length in (None, DEFAULT_K) for length in (k, *earlier)) else k,
            # With provider tables, reading has already grouped the run by the columns that `by` names.
            by=reader.options.by if reader.options.providers is None else None,
            credit=reader.options.credit,
            target=target,
            group=group,
            attention=model.text if attention else None,
            first_attribute=first,
            similarity=similarity,
            on_validation=has_model and len(run.validation) > 0,
        )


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
        view = validation_view(run, shared.spares_users) if shared.on_validation else None
        return cls(context_for(run, vars(shared)), context_for(view, vars(shared)) if view else None)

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
    metrics = {name: hidden.get(name, value) for name, value in test.metrics.items()}
    attributes = {by: _without_accuracy(part) for by, part in test.attributes.items()}
    return replace(test, metrics=metrics, intervals=intervals, attributes=attributes)
