"""Add training pairs until no group's share of them is below its target (Boratto et al. 2021, section 4).

First the items are drawn, one at a time and for the group that lacks most. Then each draw gets a user.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.limits import MAX_ADDED_PER_PAIR
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Floats, Ints, Sparse, offsets_of, sparse
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.run import Run
from provfair.runtime.jit import kernel

Strategy = Literal["real", "fake", "fake-by-pop"]

_DILUTION = 0.001
_LEAST_HELD = 0.9  # of its target, for a group that is too costly to hold at the target
_ROUNDING = 1e-6
_DRAWS_PER_UPDATE = 2**20
_ITEMS_PER_UPDATE = 2**10


@dataclass(frozen=True, eq=False)
class _Pool:
    """What there is to draw. `chances` is groups × items, and `room` the pairs that each item can take."""

    groups: Groups
    totals: Floats
    chances: Sparse
    room: Ints


def upsampled_pairs(
    run: Run, groups: Groups, target: Floats, strategy: Strategy, seed: int, progress: Progress
) -> Interactions:
    """The pairs to add. A shared item counts for each group by its share, and an unlabelled one for none."""
    rng = np.random.default_rng(seed)
    popularity = run.training_counts()
    if strategy == "real":
        room = np.where(popularity > 0, np.iinfo(np.int64).max, 0)
        draws = _draw_items(_pool(groups, popularity, room, strategy), run, target, strategy, rng, progress)
        return _repeat_pairs(run.train, draws, rng)
    users = np.flatnonzero(np.bincount(run.train.users)).astype(np.int32)
    known = run.train + run.validation
    taken = sparse(known.items, known.users, run.shape[::-1])[:, users].sorted_indices()
    room = len(users) - np.diff(taken.indptr).astype(np.int64)
    draws = _draw_items(_pool(groups, popularity, room, strategy), run, target, strategy, rng, progress)
    return _invent_pairs(users, taken, draws, rng, progress)


def dilution(totals: Floats) -> float:
    """How far below its target a group may sink as others are lifted. Each may overshoot by one pair."""
    return max(_DILUTION, len(totals) / float(totals.sum()))


def _pool(groups: Groups, popularity: Ints, room: Ints, strategy: Strategy) -> _Pool:
    chances = groups.parts[: groups.catalog_size].T.tocsr()
    if strategy == "fake-by-pop":
        chances.data = popularity[chances.indices].astype(np.float64)
    return _Pool(groups, groups.parts.T @ popularity.astype(np.float64), chances, room)


def _draw_items(
    pool: _Pool, run: Run, target: Floats, strategy: Strategy, rng: np.random.Generator, progress: Progress
) -> Ints:
    """How many pairs each item gets."""
    below = target * pool.totals.sum() - pool.totals > _ROUNDING
    floors = np.where(below, target, 0)
    most = MAX_ADDED_PER_PAIR * len(run.train)
    if pool.totals[~below].sum() > (1 - floors.sum()) * (pool.totals.sum() + most):
        raise _too_far(pool.groups, target, below)

    # Lifting some groups dilutes the rest. Those are held up too, and less far if that would double the data.
    if (~below).sum() > 1:
        held_up = np.where(below, target, target - dilution(pool.totals))
        draws, short, _ = _lift(pool, held_up, len(run.train), rng, progress)
        if short is None:
            return draws
    draws, short, share = _lift(pool, np.where(below, target, _LEAST_HELD * target), most, rng, progress)
    if short is None:
        return draws
    name = quoted(pool.groups.names[short])
    stopped = (
        f"{option('strategy', strategy)} brings {name} to {share:.2%} of the interactions, not "
        f"{target[short]:.2%}"
    )
    raise UnreachableError(f"{stopped}: {_obstacle(pool, short, strategy, int(draws.sum()) == most)}")


def _too_far(groups: Groups, target: Floats, below: Bools) -> UnreachableError:
    group = int(np.argmax(np.where(below, target, 0)))
    return UnreachableError(
        f"Lifting {quoted(groups.names[group])} to {target[group]:.2%} of the interactions takes more than "
        f"the limit of {MAX_ADDED_PER_PAIR} added pairs for each real one. Give a nearer {option('target')}."
    )


def _obstacle(pool: _Pool, group: int, strategy: Strategy, at_limit: bool) -> str:
    if at_limit:
        return (
            f"its items are shared with other groups, and the limit of {MAX_ADDED_PER_PAIR} added pairs for "
            f"each real one is reached. Give a nearer {option('target')}."
        )
    if not pool.totals[group] and strategy != "fake":
        return (
            f"its items have no training interactions. Use {option('strategy', 'fake')}, or "
            f"{option('merge')} it in `prepare`."
        )
    return (
        f"its items have run out of new users. Give a nearer {option('target')}, or use "
        f"{option('strategy', 'real')}."
    )


def _lift(
    pool: _Pool, floors: Floats, most: int, rng: np.random.Generator, progress: Progress
) -> tuple[Ints, int | None, float]:
    """Each item's draws, and the group that is still short of its floor, if any is, with its share."""
    draws, totals = np.zeros(len(pool.room), np.int64), pool.totals.copy()
    chances, parts = (
        (m.indptr.astype(np.int64), m.indices.astype(np.int64), m.data)
        for m in (pool.chances, pool.groups.parts)
    )
    for done in range(0, most, _DRAWS_PER_UPDATE):
        progress(Update("Choosing items", done))
        steps = min(_DRAWS_PER_UPDATE, most - done)
        if _draw(steps, floors, totals, draws, pool.room, chances, parts, rng) < steps:
            break
    short = _neediest(floors, totals)
    return draws, None if short < 0 else short, float(totals[short] / totals.sum())


@kernel
def _neediest(floors: Floats, totals: Floats) -> int:
    """The group that lacks most pairs, or -1 when none lacks any."""
    whole, neediest, most = totals.sum(), -1, _ROUNDING
    for group in range(len(floors)):
        lack = floors[group] * whole - totals[group]
        if lack > most:
            neediest, most = group, lack
    return neediest


@kernel
def _draw(
    steps: int,
    floors: Floats,
    totals: Floats,
    draws: Ints,
    room: Ints,
    chances: tuple[Ints, Ints, Floats],
    parts: tuple[Ints, Ints, Floats],
    rng: np.random.Generator,
) -> int:
    """Add to `draws` and `totals`. Returns the steps taken: fewer when all is done, or a group is used up."""
    offsets, items, weights = chances
    part_offsets, part_groups, part_sizes = parts
    cumulative = np.empty(len(items))
    # Full items are drawn in vain, until the misses have cost as much as summing the weights without them.
    misses_left = np.zeros(len(floors), np.int64)
    step = 0
    while step < steps:
        group = _neediest(floors, totals)
        if group < 0:
            break
        start, stop = offsets[group], offsets[group + 1]
        if misses_left[group] == 0:
            misses_left[group] = stop - start
            running = 0.0
            for cell in range(start, stop):
                running += weights[cell] if draws[items[cell]] < room[items[cell]] else 0.0
                cumulative[cell] = running
            if running == 0:
                break
        point = rng.random() * cumulative[stop - 1]
        item = items[start + np.searchsorted(cumulative[start : stop - 1], point, side="right")]
        if draws[item] == room[item]:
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
    """For each draw, another of the `users` who are not in its item's row of `taken`."""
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
