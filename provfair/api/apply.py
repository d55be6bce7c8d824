"""`apply`: bring a policy's catalog up to date, and serve a table of requests with it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np

from provfair.api.common import Exclude, InMemory, Scratch, SortableScores, TrainTable, check_policy_path
from provfair.api.inputs import InputReader
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option, checked
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Csr, Ints, offsets_of
from provfair.data.catalog import Catalog
from provfair.data.constraints import Quota
from provfair.data.groups import INTERSECTION, Groups, is_popularity
from provfair.data.ranked import Ranked
from provfair.data.run import Run, Stage
from provfair.data.slices import column_key
from provfair.files.source import Input, Source, as_input, is_spark_frame
from provfair.io.tables.options import (
    ScoreArguments,
    TableOptions,
    check_table_path,
    save_table,
    takes_tables,
)
from provfair.runtime.storage import Storage
from provfair.serving import Policy
from provfair.serving.engine import CONTROL
from provfair.serving.labelling import Labels

_LISTS_PER_UPDATE = 2_000

if TYPE_CHECKING:
    from polars import DataFrame

    from provfair.io.lists.arrivals import Arrivals
else:
    DataFrame = object


def for_policy(policy: Policy, options: TableOptions) -> TableOptions:
    """With the columns to read from the provider tables, if there are any. A new item is never popular."""
    names = []
    for by in policy.attributes if options.providers is not None else ():
        parts = by.split(INTERSECTION)
        names += (
            [part for part in parts if not is_popularity(part)] if any(map(is_popularity, parts)) else [by]
        )
    attributes, columns = tuple(dict.fromkeys(names)) or None, tuple(policy.quota_columns)
    options = options.apart_from("exclude", "targets", "eligible")
    return replace(
        options,
        by=attributes,
        class_columns=columns,
        slice=_slices(policy, options.slice),
        targets=None,
        eligible=None,
    )


def _slices(policy: Policy, asked: Sequence[str]) -> list[str]:
    """The policy's slices. One that has none takes those that are asked for, and each starts as new."""
    if not (asked or policy.slices):
        return []
    from provfair.api.policy import PolicyTerms  # slow to import

    terms = PolicyTerms.of(policy)
    cuts = [[name.strip() for name in text.split(INTERSECTION)] for text in asked]
    if cuts and not terms.by:
        raise OptionError(f"{option('slice')} is for the groups' targets, and the policy has none.")
    if cuts and not terms.slices:
        terms.engine.slice_by(cuts)
    elif cuts and list(map(column_key, asked)) != list(map(column_key, terms.slices)):
        raise OptionError(
            f"The policy is sliced by {sample(terms.slices)}, and not by {sample(asked)}. Leave out "
            f"{option('slice')}, or fit the policy again."
        )
    return terms.slices


def _retargeted(policy: Policy, options: TableOptions, requests: Run) -> Stage:
    """Replace the policy's table of targets, or of eligible items. They hold for its own catalog."""
    from provfair.api.policy import PolicyTerms
    from provfair.io.runs.catalog import with_items
    from provfair.io.runs.slice_tables import SliceTables

    terms, tables = PolicyTerms.of(policy), SliceTables.read(options, policy.slices)
    run = replace(requests, catalog=Catalog(requests.catalog.items, 0))
    run = terms.without_removed(with_items(run, terms.labels(), None, interacted_only=False))
    terms.retarget(run := tables.added_to(run, run.attributes(terms.by)), options)
    stage = run.stages[-1]
    # A market may well have no request yet.
    unknown = tables.targets.unknown_slices([run]) if tables.targets and run.candidates else None
    return replace(stage, notes=[*stage.notes, unknown]) if unknown else stage


