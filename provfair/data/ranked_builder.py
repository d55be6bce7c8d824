"""Lists of any size, put together one block of users at a time."""

import numpy as np

from provfair.data.arrays import Ints, offsets_of
from provfair.data.ranked import Ranked
from provfair.runtime.storage import ArrayBuilder, Storage


class RankedBuilder:
    def __init__(self, storage: Storage) -> None:
        self._storage, self._n_slots, self._gaps_unclear = storage, 0, False
        self._columns = {"offsets": ArrayBuilder(np.int64, storage), "items": ArrayBuilder(np.int32, storage)}
        self._columns["offsets"].append(np.zeros(1))
        self._lengths_without_gaps: list[Ints] = []

    def append(self, block: Ranked) -> None:
        columns = {"offsets": block.offsets[1:] + self._n_slots, **block.columns()}
        if "positions" in self._columns:
            columns["positions"] = block.slot_positions()
        elif block.positions is None:
            self._lengths_without_gaps.append(
                block.lengths.astype(np.min_scalar_type(block.lengths.max(initial=0)))
            )
        else:  # The first gap: the blocks so far need their positions after all.
            self._columns["positions"] = positions = ArrayBuilder(np.int32, self._storage)
            for lengths in self._lengths_without_gaps:
                positions.append(np.arange(lengths.sum()) - np.repeat(offsets_of(lengths)[:-1], lengths))
        for name, values in columns.items():
            if name not in self._columns:
                self._columns[name] = ArrayBuilder(values.dtype, self._storage)
            self._columns[name].append(values)
        self._n_slots += len(block.items)
        self._gaps_unclear |= block.gaps_unclear

    def ranked(self) -> Ranked:
        arrays = {name: builder.array() for name, builder in self._columns.items()}
        return Ranked(**arrays, gaps_unclear=self._gaps_unclear)
