"""What a backbone is given, what it returns, and the options that several backbones share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypeAlias

from provfair.core.limits import MAX_FACTORS
from provfair.core.options import Option
from provfair.core.progress import Progress, silent
from provfair.data.arrays import Floats, Ints, Sparse
from provfair.data.attention import LOG, Attention
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.run import Factors, Run
from provfair.data.target import Target

Dimension = Annotated[int, Option("Embedding dimension.", low=1, high=MAX_FACTORS)]
Epochs = Annotated[int, Option("Maximum number of epochs.", low=1, high=100_000)]
Patience = Annotated[int, Option("Stop after this many epochs without a better validation NDCG.", low=1)]
LearningRate = Annotated[float, Option("Step size of the optimizer.", above=0, high=100)]

Scorer: TypeAlias = Callable[[Ints], Floats]
"""A model without factors: maps user indices to a users × items array of scores.

It is called with small blocks of users, one at a time, from the thread that ran the fit.
"""
Model: TypeAlias = Factors | Scorer


@dataclass(frozen=True, eq=False)
class Task:
    """Fit a model that scores `shape[1]` items for `shape[0]` users.

    Attributes:
        run: the catalog and the splits. Its test split is empty.
        attributes: whose exposure to report on. Empty for a catalog with no groups and no short head.
        targets: what each attribute's exposure is measured against.
        k: the length of the lists that validation NDCG and ΔE are measured on.
        threads: None unless the user gave `--threads`. A backbone whose result depends on the number of
            threads then uses one; the others use every core.
        progress: may be called from any thread. It raises once the work is cancelled.
    """

    run: Run
    attributes: Sequence[Groups]
    targets: Sequence[Target]
    k: int
    seed: int = 0
    threads: int | None = None
    progress: Progress = silent
    attention: Attention = LOG

    @cached_property
    def goals(self) -> list[tuple[Groups, Target]]:
        """The attributes that have a target to aim at, each with it. If none has, all of them."""
        pairs = list(zip(self.attributes, self.targets, strict=True))
        return [(groups, target) for groups, target in pairs if not target.is_free] or pairs

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The users with training interactions, and the catalog's items, some of which may have none."""
        return int(self.run.train.users.max()) + 1, self.run.catalog.size

    @cached_property
    def pairs(self) -> Interactions:
        """What to learn from: the training pairs, then the upsampled ones. A repeat is one more example."""
        return self.run.train + self.run.added if len(self.run.added) else self.run.train

    @cached_property
    def matrix(self) -> Sparse:
        """`pairs` as users × items; a cell counts how often its pair occurs."""
        return self.pairs.matrix(self.shape)


@dataclass(frozen=True, eq=False)
class Fit:
    """The fitted model, and what to record about it in the `Stage`.

    `options` holds the defaults that the backbone derived from the data.
    """

    model: Model
    facts: Mapping[str, Any] = field(default_factory=dict)
    summary: Sequence[str] = ()
    brief: Sequence[str] = field(default=(), kw_only=True)
    notes: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)


class Backbone(ABC):
    """A frozen dataclass of the model's options. Its docstring's first line describes it to users."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The options that each value of the backbone's `preset` option stands for. Explicit ones win."""

    learns: ClassVar[bool] = True
    """Whether the model is fitted here, and not read from elsewhere."""

    @property
    def aims_at_target(self) -> bool:
        """Whether these options move exposure towards `Task.targets`."""
        return False

    @abstractmethod
    def fit(self, task: Task) -> Fit: ...
