"""The commands that fit what an explanation found."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from provfair.api.common import list_length
from provfair.api.inputs import InputReader
from provfair.backbones import BACKBONES
from provfair.backbones.base import scorable_items
from provfair.core.options import each, values_of
from provfair.core.text import quoted
from provfair.data.arrays import Bools
from provfair.data.attention import Attention
from provfair.data.groups import Groups, label_key
from provfair.data.run import Stage
from provfair.explanations.funnel import PRECISION, Funnel, Steps, Survivors
from provfair.explanations.providers import ProviderExplanation
from provfair.io.tables.options import as_json
from provfair.pipeline.plan import Options, pipeline_command

# A remedy keeps an earlier re-ranking's rules, but drops options such as a tolerance that let it fall short.
_RULES = (
    "provider_floor",
    "provider_cap",
    "item_cap",
    "max_gini",
    "max_per_provider",
    "max_per",
    "max_changes",
    "keep_top",
)
_FEW_SHOWN, _CLEARLY_FEWER, _SMALL_GROUP = 0.5, 0.8, 0.1
_FLOOR_OF_SMALL_GROUP, _FLOOR = 0.2, 0.05
# Candidates are spread unevenly over users, so a group needs several times the slots that its target fills.
_SPARE_CANDIDATES = 3
_SCORES = "scores.csv"


@dataclass(frozen=True)
class Remedy:
    """A shell command, a sentence on what it does, and the stages that it runs."""

    purpose: str
    command: str
    stages: Sequence[Stage]


@dataclass(frozen=True)
class Origin:
    """How the lists were given.

    Attributes:
        path: the input, if a command can read it again.
        options: those of `explain` that `rerank` has too, as a stage records them.
        suffix: added to every command.
    """

    path: str | None
    is_run: bool
    options: Options
    suffix: str = ""

    @classmethod
    def of(cls, path: str | None, is_run: bool, reader: InputReader, more: Options, suffix: str) -> "Origin":
        """A table that is no file, such as a frame, goes by its option's name: `providers.csv`."""
        where = [text for text in reader.options.where if not re.match(r"(?i)\s*baseline\s*:", text)]
        options = values_of(reader.options) | {"min_rating": reader.min_rating, "where": where, **more}
        tables = {name: getattr(reader, name) for name in ("train", "traffic", "exclude")}
        tables |= {name: getattr(reader.options, name) for name in ("attributes", "targets", "eligible")}
        for name, table in tables.items():
            options[name] = None if table is None else _file_of(table, name)
        several = enumerate(each(reader.options.providers))
        options["providers"] = [
            _file_of(table, f"providers{place or ''}") for place, table in several
        ] or None
        return cls(path, is_run, as_json(options), suffix)


def _file_of(table: object, name: str) -> str:
    return os.fspath(table) if isinstance(table, str | os.PathLike) else f"{name}.csv"


