"""Typed tables: pandas and Polars frames, and JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.io.tables.columns import PAIR_KINDS, Kind
from provfair.io.tables.names import fit
from provfair.io.tables.table import Table

_FAILURES = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    OSError,
    TypeError,
    ValueError,
    RecursionError,
)


def table_of(name: str, frame: pl.DataFrame, form: str, start: int = 0) -> Table:
    """Columns that are only numbered, as in `pandas.DataFrame(rows)`, are a table without a header.

    `start` is the number of the table's rows before these.
    """
    frame = unnested(frame.with_columns(pl.col(pl.Array).arr.to_list()) if _has(frame, pl.Array) else frame)
    numbered = [str(place) for place in range(frame.width)]
    headed = frame.columns not in (numbered, [f"column_{place}" for place in numbered])
    if not headed:
        frame = frame.rename({column: str(place + 1) for place, column in enumerate(frame.columns)})
    return Table(name, frame, pl.int_range(start + 1, start + frame.height + 1, eager=True), form, headed)


def read_frame(name: str, frame: Any) -> Table:
    with read_errors(name, "a pandas or Polars frame"):
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return table_of(name, frame.lazy().collect(), "Polars")
        if not hasattr(frame, "iloc"):
            raise TypeError(f"it is a {type(frame).__name__}")
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index()
        columns = [_from_pandas(str(column), cells) for column, cells in frame.items()]
        return table_of(name, pl.DataFrame(columns), "pandas")


def read_json(name: str, text: bytes, kind: Kind) -> Table:
    with read_errors(name, "JSON"):
        if text.lstrip().startswith(b"["):
            return table_of(name, pl.read_json(text, infer_schema_length=None), "JSON")
        with suppress(json.JSONDecodeError):  # as in a file of several objects, one on each line
            # Objects become tuples of pairs, which keep a repeated key.
            if (frame := _from_mapping(json.loads(text, object_pairs_hook=tuple), kind)) is not None:
                return table_of(name, frame, "JSON")
        return table_of(name, pl.read_ndjson(text, infer_schema_length=None), "JSON lines")


def _from_mapping(entries: tuple[tuple[str, Any], ...], kind: Kind) -> pl.DataFrame | None:
    """From `{user: {item: score}}`, `{user: [items]}` or `{column: {row: cell}}`. None for a plain row."""
    types = {type(value) for _, value in entries} - {type(None)}
    if not types <= {tuple, list}:
        return None
    keys, values = [key for key, _ in entries], [value or () for _, value in entries]
    names = (key for key in keys if not any(map(str.isdigit, key)))
    if kind not in PAIR_KINDS or sum(fit(key, "user") > 0 or fit(key, "item") > 0 for key in names) > 1:
        if len({tuple(row for row, _ in own) for own in values if isinstance(own, tuple)}) > 1:
            raise ValueError("its columns do not have the same rows in the same order")
        cells = ([cell for _, cell in own] if isinstance(own, tuple) else own for own in values)
        return pl.DataFrame([pl.Series(key, own, strict=False) for key, own in zip(keys, cells, strict=True)])
    # In lists, a user with nothing keeps one row.
    values = [own or [None] * (kind == "lists") for own in values]
    users = pl.Series("user", keys).gather(np.repeat(np.arange(len(keys)), list(map(len, values))))
    members = [member for own in values for member in own]
    if not any(isinstance(member, tuple | list) for member in members):
        return pl.DataFrame([users, pl.Series("item", members, strict=False)])
    if types == {list} and any(isinstance(member, tuple) for member in members):
        return pl.DataFrame(
            [dict(member or ()) for member in members], strict=False, infer_schema_length=None
        ).with_columns(users)
    items, scores = zip(*(member or (None, None) for member in members), strict=True)
    return pl.DataFrame({"user": users, "item": items, "score": scores}, strict=False)


def _has(frame: pl.DataFrame, dtype: type[pl.DataType]) -> bool:
    return any(own == dtype for own in frame.dtypes)


def unnested(frame: pl.DataFrame) -> pl.DataFrame:
    """Fields of structs become columns, under their own names unless one is taken."""
    for column in frame.columns:
        if frame[column].dtype == pl.Struct:
            fields, rest = unnested(frame[column].struct.unnest()), frame.drop(column)
            taken = {field: f"{column}.{field}" for field in fields.columns if field in rest.columns}
            frame = pl.DataFrame([*rest, *fields.rename(taken)])
    return frame


def _from_pandas(name: str, cells: Any) -> pl.Series:
    # Polars' own converter needs pyarrow for text and for missing values.
    if cells.dtype.kind == "M":
        return pl.Series(name, cells.to_numpy("datetime64[ns]"))
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(name, cells.to_numpy(), nan_to_null=True)
    if getattr(cells.dtype, "storage", None) == "pyarrow":
        return pl.Series(name, cells)
    if len(cells) and isinstance(cells.iat[0], str) and not hasattr(cells, "cat"):
        with suppress(TypeError, ValueError):  # unless every cell is text
            parts = np.array_split(np.asarray(cells), len(cells) // 2**16 + 1)  # each fits the cache
            return pl.concat(pl.Series(name, part.tolist(), pl.String) for part in parts)
    with suppress(TypeError):  # lists cannot be hashed
        codes, distinct = cells.factorize()
        return _from_objects(name, distinct.to_series()).extend_constant(None, 1).gather(codes)
    return _from_objects(name, cells)


def _from_objects(name: str, cells: Any) -> pl.Series:
    values = cells.astype(object).where(cells.notna(), None).tolist()
    if set(map(type, values)) <= {str}:
        return pl.Series(name, values, pl.String)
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
def read_errors(name: str, expected: str, *more: type[Exception]) -> Iterator[None]:
    failures: tuple[type[BaseException], ...] = (*_FAILURES, *more)
    try:
        yield
    except failures as error:
        reason = str(error).partition("\n")[0][:200].rstrip(".")
        raise InputError(f"Cannot read {name} as {expected}: {reason}.") from error
