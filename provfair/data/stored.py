"""The arrays of a run file. Kernels index without bounds checks, so everything that is read is checked.

A reader raises `ValueError`, `TypeError` or `KeyError` when an array does not fit.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from provfair.data.arrays import Csr, Floats, Ints

_IDS_AT_ONCE = 2**16


def json_bytes(value: object) -> Ints:
    return np.frombuffer(json.dumps(value, separators=(",", ":")).encode(), np.uint8)


def ids_as_json(ids: Sequence[str]) -> Ints:
    """The ids as JSON bytes, since an array of strings would pad every id to the longest."""
    slices = (list(ids[start : start + _IDS_AT_ONCE]) for start in range(0, len(ids), _IDS_AT_ONCE))
    return np.frombuffer(b"[%b]" % b",".join(json_bytes(piece)[1:-1].data for piece in slices), np.uint8)


def require(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f"{name} does not fit the rest")


def texts(values: Any) -> list[str]:
    require(isinstance(values, list) and set(map(type, values)) <= {str}, "a list of texts")
    return list(values)


@dataclass(frozen=True)
class Stored:
    arrays: Mapping[str, Any]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def ids(self, name: str) -> list[str]:
        return texts(json.loads(self.arrays[name].tobytes()))

    def numbers(self, name: str, stop: int, start: int = 0, dtype: type = np.int32) -> Ints:
        numbers = self.arrays[name]
        require(numbers.ndim == 1 and numbers.dtype.kind in "iu", name)
        require(not len(numbers) or start <= int(numbers.min()) <= int(numbers.max()) < stop, name)
        return np.asarray(numbers, dtype)

    def optional_numbers(self, name: str, length: int, stop: int = 2**31 - 1, start: int = 0) -> Ints | None:
        if name not in self:
            return None
        numbers = self.numbers(name, stop, start)
        require(len(numbers) == length, name)
        return numbers

    def rows(self, name: str, n_rows: int) -> Ints:
        """An array of row numbers below `n_rows`. It is empty if the array is absent."""
        return self.numbers(name, n_rows) if name in self else np.empty(0, np.int32)

    def offsets(self, name: str, rows: int, cells: int) -> Ints:
        offsets = self.numbers(name, cells + 1, dtype=np.int64)
        require(len(offsets) == rows + 1 and offsets[0] == 0 and offsets[-1] == cells, name)
        require((np.diff(offsets) >= 0).all(), name)
        return offsets

    def floats(self, name: str, dimensions: int = 1) -> Floats:
        floats = self.arrays[name]
        require(floats.ndim == dimensions and floats.dtype in (np.float32, np.float64), name)
        require(np.isfinite(floats).all(), name)
        return np.ascontiguousarray(floats)

    def optional_floats(self, name: str, length: int, low: float | None = None) -> Floats | None:
        if name not in self:
            return None
        floats = self.floats(name)
        require(len(floats) == length and (low is None or (floats >= low).all()), name)
        return floats

    def sparse(self, name: str, shape: tuple[int, int]) -> Csr:
        columns = self.numbers(name, shape[1])
        offsets = self.offsets(f"{name}_offsets", shape[0], len(columns))
        counts = self.optional_floats(f"{name}_counts", len(columns))
        cells = np.ones(len(columns)) if counts is None else counts
        require((cells > 0).all(), name)
        return Csr(cells, columns, offsets.astype(np.int32), shape)
