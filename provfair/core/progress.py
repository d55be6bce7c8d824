"""How long work reports on itself. A callback cancels it by raising `CancelledError`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Update:
    """`done` of `total` steps of a task; `total` is None when it is not known.

    Training gives `figures` once per epoch: `epoch`, `loss`, `validation_ndcg` and `delta_e`, where it
    has them. Updates in between carry none, and are there so that a cancel takes effect soon.
    """

    task: str
    done: float
    total: float | None = None
    figures: Mapping[str, float] = field(default_factory=dict)


Progress = Callable[[Update], None]


def silent(update: Update) -> None:
    """The callback of a caller who does not watch."""
