"""Add training pairs until no group's share of them is below its target (Boratto et al. 2021, section 4).

First the items are drawn, one at a time and for the group furthest below target. Then each draw gets a user.
"""

from typing import Literal

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.limits import MAX_ADDED_PER_PAIR
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Floats, Ints, Sparse, offsets_of, sparse
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.run import Run
from provfair.runtime.jit import kernel

Strategy = Literal["real", "fake", "fake-by-pop"]

_DILUTION = 0.001
_FALLBACK_FLOOR = 0.9  # fraction of the target, for a group that would need too many pairs to stay on it
_ROUNDING = 1e-6
_DRAWS_PER_UPDATE = 2**20
_ITEMS_PER_UPDATE = 2**10


def upsampled_pairs(
    run: Run, groups: Groups, target: Floats, strategy: Strategy, seed: int, progress: Progress
) -> Interactions:
    """The pairs to add. A shared item counts for each group by its share, and an unlabelled one for none."""
    rng = np.random.default_rng(seed)
    drawer = _ItemDrawer(run, groups, strategy, rng, progress)
    if strategy == "real":
        capacity = np.where(drawer.popularity > 0, np.iinfo(np.int64).max, 0)
        return _repeat_pairs(run.train, drawer.draws(target, capacity), rng)
    users = np.flatnonzero(np.bincount(run.train.users)).astype(np.int32)
    known = run.train + run.validation
    taken = sparse(known.items, known.users, run.shape[::-1])[:, users].sorted_indices()
    draws = drawer.draws(target, len(users) - np.diff(taken.indptr).astype(np.int64))
    return _invent_pairs(users, taken, draws, rng, progress)


def dilution(totals: Floats) -> float:
    """How far below its target a group may sink as others are lifted. Each may overshoot by one pair."""
    return max(_DILUTION, len(totals) / float(totals.sum()))


class _ItemDrawer:
    """Draws items, each time for the group that is furthest below its floor."""

    def __init__(
        self, run: Run, groups: Groups, strategy: Strategy, rng: np.random.Generator, progress: Progress
    ) -> None:
        self._groups, self._strategy, self._rng, self._progress = groups, strategy, rng, progress
        self._n_pairs, self.popularity = len(run.train), run.training_counts()
        self._totals = groups.parts.T @ self.popularity.astype(np.float64)
        self._weights = groups.parts[: groups.catalog_size].T.tocsr()
        if strategy == "fake-by-pop":
            self._weights.data = self.popularity[self._weights.indices].astype(np.float64)

    def draws(self, target: Floats, capacity: Ints) -> Ints:
        """How many pairs each item gets, up to its `capacity`."""
        totals, names, limit = self._totals, self._groups.names, MAX_ADDED_PER_PAIR * self._n_pairs
        below = target * totals.sum() - totals > _ROUNDING
        floors = np.where(below, target, 0)
        if totals[~below].sum() > (1 - floors.sum()) * (totals.sum() + limit):
            group = int(np.argmax(floors))
            raise UnreachableError(
                f"Lifting {quoted(names[group])} to {target[group]:.2%} of the interactions takes more than "
                f"the limit of {MAX_ADDED_PER_PAIR} added pairs for each real one. Give a nearer "
                f"{option('target')}."
            )

        # Lifting some groups dilutes the rest. They get pairs too, but fewer if that would double the data.
        if (~below).sum() > 1:
            floors = np.where(below, target, target - dilution(totals))
            draws, short, _ = self._lift(floors, capacity, self._n_pairs)
            if short < 0:
                return draws
        draws, short, share = self._lift(np.where(below, target, _FALLBACK_FLOOR * target), capacity, limit)
        if short < 0:
            return draws
        raise UnreachableError(
            f"{option('strategy', self._strategy)} brings {quoted(names[short])} to {share:.2%} of the "
            f"interactions, not {target[short]:.2%}: {self._reason(short, int(draws.sum()) == limit)}"
        )

    def _lift(self, floors: Floats, capacity: Ints, limit: int) -> tuple[Ints, int, float]:
        """Each item's draws, then the group that is still short of its floor (or -1) and its share."""
        draws, totals = np.zeros(len(capacity), np.int64), self._totals.copy()
        weights, parts = (
            (m.indptr.astype(np.int64), m.indices.astype(np.int64), m.data)
            for m in (self._weights, self._groups.parts)
        )
        for done in range(0, limit, _DRAWS_PER_UPDATE):
            self._progress(Update("Choosing items", done))
            steps = min(_DRAWS_PER_UPDATE, limit - done)
            if _draw(steps, floors, totals, draws, capacity, weights, parts, self._rng) < steps:
                break
        short = _largest_deficit(floors, totals)
        return draws, short, float(totals[short] / totals.sum())

    def _reason(self, group: int, at_limit: bool) -> str:
        if at_limit:
            return (
                f"its items are shared with other groups, and the limit of {MAX_ADDED_PER_PAIR} added pairs "
                f"for each real one is reached. Give a nearer {option('target')}."
            )
        if not self._totals[group] and self._strategy != "fake":
            return (
                f"its items have no training interactions. Use {option('strategy', 'fake')}, or "
                f"{option('merge')} it in `prepare`."
            )
        return (
            f"its items have run out of new users. Give a nearer {option('target')}, or use "
            f"{option('strategy', 'real')}."
        )


