"""The errors that provfair raises. Each message says what went wrong and how to fix it."""

from provfair.core.spelling import in_python, in_shell, option, spelled


class ProvfairError(Exception):
    """The base class of all errors. `str(error)` names options as a Python caller passes them.

    Attributes:
        message: the text with its options still marked, to spell for an interface or quote in another error.
    """

    def __init__(self, message: object = "") -> None:
        self.message = str(message)
        super().__init__(spelled(self.message, in_python))

    @property
    def shell_message(self) -> str:
        """The text with its options as command-line flags, for the commands and their JSON."""
        return spelled(self.message, in_shell)


class InputError(ProvfairError):
    """A table or run is unreadable, ambiguous or over a limit."""


class OptionError(ProvfairError):
    """An option is unknown, out of range, or does not fit the input."""


class UnreachableError(ProvfairError):
    """The data cannot meet the target or constraint that was asked for."""


class CancelledError(ProvfairError):
    """Raised by a progress callback to stop the work."""


class DivergedError(ProvfairError):
    """Training produced NaN or infinite values, or ended worse than it began, so there is no model."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message or f"Training diverged. Try a lower {option('learning_rate')}.")
