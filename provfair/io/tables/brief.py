"""The one line that a command prints for a file that it read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from provfair.core.text import count, first_few

_WIDTH = 70  # what is left of 80 columns after the command's name


@dataclass(frozen=True)
class FileLine:
    """`columns` are those that were used, and `remarks` say what became of the rows."""

    name: str
    rows: int
    columns: Sequence[str]
    remarks: Sequence[str] = ()

    def saying(self, *remarks: str) -> "FileLine":
        return replace(self, remarks=(*self.remarks, *remarks))

    def __str__(self) -> str:
        """With as many of the columns as fit.

        >>> print(FileLine("data/ratings.csv", 1200, ["user", "movie"]).saying("3 left out"))
        ratings.csv: 1,200 rows (user, movie), 3 left out.
        """
        start = f"{PurePath(self.name).name}: {count(self.rows, 'row')}"
        end = "".join(f", {remark}" for remark in self.remarks) + "."
        for most in range(min(len(self.columns), _WIDTH), 0, -1):
            if len(line := f"{start} ({first_few(self.columns, most)}){end}") <= _WIDTH:
                return line
        return start + end
