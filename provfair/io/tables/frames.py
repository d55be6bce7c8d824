"""Typed tables: pandas and Polars frames, and JSON. The fields of their records become columns."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.options import each
from provfair.core.text import quoted
from provfair.io.tables.names import ID_ROLES, Match, Role, is_position, name_match, names_request, names_user
from provfair.io.tables.options import PAIR_KINDS, Kind, TableOptions
from provfair.io.tables.table import RECIPES, Table

DAMAGED = "It may be damaged, or use a feature of the format that provfair does not read"
_FAILURES = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    OSError,
    TypeError,
    ValueError,
    RecursionError,
)
_SECOND_LINE = re.compile(rb"\s*\{.*\}\s*\n\s*\{")
_BLANKS = re.compile(r"\s*")
_KEY = "json_key"
_Record = dict[str, Any]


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
        says_more = any(
            name_match(name, role) < Match.PARTIAL <= name_match(longer, role) for role in ID_ROLES
        )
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
    """A cell as a list. A single value becomes a list of one."""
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


def read_json(name: str, text: bytes, options: TableOptions, kind: Kind) -> Table:
    """Polars is quicker, but reads only one array or one record on each line, and fields of one type."""
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
        if text.lstrip().startswith(b"["):
            return table_of(name, pl.read_json(text, infer_schema_length=None), "JSON")
        if _SECOND_LINE.match(text):
            return table_of(name, pl.read_ndjson(text, infer_schema_length=None), "JSON lines")
    with read_errors(name, "JSON", f"It does not hold one table. {RECIPES[:-1]}"):
        documents = list(_documents(name, text.decode()))
        if len(documents) == 1 and isinstance(documents[0], dict):
            return table_of(name, _from_object(documents[0], options, kind), "JSON")
        return table_of(name, _from_records([r for part in documents for r in _members(part)]), "JSON lines")


def _documents(name: str, text: str) -> Iterator[Any]:
    """Every value in the text, as after joining files end to end."""

    def record(pairs: list[tuple[str, Any]]) -> _Record:
        fields: _Record = {}
        for key, value in pairs:
            if fields.setdefault(key, value) != value:
                raise InputError(f"{name} has the key {quoted(key)} twice in one object. Keep one of them.")
        return fields

    decoder, end = json.JSONDecoder(object_pairs_hook=record, parse_constant=float), 0
    while (blanks := _BLANKS.match(text, end)) and blanks.end() < len(text):
        try:
            document, end = decoder.raw_decode(text, blanks.end())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {error.lineno}: the JSON is cut off or damaged at character {error.colno} "
                f"({error.msg}). Fix or remove the record."
            ) from None
        yield document


def _from_records(records: list[Any]) -> pl.DataFrame:
    if not all(isinstance(record, dict) for record in records):
        raise ValueError("some of its rows are not objects")
    keys = {key: None for record in records for key in record}
    return pl.DataFrame([series_of(key, [record.get(key) for record in records]) for key in keys])


def _from_object(entries: _Record, options: TableOptions, kind: Kind) -> pl.DataFrame:
    values = [value for value in entries.values() if value is not None]
    are_nested = all(isinstance(value, dict | list) for value in values)
    if {"columns", "data"} <= entries.keys() <= {"columns", "index", "data"}:  # pandas' `split`
        return _from_records([dict(zip(entries["columns"], row, strict=True)) for row in entries["data"]])
    if _names_columns(entries, kind):
        if not are_nested:
            return _from_records([entries])
        if len({tuple(value) for value in values if isinstance(value, dict)}) > 1:
            raise ValueError("its columns do not have the same rows in the same order")
        cells = (list(value.values()) if isinstance(value, dict) else value for value in entries.values())
        return pl.DataFrame([series_of(key, column) for key, column in zip(entries, cells, strict=True)])
    nested = [value for value in values if isinstance(value, dict | list)]
    if tables := list(_tables_in(entries)):
        # Lists of other records, such as a schema or errors, are not rows of the table.
        best = max(
            (records for _, records in tables), key=lambda rows: (_names_columns(rows[0], kind), len(rows))
        )
        alike = [(key, rows) for key, rows in tables if 2 * len(rows[0].keys() & best[0]) > len(best[0])]
        if not (all(isinstance(value, list) for value in values) and _are_ids(entries, alike, kind)):
            return _from_wrapper(entries, alike)
    elif not any(nested) and len(nested) == 1 and (len(values) > 1 or not _has_digit(entries)):
        return pl.DataFrame()
    elif len(nested) == 1 and isinstance(nested[0], dict) and _is_wrapped(nested[0], kind):
        return _from_object(nested[0], options, kind)
    return _from_mapping(entries, options, kind)


def _from_wrapper(entries: _Record, tables: list[tuple[str, list[_Record]]]) -> pl.DataFrame:
    """From `{"took": 3, "hits": {"hits": [...]}}`. The wrapper's other keys hold for every row."""
    keyed = ({**row, _KEY: key} if len(tables) > 1 else row for key, rows in tables for row in rows)
    rows, rest = unnested(_from_records(list(keyed))), unnested(_from_records([_without_lists(entries)]))
    return rows.with_columns(
        pl.lit(cells).first().alias(f"{cells.name}_wrapper" if cells.name in rows.columns else cells.name)
        for cells in rest
        if not cells.dtype.is_nested()
    )


