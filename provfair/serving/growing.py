"""Arrays that grow with the catalog.

Each is longer than its content, and its last entry is spare. The number -1 therefore stands for an unknown
item, or for no provider, and needs no branch.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from provfair.data.arrays import Floats, Ints

Array = TypeVar("Array", bound=NDArray[Any])

NOBODY = -1


def with_spare(values: Array, fill: float = 0) -> Array:
    return np.append(values, values.dtype.type(fill))  # type: ignore[return-value]


def grown(array: Array, size: int, fill: float = 0) -> Array:
    """The array with room for `size` entries. It doubles, so that adding one takes constant time."""
    if size < len(array):
        return array
    return np.pad(array[:-1], (0, 2 * size - len(array) + 2), constant_values=fill)  # type: ignore[return-value]


def fill_hole(array: NDArray[Any], hole: int, last: int) -> None:
    """Move the last entry of the content into the hole, and make its own place spare."""
    array[hole] = array[last]
    array[last] = array[-1]


class Cells(NamedTuple):
    """Some items' providers, end to end. `owners` are their items' places, unless each item has one."""

    members: Ints
    owners: Ints | None = None
    parts: Floats | None = None

    def split(self, by_item: Floats) -> Floats:
        """Each member's even part of its item's value."""
        return by_item if self.parts is None else by_item[self.owners] * self.parts

    def mean(self, by_member: Floats) -> Floats:
        """Each item's mean over its members."""
        if self.owners is None or self.parts is None:
            return by_member
        return np.bincount(self.owners, by_member * self.parts).astype(np.float64, copy=False)


class Links:
    """Each item's providers, as tuples and as arrays. An item with none has the one cell `NOBODY`."""

    def __init__(self, rows: Sequence[tuple[int, ...]]) -> None:
        self.rows = list(rows)
        self._pack()

    def _pack(self) -> None:
        filled = [row or (NOBODY,) for row in self.rows]
        lengths = np.fromiter(map(len, filled), np.intp, len(filled))
        self._cells = with_spare(np.fromiter(chain.from_iterable(filled), np.intp), NOBODY)
        self._starts, self._lengths = with_spare(np.cumsum(lengths) - lengths, -1), with_spare(lengths, 1)
        self._used, self._has_several = len(self._cells) - 1, bool((lengths > 1).any())
        self._repack_at = 2 * self._used + 100

    def of(self, item: int) -> tuple[int, ...]:
        return self.rows[item] if item >= 0 else ()

    def set(self, item: int, providers: tuple[int, ...]) -> None:
        """`item` is a known item, or the next one."""
        self.rows[item : item + 1] = [providers]
        self._starts, self._lengths = grown(self._starts, item + 1, -1), grown(self._lengths, item + 1, 1)
        cells = providers or (NOBODY,)
        if self._starts[item] < 0 or self._lengths[item] < len(cells):
            self._starts[item], self._used = self._used, self._used + len(cells)
            self._cells = grown(self._cells, self._used, NOBODY)
        self._cells[self._starts[item] : self._starts[item] + len(cells)] = cells
        self._lengths[item] = len(cells)
        self._has_several |= len(cells) > 1
        if self._used > self._repack_at:  # most cells may have been abandoned
            self._pack()

    def drop(self, item: int) -> None:
        """The last item takes its number."""
        self.rows[item] = self.rows[-1]
        self.rows.pop()
        for array in (self._starts, self._lengths):
            fill_hole(array, item, len(self.rows))

    def cells(self, items: Ints) -> Cells:
        starts = self._starts[items]
        if not self._has_several:
            return Cells(self._cells[starts])
        lengths = self._lengths[items]
        owners = np.arange(len(items)).repeat(lengths)
        places = np.arange(len(owners)) + (starts + lengths - lengths.cumsum())[owners]
        return Cells(self._cells[places], owners, (1 / lengths)[owners])
