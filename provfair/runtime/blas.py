"""One BLAS thread, since how a matrix product is split among threads changes its rounding."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_LOCK = threading.Lock()
_limit: Any = None
_holders = 0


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
