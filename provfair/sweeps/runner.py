"""Running many plans on an executor, with each stage that they share run once."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from provfair.core.errors import CancelledError, ProvfairError
from provfair.core.progress import Progress, Update, silent
from provfair.pipeline.cache import StageCache
from provfair.pipeline.plan import Plan
from provfair.runtime.executors import InlineExecutor, capacity_of
from provfair.sweeps.checkpoints import Checkpoints
from provfair.sweeps.trial import ScoredRun, SharedOptions, Trial

_HEARTBEAT_SECONDS = 0.1


class _Step(NamedTuple):
    """One task for a worker, the plans that wait for it, and what to do with its result."""

    work: Callable[[Progress], Any]
    plans: Sequence[Plan]
    then: Callable[[Any], None]


@dataclass(eq=False)
class SweepRunner:
    """Steps are taken depth first, so that only the models in use are in memory.

    `resumed` counts the results that came from checkpoints.
    """

    cache: StageCache
    shared: SharedOptions
    executor: Executor
    checkpoints: Checkpoints
    progress: Progress
    resumed: int = 0
    _outcomes: dict[str, Trial | ProvfairError] = field(default_factory=dict)
    _total: int = 0
    _keeps_models: bool = False
    _ready: list[_Step] = field(default_factory=list)
    _models: dict[str, ScoredRun] = field(default_factory=dict)

    def run(self, plans: Iterable[Plan], to_follow: int = 0) -> None:
        """Run the plans that have no outcome yet. If more are `to_follow`, their models stay in memory."""
        waiting = {key: plan for plan in plans if (key := plan.key()) not in self._outcomes}
        self._total = len(self._outcomes) + len(waiting) + to_follow
        self._keeps_models = bool(to_follow)
        for key in list(waiting):
            if trial := self.checkpoints.trial(key):
                self._outcomes[key] = trial
                self.resumed += 1
                del waiting[key]
        self._queue_models(list(waiting.values()), self.cache)
        self._work()

    def trials(self, plans: Sequence[Plan]) -> list[Trial]:
        """The plans' trials. If one failed, its error is raised."""
        trials = []
        for plan in plans:
            if isinstance(outcome := self._outcomes[plan.key()], ProvfairError):
                raise outcome
            trials.append(outcome)
        return trials

    def _work(self) -> None:
        capacity = capacity_of(self.executor)
        # A callback cannot be sent to another process, so there a cancel takes effect between waits.
        report = self._report if isinstance(self.executor, InlineExecutor) else silent
        running: dict[Future[Any], _Step] = {}
        while self._ready or running:
            self._report()
            while self._ready and len(running) < capacity:
                step = self._ready.pop()
                running[self.executor.submit(_result_or_error, step.work, report)] = step
            for future in wait(running, _HEARTBEAT_SECONDS, FIRST_COMPLETED).done:
                step, result = running.pop(future), future.result()
                if isinstance(result, ProvfairError):
                    self._outcomes |= {plan.key(): result for plan in step.plans}
                else:
                    step.then(result)
        self._report()

    def _report(self, _: Update | None = None) -> None:
        self.progress(Update("Sweeping", len(self._outcomes), self._total))

    def _queue_models(self, plans: Sequence[Plan], cache: StageCache) -> None:
        """Queue the next stage before re-ranking, once for each group of plans that share it."""
        groups: dict[tuple[str | None, str], list[Plan]] = {}
        for plan in plans:
            stage = next(iter(cache.due(plan.before("rerank"))), None)
            groups.setdefault((stage, plan.key(stage or "train")), []).append(plan)
        for (stage, key), group in reversed(groups.items()):
            plan = group[0]
            if stage == "upsample":
                then = partial(self._queue_models, group)
                self._ready.append(_Step(partial(cache.advanced, plan), group, then))
            elif key in self._models:
                self._queue_trials(group, self._models.pop(key))
            else:
                saved = self.checkpoints.model(key) if stage else None
                start = cache.with_result(plan, "train", saved) if saved else cache
                then = partial(self._queue_trials, group, is_new=bool(stage) and not saved)
                self._ready.append(_Step(partial(ScoredRun.of, start, plan, self.shared), group, then))

    def _queue_trials(self, plans: Sequence[Plan], model: ScoredRun, is_new: bool = False) -> None:
        model_key = plans[0].key("train")
        if self._keeps_models:
            self._models[model_key] = model
        if is_new and (self._keeps_models or len(plans) > 1):
            self.checkpoints.save(model_key, model.test.run)
        left = {plan.key() for plan in plans}

        def record(key: str, trial: Trial) -> None:
            self._outcomes[key] = trial
            self.checkpoints.save(key, trial)
            left.remove(key)
            if not left and not self._keeps_models:
                self.checkpoints.drop_model(model_key)

        for plan in reversed(plans):
            work = partial(model.trial, plan, self.shared.similarity)
            self._ready.append(_Step(work, [plan], partial(record, plan.key())))


def _result_or_error(work: Callable[[Progress], Any], progress: Progress) -> Any:
    """Return an error instead of raising it, so that the other settings continue."""
    try:
        return work(progress)
    except CancelledError:
        raise
    except ProvfairError as error:
        return error.with_traceback(None)
