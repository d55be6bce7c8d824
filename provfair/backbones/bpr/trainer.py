"""BPR's weights, an epoch of training on them, and statistics on it by group. This module imports Numba.

Users and items are each split into n shards, which cuts the pairs into n × n blocks. A round is n blocks with
no user or item in common, and n rounds make an epoch (Gemulla et al. 2011). n depends on the data alone, so
the number of threads changes nothing but the time.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from provfair.backbones.base import Task
from provfair.backbones.bpr.kernel import (
    NO_SLOT,
    Batch,
    Hyperparameters,
    PairBlock,
    Regularizer,
    Weights,
    draw,
    split_by_item_shard,
    train_pairs,
)
from provfair.backbones.simd import LANES
from provfair.data.arrays import Floats, Ints, Sparse, offsets_of
from provfair.data.groups import POPULARITY, Groups
from provfair.data.run import Factors, Run
from provfair.metrics.block import exposure_units, relevance_units, visibility_units
from provfair.runtime.threads import in_threads

if TYPE_CHECKING:
    from provfair.backbones.bpr import BPR

# A shard needs enough items to sample negatives from, and a block enough pairs to be worth a thread.
_MIN_ITEMS_PER_SHARD = 64
_SHARDS_FROM_PAIRS = {0: 1, 5_000: 4, 250_000: 8, 4_000_000: 16}

_START_DEVIATION = 0.01
_TRIPLETS_BETWEEN_TICKS = 2**19
_ROWS_AT_ONCE = 2**10

_MAX_MARGINS = 2**20
_TRIPLETS_AT_ONCE = 2**20
_STATISTICS = (
    "triplets_as_observed",
    "triplets_as_unobserved",
    "triplets_per_provider",
    "margins",
    "relevance_per_provider",
    "visibility_per_provider",
    "exposure_per_provider",
)


class Shards:
    """Shards a users × items matrix of pair counts anew in each epoch, so that any two items can meet."""

    def __init__(self, counts: Sparse) -> None:
        repeats = counts.data.astype(np.int32)
        self._items = np.repeat(counts.indices.astype(np.int32, copy=False), repeats)
        self._offsets = offsets_of(np.asarray(counts.sum(axis=1, dtype=np.int64)))
        popularity = np.bincount(self._items, minlength=counts.shape[1])
        self._by_popularity = np.argsort(-popularity, kind="stable")
        self.n_pairs = len(self._items)
        self.count = max(
            shards
            for pairs, shards in _SHARDS_FROM_PAIRS.items()
            if self.n_pairs >= pairs and (shards == 1 or counts.shape[1] >= shards * _MIN_ITEMS_PER_SHARD)
        )

    def rounds(self, random: np.random.Generator, threads: int | None) -> Iterator[list[PairBlock]]:
        """One epoch's rounds. A round's blocks are in the order of their item shards."""
        shard_of = self._shard_of_items(random)
        members = [np.flatnonzero(shard_of == shard).astype(np.int32) for shard in range(self.count)]
        place_of = np.empty_like(shard_of)
        for items in members:
            place_of[items] = np.arange(len(items))

        def cut_by_item_shard(users: Ints) -> list[Ints]:
            pairs = np.empty((2, (self._offsets[users + 1] - self._offsets[users]).sum()), np.int32)
            ends = np.zeros(self.count, np.int64)
            split_by_item_shard(users, self._offsets, self._items, shard_of, place_of, ends, pairs)
            return np.split(pairs, ends[:-1], axis=1)

        pairs = list(in_threads(cut_by_item_shard, self._user_shards(random), threads))
        for turn in range(self.count):
            blocks = []
            for shard, items in enumerate(members):
                users, places = pairs[(shard + turn) % self.count][shard]
                state = random.integers(2**64, size=1, dtype=np.uint64)
                blocks.append(PairBlock(users, places, items, np.full(len(items), -1, np.int32), state))
            yield blocks

    def _shard_of_items(self, random: np.random.Generator) -> Ints:
        """Items of similar popularity go to different shards, so that each resembles the whole catalog."""
        n_items = len(self._by_popularity)
        shards = np.tile(np.arange(self.count, dtype=np.int32), (n_items // self.count + 1, 1))
        shard_of = np.empty(n_items, np.int32)
        shard_of[self._by_popularity] = random.permuted(shards, axis=1).ravel()[:n_items]
        return shard_of

    def _user_shards(self, random: np.random.Generator) -> list[Ints]:
        """All users in a random order, cut where the shards have about as many pairs each."""
        users = random.permutation(len(self._offsets) - 1)
        pairs_so_far = np.cumsum(np.diff(self._offsets)[users])
        return np.split(
            users, np.searchsorted(pairs_so_far, np.arange(1, self.count) * self.n_pairs / self.count)
        )


class Trainer:
    """`average` is the model: a moving average of the weights, which smooths out SGD noise."""

    def __init__(
        self, task: Task, options: "BPR", *, factors: int, learning_rate: float, lambda_: float
    ) -> None:
        self._task = task
        self._options = options
        self._random = np.random.default_rng(task.seed)
        self._shards = Shards(task.pairs.matrix(task.shape))
        rates = np.array([learning_rate, options.momentum, options.weight_decay, lambda_], np.float32)
        self._settings = Hyperparameters(factors, options.hardest_of, *rates)
        self._users, self._items = (self._starting_weights(rows) for rows in task.shape)
        self.average = Factors(*(np.zeros((rows, factors), np.float32) for rows in task.shape))
        self._epochs = 0

    def epoch(self, regularizer: Regularizer, tick: Callable[[float], None]) -> float:
        """Train on every pair once, and return the mean of −log σ(margin)."""
        loss, count = 0.0, self._shards.count
        for turn, blocks in enumerate(self._shards.rounds(self._random, self._task.threads)):
            train = partial(self._train_block, regularizer=regularizer, tick=partial(tick, turn / count))
            loss += sum(in_threads(train, blocks, self._task.threads))
        self._epochs += 1
        self._update_average()
        return loss / (self._shards.n_pairs * self._options.negatives)

    def _train_block(self, block: PairBlock, regularizer: Regularizer, tick: Callable[[], None]) -> float:
        negatives, n_pairs = self._options.negatives, len(block.users)
        size = max(min(self._options.batch_size // negatives, n_pairs), 1)
        batch = empty_batch(
            size, negatives, len(block.members), self._items.factors.shape[1], len(regularizer.aim)
        )
        step = size * max(_TRIPLETS_BETWEEN_TICKS // (size * negatives), 1)
        loss = 0.0
        for start in range(0, n_pairs, step):
            tick()
            stop = min(start + step, n_pairs)
            loss += train_pairs(
                block, start, stop, self._users, self._items, batch, self._settings, regularizer
            )
        return loss

    def _starting_weights(self, rows: int) -> Weights:
        """Rows are padded to whole vectors with zeros, which no gradient ever moves."""
        n_factors = self._settings.n_factors
        factors = aligned_zeros(rows, n_factors)
        for start in range(0, rows, _ROWS_AT_ONCE):
            part = factors[start : start + _ROWS_AT_ONCE, :n_factors]
            if self._options.init == "uniform":
                part[:] = self._random.random(part.shape, np.float32)
            else:
                part[:] = _START_DEVIATION * self._random.standard_normal(part.shape, np.float32)
        return Weights(factors, aligned_zeros(rows, factors.shape[1] + LANES))

    def _update_average(self) -> None:
        # Warm-up: the first epochs improve fast, so they are forgotten sooner.
        newest = np.float32(max(1 - self._options.averaging, min(3 / (self._epochs + 1), 1)))
        for average, weights in (self.average.users, self._users), (self.average.items, self._items):
            for start in range(0, len(average), _ROWS_AT_ONCE):
                part = average[start : start + _ROWS_AT_ONCE]
                part *= 1 - newest
                part += newest * weights.factors[start : start + _ROWS_AT_ONCE, : part.shape[1]]


def regularizer_of(attributes: Sequence[Groups], aims: Sequence[Floats]) -> Regularizer:
    """The kernel's view of Eq. 10. One with no attributes is for λ = 0 only."""
    if not attributes:
        no_groups = np.zeros(0, np.int32)
        return Regularizer(np.zeros(1, np.int64), no_groups, np.zeros(0), np.zeros(0), no_groups)
    parts = scipy.sparse.hstack([groups.parts for groups in attributes], "csr")
    attribute_of = np.repeat(np.arange(len(aims), dtype=np.int32), [len(aim) for aim in aims])
    offsets, groups = parts.indptr.astype(np.int64), parts.indices.astype(np.int32)
    return Regularizer(offsets, groups, parts.data, np.concatenate(aims), attribute_of)


