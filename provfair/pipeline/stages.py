"""Each stage's function and methods, by the stage's name, and the options that they declare."""

from collections.abc import Callable, Mapping
from typing import Any

from provfair.api.common import MinRating, TestTable, TrainTable
from provfair.api.evaluate import evaluate
from provfair.api.inputs import InputReader
from provfair.api.prepare import prepare
from provfair.api.rerank import rerank
from provfair.api.synth import synth
from provfair.api.train import train
from provfair.api.upsample import upsample
from provfair.backbones import BACKBONES
from provfair.core.options import Parameter, parameters, take
from provfair.core.progress import Progress
from provfair.core.registry import Registry
from provfair.data.run import Run
from provfair.files.source import Source
from provfair.io.tables.options import TableOptions
from provfair.rerankers import RERANKERS

Options = Mapping[str, Any]

_INPUT_SECTIONS = ("Tables", "Groups", "Large data")
_READ_FILES = ("traffic", "exclude", "embeddings")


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
