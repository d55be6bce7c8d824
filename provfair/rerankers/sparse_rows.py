"""The pattern of a CSR matrix, in a form that kernels accept."""

from typing import NamedTuple

from provfair.data.arrays import Ints, Sparse
from provfair.runtime.jit import kernel


class SparseRows(NamedTuple):
    offsets: Ints
    columns: Ints

    @classmethod
    def of(cls, matrix: Sparse) -> "SparseRows":
        return cls(matrix.indptr, matrix.indices)


@kernel
def row(rows: SparseRows, number: int) -> Ints:
    """The columns that are set in one row."""
    return rows.columns[rows.offsets[number] : rows.offsets[number + 1]]
