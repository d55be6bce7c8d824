"""A table as stretches of rows that each fit in memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from provfair.files.source import Input
from provfair.io.tables.cache import remembered
from provfair.io.tables.frames import one_row_per_item
from provfair.io.tables.options import TableOptions
from provfair.io.tables.parquet import ParquetFiles
from provfair.io.tables.read import read_table
from provfair.io.tables.table import Table

ROWS_PER_PIECE = 2**21
_ROW_BYTES = 64  # A wider row counts as several.
_ROWS_SAMPLED = 2_000


@dataclass(frozen=True, eq=False)
class Pieces:
    """Each of `readers` gives one piece. Only Parquet on disk can be read by another process, or in parts.

    Attributes:
        pairs: about how many rows there are once a row that holds a list is spread over several.
        load: how many pieces' worth of memory the table takes.
    """

    readers: list[Callable[[], Table]]
    on_disk: bool
    pairs: int
    load: float

    @classmethod
    def of(cls, source: Input, options: TableOptions | None = None) -> "Pieces":
        if not source.is_parquet_on_disk:
            table = read_table(source, options or TableOptions(), of_pairs=True)
            pairs = len(one_row_per_item(table))
            return cls([lambda: table], False, pairs, pairs / ROWS_PER_PIECE)
        return remembered(source, TableOptions(), "pieces", lambda: cls._of_files(ParquetFiles.of(source)))

    @classmethod
    def _of_files(cls, files: ParquetFiles) -> "Pieces":
        rows = len(files)
        # From both ends and the middle, since a table is often sorted by how active its users are.
        starts = {max(end - _ROWS_SAMPLED, 0) for end in (0, rows // 2, rows)}
        samples = [one_row_per_item(files.read(start, start + _ROWS_SAMPLED)) for start in starts]
        sampled = len(samples) * min(rows, _ROWS_SAMPLED)
        weight = sum(max(len(each), each.cells.estimated_size() / _ROW_BYTES) for each in samples) / sampled
        size = math.ceil(ROWS_PER_PIECE / weight)
        readers: list[Callable[[], Table]] = [
            partial(files.read, start, start + size) for start in range(0, rows, size)
        ]
        return cls(readers, True, rows * sum(map(len, samples)) // sampled, rows / size)
