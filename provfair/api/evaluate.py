"""Measure lists, and gate on the result."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Unpack

from provfair.api.common import (
    AttentionOption,
    Exclude,
    InMemory,
    K,
    MinRating,
    Scratch,
    TargetOption,
    TestTable,
    Traffic,
    TrainTable,
    list_length,
)
from provfair.api.inputs import InputReader
from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K
from provfair.core.options import Option, checked
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.attention import Attention
from provfair.data.catalog import names_in
from provfair.data.constraints import quotas_of
from provfair.data.groups import Groups
from provfair.data.ranked import LogOptions, Period, RankGaps
from provfair.data.run import Run
from provfair.data.target import AskedTarget, Target
from provfair.evaluation.evaluation import Evaluation, comparison_of
from provfair.evaluation.gate import DEFAULT_MIN_LABELLED, Gate
from provfair.evaluation.systems import Comparison, EvaluationContext, System, aimed_target, settled
from provfair.files.source import Source, is_spark_frame
from provfair.io.tables.options import TableArguments, TableOptions, takes_tables
from provfair.runtime.storage import Storage

_GATE, _LOGS = "Gate", "Logs"

Named = tuple[str, Run]
Group = Annotated[
    str | None,
    Option("Measure this group's gap, in place of the worst group's of its attribute.", metavar="LABEL"),
]
RankGapsOption = Annotated[
    RankGaps | None,
    Option("Whether ranks such as 1, 2, 5 are true positions (keep), or the items move up (close)."),
]
MaxDeltaE = Annotated[
    float | None,
    Option(
        "Fail when a group's share of exposure is further than this from its target.", low=0, section=_GATE
    ),
]
Require = Annotated[
    Sequence[str],
    Option(
        "Fail unless a rule holds, such as 'ndcg>=0.98*baseline' or 'gender.delta_e<=0.01'.",
        metavar="RULE",
        section=_GATE,
    ),
]
MinLabelled = Annotated[
    float,
    Option("The share of exposure that must be labelled to check disparity.", low=0, high=1, section=_GATE),
]


def _limit(what: str) -> Option:
    return Option(what, metavar="[GROUP=]AMOUNT", section=_GATE)


@checked
@takes_tables
def evaluate(
    *sources: Run | Source | Mapping[str, Run | Source],
    k: K = None,
    target: TargetOption = None,
    group: Group = None,
    attention: AttentionOption = None,
    traffic: Traffic = None,
    exclude: Exclude = None,
    baseline: Annotated[
        Run | Source | None,
        Option(
            "Lists to compare with, or one value of --compare. By default a run's lists before re-ranking."
        ),
    ] = None,
    compare: Annotated[
        str | None,
        Option(
            "Evaluate each value of this column as its own set of lists.", metavar="COLUMN", for_tables=True
        ),
    ] = None,
    rank_gaps: RankGapsOption = None,
    similarity: Annotated[
        bool, Option("Measure diversity and serendipity, which take longer than all the rest.")
    ] = True,
    over: Annotated[
        Period | None,
        Option("Also measure each period, and date any shift.", section=_LOGS, for_tables=True),
    ] = None,
    timezone: Annotated[
        str | None,
        Option(
            "Where the periods start at midnight, such as Europe/Berlin. By default UTC.",
            metavar="ZONE",
            section=_LOGS,
            for_tables=True,
        ),
    ] = None,
    clicks: Annotated[
        Source | None,
        Option(
            "A table of clicks to join to the log, by request and item or else by user and item. It may be "
            "the log's own file.",
            section=_LOGS,
            for_tables=True,
        ),
    ] = None,
    holdout: Annotated[
        float | None,
        Option(
            "The share of users that an experiment planned for its baseline, such as 10%. A split that "
            "misses it is an error.",
            above=0,
            below=1,
            metavar="SHARE",
            section=_LOGS,
        ),
    ] = None,
    max_delta_e: MaxDeltaE = None,
    require: Require = (),
    provider_floor: Annotated[
        Sequence[str],
        _limit("Fail when a provider gets less: a share of all exposure (0.5%), or of an even share (0.2x)."),
    ] = (),
    provider_cap: Annotated[
        Sequence[str], _limit("Fail when a provider, or one in the group, gets more.")
    ] = (),
    item_cap: Annotated[Sequence[str], _limit("Fail when an item, or one in the group, gets more.")] = (),
    max_gini: Annotated[
        float | None,
        Option("Fail when the Gini index of providers' exposure is higher.", low=0, high=1, section=_GATE),
    ] = None,
    max_per_provider: Annotated[
        int | None,
        Option("Fail when a list has more items of one provider.", low=1, high=MAX_K, section=_GATE),
    ] = None,
    max_per: Annotated[
        Sequence[str],
        Option(
            "Fail when a list has more items with one value of a column of the provider table, as in "
            "genre=2.",
            metavar="COLUMN=N",
            section=_GATE,
        ),
    ] = (),
    policy: Annotated[
        Source | None,
        Option(
            "Take the labels, targets, attention and limits from this policy, and fail when the lists miss "
            "one by more than sampling noise.",
            section=_GATE,
            for_tables=True,
        ),
    ] = None,
    min_labelled: MinLabelled = DEFAULT_MIN_LABELLED,
    train: TrainTable = None,
    test: TestTable = None,
    min_rating: MinRating = None,
    in_memory: InMemory = False,
    scratch: Scratch = None,
    progress: Progress = silent,
    **tables: Unpack[TableArguments],
) -> Evaluation:
    """Measure runs or tables of lists side by side, and check the gate's rules on each.

    Args:
        *sources: runs, run files or tables of lists. A mapping of them gives each a name.
        k: how many items of each list to measure.
        target: each group's fair share of exposure, such as "catalog" or {"female": 0.3}.
        attention: what each position is worth, such as "geometric:0.85". By default the run's, or "log".
        traffic: a table of each user's number of requests, or "activity".
        baseline: the lists that the others are compared with.
        slice, over: columns of a log to measure each value of, and "day", "week" or "month".
        targets, eligible: tables of each slice's own targets, and of the items that it can show.
        where: SQL conditions that rows must meet, such as "lists: event = 'impression'".
        clicks: a table of clicks to join to the log.
        compare, holdout: for an experiment, its column of arms and the planned share of the `baseline` arm.
        max_delta_e: the gate's limit on the gap between a group's exposure and its target.
        require: further rules for the gate, such as "ndcg>=0.98*baseline".
        provider_floor, provider_cap, item_cap, max_gini, max_per_provider, max_per: rules, written as for
            `rerank`.
        policy: a policy file to check the lists against. Any option that is given comes before its own.
        train, test: the interactions behind a table of lists, for novelty, diversity and accuracy.
        providers, by: the tables that give each item's groups, and the columns that hold them.

        `provfair evaluate --help-all` and docs/commands.md describe the other options.

    Returns:
        A result for each set of lists. A failed gate is a result too, in `Evaluation.passed`, but a rule
        that cannot be checked raises an error.

    Example:
        >>> import polars as pl
        >>> lists = pl.DataFrame({"user": [1, 2, 3, 4], "item": ["a", "a", "a", "b"], "rank": 1})
        >>> providers = pl.DataFrame({"item": ["a", "b"], "group": ["major", "indie"]})
        >>> evaluation = evaluate(lists, providers=providers, k=1, max_delta_e=0.1)
        >>> evaluation.metrics["delta_e"], evaluation.passed
        (0.25, False)
    """
    options, storage = TableOptions(**tables), Storage(scratch, in_memory)
    gate, log = Gate.of(locals()), log_options(over, timezone, rank_gaps)
    terms = labels = None
    if holdout and baseline is None:
        raise OptionError(
            f"{option('holdout')} is the share of an experiment's baseline. Name it, as with "
            f"{option('compare', 'arm')} and {option('baseline', 'control')}."
        )
    if policy is not None:
        from provfair.api.policy import PolicyTerms  # slow to import, and rarely needed

        terms = PolicyTerms.read(policy)
        given = Gate.of({**locals(), "require": ()}).rules
        gate = replace(gate, rules=[*terms.rules(given, names_in(options.by) or terms.by), *gate.rules])
        options = replace(options, by=options.by or terms.by or None, credit=options.credit or terms.credit)
        options = replace(
            options, slice=[*options.slice, *(cut for cut in terms.slices if cut not in options.slice)]
        )
        attention = attention or terms.engine.attention.text
        labels = None if options.providers is not None else terms.labels()
    options = replace(options, class_columns=tuple(quota.by for quota in gate.quotas))
    reader = InputReader(
        options, train, test, min_rating, storage, progress, traffic, exclude, log, clicks, labels
    )
    Attention.of(attention)  # a mistake in it should not wait for a large table

    def targets_of(run: Run, attributes: Sequence[Groups], aimed: AskedTarget = None) -> list[Target]:
        targets = run.targets(attributes, target or aimed)
        if terms and not target:
            targets = [terms.target(run, *pair) for pair in zip(attributes, targets, strict=True)]
        return targets

    def opened(reader: InputReader) -> Comparison:
        inputs, reference = open_inputs(sources, baseline, compare, reader)
        runs = [run for _, run in inputs]
        for name, run in inputs if over else ():
            if not (run.log and run.log.over):
                raise OptionError(
                    f"{option('over')} applies to tables, and {name} is a run. Give the table of lists "
                    "itself."
                )
        length = terms.length(runs) if terms and not k else list_length(k, runs[0], attention)
        model = Attention.of(runs[0].settings.attention if attention is None else attention)

        def system(name: str, run: Run) -> System:
            run = terms.without_removed(run) if terms else run
            has_more = test is not None or run.test or run.catalog.providers or terms or item_cap
            measured = reader.attributes_of(run, required=bool(over or options.slice) or not has_more)
            targets = targets_of(run, measured, aimed_target(runs, measured))
            return System(
                name,
                EvaluationContext(
                    run,
                    measured,
                    targets,
                    length,
                    group,
                    rank_gaps,
                    model,
                    storage,
                    gate.quotas,
                    may_sample=not gate.needs_similarity,
                ),
            )

        systems = [system(name, run) for name, run in inputs]
        given_baseline = system(*reference) if reference else None
        for quota in quotas_of(max_per, max_per_provider):
            if quota.most >= length:
                raise OptionError(f"{quota.option} could never fail on lists of {length}.")
        for measured in systems:
            gate.require_chosen_groups(measured.run, options.by)
        if holdout and given_baseline:
            _require_named_users([given_baseline, *systems])
        return comparison_of(systems, given_baseline, gate, similarity, holdout)

    tables_of_lists = [table for _, table in _labelled(sources)]
    if any(map(is_spark_frame, (*tables_of_lists, baseline, test))):
        from provfair.api.spark_evaluate import summed_on_spark

        comparison, compared, shared = summed_on_spark(
            opened, reader, targets_of, may_cut=bool(k or not terms)
        )
    else:
        comparison = opened(reader)
        progress(Update("Measuring", 0))
        compared, shared = settled(comparison.summed, len(comparison.systems))
    evaluation = Evaluation.of(comparison, compared, shared, gate, holdout)
    return replace(evaluation, policy=terms.record if terms else None)


def _labelled(sources: Sequence[Any]) -> list[tuple[str | None, Run | Source]]:
    given: list[tuple[str | None, Run | Source]] = []
    for source in sources:
        given += source.items() if isinstance(source, Mapping) else [(None, source)]
    return given


def _require_named_users(arms: Sequence[System]) -> None:
    """Each request without a user counts as one, which would make an arm of them seem large and precise."""
    for arm in arms:
        if (stage := arm.run.stage("read")) and stage.facts.get("anonymous"):
            raise InputError(
                f"The arm {quoted(arm.name)} has no users: its rows name none. Log the user in every arm."
            )


def log_options(over: Period | None, timezone: str | None, rank_gaps: RankGaps | None) -> LogOptions:
    if timezone is not None and not over:
        raise OptionError(f"{option('timezone')} has an effect only with {option('over')}.")
    return LogOptions(over, timezone, rank_gaps)


def open_inputs(
    sources: Sequence[Any], baseline: Run | Source | None, compare: str | None, reader: InputReader
) -> tuple[list[Named], Named | None]:
    """The inputs' runs, and the baseline's if there is one, each with its name."""
    if not (given := _labelled(sources)):
        raise OptionError("evaluate needs a run or a table of lists.")
    is_compared_value = compare is not None and isinstance(baseline, str) and not os.path.lexists(baseline)
    extra = [] if baseline is None or is_compared_value else [baseline]
    columns = [compare] * len(given) + [None] * len(extra)
    opened = reader.open([source for _, source in given] + extra, columns, len(given) if extra else 0)
    inputs = [
        (name if label is None or compare else str(label), run)
        for (label, _), runs in zip(given, opened, strict=False)
        for name, run in runs.items()
    ]
    if not is_compared_value:
        return inputs, opened[-1].popitem() if extra else None
    names = [name for name, _ in inputs]
    if baseline not in names:
        raise OptionError(
            f"{option('baseline')} names {quoted(str(baseline))}, which is no file, and no user has it as "
            f"{quoted(compare)}. The compared values are {sample(names, most=12)}."
        )
    if len(names) == 1:
        raise OptionError(
            f"Every row has {quoted(str(baseline))} as its {quoted(compare)}, so the other arm has no users "
            f"to compare with {option('baseline')}."
        )
    chosen = inputs.pop(names.index(str(baseline)))
    return inputs, chosen
