"""Progress reports from long-running work. A callback cancels the work by raising `CancelledError`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Update:
    """`done` of `total` steps of a task; `total` is None when it is not known.

    After each epoch of training, `figures` holds whichever of `epoch`, `loss`, `validation_ndcg` and
    `delta_e` were measured. It is empty in the updates between epochs, which let a caller cancel promptly.
    """

    task: str
    done: float
    total: float | None = None
    figures: Mapping[str, float] = field(default_factory=dict)


Progress = Callable[[Update], None]


def silent(update: Update) -> None:
    """The default callback, which ignores every update."""
