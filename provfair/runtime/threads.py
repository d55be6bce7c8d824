"""Parallel work whose results come back in order, on one BLAS thread each, and which can be cancelled."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from provfair.core.errors import CancelledError
from provfair.core.progress import Progress, Update

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_TABLE_THREADS = 4

_LOCK = threading.Lock()
_limit: Any = None
_holders = 0

_HEARTBEAT_SECONDS = 0.1
_GRACE_SECONDS = 0.2


def available_threads() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def table_threads() -> int:
    """How many threads work on a table. Each holds a chunk of it, so their number bounds the memory."""
    return min(available_threads(), _MOST_TABLE_THREADS)


def in_order(
    executor: Executor, work: Callable[[Task], Result], tasks: Iterable[Task], capacity: int
) -> Iterator[Result]:
    """`map` that submits one task more than `capacity` at most, so that results do not pile up."""
    running: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            running.append(executor.submit(work, task))
            if len(running) > capacity:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def in_threads(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None = None
) -> Iterator[Result]:
    """`map` on threads. Results come in order, so sums over them do not depend on the thread count."""
    threads = threads or available_threads()
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order(pool, work, tasks, threads + 1)


# One BLAS thread, since how a matrix product is split among threads changes its rounding.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it lasts until the last thread that needs it has left."""
    from threadpoolctl import threadpool_limits

    global _holders, _limit
    with _LOCK, _in_control():
        if not _holders:
            _limit = threadpool_limits(1, "blas")
        _holders += 1
    try:
        yield
    finally:
        with _LOCK, _in_control():
            _holders -= 1
            if not _holders:
                _limit.restore_original_limits()


@contextmanager
def _in_control() -> Iterator[None]:
    """Recent threadpoolctl silently ignores every thread but the first to set an OpenBLAS limit."""
    from threadpoolctl import OpenBLASController

    clear = getattr(OpenBLASController, "clear_controlling_thread", lambda force: None)
    clear(force=True)
    yield
    clear(force=True)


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
