"""Atomic writes: a file is either complete or left as it was."""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from provfair.core.errors import OptionError, ProvfairError
from provfair.files.source import MARKER, PARQUET_ENDINGS

# Linux keeps descriptors under /proc, and macOS in /dev/fd.
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")
_MAX_LINKS = 40


def check_output(path: str | os.PathLike[str], inputs: Iterable[object] = ()) -> None:
    """Refuse a bad output path before the work starts. `inputs` that are not paths are ignored."""
    output = Path(path)
    if output.is_dir():
        raise OptionError(f"Cannot write {output}: it is a folder. Name a file.")
    sources = [
        Path(source) for source in inputs if isinstance(source, str | os.PathLike) and Path(source).exists()
    ]
    if output.is_file() and any(map(output.samefile, sources)):
        raise OptionError(f"{output} is also an input, and would be lost. Write to another file.")
    if (descriptor := own_descriptor(output)) is not None:
        check_descriptor(descriptor, str(output))
    if _is_stream(output):
        return
    folder = Path(os.path.realpath(output)).parent
    if not folder.is_dir():
        raise OptionError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    if not os.access(folder, os.W_OK) or (output.exists() and not os.access(output, os.W_OK)):
        raise OptionError(f"Cannot write {output}: permission denied.")
    is_ignored = output.name[0] in "._" or MARKER.fullmatch(output.name)
    for source in sources if output.suffix.lower() in PARQUET_ENDINGS or not is_ignored else ():
        if folder.is_relative_to(source.resolve()):
            raise OptionError(f"{output} would become a part of the input {source}. Write to another folder.")


def check_descriptor(number: int, name: str) -> None:
    """Refuse a descriptor that cannot be written to."""
    try:
        os.write(number, b"")
    except OSError as error:
        reason = "it is not open for writing" if error.errno == errno.EBADF else error.strerror
        raise OptionError(f"Cannot write {name}: {reason}.") from error


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete. A stream is appended to."""
    check_output(path)
    try:
        if _is_stream(Path(path)):
            with _open_stream(Path(path)) as stream:
                yield stream
        else:
            yield from _replace(Path(os.path.realpath(path)))
    except OSError as error:
        raise ProvfairError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error


def _replace(output: Path) -> Iterator[BinaryIO]:
    partial = output.with_name(f".provfair-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if output.exists():
                shutil.copymode(output, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A descriptor, a device or a named pipe is written to, never replaced."""
    return _match_descriptor(path) is not None or (path.exists() and not path.is_file())


def _open_stream(path: Path) -> BinaryIO:
    # Opening the path again would not move the offset that the shell's next command writes at.
    descriptor = own_descriptor(path)
    return path.open("ab") if descriptor is None else os.fdopen(descriptor, "wb", closefd=False)


def own_descriptor(path: Path) -> int | None:
    """The descriptor of this process that a path names, as /dev/stdout does. /proc/1/fd/1 is another's."""
    found = _match_descriptor(path)
    if found and found["process"] in (None, Path(os.path.realpath("/proc/self")).name):
        return int(found["number"])
    return None


def _match_descriptor(path: Path) -> re.Match[str] | None:
    # Follow links one at a time, since the last one leads from the descriptor to the file that it has open.
    for _ in range(_MAX_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if (found := _DESCRIPTOR.fullmatch(str(path))) or not path.is_symlink():
            return found
        path = path.parent / path.readlink()
    return None