def _from_mapping(entries: _Record, options: TableOptions, kind: Kind) -> pl.DataFrame:
    """From `{user: {item: score}}`, `{user: [items]}`, `{user: [records]}`, or `{item: label or record}`."""
    keys, records = [], []
    by = each(options.by)
    for key, value in entries.items():
        if kind not in PAIR_KINDS:
            label = by[0] if len(by) == 1 and by[0].isidentifier() else "group"
            rows = [value if isinstance(value, dict) else {label: value}]
            rows = value if value and isinstance(value, list) and isinstance(value[0], dict) else rows
        elif isinstance(value, dict) and not _names_columns(value, kind):
            rows = [{"item": item, "score": score} for item, score in value.items()]
        else:
            rows = list(map(_as_record, _members(value)))
        if not rows and kind == "lists":  # A user with an empty list keeps one row.
            rows = [{}]
        keys += [key] * len(rows)
        records += rows
    frame = _from_records(records)
    owner: Role = (
        "provider" if kind == "attributes" else "item" if kind in ("providers", "exclude") else "user"
    )
    is_named = any(name_match(column, owner) >= Match.EXACT for column in frame.columns)
    return pl.DataFrame([pl.Series(_KEY if is_named else owner, keys), *frame])


def _as_record(member: Any) -> _Record:
    if isinstance(member, list):
        return dict(zip(("item", "score"), member, strict=True))
    return member if isinstance(member, dict) else {"item": member}


def _members(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _names_columns(entries: _Record, kind: Kind) -> bool:
    """Whether the keys are the names of columns, and not ids or the parts of a wrapper."""
    names = [key for key in entries if not _has_digit(key)]
    has_key = any(
        name_match(name, "item") or name_match(name, "provider") or name_match(name, "user") for name in names
    )
    is_plural = not any(isinstance(value, str | int) or _are_records(value) for value in entries.values())
    has_pair = (
        sum(name_match(name, "user") > Match.NONE or name_match(name, "item") > Match.NONE for name in names)
        > 1
    )
    if kind in PAIR_KINDS:
        return has_pair and (is_plural or any(name_match(name, "user") for name in names))
    return has_key and len(entries) > 1 and not any(map(_are_records, entries.values()))


def _tables_in(entries: _Record) -> Iterator[tuple[str, list[_Record]]]:
    """Each list of records in an object, with its key."""
    for key, value in entries.items():
        if isinstance(value, dict):
            yield from _tables_in(value)
        elif _are_records(value):
            yield key, value


def _without_lists(entries: _Record) -> _Record:
    plain = ((key, value) for key, value in entries.items() if not isinstance(value, list))
    return {key: _without_lists(value) if isinstance(value, dict) else value for key, value in plain}


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _are_ids(entries: _Record, tables: list[tuple[str, list[_Record]]], kind: Kind) -> bool:
    """Whether the keys of these lists are ids. A single key is not if its records name a user or request."""
    record = tables[0][1][0]
    is_table = any(name_match(key, "user") or names_request(key) or is_position(key) for key in record)
    is_list = kind in PAIR_KINDS and not (is_table or any(map(_are_records, record.values())))
    return len(tables) > 1 or is_list or (_has_digit(entries) and not any(map(names_user, record)))


def _has_digit(texts: Iterable[str]) -> bool:
    return any(map(str.isdigit, "".join(texts)))


def _is_wrapped(entries: _Record, kind: Kind) -> bool:
    """Whether an object under the only key is a table, and not the scores of one user's items."""
    return (kind not in PAIR_KINDS and len(entries) > 1) or all(
        isinstance(value, dict | list) for value in entries.values()
    )
