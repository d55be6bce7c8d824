"""The part of the totals that is kept for each cell of a `Slicing`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.metrics.block import UserBlock

Addition = tuple[str, int, Ints, Floats]
"""The name of some sums and their number of rows, with places in them and the amounts to add there."""


@dataclass(frozen=True, eq=False)
class SliceSums:
    """`Totals.received` and `Totals.user_sums` by name, with a grid's places in place of the buckets.

    A grid may be far larger than a block, so a block hands over its additions rather than sums of its own.
    """

    sums: dict[str, Floats] = field(default_factory=dict)
    additions: list[Addition] = field(default_factory=list)

    @classmethod
    def of(cls, block: UserBlock, units: Mapping[str, Floats], means: Mapping[str, Floats]) -> "SliceSums":
        """`units` have a value for each slot. `means` have a value and a weight for each list."""
        slicing, sums = block.inputs.slicing, cls()
        if slicing is None:
            return sums
        n_rows = len(block.inputs.groups) + 2
        by_list = {name: rows * (block.lengths > 0) for name, rows in means.items()}  # no list, no slice
        for places in slicing.places(block.start, block.buckets):
            cells = block.group_cells.of(np.repeat(places, block.lengths), slicing.size)
            for name, values in units.items():
                sums.additions.append((name, n_rows, cells[0], values))
                sums.additions.append((name, n_rows, cells[1], block.group_cells.shared(values)))
            for name, rows in by_list.items():
                sums.additions.append((name, 2, np.append(places, places + slicing.size), rows.ravel()))
        return sums

    def add(self, other: "SliceSums", size: int) -> None:
        for name, n_rows, places, amounts in other.additions:
            if name not in self.sums:
                self.sums[name] = np.zeros((n_rows, size))
            np.add.at(self.sums[name].reshape(-1), places, amounts)
