"""Everything that the workbench shows, at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.frontier import Point
from provfair_cli.tui.state.history import History
from provfair_cli.tui.state.pipeline import Pipeline, PlanOutcome


@dataclass(frozen=True)
class Failure:
    stage: str
    message: str


@dataclass(frozen=True, eq=False)
class View:
    """
    Attributes:
        asked: where the dial stands while the lists are catching up with it.
        running: the stage at work.
        epochs: the figures of a training that is under way, or was cancelled.
        user: whose lists are shown.
    """

    pipeline: Pipeline
    history: History = field(default_factory=History)
    dial: Dial | None = None
    asked: float | None = None
    frontier: Sequence[Point] = ()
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
