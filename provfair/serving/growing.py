"""Numbered things and their arrays, for a catalog that changes. Each change takes constant time on average.

An array is longer than its content, and its last entry is spare. The number -1 therefore stands for an
unknown item, or for no provider, and needs no branch.
"""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from provfair.data.arrays import Floats, Ints

Array = TypeVar("Array", bound=NDArray[Any])
Key = TypeVar("Key", bound=Hashable)

NOBODY = -1
_ABANDONED_CELLS = 100
"""So many cells may always be abandoned before they are packed, so that a tiny table is not packed each
time."""


def with_spare(values: Array, fill: float = 0) -> Array:
    return np.append(values, values.dtype.type(fill))  # type: ignore[return-value]


def grown(array: Array, size: int, fill: float = 0) -> Array:
    """The array with room for `size` entries. It doubles when it is full."""
    if size < len(array):
        return array
    return np.pad(array[:-1], (0, 2 * size - len(array) + 2), constant_values=fill)  # type: ignore[return-value]


class Registry(Generic[Key]):
    """Gives each key a number for as long as it is in use. A number that falls free is used again.

    Attributes:
        numbers: in the order in which the keys came.
        keys: by number. The entry of a free number is stale.
    """

    def __init__(self, keys: Sequence[Key], uses: Ints | None = None) -> None:
        self.keys, self.numbers = list(keys), {key: number for number, key in enumerate(keys)}
        self.uses: list[int] = (
            [1] * len(keys) if uses is None else np.bincount(uses, None, len(keys)).tolist()
        )
        self._free: list[int] = []

    def acquire(self, key: Key) -> int:
        if (number := self.numbers.get(key)) is None:
            number = self.numbers[key] = self._free.pop() if self._free else len(self.keys)
            self.keys[number : number + 1], self.uses[number : number + 1] = [key], [0]
        self.uses[number] += 1
        return number

    def release(self, number: int) -> None:
        self.uses[number] -= 1
        if not self.uses[number]:
            self.drop(number)

    def drop(self, number: int) -> None:
        del self.numbers[self.keys[number]]
        self._free.append(number)

    def has(self, number: int) -> bool:
        return self.numbers.get(self.keys[number]) == number

    def move_to_end(self, number: int) -> None:
        self.numbers[self.keys[number]] = self.numbers.pop(self.keys[number])

    def in_order(self) -> Ints:
        """The numbers in use, in the order in which a file has them."""
        return np.fromiter(self.numbers.values(), np.intp, len(self.numbers))

    def places(self) -> Ints:
        """Each number's place `in_order`."""
        places = np.full(len(self.keys) + 1, NOBODY)
        places[self.in_order()] = np.arange(len(self.numbers))
        return places


class Cells(NamedTuple):
    """The members of some rows, end to end. `owners` are their rows' places, unless each row has one."""

    members: Ints
    owners: Ints | None = None
    parts: Floats | None = None

    def split(self, by_row: Floats) -> Floats:
        """Each member's part of its row's value."""
        return by_row if self.parts is None else by_row[self.owners] * self.parts

    def repeat(self, by_row: Ints) -> Ints:
        return by_row if self.owners is None else by_row[self.owners]

    def mean(self, by_member: Floats) -> Floats:
        """Each row's mean over its members, by their parts."""
        if self.owners is None or self.parts is None:
            return by_member
        return np.bincount(self.owners, by_member * self.parts).astype(np.float64, copy=False)


class Links:
    """A sparse table, such as each item's providers. A row without members has the one cell `NOBODY`.

    The members of a row have even parts of it, unless `parts` has one for each cell.
    """

    def __init__(self, rows: Sequence[tuple[int, ...]], parts: Sequence[float] | None = None) -> None:
        self.rows = list(rows)
        filled = [row or (NOBODY,) for row in self.rows]
        lengths = np.fromiter(map(len, filled), np.intp, len(filled))
        cell_parts = (1 / lengths).repeat(lengths) if parts is None else np.array(parts, np.float64)
        self._pack(np.fromiter(chain.from_iterable(filled), np.intp), cell_parts, lengths)

    def _pack(self, members: Ints, parts: Floats, lengths: Ints) -> None:
        self._members, self._parts = with_spare(members, NOBODY), with_spare(parts, 1)
        self._starts, self._lengths = with_spare(np.cumsum(lengths) - lengths, -1), with_spare(lengths, 1)
        self._used, self._has_several = len(members), len(members) > len(lengths)
        self._repack_at = 2 * self._used + _ABANDONED_CELLS

    def of(self, row: int) -> tuple[int, ...]:
        return self.rows[row] if row >= 0 else ()

    def set(self, row: int, members: tuple[int, ...], parts: Sequence[float] | None = None) -> None:
        """`row` is a known row, or the next one."""
        self.rows[row : row + 1] = [members]
        self._starts, self._lengths = grown(self._starts, row + 1, -1), grown(self._lengths, row + 1, 1)
        size = len(members) or 1
        if self._starts[row] < 0 or self._lengths[row] < size:
            self._starts[row], self._used = self._used, self._used + size
            self._members, self._parts = (
                grown(self._members, self._used, NOBODY),
                grown(self._parts, self._used, 1),
            )
        cells = slice(self._starts[row], self._starts[row] + size)
        self._members[cells], self._parts[cells], self._lengths[row] = (
            members or NOBODY,
            parts or 1 / size,
            size,
        )
        self._has_several |= size > 1
        if self._used > self._repack_at:
            _, places = self._places(np.arange(len(self.rows)))
            self._pack(self._members[places], self._parts[places], self._lengths[: len(self.rows)])

    def cells(self, rows: Ints) -> Cells:
        if not self._has_several:
            return Cells(self._members[self._starts[rows]])
        owners, places = self._places(rows)
        return Cells(self._members[places], owners, self._parts[places])

    def _places(self, rows: Ints) -> tuple[Ints, Ints]:
        lengths = self._lengths[rows]
        owners = np.arange(len(rows)).repeat(lengths)
        return owners, np.arange(len(owners)) + (self._starts[rows] + lengths - lengths.cumsum())[owners]
