"""Numba kernels that cost nothing until they are called, and threads to run them on."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
Piece = TypeVar("Piece")
Result = TypeVar("Result")


def jit(function: Function, **flags: Any) -> Function:
    """`numba.njit` without the GIL, cached on disk wherever a cache can be written."""
    import numba

    from provfair.runtime.kernel_cache import KernelCache

    dispatcher = numba.njit(nogil=True, **flags)(function)
    with suppress(RuntimeError, OSError):  # a read-only install and home leave Numba no folder for its cache
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        update_wrapper(self, function)

    @cached_property
    def _compiled(self) -> Any:
        return jit(self._function)

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self._compiled._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)


def kernel(function: Function) -> Function:
    """Compile a function on its first call, so that importing its module does not import Numba."""
    return cast(Function, _Kernel(function))


def available_threads() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], threads: int | None = None
) -> Iterator[Result]:
    """`map` on threads. Results come in order, so sums over them do not depend on the thread count."""
    pool = ThreadPoolExecutor(threads or available_threads())
    try:
        yield from pool.map(work, pieces)
    finally:
        pool.shutdown(cancel_futures=True)
