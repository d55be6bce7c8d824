"""Where a command's input comes from, and where its output goes."""

import os
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeGuard

from provfair.core.errors import OptionError, ProvfairError
from provfair.files.atomic import atomic_write, check_descriptor, check_output
from provfair.files.descriptors import descriptor_at
from provfair.files.source import Source

DOCUMENT_ENDINGS = (".html", ".json", ".jsonl", ".md")
_NEVER_WRITTEN = {".arrow", ".bz2", ".feather", ".gz", ".pdf", ".xls", ".xlsx", ".xz", ".zip", ".zst"}
_STDOUT = 1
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
    """Refuse a bad path before the work starts. The first output is the main one; the others are optional."""
    main, *others = outputs
    wanted = [main, *(other for other in others if other is not None)]
    inputs = [*sources, *(options.get(name) for name in _READ_OPTIONS)]
    for output in wanted:
        if not is_file(output):
            check_descriptor(_STDOUT, "to standard output")
            continue
        check_output(output, inputs)
        if ending_of(output) in _NEVER_WRITTEN:
            raise OptionError(
                f"provfair writes no {ending_of(output)} files, so {output} would mislead. Rename it."
            )
    places = [place for place in map(_identity_of, wanted) if place != os.devnull]
    if len(set(places)) < len(places):
        hint = "" if is_file(main) else " Without -o, the result goes to standard output."
        raise OptionError(f"Two outputs name the same file, and one would be lost. Give each its own.{hint}")


def _identity_of(output: str | None) -> Hashable:
    """Equal for two outputs that would overwrite each other, or run together in one stream."""
    place: int | str = _STDOUT
    if is_file(output):
        descriptor = descriptor_at(output)
        place = descriptor.number if descriptor and descriptor.is_ours else os.path.realpath(output)
    with suppress(FileNotFoundError):
        status = os.stat(place)  # noqa: PTH116  (Path takes no descriptor)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return place


def ending_of(output: str | None) -> str:
    return Path(output or "").suffix.lower()


def refuse_endings(output: str | None, endings: Iterable[str], remedy: str) -> None:
    """Refuse an ending that promises another kind of file than this command writes."""
    if ending_of(output) in endings:
        raise OptionError(f"{output} would not hold what its ending says. {remedy}")


def is_file(output: str | None) -> TypeGuard[str]:
    """With no -o, or with `-`, the output is standard output."""
    return output not in (None, "-")


def goes_to_terminal(output: str | None) -> bool:
    return not is_file(output) and sys.stdout.isatty()


@contextmanager
def standard_output() -> Iterator[TextIO]:
    """Flushed on leaving, so that a failed write is known before the command reports success."""
    try:
        yield sys.stdout
        sys.stdout.flush()
    except BrokenPipeError:  # the reader closed the pipe, as `head` does, which needs no message
        raise
    except OSError as error:
        raise ProvfairError(f"Cannot write to standard output: {error.strerror or error}.") from error


@contextmanager
def binary_output(output: str | None) -> Iterator[BinaryIO]:
    """The file, written atomically, or standard output."""
    if not is_file(output):
        with standard_output() as stream:
            yield stream.buffer
        return
    with atomic_write(output) as file:
        if file.isatty():
            raise OptionError(f"{output} is a terminal. Leave out -o to see the result there.")
        yield file


def write_text(text: str, output: str | None) -> None:
    if not is_file(output):
        with standard_output() as stream:
            stream.write(text)
        return
    with atomic_write(output) as file:
        file.write(text.encode(errors="backslashreplace"))
