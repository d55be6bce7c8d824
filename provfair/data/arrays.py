"""Array types, sparse matrices and the Gini index. SciPy is imported on first use, as it is slow to load."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any
"""A `scipy.sparse.csr_array` with sorted indices and no repeated cell."""


class Csr(NamedTuple):
    """A sparse matrix's arrays under SciPy's names, without SciPy. A `Sparse` can stand in for it."""

    data: Floats
    indices: Ints
    indptr: Ints
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Ints, columns: Ints, shape: tuple[int, int], values: Floats | None = None) -> "Csr":
        """A matrix from its cells, 1 each unless `values` are given. Repeated cells add up."""
        keys, cells = np.unique(rows.astype(np.int64) * shape[1] + columns, return_inverse=True)
        indptr = offsets_of(np.bincount(keys // shape[1], minlength=shape[0]))
        data = np.bincount(cells, values).astype(np.float64)
        return cls(data, (keys % shape[1]).astype(np.int32), indptr.astype(np.int32), shape)

    @classmethod
    def one_hot(cls, columns: Ints, n_columns: int) -> "Csr":
        """A matrix with a single 1 in each row, in these columns."""
        n = len(columns)
        return cls(np.ones(n), columns.astype(np.int32), np.arange(n + 1, dtype=np.int32), (n, n_columns))


def stable_argsort(keys: Ints | Floats) -> Ints:
    """A stable argsort. If a key and its row fit in one integer, sorting those is several times faster."""
    bits = len(keys).bit_length()
    if not bits or keys.dtype.kind != "i" or (int(keys.max()) - int(keys.min())) << bits >= 2**63:
        return np.argsort(keys, kind="stable")
    packed = (keys.astype(np.int64) - int(keys.min())) << bits | np.arange(len(keys))
    packed.sort()
    return np.asarray(packed & (2**bits - 1))


def cell_rows(matrix: Csr) -> Ints:
    """The row of each stored cell."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def to_scipy(matrix: Csr) -> Sparse:
    from scipy.sparse import csr_array

    return csr_array((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)


def sparse(rows: Ints, columns: Ints, shape: tuple[int, int], values: Floats | None = None) -> Sparse:
    """Like `Csr.of`, as a SciPy matrix."""
    from scipy.sparse import csr_array

    cells = np.ones(len(rows), np.float32) if values is None else values
    return csr_array((cells, (rows, columns)), shape=shape)


def offsets_of(lengths: Ints) -> Ints:
    """Where each row starts and the last one ends, when rows of these lengths stand end to end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def identity(size: int) -> Sparse:
    return to_scipy(Csr.one_hot(np.arange(size), size))


def side_by_side(matrices: Sequence[Sparse], n_rows: int) -> Sparse:
    from scipy.sparse import csr_array, hstack

    return hstack([csr_array((n_rows, 0)), *matrices], "csr")


def gini_weights(n: int) -> Floats:
    """The index is the mean of these, weighted by the amounts in rising order."""
    return (2 * np.arange(1, n + 1) - n - 1) / n


def gini_index(amounts: Floats) -> float:
    """0 when all are equal, and (n−1)/n when one of n has everything. 1 when there is nothing to share.

    >>> gini_index(np.array([0, 3, 0, 0]))
    0.75
    """
    return (
        float((gini_weights(len(amounts)) * np.sort(amounts)).sum() / amounts.sum()) if amounts.any() else 1.0
    )


def distinct_rows(matrix: Csr) -> tuple[Ints, Ints]:
    """One example of each distinct row, and each row's number among them. An empty row comes first."""
    salts = np.random.default_rng(0).uniform(1, 2, matrix.shape[1])
    hashes = np.bincount(cell_rows(matrix), matrix.data * salts[matrix.indices], matrix.shape[0])
    return np.unique(hashes, return_index=True, return_inverse=True)[1:]


def take_rows(matrix: Csr, rows: Ints) -> Csr:
    lengths = np.diff(matrix.indptr)[rows]
    offsets = offsets_of(lengths)
    cells = np.arange(offsets[-1]) + np.repeat(matrix.indptr[rows] - offsets[:-1], lengths)
    return Csr(matrix.data[cells], matrix.indices[cells], offsets, (len(rows), matrix.shape[1]))