def updated(policy: Policy, reader: InputReader, run: Run) -> list[Stage]:
    """Add and relabel the items of the provider tables, which made the run's catalog, and apply the other
    tables."""
    has_table, catalog = reader.options.providers is not None, run.catalog
    stages = [_synced(policy, catalog)] if has_table else []
    if reader.exclude is not None:
        stages.append(_remove_items(policy, reader, catalog.items))
    if reader.options.given("targets", "eligible"):
        stages.append(_retargeted(policy, reader.options, run))
    if has_table and (gone := len(set(policy.items()) - set(catalog.items[: catalog.size]))):
        note = (
            f"The provider table lacks {count(gone, 'item')} that the policy still counts towards its "
            f"targets and floors. Give those that are gone to {option('exclude')}."
        )
        stages.append(Stage("providers", notes=[note]))
    return stages


def _synced(policy: Policy, catalog: Catalog) -> Stage:
    counts = policy.sync(_rows(policy, catalog), remove=False)
    added = count(counts["added"], "item")
    summary = f"Added {added} to the policy's catalog, and relabelled {counts['relabelled']:,}."
    return Stage("providers", summary=[summary])


def _rows(policy: Policy, catalog: Catalog) -> Iterator[dict[str, object]]:
    wanted = {part for by in policy.attributes for part in (by, *by.split(INTERSECTION))}
    attributes = [
        (groups, catalog.provider_labels(groups)) for groups in catalog.attributes if groups.by in wanted
    ]
    columns = {name: Quota(name, 1).classes(catalog) for name in policy.quota_columns}
    slices = {groups: list(map(dict, groups.slice_labels.index.slices)) for groups, _ in attributes}
    for number, item in enumerate(catalog.items[: catalog.size]):
        row: dict[str, object] = {"item": item}
        providers = []
        if catalog.providers:
            providers = catalog.providers.links.indices[_row(catalog.providers.links, number)].tolist()
            row["provider"] = [catalog.providers.ids[provider] for provider in providers]
        for name, classes in columns.items():
            row[name] = [classes.ids[value] for value in classes.links.indices[_row(classes.links, number)]]
        general = {groups.by: _labels(groups, labels, number, providers) for groups, labels in attributes}
        row |= {name: None for groups, _ in attributes for name in groups.slice_labels.index.columns}
        yield row | general
        for groups, _ in attributes:
            for values, signature in zip(
                slices[groups], groups.slice_labels.of_items[:, number].tolist(), strict=False
            ):
                yield row | general | values | {groups.by: _counts(groups.signatures, signature)}


def _row(matrix: Csr, row: int) -> slice:
    return slice(matrix.indptr[row], matrix.indptr[row + 1])


def _labels(groups: Groups, of_providers: Ints | None, item: int, providers: list[int]) -> Labels:
    if of_providers is not None and providers:
        return [groups.names[group] if group >= 0 else None for group in of_providers[providers]]
    return _counts(groups.signatures, groups.slice_labels.of_items[-1, item])


def _counts(groups: Groups, item: int) -> Labels:
    members, row = groups.members, _row(groups.members, item)
    return {groups.names[g]: float(n) for g, n in zip(members.indices[row], members.data[row], strict=True)}


def _remove_items(policy: Policy, reader: InputReader, candidates: Sequence[str]) -> Stage:
    from provfair.io.runs.side_tables import exclusions_of

    assert reader.exclude is not None
    items = list(dict.fromkeys([*policy.items(), *policy.items(removed=True), *candidates]))
    exclusions, run = exclusions_of(reader.exclude, reader.options), Run([], Catalog(items, len(items)))
    if exclusions.lifts_earlier:
        for item in (removed := policy.items(removed=True)):
            policy.add_item(item)
        return Stage("exclude", summary=[f"Brought back {count(len(removed), 'removed item')}."])
    stage = exclusions(run).stages[-1]
    for item in exclusions.ids(run):  # An unknown one would else be served when it came.
        policy.remove_item(item)
    return stage


