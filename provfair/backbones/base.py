"""What a backbone is given and returns, and the scored items that re-rankers then choose from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypeAlias

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_FACTORS
from provfair.core.options import Option
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Floats, Ints, Sparse, offsets_of
from provfair.data.attention import LOG, Attention
from provfair.data.groups import POPULARITY, Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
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


def score_candidates(
    run: Run,
    model: Model,
    shape: tuple[int, int],
    best: int,
    k: int,
    groupings: Sequence[Groups],
    threads: int | None = None,
    progress: Progress = silent,
) -> tuple[Ranked, Floats]:
    """Each user's `best` unseen items plus their k best of every group, and the validation pairs' scores.

    `shape` is the users and items that the model knows. Other users get no list, and other pairs score 0.
    """
    from provfair.backbones.scoring import Selector

    has_user, offered = with_vectors(model if isinstance(model, Factors) else None, shape)
    offered &= run.catalog.listable[: shape[1]]
    if not offered.any():
        raise InputError(f"{option('exclude')} leaves no item that the model can score.")
    listed = np.flatnonzero(has_user)
    selector = Selector(run, offered, max(best, k), users=listed, groupings=groupings, k=k)
    lists, validation = selector.select(
        model, threads, lambda done: progress(Update("Scoring", done * len(listed), len(listed)))
    )
    lengths = np.zeros(len(run.users), np.int64)
    lengths[listed] = lists.lengths

    users, items = run.validation.users, run.validation.items
    known = _padded(has_user, run.shape[0])[users] & _padded(offered, run.shape[1])[items]
    validation_scores = np.zeros(len(users), np.float32)
    validation_scores[np.flatnonzero(known)[np.argsort(users[known], kind="stable")]] = validation.scores
    return replace(lists, offsets=offsets_of(lengths)), validation_scores


def with_vectors(factors: Factors | None, shape: tuple[int, int]) -> tuple[Bools, Bools]:
    """Which of a model's users and items it can score. Only a model from elsewhere may lack some."""
    users, items = np.ones(shape[0], np.bool_), np.ones(shape[1], np.bool_)
    if factors is not None:
        users[factors.missing_users] = items[factors.missing_items] = False
    return users, items


def scorable_items(run: Run) -> Bools:
    """For each of a trained run's items, whether its model scores it and lists may hold it."""
    if run.factors is None:
        return run.catalog.listable
    has_vector = with_vectors(run.factors, _shape(run.factors))[1]
    return _padded(has_vector, run.shape[1]) & run.catalog.listable


def groupings_of(run: Run) -> list[Groups]:
    """The run's attributes, and the groups by popularity unless the catalog is too small for a short head."""
    attributes = [*run.catalog.attributes, *(run.attributes() if run.catalog.chosen else ())]
    with suppress(InputError):
        attributes.append(run.groups(POPULARITY))
    return _distinct(attributes)


def candidates_for(run: Run, k: int, attributes: Groups | Sequence[Groups]) -> Ranked:
    """Candidates that hold each user's best k of every group of these attributes, scored again if need be.

    Where there are factors, other items take the place of excluded ones. Otherwise those stay candidates.
    """
    if run.candidates is None:
        raise InputError("The run has no scored candidates yet. Pass it through `provfair train` first.")
    scoring = run.settings.scoring
    if scoring is None:
        return run.candidates
    asked = [attributes] if isinstance(attributes, Groups) else list(attributes)
    stored = [POPULARITY, *run.catalog.chosen, *(groups.by for groups in run.catalog.attributes)]
    covered = () if scoring.regrouped else stored
    new = [groups.by for groups in asked if groups and groups.by not in covered]
    if run.factors is not None and (new or k > scoring.k or run.catalog.excluded is not None):
        groupings = _distinct([*filter(None, asked), *groupings_of(run)])
        return score_candidates(run, run.factors, _shape(run.factors), scoring.depth, k, groupings)[0]
    if new or k > scoring.k:
        purpose, remedy = f"lists of {k}", f"Train again with {option('k', k)}"
        if new:
            purpose = f"the groups by {quoted(new[0])}"
            remedy = "Give `prepare` these groups and train again"
        raise OptionError(
            f"The run's candidates were not chosen for {purpose}, and {option('backbone', scoring.backbone)} "
            f"leaves no factors to score others with. {remedy}."
        )
    return run.candidates


def _distinct(groupings: Sequence[Groups]) -> list[Groups]:
    return list({groups.by: groups for groups in groupings}.values())


def _shape(factors: Factors) -> tuple[int, int]:
    return len(factors.users), len(factors.items)


def _padded(flags: Bools, length: int) -> Bools:
    return np.pad(flags, (0, length - len(flags)))
