"""Tables out. Ids are written exactly as they were read."""

import io
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

from provfair.core.errors import OptionError
from provfair.files.atomic import atomic_write, check_output

if TYPE_CHECKING:
    import polars as pl

TableKind = Literal["csv", "tsv", "parquet"]

TABLE_ENDINGS: dict[str, TableKind] = {".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"}
_ROWS_AT_ONCE = 2**18


@dataclass(frozen=True)
class TableOutput:
    """Where a table will go. Nothing is opened until there is something to write."""

    kind: TableKind
    open: Callable[[], AbstractContextManager[BinaryIO]]

    @classmethod
    def at(cls, path: str | os.PathLike[str], inputs: Iterable[object] = ()) -> "TableOutput":
        """A file of the kind that its ending says, written atomically."""
        if os.fspath(path) == "-":
            raise OptionError("This table cannot go to `-`. Name a file, or /dev/stdout.")
        if (kind := TABLE_ENDINGS.get(Path(path).suffix.lower() or ".csv")) is None:
            raise OptionError(
                f"Cannot write a table as {os.fspath(path)}. End it in {', '.join(TABLE_ENDINGS)}."
            )
        check_output(path, inputs)
        return cls(kind, partial(atomic_write, path))


def write_table(frame: "pl.DataFrame", file: BinaryIO, kind: TableKind) -> None:
    # Through `file.write`, so that a full disk or a closed pipe raises Python's own error, with its number.
    if kind == "parquet":
        frame.write_parquet(content := io.BytesIO())
        file.write(content.getbuffer())
        return
    _write_text([frame], file, kind)


def write_pieces(pieces: Iterable["pl.DataFrame"], file: BinaryIO, kind: TableKind, scratch: Path) -> None:
    """Write one table that comes in pieces. For Parquet, Polars joins them in the folder `scratch`."""
    if kind != "parquet":
        _write_text(pieces, file, kind)
        return
    import polars as pl

    paths, whole = [], scratch / "whole.parquet"
    for number, piece in enumerate(pieces):
        paths.append(scratch / f"piece-{number}.arrow")
        piece.write_ipc(paths[-1], compression="lz4")
    pl.scan_ipc(paths, glob=False).sink_parquet(whole)
    with whole.open("rb") as content:
        shutil.copyfileobj(content, file)


def _write_text(pieces: Iterable["pl.DataFrame"], file: BinaryIO, kind: TableKind) -> None:
    separator = "\t" if kind == "tsv" else ","
    for number, piece in enumerate(pieces):
        for start in range(0, max(piece.height, 1), _ROWS_AT_ONCE):
            rows = piece.slice(start, _ROWS_AT_ONCE)
            file.write(rows.write_csv(separator=separator, include_header=not (number or start)).encode())
