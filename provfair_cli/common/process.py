"""The process: exit statuses, standard streams, signals, and the examples at the end of a help page."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, TextIO

import click

GATE_FAILED = 1
COMMAND_FAILED = 2

_STDOUT, _STDERR = 1, 2
_STOP_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]

Examples = Mapping[str, str]
"""Commands, by what they are for."""


def open_standard_streams() -> None:
    """Writing to a closed standard output is an error. Messages for a closed standard error are dropped."""
    # Fill closed descriptors with one that refuses writes, or the next file opened would take their place.
    while (number := os.open(os.devnull, os.O_RDONLY)) <= _STDERR:
        os.set_inheritable(number, True)
    os.close(number)
    messages = _STDERR if sys.stderr else os.open(os.devnull, os.O_WRONLY)
    sys.stdout, sys.stderr = _buffered(_STDOUT, sys.stdout), _buffered(messages, sys.stderr)


def _buffered(number: int, original: TextIO | None) -> TextIO:
    """Under PYTHONUNBUFFERED, Python's own streams drop the rest of a short write without an error."""
    return io.TextIOWrapper(
        os.fdopen(number, "wb", closefd=False),
        encoding=original.encoding if original and original.isatty() else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )


def interrupt_on_stop_signals() -> None:
    """As an interrupt, a request to stop unwinds the stack, which removes half-written files."""
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)


def _interrupt(number: int, _frame: object) -> None:
    # A closing terminal and `timeout` each send their signal twice. The second must not stop the cleanup.
    signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def write_examples(formatter: click.HelpFormatter, examples: Examples) -> None:
    """Commands are never wrapped, so that they can be pasted."""
    with formatter.section("Examples"):
        for purpose, command in examples.items():
            formatter.write_text(f"# {purpose}")
            for line in command.splitlines():
                formatter.write(f"{'':>{formatter.current_indent}}{line}\n")


class HeldSignals:
    """Inside this context, a signal between `hold` and `release` is handled at `release`."""

    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}
        self._is_holding, self._waiting = False, 0

    def __enter__(self) -> "HeldSignals":
        names = (
            ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
        )
        for number in (member for member in signal.Signals if member.name in names):
            if callable(handler := signal.getsignal(number)):
                self._handlers[number] = handler
                signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._handle:  # unless its handler has replaced itself
                signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._is_holding:
            self._waiting = number
        else:
            self._handlers[number](number, frame)

    def hold(self) -> None:
        self._is_holding = True

    def release(self) -> None:
        self._is_holding = False
        if number := self._waiting:
            self._waiting = 0
            self._handle(number, None)
