"""The stages in order, a plan of their options, and the shell pipeline that does the same."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from provfair.api.common import DEFAULT_K, MinRating, TestTable, TrainTable
from provfair.api.evaluate import evaluate
from provfair.api.inputs import InputReader
from provfair.api.prepare import prepare
from provfair.api.rerank import rerank
from provfair.api.synth import synth
from provfair.api.train import train
from provfair.api.upsample import upsample
from provfair.backbones import BACKBONES
from provfair.core.options import Parameter, Registry, each, parameters, take
from provfair.core.progress import Progress
from provfair.data.run import STAGE_ORDER, Run, Stage
from provfair.data.target import DEFAULT
from provfair.files.source import STANDARD_INPUT, Source
from provfair.io.tables.options import TableOptions
from provfair.rerankers import RERANKERS

Options = Mapping[str, Any]

_INPUT_SECTIONS = ("Tables", "Groups", "Slices", "Large data")
_READ_FILES = ("traffic", "exclude", "embeddings")

PIPELINE_ORDER = ("data", *STAGE_ORDER, "evaluate")
EXPOSURE_OPTIONS = ("attention", "traffic", "exclude")

PlanType = TypeVar("PlanType", bound="Plan")

_READS_TABLES = ("prepare", "rerank", "evaluate")
_INPUT_OF = {"prepare": "interactions", "read": "lists"}


def _read(
    source: Source,
    *,
    train: TrainTable = None,
    test: TestTable = None,
    min_rating: MinRating = None,
    progress: Progress,
    **options: Any,
) -> Run:
    """Read a table of lists or scores. On the command line, `rerank` and `evaluate` do this themselves."""
    (runs,) = InputReader(take(TableOptions, options), train, test, min_rating).open([source], [None])
    (run,) = runs.values()
    return run


STAGES: dict[str, Callable[..., Any]] = {
    "synth": synth,
    "prepare": prepare,
    "read": _read,
    "upsample": upsample,
    "train": train,
    "rerank": rerank,
    "evaluate": evaluate,
}


def methods_of(stage: str) -> Registry[Any] | None:
    """The backbones or re-rankers that a stage chooses from."""
    return BACKBONES if stage == "train" else RERANKERS if stage == "rerank" else None


def declared_options(stage: str, method: str | None = None) -> list[Parameter]:
    """A stage's own options, then those of its method."""
    declarations: list[Any] = [TableOptions, _read] if stage == "read" else [STAGES[stage]]
    if method and (methods := methods_of(stage)):
        declarations.append(methods[method])
    return [parameter for declaration in declarations for parameter in parameters(declaration)]


def options_on_run(stage: str, method: str | None = None) -> list[Parameter]:
    """The options that apply when a stage is given a run in memory, and writes no file."""
    return [
        parameter
        for parameter in declared_options(stage, method)
        if parameter.option.section not in _INPUT_SECTIONS
        and not parameter.option.for_tables
        and (parameter.kind != "path" or parameter.name in _READ_FILES)
    ]


def method_of(stage: str, options: Options) -> str | None:
    """The backbone or re-ranker that a stage with these options uses."""
    if (methods := methods_of(stage)) is None:
        return None
    default = next(p.default for p in declared_options(stage) if p.name == methods.option)
    return str(options.get(methods.option, default))


def preset_of(stage: str, options: Options) -> Options:
    """The values that replace the defaults when these options name a preset."""
    if stage != "train":
        return {}
    return BACKBONES[str(method_of(stage, options))].presets.get(options.get("preset", ""), {})


