"""What to run: where the data comes from, and each stage's options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from provfair.api.common import By
from provfair.api.evaluate import evaluate
from provfair.api.prepare import prepare
from provfair.api.rerank import rerank
from provfair.api.synth import synth
from provfair.api.train import train
from provfair.api.upsample import upsample
from provfair.core.options import Parameter, parameters
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.io.tables.options import TableOptions
from provfair.pipeline.stages import METHODS, method_of, preset_of

Kind = Literal["demo", "interactions", "scores", "run"]
Options = Mapping[str, Any]

STAGES = ("data", "upsample", "train", "rerank", "evaluate")
DEMO = {"users": 2_000, "items": 600, "catalog_share": 0.2, "interaction_share": 0.13, "tastes": 8}

_DATA_VERBS = {"demo": "synth", "interactions": "prepare", "scores": "read", "run": "load"}
_SIDE_TABLES = ("train", "test", "min_rating")
# Tables are read once, by the data stage, and no stage writes a file by itself.
_NOT_OFFERED = {*_SIDE_TABLES, "save_boosts", "baseline", "compare", "in_memory", "scratch", "cluster"}
_NOT_OFFERED |= {p.name for p in parameters(TableOptions)}


def _regrouping(by: By = None) -> None:
    """What `--by` means once the tables are read."""


@dataclass(frozen=True)
class Plan:
    """`options` are by stage, and hold only values that differ from their defaults.

    Attributes:
        off: the optional stages that are left out.
        held: the options of the stages that an opened run already holds.
        scored: whether the candidates come from a table, so that there is nothing to train.
    """

    kind: Kind
    path: str | None = None
    options: Mapping[str, Options] = field(default_factory=dict)
    off: frozenset[str] = frozenset({"upsample"})
    held: Mapping[str, Options] = field(default_factory=dict)
    scored: bool = False

    @classmethod
    def demo(cls) -> "Plan":
        return cls("demo").with_options("data", DEMO)

    @classmethod
    def of_table(cls, kind: Kind, path: str, options: Options) -> "Plan":
        return cls(kind, path, scored=kind == "scores").with_options("data", options)

    @classmethod
    def of_run(cls, path: str, run: Run) -> "Plan":
        plan = cls("run", path, scored=run.candidates is not None and run.stage("train") is None)
        recorded = [stage for stage in run.stages if stage.name in STAGES]
        for stage in recorded:
            options = dict(stage.options)
            if run.catalog.groups and options.get("by") == run.catalog.groups.by:
                del options["by"]
            plan = plan.with_options(stage.name, options).switched(stage.name, on=True)
        return replace(plan, held={"data": {}} | {stage.name: plan[stage.name] for stage in recorded})

    def __getitem__(self, stage: str) -> Options:
        return self.options.get(stage, {})

    @property
    def active(self) -> list[str]:
        return [stage for stage in STAGES if self.applies(stage) and stage not in self.off]

    @property
    def files(self) -> list[str]:
        """The paths that the plan reads."""
        named = [self["data"].get(p.name) for p in self.offered("data") if p.kind == "path"]
        return [path for path in (self.path, *named) if path]

    def applies(self, stage: str) -> bool:
        return not (self.scored and stage in ("upsample", "train"))

    def is_optional(self, stage: str) -> bool:
        """No command takes a stage's result back out of a saved run, so one that it holds stays."""
        is_free = stage in self.off or stage not in self.held
        return stage in ("upsample", "rerank") and self.applies(stage) and is_free

    def verb(self, stage: str) -> str:
        return _DATA_VERBS[self.kind] if stage == "data" else stage

    def key(self, stage: str) -> list[tuple[str, Options]]:
        """Everything that the stage's result depends on."""
        return [(name, self[name]) for name in self.active if STAGES.index(name) <= STAGES.index(stage)]

    def offered(self, stage: str) -> list[Parameter]:
        """The stage's own options, without those of its method."""
        tables = parameters(TableOptions)
        match self.verb(stage):
            case "load":
                return []
            case "synth":
                return list(parameters(synth))
            case "prepare":
                return list(parameters(prepare))
            case "read":
                return [*tables, *(p for p in parameters(rerank) if p.name in _SIDE_TABLES)]
            case "upsample":
                return list(parameters(upsample))
            case "train":
                return list(parameters(train))
        own = [p for p in parameters(rerank if stage == "rerank" else evaluate) if p.name not in _NOT_OFFERED]
        if self.kind == "scores":  # one command reads the table and re-ranks it, under one --by
            return own
        credit = next(p for p in tables if p.name == "credit")
        return [*own, *parameters(_regrouping), replace(credit, option=replace(credit.option, section=None))]

    def method(self, stage: str) -> str:
        """The backbone of `train`, or the method of `rerank`."""
        return str(method_of(stage, self[stage]))

    def with_options(self, stage: str, options: Options) -> "Plan":
        """The plan with these as all of a stage's options. Any that the stage does not offer are dropped."""
        options = {name: value for name, value in options.items() if value is not None}
        offered = self.offered(stage)
        if method := method_of(stage, options):
            METHODS[stage].build(method, {})  # refuses a name that it does not know
            offered += parameters(METHODS[stage][method])
        defaults = {p.name: p.default for p in offered} | dict(preset_of(stage, options))
        values = {p.name: p.convert(options[p.name]) for p in offered if p.name in options}
        chosen = {name: value for name, value in values.items() if value != defaults[name]}
        by_stage = {**self.options, stage: chosen}
        return replace(self, options={name: own for name, own in by_stage.items() if own})

    def changed(self, stage: str, **options: Any) -> "Plan":
        """The plan with some of a stage's options changed. None stands for the default."""
        return self.with_options(stage, {**self[stage], **options})

    def switched(self, stage: str, on: bool) -> "Plan":
        return replace(self, off=self.off - {stage} if on else self.off | {stage})

    def is_held(self, stage: str) -> bool:
        """Whether the opened run already has this stage's result, as planned."""
        key = self.key(stage)
        return key == [(name, self.held[name]) for name in STAGES if name in self.held][: len(key)]

    def steps(self) -> list[Stage]:
        """The stages that lead from `path` to the metrics, for `pipeline_command`."""
        return [Stage(self.verb(stage), self[stage]) for stage in self.active if not self.is_held(stage)]
