"""The ranks, scores, distances and weights of a table of lists, as checked numbers."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.limits import MAX_RANK
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats
from provfair.io.tables.names import Role
from provfair.io.tables.numbers import read_numbers
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

_MISSING_SCORE = r"(?i)^(na|n/a|#n/a|none|null|<na>|\\n)$"
_RULES: dict[Role, str] = {
    "rank": (
        f"A rank is a whole number from 0 or 1. If higher is better, give {option('column', 'score=NAME')}, "
        f"and if lower is, {option('column', 'distance=NAME')}."
    ),
    "score": "A score is a finite number, or -inf for padding.",
    "distance": "A distance is a finite number, or inf for padding.",
    "weight": "A weight is the number of times that the row was shown.",
}


def read_role(table: Table, column: str, role: Role, options: TableOptions) -> NDArray[Any]:
    """An empty cell is nan."""
    cells = table.cells[column]
    if cells.dtype.is_float() or (cells.dtype.is_integer() and role == "rank" and not cells.has_nulls()):
        return cells.to_numpy()
    if cells.dtype == pl.String and options.missing_scores == "drop":
        table = replace(table, cells=cells.str.replace(_MISSING_SCORE, "nan").to_frame())
    return read_numbers(table, cells.name, options.decimal, _remedy(role), role == "weight").to_numpy()


def checked(table: Table, column: str, role: Role, values: NDArray[Any], padding: Bools) -> NDArray[Any]:
    if padding.any():
        values = np.where(padding, 1, values)
    if role == "rank":
        return _checked_ranks(table, column, values)
    fits = np.isfinite(values) & (values >= 0) if role == "weight" else np.isfinite(values)
    table.refuse(~fits, column, _remedy(role))
    return values


def _checked_ranks(table: Table, column: str, ranks: Floats) -> NDArray[Any]:
    """The ranks in the smallest type that holds them."""
    fits = (ranks >= 0) & (ranks <= MAX_RANK)
    if fits.all():
        whole = ranks.astype(np.min_scalar_type(-int(ranks.max(initial=0)) - 2))
        if (whole == ranks).all():
            return whole
    # pandas gives two tied rows the mean of their ranks, such as 1.5.
    ranks = np.where(fits, ranks, 0)
    table.refuse(~fits | ((ranks % 1 != 0) & ((ranks % 1 != 0.5) | (ranks < 1))), column, _remedy("rank"))
    return ranks


def _remedy(role: Role) -> str:
    drop = f", or {option('missing_scores', 'drop')} to leave out rows without one" * (
        role in ("score", "distance")
    )
    return (
        f"{_RULES[role]} Fix the row, or give {option('column', role + '=none')} to ignore the column{drop}."
    )
