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


class Spool:
    """Many arrays in one `ArrayBuilder`. All are added before the first is read."""

    def __init__(self, storage: Storage) -> None:
        self._builder, self._size = ArrayBuilder(np.uint8, storage), 0
        self._content: NDArray[np.uint8] | None = None

    def add(self, values: NDArray[Any]) -> "Spooled":
        self._builder.append(np.ascontiguousarray(values).view(np.uint8))
        self._builder.append(padding := np.zeros(-values.nbytes % 8, np.uint8))
        start, self._size = self._size, self._size + values.nbytes + len(padding)
        return Spooled(self, start, values.nbytes, values.dtype)

    @property
    def content(self) -> NDArray[np.uint8]:
        """Reading it ends the adding. Do that once before several threads read."""
        if self._content is None:
            self._content = self._builder.array()
        return self._content

    def release(self, *others: NDArray[Any]) -> None:
        release(self.content, *others)

    def __getstate__(self) -> dict[str, Any]:
        return {"_content": self.content}


@dataclass(frozen=True, eq=False)
class Spooled:
    spool: Spool
    start: int
    n_bytes: int
    dtype: np.dtype[Any]

    def array(self) -> NDArray[Any]:
        return self.spool.content[self.start : self.start + self.n_bytes].view(self.dtype)
