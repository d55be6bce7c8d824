"""Runs stages and turns the dial, one job at a time, and reports each new state as a `View`."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from textual.dom import DOMNode

from provfair.core.errors import CancelledError
from provfair.core.progress import Progress, Update
from provfair_cli.tui.dials import Dial, renewed
from provfair_cli.tui.plan import EditablePlan, Pipeline
from provfair_cli.tui.view import AppError, Explained, Failure, View, next_user

Value = TypeVar("Value")

# The event loop would wait for its own threads on exit. The pool is large, as abandoned calls hold threads.
_THREADS = ThreadPoolExecutor(32)

_DEBOUNCE_SECONDS = 0.5
_SECONDS_TO_FINISH = 0.4

Job = Callable[[], Coroutine[Any, Any, None]]


class ProgressMonitor:
    """A progress callback that keeps the latest update and every epoch, for the screen to read."""

    def __init__(self) -> None:
        self.latest: Update | None = None
        self.epochs: tuple[Mapping[str, float], ...] = ()
        self.is_abandoned = False

    def __call__(self, update: Update) -> None:
        if self.is_abandoned:
            raise CancelledError
        self.latest = update
        if update.figures:
            self.epochs += (update.figures,)


async def in_background(call: Callable[[Progress], Value], monitor: ProgressMonitor | None = None) -> Value:
    """Run a call on a thread. Cancelling returns at once, and the call stops at its next progress update."""
    monitor = monitor or ProgressMonitor()
    try:
        return await asyncio.wrap_future(_THREADS.submit(_with_app_errors, call, monitor))
    except asyncio.CancelledError:
        monitor.is_abandoned = True
        raise


def _with_app_errors(call: Callable[[Progress], Value], progress: Progress) -> Value:
    try:
        return call(progress)
    except BaseException as error:  # even a bug, or a panic in a compiled library, must not lose unsaved work
        raise AppError.of(error) from error


class StageRunner:
    def __init__(self, node: DOMNode, pipeline: Pipeline, on_change: Callable[[], None]) -> None:
        self.view = View(pipeline)
        self.monitor = ProgressMonitor()
        self._node, self._on_change = node, on_change
        self._moved = asyncio.Event()
        self._extras: set[str] = set()

    def update(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self._on_change()

    def run(self, kept: bool = True) -> None:
        """Run every stage that is due. `kept` says whether new lists stay in the history."""
        self._start(partial(self._run, kept), running=next(iter(self.view.pipeline.due), None))

    def cancel(self) -> None:
        """Stop all work, also on the frontier, until the user asks for more."""
        self._stop()
        frontier = self.view.frontier
        frontier = frontier._replace(key=None, waiting=()) if frontier.waiting else frontier
        self.update(running=None, asked=None, failure=None, is_cancelled=True, frontier=frontier)

    def follow(self, plan: EditablePlan) -> None:
        if plan != self.view.pipeline.plan:
            self._stop()
            pipeline = self.view.pipeline.following(plan)
            self.update(pipeline=pipeline, running=None, asked=None, failure=None, is_cancelled=False)

    def turn(self, setting: float) -> None:
        """Move the dial. Of the moves that arrive while lists are being made, only the last is run."""
        self._moved.set()
        if self.view.asked is None:
            self._start(self._turn, asked=setting)
        else:
            self.update(asked=setting)

    def choose_dial(self, dial: Dial) -> None:
        self.view = replace(self.view, dial=dial, frontier=self.view.frontier.for_dial(dial))
        self.run(kept=False)

    def poll(self) -> None:
        if self.view.running == "train" and self.view.epochs is not self.monitor.epochs:
            self.update(epochs=self.monitor.epochs)

    def fill_in(self, frontier: bool, explanation: bool) -> None:
        """Start on what the screen shows and the stages do not make. It never competes with them."""
        view = self.view
        if view.is_busy:
            return
        jobs: dict[str, Job] = {}
        if frontier and view.frontier.waiting:
            jobs["frontier"] = self._trace_frontier
        if explanation and view.outcome and view.explanation is None:
            jobs["explanation"] = self._explain
        for name in jobs.keys() - self._extras:
            self._extras.add(name)
            self._node.run_worker(jobs[name], group="extras")  # type: ignore[arg-type]

    def _stop(self) -> None:
        for group in ("stages", "extras"):
            self._node.workers.cancel_group(self._node, group)
        self._extras.clear()

    def _start(self, job: Job, running: str | None = None, asked: float | None = None) -> None:
        self._stop()
        self.monitor = ProgressMonitor()
        self._node.run_worker(job, group="stages")  # type: ignore[arg-type]
        self.update(running=running, asked=asked, failure=None, is_cancelled=False)

    async def _run(self, kept: bool) -> None:
        is_new = bool(self.view.pipeline.due)
        try:
            while due := self.view.pipeline.due:
                self.monitor, is_training = ProgressMonitor(), due[0] == "train"
                self.update(running=due[0], epochs=() if is_training else self.view.epochs)
                pipeline = await in_background(self.view.pipeline.advanced, self.monitor)
                epochs = None if is_training else self.view.epochs
                self._take(pipeline, epochs=epochs)
        except AppError as error:
            is_new = due[0] == "rerank" and await self._measure_plain_lists()
            self.update(running=None, failure=Failure(due[0], error))
            if not is_new:
                return
        outcome = self.view.outcome
        assert outcome is not None
        history = self.view.history
        if not outcome.plan.is_audit:
            history = history.adding(outcome, kept and is_new)
        self.update(running=None, history=history, frontier=self.view.frontier.for_dial(self.view.dial))

    def _take(self, pipeline: Pipeline, **changes: Any) -> None:
        """New lists come with their dial and their user, so that no panel draws one with another's."""
        view, outcome = self.view, pipeline.outcome
        if outcome is not None and outcome is not view.outcome:
            is_same_data = view.outcome is not None and view.outcome.run.users is outcome.run.users
            changes |= {
                "user": view.user if is_same_data else next_user(outcome, -1),
                "dial": renewed(view.dial, outcome),
            }
        self.view = replace(view, pipeline=pipeline, **changes)

    async def _measure_plain_lists(self) -> bool:
        """When re-ranking fails on a new model, its lists before re-ranking are still worth seeing."""
        pipeline, dial = self.view.pipeline, self.view.dial
        if dial and dial.outcome.fits(pipeline.plan):
            return False
        without_rerank = pipeline.following(pipeline.plan.switched("rerank", on=False))
        try:
            plain = await in_background(without_rerank.evaluate)
        except AppError:
            return False
        self._take(plain.following(pipeline.plan))
        return True

    async def _turn(self) -> None:
        while self._moved.is_set() and (setting := self.view.asked) is not None:
            self._moved.clear()
            try:
                pipeline = await self._turned(setting)
            except AppError as error:
                if not self._moved.is_set():
                    self.update(failure=Failure("rerank", error, by_dial=True))
                    break
            else:
                if pipeline and pipeline.outcome:
                    history = self.view.history.adding(pipeline.outcome, kept=False)
                    self.update(pipeline=pipeline, history=history, failure=None)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._moved.wait(), _DEBOUNCE_SECONDS)
        if self.view.pipeline.due == ["evaluate"]:
            self.view = replace(self.view, asked=None)
            await self._run(kept=False)
        else:
            self.update(asked=None)

    async def _turned(self, setting: float) -> Pipeline | None:
        """None if the dial moved on and the step is slow. A quick one finishes, so a held key shows lists."""
        assert self.view.dial is not None
        self.monitor = ProgressMonitor()
        turn = partial(self.view.dial.turned, self.view.pipeline, setting)
        step, moved = map(asyncio.ensure_future, (in_background(turn, self.monitor), self._moved.wait()))
        try:
            await asyncio.wait([step], timeout=_SECONDS_TO_FINISH)
            await asyncio.wait([step, moved], return_when=asyncio.FIRST_COMPLETED)
            return step.result() if step.done() else None  # type: ignore[return-value]
        finally:
            step.cancel()
            moved.cancel()

    async def _trace_frontier(self) -> None:
        """Add one point at a time, so that a turn of the dial can interrupt without losing any."""
        while (dial := self.view.dial) and (frontier := self.view.frontier).waiting:
            points = frontier.points
            with suppress(AppError):  # a setting that cannot be reached has no point
                points += (await in_background(partial(dial.frontier_point, frontier.waiting[0])),)
            self.update(frontier=frontier._replace(points=points, waiting=frontier.waiting[1:]))
        self._extras.discard("frontier")

    async def _explain(self) -> None:
        outcome = self.view.outcome
        assert outcome is not None
        result: Explained | AppError
        try:
            result = await in_background(lambda _: Explained.of(outcome))
        except AppError as error:
            result = error
        self._extras.discard("explanation")
        self.update(explained=(outcome, result))
