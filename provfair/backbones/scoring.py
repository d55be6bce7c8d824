"""Each user's best unseen items, overall and in every group, from one tile of scores at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from provfair.backbones.base import Model
from provfair.backbones.heaps import EMPTY, decode, offer_tile, take_out
from provfair.compiled import in_threads
from provfair.data.arrays import Floats, Ints, Sparse, offsets_of
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run
from provfair.errors import DivergedError

# A tile is large enough for the matrix product to run at full speed, and small enough to stay in cache.
_TILE_USERS, _TILE_ITEMS = 256, 4096
_MOST_SCORES_AT_ONCE = 2**18
_MOST_KEYS_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Scored:
    """The lists, and a score for each cell of `validation`. Rows are the selector's users."""

    lists: Ranked
    validation: Sparse
    validation_scores: Floats


class Selector:
    """Selects each user's `best` items, and their k best of every group, for any model of a run.

    Training and validation items are left out. Ties go to the lower item number.

    Every user has a heap for all items and one for each group. Items are scored in an order of *segments*
    that feed the same heaps, so one comparison dismisses nearly all of them, and the popular ones come first,
    so the heaps fill with good items early.
    """

    def __init__(
        self, run: Run, n_items: int, best: int, *, users: Ints, groupings: Sequence[Groups] = (), k: int = 0
    ) -> None:
        self._users = users
        self._train = run.train.matrix(run.shape)[users][:, :n_items]
        self._validation = run.validation.matrix(run.shape)[users][:, :n_items]

        everything = scipy.sparse.csr_array(np.ones((n_items, 1)))
        feeds = scipy.sparse.hstack([everything, *(g.counts[:n_items] for g in groupings)], "csr") > 0
        sizes = np.minimum(feeds.sum(axis=0), [best] + [k] * (feeds.shape[1] - 1))
        self._heap_offsets = offsets_of(sizes)

        self._order, self._segment_offsets = _segments(feeds, run.training_counts()[:n_items])
        self._place = np.argsort(self._order).astype(np.int32)
        self._heaps_of_segment = feeds[self._order[self._segment_offsets[:-1]]]

    def select(self, model: Model, threads: int | None, tick: Callable[[float], None]) -> Scored:
        """`tick` is told what part of the work is done, and may raise to stop it."""
        from threadpoolctl import threadpool_limits

        blocks = []
        if isinstance(model, Factors):
            # One BLAS thread for each of ours: how a product is split could change its rounding.
            with threadpool_limits(1, "blas"):
                for block in self._blocks_of_factors(model, threads):
                    blocks.append(block)
                    tick(block[0] / len(self._users))
        else:
            for rows in self._rows(_MOST_SCORES_AT_ONCE // len(self._order)):
                scores = np.asarray(model(self._users[rows]), np.float32)
                if not np.isfinite(scores).all():
                    raise DivergedError
                blocks.append(self._select_block(rows, iter([(0, scores.take(self._order, axis=1))])))
                tick(rows.stop / len(self._users))
        lengths, items, scores, held_out = (np.concatenate(parts) for parts in list(zip(*blocks))[1:])
        return Scored(Ranked(offsets_of(lengths), items, scores), self._validation, held_out)

    def _rows(self, most: int) -> Iterator[slice]:
        size = max(min(most, _MOST_KEYS_AT_ONCE // int(self._heap_offsets[-1])), 1)
        return (
            slice(start, min(start + size, len(self._users))) for start in range(0, len(self._users), size)
        )

    def _blocks_of_factors(self, model: Factors, threads: int | None) -> Iterator[tuple]:
        items = model.items[self._order]
        largest = float(np.abs(model.users).max()) * float(np.abs(items).max()) * items.shape[1]
        if not largest < float(np.finfo(np.float32).max):
            raise DivergedError

        def select_block(rows: slice) -> tuple:
            users = model.users[self._users[rows]]
            starts = range(0, len(items), _TILE_ITEMS)
            return self._select_block(rows, ((s, users @ items[s : s + _TILE_ITEMS].T) for s in starts))

        return in_threads(select_block, self._rows(_TILE_USERS), threads)

    def _select_block(self, rows: slice, tiles: Iterator[tuple[int, Floats]]) -> tuple:
        train, validation = (_rows_of(pairs, rows) for pairs in (self._train, self._validation))
        keys = np.full((rows.stop - rows.start, self._heap_offsets[-1]), EMPTY)
        unused, held_out = np.empty(len(train[1]), np.float32), np.empty(len(validation[1]), np.float32)
        heaps = self._heaps_of_segment
        for start, tile in tiles:
            take_out(tile, start, self._place, *validation, held_out)
            take_out(tile, start, self._place, *train, unused)
            offer_tile(
                tile,
                start,
                self._order,
                self._segment_offsets,
                heaps.indptr,
                heaps.indices,
                self._heap_offsets,
                keys,
            )
        return rows.stop, *decode(keys), held_out


def _rows_of(pairs: Sparse, rows: slice) -> tuple[Ints, Ints]:
    offsets = pairs.indptr[rows.start : rows.stop + 1].astype(np.int64)
    return offsets - offsets[0], pairs.indices[offsets[0] : offsets[-1]].astype(np.int32, copy=False)


def _segments(feeds: Sparse, popularity: Ints) -> tuple[Ints, Ints]:
    """The order in which to score items, and the offsets of its runs of items that feed the same heaps."""
    by_popularity = np.argsort(-popularity, kind="stable")
    # Random weights give rows that differ different sums, which sorts the rows without making them dense.
    signature = feeds[by_popularity] @ np.random.default_rng(0).integers(2**53, size=feeds.shape[1])
    _, first, kind = np.unique(signature, return_index=True, return_inverse=True)
    order = by_popularity[np.argsort(first[kind], kind="stable")]
    return order.astype(np.int32), offsets_of(np.bincount(kind)[np.argsort(first)])
