"""What a re-ranker is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np

from provfair.core.options import Option
from provfair.core.progress import Progress, silent
from provfair.data.arrays import Floats, Ints
from provfair.data.attention import LOG, Attention
from provfair.data.constraints import Solution
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.target import Target
from provfair.runtime.storage import Storage

_USERS_AT_ONCE = 2**18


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
        further: the attributes after `groups`, each with its target.
        prefers_boosts: whether the caller wants `Outcome.boosts`, even at some cost in precision.
        needs_policy: whether the caller makes a serving policy from `Outcome.solution`.
    """

    run: Run
    candidates: Ranked
    groups: Groups
    target: Target
    k: int
    minority: int | None = None
    progress: Progress = silent
    storage: Storage = field(default_factory=Storage)
    further: tuple[tuple[Groups, Target], ...] = ()
    attention: Attention = LOG
    prefers_boosts: bool = False
    needs_policy: bool = False

    @property
    def aims(self) -> list[tuple[Groups, Target]]:
        """Every attribute with its target."""
        return [(self.groups, self.target), *self.further] if self.groups else []

    @property
    def scores(self) -> Floats:
        assert self.candidates.scores is not None
        return self.candidates.scores

    @cached_property
    def plain(self) -> Ranked:
        """The lists before re-ranking: each user's first k candidates."""
        return self.candidates.top(self.k)

    @cached_property
    def history_lengths(self) -> Ints:
        """Each user's number of training interactions."""
        lengths = np.zeros(self.candidates.n_users, np.int32)
        for start in range(0, len(lengths) if self.run.train else 0, _USERS_AT_ONCE):
            block_lengths = lengths[start : start + _USERS_AT_ONCE]
            block_lengths[:] = np.bincount(
                self.run.train.block(start, start + len(block_lengths)).users, minlength=len(block_lengths)
            )
        return lengths

    @cached_property
    def list_weights(self) -> Floats | None:
        """How often each user's list is shown, from the traffic and from a column of weights."""
        if self.candidates.weights is None:
            return self.run.traffic

        def of_block(_: int, block: Ranked) -> Floats:
            assert block.weights is not None
            return block.user_means(block.weights)

        weights = np.concatenate(list(self.candidates.map_blocks(of_block)))
        return weights if self.run.traffic is None else weights * self.run.traffic

    def lists_from(self, slots: Ints) -> Ranked:
        """The lists made of these slots of `candidates`: each user's picks in order, end to end."""
        return self.candidates.take(self.candidates.top_offsets(self.k), slots)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The lists, and the method's own `facts`, `summary` and `notes` for the run's `Stage`.

    `boosts` are what to add to each item's score to get the same exposure without provfair. `solution`
    is what a serving policy is made from. `brief` is a shorter summary, if there is one.
    """

    lists: Ranked
    facts: Mapping[str, Any] = field(default_factory=dict)
    summary: Sequence[str] = ()
    notes: Sequence[str] = ()
    boosts: Floats | None = None
    solution: Solution | None = None
    brief: Sequence[str] | None = None
    least_score_given_up: float | None = None


class Reranker(ABC):
    """A frozen dataclass of the method's options. Its docstring's first line describes it to users."""

    aims_at_target: ClassVar[bool] = False
    """Whether the method is a `TargetedReranker`. One that is not refuses the option `target`."""

    singles_out_group: ClassVar[bool] = False
    """Whether the option `group` changes what the method does. If not, it is refused."""

    gives_boosts: ClassVar[bool] = False
    """Whether the method sets `Outcome.boosts`. One that does not refuses the option `save_boosts`."""

    is_general: ClassVar[bool] = False
    """Whether it serves several attributes, keeps pins, and chooses lists by their attention and traffic."""

    @classmethod
    def takes(cls, option: str) -> bool:
        """Whether the method can honour this option of `rerank`."""
        needs = {
            "target": cls.aims_at_target,
            "group": cls.singles_out_group,
            "save_boosts": cls.gives_boosts,
            "save_policy": cls.is_general,
        }
        return needs.get(option, True)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the provider tables that it needs besides the groups."""
        return ()

    @property
    def needs_groups(self) -> bool:
        """Whether the method requires groups. If not, it aims only at groups that were asked for."""
        return True

    @property
    def needs_only_boosts(self) -> bool:
        """Whether sorting by score plus a boost can do all that these options ask."""
        return self.gives_boosts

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
