"""JSON as a table: records, records inside a wrapper, columns, or a mapping from ids."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from provfair.core.errors import InputError
from provfair.core.options import each
from provfair.core.text import quoted
from provfair.io.tables.frames import read_errors, series_of, table_of
from provfair.io.tables.names import Role, fit, is_position, names_request
from provfair.io.tables.options import PAIR_KINDS, Kind, TableOptions
from provfair.io.tables.table import RECIPES, Table

_SECOND_LINE = re.compile(rb"\s*\{.*\}\s*\n\s*\{")
_BLANKS = re.compile(r"\s*")
_Record = dict[str, Any]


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
        return table_of(name, _from_records([r for part in documents for r in _as_list(part)]), "JSON lines")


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
    tables = list(_tables_in(entries))
    are_alike = are_nested and len({type(value) for value in values}) == 1
    if tables and not (are_alike and (len(tables) > 1 or _is_one_list(entries, tables[0][0], kind))):
        # A wrapper, such as {"took": 3, "hits": {"hits": [...]}}. Its other keys hold for every row.
        rows = _from_records(
            max(tables, key=lambda records: (_names_columns(records[0], kind), len(records)))
        )
        return rows.with_columns(
            pl.lit(value).alias(f"{key}_wrapper" if key in rows.columns else key)
            for key, value in entries.items()
            if not isinstance(value, dict | list)
        )
    if len(values) == 1 and isinstance(values[0], dict) and _is_wrapped(values[0], kind):
        return _from_object(values[0], options, kind)
    return _from_mapping(entries, options, kind)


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
            rows = list(map(_as_record, _as_list(value)))
        rows = rows or [{}] * (kind == "lists")  # In lists, a user with nothing keeps one row.
        keys += [key] * len(rows)
        records += rows
    frame = _from_records(records)
    owner: Role = (
        "provider" if kind == "attributes" else "item" if kind in ("providers", "exclude") else "user"
    )
    is_named = any(fit(column, owner) >= 3 for column in frame.columns)
    return pl.DataFrame([pl.Series("key of the JSON object" if is_named else owner, keys), *frame])


def _as_record(member: Any) -> _Record:
    if isinstance(member, list):
        return dict(zip(("item", "score"), member, strict=True))
    return member if isinstance(member, dict) else {"item": member}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _names_columns(entries: _Record, kind: Kind) -> bool:
    """Whether the keys are the names of columns, and not ids or the parts of a wrapper."""
    names = [key for key in entries if not any(map(str.isdigit, key))]
    has_key = any(fit(name, "item") or fit(name, "provider") or fit(name, "user") for name in names)
    is_plural = not any(isinstance(value, str | int) or _are_records(value) for value in entries.values())
    has_pair = sum(fit(name, "user") > 0 or fit(name, "item") > 0 for name in names) > 1
    if kind in PAIR_KINDS:
        return has_pair and (is_plural or any(fit(name, "user") for name in names))
    return has_key and len(entries) > 1 and not any(map(_are_records, entries.values()))


def _tables_in(entries: _Record) -> Iterator[list[_Record]]:
    """Each list of records in an object."""
    for value in entries.values():
        if isinstance(value, dict):
            yield from _tables_in(value)
        elif _are_records(value):
            yield value


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_one_list(entries: _Record, record: _Record, kind: Kind) -> bool:
    """Whether the only key that has records is their user. Rows that name a user or a request have no need."""
    is_table = any(fit(key, "user") or names_request(key) or is_position(key) for key in record)
    is_list = all(isinstance(value, list | None) for value in entries.values())
    is_nested = any(map(_are_records, record.values()))
    is_id = any(map(str.isdigit, "".join(entries)))
    return kind in PAIR_KINDS and is_list and (is_id or not (is_table or is_nested))


def _is_wrapped(entries: _Record, kind: Kind) -> bool:
    """Whether an object under the only key is a table, and not the scores of one user's items."""
    return kind not in PAIR_KINDS or all(isinstance(value, dict | list) for value in entries.values())
