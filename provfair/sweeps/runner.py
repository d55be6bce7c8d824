"""Running many pipelines on an executor, with each stage that they share run once."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from provfair.core.errors import CancelledError, ProvfairError
from provfair.core.progress import Progress, Update, silent
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.runtime.executors import InlineExecutor, capacity_of
from provfair.sweeps.grid import key_of_stages
from provfair.sweeps.journal import Journal
from provfair.sweeps.trial import Aim, Model, Trial, run_stage, try_lists

Stages: TypeAlias = Sequence[Stage]

_HEARTBEAT_SECONDS = 0.1


@dataclass(frozen=True, eq=False)
class _Step:
    """One task for a worker, the pipelines that wait for it, and what to do with its result."""

    work: Callable[[Progress], Any]
    pipelines: Sequence[Stages]
    then: Callable[[Any], None]


@dataclass(eq=False)
class SweepRunner:
    """Steps are taken depth first, so that only the models in use are in memory.

    `outcomes` are by `key_of_stages`, and `resumed` counts those that came from the journal.
    """

    run: Run
    aim: Aim
    executor: Executor
    journal: Journal
    progress: Progress
    outcomes: dict[str, Trial | ProvfairError] = field(default_factory=dict)
    resumed: int = 0
    _total: int = 0
    _holds_models: bool = False
    _ready: list[_Step] = field(default_factory=list)
    _held: dict[str, Model] = field(default_factory=dict)

    def complete(self, pipelines: Iterable[Stages], to_follow: int = 0) -> None:
        """Give each pipeline an outcome. With more `to_follow` from the same models, those are held."""
        waiting = {key_of_stages(stages): stages for stages in pipelines}
        waiting = {key: stages for key, stages in waiting.items() if key not in self.outcomes}
        self._total = len(self.outcomes) + len(waiting) + to_follow
        self._holds_models = bool(to_follow)
        for key in list(waiting):
            if trial := self.journal.trial(key):
                self.outcomes[key] = trial
                self.resumed += 1
                del waiting[key]
        self._branch(self.run, list(waiting.values()), depth=0)
        self._work()

    def _work(self) -> None:
        width = capacity_of(self.executor)
        # A callback cannot cross to another process. There, a cancel takes effect between waits.
        report = self._tick if isinstance(self.executor, InlineExecutor) else silent
        running: dict[Future[Any], _Step] = {}
        while self._ready or running:
            self._tick()
            while self._ready and len(running) < width:
                step = self._ready.pop()
                running[self.executor.submit(_attempt, step.work, report)] = step
            for future in wait(running, _HEARTBEAT_SECONDS, FIRST_COMPLETED).done:
                step, result = running.pop(future), future.result()
                if isinstance(result, ProvfairError):
                    self.outcomes |= dict.fromkeys(map(key_of_stages, step.pipelines), result)
                else:
                    step.then(result)
        self._tick()

    def _tick(self, _: Update | None = None) -> None:
        self.progress(Update("Sweeping", len(self.outcomes), self._total))

    def _branch(self, run: Run, pipelines: Sequence[Stages], depth: int) -> None:
        """Queue the next step of pipelines whose first `depth` stages made this run."""
        sharing: dict[str, list[Stages]] = {}
        for stages in pipelines:
            sharing.setdefault(key_of_stages(_before_lists(stages)[: depth + 1]), []).append(stages)
        for key, group in reversed(sharing.items()):
            stage = next(iter(_before_lists(group[0])[depth:]), None)
            if stage and stage.name == "upsample":
                then = partial(self._branch, pipelines=group, depth=depth + 1)
                self._ready.append(_Step(partial(run_stage, run, stage), group, then))
            elif key in self._held:
                self._fan_out(key, group, self._held.pop(key))
            else:
                kept = self.journal.model(key) if stage else None
                work = partial(_model, kept or run, None if kept else stage, self.aim)
                is_new = bool(stage) and not kept
                self._ready.append(_Step(work, group, partial(self._fan_out, key, group, is_new=is_new)))

    def _fan_out(self, key: str, pipelines: Sequence[Stages], model: Model, is_new: bool = False) -> None:
        if self._holds_models:
            self._held[key] = model
        if is_new and (self._holds_models or len(pipelines) > 1):
            self.journal.keep(key, model.run)
        left = {key_of_stages(stages) for stages in pipelines}

        def record(own_key: str, trial: Trial) -> None:
            self.outcomes[own_key] = trial
            self.journal.keep(own_key, trial)
            left.remove(own_key)
            if not left and not self._holds_models:
                self.journal.drop_model(key)

        for stages in reversed(pipelines):
            rerank = next((stage for stage in stages if stage.name == "rerank"), None)
            work = partial(try_lists, model, rerank, self.aim)
            self._ready.append(_Step(work, [stages], partial(record, key_of_stages(stages))))


def _before_lists(stages: Stages) -> Stages:
    return [stage for stage in stages if stage.name != "rerank"]


def _model(run: Run, train: Stage | None, aim: Aim, progress: Progress) -> Model:
    return Model.of(run_stage(run, train, progress) if train else run, aim)


def _attempt(work: Callable[[Progress], Any], progress: Progress) -> Any:
    """A setting that fails is a result, and the others go on."""
    try:
        return work(progress)
    except CancelledError:
        raise
    except ProvfairError as error:
        return error.with_traceback(None)
