"""The values to try, from `--vary STAGE.OPTION=VALUES`, expanded into settings with a plan for each seed."""

import csv
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_TRIALS
from provfair.core.options import Parameter, each, parse_number, take
from provfair.core.spelling import key_of, option
from provfair.core.text import quoted, suggestion
from provfair.data.run import STAGE_ORDER, Run, Stage
from provfair.evaluation.gate import Gate
from provfair.evaluation.rules import Rule
from provfair.evaluation.systems import EvaluationContext
from provfair.pipeline.plan import Options, Plan, method_of, methods_of, options_on_run, preset_of
from provfair.rerankers import RERANKERS
from provfair.sweeps.trial import SharedOptions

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

# A stage's target comes from the sweep, never from the input run.
_NOT_INHERITED = ("target", "group")
_PROVIDER_LIMITS = ("provider-floor", "provider-cap", "item-cap", "max-gini")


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
    limits = (
        rule.constant for rule in rules if rule.metric in ("delta_e", "slice_delta_e") and rule.factor is None
    )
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
            + (hint or f" `provfair {stage} --help-all` lists its options.")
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


class Setting(NamedTuple):
    """`values` are those of `vary` that apply to it, by STAGE.OPTION. `plans` has one plan for each seed."""

    values: Mapping[str, Any]
    plans: Sequence[Plan]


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
            values = {name: value for shown, _ in chosen for name, value in shown.items()}
            varied = {
                s: options for s, (_, options) in zip(stages, chosen, strict=True) if options is not None
            }
            plans = [Plan.of({s: _with_shared(s, varied[s], shared, seed) for s in varied}) for seed in seeds]
            settings.append(Setting(values, plans))
        return cls(run.before(stages[0]), settings)

    @property
    def baselines(self) -> list[Plan]:
        """The first setting before re-ranking, for each seed."""
        return [plan.before("rerank") for plan in self.settings[0].plans]

    def check_stages(self, context: EvaluationContext) -> None:
        """Check each stage's groups, target and re-ranker against the input, before any of them runs."""
        run, groups = context.run, context.groups
        context.group_of(groups)
        distinct = {repr(stage): stage for setting in self.settings for stage in setting.plans[0].stages()}
        for stage in distinct.values():
            options, target = dict(stage.options), context.target
            replace(context, group=options.get("group")).group_of(groups)
            if options.get("target"):
                target = run.targets(context.attributes, options["target"])[0]
            if stage.name == "rerank":
                take(RERANKERS[options["method"]], options).check(run, groups, target, context.k)

    @property
    def fits_on_validation(self) -> bool:
        """Whether some setting's re-ranking learns from the validation split."""
        return any(setting.plans[0]["rerank"].get("cost") == "ndcg" for setting in self.settings)

    @property
    def reads_embeddings(self) -> bool:
        return any(setting.plans[0]["train"].get("embeddings") for setting in self.settings)

    @property
    def limits_providers(self) -> bool:
        """Whether the settings differ in what they ask for single providers or items."""
        return any(f"rerank.{key}" in setting.values for key in _PROVIDER_LIMITS for setting in self.settings)

    def check_without_validation(self, gate: Gate) -> None:
        """With no validation split, refuse a choice that would need the test split."""
        remedy = (
            f"Make the run with `provfair prepare`, which splits one off or takes {option('validation')}."
        )
        if len({setting.plans[0].key("train") for setting in self.settings}) > 1:
            raise OptionError(f"Models are compared on a validation split, and there is none. {remedy}")
        for rule in gate.rules:
            if rule.needs_test:
                raise OptionError(
                    f"The rule {rule.text} needs a validation split, since the test split must not choose a "
                    f"setting. Leave it out to choose by score kept. {remedy}"
                )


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


def _variants(stage: str, axes: Axes, recorded: Stage | None) -> Iterator[tuple[Options, Options | None]]:
    """Every way to run one stage: the varied values, and all of its options, or None to skip it."""
    varied = {key: values for (name, key), values in axes.items() if name == stage}
    earlier, methods = recorded.options if recorded else {}, methods_of(stage)
    selector = variable_options(stage)[methods.option if methods else SKIPPED_BY[stage]]
    known = list(methods or selector.choices)
    asked = varied.pop(selector.key, None)
    unused = list(varied)
    for method in dict.fromkeys(asked or [earlier.get(selector.name, selector.default)]):
        named = {f"{stage}.{selector.key}": method} if asked else {}
        if method == SKIP and stage in SKIPPED_BY:
            yield named, None
            continue
        if method not in known:
            choices = ", ".join([SKIP, *known] if stage in SKIPPED_BY else known)
            raise OptionError(f"{_vary(stage, selector.key)} takes {choices}, not {quoted(method)}.")
        # A varied option applies only to the methods that have it.
        accepted = _accepted_options(stage, method)
        applying = [accepted[key] for key in varied if key in accepted]
        unused = [key for key in unused if key not in accepted]
        for values in _combinations([_converted(stage, method, p, varied[p.key]) for p in applying]):
            pairs = list(zip(applying, values, strict=True))
            given = {selector.name: method} | {p.name: value for p, value in pairs}
            shown = {f"{stage}.{p.key}": _shown(value) for p, value in pairs}
            yield named | shown, _inherited(stage, earlier, given) | given
    for key in unused:
        owners = [method for method in known if key in _accepted_options(stage, method)]
        raise OptionError(
            f"{_vary(stage, key)} would change nothing: it needs {_vary(stage, selector.key)} with one of "
            f"{', '.join(owners)}."
        )


def _shown(value: Any) -> Any:
    """An option that repeats gets one value in each setting."""
    return next(iter(each(value)), DEFAULT)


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


def _with_shared(stage: str, varied: Options, shared: SharedOptions, seed: int) -> Options:
    """A stage's options, with those of the sweep that it accepts and does not set itself."""
    options: dict[str, Any] = {"by": shared.by, "target": shared.target}
    if stage == "upsample":
        options |= shared.first_attribute
    else:
        options |= {"k": shared.k, "attention": shared.attention}
    options |= {"credit": shared.credit, "group": shared.group} if stage == "rerank" else {"seed": seed}
    options |= {name: value for name, value in varied.items() if value is not None}
    if stage == "rerank":
        return {name: value for name, value in options.items() if RERANKERS[varied["method"]].takes(name)}
    return options
