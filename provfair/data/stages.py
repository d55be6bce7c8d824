"""The record that each stage leaves in a run, and the typed view of it that later stages work from.

Records are plain JSON, as run files store them. Only this module looks into them by key.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from provfair.core.spelling import in_shell, spelled
from provfair.data.groups import Groups
from provfair.data.target import Target

STAGE_ORDER = ("upsample", "train", "rerank")
"""The stages that follow a run's data. Running one drops its own earlier result and all later ones."""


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
        name: the command or function, or `read`, `regroup`, `traffic` or `exclude` for tables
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
        return self.name in ("read", "regroup", "traffic", "exclude")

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
        )
