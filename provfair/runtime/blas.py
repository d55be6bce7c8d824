"""One BLAS thread, since how a matrix product is split among threads changes its rounding."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_LOCK = threading.Lock()
_LIMIT = ExitStack()
_holders = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it lasts until the last thread that needs it has left."""
    from threadpoolctl import threadpool_limits

    global _holders
    with _LOCK:
        if not _holders:
            _LIMIT.enter_context(threadpool_limits(1, "blas"))
        _holders += 1
    try:
        yield
    finally:
        with _LOCK:
            _holders -= 1
            if not _holders:
                _LIMIT.close()
