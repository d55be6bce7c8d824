"""Runs stages and turns the dial, one job at a time, and reports each new `View`."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from textual.dom import DOMNode
from textual.worker import Worker

from provfair.core.progress import Progress
from provfair_cli.tui.state.background import ProgressMonitor, in_background
from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.frontier import DialPoint, frontier, frontier_plan
from provfair_cli.tui.state.pipeline import Pipeline
from provfair_cli.tui.state.plan import EditablePlan
from provfair_cli.tui.state.user_list import next_user
from provfair_cli.tui.state.view import Failure, View

_DEBOUNCE_SECONDS = 0.5


class StageRunner:
    def __init__(self, node: DOMNode, pipeline: Pipeline, on_change: Callable[[], None]) -> None:
        self.view = View(pipeline)
        self.monitor = ProgressMonitor()
        self._node, self._on_change = node, on_change
        self._job: Worker[None] | None = None
        self._turning = False
        self._moved = asyncio.Event()
        self._traced: tuple[str, EditablePlan] | None = None

    def update(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self._on_change()

    def run(self) -> None:
        """Run every stage that is due."""
        self._start(self._run)

    def cancel(self, by_user: bool = False) -> None:
        if self._job is not None:
            self._job.cancel()
        if by_user and self.view.is_tracing:
            self._node.workers.cancel_group(self._node, "frontier")
            self._traced, self.view = None, replace(self.view, is_tracing=False)
        self._turning = False
        self.update(running=None, asked=None, failure=None, is_cancelled=by_user)

    def follow(self, plan: EditablePlan) -> None:
        if plan != self.view.pipeline.plan:
            self.cancel()
            self.update(pipeline=self.view.pipeline.following(plan))

    def turn(self, share: float) -> None:
        """AppMove the dial. Of the moves that arrive while lists are being made, only the last is run."""
        if not self._turning:
            self._start(self._turn)
            self._turning = True
        self._moved.set()
        self.update(asked=share)

    def choose_group(self, group: str) -> None:
        assert self.view.outcome is not None
        self.update(dial=Dial.of(self.view.outcome, group))
        self._start(partial(self._run, kept=False))

    def keep(self) -> None:
        if self.view.outcome:
            self.update(history=self.view.history.adding(self.view.outcome))

    def poll(self) -> None:
        if self.view.running == "train" and self.view.epochs is not self.monitor.epochs:
            self.update(epochs=self.monitor.epochs)

    def _start(self, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.cancel()
        self._job = self._node.run_worker(job, group="stages")

    async def _run(self, kept: bool = True) -> None:
        is_new = bool(self.view.pipeline.due)
        try:
            while due := self.view.pipeline.due:
                self.monitor = ProgressMonitor()
                self.update(running=due[0], **{"epochs": ()} if due[0] == "train" else {})
                pipeline = await in_background(self.view.pipeline.advanced, self.monitor)
                self.view = replace(
                    self.view, pipeline=pipeline, epochs=None if due[0] == "train" else self.view.epochs
                )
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
        try:
            plain = await in_background(
                pipeline.following(pipeline.plan.switched("rerank", on=False)).completed
            )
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
        self._turning = False
        self.view = replace(self.view, asked=None)
        if self.view.pipeline.due == ["evaluate"]:
            await self._run(kept=False)

    def _trace_frontier(self) -> None:
        dial = self.view.dial
        if dial is None or (wanted := (dial.group, frontier_plan(dial))) == self._traced:
            return
        self._traced = wanted
        self.update(frontier=(), is_tracing=True)

        def trace(progress: Progress) -> list[DialPoint]:
            return list(frontier(dial, progress))

        async def job() -> None:
            with suppress(AppError):  # the plot then has the lists' own points, and no curve
                self.update(frontier=await in_background(trace))
            self.update(is_tracing=False)

        # Separate from the stages' job, so that turning the dial does not start it over.
        self._node.run_worker(job, group="frontier", exclusive=True)  # type: ignore[arg-type]
