"""`rerank` makes the final lists from scored candidates, and `balance` does the same on NumPy arrays."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from provfair.api.common import (
    AttentionOption,
    Exclude,
    InMemory,
    K,
    MinRating,
    Scratch,
    SortableScores,
    TargetOption,
    TestTable,
    Traffic,
    TrainTable,
    check_policy_path,
    list_length,
    stage,
)
from provfair.api.export import export_blocks
from provfair.api.inputs import InputReader
from provfair.backbones.base import candidates_for
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option, checked, each, take, values_of
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import in_python, option, spelled
from provfair.core.text import count, quoted
from provfair.data.arrays import Floats, Ints
from provfair.data.attention import Attention
from provfair.data.catalog import Catalog, Providers
from provfair.data.from_arrays import candidates_from, groups_from, labels_from
from provfair.data.groups import Groups, named_group
from provfair.data.interactions import NO_INTERACTIONS
from provfair.data.run import Run, Stage
from provfair.data.target import FREE, AskedTarget, Target
from provfair.files.source import Source
from provfair.io.tables.options import (
    TableArguments,
    TableOptions,
    check_table_path,
    save_table,
    takes_tables,
)
from provfair.metrics.arrays import traffic_from
from provfair.rerankers import RERANKERS
from provfair.rerankers.base import Problem, Reranker
from provfair.rerankers.running import (
    drop_excluded,
    drop_seen,
    run_method,
    score_by_rank,
)
from provfair.runtime.storage import Storage


@stage
@takes_tables
def rerank(
    source: Run | Source,
    *,
    method: Annotated[str, Option("How to choose each user's list.")] = "balance",
    k: K = None,
    target: TargetOption = None,
    group: Annotated[
        str | None, Option("The one group to protect, for balance, ilp and fa-ir.", metavar="LABEL")
    ] = None,
    attention: AttentionOption = None,
    traffic: Traffic = None,
    exclude: Exclude = None,
    save_policy: Annotated[
        str | os.PathLike[str] | None,
        Option("Write a policy that holds the constraints on live traffic, for apply or provfair.serving."),
    ] = None,
    save_boosts: Annotated[
        str | os.PathLike[str] | None,
        Option("Write a table of item,boost, for a live service to add to its scores."),
    ] = None,
    sortable_scores: SortableScores = False,
    train: TrainTable = None,
    test: TestTable = None,
    min_rating: MinRating = None,
    in_memory: InMemory = False,
    scratch: Scratch = None,
    output: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    **options: Annotated[Any, TableArguments],
) -> Run:
    """Choose each user's final list from a trained run, or from a table of scored candidates.

    A run that was re-ranked before starts again from the model's scores. With the default method, `balance`,
    the candidates may be larger than memory.

    Args:
        source: a run or its file, or a table with a user, an item and a score on each row.
        method: `balance`, `ilp`, `far`, `pfar`, `fa-ir`, `fair-rec`, `det-const-sort` or `p-mmf`.
        k: the length of each list.
        target: each group's share of exposure: `catalog`, `equal`, `interactions`, or shares by label.
        providers: the table that says which providers and groups stand behind each item.
        by: the column of that table that holds the groups, or `popularity`.
        slice: columns of the table, within each value of which the targets hold.
        targets, eligible: tables of each slice's own targets, and of the items that it can show.
        train: interactions whose items must not be recommended to the same user again.
        save_policy: a .json file for a policy, which `provfair.serving.Policy.load` opens.
        output: a .csv, .tsv or .parquet file to write the lists to.
        progress: called during long work. It can raise `CancelledError` to stop it.
        **options: the method's own, such as `provider_floor`. `provfair rerank --help-all` describes them.

    Returns:
        The run with its new lists, which `export` turns into a table.

    Raises:
        UnreachableError: if the candidates cannot meet the target, or the lists harm an under-served group.

    Example:
        >>> import polars as pl
        >>> scores = pl.DataFrame({"user": [1, 1, 2, 2], "item": list("abab"), "score": [9, 1, 5, 4]})
        >>> providers = pl.DataFrame({"item": ["a", "b"], "gender": ["male", "female"]})
        >>> run = rerank(scores, providers=providers, by="gender", k=1)
        >>> run.stages[-1].summary[1]
        'female: exposure 0.00% → 50.00%, target 50.00%'
    """
    table_options, storage = take(TableOptions, options), Storage(scratch, in_memory)
    reranker = RERANKERS.build(method, options)
    table_options = replace(table_options, class_columns=reranker.columns)
    reader = InputReader(table_options, train, test, min_rating, storage, progress, traffic, exclude)
    chosen = {"target": target, "group": group, "save_policy": save_policy, "save_boosts": save_boosts}
    for name, value in chosen.items():
        if value is not None and not reranker.takes(name):
            others = ", ".join(key for key, other in RERANKERS.items() if other.takes(name))
            raise OptionError(f"{option('method', method)} takes no {option(name)}. These do: {others}.")
    inputs = [source, *reader.sources]
    for path in (save_boosts, output):
        if path is not None:
            check_table_path(path, inputs)
    if save_policy is not None:
        check_policy_path(save_policy, inputs)

    run = _read(reader, source, reranker).before("rerank")
    (groups, goal), *further = _aims(reader, run, method, reranker, target, group)
    minority = groups.minority() if goal.only is None else goal.only
    k, model = list_length(k, run, attention), Attention.of(attention or run.settings.attention)
    reranker.check(run, groups, goal, k)

    run = replace(run, candidates=run.candidates and run.candidates.without_gaps())
    candidates, notes = candidates_for(run, k, [groups, *(other for other, _ in further)]), []
    if not run.settings.scoring:  # A table's candidates may hold training items. A model's never do.
        unseen = drop_seen(candidates, run.train, run.shape[1], storage)
        if dropped := len(candidates.items) - len(unseen.items):
            notes.append(f"Dropped {count(dropped, 'candidate')} found in the user's training interactions.")
            run, candidates = replace(run, candidates=unseen), unseen
    candidates = drop_excluded(candidates, run.catalog.excluded, storage)
    needs_boosts = save_boosts is not None
    without_test = replace(run, test=NO_INTERACTIONS)
    problem = Problem(
        without_test, candidates, groups, goal, k, minority, progress, storage, tuple(further), model
    )
    problem = replace(problem, prefers_boosts=needs_boosts, needs_policy=save_policy is not None)
    outcome = run_method(method, reranker, problem, needs_boosts)
    lists = score_by_rank(outcome.lists, k, storage) if sortable_scores else outcome.lists

    recorded = {"k": k, "by": reader.options.by, "credit": reader.options.credit, **values_of(reranker)}
    record = Stage(
        "rerank", recorded, outcome.facts, outcome.summary, [*notes, *outcome.notes], outcome.brief or ()
    )
    run = run.after(record, lists=lists, boosts=outcome.boosts)
    if save_policy is not None:
        from provfair.api.policy import policy_from

        assert outcome.solution is not None
        policy_from(outcome.solution, model, run.settings, run.slices).save(save_policy)
    if save_boosts is not None:
        save_table(export_blocks(run, table="boosts"), save_boosts)
    if output is not None:
        save_table(export_blocks(run), output)
    return run


def _aims(
    reader: InputReader, run: Run, method: str, reranker: Reranker, target: AskedTarget, group: str | None
) -> list[tuple[Groups, Target]]:
    """Each attribute with its target. One that has the named `group` comes first."""
    is_chosen = reader.options.by or run.catalog.groups or run.settings.chose_groups or target or group
    needs_groups = reranker.needs_groups and each(target) != (FREE,)
    attributes = reader.attributes_of(run, required=needs_groups)
    if not attributes[0] and not needs_groups and each(target) == (FREE,):
        target = None
    aims = list(zip(attributes, run.targets(attributes, target), strict=True))
    if reranker.is_general and not (needs_groups or is_chosen):  # popularity is only the default
        aims = [(groups, replace(goal, is_free=True)) for groups, goal in aims]
    if not reranker.is_general:
        if any(goal.is_free for _, goal in aims):
            raise OptionError(f"{option('method', method)} has no use for {option('target', FREE)}.")
        if len(aims) > 1 and reranker.needs_groups:
            raise OptionError(
                f"{option('method', method)} works on one attribute. Choose it with "
                f"{option('by', quoted(attributes[0].by))}, or use {option('method', 'balance')}."
            )
    if group is None:
        return aims
    ((by, label),) = named_group(group, {groups.by: groups.names for groups in attributes}).items()
    groups, goal = aims.pop([groups.by for groups in attributes].index(by))
    return [(groups, replace(goal, only=groups.names.index(label))), *aims]


def _read(reader: InputReader, source: Run | Source, reranker: Reranker) -> Run:
    """Read the source. If it has several chunks, the method's libraries load on another thread meanwhile.

    They start no earlier, because the reader's own start-up needs the GIL, which reading chunks does not.
    A failure to load is ignored here, and comes again when the method needs the library.
    """
    with ThreadPoolExecutor(1) as background:
        preload_once = cache(lambda: background.submit(reranker.preload))

        def progress(update: Update) -> None:
            reader.progress(update)
            if update.done > 1:
                preload_once()

        ((run,),) = (runs.values() for runs in replace(reader, progress=progress).open([source], [None]))
    return run


@dataclass(frozen=True, eq=False)
class BalancedLists:
    """What `balance` returns.

    Attributes:
        lists: users × k items, best first. Users with fewer candidates have -1 at the end.
        boosts: for each item, what to add to its scores so that sorting gives the same exposure. None when
            scores tie across users, or when there are constraints beyond the groups' targets.
        notes: warnings, such as that there are too few users to meet the target exactly.
    """

    lists: Ints
    boosts: Floats | None
    notes: tuple[str, ...]


@checked
def balance(
    scores: ArrayLike,
    groups: ArrayLike,
    *,
    items: ArrayLike | None = None,
    k: K = None,
    target: TargetOption = "catalog",
    group: object = None,
    providers: ArrayLike | None = None,
    attention: AttentionOption = None,
    traffic: ArrayLike | None = None,
    tolerance: float = 0.0,
    at_least: bool = False,
    best_effort: bool = False,
    progress: Progress = silent,
    **constraints: Any,
) -> BalancedLists:
    """Choose top-k lists that give each group its target share of exposure, at the least cost in score.

    This is `rerank` with its default method, on arrays. Items are integers from 0.

    Args:
        scores: users × items, or users × candidates if `items` is given. Rows need not be sorted. A score of
            -inf, or a mask such as -1e9, leaves the item out, as for one that the user has seen.
        groups: a label for each item (None or -1 if unlabelled), or an items × groups array of shares, whose
            labels are the column numbers.
        items: the item that each score is for, in the same shape. -1 pads the rows.
        k: the length of each list. By default 10, or the number of `attention` weights.
        target: each group's share: "catalog" (its share of the items), "equal", "none", or shares by label.
        group: the label of the one group to move to its target. By default all move.
        providers: a provider for each item (None or -1 if it has none), or an items × providers matrix.
        attention: "log", "uniform", "geometric:0.85", or a weight for each position.
        traffic: each user's number of requests.
        tolerance: move a group only until it is this near its target.
        at_least: lift groups to their shares, and never cap one.
        best_effort: return the nearest lists if the candidates cannot reach the target.
        progress: called during the search. It can raise `CancelledError` to stop it.
        **constraints: the other options of `rerank`'s `balance`, such as `provider_floor` or `max_gini`.

    Returns:
        The `lists`, the items' `boosts`, and any `notes`.

    Raises:
        UnreachableError: if the candidates cannot reach the target, unless `best_effort` is set.

    Example:
        The second user minds least about getting item 1.

        >>> balance([[9, 1], [5, 4]], ["male", "female"], k=1).lists.tolist()
        [[0], [1]]
    """
    labelled, _ = groups_from(groups)
    n_items = labelled.catalog_size
    candidates = candidates_from(scores, items, n_items)
    if candidates.lengths.max() > 1 and not candidates.score_ranges().any():
        raise InputError("Each user's `scores` are all equal, so they carry no order.")
    owners = None if providers is None else labels_from(providers, "providers")[0]
    if owners and owners.catalog_size != n_items:
        raise InputError(f"`providers` has {owners.catalog_size:,} items, and `groups` has {n_items:,}.")
    # Only an error about a cap reads the items' ids, and nothing reads the users'.
    ids = list(map(str, range(n_items))) if constraints else [""] * n_items
    catalog = Catalog(ids, n_items, labelled, Providers(owners.names, owners.members) if owners else None)
    weights = None if traffic is None else traffic_from(traffic, candidates.n_users)
    run = Run([""] * candidates.n_users, catalog, traffic=weights)
    only = None if group is None else labelled.minority(str(group))
    goal, k = replace(run.target(labelled, target), only=only), list_length(k, run, attention)
    problem = Problem(run, candidates, labelled, goal, k, only, progress, Storage(in_memory=True))
    problem = replace(problem, attention=Attention.of(attention), prefers_boosts=True)
    options = {"tolerance": tolerance, "at_least": at_least, "best_effort": best_effort, **constraints}
    outcome = run_method("balance", RERANKERS.build("balance", options), problem)
    lists = np.full((candidates.n_users, k), -1)
    lists[np.arange(k) < outcome.lists.lengths[:, None]] = outcome.lists.items
    return BalancedLists(lists, outcome.boosts, tuple(spelled(note, in_python) for note in outcome.notes))
