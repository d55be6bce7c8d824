"""The plan as the app edits it: where the data comes from, and which options each form shows."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from provfair.api.common import By
from provfair.core.options import Option, Parameter, each, parameters
from provfair.data.run import Run
from provfair.data.stages import STAGE_ORDER, Stage
from provfair.pipeline.plan import EXPOSURE_OPTIONS, PIPELINE_ORDER, Plan
from provfair.pipeline.stages import (
    Options,
    declared_options,
    method_of,
    methods_of,
    options_on_run,
    preset_of,
)

TableContent = Literal["interactions", "scores", "lists"]

DEMO = {"users": 2_000, "items": 600, "catalog_share": 0.2, "interaction_share": 0.13, "tastes": 8}

_FROM_LISTS = ("data", "evaluate")
_FROM_SCORES = ("data", "rerank", "evaluate")
_FROM_INTERACTIONS = ("data", "train", "rerank", "evaluate")
_SIDE_TABLES = ("providers", "attributes", "interactions")
_AUDIT_SECTIONS = ("Logs", "Groups", "Tables")


def _regrouping(by: By = None) -> None:
    """Declares `by` as it applies once the tables have been read."""


@dataclass(frozen=True)
class EditablePlan(Plan):
    """A plan whose `options` hold only the values that differ from their defaults.

    Attributes:
        stored: the stages that an opened run file already holds.
        scored: whether the candidates come from a table, so that there is nothing to train.
    """

    stored: Plan = field(default_factory=Plan)
    scored: bool = False

    @classmethod
    def demo(cls) -> "EditablePlan":
        return cls(_FROM_INTERACTIONS, data_command="synth").with_options("data", DEMO)

    @classmethod
    def of_table(cls, content: TableContent, path: str, options: Options) -> "EditablePlan":
        plans = {
            "interactions": cls(_FROM_INTERACTIONS, data_command="prepare"),
            "scores": cls(_FROM_SCORES, data_command="read", scored=True),
            "lists": cls(_FROM_LISTS, data_command="read", scored=True, is_audit=True),
        }
        return replace(plans[content], path=path).with_options("data", options)

    @classmethod
    def of_run(cls, path: str, run: Run) -> "EditablePlan":
        scored = run.candidates is not None and run.stage("train") is None
        plan = cls(_FROM_SCORES if scored else _FROM_INTERACTIONS, path=path, scored=scored)
        stored: dict[str, Options] = {"data": {}}
        for stage in (stage for stage in run.stages if stage.name in STAGE_ORDER):
            options = dict(stage.options)
            if run.catalog.groups and options.get("by") == run.catalog.groups.by:
                del options["by"]
            plan = plan.with_options(stage.name, options).switched(stage.name, on=True)
            stored[stage.name] = plan[stage.name]
        return replace(plan, stored=Plan.of(stored))

    @property
    def grouping(self) -> Options:
        """The options of the data stage that would hold for another table of the same items."""
        given = self["data"]
        names = [p.name for p in self.fields("data") if p.option.section == "Groups"]
        columns = [
            text
            for text in given.get("column", ())
            if text.partition(".")[0] in _SIDE_TABLES or text.startswith(("item=", "provider="))
        ]
        return {name: given.get(name) for name in (*names, "train", "test", "min_rating")} | {
            "column": columns
        }

    def aimed_like(self, audit: "EditablePlan") -> "EditablePlan":
        """The plan that re-ranks for what an audit measured, under the same gate."""
        measured = audit["evaluate"]
        aims = {
            name: measured[name] for name in ("k", "target", "group", *EXPOSURE_OPTIONS) if name in measured
        }
        return self.changed("rerank", **aims).with_options("evaluate", measured)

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

    @property
    def shown_stages(self) -> tuple[str, ...]:
        return _FROM_LISTS if self.is_audit else PIPELINE_ORDER

    def number(self, stage: str) -> int:
        """The key that opens a stage's form."""
        return self.shown_stages.index(stage) + 1

    def applies(self, stage: str) -> bool:
        return stage in (_FROM_LISTS if self.is_audit else _FROM_SCORES if self.scored else PIPELINE_ORDER)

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
        if stage == "data" and self.is_audit:
            return _audit_fields()
        if stage == "data":
            return declared_options(self.data_command) if self.data_command else []
        fields = options_on_run(stage)
        # One command reads a table of scores and re-ranks it, so there the data stage has the only `by`.
        if stage in ("upsample", "train") or self.data_command == "read":
            return fields
        credit = next(p for p in declared_options(stage) if p.name == "credit")
        return [
            *fields,
            *parameters(_regrouping),
            replace(credit, option=replace(credit.option, section=None)),
        ]

    def all_fields(self, stage: str) -> list[Parameter]:
        """The options in a stage's form, with those of the method that it has now."""
        methods = methods_of(stage)
        return [*self.fields(stage), *(parameters(methods[self.method(stage)]) if methods else ())]

    def with_options(self, stage: str, options: Options) -> Self:
        """The plan with these as all of a stage's options. Any that its form lacks are dropped."""
        options = {name: value for name, value in options.items() if value is not None}
        fields = self.fields(stage)
        if methods := methods_of(stage):
            fields += parameters(type(methods.build(str(method_of(stage, options)), {})))
        defaults = {p.name: p.default for p in fields} | dict(preset_of(stage, options))
        values = {p.name: p.convert(options[p.name]) for p in fields if p.name in options}
        chosen = {name: value for name, value in values.items() if value != defaults[name]}
        return super().with_options(stage, chosen)

    def steps(self) -> list[Stage]:
        """The stages that lead from `path` to the metrics, for `pipeline_command`."""
        return replace(self, active=tuple(s for s in self.active if not self.is_stored(s))).stages()


def _audit_fields() -> list[Parameter]:
    """The options of `evaluate` that take effect while it reads its tables."""
    declared = {p.name: p for p in declared_options("evaluate")}
    fields = [p for section in _AUDIT_SECTIONS for p in declared.values() if p.option.section == section]
    about = "Earlier lists to compare with: a table, or one value of the column to compare by."
    compared = [replace(declared["baseline"], option=Option(about)), declared["compare"]]
    place = sum(p.option.section != "Tables" for p in fields)
    fields[place:place] = [replace(p, option=replace(p.option, section="Before")) for p in compared]
    return fields
