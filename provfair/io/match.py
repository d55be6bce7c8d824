"""Whether two files mean the same things by their ids, and what a stage tells its user about them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count, sample
from provfair.data.arrays import Ints
from provfair.io.ids import IdCounts, Ids, positions
from provfair.io.tables.columns import TableReport

_TOO_MANY_TO_MISS = 1_000
_SMALL_ID = 100
_ROWS_PER_STRAY = 100
_RESPELLINGS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "One file writes whole numbers with a decimal point, as pandas does when a column has gaps": (
        lambda ids: ids.str.replace(r"[.,]0+$", "")
    ),
    "One file has lost its leading zeros, as happens in a spreadsheet": (
        lambda ids: ids.str.strip_chars_start("0")
    ),
    "A spreadsheet has turned one file's ids into numbers such as 1.2E+07": (
        lambda ids: ids.cast(pl.Float64, strict=False).cast(pl.String).fill_null(ids)
    ),
    "The files differ in upper and lower case": lambda ids: ids.str.to_lowercase(),
    "The files spell accents differently": lambda ids: ids.str.normalize("NFKC"),
}


class Sizes(NamedTuple):
    """How many distinct ids two files share, and how many each has."""

    found: int
    first: int
    other: int


@dataclass(frozen=True, eq=False)
class IdMatch:
    """The ids in the rows of one file, against the distinct ids that another names.

    Where the ids are too many to hold, they are a sample of those that do not match, and `whole` counts all.
    """

    noun: str
    name: str
    ids: Ids | IdCounts
    other_name: str
    other: pl.Series
    whole: Sizes | None = None

    @cached_property
    def _places(self) -> Ints:
        return positions(self.ids.distinct, self.other)

    @property
    def sizes(self) -> Sizes:
        return self.whole or Sizes(int((self._places >= 0).sum()), len(self.ids.distinct), len(self.other))

    @property
    def misses_most_rows(self) -> bool:
        return bool(2 * self.ids.counts[self._places < 0].sum() > self.ids.counts.sum())

    @property
    def misses_most_of_both(self) -> bool:
        """Whether under half of the smaller file's ids are shared. A sample of the other file passes."""
        found, first, other = self.sizes
        return 2 * found < min(first, other)

    @property
    def are_of_two_kinds(self) -> bool:
        """Whether the ids' form shows a mismatch. This is for files that may rightly share few ids."""
        found, first, other = self.sizes
        unlike = _are_whole(self.ids.distinct) != _are_whole(self.other)
        if not found and (unlike or min(first, other) >= _TOO_MANY_TO_MISS):
            return True
        return self._likely_cause(*self._unmatched()) is not None

    @property
    def is_misspelled(self) -> bool:
        """Whether many rows fail to match only because one file writes its ids in another way."""
        unmatched, other = self._unmatched()
        if not len(unmatched) or not len(other):
            return False
        rows = self.ids.counts[self._places < 0]
        alike = (
            respell(unmatched).is_in(respell(other).implode()).to_numpy() for respell in _RESPELLINGS.values()
        )
        # Among thousands of unmatched ids, a few look alike by chance.
        return any(
            2 * flags.sum() > min(len(unmatched), len(other))
            and _ROWS_PER_STRAY * rows[flags].sum() > self.ids.counts.sum()
            for flags in alike
        )

    def summary(self) -> str:
        found, first, other = self.sizes
        return (
            f"{self.noun.capitalize()}s in both: {found:,}, of {first:,} in {self.name} "
            f"and {other:,} in {self.other_name}."
        )

    def notes(self) -> list[str]:
        """Ids that are kept apart although they look like one id, written in two ways."""
        unmatched, other = self._unmatched()
        return [
            f"{count(len(alike), self.noun)} of {self.name}, such as {sample(alike, 2)}, would match "
            f"{self.other_name} if written alike. {cause}."
            for cause, respell in _RESPELLINGS.items()
            if len(unmatched)
            and len(other)
            and len(alike := unmatched.filter(respell(unmatched).is_in(respell(other).implode())))
        ][:1]

    def refusal(self) -> InputError:
        unmatched, other = self._unmatched()
        return InputError(
            f"The {self.noun} ids of {self.name} and {self.other_name} do not match: only "
            f"{self.sizes.found:,} of {count(self.sizes.first, self.noun)} in the first are in the second. "
            f"{self.name} has {sample(unmatched)}; "
            f"{self.other_name} has {sample(other if len(other) else self.other)}. "
            f"{self._likely_cause(unmatched, other) or self._remedy()}"
        )

    def _remedy(self) -> str:
        labels = "" if self.noun == "user" else "; their labels may be empty"
        return (
            f"If a column is the wrong one, choose another with {option('column', self.noun + '=NAME')}. If "
            f"a file is incomplete, add the missing {self.noun}s{labels}."
        )

    def _unmatched(self) -> tuple[pl.Series, pl.Series]:
        unnamed = np.ones(len(self.other), np.bool_)
        unnamed[self._places[self._places >= 0]] = False
        return self.ids.distinct.filter(self._places < 0), self.other.filter(unnamed)

    def _likely_cause(self, unmatched: pl.Series, other: pl.Series) -> str | None:
        def explains(respell: Callable[[pl.Series], pl.Series]) -> bool:
            return 2 * respell(unmatched).is_in(respell(other).implode()).sum() > min(
                len(unmatched), len(other)
            )

        for cause, respell in _RESPELLINGS.items():
            if explains(respell):
                return f"{cause}. Write the ids alike in both."
        if _are_whole(unmatched) != _are_whole(other) and explains(lambda ids: ids.str.extract(r"(\d+)")):
            return "One file has bare numbers, where the other has letters too. Write the ids alike in both."
        sides = (self.name, self.ids.distinct), (self.other_name, self.other)
        rows = max(self.sizes)
        for (name, ids), (_, real_ids) in (sides, sides[::-1]):
            if _are_row_numbers(ids, rows) and not _are_row_numbers(real_ids, 2 * rows + _SMALL_ID):
                return (
                    f"Those of {name} look like row numbers. Map them back to the real ids, or choose "
                    f"another column with {option('column', self.noun + '=NAME')}."
                )
        return None


def _are_whole(ids: pl.Series) -> bool:
    return not ids.cast(pl.Int64, strict=False).has_nulls()


def _are_row_numbers(ids: pl.Series, rows: int) -> bool:
    return _are_whole(ids) and ids.cast(pl.Int64).is_between(0, rows).all()


@dataclass
class ReadReport:
    """A report on the tables that were read. `summary` has everything, and `brief` a line for each file."""

    summary: list[str] = field(default_factory=list)
    brief: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reports: list[TableReport] = field(default_factory=list)

    def add(self, *reports: TableReport) -> None:
        for report in reports:
            self.reports.append(report)
            self.summary += report.summary
            self.brief.append(str(report.brief))
            self.notes += report.notes

    def say(self, line: str) -> None:
        """Add a line to both the summary and its brief form."""
        self.summary.append(line)
        self.brief.append(line)

    def check(self, match: IdMatch, failed: bool) -> None:
        """Raise an error if two files' ids do not match, and else report how many they share."""
        if failed or match.is_misspelled:
            raise match.refusal()
        self.summary.append(match.summary())
        self.notes += match.notes()
