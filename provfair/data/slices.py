"""Slices of the lists, such as markets or queries: their names, their lists, and which are held together."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.fields import Stored, refuse

Slice = Mapping[str, str | None]
"""A value, or None for an empty cell, in each of some columns. With no columns it is all the lists."""
SliceKey = tuple[tuple[str, str | None], ...]

RARE_BELOW = 30
"""A slice with fewer lists has too few slots for a small share, so it is held together with others."""
BETWEEN_VALUES = "\x1f"

_LARGEST_LOOKUP = 2**22


def value_key(text: str) -> str:
    """As with groups, `de` and `DE` are one. pandas writes 1 as 1.0 in a column with gaps."""
    return unicodedata.normalize("NFC", text.strip().casefold()).removesuffix(".0")


def column_key(name: str) -> str:
    """The same for each table's spelling of a column, and for a nested field with or without its path.

    >>> column_key("context.Market-ID"), column_key("market_id")
    ('marketid', 'marketid')
    """
    return re.sub(r"[\W_]", "", name.rpartition(".")[2].casefold()) or name


def columns_of(cuts: Iterable[Iterable[str]]) -> list[str]:
    """Each column once, from the columns of each way of slicing the lists."""
    return list(dict.fromkeys(name for names in cuts for name in names))


def slice_key(values: Slice) -> SliceKey:
    """The same for two tables that spell a slice differently."""
    return tuple((column_key(name), value and value_key(value)) for name, value in values.items())


def slice_name(values: Slice, period: str | None = None) -> str:
    """
    >>> slice_name({"market": "de", "surface": None}, "2026-03-01"), slice_name({})
    ('market=de, surface=(empty), 2026-03-01', 'all')
    """
    parts = [f"{name}={'(empty)' if value is None else value}" for name, value in values.items()]
    return ", ".join([*parts, period] if period else parts) or "all"


@dataclass(frozen=True, eq=False)
class Labels:
    """A column's distinct `values`, and each list's number among them, or -1 for an empty cell."""

    values: Sequence[str]
    codes: Ints

    def merged(self) -> tuple[list[str | None], Ints]:
        """The sorted values with one spelling each, and each code's number among them."""
        texts, counts = list(self.values), np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]
        keys = list(map(value_key, texts))
        # The usual spelling comes last, and so it stays.
        spellings = {key: text for _, text, key in sorted(zip(counts.tolist(), texts, keys, strict=True))}
        numbers = {key: number for number, key in enumerate(sorted(spellings))}
        codes = np.array([*map(numbers.__getitem__, keys), len(numbers)], np.int32)
        return [*map(spellings.__getitem__, numbers), None], codes


def numbered(keys: Ints, wanted: Bools) -> tuple[Ints, Ints]:
    """The distinct keys of the wanted lists in order, and each list's number among them. Others get any."""
    if keys.max() > _LARGEST_LOOKUP:
        distinct = np.unique(keys[wanted])
        return distinct, np.minimum(np.searchsorted(distinct, keys), len(distinct) - 1).astype(np.int32)
    is_used = np.zeros(int(keys.max()) + 1, np.bool_)
    is_used[keys[wanted]] = True
    return np.flatnonzero(is_used), np.maximum(np.cumsum(is_used, dtype=np.int32) - 1, 0)[keys]


