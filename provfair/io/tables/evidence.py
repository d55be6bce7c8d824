"""What the chunks of a table show about the whole of it. Nothing is decided until they are all added up."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import polars as pl

from provfair.core.errors import InputError
from provfair.data.arrays import Bools
from provfair.io.tables.table import Question, Table


@dataclass
class Evidence:
    """Adding the evidence of chunks in order gives the same, wherever the chunks end.

    Attributes:
        sums: counts by name, such as that of the `rows`.
        firsts: for each thing that was observed, a sentence about the first cell that showed it.
        readings: for each question, the names of the ways to read its column, with the likeliest first.
    """

    sums: Counter[Hashable] = field(default_factory=Counter)
    firsts: dict[Hashable, str] = field(default_factory=dict)
    readings: dict[Question, tuple[str, ...]] = field(default_factory=dict)
    _kept: dict[Hashable, list[pl.DataFrame]] = field(default_factory=dict)

    def add(self, later: "Evidence") -> None:
        self.sums.update(later.sums)
        self.firsts = later.firsts | self.firsts
        self.readings |= later.readings
        for key, frames in later._kept.items():
            (kept := self._kept.setdefault(key, [])).extend(frames)
            if sum(map(len, kept[1:])) > len(
                kept[0]
            ):  # Memory follows the distinct rows, and not the chunks.
                kept[:] = [self.rows(key)]

    def keep(self, key: Hashable, rows: pl.DataFrame) -> None:
        self._kept.setdefault(key, []).append(rows)

    def rows(self, key: Hashable) -> pl.DataFrame:
        """The distinct rows that were kept under this key, in order."""
        return pl.concat(self._kept.get(key, [pl.DataFrame()])).unique(maintain_order=True)

    def witness(self, key: Hashable, table: Table, cells: pl.Series | Bools, column: str, text: str) -> None:
        """Remember the first of these cells, if there is any, with a `text` about it."""
        if key not in self.firsts and cells.any():
            self.firsts[key] = f"{table.first_cell(cells, column)}. {text}"

    def refuse(self, key: Hashable) -> None:
        if key in self.firsts:
            raise InputError(self.firsts[key])

    def choose(
        self,
        table: Table,
        question: Question,
        attempts: Mapping[str, pl.Series | None],
        problem: str,
        doubts: Mapping[tuple[str, str], str],
    ) -> str:
        """The reading to take for this chunk, until `settled` has seen them all.

        Args:
            attempts: the column under each reading. It is null where a cell does not fit, or None if none do.
            problem: what to say of a cell that does not fit.
            doubts: what to say if both readings of a pair fit the whole table, and give different values.
        """
        column = question[0]
        is_filled, misfits = table.cells[column].is_not_null(), {}
        for name, values in attempts.items():
            misfits[name] = is_filled if values is None else is_filled & values.is_null()
            self.witness(("misfit", question, name), table, misfits[name], column, problem)
        best = min(misfits, key=lambda name: (misfits[name].sum(), name != table.readings.get(question)))
        table.refuse(misfits[best], column, problem)
        for (one, other), doubt in doubts.items():
            if (values := attempts[one]) is not None and (others := attempts[other]) is not None:
                self.witness(("doubt", question, one, other), table, values != others, column, doubt)
        self.readings[question] = tuple(attempts)
        self.sums["read as", question, best] += 1
        return best

    def settled(self) -> dict[Question, str]:
        """The reading that fits all of a column, for each column of which some chunk was read otherwise.

        If there is no such column, the table has been read rightly, unless another reading fits as well.
        """
        changed, doubts = {}, []
        for question, names in self.readings.items():
            used = [name for name in names if self.sums["read as", question, name]]
            fitting = [name for name in names if ("misfit", question, name) not in self.firsts]
            if not fitting:
                self.refuse(("misfit", question, used[0]))
            if used != fitting[:1]:
                changed[question] = fitting[0]
            doubts += [("doubt", question, fitting[0], other) for other in fitting[1:]]
        for doubt in () if changed else doubts:
            self.refuse(doubt)
        return changed