def check_ids(policy: Policy, run: Run) -> None:
    """Unknown items are served as unlabelled, so ids that do not match would switch the policy off."""
    from provfair.io.ids import IdCounts, IdMatch, id_series

    assert run.candidates is not None
    counts = sum(run.candidates.map_blocks(lambda _, block: np.bincount(block.items, minlength=run.shape[1])))
    rows = np.asarray(counts)
    offered = IdCounts(id_series(run.catalog.items).filter(rows > 0), rows[rows > 0])
    known = id_series([*policy.items(), *policy.items(removed=True)])
    match = IdMatch("item", "the requests", offered, "the policy", known)
    if match.misses_most_rows or match.is_misspelled:
        raise match.refusal()


def replay(policy: Policy, run: Run, scored: Ranked, order: Ints, reader: InputReader) -> Iterator[Ranked]:
    """Serve the lists of `scored` in this order. The results are slots of the run's own candidates."""
    from provfair.io.ids import id_series

    assert scored.scores is not None
    assert run.candidates is not None
    ids, offsets = np.array(list(run.catalog.items), object), np.asarray(scored.offsets)
    items, scores = np.asarray(scored.items), np.asarray(scored.scores)
    labels = run.log.labels if run.log and policy.slices else {}
    columns = {name: (list(column.values), np.asarray(column.codes)) for name, column in labels.items()}
    users = id_series(run.users) if policy.holdout else None
    for done in range(0, len(order), _LISTS_PER_UPDATE):
        reader.progress(Update("Serving requests", done, len(order)))
        turns, places, lengths = order[done : done + _LISTS_PER_UPDATE], list[int](), []
        slices = (
            {name: values[codes[turn]] for name, (values, codes) in columns.items()} or None for turn in turns
        )
        owners, changed = (
            [None] * len(turns) if users is None else users.gather(turns).to_list(),
            list[bool](),
        )
        for start, stop, values, user in zip(
            offsets[turns].tolist(), offsets[turns + 1].tolist(), slices, owners, strict=True
        ):
            keys, pins, chosen = ids[items[start:stop]].tolist(), None, []
            if scored.pins is not None:
                positions = zip(keys, scored.pins[start:stop].tolist(), strict=True)
                pins = {key: position + 1 for key, position in positions if position >= 0} or None
            weight = float(scored.weights[start:stop].mean()) if keys and scored.weights is not None else 1
            if keys and user is not None:
                served = policy.serve(
                    keys, scores[start:stop], user=user, pins=pins, weight=weight, slice=values
                )
                chosen = list(map(keys.index, served.items))
                changed += served.changed
            elif keys:
                chosen = policy.choose(keys, scores[start:stop], pins=pins, weight=weight, slice=values)
            places += chosen
            lengths.append(len(chosen))
        slots = offsets[turns].repeat(lengths) + np.array(places, np.intp)
        marks = None if users is None else np.array(changed, np.float32)
        yield replace(run.candidates.take(offsets_of(np.array(lengths)), slots), pins=None, changed=marks)
        scored.release()
        run.candidates.release()


