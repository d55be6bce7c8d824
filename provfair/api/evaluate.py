"""Measure lists, and gate on the result."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

from provfair.api.common import K, MinRating, TargetOption, TestTable, TrainTable, list_length
from provfair.api.gating import (
    Group,
    MaxDeltaE,
    MinLabelled,
    Require,
)
from provfair.api.inputs import Opener
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option, checked
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.groups import label_key
from provfair.data.ranked import RankGaps
from provfair.data.run import Run
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.gate import DEFAULT_MIN_LABELLED, Gate
from provfair.evaluation.rules import Rule
from provfair.evaluation.systems import AFTER, System, measure_all, own_baselines
from provfair.files.source import Source
from provfair.io.tables import options as tables
from provfair.io.tables.options import TableOptions
from provfair.runtime.executors import Cluster
from provfair.runtime.large_data import InMemory, Scratch
from provfair.runtime.storage import Storage

Named = tuple[str, Run]


@checked
def evaluate(
    *sources: Run | Source | Mapping[str, Run | Source],
    k: K = None,
    target: TargetOption = None,
    group: Group = None,
    baseline: Annotated[
        Run | Source | None,
        Option("Lists to compare with, or one value of --compare. By default a re-ranked run's plain lists."),
    ] = None,
    compare: Annotated[
        str | None,
        Option(
            "Evaluate each value of this column as its own set of lists.", metavar="COLUMN", for_tables=True
        ),
    ] = None,
    rank_gaps: Annotated[
        RankGaps | None,
        Option("Whether ranks such as 1, 2, 5 are true positions (keep), or the items move up (close)."),
    ] = None,
    similarity: Annotated[
        bool, Option("Measure diversity and serendipity, which take longer than all the rest.")
    ] = True,
    max_delta_e: MaxDeltaE = None,
    require: Require = (),
    min_labelled: MinLabelled = DEFAULT_MIN_LABELLED,
    train: TrainTable = None,
    test: TestTable = None,
    min_rating: MinRating = None,
    providers: tables.Providers = None,
    attributes: tables.Attributes = None,
    by: tables.By = None,
    unknown: tables.Unknown = (),
    merge: tables.Merge = (),
    list_separator: tables.ListSeparator = None,
    credit: tables.CreditOption = None,
    column: tables.Column = (),
    layout: tables.Layout = None,
    missing_scores: tables.MissingScores = "error",
    sheet: tables.Sheet = (),
    encoding: tables.Encoding = None,
    separator: tables.Separator = None,
    header: tables.Header = "auto",
    decimal: tables.Decimal = None,
    dates: tables.Dates = None,
    in_memory: InMemory = False,
    scratch: Scratch = None,
    cluster: Cluster = None,
    progress: Progress = silent,
) -> Evaluation:
    """Measure runs or tables of lists side by side, and check the gate's rules on each.

    A mapping gives its sources names. Other options say how to read tables; large ones in Parquet are read
    in pieces. A failed gate is a result, in `Evaluation.passed`; one that could not be measured is an error.
    """
    opener = Opener(
        TableOptions.among(locals()), train, test, min_rating, Storage(scratch, in_memory), cluster, progress
    )
    gate = Gate.of(locals())
    with _open(sources, baseline, compare, opener) as (named, given_baseline):
        length = list_length(k, named[0][1])

        def system(name: str, run: Run) -> System:
            groups = opener.groups_of(run, required=test is None and not len(run.test))
            return System(
                name, EvaluationContext(run, groups, run.target(groups, target), length, group, rank_gaps)
            )

        inputs = [system(name, run) for name, run in named]
        baselines = [system(name, run) for name, run in given_baseline] or own_baselines(inputs)
        if len(baselines) > 1:
            _refuse_baseline_rules(gate.rules)
            baselines = []
        elif baselines and not given_baseline and len(inputs) == 1 and inputs[0].name == "run":
            inputs = [replace(inputs[0], name=AFTER)]
        _require_same_groups([*inputs, *baselines])
        for each in inputs:
            gate.require_chosen_groups(each.run, opener.options.by)

        progress(Update("Measuring", 0))
        results = measure_all([*baselines, *inputs], similarity)
    context = inputs[0].context
    names = context.groups.names
    evaluation = Evaluation(
        k=length,
        by=context.groups.by,
        credit=context.groups.credit,
        target=context.target.name,
        group=None if group is None else names[context.watched[0]],
        minority=None if context.minority is None else names[context.minority],
        results=results,
        has_baseline=bool(baselines),
        stages={
            result.name: each.run.stages for result, each in zip(results, [*baselines, *inputs], strict=True)
        },
    )
    if not gate.rules:
        return evaluation
    return replace(evaluation, gate=gate.check(evaluation.inputs, evaluation.baseline))


@contextmanager
def _open(
    sources: Sequence[Any],
    baseline: Run | Source | None,
    compare: str | None,
    opener: Opener,
) -> Iterator[tuple[list[Named], list[Named]]]:
    """The inputs' runs, and the baseline's if there is one, each with its name."""
    given: list[tuple[str | None, Run | Source]] = []
    for source in sources:
        given += source.items() if isinstance(source, Mapping) else [(None, source)]
    if not given:
        raise OptionError("evaluate needs a run or a table of lists.")
    is_value = compare is not None and isinstance(baseline, str) and not os.path.lexists(baseline)
    extra = [] if baseline is None or is_value else [baseline]
    columns = [compare] * len(given) + [None] * len(extra)
    everything = [source for _, source in given] + extra
    reference = len(given) if extra else 0
    opened = opener.open(everything, columns, reference)
    inputs = [
        (name if label is None or compare else str(label), run)
        for (label, _), runs in zip(given, opened, strict=False)
        for name, run in runs.items()
    ]
    if is_value:
        yield _set_apart(inputs, str(baseline))
    else:
        yield inputs, list(opened[-1].items()) if extra else []


def _set_apart(inputs: list[Named], baseline: str) -> tuple[list[Named], list[Named]]:
    """One value of the compared column as the baseline of the others."""
    chosen = [named for named in inputs if named[0] == baseline][:1]
    if not chosen or len(inputs) == 1:
        raise OptionError(
            f"{option('baseline')} names {quoted(baseline)}, which is no file, nor one of several compared "
            f"values: {sample((name for name, _ in inputs), most=12)}."
        )
    return [named for named in inputs if named is not chosen[0]], chosen


def _refuse_baseline_rules(rules: Sequence[Rule]) -> None:
    for rule in rules:
        if rule.factor is not None:
            raise OptionError(
                f"The rule {rule.text} needs one baseline, and the runs were re-ranked from different "
                f"lists. Name one with {option('baseline')}, or evaluate each run by itself."
            )


def _require_same_groups(systems: Sequence[System]) -> None:
    def described(system: System) -> tuple[str, str, list[str]]:
        groups = system.context.groups
        return label_key(groups.by), groups.credit, [label_key(name) for name in groups.names]

    first = systems[0]
    for other in systems:
        if described(other) != described(first):
            raise InputError(
                f"{first.name} and {other.name} do not have the same groups and credit (they are by "
                f"{quoted(first.context.groups.by)} and {quoted(other.context.groups.by)}), so they cannot "
                f"stand side by side. Give both the same with {option('providers')}, {option('by')} and "
                f"{option('credit')}."
            )
