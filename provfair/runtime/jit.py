"""Numba kernels that cost nothing until they are called."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# Plain Python takes about as long for this many steps as Numba takes to load.
_MAX_PYTHON_STEPS = 2_000_000

COMPILING: list[object] = []
"""The kernels that are being compiled now, because the cache did not have them."""


def jit(function: Function, **flags: Any) -> Function:
    """`numba.njit` without the GIL, cached on disk wherever a cache can be written."""
    import numba

    from provfair.runtime.kernel_cache import KernelCache

    dispatcher = numba.njit(nogil=True, **flags)(function)
    with suppress(RuntimeError, OSError):  # a read-only install and home leave Numba no folder for its cache
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


class _Kernel:
    def __init__(self, function: Callable[..., Any], **flags: Any) -> None:
        self._function, self._flags = function, flags
        update_wrapper(self, function)

    @cached_property
    def _compiled(self) -> Any:
        return jit(self._function, **self._flags)

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self._compiled._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)


def kernel(function: Function) -> Function:
    """Compile a function on its first call, so that importing its module does not import Numba."""
    return cast(Function, _Kernel(function))


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing. It counts no references, so passing it many arrays costs no time."""
    return cast(Function, _Kernel(function, _nrt=False, error_model="numpy"))


def call_kernel(function: Callable[..., None], *arrays: Any, steps: int) -> None:
    """Call a kernel whose loops take about this many steps, as plain Python if that beats loading Numba.

    The kernel must only index, slice and loop over its one-dimensional arrays, and call no other kernel.
    """
    if steps > _MAX_PYTHON_STEPS or "numba" in sys.modules:
        function(*arrays)
    else:  # Python reads a memoryview several times faster than an array
        inspect.unwrap(function)(*(array.data for array in arrays))
