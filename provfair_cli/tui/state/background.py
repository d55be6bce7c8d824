"""Library calls on a thread, which the app can walk away from at any moment."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from provfair.core.errors import CancelledError, ProvfairError
from provfair.core.progress import Progress, Update

Value = TypeVar("Value")

# Not the event loop's own threads, which it waits for as it closes. Abandoned calls may hold several.
_THREADS = ThreadPoolExecutor(32)


class WorkError(Exception):
    """Why a call did not finish, in words for the user."""


class Watch:
    """A progress callback that keeps the latest update and every epoch, for the screen to read."""

    def __init__(self) -> None:
        self.latest: Update | None = None
        self.epochs: tuple[Mapping[str, float], ...] = ()
        self.abandoned = threading.Event()

    def __call__(self, update: Update) -> None:
        if self.abandoned.is_set():
            raise CancelledError
        self.latest = update
        if update.figures:
            self.epochs += (update.figures,)


async def in_background(call: Callable[[Progress], Value], watch: Watch | None = None) -> Value:
    """Cancelling this returns at once. The call ends at its next update, and its result is dropped."""
    watch = watch or Watch()
    try:
        return await asyncio.wrap_future(_THREADS.submit(_explained, call, watch))
    except asyncio.CancelledError:
        watch.abandoned.set()
        raise


def _explained(call: Callable[[Progress], Value], progress: Progress) -> Value:
    try:
        return call(progress)
    except (ProvfairError, OSError) as error:
        raise WorkError(str(error)) from error
    except MemoryError as error:
        raise WorkError("Out of memory. Use less data, fewer candidates, or a larger machine.") from error
    except BaseException as error:  # a panic in a compiled library is no Exception
        # Even a bug must not cost the user the results that they have not saved.
        raise WorkError(
            f"{type(error).__name__}: {error}. This is a bug in provfair; please report it."
        ) from error
