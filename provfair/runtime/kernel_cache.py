"""The kernels' cache on disk. Importing this module imports Numba.

Numba's own cache watches only the file that defines a kernel, though the helpers and constants of other files
are compiled into it. It also fails the call when an entry is damaged or cannot be saved.
"""

import hashlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile

from provfair.runtime.jit import COMPILING


class _Compilations(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        COMPILING.append(started.data["dispatcher"])

    def on_end(self, ended: Any) -> None:
        COMPILING[-1:] = []  # Numba compiles under one lock, so the last to start is the first to end


event.register("numba:compile", _Compilations())


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Valid for one state of provfair's source. An entry that cannot be used is compiled again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _package_digest(), _digest(Path(inspect.getfile(function)))
        self._cache_file = _Entries(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):  # unpickling a damaged file can raise anything
            return super().load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _Entries(IndexDataCacheFile):  # type: ignore[misc]
    """Each entry says what it is for: Numba writes the index first, which can then point at old code."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        return entry[2] if entry and entry[:2] == (self._source_stamp, key) else None

    def _load_index(self) -> Any:
        with suppress(Exception):  # saving reads the index too, and must replace a damaged one
            return super()._load_index()
        return {}


@cache
def _package_digest() -> bytes:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(_digest, files))).digest()


def _digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()
