"""Parquet: one file, or a folder of parts that count as one table. Any stretch of rows can be read alone."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import polars as pl

from provfair.core.errors import InputError
from provfair.core.text import sample
from provfair.files.source import Input
from provfair.io.tables.folder import partition_values, parts_in
from provfair.io.tables.frames import reading, table_of
from provfair.io.tables.table import Parts, Table

_FORM = "Parquet"


@dataclass(frozen=True, eq=False)
class ParquetFiles:
    """The files of a table on disk that have rows, as their footers describe them."""

    name: str
    paths: tuple[Path, ...]
    parts: Parts
    partitions: tuple[dict[str, str | None], ...]

    @classmethod
    def of(cls, source: Input) -> "ParquetFiles":
        assert isinstance(source.content, Path)
        root = source.content
        within = parts_in(root) if root.is_dir() else [Path()]
        names, paths, partitions, sizes, first_columns = [], [], [], [], None
        for part in within:
            name, path = (
                str(Path(source.name) / part) if part.parts else source.name,
                (root / part).absolute(),
            )
            with reading(name, _FORM):
                rows = _scan(path)
                size, columns = rows.select(pl.len()).collect().item(), rows.collect_schema().names()
            if not size:
                continue
            names.append(name)
            paths.append(path)
            sizes.append(size)
            # A writer may keep a partition's column in the file as well.
            partitions.append(
                {key: text for key, text in partition_values(part).items() if key not in columns}
            )
            columns += partitions[-1]
            first_columns = first_columns or columns
            if set(columns) != set(first_columns):
                raise InputError(
                    f"{name} has the columns {sample(columns, 12)}, and {names[0]} has "
                    f"{sample(first_columns, 12)}. Keep only the parts of one table in {source.name}."
                )
        if not paths:
            raise InputError(f"{source.name} has no rows.")
        parts = Parts(tuple(names), (0, *accumulate(sizes)))
        return cls(source.name, tuple(paths), parts, tuple(partitions))

    def __len__(self) -> int:
        return self.parts.starts[-1]

    def read(self, start: int, stop: int) -> Table:
        """The rows from `start` up to `stop`, numbered as in the whole table."""
        starts, stop, frames = self.parts.starts, min(stop, len(self)), []
        for part in range(bisect_right(starts, start) - 1, bisect_left(starts, stop)):
            skipped = max(start - starts[part], 0)
            with reading(self.parts.names[part], _FORM):
                rows = _scan(self.paths[part]).slice(skipped, stop - starts[part] - skipped).collect()
            added = (pl.lit(text, pl.String).alias(key) for key, text in self.partitions[part].items())
            frames.append(rows.with_columns(added))
        with reading(self.name, "a folder of Parquet parts"):
            table = table_of(self.name, pl.concat(frames, how="diagonal_relaxed"), _FORM)
        lines = table.lines if len(self) < 2**32 else table.lines.cast(pl.Int64)
        return replace(table, lines=lines + start, parts=self.parts)


def read_parquet(source: Input) -> Table:
    if isinstance(source.content, Path):
        files = ParquetFiles.of(source)
        return files.read(0, len(files))
    with reading(source.name, _FORM), source.open() as file:
        return table_of(source.name, pl.read_parquet(file), _FORM)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)
