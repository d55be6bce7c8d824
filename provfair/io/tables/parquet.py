"""Parquet: one file, or a folder of parts that count as one table. Any stretch of rows can be read alone."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import polars as pl

from provfair.errors import InputError
from provfair.io.source import PARQUET_ENDINGS, Input
from provfair.io.tables.frames import reading, table_of
from provfair.io.tables.table import Parts, Table
from provfair.text import sample

_FORM = "Parquet"


@dataclass(frozen=True, eq=False)
class ParquetFiles:
    """The files of a table on disk that have rows, as their footers describe them."""

    name: str
    paths: tuple[Path, ...]
    parts: Parts
    partitioned: bool

    @classmethod
    def of(cls, source: Input) -> "ParquetFiles":
        assert isinstance(source.content, Path)
        root = source.content
        within = _parts_in(root) if root.is_dir() else [Path()]
        partitioned = "=" in str(within[0].parent)
        names, paths, sizes, first_columns = [], [], [], None
        for part in within:
            name, path = (
                str(Path(source.name) / part) if part.parts else source.name,
                (root / part).absolute(),
            )
            with reading(name, _FORM):
                rows = _scan(path, partitioned)
                size, columns = rows.select(pl.len()).collect().item(), rows.collect_schema().names()
            if not size:
                continue
            names.append(name)
            paths.append(path)
            sizes.append(size)
            first_columns = first_columns or columns
            if set(columns) != set(first_columns):
                raise InputError(
                    f"{name} has the columns {sample(columns, 12)}, and {names[0]} has "
                    f"{sample(first_columns, 12)}. Keep only the parts of one table in {source.name}."
                )
        if not paths:
            raise InputError(f"{source.name} has no rows.")
        return cls(source.name, tuple(paths), Parts(tuple(names), (0, *accumulate(sizes))), partitioned)

    def __len__(self) -> int:
        return self.parts.starts[-1]

    def read(self, start: int, stop: int) -> Table:
        """The rows from `start` up to `stop`, numbered as in the whole table."""
        starts, stop, frames = self.parts.starts, min(stop, len(self)), []
        for part in range(bisect_right(starts, start) - 1, bisect_left(starts, stop)):
            skipped = max(start - starts[part], 0)
            with reading(self.parts.names[part], _FORM):
                rows = _scan(self.paths[part], self.partitioned)
                frames.append(rows.slice(skipped, stop - starts[part] - skipped).collect())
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


def _scan(path: Path, partitioned: bool) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=partitioned)


def _parts_in(folder: Path) -> list[Path]:
    """The parts of a folder in order, without the markers and checksums that Spark leaves beside them."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in PARQUET_ENDINGS)
    within = (path.relative_to(folder) for path in paths if path.is_file())
    parts = [path for path in within if not any(step[0] in "._" for step in path.parts)]
    if not parts:
        raise InputError(f"{folder} is a folder with no Parquet parts in it. Name a file.")
    return parts
