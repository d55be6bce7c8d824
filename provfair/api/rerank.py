"""Make the final lists from scored candidates."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Annotated, Any

from provfair.api.common import (
    InMemory,
    K,
    MinRating,
    Scratch,
    TargetOption,
    TestTable,
    TrainTable,
    list_length,
    stage,
)
from provfair.api.export import export_blocks
from provfair.api.inputs import InputReader
from provfair.backbones.candidates import candidates_for
from provfair.core.errors import InputError, OptionError, UnreachableError
from provfair.core.options import Option, values_of
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.interactions import NO_INTERACTIONS
from provfair.data.run import Run
from provfair.data.stages import Aim, Stage
from provfair.files.source import Source
from provfair.io.tables import options as tables
from provfair.io.tables.options import TableOptions
from provfair.io.tables.write import check_table_path, save_table
from provfair.rerankers import RERANKERS
from provfair.rerankers.base import Outcome, Problem, Reranker, TargetedReranker
from provfair.rerankers.candidates import (
    CandidateStats,
    check_candidates,
    drop_seen,
    restore_scores,
    score_by_rank,
)
from provfair.rerankers.effect import Effect
from provfair.runtime.executors import Cluster
from provfair.runtime.storage import Storage


@stage
def rerank(
    source: Run | Source,
    *,
    method: Annotated[str, Option("How to choose each user's list.")] = "balance",
    k: K = None,
    target: TargetOption = None,
    group: Annotated[
        str | None, Option("The one group to protect, for balance, ilp and fa-ir.", metavar="LABEL")
    ] = None,
    save_boosts: Annotated[
        str | os.PathLike[str] | None,
        Option("Write a table of item,boost, for a live service to add to its scores."),
    ] = None,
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
    output: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    **options: Any,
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
        train: interactions whose items must not be recommended to the same user again.
        output: a .csv, .tsv or .parquet file to write the lists to.
        progress: called during long work. It can raise `CancelledError` to stop it.
        **options: the method's own, such as `tolerance`. `provfair rerank --help` describes all options.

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
        'female: exposure 0.0000 → 0.5000, target 0.5000'
    """
    reader = InputReader(
        TableOptions.among(locals()), train, test, min_rating, Storage(scratch, in_memory), cluster, progress
    )
    reranker = RERANKERS.build(method, options)
    for name, value in {"target": target, "group": group, "save_boosts": save_boosts}.items():
        if value is not None and not reranker.takes(name):
            others = ", ".join(key for key, other in RERANKERS.items() if other.takes(name))
            raise OptionError(f"{option('method', method)} takes no {option(name)}. These do: {others}.")
    inputs = [source, train, test, reader.options.providers, reader.options.attributes]
    for path in (save_boosts, output):
        if path is not None:
            check_table_path(path, inputs)

    run = _read(reader, source, reranker).before("rerank")
    groups = reader.groups_of(run, required=reranker.needs_groups)
    minority = groups.minority(group)
    k = list_length(k, run)
    goal = replace(run.target(groups, target), only=None if group is None else minority)
    reranker.check(run, groups, goal, k)

    run = replace(run, candidates=run.candidates and run.candidates.without_gaps())
    candidates, notes = candidates_for(run, k, groups), []
    if not run.settings.scoring:  # A table's candidates may hold training items. A model's never do.
        unseen = drop_seen(candidates, run.train, run.shape[1], reader.storage)
        if dropped := len(candidates.items) - len(unseen.items):
            notes.append(f"Dropped {count(dropped, 'candidate')} found in the user's training interactions.")
            run, candidates = replace(run, candidates=unseen), unseen
    without_test = replace(run, test=NO_INTERACTIONS)
    problem = Problem(without_test, candidates, groups, goal, k, minority, progress, reader.storage)
    outcome = run_method(method, reranker, problem, needs_boosts=save_boosts is not None)

    recorded = {"k": k, "by": reader.options.by, "credit": reader.options.credit, **values_of(reranker)}
    record = Stage("rerank", recorded, outcome.facts, outcome.summary, [*notes, *outcome.notes])
    run = run.after(record, lists=outcome.lists, boosts=outcome.boosts)
    if save_boosts is not None:
        save_table(export_blocks(run, table="boosts"), save_boosts)
    if output is not None:
        save_table(export_blocks(run), output)
    return run


def run_method(method: str, reranker: Reranker, problem: Problem, needs_boosts: bool = False) -> Outcome:
    """Check the candidates, run the method, and check its lists. Adds what every method reports."""
    candidates, groups, k, storage = problem.candidates, problem.groups, problem.k, problem.storage
    stats = CandidateStats.of(candidates)
    check_candidates(candidates, stats, groups)
    if needs_boosts and stats.by_rank:
        raise InputError(
            f"{option('save_boosts')} needs scores that agree with the ranks, since boosts are added to them."
        )
    scored = score_by_rank(candidates, stats.longest, storage) if stats.by_rank else candidates

    too_few = []
    if stats.longest <= k and problem.run.factors is None:
        too_few.append(f"No user has more than {k} candidates, so the lists could only be reordered.")
    try:
        outcome = reranker.rerank(replace(problem, candidates=scored))
    except UnreachableError as error:
        raise UnreachableError(" ".join([*too_few, error.message])) from None
    effect = Effect.of(scored, outcome.lists, k, groups)
    notes = [*stats.notes(), *too_few, *outcome.notes]
    if isinstance(reranker, TargetedReranker) and (harm := effect.harm(groups, problem.target, k)):
        if not reranker.best_effort:
            remedy = f"Add {option('best_effort', True)} to accept that"
            if method != "balance":
                remedy += f", or use {option('method', 'balance')} to meet the target"
            raise UnreachableError(f"{option('method', method)} {harm}. {remedy}.")
        notes.append(f"{method} {harm}.")
    if needs_boosts and outcome.boosts is None:
        raise UnreachableError(
            "Boosts alone would miss the target by more than 0.001: many users' scores tie, and only some "
            f"of them should flip. Serve the re-ranked lists instead, and leave out {option('save_boosts')}."
        )

    aim = Aim.of(groups, problem.target) if reranker.aims_at_target else Aim(groups.by)
    facts = {**aim.facts(), **effect.facts(groups), **outcome.facts}
    title = f"Re-ranked with {method}{f', by {groups.by}' if groups else ''}, for lists of {k}."
    summary = [title, *effect.summary(groups, problem.target), *outcome.summary]
    if stats.by_rank:  # Boosts for scores that were made from ranks are of no use to a live service.
        lists = restore_scores(outcome.lists, candidates, stats.longest, storage)
        return Outcome(lists, facts, summary, notes)
    return Outcome(outcome.lists, facts, summary, notes, outcome.boosts)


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
