"""The plan as the app edits it, what the forms call its options, and what empty fields stand for."""

import re
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal, Self

from provfair.api.common import DEFAULT_K, By, list_length
from provfair.core.errors import ProvfairError
from provfair.core.options import Option, Parameter, each, parameters
from provfair.core.spelling import key_of
from provfair.data.attention import Attention
from provfair.data.run import STAGE_ORDER, Run, Stage
from provfair.data.run_file import load
from provfair.pipeline.plan import (
    EXPOSURE_OPTIONS,
    PIPELINE_ORDER,
    STAGES,
    Options,
    Plan,
    declared_options,
    method_of,
    methods_of,
    options_on_run,
    preset_of,
    value_text,
)
from provfair.pipeline.workspace import Outcome, StageCache, Workspace

TableContent = Literal["interactions", "scores", "lists"]

DEMO = {"users": 2_000, "items": 600, "catalog_share": 0.2, "interaction_share": 0.13, "tastes": 8}

_FROM_LISTS = ("data", "evaluate")
_FROM_SCORES = ("data", "rerank", "evaluate")
_FROM_INTERACTIONS = ("data", "train", "rerank", "evaluate")
_SIDE_TABLES = ("providers", "attributes", "interactions")
_AUDIT_SECTIONS = ("Slices", "Logs", "Groups", "Tables")

Status = Literal["done", "stale", "waiting", "off", "not needed"]

FLAG_LABELS = {"false": "no", "true": "yes"}

# Any other label is the option's name in words.
_LABELS = {
    "k": "List length k",
    "by": "Group by",
    "providers": "Provider table",
    "attributes": "Attribute table",
    "train": "Training table",
    "validation": "Validation table",
    "test": "Test table",
    "unknown": "Unknown labels",
    "merge": "Merge labels",
    "column": "Column roles",
    "slice": "Slice by",
    "targets": "Targets by slice",
    "eligible": "Eligible items",
    "over": "Period",
    "timezone": "Time zone",
    "baseline": "Baseline lists",
    "compare": "Compare by column",
    "dates": "Date order",
    "decimal": "Decimal mark",
    "min_rating": "Lowest rating",
    "min_user": "Min. per user",
    "min_item": "Min. per item",
    "ratios": "Split ratios",
    "group": "Only this group",
    "exclude": "Excluded items",
    "similarity": "Measure diversity",
    "max_delta_e": "Max. ΔE",
    "require": "Rules",
    "min_labelled": "Min. labelled share",
    "max_gini": "Max. provider Gini",
    "max_per_provider": "Max. per provider",
    "max_per": "Max. per value",
    "min_per_provider": "Min. per provider",
    "max_per_item": "Max. per item",
    "max_changes": "Max. changes",
    "keep_top": "Keep the top",
    "at_least": "Only lift groups",
    "cost": "Cost to minimize",
    "lambda_": "Lambda λ",
    "hardest_of": "Hard negatives",
    "init": "Initialization",
    "kl_weight": "KL weight",
    "p": "Proportion p",
}
_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*[a-z])(?![\w-])")

_DETECTED = ("by", "column", "layout", "sheet", "encoding", "separator", "decimal", "dates")
_UNSTATED = dict.fromkeys(_DETECTED, "detected") | {
    "k": str(DEFAULT_K),
    "attention": Attention.of(None).text,
    "traffic": "none",
    "credit": "item",
    "group": "all groups",
    "rank_gaps": "ask if it matters",
    "threads": "automatic",
}
_STATED = re.compile(r"By default (.+)\.$")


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
        names = [p.name for p in self.fields("data") if p.option.section in ("Groups", "Slices")]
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


