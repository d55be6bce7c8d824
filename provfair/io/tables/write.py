"""Write a table that comes in blocks of rows. Ids are written exactly as they were read."""

import io
import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, cast

from provfair.core.errors import OptionError
from provfair.files.atomic import atomic_write, check_output

if TYPE_CHECKING:
    import polars as pl

TableKind = Literal["csv", "tsv", "parquet"]

TABLE_ENDINGS: dict[str, TableKind] = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"}
_ROWS_AT_ONCE = 2**18


def check_table_path(path: str | os.PathLike[str], inputs: Iterable[object] = ()) -> TableKind:
    """Refuse a bad path before the work starts. Returns the format that its ending names."""
    if os.fspath(path) == "-":
        raise OptionError("This table cannot go to `-`. Name a file, or /dev/stdout.")
    if (kind := TABLE_ENDINGS.get(Path(path).suffix.lower() or ".csv")) is None:
        raise OptionError(f"Cannot write a table as {os.fspath(path)}. End it in {', '.join(TABLE_ENDINGS)}.")
    check_output(path, inputs)
    return kind


def save_table(blocks: Iterable["pl.DataFrame"], path: str | os.PathLike[str]) -> None:
    """Write a file atomically."""
    kind = check_table_path(path)
    with atomic_write(path) as file:
        write_table(blocks, file, kind)


def write_table(blocks: Iterable["pl.DataFrame"], file: BinaryIO, kind: TableKind) -> int:
    """Write one or more blocks with the same columns, and return the number of rows."""
    heights = []

    def slices() -> Iterable["pl.DataFrame"]:
        for block in blocks:
            heights.append(block.height)
            yield from block.iter_slices(_ROWS_AT_ONCE) if block.height else [block]

    if kind == "parquet":
        _write_parquet(slices(), file)
    else:
        # Through a buffer, so that a full disk or a closed pipe raises Python's own error, with its number.
        for number, rows in enumerate(slices()):
            text = io.BytesIO()
            rows.write_csv(text, separator="\t" if kind == "tsv" else ",", include_header=not number)
            file.write(text.getbuffer())
    return sum(heights)


def _write_parquet(blocks: Iterable["pl.DataFrame"], file: BinaryIO) -> None:
    from polars.io.plugins import register_io_source

    first, sink = next(rest := iter(blocks)), _Sink(file)
    table = register_io_source(lambda *_: chain([first], rest), schema=first.schema)
    try:
        # The default level of zstd takes half as long again, for a file that is a tenth smaller.
        table.sink_parquet(cast(BinaryIO, sink), compression_level=1, row_group_size=_ROWS_AT_ONCE)
    finally:
        if sink.error:
            raise sink.error from None


class _Sink(io.RawIOBase):
    """Remembers a failed write, which Polars would report as an invalid Parquet file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return self._file.write(data)
        except OSError as error:
            self.error = error
            raise