@dataclass(frozen=True, eq=False)
class Advisor:
    """Writes commands for the lists that were explained."""

    steps: Steps
    funnels: Sequence[Funnel]
    origin: Origin
    slices: Sequence[Funnel] = ()

    def for_gap(self, funnel: Funnel) -> Iterator[Remedy]:
        """The remedies that lift a short group to its target."""
        if not funnel.is_short:
            return
        if not self._has_candidates:
            purpose = "Re-ranking needs more items to choose from than were shown. Save each user's best 100"
            yield self._remedy(f"{purpose} or more, with the same ids, as {_SCORES}. Then:", [self._rerank()])
        elif funnel.cause == "interactions" and (retrained := self._retrained(funnel)):
            purpose = "Train on more of the group's interactions, and re-rank to the target:"
            yield self._remedy(purpose, [*retrained, self._rerank()])
        elif self._is_thin(funnel):
            purpose = (
                "It has few candidates, so score more of its items, or give `provfair train` the model's "
                "embeddings. This gets as near to the target as these candidates allow:"
            )
            yield self._remedy(purpose, [self._rerank()])
        else:
            yield self._remedy("Re-rank to the target, at the least loss of score:", [self._rerank()])

    def for_providers(self, funnel: Funnel | None, overall: Survivors) -> Iterator[Remedy]:
        """A floor if most providers get no exposure.

        It is for one group if that fares clearly worse, or if the lists have little room for all providers.
        """
        of_all = overall.providers_shown
        shown = funnel.survivors.providers_shown if funnel else of_all
        if shown is not None and of_all is not None and shown < _FEW_SHOWN:
            is_crowded = self._is_crowded(self.steps.run.catalog.active_providers)
            for_all = [] if shown < _CLEARLY_FEWER * of_all or is_crowded else list(self._floor(None))
            yield from for_all or self._floor(funnel)

    def for_provider(self, provider: ProviderExplanation) -> Iterator[Remedy]:
        """A floor that would lift this provider: for their group if it is small, and else for all."""
        theirs = [funnel for funnel in self.funnels if funnel.group == provider.groups.get(funnel.by)]
        smallest = min(theirs, key=lambda funnel: funnel.target, default=None)
        if provider.now.items:
            is_small = smallest is not None and smallest.target <= _SMALL_GROUP
            yield from self._floor(smallest if is_small else None, above=provider.now.exposure)

    def _floor(self, funnel: Funnel | None, above: float = 0) -> Iterator[Remedy]:
        """A floor that is `above` this share of all exposure."""
        catalog = self.steps.run.catalog
        members = catalog.active_providers
        among = int(members.sum())
        multiple, prefix, whom = _FLOOR, "", "every provider"
        if funnel is not None:
            groups = self._groups_of(funnel)
            members = members & catalog.providers_in(groups, groups.names.index(funnel.group))
            multiple = _FLOOR_OF_SMALL_GROUP if members.sum() <= _SMALL_GROUP * among else _FLOOR
            is_unique = sum(label_key(other.group) == label_key(funnel.group) for other in self.funnels) == 1
            prefix = f"{funnel.group}=" if is_unique else f"{funnel.by}:{funnel.group}="
            whom = f"every provider in {quoted(funnel.group)}"
        earlier = self._earlier_rules.get("provider_floor", ())
        text = f"{prefix}{multiple:g}x"
        if self._has_candidates and multiple / among > above and text not in earlier:
            is_doubtful = self._is_out_of_reach(members) or self._is_crowded(members, funnel)
            stage = self._rerank(is_doubtful, provider_floor=[*earlier, text])
            is_aimed = any(
                groups and not target.is_free for groups, target in self.steps.system.context.pairs
            )
            also = ", and each group its target" if is_aimed else ""
            purpose = f"Give {whom} at least {multiple:.0%} of an even share{also}:"
            yield self._remedy(purpose, [stage], "floors")

    @cached_property
    def _has_candidates(self) -> bool:
        return "candidates" in self.steps.weights or self.steps.run.settings.scoring is not None

    @cached_property
    def _earlier_rules(self) -> dict[str, Any]:
        stage = self.steps.run.stage("rerank")
        if stage is None or stage.options.get("method") != "balance":
            return {}
        return {name: value for name in (*_RULES, "cost") if (value := stage.options.get(name))}

    def _groups_of(self, funnel: Funnel) -> Groups:
        return next(groups for groups in self.steps.system.context.attributes if groups.by == funnel.by)

    def _is_thin(self, funnel: Funnel) -> bool:
        """Whether the group may have too few candidates to reach its target."""
        run, k = self.steps.run, self.steps.system.context.k
        groups = self._groups_of(funnel)
        if run.settings.scoring is not None:  # each user has their best k of every group
            return bool(groups.count_items(scorable_items(run))[groups.names.index(funnel.group)] < k)
        if "candidates" not in self.steps.weights:
            return False
        per_slot = self.steps.weights["candidates"].sum() / self.steps.slots["exposure"].counts.sum()
        return bool(funnel.shares.get("candidates", 0) * per_slot < _SPARE_CANDIDATES * funnel.target)

    def _is_crowded(self, members: Bools, funnel: Funnel | None = None) -> bool:
        """Whether one slot for each of these providers would fill half of the group's slots, or of all."""
        slots = self.steps.slots["exposure"].counts.sum() * (funnel.target if funnel else 1)
        return bool(members.sum() > slots / 2)

    def _is_out_of_reach(self, members: Bools) -> bool:
        """Whether a floor may be infeasible for some of these providers, for lack of scored items."""
        run = self.steps.run
        assert run.catalog.providers is not None
        has_item = run.catalog.providers.with_any(scorable_items(run))
        return run.factors is None or not has_item[members].all()

    def _retrained(self, funnel: Funnel) -> list[Stage]:
        """The stages that train the run's model again on upsampled data, if that is new and could help."""
        run = self.steps.run
        trained, scoring = run.stage("train"), run.settings.scoring
        if (
            not trained
            or not scoring
            or run.added
            or self.origin.options.get("providers")
            or run.stage("regroup")
        ):
            return []
        if not BACKBONES[scoring.backbone].learns or scoring.backbone == "popular":
            return []
        if not funnel.shares["interactions"]:  # there is no pair to repeat
            return []
        aim = {name: self.origin.options.get(name) for name in ("by", "target")}
        if len(pairs := self.steps.system.context.pairs) > 1:
            target = next(target for groups, target in pairs if groups.by == funnel.by)
            aim = {"by": funnel.by, "target": aim["target"] and target.name}
        k = (
            None
            if scoring.k == list_length(None, run.before("train"), trained.options.get("attention"))
            else scoring.k
        )
        return [Stage("upsample", aim), Stage("train", {**trained.options, "k": k})]

    def _rerank(self, is_doubtful: bool = False, **more: Any) -> Stage:
        """A `rerank` stage with the options of `explain`, so that it aims at the target that was measured."""
        context, plain = self.steps.system.context, self.steps.run.before("rerank")
        is_doubtful |= any(name in _RULES for name in self._earlier_rules)
        is_doubtful |= any(
            self._is_thin(funnel) for funnel in (*self.funnels, *self.slices) if funnel.gap < -PRECISION
        )
        options = {**self.origin.options, **self._earlier_rules, **more, "best_effort": is_doubtful}
        if context.attention != Attention.of(plain.settings.attention):
            options["attention"] = context.attention.text
        if context.k != list_length(None, plain, options.get("attention")):
            options["k"] = context.k
        if not self._has_candidates:  # the scores will not have the columns of a log
            roles = ("item", "provider")
            options["column"] = [
                choice for choice in options["column"] if choice.split("=")[0].endswith(roles)
            ]
            options["layout"] = None
        return Stage("rerank", options)

    def _remedy(self, purpose: str, stages: Sequence[Stage], name: str = "fair") -> Remedy:
        is_run = self.origin.is_run and self._has_candidates
        source = (self.origin.path if self._has_candidates else None) or ("run.npz" if is_run else _SCORES)
        stem = Path(source).name.split(".")[0].lstrip("-")
        output = shlex.quote(f"{stem}-{name}.{'npz' if is_run else 'csv'}")
        return Remedy(purpose, f"{pipeline_command(stages, source, self.origin.suffix)} -o {output}", stages)
