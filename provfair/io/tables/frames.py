"""Typed tables: pandas and Polars frames, Parquet and JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.text import sample
from provfair.io.tables.names import Role, fit
from provfair.io.tables.table import Table

_ROW = "\0row"
_LISTED_ROLES: tuple[Role, ...] = ("item", "score", "rank", "rating", "time")


def table_of(name: str, frame: pl.DataFrame, form: str) -> Table:
    """Columns that are only numbered, as in `pandas.DataFrame(rows)`, are a table without a header."""
    frame = _unnested(frame.with_columns(pl.col(pl.Array).arr.to_list()) if _has(frame, pl.Array) else frame)
    numbered = [str(place) for place in range(frame.width)]
    headed = frame.columns not in (numbered, [f"column_{place}" for place in numbered])
    if not headed:
        frame = frame.rename({column: str(place + 1) for place, column in enumerate(frame.columns)})
    return Table(name, frame, pl.int_range(1, frame.height + 1, dtype=pl.UInt32, eager=True), form, headed)


def read_frame(name: str, frame: Any) -> Table:
    with reading(name, "a pandas or Polars frame"):
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return table_of(name, frame.lazy().collect(), "Polars")
        if not hasattr(frame, "iloc"):
            raise TypeError(f"it is a {type(frame).__name__}")
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index()
        columns = [_from_pandas(str(column), cells) for column, cells in frame.items()]
        return table_of(name, pl.DataFrame(columns), "pandas")


def read_json(name: str, text: bytes) -> Table:
    with reading(name, "JSON"):
        if text.lstrip().startswith(b"["):
            return table_of(name, pl.read_json(text, infer_schema_length=None), "JSON")
        return table_of(name, pl.read_ndjson(text, infer_schema_length=None), "JSON lines")


def one_row_per_item(table: Table) -> Table:
    """Spread each row's lists over rows of their own. An empty list leaves one row of nulls."""
    lists = [column for column in table.columns if table.cells[column].dtype == pl.List]
    if not lists or any(fit(column, "item") > 1 for column in table.columns if column not in lists):
        return table
    wanted = [column for column in lists if any(fit(column, role) for role in _LISTED_ROLES)] or lists
    with reading(table.name, f"lists of one length in {sample(wanted)}"):
        rows = table.cells.with_columns(table.lines.alias(_ROW))
        rows = rows.with_columns(pl.when(pl.col(c).list.len() > 0).then(c) for c in wanted).explode(wanted)
        return replace(table, cells=_unnested(rows.drop(_ROW)), lines=rows[_ROW])


def _has(frame: pl.DataFrame, dtype: type[pl.DataType]) -> bool:
    return any(own == dtype for own in frame.dtypes)


def _unnested(frame: pl.DataFrame) -> pl.DataFrame:
    """Fields of structs become columns, under their own names unless one is taken."""
    for column in frame.columns:
        if frame[column].dtype == pl.Struct:
            fields, rest = _unnested(frame[column].struct.unnest()), frame.drop(column)
            taken = {field: f"{column}.{field}" for field in fields.columns if field in rest.columns}
            frame = pl.DataFrame([*rest, *fields.rename(taken)])
    return frame


def _from_pandas(name: str, cells: Any) -> pl.Series:
    # Polars' own converter needs pyarrow for text and for missing values.
    if cells.dtype.kind == "M":
        return pl.Series(name, cells.to_numpy("datetime64[ns]"))
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(name, cells.to_numpy(), nan_to_null=True)
    values = cells.astype(object).where(cells.notna(), None).tolist()
    values = [value.tolist() if isinstance(value, np.ndarray | np.generic) else value for value in values]
    if not {list, tuple, set, frozenset}.isdisjoint(map(type, values)):
        values = [_as_list(value) for value in values]
    series = pl.Series(name, values, strict=False)
    if series.dtype == pl.Object:  # Such as UUIDs
        return pl.Series(name, [None if value is None else str(value) for value in values])
    return series


def _as_list(cell: Any) -> list[Any] | None:
    """A lone value among lists is a list of one. Polars would drop either the one kind or the other."""
    if cell is None:
        return None
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return list(cell) if isinstance(cell, list | tuple) else [cell]


@contextmanager
def reading(name: str, expected: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0][:200].rstrip(".")
        raise InputError(f"Cannot read {name} as {expected}: {reason}.") from error
