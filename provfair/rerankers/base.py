"""What a re-ranker is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar

from provfair.core.options import Option
from provfair.core.progress import Progress, silent
from provfair.data.arrays import Floats, Ints
from provfair.data.constraints import Solution
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.target import Target
from provfair.runtime.storage import Storage


@dataclass(frozen=True, eq=False)
class Problem:
    """Choose each user's k items, or all of their candidates when they have fewer.

    Attributes:
        run: the catalog, the training split and the model. Its test split is empty.
        candidates: best first, and none that the user has seen. Their scores never rise within a list, and
            may be negative. They are made from the rank when a table's are missing or disagree with it.
        minority: the protected group, for methods that need one. It is None when there are more than two
            groups and `group` names none.
        storage: where arrays go that may be larger than memory.
    """

    run: Run
    candidates: Ranked
    groups: Groups
    target: Target
    k: int
    minority: int | None = None
    progress: Progress = silent
    storage: Storage = field(default_factory=Storage)

    @property
    def scores(self) -> Floats:
        assert self.candidates.scores is not None
        return self.candidates.scores

    @cached_property
    def plain(self) -> Ranked:
        """The lists before re-ranking: each user's first k candidates."""
        return self.candidates.top(self.k)

    def lists_from(self, slots: Ints) -> Ranked:
        """The lists made of these slots of `candidates`: each user's picks in order, end to end."""
        return self.candidates.take(self.candidates.top_offsets(self.k), slots)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The lists, and the method's own `facts`, `summary` and `notes` for the run's `Stage`.

    `boosts` are what to add to each item's score to get the same exposure without provfair. `solution`
    is what a serving policy is made from.
    """

    lists: Ranked
    facts: Mapping[str, Any] = field(default_factory=dict)
    summary: Sequence[str] = ()
    notes: Sequence[str] = ()
    boosts: Floats | None = None
    solution: Solution | None = None


class Reranker(ABC):
    """A frozen dataclass of the method's options. Its docstring's first line describes it to users."""

    aims_at_target: ClassVar[bool] = False
    """Whether the method is a `TargetedReranker`. One that is not refuses the option `target`."""

    singles_out_group: ClassVar[bool] = False
    """Whether the option `group` changes what the method does. If not, it is refused."""

    gives_boosts: ClassVar[bool] = False
    """Whether the method sets `Outcome.boosts`. One that does not refuses the option `save_boosts`."""

    @classmethod
    def takes(cls, option: str) -> bool:
        """Whether the method can honour this option of `rerank`."""
        needs = {
            "target": cls.aims_at_target,
            "group": cls.singles_out_group,
            "save_boosts": cls.gives_boosts,
        }
        return needs.get(option, True)

    @property
    def needs_groups(self) -> bool:
        """If not, the method also works on a table of scores without a provider table."""
        return True

    def check(self, run: Run, groups: Groups, target: Target, k: int) -> None:  # noqa: B027
        """Refuse option values that do not fit the data. This runs before any scoring or training."""

    def preload(self) -> None:  # noqa: B027
        """Load slow libraries. This runs on another thread while a large table is being read."""

    @abstractmethod
    def rerank(self, problem: Problem) -> Outcome: ...


@dataclass(frozen=True, kw_only=True)
class TargetedReranker(Reranker):
    """A method that reads `Problem.target`. `rerank` refuses its lists if they harm an under-served group."""

    aims_at_target: ClassVar[bool] = True

    best_effort: Annotated[
        bool,
        Option("Return the lists even if they miss the target or a limit, or harm an under-served group."),
    ] = False
