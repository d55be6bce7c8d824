"""The parts of a run as tables with the original ids, in the forms that the readers take back."""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from provfair.data.arrays import Csr, Floats, cell_rows
from provfair.data.attributes import without_provider
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run
from provfair.io.ids import id_series
from provfair.io.interactions import UPSAMPLED
from provfair.io.providers.labels import TOKEN_SEQ, list_separator
from provfair.io.runs.catalog import catalog_ids
from provfair.io.tables.names import Match, name_match

_NUMBER = "\0number"  # No attribute has this name.


def pairs_table(run: Run, pairs: Interactions) -> pl.DataFrame:
    users, items = id_series(run.users[:]), id_series(run.catalog.items)
    return pl.DataFrame({"user": users.gather(pairs.users), "item": items.gather(pairs.items)})


def train_table(run: Run) -> pl.DataFrame:
    table = pairs_table(run, run.train + run.added)
    if not len(run.added):
        return table
    return table.with_columns((pl.int_range(pl.len()) >= len(run.train)).alias(UPSAMPLED))


def lists_blocks(run: Run, lists: Ranked, k: int | None = None) -> Iterator[pl.DataFrame]:
    """`user,item,rank,score` for the top k of each list, one block of users at a time."""
    items = id_series(run.catalog.items)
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
        # The shortest text of a float64 reads back as the very same number.
        yield pl.DataFrame(columns).cast({"score": pl.Float64})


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
