"""Where a command's input comes from, and where its output goes."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard

from provfair.errors import OptionError
from provfair.io.atomic import atomic_write, check_output
from provfair.io.source import Source

DOCUMENT_ENDINGS = (".html", ".json", ".jsonl", ".md")
_NEVER_WRITTEN = {".arrow", ".bz2", ".feather", ".gz", ".pdf", ".xls", ".xlsx", ".xz", ".zip", ".zst"}
_READ_OPTIONS = ("providers", "attributes", "train", "validation", "test", "baseline")


def sources_of(paths: Iterable[str | None], options: dict[str, Any]) -> list[Source]:
    """Each path, with standard input for `-` or none. In `options`, it takes the place of `-` too."""
    sources: list[Source | None] = [None if path == "-" else path for path in paths]
    piped_options = [name for name in _READ_OPTIONS if options.get(name) == "-"]
    readers = sources.count(None) + len(piped_options)
    if readers > 1:
        raise OptionError("Only one input can come from standard input. Name a file for the others.")
    if readers and (sys.stdin is None or sys.stdin.isatty()):
        raise OptionError("There is no input. Name a file, or pipe one in; --help has examples.")
    for name in piped_options:
        options[name] = sys.stdin.buffer
    return [sys.stdin.buffer if source is None else source for source in sources]


def check_outputs(
    outputs: Iterable[str | None], sources: Iterable[object], options: Mapping[str, Any]
) -> None:
    """Find a bad path before the work starts."""
    paths = [path for path in outputs if is_file(path)]
    inputs = [*sources, *(options.get(name) for name in _READ_OPTIONS)]
    for path in paths:
        check_output(path, inputs)
        if ending_of(path) in _NEVER_WRITTEN:
            raise OptionError(
                f"provfair writes no {ending_of(path)} files, so {path} would mislead. Rename it."
            )
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise OptionError("Two outputs name the same file, and one would be lost. Give each its own.")


def ending_of(output: str | None) -> str:
    return Path(output or "").suffix.lower()


def refuse_endings(output: str | None, endings: Iterable[str], remedy: str) -> None:
    """Endings that another command writes, and this output would not match."""
    if ending_of(output) in endings:
        raise OptionError(f"{output} would not hold what its ending says. {remedy}")


def is_file(output: str | None) -> TypeGuard[str]:
    """With no -o, or with `-`, the output is standard output."""
    return output not in (None, "-")


def goes_to_terminal(output: str | None) -> bool:
    return not is_file(output) and sys.stdout.isatty()


@contextmanager
def binary_output(output: str | None) -> Iterator[BinaryIO]:
    """The file, written atomically, or standard output."""
    if not is_file(output):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with atomic_write(output) as file:
        if file.isatty():
            raise OptionError(f"{output} is a terminal. Leave out -o to see the result there.")
        yield file


def write_text(text: str, output: str | None) -> None:
    if not is_file(output):
        sys.stdout.write(text)
        return
    with atomic_write(output) as file:
        file.write(text.encode(errors="backslashreplace"))
