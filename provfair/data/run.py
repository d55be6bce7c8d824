"""The run: everything that the stages have made so far, and the record that each has left.

Records are plain JSON, as run files store them. Only this module looks into them by key.
"""

import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import in_shell, option, spelled
from provfair.core.text import quoted, sample
from provfair.data.arrays import Floats, Ints
from provfair.data.catalog import Catalog, crossed, names_in, parts_of
from provfair.data.groups import (
    NO_GROUPS,
    POPULARITY,
    Credit,
    Groups,
    is_popularity,
    label_key,
    popularity_groups,
)
from provfair.data.interactions import NO_INTERACTIONS, Interactions
from provfair.data.ranked import Log, Ranked
from provfair.data.slice_targets import for_each_list, slice_targets
from provfair.data.target import AskedTarget, SliceTargets, Target, resolve_targets

STAGE_ORDER = ("upsample", "train", "rerank")
"""The stages that follow a run's data. Running one drops its own earlier result and all later ones."""

# What each stage makes, with its value until then.
_RESULTS_OF: dict[str, dict[str, Any]] = {
    "upsample": {"added": NO_INTERACTIONS},
    "train": {"factors": None, "candidates": None, "validation_scores": None},
    "rerank": {"lists": None, "boosts": None},
}


@dataclass(frozen=True)
class Aim:
    """The groups and target that a stage worked towards. A stage without a target has only `by`."""

    by: str
    credit: str | None = None
    target: str | None = None
    target_shares: Mapping[str, float] | None = None

    @classmethod
    def of(cls, groups: Groups, target: Target) -> "Aim":
        shares = dict(zip(groups.names, target.shares.tolist(), strict=True))
        return cls(groups.by, groups.credit, target.name, shares)

    def facts(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Stage:
    """How one stage ran.

    Attributes:
        name: the command or function, or `read`, `regroup`, `traffic`, `exclude` or `slices` for tables
            that another one was given.
        options: those that it ran with.
        facts: its results, for programs.
        summary: the same in sentences.
        notes: what a user should not miss.
        brief: the few lines that its command prints in place of the summary. They are not stored.
    """

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    summary: Sequence[str] = ()
    notes: Sequence[str] = ()
    brief: Sequence[str] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        # These are stored in run files and printed by the commands, so options are spelled for the shell.
        object.__setattr__(self, "brief", self.brief or self.summary)
        for name in ("summary", "notes", "brief"):
            object.__setattr__(self, name, tuple(spelled(line, in_shell) for line in getattr(self, name)))

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "brief"}

    @property
    def is_reading(self) -> bool:
        return self.name in ("read", "regroup", "traffic", "exclude", "slices")

    @property
    def k(self) -> int | None:
        return self.options.get("k")

    @property
    def aim(self) -> Aim | None:
        """The first of the `aims`."""
        return next(iter(self.aims), None)

    @property
    def aims(self) -> list[Aim]:
        several = self.facts.get("attributes") or {}
        per_attribute: list[Mapping[str, Any]] = [
            {"by": by, **attribute} for by, attribute in several.items()
        ] or [self.facts]
        keys = ("credit", "target", "target_shares")
        return [Aim(facts["by"], *map(facts.get, keys)) for facts in per_attribute if "by" in facts]

    @property
    def history(self) -> Sequence[Mapping[str, float | None]]:
        """The metrics of each epoch of training."""
        return self.facts.get("history") or ()

    @property
    def best_epoch(self) -> int | None:
        return self.facts.get("best_epoch")

    @property
    def scores(self) -> tuple[float, float] | None:
        """The mean position-weighted score before and after re-ranking."""
        return (self.facts["score_before"], self.facts["score_after"]) if self.name == "rerank" else None


@dataclass(frozen=True)
class Scoring:
    """How `train` chose each user's candidates: the best `depth`, and the best `k` of every group.

    `regrouped` says that the run has been given other groups since. The rest is how BPR drew its triplets.
    """

    backbone: str
    depth: int
    k: int
    regrouped: bool
    negatives: int = 1
    hardest_of: int = 1
    seed: int = 0


