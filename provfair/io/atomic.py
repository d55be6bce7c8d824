"""Writing a file whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from provfair.errors import OptionError, ProvfairError
from provfair.io.source import PARQUET_ENDINGS


def check_output(path: str | os.PathLike[str], inputs: Iterable[object] = ()) -> None:
    """Find a bad output path before the work starts. `inputs` that are not paths are passed over."""
    output = Path(path)
    if output.is_dir():
        raise OptionError(f"Cannot write {output}: it is a folder. Name a file.")
    if _is_stream(output):
        return
    folder = output.resolve().parent
    if not folder.is_dir():
        raise OptionError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    if not os.access(folder, os.W_OK) or (output.exists() and not os.access(output, os.W_OK)):
        raise OptionError(f"Cannot write {output}: permission denied.")
    for source in inputs:
        is_path = isinstance(source, str | os.PathLike) and Path(source).exists()
        if is_path and output.exists() and output.samefile(str(source)):
            raise OptionError(f"{output} is also an input, and would be lost. Write to another file.")
        if (
            is_path
            and output.suffix.lower() in PARQUET_ENDINGS
            and folder.is_relative_to(Path(str(source)).resolve())
        ):
            raise OptionError(f"{output} would become a part of the input {source}. Write to another folder.")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    check_output(path)
    try:
        if _is_stream(Path(path)):
            with Path(path).open("wb") as stream:
                yield stream
        else:
            yield from _replace(Path(path).resolve())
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
    """A device or a named pipe is written to, never replaced."""
    return path.exists() and not path.is_file()
