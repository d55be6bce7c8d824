"""Tables out. Ids are written exactly as they were read."""

import io
from typing import TYPE_CHECKING, BinaryIO, Literal

if TYPE_CHECKING:
    import polars as pl

_ROWS_AT_ONCE = 2**18


def write_table(frame: "pl.DataFrame", file: BinaryIO, kind: Literal["csv", "tsv", "parquet"]) -> None:
    # Through `file.write`, so that a full disk or a closed pipe raises Python's own error, with its number.
    if kind == "parquet":
        frame.write_parquet(content := io.BytesIO())
        file.write(content.getbuffer())
        return
    separator = "\t" if kind == "tsv" else ","
    for start in range(0, max(frame.height, 1), _ROWS_AT_ONCE):
        rows = frame.slice(start, _ROWS_AT_ONCE)
        file.write(rows.write_csv(separator=separator, include_header=not start).encode())
