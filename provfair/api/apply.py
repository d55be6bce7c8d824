"""Serve a table of requests with a policy."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from provfair.api.common import Exclude, InMemory, Scratch, SortableScores, TrainTable, check_policy_path
from provfair.api.inputs import InputReader
from provfair.api.replay import check_ids, for_policy, replay, updated
from provfair.core.errors import InputError
from provfair.core.options import Option, checked
from provfair.core.progress import Progress, silent
from provfair.core.text import count, quoted, sample
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.files.source import Input, Source, as_input
from provfair.io.tables.options import ScoreArguments, TableOptions, takes_tables
from provfair.io.tables.write import check_table_path, save_table
from provfair.runtime.storage import Storage
from provfair.serving import Policy

if TYPE_CHECKING:
    from polars import DataFrame

    from provfair.io.lists.arrivals import Arrivals
else:
    DataFrame = object


@checked
@takes_tables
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
    in_memory: InMemory = False,
    scratch: Scratch = None,
    output: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    **tables: Unpack[ScoreArguments],
) -> DataFrame:
    """Serve each list of a table of scored candidates, in order of time, or else of their first rows.

    Args:
        policy: a policy, whose state moves on, or its file.
        requests: a table with a user or a request, an item and a score on each row, or a trained run.
        frozen: hold the prices.
        save_policy: where to save the policy afterwards.
        exclude: items to remove from the policy's catalog first.
        providers: today's whole provider table. Its new items are added first, and its labels replace the
            policy's.
        train: interactions whose items must not be recommended to the same user again.
        output: a .csv, .tsv or .parquet file to write the lists to.
        progress: called during long work. It can raise `CancelledError` to stop it.

    Returns:
        A Polars frame with the columns `user`, `item`, `rank` and `score`, in the order served. Any
        `request` follows, and the other columns that have one value for each list, such as its time.
    """
    import polars as pl

    beside = {"train": train, "exclude": exclude, "in_memory": in_memory, "scratch": scratch}
    reader = reader_for({**beside, **tables}, progress)
    inputs = [requests, *reader.sources]
    if output is not None:
        check_table_path(output, [policy, *inputs])
    if save_policy is not None:
        check_policy_path(save_policy, inputs)
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    adapts, policy.adapt = policy.adapt, policy.adapt and not frozen
    try:
        served = serve(policy, requests, reader, sortable_scores)
    finally:
        policy.adapt = adapts
    lists = pl.concat(served.blocks())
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


@dataclass(frozen=True, eq=False)
class Served:
    """A run whose lists are in the order served, and a row of further `columns` for each, if it has any."""

    run: Run
    columns: DataFrame

    def blocks(self) -> Iterator[DataFrame]:
        from provfair.io.runs.export import lists_blocks

        lists = self.run.lists
        assert lists is not None
        for (first, block), rows in zip(lists.blocks(), lists_blocks(self.run, lists), strict=True):
            yield rows.hstack(self.columns[first + block.slot_users()]) if self.columns.width else rows


def serve(policy: Policy, requests: Run | Source, reader: InputReader, sortable_scores: bool) -> Served:
    """The stages of its run say what was read and done."""
    from provfair.io.runs.from_lists import in_order
    from provfair.rerankers.candidates import CandidateStats, drop_seen, score_by_rank

    run, arrivals = _read(policy, requests, reader)
    assert run.candidates is not None
    stages = [] if run.settings.scoring else [stage for stage in run.stages if stage.is_reading]
    stages += updated(policy, reader, run.catalog)
    check_ids(policy, run)

    candidates = run.candidates.without_gaps()
    if not run.settings.scoring:
        candidates = drop_seen(candidates, run.train, run.shape[1], reader.storage)
    stats = CandidateStats.of(candidates)
    scored = score_by_rank(candidates, stats.longest, reader.storage) if stats.by_rank else candidates
    blocks = replay(policy, replace(run, candidates=candidates), scored, arrivals.order, reader)
    lists = Ranked.concatenate(blocks, reader.storage)
    if sortable_scores:
        lists = score_by_rank(lists, policy.k, reader.storage)
    order = f", in order of {quoted(arrivals.time)}" if arrivals.time else ""
    summary = [f"Served {count(int((lists.lengths > 0).sum()), 'list')} of up to {policy.k}{order}."]
    if arrivals.columns.width:
        summary.append(f"Copied {sample(arrivals.columns.columns, 24)} from each request to its list.")
    stages.append(Stage("apply", {}, {}, summary, [*stats.notes(), *arrivals.notes]))
    run = in_order(run, arrivals.order, reader.storage)
    return Served(replace(run, lists=lists, stages=tuple(stages)), arrivals.columns)


def _read(policy: Policy, requests: Run | Source, reader: InputReader) -> tuple[Run, "Arrivals"]:
    from provfair.io.lists.arrivals import Arrivals, apart_from_time, read_arrivals

    options = for_policy(policy, reader.options)
    source = requests if isinstance(requests, Run) else as_input(requests)
    table = source if isinstance(source, Input) and not source.is_run else None
    reader = replace(reader, options=apart_from_time(options) if table else options, exclude=None)
    ((run,),) = (runs.values() for runs in reader.open([source], [None]))
    if run.candidates is None:
        raise InputError("The run has no candidates. Pass it through `provfair train` first.")
    return run, read_arrivals(table, options, run) if table else Arrivals.of_run(run)


def update_catalog(policy: Policy, reader: InputReader) -> list[Stage]:
    """Add and remove items as `serve` does, for requests that come one at a time."""
    options = reader.options
    if options.providers is None and reader.exclude is None:
        return []
    from provfair.io.providers.read import read_providers
    from provfair.io.runs.catalog import EMPTY_RUN, with_items
    from provfair.io.tables.columns import refuse_unused_choices

    run = EMPTY_RUN
    if table := read_providers(of_tables := for_policy(policy, options)):
        refuse_unused_choices(of_tables, table.reports)
        run = with_items(run, table, None, interacted_only=False)
    return updated(policy, reader, run.catalog)
