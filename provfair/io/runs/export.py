"""The parts of a run as tables with the original ids, in the forms that the readers take back."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from provfair.data.arrays import Floats, Sparse, sparse
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run
from provfair.io.ids.codes import id_series
from provfair.io.interactions.rows import UPSAMPLED
from provfair.io.providers.cells import TOKEN_SEQ, list_separator
from provfair.io.runs.numbering import catalog_ids
from provfair.io.tables.names import fit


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
    groups, providers = run.catalog.groups, run.catalog.providers
    rows = pl.DataFrame(schema={"number": pl.Int64})
    if providers:
        links = providers.items.tocoo()
        names = id_series(providers.ids).gather(links.col)
        rows = pl.DataFrame({"number": links.row.astype(np.int64), "provider": names})
    has_numbers = groups is not None and set(groups.by.split(",")) == set(groups.names)
    if groups and not has_numbers:
        column, unclaimed = _label_column(groups), groups.counts
        if providers:
            own, labels = providers.group[links.col], id_series(groups.names)
            rows = rows.with_columns(labels.gather(pl.Series(own).replace(-1, None)).alias(column))
            unclaimed = unclaimed - sparse(links.row[own >= 0], own[own >= 0], unclaimed.shape)
        separator = list_separator(run.settings.list_separator)
        rows = pl.concat([rows, _label_cells(unclaimed, groups, separator, column)], how="diagonal")

    items = catalog_ids(run).to_frame("item").with_columns(number=pl.int_range(pl.len()))
    if groups and has_numbers:
        counts = groups.counts[: len(items)].toarray()
        items = items.hstack(pl.DataFrame(counts, list(groups.names), orient="row"))
    return items.join(rows, on="number", how="left", maintain_order="left_right").drop("number")


def _label_column(groups: Groups) -> str:
    is_misleading = groups.by.isdigit() or groups.by in ("provider", "number") or fit(groups.by, "item") > 1
    return "group" if is_misleading else groups.by.replace(TOKEN_SEQ, "")


def _label_cells(counts: Sparse, groups: Groups, separator: str, column: str) -> pl.DataFrame:
    """One cell for each item, which names each group as often as it counts."""
    cells = counts.tocoo()
    times = np.rint(cells.data).astype(np.int64)
    labels = id_series(groups.names).gather(np.repeat(cells.col, times))
    rows = pl.DataFrame({"number": np.repeat(cells.row, times).astype(np.int64), column: labels})
    return rows.group_by("number", maintain_order=True).agg(pl.exclude("number").str.join(separator))