@dataclass(frozen=True)
class Settings:
    """What a run's stages have fixed for later ones.

    Attributes:
        k: the length of lists that the latest stage used.
        attention: the option as the latest stage that had one recorded it.
        scoring: None unless a model was trained.
        chose_groups: whether any stage was told which groups to use.
        interacted_only: whether the catalog leaves out items that only the provider table names.
        list_separator: what separated the values in the provider table's cells.
        unknown, merge: the options with which that table's labels were read.
        columns: every choice of column that the tables were read with.
        empty_lists: the users whose rows in a table of lists were all padding.
        id_types: the integer type in which the ids of users, items or providers were first given.
    """

    k: int | None
    attention: str | None
    scoring: Scoring | None
    chose_groups: bool
    interacted_only: bool
    list_separator: str | None
    unknown: Sequence[str]
    merge: Sequence[str]
    columns: frozenset[str]
    empty_lists: int
    id_types: Mapping[str, str]

    @classmethod
    def of(cls, stages: Sequence[Stage]) -> "Settings":
        options = [stage.options for stage in reversed(stages)]
        of_providers = next((given for given in options if given.get("providers")), {})
        scoring = None
        for place, stage in enumerate(stages):
            if stage.name == "train":
                regrouped = any(later.name == "regroup" for later in stages[place:])
                trained = stage.options
                sampling = {
                    name: trained[name] for name in ("negatives", "hardest_of", "seed") if name in trained
                }
                scoring = Scoring(
                    trained["backbone"], trained["candidates"], trained["k"], regrouped, **sampling
                )
        return cls(
            k=next((given["k"] for given in options if given.get("k")), None),
            attention=next((given["attention"] for given in options if given.get("attention")), None),
            scoring=scoring,
            chose_groups=any(given.get("by") for given in options),
            interacted_only=any(given.get("catalog") == "interacted" for given in options),
            list_separator=of_providers.get("list_separator"),
            unknown=of_providers.get("unknown") or (),
            merge=of_providers.get("merge") or (),
            columns=frozenset(text for given in options for text in given.get("column") or ()),
            empty_lists=sum(stage.facts.get("users_with_only_padding", 0) for stage in stages),
            id_types=ChainMap(*(stage.facts.get("id_types", {}) for stage in stages)),
        )


