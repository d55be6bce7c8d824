"""Parallel work whose results come back in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_TABLE_THREADS = 4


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