@dataclass(frozen=True)
class Plan:
    """An immutable description of a pipeline.

    Attributes:
        active: the stages that run, in the order of `PIPELINE_ORDER`.
        options: by stage. A stage that is switched off keeps its options.
        data_command: what the data stage runs: `synth`, `prepare` or `read`. None for a run that exists.
        path: the file that the data stage reads, if there is one.
        is_audit: whether that file holds lists that were shown, which are measured as they are.

    >>> plan = Plan.of({"train": {"epochs": 3}, "rerank": {}})
    >>> plan.key("train") == plan.switched("rerank", on=False).key()
    True
    """

    active: tuple[str, ...] = ()
    options: Mapping[str, Options] = field(default_factory=dict)
    data_command: str | None = None
    path: str | None = None
    is_audit: bool = False

    @staticmethod
    def of(options: Mapping[str, Options]) -> "Plan":
        """The plan that runs every stage in `options`."""
        return Plan(tuple(stage for stage in PIPELINE_ORDER if stage in options), options)

    def __getitem__(self, stage: str) -> Options:
        return self.options.get(stage, {})

    def __contains__(self, stage: str) -> bool:
        return stage in self.active

    def command(self, stage: str) -> str:
        """The stage's name in `STAGES` and on the command line."""
        return self.data_command if stage == "data" and self.data_command else stage

    def method(self, stage: str) -> str:
        """The backbone of `train`, or the method of `rerank`."""
        return str(method_of(stage, self[stage]))

    def key(self, stage: str = "evaluate") -> str:
        """Everything that a stage's result depends on. Plans with equal keys give equal results."""
        needed = PIPELINE_ORDER[: PIPELINE_ORDER.index(stage) + 1]
        steps = [(name, self[name]) for name in needed if name in self]
        return json.dumps(steps, sort_keys=True, default=str)

    def before(self, stage: str) -> Self:
        """The plan without this stage and the later ones."""
        earlier = PIPELINE_ORDER[: PIPELINE_ORDER.index(stage)]
        return replace(self, active=tuple(name for name in earlier if name in self))

    def switched(self, stage: str, on: bool) -> Self:
        active = (name for name in PIPELINE_ORDER if (on if name == stage else name in self))
        return replace(self, active=tuple(active))

    def with_options(self, stage: str, options: Options) -> Self:
        """The plan with these as all of a stage's options. None means the default."""
        chosen = {name: value for name, value in options.items() if value is not None}
        by_stage = {**self.options, stage: chosen}
        return replace(self, options={name: given for name, given in by_stage.items() if given})

    def changed(self, stage: str, **options: Any) -> Self:
        """The plan with some of a stage's options changed."""
        return self.with_options(stage, {**self[stage], **options})

    @property
    def plain(self) -> Self:
        """The plan that gives the model's lists before re-ranking."""
        return self.with_options("rerank", {}).switched("rerank", on=False)

    @property
    def exposure_options(self) -> dict[str, Any]:
        """The options that define exposure, as `evaluate` has them, or else `rerank`."""
        given = {**(self["rerank"] if "rerank" in self.active else {}), **self["evaluate"]}
        return {name: given.get(name) for name in EXPOSURE_OPTIONS}

    def measuring_beside(self, other: "Plan | None") -> Options:
        """The options of `evaluate`. Another model's lists must be told what these lists inherit.

        When the target of `rerank` moves, the target that is measured against must stay where it is.
        """
        is_aimed = any("rerank" in plan and plan["rerank"].get("target") for plan in (self, other) if plan)
        options = {**({"target": DEFAULT} if is_aimed else {}), **self["evaluate"]}
        if other is None:
            return options
        options |= self.exposure_options
        inherited = self["train"].get("traffic", "none" if "traffic" in other["train"] else None)
        options["traffic"] = options["traffic"] or inherited
        return {name: value for name, value in options.items() if value is not None}

    def stages(self) -> list[Stage]:
        """The active stages as records, which `pipeline_command` takes."""
        return [Stage(self.command(stage), self[stage]) for stage in self.active]


