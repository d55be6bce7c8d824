"""Everything that the workbench shows, at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.frontier import DialPoint
from provfair_cli.tui.state.history import History
from provfair_cli.tui.state.pipeline import Pipeline, PlanOutcome


@dataclass(frozen=True)
class Failure:
    stage: str
    error: AppError


@dataclass(frozen=True, eq=False)
class View:
    """An immutable snapshot, which every panel draws from.

    Attributes:
        asked: the dial's position while the lists for it are being made.
        running: the stage that is running.
        epochs: the metrics of each epoch of a training that is under way, or was cancelled.
        user: whose lists are shown.
    """

    pipeline: Pipeline
    history: History = field(default_factory=History)
    dial: Dial | None = None
    asked: float | None = None
    frontier: Sequence[DialPoint] = ()
    is_tracing: bool = False
    running: str | None = None
    epochs: Sequence[Mapping[str, float | None]] | None = None
    failure: Failure | None = None
    is_cancelled: bool = False
    user: int | None = None

    @property
    def outcome(self) -> PlanOutcome | None:
        return self.pipeline.outcome

    @property
    def setting(self) -> float | None:
        if self.asked is not None or self.dial is None or self.outcome is None:
            return self.asked
        return self.dial.setting(self.outcome)
