"""Errors as the app shows them: an option is called by the name of its field in a form."""

from collections.abc import Sequence

from provfair.core.errors import ProvfairError
from provfair.core.spelling import key_of, options_in, spelled

FLAG_LABELS = {"false": "no", "true": "yes"}


def in_form(name: str, value: str) -> str:
    """An option as a form shows it.

    >>> in_form("min_rating", ""), in_form("best_effort", "True")
    ('“min-rating”', '“best-effort: yes”')
    """
    return f"“{key_of(name)}: {FLAG_LABELS.get(value.lower(), value)}”" if value else f"“{key_of(name)}”"


class AppError(Exception):
    """A message for the screen. `options` are those that it mentions, so that a form can point at one."""

    def __init__(self, text: str, options: Sequence[str] = ()) -> None:
        super().__init__(text)
        self.options = options

    @classmethod
    def of(cls, error: BaseException) -> "AppError":
        if isinstance(error, ProvfairError):
            return cls(spelled(error.message, in_form), options_in(error.message))
        if isinstance(error, OSError):
            return cls(str(error))
        if isinstance(error, MemoryError):
            return cls("Out of memory. Use less data, fewer candidates, or a larger machine.")
        return cls(f"{type(error).__name__}: {error}. This is a bug in provfair; please report it.")
