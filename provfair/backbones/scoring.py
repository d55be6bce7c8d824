"""Each user's best unseen items, overall and in every group. Importing this module imports Numba.

A score's *rank* is an int32 that falls as the score rises. A *key* is a rank and an item in one int64, so the
lowest key is the best score and, among equal scores, the lowest item. A heap has its highest key in front.

Scores are compared with a threshold 32 at a time, and few reach the heap. For the top 100 of 10,000 that is
2.7 times faster than a plain loop over a heap, and than `np.argpartition`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy
from numba.cpython.unsafe.numbers import trailing_zeros

from provfair.backbones.base import Model, Scorer
from provfair.backbones.simd import inner_loop
from provfair.core.errors import DivergedError
from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run
from provfair.runtime.threads import in_threads, one_blas_thread

_EMPTY = np.iinfo(np.int64).max
_LOW_BITS = 2**31 - 1
_WORST_RANK = int(np.finfo(np.float32).max.view(np.int32))
_STRIDE = 32
_BUCKETS_PER_KEY = 4

# A tile is large enough for the matrix product to run at full speed, and small enough to stay in cache.
_TILE_USERS, _TILE_ITEMS = 256, 16_384
_MAX_SCORES_AT_ONCE = 2**18
_MAX_KEYS_AT_ONCE = 2**21
_MAX_FACTORS_TO_COPY = 2**24


class HeapLayout(NamedTuple):
    """Which heaps each item can enter. Heap 0 takes all of them.

    Items are scored in `order`, where each has a `place`. Segment s of that order also feeds the heaps
    `fed_heaps[feed_offsets[s] : feed_offsets[s + 1]]`. A user's heaps are concatenated at `heap_offsets`.
    """

    order: Ints
    place: Ints
    segment_offsets: Ints
    feed_offsets: Ints
    fed_heaps: Ints
    heap_offsets: Ints


Selection: TypeAlias = tuple[Ints, Ints, Floats, Floats]
"""A block of users' list lengths, items and scores, and the scores of their validation items."""


def select(tiles: Iterable[Floats], layout: HeapLayout, train: Ranked, validation: Ranked) -> Selection:
    """The union of each user's heaps, from their scores in tiles of users × consecutive places."""
    keys = np.full((train.n_users, layout.heap_offsets[-1]), _EMPTY)
    buckets = np.empty(_BUCKETS_PER_KEY * keys.shape[1] + _STRIDE, np.int32)
    unused, validation_scores = (np.empty(len(rows.items), np.float32) for rows in (train, validation))
    start = 0
    for tile in tiles:
        _exclude(tile, start, layout.place, validation.offsets, validation.items, validation_scores)
        _exclude(tile, start, layout.place, train.offsets, train.items, unused)
        _push_tile(tile.view(np.int32), start, layout, keys, buckets)
        start += tile.shape[1]

    keys.sort(axis=1)
    wanted = keys != _EMPTY
    wanted[:, 1:] &= keys[:, 1:] != keys[:, :-1]
    kept = keys[wanted]
    ranks = (kept >> 32).astype(np.int32)
    scores = np.copysign(np.abs(ranks).view(np.float32), -ranks, dtype=np.float32)
    return wanted.sum(axis=1), kept.astype(np.int32), scores, validation_scores


@inner_loop
def group_by_user(users: Ints, items: Ints, row_of: Ints, n_items: int, offsets: Ints, grouped: Ints) -> None:
    """Counting sort of the pairs whose user has a row and whose item is known, into the last two arrays."""
    for pair in range(len(users)):
        if row_of[users[pair]] >= 0 and items[pair] < n_items:
            offsets[row_of[users[pair]]] += 1
    for row in range(1, len(offsets)):
        offsets[row] += offsets[row - 1]
    for pair in range(len(users) - 1, -1, -1):
        if row_of[users[pair]] >= 0 and items[pair] < n_items:
            offsets[row_of[users[pair]]] -= 1
            grouped[offsets[row_of[users[pair]]]] = items[pair]


@inner_loop
def _exclude(tile: Floats, start: int, place: Ints, offsets: Ints, items: Ints, scores: Floats) -> None:
    """Move the scores of these items out of a tile, so that they cannot be selected."""
    for user in range(len(tile)):
        for slot in range(offsets[user], offsets[user + 1]):
            column = place[items[slot]] - start
            if 0 <= column < tile.shape[1]:
                scores[slot] = tile[user, column]
                tile[user, column] = -np.inf


