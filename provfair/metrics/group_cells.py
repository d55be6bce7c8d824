"""Adding up what slots receive by group, where an item may be in several groups or in none."""

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.groups import Groups


class GroupCells:
    """The groups of some slots' items.

    An item with providers in several groups lands in a spare row, and adds a part of its slot to each.
    """

    def __init__(self, groups: Groups, items: Ints) -> None:
        self._n_groups, self._rows = len(groups), groups.sole_group.take(items)
        shared, indptr = np.flatnonzero(self._rows > len(groups)), groups.members.indptr
        first, counts = indptr[items[shared]], indptr[items[shared] + 1] - indptr[items[shared]]
        members = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        self._shared_slots = np.repeat(shared, counts)
        self._shared_rows, self._shared_parts = groups.members.indices[members], groups.cell_parts[members]

    def of(self, columns: Ints, width: int) -> tuple[Ints, Ints]:
        """Flat indices into a groups × `width` table, for `sums`: one for each slot and each shared part."""
        cells = np.multiply(self._rows, width, dtype=np.intp)
        cells += columns
        return cells, np.multiply(self._shared_rows, width, dtype=np.intp) + columns[self._shared_slots]

    def sums(self, cells: tuple[Ints, Ints], values: Floats, width: int) -> Floats:
        """The slots' values in that table, with a last row for the unlabelled items."""
        n_rows = self._n_groups + 2
        sums = np.bincount(cells[0], values, n_rows * width).astype(np.float64, copy=False)
        np.add.at(sums, cells[1], self.shared(values))
        return sums.reshape(n_rows, width)[:-1]

    def shared(self, values: Floats) -> Floats:
        """The values of the slots whose items are in several groups, split into each group's part."""
        parts: Floats = values[self._shared_slots] * self._shared_parts
        return parts

    def labelled(self) -> tuple[Ints, Ints, Floats]:
        """A slot, a group and that group's part of the slot, for every group of every slot."""
        sole = np.flatnonzero(self._rows < self._n_groups)
        return (
            np.append(sole, self._shared_slots),
            np.append(self._rows[sole], self._shared_rows),
            np.append(np.ones(len(sole)), self._shared_parts),
        )
