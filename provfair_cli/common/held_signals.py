"""Put off an interrupt until a step that must not be cut in half is over."""

import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any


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