class Pipeline(Workspace[EditablePlan]):
    @classmethod
    def of_run(cls, path: str) -> "Pipeline":
        """A saved run, with the stages that it holds already done."""
        run = load(path)
        plan = EditablePlan.of_run(path, run)
        stages, cache = plan.stored.active, StageCache(path)
        for stage, following in zip(stages, (*stages[1:], None), strict=True):
            cache = cache.with_result(plan, stage, run.before(following) if following else run)
        return cls(plan, cache)

    def status(self, stage: str) -> Status:
        if stage not in self.plan:
            return "off" if self.plan.applies(stage) else "not needed"
        if stage not in self.cache.results:
            return "waiting"
        return "done" if self.cache.is_current(self.plan, stage) else "stale"


PlanOutcome = Outcome[EditablePlan]


def label_of(name: str) -> str:
    """
    >>> label_of("learning_rate"), label_of("by")
    ('Learning rate', 'Group by')
    """
    return _LABELS.get(name) or key_of(name).replace("-", " ").capitalize()


def in_form(name: str, value: str = "") -> str:
    """An option as a form shows it.

    >>> in_form("min_rating"), in_form("best_effort", "True")
    ('“Lowest rating”', '“Best effort: yes”')
    """
    return f"“{label_of(name)}: {FLAG_LABELS.get(value.lower(), value)}”" if value else f"“{label_of(name)}”"


def without_flags(sentence: str) -> str:
    """A sentence that was written for the commands, with its options named as in the forms.

    >>> without_flags("Give --min-rating, not --loud.")
    'Give “Lowest rating”, not --loud.'
    """
    if "--" not in sentence:
        return sentence
    return _FLAG.sub(lambda flag: in_form(_names()[flag[1]]) if flag[1] in _names() else flag[0], sentence)


@cache
def _names() -> dict[str, str]:
    """Every option's name, by its key."""
    methods = ((stage, method) for stage in STAGES for method in methods_of(stage) or [None])
    return {p.key: p.name for stage, method in methods for p in declared_options(stage, method)}


def declared_default(parameter: Parameter) -> str:
    """The default as far as it is known without data."""
    if parameter.default not in (None, ()):
        return value_text(parameter.default)
    stated = _STATED.search(parameter.option.help)
    return _UNSTATED.get(parameter.name) or (stated[1] if stated else "none")


def resolved_defaults(pipeline: Pipeline, stage: str) -> dict[str, str]:
    """The defaults that depend on the data: those that the stage chose when it ran, and those it inherits."""
    plan, results = pipeline.plan, pipeline.cache.results
    defaults = {"by": "; ".join(each(plan["data"]["by"]))} if stage != "data" and "by" in plan["data"] else {}
    if pipeline.status(stage) == "done" and (record := pipeline.record(stage)):
        unset = (p.name for p in plan.all_fields(stage) if p.default is None and p.name not in plan[stage])
        defaults |= {
            name: _text(record.options[name]) for name in unset if record.options.get(name) is not None
        }
    source = "data" if stage == "data" else plan.before(stage).active[-1]
    if source not in results or pipeline.status(source) != "done":
        return defaults
    run = results[source].run
    defaults["k"] = str(
        list_length(None, run, plan[stage].get("attention") if pipeline.status(stage) == "done" else None)
    )
    defaults["attention"] = Attention.of(run.settings.attention).text
    if run.traffic is not None and (weighted := run.stage("traffic")):
        defaults["traffic"] = _text(weighted.options.get("traffic", "as in the run"))
    if excluded := run.stage("exclude"):
        defaults["exclude"] = _text(excluded.options.get("exclude", "as in the run"))
    try:
        attributes = run.attributes()
        if stage != "data" or "by" not in plan[stage]:
            defaults["by"] = "; ".join(groups.by for groups in attributes)
        if stage != "data":
            defaults["credit"] = attributes[0].credit
            targets = run.targets(run.attributes(plan[stage].get("by")))
            defaults["target"] = "; ".join(dict.fromkeys(target.name for target in targets))
    except ProvfairError:  # a table may have no groups, or none that give a target
        pass
    return defaults


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else value_text(value)