@kernel
def _largest_deficit(floors: Floats, totals: Floats) -> int:
    """The group that is the most pairs below its floor, or -1 when none is below."""
    whole, found, largest = totals.sum(), -1, _ROUNDING
    for group in range(len(floors)):
        deficit = floors[group] * whole - totals[group]
        if deficit > largest:
            found, largest = group, deficit
    return found


@kernel
def _draw(
    steps: int,
    floors: Floats,
    totals: Floats,
    draws: Ints,
    capacity: Ints,
    weights: tuple[Ints, Ints, Floats],
    parts: tuple[Ints, Ints, Floats],
    rng: np.random.Generator,
) -> int:
    """Add to `draws` and `totals`. Returns the steps taken: fewer when all is done, or a group is used up."""
    offsets, items, item_weights = weights
    part_offsets, part_groups, part_sizes = parts
    cumulative = np.empty(len(items))
    # Draws of full items are rejected, until that has cost as much as rebuilding the sums without them.
    misses_left = np.zeros(len(floors), np.int64)
    step = 0
    while step < steps:
        group = _largest_deficit(floors, totals)
        if group < 0:
            break
        start, stop = offsets[group], offsets[group + 1]
        if misses_left[group] == 0:
            misses_left[group] = stop - start
            running = 0.0
            for cell in range(start, stop):
                running += item_weights[cell] if draws[items[cell]] < capacity[items[cell]] else 0.0
                cumulative[cell] = running
            if running == 0:
                break
        point = rng.random() * cumulative[stop - 1]
        item = items[start + np.searchsorted(cumulative[start : stop - 1], point, side="right")]
        if draws[item] == capacity[item]:
            misses_left[group] -= 1
            continue
        draws[item] += 1
        step += 1
        for cell in range(part_offsets[item], part_offsets[item + 1]):
            totals[part_groups[cell]] += part_sizes[cell]
    return step


def _items_of(draws: Ints) -> Ints:
    return np.repeat(np.arange(len(draws), dtype=np.int32), draws)


def _repeat_pairs(train: Interactions, draws: Ints, rng: np.random.Generator) -> Interactions:
    """For each draw, one of its item's training pairs."""
    items = _items_of(draws)
    rows = np.flatnonzero((draws > 0)[train.items])
    rows = rows[np.argsort(train.items[rows], kind="stable")]
    offsets = offsets_of(np.bincount(train.items[rows], minlength=len(draws)))
    return Interactions(train.users[rows[rng.integers(offsets[items], offsets[items + 1])]], items)


def _invent_pairs(
    users: Ints, taken: Sparse, draws: Ints, rng: np.random.Generator, progress: Progress
) -> Interactions:
    """For each draw, a distinct one of the `users` who is not in its item's row of `taken`."""
    offsets = offsets_of(draws)
    chosen = np.empty(offsets[-1], np.int32)
    for done, item in enumerate(np.flatnonzero(draws)):
        if not done % _ITEMS_PER_UPDATE:
            progress(Update("Choosing users", int(offsets[item]), len(chosen)))
        known = taken.indices[taken.indptr[item] : taken.indptr[item + 1]]
        free = rng.choice(len(users) - len(known), draws[item], replace=False)
        skipped = np.searchsorted(known - np.arange(len(known)), free, side="right")
        chosen[offsets[item] : offsets[item + 1]] = users[free + skipped]
    return Interactions(chosen, _items_of(draws))
