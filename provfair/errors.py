"""Everything provfair raises on purpose. A message names the cause and the remedy."""


class ProvfairError(Exception):
    """Something kept provfair from its job."""


class InputError(ProvfairError):
    """A table or run is unreadable, ambiguous or past a limit."""


class OptionError(ProvfairError):
    """An option is unknown, out of range, or does not fit the input."""


class UnreachableError(ProvfairError):
    """The data cannot meet the target or constraint that was asked for."""


class CancelledError(ProvfairError):
    """Raised by a progress callback to stop the work."""


class DivergedError(ProvfairError):
    """Training left the finite numbers, or ended worse than it began, so there is no model."""

    def __init__(self, message: str = "Training diverged. Try a lower --learning-rate.") -> None:
        super().__init__(message)
