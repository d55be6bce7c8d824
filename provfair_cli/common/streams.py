"""Where a command's input comes from, and where its output goes."""

import os
import stat
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeGuard

from provfair.core.errors import OptionError, ProvfairError
from provfair.core.options import each
from provfair.files.atomic import atomic_write, check_descriptor, check_output, own_descriptor
from provfair.files.source import Source

DOCUMENT_ENDINGS = (".html", ".json", ".jsonl", ".md")
_NEVER_WRITTEN = {".arrow", ".bz2", ".feather", ".gz", ".pdf", ".xls", ".xlsx", ".xz", ".zip", ".zst"}
_STDOUT = 1
_READ_OPTIONS = (
    "providers",
    "attributes",
    "train",
    "validation",
    "test",
    "baseline",
    "clicks",
    "policy",
    "traffic",
    "exclude",
    "embeddings",
)

Paths = Sequence[str | None]


def checked_sources(paths: Paths, options: dict[str, Any], *outputs: str | None) -> list[Source]:
    """A command's inputs, once its outputs are known to be writable. The first output is the main one.

    Standard input takes the place of `-` or a missing path, and of `-` in `options`.
    """
    sources: list[Source | None] = [None if path == "-" else path for path in paths]
    piped_options = [name for name in _READ_OPTIONS for value in each(options.get(name)) if value == "-"]
    readers = sources.count(None) + len(piped_options)
    if readers > 1:
        raise OptionError("Only one input can come from standard input. Name a file for the others.")
    if readers and (sys.stdin is None or sys.stdin.isatty()):
        raise OptionError("There is no input. Name a file, or pipe one in; --help has examples.")
    for name in piped_options:
        values = tuple(sys.stdin.buffer if value == "-" else value for value in each(options[name]))
        options[name] = values if isinstance(options[name], list | tuple) else values[0]
    _check_outputs(
        outputs, [*sources, *(value for name in _READ_OPTIONS for value in each(options.get(name)))]
    )
    return [sys.stdin.buffer if source is None else source for source in sources]


def _check_outputs(outputs: Paths, inputs: Sequence[object]) -> None:
    main, *others = outputs
    wanted = [main, *(other for other in others if other is not None)]
    for output in wanted:
        if not is_file(output):
            check_descriptor(_STDOUT, "to standard output")
            continue
        check_output(output, inputs)
        if ending_of(output) in _NEVER_WRITTEN:
            raise OptionError(
                f"provfair writes no {ending_of(output)} files, so {output} would mislead. Rename it."
            )
    targets = [target for target in map(_identity_of, wanted) if target != os.devnull]
    if len(set(targets)) < len(targets):
        hint = "" if is_file(main) else " Without -o, the result goes to standard output."
        raise OptionError(f"Two outputs name the same file, and one would be lost. Give each its own.{hint}")


def _identity_of(output: str | None) -> Hashable:
    """Equal for two outputs that would overwrite each other, or run together in one stream."""
    descriptor = own_descriptor(Path(output)) if is_file(output) else _STDOUT
    target = os.path.realpath(str(output)) if descriptor is None else descriptor
    with suppress(FileNotFoundError):
        status = os.stat(target)  # noqa: PTH116  (Path takes no descriptor)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return target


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
