"""From the values that vary to the stages of every setting."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_TRIALS
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.pipeline.stages import METHODS, method_of, preset_of
from provfair.sweeps.vary import DEFAULT, SKIP, SKIPPED_BY, STAGES, Axes, variable_options

# What a stage aims at comes from the sweep, never from the input.
_NOT_INHERITED = ("target", "group")


@dataclass(frozen=True)
class Setting:
    """`values` are those of `--vary` that apply to it, by STAGE.OPTION. `stages` are what it runs."""

    values: Mapping[str, Any]
    stages: tuple[Stage, ...]


def stages_to_run(run: Run, axes: Axes, seeds: int) -> list[str]:
    """The first stage that is named or that the input lacks, and the later ones that are named or it has."""
    needed = {stage for stage, _ in axes}
    if not len(run.train) or (run.candidates is not None and run.stage("train") is None):
        if needed - {"rerank"} or seeds > 1:
            raise OptionError(
                "A table of scores can only be re-ranked, which takes no seed: vary rerank.OPTION. For "
                f"{option('seeds')}, or to vary upsample or train, make a run with `provfair prepare`."
            )
    elif run.candidates is None or seeds > 1 or "upsample" in needed:
        needed.add("train")
    later = STAGES[min(map(STAGES.index, needed)) :]
    return [stage for stage in later if stage in needed or run.stage(stage)]


def settings_of(run: Run, axes: Axes, stages: Sequence[str], seeds: int) -> list[Setting]:
    """Every combination, with earlier stages changing slowest. All values are checked."""
    variants = [list(_variants(stage, axes, run.stage(stage))) for stage in stages]
    return [
        Setting(
            {name: value for part in parts for name, value in part.values.items()},
            tuple(stage for part in parts for stage in part.stages),
        )
        for parts in _combinations(variants, seeds)
    ]


def key_of_stages(stages: Sequence[Stage]) -> str:
    """The same text for stages that do the same."""
    return json.dumps([(stage.name, stage.options) for stage in stages], sort_keys=True)


def _combinations(choices: Sequence[Sequence[Any]], repeats: int = 1) -> Iterator[list[Any]]:
    if (size := math.prod(map(len, choices)) * repeats) > MAX_TRIALS:
        raise OptionError(
            f"{option('vary')} and {option('seeds')} ask for {size:,} runs of the pipeline or more, past "
            f"the limit of {MAX_TRIALS:,}. Give fewer values, or split the sweep."
        )
    from sklearn.model_selection import ParameterGrid

    for picked in ParameterGrid(dict(enumerate(choices))):
        yield [picked[place] for place in range(len(choices))]


def _variants(stage: str, axes: Axes, recorded: Stage | None) -> Iterator[Setting]:
    """One stage's settings. An option applies to the methods that have it."""
    own = {key: values for (name, key), values in axes.items() if name == stage}
    earlier = recorded.options if recorded else {}
    picker = METHODS[stage].option if stage in METHODS else SKIPPED_BY[stage]
    picks = own.pop(picker, None)
    unused = dict.fromkeys(own)
    declared = variable_options(stage, None)[picker]
    for pick in dict.fromkeys(picks or [earlier.get(picker, declared.default)]):
        if pick == SKIP and stage in SKIPPED_BY:
            yield Setting({f"{stage}.{picker}": SKIP}, ())
            continue
        known = list(METHODS.get(stage, declared.choices))
        if pick not in known:
            choices = ", ".join([SKIP, *known] if stage in SKIPPED_BY else known)
            raise OptionError(f"{option('vary', stage)}.{picker} takes {choices}, not {quoted(pick)}.")
        named = {f"{stage}.{picker}": pick} if picks else {}
        parameters = variable_options(stage, pick if stage in METHODS else None)
        applying = [key for key in own if key in parameters and honours(stage, pick, key)]
        unused = {key: None for key in unused if key not in applying}
        choices_of = [_converted(stage, pick, key, own[key]) for key in applying]
        for values in _combinations(choices_of):
            given = {picker: pick} | {parameters[k].name: v for k, v in zip(applying, values, strict=True)}
            options = _inherited(stage, earlier, given) | given
            shown = {
                f"{stage}.{k}": DEFAULT if v is None else v for k, v in zip(applying, values, strict=True)
            }
            yield Setting(named | shown, (Stage(stage, options),))
    for key in unused:
        owners = [m for m in METHODS.get(stage, ()) if key in variable_options(stage, m)]
        owners = [method for method in owners if honours(stage, method, key)] or list(declared.choices)
        raise OptionError(
            f"{option('vary', stage)}.{key} would change nothing: it needs {option('vary', stage)}.{picker} "
            f"with one of {', '.join(owners)}."
        )


def honours(stage: str, method: str, option: str) -> bool:
    return stage != "rerank" or METHODS[stage][method].takes(option)


def _converted(stage: str, pick: str, key: str, texts: Sequence[str]) -> list[Any]:
    parameter = variable_options(stage, pick if stage in METHODS else None)[key]
    try:
        return list(dict.fromkeys(parameter.convert(None if text == DEFAULT else text) for text in texts))
    except OptionError as error:
        raise OptionError(f"{option('vary', stage)}.{key}, for {pick}: {error.message}") from None


def _inherited(stage: str, earlier: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the input's stage ran with, as far as they fit this setting."""
    method = method_of(stage, given)
    fitting = variable_options(stage, method if method == method_of(stage, earlier) else None)
    replaced = {*preset_of(stage, given), *preset_of(stage, earlier)} if "preset" in given else set()
    return {
        parameter.name: earlier[parameter.name]
        for parameter in fitting.values()
        if parameter.name in earlier and parameter.name not in (*_NOT_INHERITED, *replaced)
    }
