"""Expanding the values that vary into settings, each with a plan for every seed."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_TRIALS
from provfair.core.options import Parameter
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.run import Run
from provfair.data.stages import STAGE_ORDER, Stage
from provfair.pipeline.plan import Plan
from provfair.pipeline.stages import Options, method_of, methods_of, preset_of
from provfair.rerankers import RERANKERS
from provfair.sweeps.trial import SharedOptions
from provfair.sweeps.vary import DEFAULT, SKIP, SKIPPED_BY, Axes, variable_options

# What a stage aims at comes from the sweep, never from the input.
_NOT_INHERITED = ("target", "group")


class Setting(NamedTuple):
    """`values` are those of `vary` that apply to it, by STAGE.OPTION. `plans` has one plan for each seed."""

    values: Mapping[str, Any]
    plans: Sequence[Plan]


class _Variant(NamedTuple):
    """One way to run one stage. `options` is None when the stage is skipped."""

    values: Mapping[str, Any]
    options: Options | None


@dataclass(frozen=True, eq=False)
class Grid:
    """`start` is the input without the stages that the settings run again."""

    start: Run
    settings: Sequence[Setting]

    @classmethod
    def of(cls, run: Run, axes: Axes, shared: SharedOptions, seeds: Sequence[int]) -> "Grid":
        """Every combination, with earlier stages changing slowest."""
        stages = _stages_to_run(run, axes, len(seeds))
        variants = [list(_variants(stage, axes, run.stage(stage))) for stage in stages]
        settings = []
        for chosen in _combinations(variants, len(seeds)):
            values = {name: value for variant in chosen for name, value in variant.values.items()}
            own = {s: v.options for s, v in zip(stages, chosen, strict=True) if v.options is not None}
            plans = [Plan.of({s: _with_shared(s, own[s], shared, seed) for s in own}) for seed in seeds]
            settings.append(Setting(values, plans))
        return cls(run.before(stages[0]), settings)

    @property
    def baselines(self) -> list[Plan]:
        """The first setting before re-ranking, for each seed."""
        return [plan.before("rerank") for plan in self.settings[0].plans]


def _stages_to_run(run: Run, axes: Axes, seeds: int) -> list[str]:
    """The first stage that is varied or missing, and each later one that is varied or that the input has."""
    needed = {stage for stage, _ in axes}
    if not len(run.train) or (run.candidates is not None and run.stage("train") is None):
        if needed - {"rerank"} or seeds > 1:
            raise OptionError(
                "A table of scores can only be re-ranked, which takes no seed: vary rerank.OPTION. For "
                f"{option('seeds')}, or to vary upsample or train, make a run with `provfair prepare`."
            )
    elif run.candidates is None or seeds > 1 or "upsample" in needed:
        needed.add("train")
    later = STAGE_ORDER[min(map(STAGE_ORDER.index, needed)) :]
    return [stage for stage in later if stage in needed or run.stage(stage)]


def _combinations(choices: Sequence[Sequence[Any]], repeats: int = 1) -> Iterator[tuple[Any, ...]]:
    if (size := math.prod(map(len, choices)) * repeats) > MAX_TRIALS:
        raise OptionError(
            f"{option('vary')} and {option('seeds')} ask for {size:,} runs of the pipeline or more, over "
            f"the limit of {MAX_TRIALS:,}. Give fewer values, or split the sweep."
        )
    return itertools.product(*choices)


def _variants(stage: str, axes: Axes, recorded: Stage | None) -> Iterator[_Variant]:
    """Every way to run one stage. A varied option applies only to the methods that have it."""
    varied = {key: values for (name, key), values in axes.items() if name == stage}
    earlier, methods = recorded.options if recorded else {}, methods_of(stage)
    selector = variable_options(stage)[methods.option if methods else SKIPPED_BY[stage]]
    known = list(methods or selector.choices)
    asked = varied.pop(selector.key, None)
    unused = list(varied)
    for method in dict.fromkeys(asked or [earlier.get(selector.name, selector.default)]):
        named = {f"{stage}.{selector.key}": method} if asked else {}
        if method == SKIP and stage in SKIPPED_BY:
            yield _Variant(named, None)
            continue
        if method not in known:
            choices = ", ".join([SKIP, *known] if stage in SKIPPED_BY else known)
            raise OptionError(f"{_vary(stage, selector.key)} takes {choices}, not {quoted(method)}.")
        accepted = _accepted_options(stage, method)
        applying = [accepted[key] for key in varied if key in accepted]
        unused = [key for key in unused if key not in accepted]
        for values in _combinations([_converted(stage, method, p, varied[p.key]) for p in applying]):
            pairs = list(zip(applying, values, strict=True))
            given = {selector.name: method} | {p.name: value for p, value in pairs}
            shown = {f"{stage}.{p.key}": DEFAULT if value is None else value for p, value in pairs}
            yield _Variant(named | shown, _inherited(stage, earlier, given) | given)
    for key in unused:
        owners = [method for method in known if key in _accepted_options(stage, method)]
        raise OptionError(
            f"{_vary(stage, key)} would change nothing: it needs {_vary(stage, selector.key)} with one of "
            f"{', '.join(owners)}."
        )


def _vary(stage: str, key: str) -> str:
    return option("vary", f"{stage}.{key}")


def _accepted_options(stage: str, method: str) -> dict[str, Parameter]:
    options = variable_options(stage, method)
    return {key: p for key, p in options.items() if stage != "rerank" or RERANKERS[method].takes(p.name)}


def _converted(stage: str, method: str, parameter: Parameter, texts: Sequence[str]) -> list[Any]:
    try:
        return list(dict.fromkeys(parameter.convert(None if text == DEFAULT else text) for text in texts))
    except OptionError as error:
        raise OptionError(f"{_vary(stage, parameter.key)}, for {method}: {error.message}") from None


def _inherited(stage: str, earlier: Options, given: Options) -> dict[str, Any]:
    """The options that the input's stage ran with, as far as they fit this setting."""
    method = method_of(stage, given)
    fitting = variable_options(stage, method if method == method_of(stage, earlier) else None)
    replaced = {*preset_of(stage, given), *preset_of(stage, earlier)} if "preset" in given else set()
    return {
        parameter.name: earlier[parameter.name]
        for parameter in fitting.values()
        if parameter.name in earlier and parameter.name not in (*_NOT_INHERITED, *replaced)
    }


def _with_shared(stage: str, own: Options, shared: SharedOptions, seed: int) -> Options:
    """A stage's options, with those of the sweep that it accepts and does not set itself."""
    options: dict[str, Any] = {"by": shared.by, "target": shared.target}
    if stage != "upsample":
        options["k"] = shared.k
    options |= {"credit": shared.credit, "group": shared.group} if stage == "rerank" else {"seed": seed}
    options |= {name: value for name, value in own.items() if value is not None}
    if stage == "rerank":
        return {name: value for name, value in options.items() if RERANKERS[own["method"]].takes(name)}
    return options
