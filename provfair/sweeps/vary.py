"""The values to try: reading `--vary STAGE.OPTION=VALUES`, and the default when there is none."""

import csv
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_TRIALS
from provfair.core.options import Parameter, parse_number
from provfair.core.spelling import key_of, option
from provfair.core.text import quoted, suggestion
from provfair.data.stages import STAGE_ORDER
from provfair.evaluation.rules import Rule
from provfair.pipeline.stages import methods_of, options_on_run

SKIP = "none"
SKIPPED_BY = {"upsample": "strategy", "rerank": "method"}
"""The option whose value `none` leaves a stage out."""
DEFAULT = "default"
DEFAULT_STEPS = 10

# Every setting is measured alike, so these belong to the sweep.
_SHARED = {name: option(name) for name in ("k", "by", "attention", "traffic", "exclude")}
_SHARED["seed"] = f"{option('seed')} and {option('seeds')}"

Axes: TypeAlias = dict[tuple[str, str], list[str]]
"""The values, as typed, of each stage and option, in the order in which they were named."""


def parse_vary(vary: Sequence[str]) -> Axes:
    """An option that is named again gets more values. The stage may be left out if only one has the option.

    >>> parse_vary(["rerank.tolerance=0:0.02:3", "tolerance=5%"])
    {('rerank', 'tolerance'): ['0', '0.01', '0.02', '5%']}
    """
    axes: Axes = {}
    for text in vary:
        name, _, values = text.partition("=")
        stage, _, typed = name.strip().rpartition(".")
        stage, parameter = _parameter(text, stage, key_of(typed))
        axes.setdefault((stage, parameter.key), []).extend(_values(text, values, parameter))
    return axes


def default_axes(gap: float, rules: Sequence[Rule]) -> Axes:
    """No re-ranking, then `balance` in even steps from this ΔE to 0, with one more at the gate's limit.

    >>> default_axes(0.02, [Rule.parse("delta_e<=0.005")])["rerank", "tolerance"]
    ['0.018', '0.016', '0.014', '0.012', '0.01', '0.008', '0.006', '0.005', '0.004', '0.002', '0.0']
    """
    places = 2 - math.floor(math.log10(max(gap, 1e-4)))
    steps = {round(gap * step / DEFAULT_STEPS, places) for step in range(DEFAULT_STEPS)}
    limits = (rule.constant for rule in rules if rule.metric == "delta_e" and rule.factor is None)
    steps |= {limit for limit in limits if 0 < limit < gap}
    tolerances = [str(step) for step in sorted(steps, reverse=True)]
    return {("rerank", "method"): [SKIP, "balance"], ("rerank", "tolerance"): tolerances}


def variable_options(stage: str, method: str | None = None) -> dict[str, Parameter]:
    """What `vary` may name, when the stage uses this method."""
    return {p.key: p for p in options_on_run(stage, method) if p.key not in _SHARED}


def _parameter(text: str, stage: str, key: str) -> tuple[str, Parameter]:
    known = {
        f"{name}.{option_key}": parameter
        for name in STAGE_ORDER
        for method in methods_of(name) or [None]
        for option_key, parameter in variable_options(name, method).items()
    }
    owners = [name for name in STAGE_ORDER if stage in ("", name) and f"{name}.{key}" in known]
    if len(owners) == 1:
        return owners[0], known[f"{owners[0]}.{key}"]
    name = f"{stage}.{key}" if stage else key
    if owners:
        choices = " or ".join(f"{owner}.{key}" for owner in owners)
        raise OptionError(
            f"{option('vary')} names {name}, which several stages have. Write STAGE.OPTION=VALUES: {choices}."
        )
    if stage in ("", *STAGE_ORDER) and key in _SHARED:
        raise OptionError(
            f"{option('vary')} cannot change {name}: all settings share it. Use {_SHARED[key]}."
        )
    hint = suggestion(name, known)
    if stage in STAGE_ORDER and key:
        raise OptionError(
            f"{option('vary')} names {quoted(key)}, which is not an option of {stage} that can vary."
            + (hint or f" `provfair {stage} --help` lists its options.")
        )
    raise OptionError(
        f"{option('vary')} cannot read {quoted(text)}. Write STAGE.OPTION=VALUES, such as "
        f"train.lambda=0,0.3, where the stage is one of {', '.join(STAGE_ORDER)}.{hint}"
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
    return [f"{number:.0f}" if whole else f"{number:.12g}" for number in np.linspace(first, last, int(steps))]
