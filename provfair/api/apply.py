"""Serve a table of requests with a policy."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from provfair.api.common import Exclude, InMemory, Scratch, SortableScores, TrainTable, check_policy_path
from provfair.api.inputs import InputReader
from provfair.api.replay import add_new_items, by_for, check_ids, remove_items, replay
from provfair.core.errors import InputError
from provfair.core.options import Option, checked
from provfair.core.progress import Progress, silent
from provfair.core.text import count
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.files.source import Source
from provfair.io.tables import options as tables
from provfair.io.tables.options import TableOptions
from provfair.io.tables.write import check_table_path, save_table
from provfair.runtime.storage import Storage
from provfair.serving import Policy

if TYPE_CHECKING:
    from polars import DataFrame
else:
    DataFrame = object


@checked
def apply(
    policy: Policy | str | os.PathLike[str],
    requests: Run | Source,
    *,
    frozen: Annotated[bool, Option("Hold the prices where they are.")] = False,
    save_policy: Annotated[
        str | os.PathLike[str] | None,
        Option("Save the policy's new state. It may replace the file that it came from."),
    ] = None,
    exclude: Exclude = None,
    sortable_scores: SortableScores = False,
    train: TrainTable = None,
    providers: tables.Providers = None,
    attributes: tables.Attributes = None,
    unknown: tables.Unknown = (),
    merge: tables.Merge = (),
    list_separator: tables.ListSeparator = None,
    column: tables.Column = (),
    layout: tables.Layout = None,
    missing_scores: tables.MissingScores = "error",
    sheet: tables.Sheet = (),
    encoding: tables.Encoding = None,
    separator: tables.Separator = None,
    header: tables.Header = "auto",
    decimal: tables.Decimal = None,
    in_memory: InMemory = False,
    scratch: Scratch = None,
    output: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> DataFrame:
    """Serve each list of a table of scored candidates, in the order in which the table first names them.

    Args:
        policy: a policy, whose state moves on, or its file.
        requests: a table with a user or a request, an item and a score on each row, or a trained run.
        frozen: hold the prices.
        save_policy: where to save the policy afterwards.
        exclude: items to remove from the policy's catalog first.
        providers: today's whole provider table. The items that the policy lacks are added first.
        train: interactions whose items must not be recommended to the same user again.
        output: a .csv, .tsv or .parquet file to write the lists to.
        progress: called during long work. It can raise `CancelledError` to stop it.

    Returns:
        A Polars frame with the columns `user`, `item`, `rank` and `score`, and `request` if there are any.
    """
    import polars as pl

    reader = reader_for(locals(), progress)
    inputs = [requests, *reader.sources]
    if output is not None:
        check_table_path(output, [policy, *inputs])
    if save_policy is not None:
        check_policy_path(save_policy, inputs)
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    adapts, policy.adapt = policy.adapt, policy.adapt and not frozen
    try:
        run = served_run(policy, requests, reader, sortable_scores)
    finally:
        policy.adapt = adapts
    lists = pl.concat(served_blocks(run))
    if output is not None:
        save_table([lists], output)
    if save_policy is not None:
        policy.save(save_policy)
    return lists


def reader_for(given: Mapping[str, Any], progress: Progress) -> InputReader:
    """From the options of `apply`, of which any may be missing."""
    storage = Storage(given.get("scratch"), given.get("in_memory", False))
    return InputReader(
        TableOptions.among(given),
        given.get("train"),
        storage=storage,
        progress=progress,
        exclude=given.get("exclude"),
    )


def served_run(policy: Policy, requests: Run | Source, reader: InputReader, sortable_scores: bool) -> Run:
    """The requests as a run, with the served lists. Its stages say what was read and done."""
    from provfair.rerankers.candidates import CandidateStats, drop_seen, score_by_rank

    options = replace(reader.options.apart_from("exclude"), by=by_for(policy, reader.options))
    ((run,),) = (
        own.values() for own in replace(reader, options=options, exclude=None).open([requests], [None])
    )
    if run.candidates is None:
        raise InputError("The run has no candidates. Pass it through `provfair train` first.")
    stages = [] if run.settings.scoring else [stage for stage in run.stages if stage.is_reading]
    if options.providers is not None:
        stages.append(add_new_items(policy, run.catalog))
    check_ids(policy, run)
    if reader.exclude is not None:
        stages.append(remove_items(policy, reader, run.catalog.items))

    candidates = run.candidates.without_gaps()
    if not run.settings.scoring:
        candidates = drop_seen(candidates, run.train, run.shape[1], reader.storage)
    stats = CandidateStats.of(candidates)
    scored = score_by_rank(candidates, stats.longest, reader.storage) if stats.by_rank else candidates
    lists = replay(policy, run, scored, candidates, reader)
    if sortable_scores:
        lists = score_by_rank(lists, policy.k, reader.storage)
    summary = [f"Served {count(int((lists.lengths > 0).sum()), 'list')} of up to {policy.k}."]
    return replace(run, lists=lists, stages=(*stages, Stage("apply", {}, {}, summary, stats.notes())))


def served_blocks(run: Run) -> Iterator[DataFrame]:
    from provfair.io.runs.export import lists_blocks

    assert run.lists is not None
    return lists_blocks(run, run.lists)


def update_catalog(policy: Policy, reader: InputReader) -> list[Stage]:
    """Add and remove items as `served_run` does, for requests that come one at a time."""
    options, stages = reader.options, []
    if options.providers is None and reader.exclude is None:
        return []
    from provfair.io.providers.read import read_providers
    from provfair.io.runs.numbering import EMPTY_RUN, with_items
    from provfair.io.tables.columns import refuse_unused_choices

    if table := read_providers(own := replace(options.apart_from("exclude"), by=by_for(policy, options))):
        refuse_unused_choices(own, table.reports)
        stages.append(
            add_new_items(policy, with_items(EMPTY_RUN, table, None, interacted_only=False).catalog)
        )
    if reader.exclude is not None:
        stages.append(remove_items(policy, reader, ()))
    return stages
