"""Typed tables: pandas and Polars frames, with the fields of their records as columns."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.io.tables.names import ID_ROLES, fit
from provfair.io.tables.table import Table

DAMAGED = "It may be damaged, or use a feature of the format that provfair does not read"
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
    frame = unnested(
        frame.with_columns(pl.col(pl.Array).arr.to_list()) if pl.Array in frame.dtypes else frame
    )
    numbered = [str(place) for place in range(frame.width)]
    headed = frame.columns not in (numbered, [f"column_{place}" for place in numbered])
    if not headed:
        frame = frame.rename({column: str(place + 1) for place, column in enumerate(frame.columns)})
    return Table(name, frame, pl.int_range(start + 1, start + frame.height + 1, eager=True), form, headed)


def read_frame(name: str, frame: Any) -> Table:
    with read_errors(name, "a pandas or Polars frame", "Its columns need distinct names and plain values"):
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return table_of(name, frame.lazy().collect(), "Polars")
        if not hasattr(frame, "iloc"):
            raise TypeError(f"it is a {type(frame).__name__}")
        if any(level is not None and level not in frame.columns for level in frame.index.names):
            frame = frame.reset_index()
        columns = [_from_pandas(str(column), cells) for column, cells in frame.items()]
        return table_of(name, pl.DataFrame(columns), "pandas")


def unnested(frame: pl.DataFrame) -> pl.DataFrame:
    """The fields of records become columns.

    A field goes by its own name, unless another has that name too or only its parent says what it is, as
    in `user.id`.
    """
    leaves = [leaf for cells in frame for leaf in _leaves(cells, ())]
    uses = Counter(path[-1] for path, _ in leaves)

    def name_of(path: tuple[str, ...]) -> str:
        name, longer = path[-1], ".".join(path[-2:])
        says_more = any(fit(name, role) < 2 <= fit(longer, role) for role in ID_ROLES)
        return ".".join(path) if uses[name] > 1 else longer if says_more else name

    is_flat = all(len(path) == 1 for path, _ in leaves)
    return frame if is_flat else pl.DataFrame([cells.alias(name_of(path)) for path, cells in leaves])


def _leaves(cells: pl.Series, parents: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], pl.Series]]:
    if cells.dtype != pl.Struct:
        yield (*parents, cells.name), cells
    for field in cells.struct.unnest() if cells.dtype == pl.Struct else ():
        yield from _leaves(field, (*parents, cells.name))


def series_of(name: str, values: list[Any]) -> pl.Series:
    """Python's values as a column. Polars would drop some values of mixed types, or refuse them all.

    >>> series_of("tags", [["a", 1], "b", None, [{"c": 2}]]).to_list()
    [['a', '1'], ['b'], None, ["{'c': 2}"]]
    """
    types = set(map(type, values)) - {type(None)}
    if np.ndarray in types or any(issubclass(type_, np.generic) for type_ in types):
        return series_of(name, [v.tolist() if isinstance(v, np.ndarray | np.generic) else v for v in values])
    if types == {dict} and (keys := {key: None for value in values for key in value or ()}):
        fields = [
            series_of(str(key), [value.get(key) if value else None for value in values]) for key in keys
        ]
        return pl.DataFrame(fields).to_struct(name)
    if not types.isdisjoint([list, tuple, set, frozenset]):
        lists = [_as_list(value) for value in values]
        members = series_of(name, [member for members in lists for member in members or ()])
        lengths = pl.Series([None if members is None else len(members) for members in lists])
        places = pl.int_ranges(lengths.cum_sum() - lengths, lengths.cum_sum(), eager=True)
        return places.list.eval(pl.lit(members).gather(pl.element())).alias(name)
    if (len(types) == 1 and types != {dict}) or types <= {int, float}:
        series = pl.Series(name, values, strict=False)
        if series.dtype != pl.Object and series.null_count() == values.count(None):
            return series
    whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
    return pl.Series(name, [None if value is None else str(value) for value in whole], pl.String)


def _from_pandas(name: str, cells: Any) -> pl.Series:
    # Polars' own converter needs pyarrow for text and for missing values.
    if cells.dtype.kind == "M":
        zone = "UTC" if getattr(cells.dt, "tz", None) else None
        return pl.Series(name, cells.to_numpy("datetime64[ns]")).dt.replace_time_zone(zone)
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
    return series_of(name, cells.astype(object).where(cells.notna(), None).tolist())


def _as_list(cell: Any) -> list[Any] | None:
    """A lone value among lists is a list of one."""
    if cell is None:
        return None
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return list(cell) if isinstance(cell, list | tuple) else [cell]


@contextmanager
def read_errors(name: str, expected: str, cause: str = DAMAGED, *more: type[Exception]) -> Iterator[None]:
    """A library's own words follow the likely `cause`."""
    failures: tuple[type[BaseException], ...] = (*_FAILURES, *more)
    try:
        yield
    except failures as error:
        reason = str(error).partition("\n")[0][:200].rstrip(".")
        raise InputError(f"Cannot read {name} as {expected}. {cause} ({reason}).") from error
