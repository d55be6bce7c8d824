"""The shell pipeline that reproduces a run, from the options that its stages recorded."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from provfair.api.common import DEFAULT_K
from provfair.core.options import Parameter, each
from provfair.data.stages import Stage
from provfair.files.source import STANDARD_INPUT
from provfair.pipeline.stages import declared_options, method_of, preset_of

_READS_TABLES = ("prepare", "rerank", "evaluate")
_INPUT_OF = {"prepare": "interactions", "read": "lists"}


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