def empty_batch(n_pairs: int, negatives: int, n_places: int, width: int, n_groups: int) -> Batch:
    shape = n_pairs, negatives + 1
    n_slots = min(n_pairs * (negatives + 1), n_places)
    return Batch(
        places=np.empty(shape, np.int32),
        scores=np.empty(shape, np.float32),
        score_gradients=np.empty(shape, np.float32),
        slot_of_place=np.full(n_places, NO_SLOT, np.int32),
        place_of_slot=np.empty(n_slots, np.int32),
        uses=np.zeros(n_slots, np.float32),
        gradients=aligned_zeros(n_slots, width),
        user_gradient=aligned_zeros(1, width),
        by_group=np.empty(n_groups),
        attribute_totals=np.empty(n_groups),
        attribute_slopes=np.empty(n_groups),
    )


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Rows of whole vectors that start on cache lines, so that no two threads ever write to the same line."""
    width = -(-columns // LANES) * LANES
    cells = np.zeros(rows * width + LANES, np.float32)
    start = -(cells.ctypes.data // cells.itemsize) % LANES
    return cells[start : start + rows * width].reshape(rows, width)


# Statistics by group, from training triplets to exposure (Boratto et al. 2021, section 5.2.3).


def diagnose(run: Run, groups: Groups, k: int) -> dict[str, Any]:
    """Each group's statistics as plain JSON. Where the run lacks an input, it is null with a note.

    An item's triplets are split among its groups, and its triplets and exposure among its providers. A
    provider's relevance, visibility and exposure are their share of the total over all lists.
    """
    notes: list[str] = []
    providers, labels = run.catalog.providers, run.catalog.provider_labels(groups)
    if labels is None:
        providers = None
        notes.append(
            "Popularity groups items, not providers, so there are no statistics per provider."
            if groups.by == POPULARITY
            else "Statistics per provider need a provider table that gives each provider a label."
        )
    columns, per_item = _triplet_statistics(run, groups, notes)
    per_item |= _list_shares(run, k, notes)
    if providers is not None:
        for name, weights in per_item.items():
            totals = providers.totals(weights)
            columns[f"{name}_per_provider"] = [_summary(totals[labels == g]) for g in range(len(groups))]
    by_group = {
        name: {key: columns[key][group] if key in columns else None for key in _STATISTICS}
        for group, name in enumerate(groups.names)
    }
    return {"groups": by_group, "notes": notes}


def _triplet_statistics(
    run: Run, groups: Groups, notes: list[str]
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """The statistics that have a value for each group, and those that have one for each item."""
    if not len(run.train):
        notes.append("Triplets and margins need training interactions.")
        return {}, {}
    if (scoring := run.settings.scoring) and scoring.backbone == "bpr":
        negatives, hardest_of, seed = scoring.negatives, scoring.hardest_of, scoring.seed
        notes.append("Triplets are one epoch's, drawn with the trained model as training draws them.")
    else:
        negatives, hardest_of, seed = 1, 1, 0
        notes.append("Triplets pair each interaction with one unobserved item, drawn at random.")
    observed = (run.training_counts() + run.added.item_counts(len(run.catalog.items))) * negatives
    unobserved, items, margins = _draw_triplets(run, negatives, hardest_of, seed)
    columns = {
        "triplets_as_observed": np.rint(observed @ groups.parts).astype(int).tolist(),
        "triplets_as_unobserved": np.rint(unobserved @ groups.parts).astype(int).tolist(),
    }
    if run.factors is None:
        notes.append("Margins need a trained model that has factors.")
    else:
        columns["margins"] = [_summary(margins[(groups.part(g) > 0)[items]]) for g in range(len(groups))]
    return columns, {"triplets": observed.astype(np.float64)}


def _draw_triplets(run: Run, negatives: int, hardest_of: int, seed: int) -> tuple[Ints, Ints, Floats]:
    """How often each item is the unobserved one in an epoch, and an even sample's observed items and margins.

    A margin is the observed item's score less the unobserved one's. Without factors, every score is 0.
    """
    pairs = run.train + run.added
    model = run.factors or Factors(np.zeros((len(run.users), 1)), np.zeros((run.catalog.size, 1)))
    users, items = aligned_zeros(*model.users.shape), aligned_zeros(*model.items.shape)
    users[:, : model.users.shape[1]], items[:, : model.items.shape[1]] = model.users, model.items
    every = len(pairs) // _MAX_MARGINS + 1
    size = _TRIPLETS_AT_ONCE // negatives

    unobserved = np.zeros(len(run.catalog.items), np.int64)
    margin_items, margins = [], []
    for blocks in Shards(pairs.matrix((len(users), len(items)))).rounds(np.random.default_rng(seed), 1):
        for block in blocks:
            for first in range(0, len(block.users), size):
                batch = empty_batch(min(size, len(block.users) - first), negatives, 0, 0, 0)
                draw(block, first, len(batch.places), users, items, batch, hardest_of)
                found = batch.places[:, 1:] != batch.places[:, :1]
                drawn = batch.places[:, 1:][found]
                unobserved[block.members] += np.bincount(drawn, minlength=len(block.members))
                sample = np.flatnonzero(found[:, 0])[::every]
                margin_items.append(block.members[batch.places[sample, 0]])
                margins.append(batch.scores[sample, 0] - batch.scores[sample, 1])
    return unobserved, np.concatenate(margin_items), np.concatenate(margins)


def _list_shares(run: Run, k: int, notes: list[str]) -> dict[str, Floats]:
    """Each item's share of the visibility, exposure and relevance in the run's lists."""
    ranked = run.lists or run.candidates
    if ranked is None:
        notes.append("Relevance, visibility and exposure need lists: train the run first.")
        return {}
    lists = ranked.top(k)
    units = {"visibility": visibility_units(lists), "exposure": exposure_units(lists)}
    if lists.scores is not None and (lists.scores > 0).any():
        units["relevance"] = relevance_units(lists)
    else:
        notes.append("Relevance needs lists with scores above 0.")
    totals = {name: np.bincount(lists.items, unit, len(run.catalog.items)) for name, unit in units.items()}
    return {name: total / (total.sum() or 1) for name, total in totals.items()}


def _summary(values: Floats) -> dict[str, float] | None:
    if not len(values):
        return None
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    mean = float(values.mean(dtype=np.float64))
    return {"mean": mean, "lower_quartile": lower, "median": median, "upper_quartile": upper}
