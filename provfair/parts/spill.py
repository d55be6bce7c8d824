"""Rows on disk, divided so that each division can be read alone."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from provfair.data.arrays import Ints, offsets_of
from provfair.parts.workers import Scratch


@dataclass(frozen=True, eq=False)
class Spill:
    """One file of compressed frames end to end. A file for each would make pieces × shards of them."""

    path: Path
    ends: Ints

    @classmethod
    def of(cls, rows: pl.DataFrame, divisions: Ints, n_divisions: int, scratch: Scratch) -> "Spill":
        """Each row goes to its division. Within one, rows keep their order."""
        # NumPy sorts short integers by radix.
        order = np.argsort(divisions.astype(np.min_scalar_type(n_divisions)), kind="stable")
        offsets, ends = offsets_of(np.bincount(divisions, minlength=n_divisions)), [0]
        with (path := scratch.new_file()).open("xb") as file:
            for start, stop in pairwise(offsets):
                rows[order[start:stop]].write_ipc_stream(content := io.BytesIO(), compression="lz4")
                ends.append(ends[-1] + file.write(content.getbuffer()))
        return cls(path, np.array(ends))

    @property
    def n_divisions(self) -> int:
        return len(self.ends) - 1

    def division(self, number: int) -> "Span":
        return Span(self.path, int(self.ends[number]), int(self.ends[number + 1]))


@dataclass(frozen=True)
class Span:
    """Where one division of a spill stands."""

    path: Path
    start: int
    stop: int

    def read(self) -> pl.DataFrame:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return pl.read_ipc_stream(io.BytesIO(file.read(self.stop - self.start)))


def gathered(spans: Iterable[Span]) -> pl.DataFrame:
    """The rows of these spans, in their order."""
    return pl.concat([span.read() for span in spans], how="diagonal_relaxed", rechunk=True)
