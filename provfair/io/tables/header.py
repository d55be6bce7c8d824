"""Where a table starts among the first rows of a file, and whether it starts with a header."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.io.tables.names import Match, is_familiar, is_plain_name, name_key, name_match

Row = Sequence[str]

_MOST_TITLE_ROWS = 30
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


def used_width(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def is_total(row: Sequence[str | None]) -> bool:
    """Whether a last row is a spreadsheet's sums."""
    label, *sums = filter(None, row)
    return bool(sums and _TOTAL.fullmatch(label)) and all(map(_NUMBER.fullmatch, sums))


@dataclass(frozen=True)
class Head:
    """A file's first rows and their lines. `asked_for` are the keys of the names that options mention."""

    name: str
    lines: Sequence[int]
    rows: Sequence[Row]
    asked_for: Collection[str] = ()

    def start(self, header: str) -> tuple[int, bool]:
        """The first row of the table proper, below any title, and whether it is a header.

        >>> Head("a.csv", [1, 2, 3], [["Ratings, May"], ["userId", "movieId"], ["1", "31"]]).start("auto")
        (1, True)
        >>> Head("a.csv", [1, 2], [["u1", "i31"], ["u1", "i7"]]).start("auto")
        (0, False)
        """
        # Without a header nothing marks `Alien,,` as a title, so only rows that lack cells are passed over.
        unheaded = self._first_wide(filled=1), False
        if header == "no":
            return unheaded
        names = [self._count_names(place) for place in range(min(len(self.rows), _MOST_TITLE_ROWS))]
        full = next((place for place, row in enumerate(self.rows) if self._is_full(row)), len(names))
        if (most := max(names[: full + 1])) >= 2:
            return names.index(most), True
        if self._width == 1:  # A title above a single column may hold the separator.
            below = next(place for place, row in enumerate(self.rows) if used_width(row) == 1)
            titles = self.rows[:below]
            if (
                titles
                and name_match(self.rows[below][0], "item") >= Match.EXACT
                and not any(map(self._begins_as_data, titles))
            ):
                return below, True
        first = self._first_wide(filled=2)
        if header == "yes":
            return first, True
        if max(names) >= 2:
            raise self._unclear(names.index(max(names)), "If it is the header, remove the lines above it")
        if (headed := self._is_header(first)) is None:
            raise self._unclear(first, f"If it is the header, give {option('header', 'yes')}")
        return (first, True) if headed else unheaded

    @cached_property
    def _width(self) -> int:
        return mode(map(used_width, reversed(self.rows)))

    @cached_property
    def _filled(self) -> int:
        return mode(sum(map(bool, row)) for row in reversed(self.rows))

    def _begins_as_data(self, row: Row) -> bool:
        rows = self.rows
        return _are_alike(row[0], rows[-2 if len(rows) > 1 and is_total(rows[-1]) else -1][0])

    def _is_full(self, row: Row) -> bool:
        """Whether a row fills the table's width as the others do, and so is no title."""
        is_filled = used_width(row) == self._width and sum(map(bool, row)) >= max(self._filled, 2)
        return is_filled or self._begins_as_data(row)

    def _first_wide(self, filled: int) -> int:
        """The first row that is as wide as the table, or that begins like data.

        A short row that begins like data is not a title. It is kept, so that the error can name its line.
        """
        for place, row in enumerate(self.rows):
            is_wide = len(row) >= self._width and sum(map(bool, row)) >= min(filled, self._width)
            if is_wide or self._begins_as_data(row):
                return place
        return 0

    def _columns_below(self, place: int) -> list[tuple[str, list[str]]]:
        """Each filled cell of a row, with those below it. Files joined end to end repeat their header."""
        row = self.rows[place]
        below = [other for other in self.rows[place + 1 :] if other != row]
        return [
            (cell, [other[column] for other in below if column < len(other) and other[column]])
            for column, cell in enumerate(row)
            if cell
        ]

    def _count_names(self, place: int) -> int:
        row = self.rows[place]
        if self._begins_as_data(row):
            return 0
        words = (cell for cell in row if cell and not _NUMBER.fullmatch(cell))
        named = {cell for cell in words if name_key(cell) in self.asked_for or is_plain_name(cell)}
        names = len(named) and sum(
            cell in named and cell not in cells_below for cell, cells_below in self._columns_below(place)
        )
        # One familiar word beside a number is a film called "Time", unless it heads ids, as in `item,1,2`.
        heads_ids = max(name_match(row[0], "item"), name_match(row[0], "user")) >= Match.EXACT
        is_doubtful = names == 1 and any(map(_NUMBER.fullmatch, row)) and not heads_ids
        return 0 if is_doubtful else names

    def _is_header(self, place: int) -> bool | None:
        """Whether this row is a header, or None if that is unclear."""
        row, columns = self.rows[place], self._columns_below(place)
        # A label may be its column's name too, as `local` is, but no id is called `item` or `movie_id`.
        for cell, below in columns:
            is_sure = (
                name_key(cell) in ("item", "user")
                or max(name_match(cell, "item"), name_match(cell, "user")) is Match.ID
            )
            if is_sure and cell not in below:
                return True
        if self._begins_as_data(row) or any(c in below and not _NUMBER.fullmatch(c) for c, below in columns):
            return False
        if self._count_names(place):
            return True
        if any(map(_NUMBER.fullmatch, row)):
            return False
        if any(below and not _has_digit(cell) and all(map(_has_digit, below)) for cell, below in columns):
            return True
        if any(_are_alike(cell, other) for cell, below in columns for other in below):
            return False
        # A word that stands once, above values that repeat, may be their name or a rare one of them.
        if any(is_familiar(cell) or len(set(below)) < len(below) for cell, below in columns):
            return None
        return False

    def _unclear(self, place: int, remedy: str) -> InputError:
        return InputError(
            f"{self.name}, line {self.lines[place]}: {sample(self.rows[place])} could be a header or data. "
            f"{remedy}; if it is data, give {option('header', 'no')}. {option('header')} holds for every "
            "text table, so where they differ, start this one with a header such as item,gender or "
            "user,item."
        )


def _has_digit(cell: str) -> bool:
    return "9" in _shape(cell)


def _are_alike(cell: str, other: str) -> bool:
    """Whether two cells are ids of the same pattern, such as u1 and u27."""
    return _has_digit(cell) and _shape(cell) == _shape(other)


def _shape(cell: str) -> str:
    """
    >>> _shape("user_17"), _shape("-0.25")
    ('a_9', '9')
    """
    return "9" if _NUMBER.fullmatch(cell) else re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", cell[:100]))
