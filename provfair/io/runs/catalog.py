"""A run's catalog from the provider tables, and the parts of a run as tables with the original ids."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.text import count, quoted, sample
from provfair.core.units import share
from provfair.data.arrays import Csr, Floats, Ints, cell_rows
from provfair.data.catalog import Catalog, without_provider
from provfair.data.groups import POPULARITY, Credit, Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run, Stage
from provfair.io.ids import IdMatch, Ids, Pairs, ReadReport, id_series, positions, union, without
from provfair.io.interactions import UPSAMPLED
from provfair.io.providers.labels import TOKEN_SEQ, list_separator
from provfair.io.providers.table import ItemTable, ProviderTable
from provfair.io.tables.columns import refuse_unused_choices
from provfair.io.tables.names import Match, name_match
from provfair.io.tables.options import TableOptions, recorded

EMPTY_RUN = Run([], Catalog([], 0))
_NO_IDS = id_series()
# A whole catalog may lack a few old items that the training interactions name.
_ITEMS_PER_STRAY = 100
_GROUPS_SHOWN = 12

_INTEGER_TYPES = {
    str(dtype): dtype
    for dtype in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
}
_NUMBER = "\0number"  # No attribute has this name.


def run_of_splits(
    splits: Sequence[Pairs], providers: ProviderTable | None, credit: Credit | None, interacted_only: bool
) -> Run:
    """A run of training, validation and test pairs."""
    trained, *held_out = (pairs.items.distinct for pairs in splits)
    run = with_items(
        EMPTY_RUN,
        providers,
        credit,
        trained=trained,
        held_out=union(*held_out),
        interacted_only=interacted_only,
    )
    users = union(*(pairs.users.distinct for pairs in splits), splits[-1].judged)
    items = id_series(run.catalog.items)
    train, validation, test = (pairs.numbered(users, items) for pairs in splits)
    return Run(users.to_list(), run.catalog, train, validation, test)


def with_items(
    run: Run,
    providers: ProviderTable | None,
    credit: Credit | None,
    *,
    trained: pl.Series = _NO_IDS,
    held_out: pl.Series = _NO_IDS,
    outside: pl.Series = _NO_IDS,
    interacted_only: bool,
) -> Run:
    """The run with what the provider tables say, and with numbers for all these items.

    The catalog proper keeps its numbers, and gains the `trained` and `held_out` items and the providers'.
    Other items stay behind it, followed by those `outside` it, which only lists and their test table name.
    """
    old_items = id_series(run.catalog.items)
    first = union(old_items.head(run.catalog.size), trained)
    named = providers.items if providers and not interacted_only else _NO_IDS
    proper = union(first, without(union(held_out, named), first).sort())
    items = union(proper, old_items, outside)
    moved = positions(old_items, items)
    catalog = _moved_catalog(run.catalog, items.to_list(), len(proper), moved)
    if providers:
        credit = credit or (catalog.groups.credit if catalog.groups else None)
        catalog = providers.added_to(catalog, items, credit)
    if (moved != np.arange(len(moved))).any():
        parts = {
            name: getattr(run, name)
            for name in ("candidates", "lists", "train", "validation", "test", "added")
        }
        run = replace(
            run, **{name: replace(part, items=moved[part.items]) for name, part in parts.items() if part}
        )
    return replace(run, catalog=catalog, boosts=None)


def catalog_ids(run: Run) -> pl.Series:
    return id_series(run.catalog.items).head(run.catalog.size)


def _moved_catalog(old: Catalog, items: Sequence[str], size: int, moved: Ints) -> Catalog:
    def rows_moved(matrix: Csr) -> Csr:
        return Csr.of(moved[cell_rows(matrix)], matrix.indices, (len(items), matrix.shape[1]), matrix.data)

    def labels_moved(groups: Groups) -> Groups:
        if labels := groups.by_slice:
            of_items = np.zeros((len(labels.of_items), len(items)), np.int32)
            of_items[:, moved] = labels.of_items
            labels = replace(labels, of_items=of_items)
        return replace(groups, members=rows_moved(groups.members), catalog_size=size, by_slice=labels)

    if eligible := old.eligible:
        links = Csr.of(
            cell_rows(eligible.links), moved[eligible.links.indices], (eligible.links.shape[0], len(items))
        )
        eligible = replace(eligible, links=links)
    providers = old.providers and replace(old.providers, links=rows_moved(old.providers.links))
    classes = {name: replace(column, links=rows_moved(column.links)) for name, column in old.classes.items()}
    excluded = None if old.excluded is None else np.isin(np.arange(len(items)), moved[old.excluded])
    return (
        replace(
            old,
            items=items,
            size=size,
            providers=providers,
            excluded=None,
            classes=classes,
            eligible=eligible,
        )
        .with_attributes(list(map(labels_moved, old.attributes)))
        .excluding(excluded)
    )


def marked_if_partial(
    catalog: Catalog, providers: ProviderTable | None, listed: pl.Series, trained: pl.Series
) -> Catalog:
    """`listed` and `trained` are the distinct items of the lists and of the training interactions."""
    if providers is None:
        return catalog
    tables = (table for table in providers.tables if _is_partial(table, listed, trained, catalog.size))
    partial = {name for table in tables for name in providers.attributes_from(table)}
    return catalog.with_attributes(
        [replace(groups, partial=True) if groups.by in partial else groups for groups in catalog.attributes]
    )


def _is_partial(table: ItemTable, listed: pl.Series, trained: pl.Series, catalog_size: int) -> bool:
    if not table.reports:  # a policy's catalog
        return False
    report = table.reports[0]
    unused = [name for name in report.columns if name not in report.roles]
    has_users = any(name_match(name, "user") for name in unused)
    is_lists = has_users and any(
        name_match(name, "rank") is Match.EXACT or name_match(name, "score") >= Match.PARTIAL
        for name in unused
    )
    if not is_lists and len(without(table.items, listed)):
        return False
    if not len(trained):
        return has_users
    return _ITEMS_PER_STRAY * len(without(without(trained, table.items), listed)) > catalog_size


def regroup(run: Run, options: TableOptions, providers: ProviderTable, beside_tables: bool) -> Run:
    """The run with the groups and providers of provider tables, and any items that only they name."""
    report = ReadReport()
    report.add(*providers.reports)
    if not beside_tables:  # Else reading those checks `--column`, which may be meant for them.
        # One set of options may serve every command, so what the run was made with is no mistake.
        new = [text for text in options.column if text not in run.settings.columns]
        refuse_unused_choices(replace(options, column=new), report.reports)
    used = run.train.items if run.candidates is None or len(run.train) else run.candidates.items
    items = Ids(id_series(run.catalog.items), used).take(slice(None))
    for table in providers.tables:
        match = IdMatch("item", "the run", items, table.name, table.items)
        report.check(match, match.misses_most_rows)

    run = with_items(run, providers, options.credit, interacted_only=run.settings.interacted_only)
    if run.candidates is not None:
        ids, k = id_series(run.catalog.items), run.settings.k
        shown = filter(None, [run.lists, run.candidates.top(k) if k else run.candidates])
        listed = ids.gather(np.unique(np.concatenate([lists.items for lists in shown])))
        trained = ids.filter(run.training_counts() > 0)
        run = replace(run, catalog=marked_if_partial(run.catalog, providers, listed, trained))
    summary = [*report.summary, *describe_catalog(run, options.by)]
    return run.after(
        Stage(
            "regroup",
            recorded(replace(options, slice=(), targets=None, eligible=None)),
            facts=report.facts,
            summary=summary,
            notes=report.notes,
            brief=report.brief,
        )
    )


def describe_catalog(run: Run, by: object) -> list[str]:
    """The catalog's size, and each group's share of it and of the training interactions."""
    catalog = run.catalog
    if not catalog.size:
        return []
    parts = [count(catalog.size, "item")]
    attributes = _attributes(run, by)
    if len(attributes) == 1 and attributes[0].by != POPULARITY:
        parts.append(f"{attributes[0].labelled[: catalog.size].sum():,} of them labelled")
    if catalog.providers:
        parts.append(count(len(catalog.providers.ids), "provider"))
    lines = [f"Catalog: {', '.join(parts)}."]
    for groups in attributes:
        title = f"Groups by {groups.by if groups.by.isidentifier() else quoted(groups.by)}"
        if len(attributes) > 1:
            title += f", of {count(int(groups.labelled[: catalog.size].sum()), 'labelled item')}"
        lines += [f"{title}:", *_group_lines(run, groups)]
    return lines


def smallest_groups(run: Run, by: object) -> Iterator[str]:
    """A line for each attribute, with its smallest group."""
    for groups in _attributes(run, by):
        smallest = int(groups.catalog_shares.argmin())
        yield (
            f"By {groups.by}: {count(len(groups), 'group')}; {quoted(groups.names[smallest])} has "
            f"{share(groups.catalog_shares[smallest])} of the catalog."
        )


def _attributes(run: Run, by: object) -> list[Groups]:
    catalog = run.catalog
    has_popularity = run.training_counts().any() and catalog.size >= 5 and (by or not run.has_only_providers)
    names = [
        name
        for name in catalog.default_names or [POPULARITY]
        if has_popularity or not _needs_training(name, catalog)
    ]
    return run.attributes(names) if names else []


def _needs_training(by: str, catalog: Catalog) -> bool:
    return all(groups.by != by for groups in catalog.attributes)


def _group_lines(run: Run, groups: Groups) -> list[str]:
    lines = []
    interaction_shares = groups.shares(run.training_counts())
    items = groups.count_items()
    largest = sorted(range(len(groups)), key=lambda group: -groups.catalog_shares[group])
    for group in sorted(largest[:_GROUPS_SHOWN]):
        line = f"  {quoted(groups.names[group])}: {count(int(items[group]), 'item')}, "
        line += f"{groups.catalog_shares[group]:.2%} of the catalog"
        if interaction_shares is not None:
            line += f", {interaction_shares[group]:.2%} of training interactions"
        lines.append(line)
    if len(groups) > _GROUPS_SHOWN:
        lines.append(f"  and {count(len(groups) - _GROUPS_SHOWN, 'smaller group')}")
    return lines


def pairs_table(run: Run, pairs: Interactions) -> pl.DataFrame:
    users, items = id_series(run.users[:]), id_series(run.catalog.items)
    return pl.DataFrame({"user": users.gather(pairs.users), "item": items.gather(pairs.items)})


def train_table(run: Run) -> pl.DataFrame:
    table = pairs_table(run, run.train + run.added)
    if not len(run.added):
        return table
    return table.with_columns((pl.int_range(pl.len()) >= len(run.train)).alias(UPSAMPLED))


def lists_blocks(run: Run, lists: Ranked, k: int | None = None) -> Iterator[pl.DataFrame]:
    """`user,item,rank,score` and any slices for the top k of each list, one block of users at a time."""
    items, labels = id_series(run.catalog.items), run.log.labels if run.log else {}
    slices = {name: id_series(column.values).extend_constant(None, 1) for name, column in labels.items()}
    for first, whole in lists.blocks():
        block = whole.top(k) if k else whole
        columns = {
            "user": id_series(run.users[first : first + block.n_users]).gather(block.slot_users()),
            "item": items.gather(block.items),
            "rank": block.slot_positions() + 1,
            "score": block.scores,
        }
        if block.weights is not None:
            columns["impressions"] = block.weights
        if requests := run.log and run.log.requests:
            codes = requests.codes[first : first + block.n_users][block.slot_users()]
            low, high = (int(codes.min()), int(codes.max()) + 1) if len(codes) else (0, 0)
            columns["request"] = id_series(requests.values[low:high]).gather(codes - low)
        for name, values in slices.items():
            columns.setdefault(
                name, values.gather(labels[name].codes[first + block.slot_users()] % len(values))
            )
        # The shortest text of a float64 reads back as the very same number.
        yield pl.DataFrame(columns).cast({"score": pl.Float64})


def with_id_types(frame: pl.DataFrame, id_types: Mapping[str, str]) -> pl.DataFrame:
    """Ids that were given as integers are integers again, unless another table added some that are not."""
    for role in id_types.keys() & frame.columns:
        numbers = frame[role].cast(_INTEGER_TYPES.get(id_types[role], pl.Int64), strict=False)
        if numbers.cast(pl.String).equals(frame[role]):
            frame = frame.with_columns(numbers)
    return frame


def boosts_table(run: Run, boosts: Floats) -> pl.DataFrame:
    return pl.DataFrame({"item": id_series(run.catalog.items), "boost": boosts.astype(np.float64)})


def factors_table(run: Run, factors: Factors) -> pl.DataFrame:
    sides = (
        ("user", run.users[:], factors.users, factors.missing_users),
        ("item", run.catalog.items, factors.items, factors.missing_items),
    )
    return pl.concat(
        pl.DataFrame(matrix, [f"factor_{place + 1}" for place in range(matrix.shape[1])], orient="row")
        .select(pl.lit(kind).alias("kind"), id_series(ids).head(len(matrix)), pl.all())
        .filter(~np.isin(np.arange(len(matrix)), missing))
        for kind, ids, matrix, missing in sides
    )


def providers_table(run: Run) -> pl.DataFrame:
    """Every item of the catalog: a row for each of its providers, and one for labels that have no provider.

    Groups that came as a column of numbers each go out that way, so that the same `--by` reads them back.
    """
    catalog, providers = run.catalog, run.catalog.providers
    items = catalog_ids(run).to_frame("item").with_columns(pl.int_range(pl.len()).alias(_NUMBER))
    linked = unlinked = pl.DataFrame(schema={_NUMBER: pl.Int64})
    if providers:
        link_providers = providers.links.indices
        linked = pl.DataFrame(
            {
                _NUMBER: cell_rows(providers.links).astype(np.int64),
                "provider": id_series(providers.ids).gather(link_providers),
            }
        )
        if providers.names:
            linked = linked.with_columns(
                provider_name=id_series(providers.names).replace("", None).gather(link_providers)
            )
    separator = list_separator(run.settings.list_separator)
    for groups in catalog.attributes:
        if groups.by_slice:
            raise InputError(
                f"The labels by {quoted(groups.by)} depend on {sample(groups.by_slice.index.columns)}, so "
                "they do not fit one row for each item. Use the table that the run was made from."
            )
        taken = [*items.columns, *linked.columns, *unlinked.columns]
        # An intersection with shares has fractions, which no list of labels can hold.
        if set(groups.by.split(",")) == set(groups.names) or (groups.members.data % 1).any():
            counts = groups.counts[: len(items)].toarray()
            columns = pl.DataFrame(counts, list(groups.names), orient="row")
            items = items.hstack(columns.drop(taken, strict=False))
            continue
        column, unclaimed = _label_column(groups, taken), groups.members
        if providers and (labels := catalog.provider_labels(groups)) is not None:
            numbers = pl.Series(labels[providers.links.indices]).replace(-1, None)
            linked = linked.with_columns(id_series(groups.names).gather(numbers).alias(column))
            unclaimed = without_provider(groups, providers.links, labels)
        cells = _label_cells(unclaimed, groups, separator, column)
        unlinked = unlinked.join(cells, on=_NUMBER, how="full", coalesce=True)
    rows = pl.concat([linked, unlinked], how="diagonal")
    return items.join(rows, on=_NUMBER, how="left", maintain_order="left_right").drop(_NUMBER)


def _label_column(groups: Groups, taken: Collection[str]) -> str:
    is_misleading = (
        groups.by.isdigit() or groups.by == "provider" or name_match(groups.by, "item") >= Match.PARTIAL
    )
    name = "group" if is_misleading else groups.by.replace(TOKEN_SEQ, "")
    return next(
        candidate
        for candidate in (name, *(f"{name}_{n + 2}" for n in range(len(taken))))
        if candidate not in taken
    )


def _label_cells(counts: Csr, groups: Groups, separator: str, column: str) -> pl.DataFrame:
    """One cell for each item, which names each group as often as it counts."""
    times = np.rint(counts.data).astype(np.int64)
    labels = id_series(groups.names).gather(np.repeat(counts.indices, times))
    rows = pl.DataFrame({_NUMBER: np.repeat(cell_rows(counts), times).astype(np.int64), column: labels})
    return rows.group_by(_NUMBER, maintain_order=True).agg(pl.col(column).str.join(separator))
