"""Any source to a table. Its kind is told by its content, never by its name."""

import re
from pathlib import Path

from provfair.core.errors import InputError
from provfair.files.source import Source, as_input
from provfair.io.tables import frames
from provfair.io.tables.content import first_bytes, read_text
from provfair.io.tables.delimited import read_delimited
from provfair.io.tables.options import TableOptions
from provfair.io.tables.parquet import read_parquet
from provfair.io.tables.table import Table

_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')
_NOT_TABLES = {
    b"PK\x03\x04": "a run, a workbook or another ZIP archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b"\x93NUMPY": "a NumPy array",
    b"ARROW1": "an Arrow file",
    b"%PDF": "a PDF",
}


def read_table(source: Source, options: TableOptions, of_pairs: bool = False) -> Table:
    """`of_pairs` says that the table holds lists or interactions, which have layouts of their own."""
    table = source if isinstance(source, Table) else _read(source, options, of_pairs)
    if not len(table):
        raise InputError(f"{table.name} has no rows.")
    return table


def _read(source: Source, options: TableOptions, of_pairs: bool) -> Table:
    source = as_input(source)
    if not isinstance(source.content, Path | bytes):
        return frames.read_frame(source.name, source.content)
    if source.is_parquet:
        return read_parquet(source)
    start = first_bytes(source)
    for mark, kind in _NOT_TABLES.items():
        if start.startswith(mark):
            raise InputError(f"{source.name} is {kind}, where a table is needed. Give it as CSV or Parquet.")
    text, encoding = read_text(source, options.encoding)
    if _JSON.match(text):
        return frames.read_json(source.name, text)
    return read_delimited(source.name, text, encoding, options, of_pairs)
