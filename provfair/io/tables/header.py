"""Where a table starts among the first rows of a file, and whether it starts with a header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from provfair.io.tables.names import fit, is_familiar, name_key

Row = Sequence[str]

_MOST_TITLE_ROWS = 30
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


def used_width(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def find_start(rows: Sequence[Row], asked_for: Collection[str]) -> tuple[int, bool]:
    """The first row of the table proper, below any title, and whether it is a header.

    `asked_for` are the keys of the column names that options mention.

    >>> find_start([["Ratings, May"], ["userId", "movieId"], ["1", "31"]], ())
    (1, True)
    >>> find_start([["u1", "i31"], ["u1", "i7"]], ())
    (0, False)
    """
    data = rows[-2] if len(rows) > 1 and is_total(rows[-1]) else rows[-1]
    names = [
        0 if _begin_alike(row, data) else _count_names(row, asked_for) for row in rows[:_MOST_TITLE_ROWS]
    ]
    start, named = _first_full_row(rows, data), names.index(max(names))
    if names[named] >= 2:
        return named, True
    if _begin_alike(rows[start], data):
        return start, False
    return start, _count_names(rows[start], asked_for) > 0 or _is_words_over_numbers(
        rows[start], rows[start + 1 :]
    )


def is_total(row: Sequence[str | None]) -> bool:
    """Whether a last row is a spreadsheet's sums."""
    label, *sums = filter(None, row)
    return bool(sums and _TOTAL.fullmatch(label)) and all(map(_NUMBER.fullmatch, sums))


def _count_names(row: Row, asked_for: Collection[str]) -> int:
    words = [cell for cell in row if cell and not _NUMBER.fullmatch(cell)]
    names = sum(name_key(cell) in asked_for or is_familiar(cell) for cell in words)
    # One familiar word beside a number is a film called "Time", unless it heads the ids, as in `item,1,2`.
    is_doubtful = names == 1 and any(map(_NUMBER.fullmatch, row)) and fit(row[0], "item") < 3
    return 0 if is_doubtful else names


def _first_full_row(rows: Sequence[Row], data: Row) -> int:
    """A short row that begins as the data does is no title: it stays, to be refused by its line."""
    usual_width = Counter(map(used_width, reversed(rows))).most_common(1)[0][0]
    for place, row in enumerate(rows):
        is_full = len(row) >= usual_width and sum(map(bool, row)) >= min(2, usual_width)
        if is_full or _begin_alike(row, data):
            return place
    return 0


def _is_words_over_numbers(row: Row, below: Sequence[Row]) -> bool:
    if any(map(_NUMBER.fullmatch, row)):
        return False
    for place, cell in enumerate(row):
        shapes = {_shape(other[place]) for other in below if place < len(other) and other[place]}
        if cell and "9" not in _shape(cell) and shapes and all("9" in shape for shape in shapes):
            return True
    return False


def _begin_alike(row: Row, other: Row) -> bool:
    """Whether two rows begin with ids of one make, such as u1 and u27."""
    return "9" in _shape(row[0]) and _shape(row[0]) == _shape(other[0])


def _shape(cell: str) -> str:
    """
    >>> _shape("user_17"), _shape("-0.25")
    ('a_9', '9')
    """
    return "9" if _NUMBER.fullmatch(cell) else re.sub(r"\d+", "9", re.sub(r"[^\W\d_]+", "a", cell[:100]))
