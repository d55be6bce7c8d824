"""Runs stages and turns the dial, one job at a time, and reports each new state as a `View`."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from textual.dom import DOMNode

from provfair_cli.tui.state.background import ProgressMonitor, in_background
from provfair_cli.tui.state.dial import Dial, DialPoint
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.history import History
from provfair_cli.tui.state.pipeline import Pipeline, PlanOutcome
from provfair_cli.tui.state.plan import EditablePlan
from provfair_cli.tui.state.user_list import next_user

_DEBOUNCE_SECONDS = 0.5


class Failure(NamedTuple):
    stage: str
    error: AppError


@dataclass(frozen=True, eq=False)
class View:
    """An immutable snapshot, which every panel draws from.

    Attributes:
        asked: the dial's position while the lists for it are being made.
        running: the stage that is running.
        epochs: the metrics of each epoch of a training that is under way, or was cancelled.
        user: whose lists are shown.
    """

    pipeline: Pipeline
    history: History = field(default_factory=History)
    dial: Dial | None = None
    asked: float | None = None
    frontier: Sequence[DialPoint] = ()
    is_tracing: bool = False
    running: str | None = None
    epochs: Sequence[Mapping[str, float | None]] | None = None
    failure: Failure | None = None
    is_cancelled: bool = False
    user: int | None = None

    @property
    def outcome(self) -> PlanOutcome | None:
        return self.pipeline.outcome

    @property
    def setting(self) -> float | None:
        if self.asked is not None or self.dial is None or self.outcome is None:
            return self.asked
        return self.dial.setting(self.outcome)


class StageRunner:
    def __init__(self, node: DOMNode, pipeline: Pipeline, on_change: Callable[[], None]) -> None:
        self.view = View(pipeline)
        self.monitor = ProgressMonitor()
        self._node, self._on_change = node, on_change
        self._moved = asyncio.Event()
        self._traced: tuple[str, EditablePlan] | None = None

    def update(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self._on_change()

    def run(self) -> None:
        """Run every stage that is due."""
        self._start(self._run)

    def cancel(self, by_user: bool = False) -> None:
        self._node.workers.cancel_group(self._node, "stages")
        if by_user and self.view.is_tracing:
            self._node.workers.cancel_group(self._node, "frontier")
            self._traced, self.view = None, replace(self.view, is_tracing=False)
        self.update(running=None, asked=None, failure=None, is_cancelled=by_user)

    def follow(self, plan: EditablePlan) -> None:
        if plan != self.view.pipeline.plan:
            self.cancel()
            self.update(pipeline=self.view.pipeline.following(plan))

    def turn(self, share: float) -> None:
        """Move the dial. Of the moves that arrive while lists are being made, only the last is run."""
        if self.view.asked is None:
            self._start(self._turn)
        self._moved.set()
        self.update(asked=share)

    def choose_group(self, group: str) -> None:
        assert self.view.outcome is not None
        self.update(dial=Dial.of(self.view.outcome, group))
        self._start(partial(self._run, kept=False))

    def poll(self) -> None:
        if self.view.running == "train" and self.view.epochs is not self.monitor.epochs:
            self.update(epochs=self.monitor.epochs)

    def _start(self, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.cancel()
        self._node.run_worker(job, group="stages")  # type: ignore[arg-type]

    async def _run(self, kept: bool = True) -> None:
        is_new = bool(self.view.pipeline.due)
        try:
            while due := self.view.pipeline.due:
                self.monitor, is_training = ProgressMonitor(), due[0] == "train"
                self.update(running=due[0], epochs=() if is_training else self.view.epochs)
                pipeline = await in_background(self.view.pipeline.advanced, self.monitor)
                epochs = None if is_training else self.view.epochs
                self.view = replace(self.view, pipeline=pipeline, epochs=epochs)
        except AppError as error:
            self.update(running=None, failure=Failure(due[0], error))
            is_new = due[0] == "rerank" and await self._measure_plain_lists()
            if not is_new:
                return
        outcome, dial = self.view.outcome, self.view.dial
        assert outcome is not None
        is_same_data = dial is not None and dial.outcome.run.users is outcome.run.users
        self.update(
            running=None,
            user=self.view.user if is_same_data else next_user(outcome.run, -1),
            dial=dial.renewed(outcome) if dial else Dial.of(outcome),
            history=self.view.history.adding(outcome, kept and is_new),
        )
        self._trace_frontier()

    async def _measure_plain_lists(self) -> bool:
        """When re-ranking fails on a new model, its own lists are still worth seeing."""
        pipeline, dial = self.view.pipeline, self.view.dial
        if dial and dial.fits(pipeline.plan):
            return False
        without_rerank = pipeline.following(pipeline.plan.switched("rerank", on=False))
        try:
            plain = await in_background(without_rerank.completed)
        except AppError:
            return False
        self.view = replace(self.view, pipeline=plain.following(pipeline.plan))
        return True

    async def _turn(self) -> None:
        dial = self.view.dial
        assert dial is not None
        while self._moved.is_set() and (share := self.view.asked) is not None:
            self._moved.clear()
            try:
                pipeline = await in_background(partial(dial.turned, self.view.pipeline, share))
            except AppError as error:
                if not self._moved.is_set():
                    self.update(asked=None, failure=Failure("dial", error))
            else:
                assert pipeline.outcome is not None
                history = self.view.history.adding(pipeline.outcome, kept=False)
                self.update(pipeline=pipeline, history=history, failure=None)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._moved.wait(), _DEBOUNCE_SECONDS)
        self.view = replace(self.view, asked=None)
        if self.view.pipeline.due == ["evaluate"]:
            await self._run(kept=False)

    def _trace_frontier(self) -> None:
        dial = self.view.dial
        if dial is None or (wanted := (dial.group, dial.frontier_plan)) == self._traced:
            return
        self._traced = wanted
        self.update(frontier=(), is_tracing=True)

        async def job() -> None:
            with suppress(AppError):  # the plot then has the lists' own points, and no curve
                self.update(frontier=await in_background(dial.frontier))
            self.update(is_tracing=False)

        # Separate from the stages' job, so that turning the dial does not start it over.
        self._node.run_worker(job, group="frontier", exclusive=True)  # type: ignore[arg-type]
