"""The plan as the app edits it: where the data comes from, and which options each form shows."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from provfair.api.common import By
from provfair.core.options import Parameter, each, parameters
from provfair.data.run import Run
from provfair.data.stages import STAGE_ORDER, Stage
from provfair.pipeline.plan import PIPELINE_ORDER, Plan
from provfair.pipeline.stages import (
    Options,
    declared_options,
    method_of,
    methods_of,
    options_on_run,
    preset_of,
)

TableContent = Literal["interactions", "scores"]

DEMO = {"users": 2_000, "items": 600, "catalog_share": 0.2, "interaction_share": 0.13, "tastes": 8}

_FROM_SCORES = ("data", "rerank", "evaluate")
_FROM_INTERACTIONS = ("data", "train", "rerank", "evaluate")


def _regrouping(by: By = None) -> None:
    """Declares `by` as it applies once the tables have been read."""


@dataclass(frozen=True)
class EditablePlan(Plan):
    """A plan whose `options` hold only the values that differ from their defaults.

    Attributes:
        path: the file that the data stage reads, or None for the demo data.
        stored: the stages that an opened run file already holds.
        scored: whether the candidates come from a table, so that there is nothing to train.
    """

    path: str | None = None
    stored: Plan = field(default_factory=Plan)
    scored: bool = False

    @classmethod
    def demo(cls) -> "EditablePlan":
        return cls(_FROM_INTERACTIONS, data_command="synth").with_options("data", DEMO)

    @classmethod
    def of_table(cls, content: TableContent, path: str, options: Options) -> "EditablePlan":
        scored = content == "scores"
        stages, command = (_FROM_SCORES, "read") if scored else (_FROM_INTERACTIONS, "prepare")
        return cls(stages, data_command=command, path=path, scored=scored).with_options("data", options)

    @classmethod
    def of_run(cls, path: str, run: Run) -> "EditablePlan":
        scored = run.candidates is not None and run.stage("train") is None
        plan = cls(_FROM_SCORES if scored else _FROM_INTERACTIONS, path=path, scored=scored)
        stored: dict[str, Options] = {"data": {}}
        for stage in (stage for stage in run.stages if stage.name in STAGE_ORDER):
            options = dict(stage.options)
            if run.catalog.groups and options.get("by") == run.catalog.groups.by:
                del options["by"]
            if stage.name == "rerank" and (excluded := run.stage("exclude")):
                options |= excluded.options  # new lists would drop them otherwise
            plan = plan.with_options(stage.name, options).switched(stage.name, on=True)
            stored[stage.name] = plan[stage.name]
        return replace(plan, stored=Plan.of(stored))

    @property
    def files(self) -> list[str]:
        """The paths that the plan reads."""
        named = [
            path
            for stage in PIPELINE_ORDER
            for p in (self.fields(stage) if stage != "train" else options_on_run(stage, self.method(stage)))
            for path in (each(self[stage].get(p.name)) if p.kind == "path" else ())
            if path not in p.option.words
        ]
        return [path for path in (self.path, *named) if path]

    def applies(self, stage: str) -> bool:
        return stage in _FROM_SCORES or not self.scored

    def is_optional(self, stage: str) -> bool:
        """No command removes a stage from a saved run, so a stored stage cannot be switched off."""
        is_removable = stage not in self or stage not in self.stored
        return stage in ("upsample", "rerank") and self.applies(stage) and is_removable

    def is_stored(self, stage: str) -> bool:
        """Whether the opened run already has the result that this plan gives at the stage."""
        last = stage if stage in self else self.before(stage).active[-1]
        return self.key(last) == self.stored.key(last)

    def fields(self, stage: str) -> list[Parameter]:
        """The options in a stage's form, without those of its method."""
        if stage == "data":
            return declared_options(self.data_command) if self.data_command else []
        own = options_on_run(stage)
        # One command reads a table of scores and re-ranks it, so there the data stage has the only `by`.
        if stage in ("upsample", "train") or self.data_command == "read":
            return own
        credit = next(p for p in declared_options(stage) if p.name == "credit")
        return [*own, *parameters(_regrouping), replace(credit, option=replace(credit.option, section=None))]

    def with_options(self, stage: str, options: Options) -> "EditablePlan":
        """The plan with these as all of a stage's options. Any that its form lacks are dropped."""
        options = {name: value for name, value in options.items() if value is not None}
        fields = self.fields(stage)
        if methods := methods_of(stage):
            fields += parameters(type(methods.build(str(method_of(stage, options)), {})))
        defaults = {p.name: p.default for p in fields} | dict(preset_of(stage, options))
        values = {p.name: p.convert(options[p.name]) for p in fields if p.name in options}
        chosen = {name: value for name, value in values.items() if value != defaults[name]}
        by_stage = {**self.options, stage: chosen}
        return replace(self, options={name: own for name, own in by_stage.items() if own})

    def changed(self, stage: str, **options: Any) -> "EditablePlan":
        """The plan with some of a stage's options changed. None means the default."""
        return self.with_options(stage, {**self[stage], **options})

    def steps(self) -> list[Stage]:
        """The stages that lead from `path` to the metrics, for `pipeline_command`."""
        return replace(self, active=tuple(s for s in self.active if not self.is_stored(s))).stages()