def combinations(columns: Sequence[Ints], wanted: Bools) -> tuple[Ints, Ints]:
    """The combinations of codes that the wanted lists have, as sorted rows, and each list's row."""
    rows: Ints = np.zeros((1, 0), np.int64)
    of_list: Ints = np.zeros(len(wanted), np.int32)
    for codes in columns:
        size = int(codes.max()) + 1
        keys, of_list = numbered(of_list * np.int64(size) + codes, wanted)
        rows = np.column_stack([rows[keys // size], keys % size])
    return rows, of_list


def slices_of(columns: Mapping[str, Labels], wanted: Bools) -> tuple[list[Slice], Ints]:
    """The slices that the wanted lists are in, sorted, and each list's number among them."""
    merged = {name: labels.merged() for name, labels in columns.items()}
    rows, of_list = combinations([merged[name][1][columns[name].codes] for name in columns], wanted)
    return [
        {name: merged[name][0][code] for name, code in zip(columns, row, strict=True)}
        for row in rows.tolist()
    ], of_list


class Pool(NamedTuple):
    """Lists that are held at their target together: one slice, or all the `rare` slices within one."""

    slice: Slice
    rare: bool = False

    @property
    def name(self) -> str:
        if not self.rare:
            return slice_name(self.slice)
        return f"the rare slices of {slice_name(self.slice)}" if self.slice else "the rare slices"


def pools_of(slices: Sequence[Slice], n_lists: Ints) -> tuple[list[Pool], Ints]:
    """The pools of some slices, and each slice's. A pool that is rare itself joins the one above it.

    >>> slices = [{"a": "x", "b": "1"}, {"a": "x", "b": "2"}, {"a": "x", "b": "3"}, {"a": "y", "b": "1"}]
    >>> pools, of_slice = pools_of(slices, np.array([50, 20, 20, 5]))
    >>> [pools[number].name for number in of_slice]
    ['a=x, b=1', 'the rare slices of a=x', 'the rare slices of a=x', 'the rare slices']
    """
    pools: list[Pool] = []
    of_slice, counts = np.zeros(len(slices), np.int32), n_lists.tolist()
    waiting, deepest = list(range(len(slices))), len(slices[0])
    for depth in range(deepest, -1, -1):
        members: dict[SliceKey, list[int]] = {}
        for number in waiting:
            members.setdefault(tuple(slices[number].items())[:depth], []).append(number)
        waiting = []
        for values, numbers in members.items():
            if depth and sum(map(counts.__getitem__, numbers)) < RARE_BELOW:
                waiting += numbers
            else:
                of_slice[numbers] = len(pools)
                pools.append(Pool(dict(values), depth < deepest))
    return pools, of_slice


@dataclass(eq=False)
class SliceIndex:
    """The slices that a table has rows for. A key is a slice's values, joined by `BETWEEN_VALUES`."""

    columns: list[str]
    keys: list[str]

    def __post_init__(self) -> None:
        if any(key.count(BETWEEN_VALUES) != len(self.columns) - 1 for key in self.keys):
            refuse("keys", "texts with a value for each of the columns")

    @property
    def slices(self) -> list[Slice]:
        return [dict(zip(self.columns, key.split(BETWEEN_VALUES), strict=True)) for key in self.keys]

    @cached_property
    def _numbers(self) -> dict[tuple[str | None, ...], int]:
        return {tuple(map(value_key, key.split(BETWEEN_VALUES))): n for n, key in enumerate(self.keys)}

    @cached_property
    def column_keys(self) -> list[str]:
        return list(map(column_key, self.columns))

    def row(self, keyed: Slice) -> int:
        """The row that holds for a slice whose columns and values are keys already, or -1."""
        return self._numbers.get(tuple(map(keyed.get, self.column_keys)), -1)

    def row_of(self, key: str) -> int:
        """The row that has this key in any spelling, or -1."""
        return self._numbers.get(tuple(map(value_key, key.split(BETWEEN_VALUES))), -1)

    def rows(self, keyed: Sequence[Slice]) -> Ints:
        return np.fromiter(map(self.row, keyed), np.intp, len(keyed))


NO_SLICES = SliceIndex([], [])


def as_keys(slices: Sequence[Slice]) -> list[Slice]:
    """The slices as `SliceIndex` looks them up."""
    return [dict(slice_key(values)) for values in slices]


def joined_index(one: SliceIndex, other: SliceIndex) -> SliceIndex:
    """Every pair of their slices that agree in the columns that both have. Without columns, there is one."""
    if not (one.columns and other.columns):
        return one if one.columns else other
    shared = [key for key in one.column_keys if key in other.column_keys]
    added = [name for name in other.columns if column_key(name) not in shared]
    matches: dict[tuple[str | None, ...], list[list[str]]] = {}
    for values, keyed in zip(slices := other.slices, as_keys(slices), strict=True):
        matches.setdefault(tuple(map(keyed.get, shared)), []).append([str(values[name]) for name in added])
    return SliceIndex(
        [*one.columns, *added],
        [
            BETWEEN_VALUES.join([key, *rest])
            for key, keyed in zip(one.keys, as_keys(one.slices), strict=True)
            for rest in matches.get(tuple(map(keyed.get, shared)), ())
        ],
    )


@dataclass(eq=False)
class SliceRows:
    """The same number of `values` for each slice of the `index`, end to end. NaN is an empty cell."""

    index: SliceIndex
    values: Annotated[Floats, Stored(blank=np.nan)]

    def __post_init__(self) -> None:
        if not self.index.keys or len(self.values) % len(self.index.keys):
            refuse("values", "as many numbers for each slice")

    def of(self, keyed: Sequence[Slice], width: int) -> Floats:
        """A row for each of these slices, filled up with NaN."""
        rows, table = self.index.rows(keyed), self.values.reshape(len(self.index.keys), -1)[:, :width]
        found = np.full((len(rows), width), np.nan)
        found[rows >= 0, : table.shape[1]] = table[rows[rows >= 0]]
        return found
