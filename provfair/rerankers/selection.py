"""Each user's k candidates of highest value, in their original order."""

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.ranked import Ranked
from provfair.runtime.jit import kernel


def best_slots(candidates: Ranked, values: Floats, places: Ints) -> Ints:
    """The slots that fill lists with the offsets `places`. Equal values go to the earlier slot."""
    return _best_slots(candidates.offsets, values.astype(np.float64, copy=False), places)


@kernel
def _best_slots(offsets: Ints, values: Floats, places: Ints) -> Ints:
    slots = np.empty(places[-1], np.int64)
    for user in range(len(offsets) - 1):
        place, length = places[user], places[user + 1] - places[user]
        if not length:
            continue
        # A heap of the highest values so far, lowest on top.
        heap = np.full(length, -np.inf)
        for value in values[offsets[user] : offsets[user + 1]]:
            if value > heap[0]:
                at, child = 0, 1
                while child < length:
                    if child + 1 < length and heap[child + 1] < heap[child]:
                        child += 1
                    if heap[child] >= value:
                        break
                    heap[at] = heap[child]
                    at, child = child, 2 * child + 1
                heap[at] = value
        ties = 0
        for value in heap:
            ties += value == heap[0]
        for slot in range(offsets[user], offsets[user + 1]):
            if values[slot] > heap[0] or (values[slot] == heap[0] and ties > 0):
                ties -= values[slot] == heap[0]
                slots[place] = slot
                place += 1
    return slots