@inner_loop
def _push_tile(bits: Ints, start: int, layout: HeapLayout, keys: Ints, buckets: Ints) -> None:
    order, _, segment_offsets, feed_offsets, fed_heaps, heap_offsets = layout
    stop = start + bits.shape[1]
    first_segment = 0
    while segment_offsets[first_segment + 1] <= start:
        first_segment += 1
    for user in range(len(bits)):
        _push(bits[user], order[start:stop], keys[user, : heap_offsets[1]], buckets)
        segment = first_segment
        while segment_offsets[segment] < stop:
            first, last = max(segment_offsets[segment], start), min(segment_offsets[segment + 1], stop)
            for feed in range(feed_offsets[segment], feed_offsets[segment + 1]):
                heap = keys[user, heap_offsets[fed_heaps[feed]] : heap_offsets[fed_heaps[feed] + 1]]
                _push(bits[user, first - start : last - start], order[first:last], heap, buckets)
            segment += 1


@inner_loop
def _push(bits: Ints, items: Ints, heap: Ints, buckets: Ints) -> None:
    """Push the items that beat the heap's worst. Unsigned indices skip Numba's check for negative ones."""
    threshold = np.int32(heap[0] >> 32)
    if heap[0] == _EMPTY:
        threshold = np.int32(min(_first_threshold(bits, len(heap), buckets), _WORST_RANK))
    for first in range(0, len(bits), _STRIDE):
        passing: Any = 0
        if first + _STRIDE <= len(bits):
            for step in range(_STRIDE):
                passing |= np.uint32(_rank(bits[np.uint64(first + step)]) <= threshold) << np.uint32(step)
        else:
            passing = (1 << len(bits) - first) - 1
        while passing:
            column = np.uint64(first + trailing_zeros(passing))
            passing &= passing - 1
            rank = _rank(bits[column])
            key = np.int64(rank) << 32 | items[column]
            if rank <= threshold and key < heap[0]:
                _replace_worst(heap, key)
                threshold = min(np.int32(heap[0] >> 32), threshold)


