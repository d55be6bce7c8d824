"""Names for array types. `scipy.sparse` loads on first use, so importing this module is cheap."""

from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any
"""A `scipy.sparse.csr_array` with sorted indices and no repeated cell."""


def sparse(rows: Ints, columns: Ints, shape: tuple[int, int], values: Floats | None = None) -> Sparse:
    """A matrix from its cells, 1 each unless `values` are given. Repeated cells add up."""
    cells = np.ones(len(rows), np.float32) if values is None else values
    return scipy.sparse.csr_array((cells, (rows, columns)), shape=shape)


def offsets_of(lengths: Ints) -> Ints:
    """Where each row starts and the last one ends, when rows of these lengths stand end to end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
