"""Arrays that stay in memory while they are small, and move to temporary files when they are not.

The files have no names, so the system removes them however the process ends.
"""

import io
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from provfair.core import limits
from provfair.core.errors import ProvfairError
from provfair.core.spelling import option


@dataclass(frozen=True)
class Storage:
    """Where large arrays go: the `folder`, by default the system's own, or with `in_memory` nowhere."""

    folder: str | os.PathLike[str] | None = None
    in_memory: bool = False

    def fits(self, n_bytes: int) -> bool:
        return self.in_memory or n_bytes <= limits.MAX_HELD_BYTES

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ProvfairError(
                f"Cannot keep temporary files in {os.fspath(self.folder or tempfile.gettempdir())}: "
                f"{error.strerror or error}. Give {option('scratch')} another folder, with room for them."
            ) from error

    def new_file(self) -> IO[bytes]:
        with self.in_use():
            return tempfile.TemporaryFile(prefix="provfair-", dir=self.folder)


class ArrayBuilder:
    """One array, made by appending to it. A large one is mapped from its file: see `release`."""

    def __init__(self, dtype: DTypeLike, storage: Storage) -> None:
        self._dtype, self._storage = np.dtype(dtype), storage
        self._file: IO[bytes] = io.BytesIO()

    def append(self, values: NDArray[Any]) -> None:
        file, data = self._file, np.ascontiguousarray(values, self._dtype).data
        with self._storage.in_use():
            if isinstance(file, io.BytesIO) and not self._storage.fits(file.tell() + data.nbytes):
                self._file = self._storage.new_file()
                self._file.write(file.getbuffer())
            self._file.write(data)

    def array(self) -> NDArray[Any]:
        if isinstance(self._file, io.BytesIO):
            return np.frombuffer(self._file.getbuffer(), self._dtype)
        with self._storage.in_use(), self._file as file:
            file.flush()
            return np.frombuffer(mmap.mmap(file.fileno(), 0) if file.tell() else bytearray(), self._dtype)


def release(*arrays: NDArray[Any] | None) -> None:
    """Let go of the pages of any of these that are mapped from a file. They are read again when needed."""
    for array in arrays:
        owner: Any = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        mapping = getattr(owner, "obj", owner)
        if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            mapping.madvise(mmap.MADV_DONTNEED)
