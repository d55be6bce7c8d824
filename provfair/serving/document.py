"""Typed, range-checked access to the JSON of a policy file."""

import math
from collections.abc import Collection
from itertools import chain
from typing import Any, NoReturn

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints

Document = dict[str, Any]

LARGEST = 1e200
"""No number in a policy is larger, so that nothing computed from them overflows."""
_LARGEST_COUNT = 2**62


class DamagedError(Exception):
    """Says which field of a policy file is wrong."""


class Fields:
    """One JSON object. Each method returns a field, or raises `DamagedError` with its path."""

    def __init__(self, content: object, path: str = "") -> None:
        if not isinstance(content, dict):
            raise DamagedError(f"{path.rstrip('.') or 'its content'} must be an object")
        self._content, self._path = content, path

    def refuse(self, key: str, expected: str) -> NoReturn:
        raise DamagedError(f"{self._path}{key} must be {expected}")

    def _get(self, key: str) -> Any:
        if key not in self._content:
            raise DamagedError(f"{self._path}{key} is missing")
        return self._content[key]

    def is_null(self, key: str) -> bool:
        return self._get(key) is None

    def part(self, key: str) -> "Fields":
        return Fields(self._get(key), f"{self._path}{key}.")

    def parts(self, key: str) -> list["Fields"]:
        objects = self._list(key, {dict}, None, "objects")
        return [Fields(own, f"{self._path}{key}[{place}].") for place, own in enumerate(objects)]

    def flag(self, key: str) -> bool:
        if not isinstance(value := self._get(key), bool):
            self.refuse(key, "true or false")
        return value

    def text(self, key: str, choices: Collection[str] | None = None) -> str:
        if not isinstance(value := self._get(key), str) or not (choices is None or value in choices):
            self.refuse(key, "text" if choices is None else f"one of {list(choices)}")
        return value

    def integer(self, key: str, low: int = 0, high: int = _LARGEST_COUNT) -> int:
        if type(value := self._get(key)) is not int or not low <= value <= high:
            self.refuse(key, f"a whole number from {low} to {high}")
        return value

    def number(self, key: str, low: float = 0, high: float = LARGEST) -> float:
        if type(value := self._get(key)) not in (int, float) or not low <= value <= high:
            self.refuse(key, f"a number from {low:g} to {high:g}")
        return float(value)

    def names(self, key: str) -> list[str]:
        names: list[str] = self._list(key, {str}, None, "texts")
        if len(set(names)) < len(names):
            self.refuse(key, "free of repeats")
        return names

    def numbers(
        self, key: str, size: int | None, low: float = 0, high: float = LARGEST, null: float | None = None
    ) -> Floats:
        """`null` is the value that JSON's null stands for, if it is allowed."""
        values = self._list(key, {int, float} if null is None else {int, float, type(None)}, size, "numbers")
        given = [value for value in values if value is not None]
        if given and not (low <= min(given) and max(given) <= high):
            self.refuse(key, f"numbers from {low:g} to {high:g}")
        return np.array(values if null is None else [null if v is None else v for v in values], np.float64)

    def integers(self, key: str, size: int, stop: int, low: int = 0) -> Ints:
        values = self._list(key, {int}, size, "whole numbers")
        self._check_range(key, values, low, stop)
        return np.array(values, np.intp)

    def flags(self, key: str, size: int) -> Bools:
        return self.integers(key, size, 2).astype(np.bool_)

    def rows(self, key: str, size: int | None, stop: int) -> list[tuple[int, ...]]:
        """Lists of distinct whole numbers below `stop`."""
        rows = self._list(key, {list}, size, "lists")
        cells = list(chain.from_iterable(rows))
        if not set(map(type, cells)) <= {int} or sum(map(len, map(set, rows))) < len(cells):
            self.refuse(key, "lists of distinct whole numbers")
        self._check_range(key, cells, 0, stop)
        return list(map(tuple, rows))

    def _check_range(self, key: str, values: list[int], low: int, stop: int) -> None:
        if values and not (low <= min(values) and max(values) < stop):
            self.refuse(key, f"whole numbers from {low} to {stop - 1}")

    def _list(self, key: str, types: set[type], size: int | None, noun: str) -> list[Any]:
        values = self._get(key)
        if not (isinstance(values, list) and size in (None, len(values)) and set(map(type, values)) <= types):
            self.refuse(key, f"a list of {'' if size is None else f'{size} '}{noun}")
        return values


def with_nulls(values: Floats) -> list[float | None]:
    """JSON has no infinity or NaN."""
    return [value if math.isfinite(value) else None for value in values.tolist()]
