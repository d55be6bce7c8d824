"""Reading `--vary STAGE.OPTION=VALUES`."""

import csv
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_TRIALS
from provfair.core.options import Parameter, parameters, parse_number
from provfair.core.spelling import key_of, option
from provfair.core.text import quoted, suggestion
from provfair.io.tables.options import TableOptions
from provfair.pipeline.stages import METHODS, declared_options

STAGES = ("upsample", "train", "rerank")
SKIP = "none"
SKIPPED_BY = {"upsample": "strategy", "rerank": "method"}
"""The option whose value `none` leaves a stage out."""
DEFAULT = "default"

# Every setting is measured alike, so these belong to the sweep.
_SHARED = {"k": f"{option('k')}", "by": f"{option('by')}", "seed": f"{option('seed')} and {option('seeds')}"}
_READING = {"min-rating", "in-memory", "cluster", *(p.key for p in parameters(TableOptions))}

Axes: TypeAlias = dict[tuple[str, str], list[str]]
"""The values, as typed, of each stage and option, in the order in which they were named."""


def parse_vary(vary: Sequence[str]) -> Axes:
    """An option that is named again gets more values.

    >>> parse_vary(["rerank.tolerance=0:0.02:3", "rerank.tolerance=5%"])
    {('rerank', 'tolerance'): ['0', '0.01', '0.02', '5%']}
    """
    axes: Axes = {}
    for text in vary:
        name, _, values = text.partition("=")
        stage, _, option = name.strip().partition(".")
        key = key_of(option)
        parameter = _parameter(text, stage, key)
        axes.setdefault((stage, key), []).extend(_values(text, values, parameter))
    return axes


def variable_options(stage: str, method: str | None) -> dict[str, Parameter]:
    """What `--vary` may name, when the stage uses this method."""
    return {
        parameter.key: parameter
        for parameter in declared_options(stage, method)
        if parameter.kind != "path" and parameter.key not in (*_SHARED, *_READING)
    }


def _parameter(text: str, stage: str, key: str) -> Parameter:
    known = {
        f"{name}.{option}": parameter
        for name in STAGES
        for method in METHODS.get(name, [None])
        for option, parameter in variable_options(name, method).items()
    }
    if (name := f"{stage}.{key}") in known:
        return known[name]
    if stage in STAGES and key in _SHARED:
        raise OptionError(
            f"{option('vary')} cannot change {name}: all settings share it. Use {_SHARED[key]}."
        )
    hint = suggestion(name, known)
    if stage in STAGES and key:
        raise OptionError(
            f"{option('vary')} names {quoted(key)}, which is not an option of {stage} that can vary."
            + (hint or f" `provfair {stage} {option('help')}` lists its options.")
        )
    raise OptionError(
        f"{option('vary')} cannot read {quoted(text)}. Write STAGE.OPTION=VALUES, such as "
        f"train.lambda=0,0.3, where the stage is one of {', '.join(STAGES)}.{hint}"
    )


def _values(text: str, values: str, parameter: Parameter) -> Iterator[str]:
    try:
        (cells,) = csv.reader([values], skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise OptionError(f"{option('vary')} cannot read the values in {quoted(text)}: {error}.") from None
    for cell in map(str.strip, cells or [""]):
        if not cell:
            raise OptionError(
                f"{option('vary')} lacks a value in {quoted(text)}. Write STAGE.OPTION=VALUE,VALUE."
            )
        is_range = ":" in cell and parameter.kind in ("number", "integer")
        yield from _range(cell, whole=parameter.kind == "integer") if is_range else [cell]


def _range(cell: str, whole: bool) -> list[str]:
    try:
        first, last, steps = map(parse_number, cell.split(":"))
        if not (np.isfinite(last - first) and steps.is_integer() and 2 <= steps <= MAX_TRIALS):
            raise ValueError
    except ValueError:
        raise OptionError(
            f"{option('vary')} cannot read the range {quoted(cell)}. Write FIRST:LAST:COUNT, such as "
            f"0:0.03:7, with a count from 2 to {MAX_TRIALS:,}."
        ) from None
    numbers: Any = np.linspace(first, last, int(steps))
    return [f"{number:.0f}" if whole else f"{number:.12g}" for number in numbers]
