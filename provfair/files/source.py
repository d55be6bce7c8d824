"""Where an input comes from: a path, a pipe or a data frame."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeAlias, TypeGuard, cast

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_PIPE_BYTES

STANDARD_INPUT = "standard input"
"""What messages and stages call a pipe that has no name."""
PARQUET_ENDINGS = (".parquet", ".pq")
"""A file in a folder belongs to its Parquet dataset if it has one of these, or Parquet's signature."""
MARKER = re.compile(
    r".*\.(crc|md5|sha\d*)|((md5|sha\d+)sums?|checksums?|success|done|(.*[-_.])?manifest|metadata|schema)"
    r"(\.txt|\.json)?|(readme|licen[cs]e)(\.txt|\.md|\.rst)?|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)
"""The names of the checksums and markers that a folder may hold beside the parts of its table."""

ZIP_SIGNATURE = b"PK\x03\x04"
PARQUET_SIGNATURE = b"PAR1"
POLICY_KIND = "provfair-policy"
_HEAD_BYTES = 64
_CHUNK_BYTES = 2**22


class Frame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def columns(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Input:
    """An input that can be read more than once: a file or folder, the bytes of a pipe, or a frame."""

    name: str
    content: Path | bytes | Frame

    def open(self) -> BinaryIO:
        """The bytes of a file or pipe."""
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        assert isinstance(self.content, Path)
        return self.content.open("rb")

    @property
    def is_run(self) -> bool:
        """Runs are told from tables by their content, never by their name."""
        head = self._head()  # the first member's name is there even when the archive is cut off
        return head.startswith(ZIP_SIGNATURE) and b".npy" in head

    @property
    def is_policy(self) -> bool:
        return f'"{POLICY_KIND}"'.encode() in self._head()

    def starts_with(self, signature: bytes) -> bool:
        return self._head().startswith(signature)

    def _head(self) -> bytes:
        if isinstance(self.content, bytes) or (isinstance(self.content, Path) and self.content.is_file()):
            with self.open() as file:
                return file.read(_HEAD_BYTES)
        return b""


Source: TypeAlias = str | os.PathLike[str] | BinaryIO | Frame | Input

_WATCHER: ContextVar[Callable[[Input], None] | None] = ContextVar("watcher", default=None)


@contextmanager
def watching_inputs(watcher: Callable[[Input], None]) -> Iterator[None]:
    """Pass each source to `watcher` as this thread opens it. A pipe cannot be looked at afterwards."""
    token = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def name_of(source: Source) -> str:
    """What messages call a source."""
    if isinstance(source, Input):
        return source.name
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if _is_frame(source):
        return "data frame"
    name = getattr(source, "name", None)
    return name if isinstance(name, str) and name != "<stdin>" else STANDARD_INPUT


def as_input(source: Source) -> Input:
    """Check that a source is there, and drain it if it is a pipe."""
    if isinstance(source, Input):
        return source
    given = _opened(source)
    if watcher := _WATCHER.get():
        watcher(given)
    return given


def _opened(source: Source) -> Input:
    name = name_of(source)
    if isinstance(source, str | os.PathLike):
        return Input(name, _content_of(Path(source), name))
    if _is_frame(source):
        return Input(name, source)
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        raise OptionError(
            f"An input is a path, a binary file or a pandas or Polars frame, not a {type(source).__name__}."
        )
    return Input(name, _drain(cast(BinaryIO, source), name))


def is_spark_frame(source: object) -> bool:
    """Told without importing Spark, which is optional and slow to load."""
    return _is_frame(source) and any(
        kind.__module__.startswith("pyspark.sql") for kind in type(source).__mro__
    )


def _is_frame(source: object) -> TypeGuard[Frame]:
    return hasattr(type(source), "columns")  # A LazyFrame warns when it is asked itself.


def _content_of(path: Path, name: str) -> Path | bytes:
    if path.is_dir():
        return path
    try:
        with path.open("rb") as file:
            if not path.is_file():
                return _drain(file, name)
            if not file.read(1):
                raise InputError(f"{name} is empty.")
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    return path


def _drain(pipe: BinaryIO, name: str) -> bytes:
    content = io.BytesIO()
    while chunk := pipe.read(_CHUNK_BYTES):
        content.write(chunk)
        if content.tell() > MAX_PIPE_BYTES:
            raise InputError(
                f"{name} is past the limit of {MAX_PIPE_BYTES >> 30} GiB for a pipe. Use a file."
            )
    if not content.tell():
        raise InputError(f"Nothing arrived on {name}. If it is a pipe, the stage before this one failed.")
    return content.getvalue()