@dataclass(frozen=True, eq=False)
class Factors:
    """A model whose scores are `users @ items.T`, in float32. A bias is one more column.

    There is a row for each user with training interactions, and each item in the catalog at training time.
    The missing rows are those that an outside model gave no vector. They are zero, and must never be scored.
    """

    users: Floats
    items: Floats
    missing_users: Ints = field(default_factory=lambda: np.empty(0, np.int32), kw_only=True)
    missing_items: Ints = field(default_factory=lambda: np.empty(0, np.int32), kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """An immutable record of a pipeline. Users and items are numbers into `users` and `catalog.items`.

    Users with training interactions come first, by their first training row. A table of lists or scores is
    read into a run too, as its `candidates`.

    Attributes:
        added: upsampled pairs, repeats included. Only a backbone's fit reads them.
        candidates: each user's scored items, best first. A model's leave out training and validation items.
        validation_scores: the model's score for each pair of `validation`, so that settings can be chosen
            on lists that leave out training items only.
        lists: the re-ranked lists. Until there are any, the run's lists are the top k of its candidates.
        boosts: what to add to each item's score to get the re-ranked exposure, where the method allows it.
        traffic: each user's number of requests, which weights their list. None counts every user once.
        log: what a log says of its lists beyond their items.
    """

    users: Sequence[str]
    catalog: Catalog
    train: Interactions = NO_INTERACTIONS
    validation: Interactions = NO_INTERACTIONS
    test: Interactions = NO_INTERACTIONS
    added: Interactions = NO_INTERACTIONS
    factors: Factors | None = None
    candidates: Ranked | None = None
    validation_scores: Floats | None = None
    lists: Ranked | None = None
    boosts: Floats | None = None
    stages: tuple[Stage, ...] = ()
    traffic: Floats | None = None
    log: Log | None = None

    def __repr__(self) -> str:
        stages = " → ".join(stage.name for stage in self.stages)
        return f"<Run of {len(self.users):,} users and {self.catalog.size:,} items: {stages}>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.catalog.items)

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(self.stages)

    def stage(self, name: str) -> Stage | None:
        """The latest stage of that name."""
        return next((stage for stage in reversed(self.stages) if stage.name == name), None)

    def before(self, name: str) -> "Run":
        """The run without the results of `upsample`, `train` or `rerank`, and of the stages after it.

        Its traffic and its exclusions stay.
        """
        stale = STAGE_ORDER[STAGE_ORDER.index(name) :]
        emptied = {result: empty for stage in stale for result, empty in _RESULTS_OF[stage].items()}
        stages = tuple(stage for stage in self.stages if stage.name not in stale)
        return replace(self, stages=stages, **emptied)

    def after(self, stage: Stage, **results: Any) -> "Run":
        """The run with one more stage and its results, and without whatever they make stale."""
        run = self.before(stage.name) if stage.name in _RESULTS_OF else self
        return replace(run, stages=(*run.stages, stage), **results)

    def training_counts(self) -> Ints:
        """Each item's popularity. Upsampled pairs never count."""
        return self.train.item_counts(len(self.catalog.items))

    @property
    def has_groups(self) -> bool:
        """Whether the run has groups, either from a provider table or by popularity."""
        return self.catalog.groups is not None or (bool(self.train) and not self.has_only_providers)

    @property
    def has_only_providers(self) -> bool:
        """Whether its provider table gave no groups. Popularity then has to be asked for."""
        return bool(self.catalog.providers) and not (self.catalog.default_names or self.settings.chose_groups)

    @property
    def counts_requests(self) -> bool:
        """Whether the lists themselves say how often each was shown, as those of a log do."""
        is_weighted = self.candidates is not None and self.candidates.weights is not None
        return is_weighted or bool(self.log and (self.log.by_row or self.log.people))

    def attributes(self, by: str | Sequence[str] | None = None, credit: Credit | None = None) -> list[Groups]:
        """The attributes that `by` names. By default the run's own, or popularity when it has none."""
        catalog = self.catalog
        if self.has_only_providers and not by:
            raise OptionError(
                f"No column of the provider table looks like groups. Name one with {option('by', 'COLUMN')}, "
                f"give the providers' groups with {option('attributes', 'FILE')}, or use "
                f"{option('by', 'popularity')}."
            )
        names = names_in(by) or catalog.default_names or [POPULARITY]
        found = (
            crossed([self._attribute(part) for part in parts_of(name, self._stored)], catalog)
            for name in names
        )
        distinct = {groups.by: groups for groups in found}.values()
        return [
            replace(groups, credit=credit) if credit and credit != groups.credit else groups
            for groups in distinct
        ]

    def groups(self, by: str | Sequence[str] | None = None, credit: Credit | None = None) -> Groups:
        """The first of the `attributes`, for work on one alone."""
        if len(names := names_in(by)) > 1:
            raise OptionError(
                f"This works on one attribute, and {option('by')} names {len(names)}. Name one, or their "
                f"intersections with {option('by', quoted('+'.join(names)))}."
            )
        return self.attributes(names or self.catalog.default_names[:1], credit)[0]

    def _stored(self, name: str) -> Groups | None:
        return next(
            (groups for groups in self.catalog.attributes if label_key(groups.by) == label_key(name)), None
        )

    def _attribute(self, name: str) -> Groups:
        if groups := self._stored(name):
            return groups
        if not is_popularity(name):
            names = [groups.by for groups in self.catalog.attributes]
            stored = f"by {sample(names, 12)} and " if names else ""
            raise OptionError(
                f"The run has groups {stored}by popularity, not by {quoted(name)}. Give the table that holds "
                f"that attribute with {option('providers')}."
            )
        if not self.train:
            raise OptionError(NO_GROUPS)
        groups = popularity_groups(self.training_counts(), self.catalog.size)
        return replace(groups, excluded=self.catalog.excluded)

    def target(self, groups: Groups, asked: AskedTarget = None) -> Target:
        return self.targets([groups], asked)[0]

    def targets(self, attributes: Sequence[Groups], asked: AskedTarget = None) -> list[Target]:
        """A target for each attribute, as the `target` option asks."""
        targets = []
        for groups, target in zip(attributes, resolve_targets(asked, attributes, self.train), strict=True):
            target = self.for_each_list(
                target, groups, slice_targets(target, groups, self.catalog, self.train)
            )
            n_named = (target.by_list.rows if target.by_list else target.as_row).named.sum(axis=1)
            follows_items = (n_named < len(groups) - 1) & ((n_named > 0) | (target.name != "equal"))
            targets.append(target)
            if groups.partial and follows_items.any():
                raise InputError(
                    "The provider table seems to hold only the items that were recommended, so a target "
                    f"taken from it would follow the lists themselves. Give {option('providers')} the whole "
                    f"catalog, or give each group's share with {option('target')}, such as "
                    f"{quoted(groups.names[0] + '=0.3')}."
                )
        return targets

    def for_each_list(self, target: Target, groups: Groups, tables: SliceTargets | None) -> Target:
        """The target with that of each list, if there are `tables` that give slices their own."""
        if tables is None or self.candidates is None:
            return target
        return for_each_list(target, groups, tables, self.log, self.candidates.lengths > 0)

    @property
    def slices(self) -> Sequence[Sequence[str]]:
        """The columns of each way in which the lists are sliced."""
        return self.log.slices if self.log else ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run file, atomically."""
        from provfair.data.run_file import save

        save(self, path)
