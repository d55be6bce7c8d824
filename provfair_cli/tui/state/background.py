"""Library calls on a background thread, which the app can abandon at any moment."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from provfair.core.errors import CancelledError
from provfair.core.progress import Progress, Update
from provfair_cli.tui.state.errors import AppError

Value = TypeVar("Value")

# The event loop would wait for its own threads on exit. The pool is large, as abandoned calls hold threads.
_THREADS = ThreadPoolExecutor(32)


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