@checked
@takes_tables
def apply(
    policy: Policy | str | os.PathLike[str],
    requests: Run | Source,
    *,
    frozen: Annotated[bool, Option("Hold the prices where they are.")] = False,
    holdout: Annotated[
        float | None,
        Option(
            "Give this share of users, such as 10%, the original ranking, and add the columns arm and "
            "changed.",
            above=0,
            below=1,
            metavar="SHARE",
        ),
    ] = None,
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
        holdout: the share of users in an experiment's control arm. By default the policy's.
        save_policy: where to save the policy afterwards.
        exclude: items to remove from the policy's catalog first.
        providers: today's whole provider table. Its new items are added first, and its labels replace the
            policy's.
        slice: by default the policy's. A policy without slices takes these from now on.
        targets, eligible: tables that replace the policy's.
        train: interactions whose items must not be recommended to the same user again.
        output: a .csv, .tsv or .parquet file to write the lists to.
        progress: called during long work. It can raise `CancelledError` to stop it.

    Returns:
        A Polars frame with the columns `user`, `item`, `rank` and `score`, in the order served. Any
        `request` follows, and the other columns that have one value for each list, such as its time. With a
        holdout, `arm` and `changed` come last. For a Spark DataFrame it is one too, and the policy does not
        move on.
    """
    import polars as pl

    from provfair.io.runs.catalog import with_id_types

    beside = {"train": train, "exclude": exclude, "in_memory": in_memory, "scratch": scratch}
    reader = reader_for({**beside, **tables}, progress)
    inputs, is_on_spark = [requests, *reader.sources], is_spark_frame(requests)
    if is_on_spark and (output is not None or save_policy is not None):
        raise OptionError(
            f"{option('output' if save_policy is None else 'save_policy')} does not work on Spark, where "
            "each partition has its own replica of the policy. Write the lists with the result's `write`."
        )
    if output is not None:
        check_table_path(output, [policy, *inputs])
    if save_policy is not None:
        check_policy_path(save_policy, inputs)
    policy = policy if isinstance(policy, Policy) else Policy.load(policy)
    before = policy.adapt, policy.holdout
    policy.adapt, policy.holdout = policy.adapt and not frozen, holdout or policy.holdout
    try:
        if is_on_spark and not isinstance(requests, Run):
            from provfair.api.spark_apply import applied_on_spark

            return applied_on_spark(policy, as_input(requests), reader, sortable_scores)  # type: ignore[no-any-return]
        served = serve(policy, requests, reader, sortable_scores)
    finally:
        policy.adapt, policy.holdout = before
    lists = with_id_types(pl.concat(served.blocks()), served.run.settings.id_types)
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
        from provfair.io.runs.catalog import lists_blocks

        lists = self.run.lists
        assert lists is not None
        for (first, block), rows in zip(lists.blocks(), lists_blocks(self.run, lists), strict=True):
            rows = rows.hstack(self.columns[first + block.slot_users()]) if self.columns.width else rows
            yield rows if block.changed is None else rows.with_columns(changed=block.changed > 0)


def serve(policy: Policy, requests: Run | Source, reader: InputReader, sortable_scores: bool) -> Served:
    """The stages of its run say what was read and done."""
    import polars as pl

    from provfair.io.ids import id_series
    from provfair.io.runs.from_lists import in_order
    from provfair.rerankers.running import CandidateStats, drop_seen, require_slices, score_by_rank

    run, arrivals = _read(policy, requests, reader)
    assert run.candidates is not None
    require_slices(run)
    for name in {"arm", "changed"} & {*arrivals.columns.columns, *policy.slices} if policy.holdout else ():
        raise InputError(
            f"{option('holdout')} writes the column {quoted(name)}, which the requests have. Rename it."
        )
    stages = [] if run.settings.scoring else [stage for stage in run.stages if stage.is_reading]
    stages += updated(policy, reader, run)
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
    columns = arrivals.columns
    if policy.holdout:
        arms = list(map(policy.arm_of, id_series(run.users).gather(arrivals.order)))
        columns = pl.DataFrame([*columns, pl.Series("arm", arms, pl.String)])
        summary.append(
            f"{count(arms.count(CONTROL), 'list')} went to the control arm, in the original ranking."
        )
    facts = {"id_types": run.settings.id_types}
    stages.append(Stage("apply", {}, facts, summary, [*stats.notes(), *arrivals.notes]))
    run = in_order(run, arrivals.order, reader.storage)
    return Served(replace(run, lists=lists, stages=tuple(stages)), columns)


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
    options, of_tables = reader.options, for_policy(policy, reader.options)
    if not options.given("providers", "targets", "eligible") and reader.exclude is None:
        return []
    from provfair.io.providers.read import read_providers
    from provfair.io.runs.catalog import EMPTY_RUN, with_items
    from provfair.io.tables.columns import refuse_unused_choices

    run = EMPTY_RUN
    if table := read_providers(of_tables):
        refuse_unused_choices(of_tables, table.reports)
        run = with_items(run, table, None, interacted_only=False)
    return updated(policy, reader, run)
