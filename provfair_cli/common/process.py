"""Exit statuses, and standard streams and signals set up so that no failed write goes unnoticed."""

import io
import os
import signal
import sys
from typing import TextIO

GATE_FAILED = 1
COMMAND_FAILED = 2

_STDOUT, _STDERR = 1, 2
_STOP_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP")]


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
