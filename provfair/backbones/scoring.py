"""Each user's best unseen items, overall and in every group, from one tile of scores at a time.

Importing this module imports Numba.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy

from provfair.backbones.base import Model, Scorer
from provfair.backbones.heaps import HeapLayout, Selection, group_by_user, select
from provfair.core.errors import DivergedError
from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run
from provfair.runtime.blas import one_blas_thread
from provfair.runtime.threads import in_threads

# A tile is large enough for the matrix product to run at full speed, and small enough to stay in cache.
_TILE_USERS, _TILE_ITEMS = 256, 16_384
_MAX_SCORES_AT_ONCE = 2**18
_MAX_KEYS_AT_ONCE = 2**21
_MAX_FACTORS_TO_COPY = 2**24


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
