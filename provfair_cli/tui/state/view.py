"""An immutable snapshot of the app's state, which every panel draws from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from provfair_cli.tui.state.dial import Dial, DialPoint
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.explanation import Explained
from provfair_cli.tui.state.history import History
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.pipeline import Pipeline


class Failure(NamedTuple):
    stage: str
    error: AppError
    by_dial: bool = False


class Frontier(NamedTuple):
    """The points so far, and the settings that are `waiting`. Dials with one `key` share a frontier."""

    key: object = None
    points: tuple[DialPoint, ...] = ()
    waiting: tuple[float, ...] = ()

    def for_dial(self, dial: Dial | None) -> "Frontier":
        if dial is None:
            return Frontier()
        key = dial.subject, dial.frontier_plan, tuple(dial.frontier_stops)
        return self if key == self.key else Frontier(key, (), key[-1])


@dataclass(frozen=True, eq=False)
class View:
    """What there is to show.

    Attributes:
        asked: the dial's position while the lists for it are being made.
        explained: the latest outcome that was explained, and what came of it.
        running: the stage that is running.
        epochs: the metrics of each epoch of a training that is under way, or was cancelled.
        user: whose lists are shown.
        search: the text that rows must hold to be shown.
    """

    pipeline: Pipeline
    history: History = field(default_factory=History)
    dial: Dial | None = None
    asked: float | None = None
    frontier: Frontier = field(default_factory=Frontier)
    explained: tuple[PlanOutcome, Explained | AppError] | None = None
    running: str | None = None
    epochs: Sequence[Mapping[str, float | None]] | None = None
    failure: Failure | None = None
    is_cancelled: bool = False
    user: int | None = None
    search: str = ""

    @property
    def outcome(self) -> PlanOutcome | None:
        return self.pipeline.outcome

    @property
    def is_busy(self) -> bool:
        return self.running is not None or self.asked is not None

    @property
    def setting(self) -> float | None:
        if self.asked is not None or self.dial is None or self.outcome is None:
            return self.asked
        return self.dial.setting(self.outcome)

    @cached_property
    def is_turning(self) -> bool:
        """Whether the lists on screen are not yet those of the dial's position."""
        if self.asked is None or self.dial is None or self.outcome is None:
            return False
        return self.dial.plan_at(self.pipeline.plan, self.asked) != self.outcome.plan

    @property
    def explanation(self) -> Explained | AppError | None:
        """The explanation of the lists on screen, once it is ready."""
        return self.explained[1] if self.explained and self.explained[0] is self.outcome else None

    def matches(self, *texts: str | None) -> bool:
        wanted = self.search.casefold()
        return any(wanted in text.casefold() for text in texts if text is not None)
