"""Each user's k candidates of highest value, in their original order."""

import heapq

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.runtime.jit import kernel


@kernel
def best_slots(offsets: Ints, values: Floats, list_offsets: Ints) -> Ints:
    """The slots of the highest float64 `values` that fill each list. Of equal ones, the earlier slot wins."""
    slots = np.empty(list_offsets[-1], np.int64)
    for user in range(len(offsets) - 1):
        place, length = list_offsets[user], list_offsets[user + 1] - list_offsets[user]
        if not length:
            continue
        heap = [-np.inf] * length
        for value in values[offsets[user] : offsets[user + 1]]:
            if value > heap[0]:
                heapq.heapreplace(heap, value)
        lowest = heap[0]
        ties = heap.count(lowest)
        for slot in range(offsets[user], offsets[user + 1]):
            if values[slot] > lowest or (values[slot] == lowest and ties > 0):
                ties -= values[slot] == lowest
                slots[place] = slot
                place += 1
    return slots
