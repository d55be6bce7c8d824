"""Work that can be cancelled at once, even while it compiles or is deep in another library."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import TypeVar

from provfair.core.errors import CancelledError
from provfair.core.progress import Progress, Update

Result = TypeVar("Result")

_HEARTBEAT_SECONDS = 0.1
_GRACE_SECONDS = 0.2


def run_cancellable(work: Callable[[Progress], Result], progress: Progress, first: Update) -> Result:
    """Do the work on a thread of its own, and pass its updates to `progress` on this one.

    While the work is silent, its latest update is repeated. When `progress` raises, so does this, and the
    work ends at its next update, which it may send from any thread.
    """
    updates: SimpleQueue[Update | None] = SimpleQueue()
    abandoned = threading.Event()

    def report(update: Update) -> None:
        if abandoned.is_set():
            raise CancelledError
        updates.put(update)

    pool = ThreadPoolExecutor(1)
    outcome = pool.submit(work, report)
    outcome.add_done_callback(lambda _: updates.put(None))
    try:
        update: Update | None = first
        while update is not None:
            progress(update)
            heartbeat = replace(update, figures={})
            try:
                update = updates.get(timeout=_HEARTBEAT_SECONDS)
            except Empty:
                update = heartbeat
        return outcome.result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False)
        wait([outcome], _GRACE_SECONDS)
