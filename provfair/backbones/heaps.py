"""Compiled top-k selection.

A *key* is a score and an item in one int64: the lower the key, the higher the score or, among equal scores,
the lower the item. A heap keeps its highest key, the worst item so far, in front.
"""

import numpy as np

from provfair.compiled import kernel
from provfair.data.arrays import Floats, Ints

EMPTY = np.iinfo(np.int64).max
_LOW_BITS = 2**31 - 1
_STRIDE = 32


@kernel
def take_out(tile: Floats, start: int, place: Ints, offsets: Ints, items: Ints, scores: Floats) -> None:
    """Move the scores of each user's `items` out of a tile, so that they cannot be selected."""
    for user in range(len(tile)):
        for slot in range(offsets[user], offsets[user + 1]):
            column = place[items[slot]] - start
            if 0 <= column < tile.shape[1]:
                scores[slot] = tile[user, column]
                tile[user, column] = -np.inf


@kernel
def offer_tile(
    tile: Floats,
    start: int,
    order: Ints,
    segment_offsets: Ints,
    feed_offsets: Ints,
    fed_heaps: Ints,
    heap_offsets: Ints,
    keys: Ints,
) -> None:
    """Offer the items `order[start:]`, whose scores are the tile's columns, to each user's heaps."""
    bits = tile.view(np.int32)
    stop = start + tile.shape[1]
    for segment in range(len(segment_offsets) - 1):
        first, last = max(segment_offsets[segment], start), min(segment_offsets[segment + 1], stop)
        if first >= last:
            continue
        items = order[first:last]
        for user in range(len(tile)):
            for feed in range(feed_offsets[segment], feed_offsets[segment + 1]):
                heap = keys[user, heap_offsets[fed_heaps[feed]] : heap_offsets[fed_heaps[feed] + 1]]
                _offer(bits[user, first - start : last - start], items, heap)


@kernel
def _offer(bits: Ints, items: Ints, heap: Ints) -> None:
    taken_out = _rank(np.int32(-(2**23)))
    bar = min(np.int32(heap[0] >> 32), np.int32(taken_out - 1))
    for first in range(0, len(bits), _STRIDE):
        if first + _STRIDE <= len(bits):
            lowest = np.int32(_LOW_BITS)
            for column in range(_STRIDE):
                lowest = min(lowest, _rank(bits[np.uint64(first + column)]))
            if lowest > bar:
                continue
        for column in range(first, min(first + _STRIDE, len(bits))):
            rank = _rank(bits[np.uint64(column)])
            if rank <= bar:
                key = np.int64(rank) << 32 | items[column]
                if key < heap[0]:
                    _replace_worst(heap, key)
                    bar = min(np.int32(heap[0] >> 32), bar)


@kernel
def _rank(bits: np.int32) -> np.int32:
    """An integer that falls as the float with these bits rises."""
    return np.int32(bits & _LOW_BITS if bits < 0 else -bits)


@kernel
def _replace_worst(heap: Ints, key: np.int64) -> None:
    parent, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = key


def decode(keys: Ints) -> tuple[Ints, Ints, Floats]:
    """Each user's number of distinct items over all heaps, and those items and their scores, best first."""
    keys.sort(axis=1)
    wanted = keys != EMPTY
    wanted[:, 1:] &= keys[:, 1:] != keys[:, :-1]
    kept = keys[wanted]
    ranks = (kept >> 32).astype(np.int32)
    scores = np.copysign(np.abs(ranks).view(np.float32), -ranks, dtype=np.float32)
    return wanted.sum(axis=1), kept.astype(np.int32), scores