@inner_loop
def _first_threshold(bits: Ints, wanted: int, buckets: Ints) -> int:
    """A rank that at least `wanted` of these scores reach, and few more, so that the heap rarely changes.

    The scores are spread over a few times `wanted` buckets, and bisection runs on each bucket's best rank.
    """
    size = min((_BUCKETS_PER_KEY * wanted // _STRIDE + 1) * _STRIDE, len(bits))
    for bucket in range(size):
        buckets[bucket] = _LOW_BITS
    for first in range(0, len(bits) - size + 1, size):
        for bucket in range(size):
            buckets[bucket] = min(buckets[bucket], _rank(bits[np.uint64(first + bucket)]))
    too_low, threshold, reached = -_LOW_BITS, _LOW_BITS, size
    while reached > wanted and threshold - too_low > 1:
        middle, reaching = np.int32((too_low + threshold) >> 1), np.int32(0)
        for bucket in range(size):
            reaching = np.int32(reaching + (buckets[bucket] <= middle))
        if reaching >= wanted:
            threshold, reached = int(middle), int(reaching)
        else:
            too_low = int(middle)
    return threshold


@inner_loop
def _rank(bits: np.int32) -> np.int32:
    return np.int32(bits & _LOW_BITS if bits < 0 else -bits)


@inner_loop
def _replace_worst(heap: Ints, key: np.int64) -> None:
    parent, child = 0, 1
    while child < len(heap):
        child += int(heap[np.uint64(min(child + 1, len(heap) - 1))] > heap[np.uint64(child)])
        if heap[np.uint64(child)] <= key:
            break
        heap[np.uint64(parent)] = heap[np.uint64(child)]
        parent, child = child, 2 * child + 1
    heap[np.uint64(parent)] = key


class Selector:
    """Selects each user's `best` items, and their k best of every group, for any model of a run.

    `offered` says which of the model's items may be listed. Each user's training and validation items are
    left out too. Ties go to the lower item number.
    """

    def __init__(
        self,
        run: Run,
        offered: Bools,
        best: int,
        *,
        users: Ints,
        groupings: Sequence[Groups] = (),
        k: int = 0,
    ) -> None:
        self._users, n_items = users, len(offered)
        self._layout = _layout(offered, best, groupings, k)
        row_of = np.full(len(run.users), -1, np.int32)
        row_of[users] = np.arange(len(users))

        def rows_of(pairs: Interactions) -> Ranked:
            offsets, items = np.zeros(len(users) + 1, np.int64), np.empty(len(pairs), np.int32)
            group_by_user(pairs.users, pairs.items, row_of, n_items, offsets, items)
            rows = Ranked(offsets, items[: offsets[-1]].copy())
            return rows if offered.all() else rows.keep(offered[rows.items])

        self._train, self._validation = rows_of(run.train), rows_of(run.validation)

    def select(
        self, model: Model, threads: int | None, tick: Callable[[float], None]
    ) -> tuple[Ranked, Ranked]:
        """Each user's list, and their scored validation items in file order.

        `tick` is called with the fraction of the work that is done, and may raise to stop it.
        """
        blocks = self._by_factors(model, threads) if isinstance(model, Factors) else self._by_scorer(model)
        selections, done = [], 0
        for selection in blocks:
            selections.append(selection)
            done += len(selection[0])
            tick(done / len(self._users))
        lengths, items, scores, held_out = map(np.concatenate, zip(*selections, strict=True))
        return Ranked(offsets_of(lengths), items, scores), replace(self._validation, scores=held_out)

    def _by_factors(self, model: Factors, threads: int | None) -> Iterator[Selection]:
        largest = [max(float(factors.max()), -float(factors.min())) for factors in (model.users, model.items)]
        if not largest[0] * largest[1] * model.items.shape[1] < float(np.finfo(np.float32).max):
            raise DivergedError
        order = self._layout.order
        ordered = model.items[order] if model.items.size <= _MAX_FACTORS_TO_COPY else None

        def tiles(rows: slice) -> Iterator[Floats]:
            users = model.users[self._users[rows]]
            for start in range(0, len(order), _TILE_ITEMS):
                places = slice(start, start + _TILE_ITEMS)
                items = model.items.take(order[places], axis=0) if ordered is None else ordered[places]
                yield np.dot(users, items.T).astype(np.float32, copy=False)

        with one_blas_thread():
            yield from in_threads(
                lambda rows: self._select(rows, tiles(rows)), self._blocks(_TILE_USERS), threads
            )

    def _by_scorer(self, model: Scorer) -> Iterator[Selection]:
        for rows in self._blocks(_MAX_SCORES_AT_ONCE // len(self._layout.order)):
            scores = np.asarray(model(self._users[rows]), np.float32)
            if not np.isfinite(scores).all():
                raise DivergedError
            yield self._select(rows, [scores.take(self._layout.order, axis=1)])

    def _blocks(self, max_users: int) -> list[slice]:
        size = max(min(max_users, _MAX_KEYS_AT_ONCE // int(self._layout.heap_offsets[-1])), 1)
        return [slice(start, start + size) for start in range(0, len(self._users), size)]

    def _select(self, rows: slice, tiles: Iterable[Floats]) -> Selection:
        train, validation = (split.block(rows.start, rows.stop) for split in (self._train, self._validation))
        return select(tiles, self._layout, train, validation)


def _layout(offered: Bools, best: int, groupings: Sequence[Groups], k: int) -> HeapLayout:
    """Orders the items by their groups, so that each heap scans consecutive scores."""
    items = np.flatnonzero(offered).astype(np.int32)
    nothing = scipy.sparse.csr_array((len(items), 1))
    feeds = scipy.sparse.hstack([nothing, *(groups.counts[items] for groups in groupings)], "csr") > 0
    sizes = np.minimum(feeds.sum(axis=0), k)
    sizes[0] = min(best, len(items))

    # Random weights give rows that differ different sums, which sorts the rows without making them dense.
    signature = feeds @ np.random.default_rng(0).integers(2**53, size=len(sizes))
    _, first, segment = np.unique(signature, return_index=True, return_inverse=True)
    # Early items are the popular ones, and the sooner a heap has good items the less it works.
    order = items[np.argsort(first[segment], kind="stable")]
    segment_offsets = offsets_of(np.bincount(segment)[np.argsort(first)])
    fed = feeds[np.sort(first)]
    place = np.full(len(offered), -1, np.int32)
    place[order] = np.arange(len(order))
    feed_offsets, fed_heaps = fed.indptr.astype(np.int64), fed.indices.astype(np.int64)
    return HeapLayout(order, place, segment_offsets, feed_offsets, fed_heaps, offsets_of(sizes))
