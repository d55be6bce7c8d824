"""Which numbers order a table of lists, where no name says so. A wrong guess would reverse every list."""

from collections.abc import Mapping

import polars as pl

from provfair.errors import InputError
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import Role, could_order, fit
from provfair.io.tables.numbers import are_numbers
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_times
from provfair.text import quoted

_VALUE = pl.col("value")
_STEP = _VALUE.diff().over("user")


def unnamed_numbers(columns: Columns, users: pl.Series, padding: pl.Series) -> Mapping[Role | None, str]:
    """The rank and the score of a table without a header."""
    table = columns.table
    usual: dict[Role | None, str] = {}
    unclear = []
    for column in [] if table.headed else columns.free[:2]:
        if column not in columns.spoken_for and are_numbers(table, column):
            rows = pl.DataFrame({"user": users, "value": _values(table, column)}).filter(~padding)
            if role := _role_of(rows):
                usual.setdefault(role, column)
            else:
                unclear.append(column)
    if not unclear or columns.chosen("score") is not None:
        return usual
    if "rank" in usual or columns.chosen("rank") is not None:
        return {"score": unclear[0], **usual}
    if are_times(table, unclear[0]):
        return usual
    raise InputError(
        f"{table.name}: the whole numbers in column {unclear[0]} could be ranks, with the lowest first, or "
        f"scores, with the highest first. Give --column rank={unclear[0]} or --column score="
        f"{usual.get('score', unclear[0])}."
    )


def refuse_rival_order(columns: Columns, rows: pl.DataFrame, score: str | None) -> None:
    """Stop if the rows or a mere `rating` give the order, and an unused column would give another."""
    table = columns.table
    if "rank" in rows.columns or columns.chosen("score") is not None or (score and fit(score, "score") > 1):
        return
    for column in columns.free:
        if not (could_order(column) and are_numbers(table, column)) or are_times(table, column):
            continue
        listed = rows.with_columns(value=_values(table, column)).drop_nulls(["item", "value"])
        if score:
            listed = listed.sort("score", descending=True, maintain_order=True)
        if "compare" in listed.columns:
            listed = listed.with_columns(user=pl.struct("user", "compare"))
        if _disagrees(listed):
            raise InputError(
                f"{table.name}: {table.called(column)} could be the score or the rank, and it disagrees with "
                f"the order of {table.called(score) if score else 'the rows'}. Give --column score=NAME or "
                f"--column rank=NAME, or --column {quoted('score=' + (score or 'none'))} to keep that order."
            )


def _values(table: Table, column: str) -> pl.Series:
    cells = table.cells[column]
    plain = cells if cells.dtype.is_numeric() else cells.str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False)


def _could_be_ranks(values: pl.Series) -> bool:
    return not values.has_nulls() and ((values >= 0) & (values % 1 == 0)).all()


def _role_of(rows: pl.DataFrame) -> Role | None:
    """None for numbers that could be either."""
    if not _could_be_ranks(rows["value"]):
        return "score"
    steps = rows.select(_STEP).to_series().drop_nulls()
    if (steps == 0).all():
        return "score"
    if (steps > 0).all():
        return "rank" if (rows["value"] <= 1).any() or 2 * (steps == 1).sum() > len(steps) else None
    lists = rows.group_by("user").agg(
        low=_VALUE.min(), high=_VALUE.max(), n=pl.len(), kinds=_VALUE.n_unique()
    )
    low, high, n, kinds = pl.col("low"), pl.col("high"), pl.col("n"), pl.col("kinds")
    untied = (kinds == n).all()
    if (steps <= 0).all():
        # 3, 2, 1 may be ranks from the bottom up. 950, 400, 12 and 5, 5, 4 are scores.
        return None if lists.select(untied & (high.max() <= 2 * n.max())).item() else "score"
    from_the_top = ((low <= 1) & (high - low + 1 == n)).filter(n > 1)
    return "rank" if lists.select(untied & (from_the_top.mean() > 0.5)).item() else None


def _disagrees(rows: pl.DataFrame) -> bool:
    """Whether the values neither fall along each list as scores do, nor rise as ranks do."""
    if rows["value"].is_in([0.0, 1.0]).all():
        return False  # A flag, such as whether the user clicked
    steps = rows.select(_STEP).to_series().drop_nulls()
    return (steps > 0).any() and ((steps < 0).any() or not _could_be_ranks(rows["value"]))