def pipeline_command(stages: Sequence[Stage], source: str | None, suffix: str = "") -> str:
    """The command line that runs these stages, quoted for a POSIX shell, without options at their default.

    `source` is the file that the first stage reads. `prepare` and `read` recorded theirs, and `synth` has
    none, so `pipeline_command(run.stages, None)` reproduces a whole run. A last stage may be `evaluate`.
    `suffix` ends every command.

    >>> pipeline_command([Stage("train", {"lambda_": "auto", "seed": 0}), Stage("evaluate")], "my data.npz")
    "provfair train 'my data.npz' --lambda auto | provfair evaluate"
    """
    return " | ".join(command + suffix for command in stage_commands(stages, source))


def stage_commands(stages: Sequence[Stage], source: str | None) -> list[str]:
    """Each command of `pipeline_command` by itself."""
    first = stages[0] if stages else Stage("evaluate")
    if source is None and first.name in _INPUT_OF:
        source = first.options.get(_INPUT_OF[first.name])
    # A run file may hold any length of list, so k is known only in a pipeline that starts from the data.
    k = DEFAULT_K if first.name in (*_INPUT_OF, "synth") else None
    merged = list(_with_read_stages_merged(stages))
    commands = []
    for index, (name, options) in enumerate(merged):
        words = ["provfair", name]
        if index == 0 and source is not None and name != "synth":
            words.append(path_word(source))
        stage_k = options.get("k")
        words += _option_words(name, options | {"k": None if stage_k == k else stage_k})
        k = stage_k or k
        if index == 0 and first.name == "read" and len(merged) > 1:
            words += ["--format", "run"]  # given a table, the command would write only the lists
        commands.append(shlex.join(words))
    return commands


def _with_read_stages_merged(stages: Sequence[Stage]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A read stage has no command of its own, so its options go to the next command that reads tables."""
    pending: dict[str, Any] = {}
    for stage in stages:
        given = {name: value for name, value in stage.options.items() if value is not None}
        if stage.is_reading:
            if stage.name == "exclude" and "exclude" in pending:
                # Exclusions add up, and a command takes one file. A later `rerank` discards these lists.
                yield "rerank", pending | {"best_effort": True}
                pending = {}
            pending |= given
        elif stage.name in _READS_TABLES:
            yield stage.name, pending | given
            pending = {}
        elif stage.name == "train" and "traffic" in pending:
            yield stage.name, {"traffic": pending.pop("traffic")} | given
        else:
            yield stage.name, given
    if pending:
        yield "evaluate", pending


def _option_words(stage: str, options: Mapping[str, Any]) -> Iterator[str]:
    declared = declared_options(stage, method_of(stage, options))
    return option_words(declared, options, preset_of(stage, options))


def option_words(
    declared: Iterable[Parameter], options: Mapping[str, Any], preset: Mapping[str, Any]
) -> Iterator[str]:
    """The flags and values of those options that are not at their default, or at the value in `preset`."""
    for parameter in declared:
        value = options.get(parameter.name)
        if value is None or value == preset.get(parameter.name, parameter.default):
            continue
        if parameter.kind == "flag":
            yield parameter.flag if value else f"--no-{parameter.key}"
            continue
        for member in each(parameter.convert(value)) if parameter.repeats else [value]:
            text = path_word(member) if parameter.kind == "path" else value_text(member)
            yield from [f"{parameter.flag}={text}"] if text.startswith("-") else [parameter.flag, text]


def value_text(value: Any) -> str:
    """A value as it is typed, with every digit that it needs.

    >>> value_text(3.0), value_text({"female": 0.1, "other": 0.05}), value_text(True)
    ('3', 'female=0.1,other=0.05', 'true')
    """
    if isinstance(value, Mapping):
        return ",".join(f"{name}={value_text(share)}" for name, share in value.items())
    if isinstance(value, list | tuple):
        return " ".join(map(value_text, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def path_word(name: str) -> str:
    if name == STANDARD_INPUT:
        return "-"
    return f"./{name}" if name.startswith("-") and name != "-" else name
