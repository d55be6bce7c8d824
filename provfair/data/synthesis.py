"""Synthetic interactions with a chosen imbalance, after the appendix of Boratto et al. (2021)."""

from dataclasses import dataclass

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Bools, Csr, Floats, Ints, offsets_of
from provfair.data.catalog import Catalog, Providers
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.run import Run
from provfair.data.split import TEST, TRAIN, VALIDATION, parse_ratios, split_of_rows
from provfair.runtime.jit import kernel

OWN_TASTE_PROBABILITY = 0.75
"""The chance that a draw is among the items of the user's taste, rather than among all."""

GROUPS = ("majority", "minority")
MAJORITY, MINORITY = range(2)

_RATIOS = parse_ratios("70,10,20")
_ITEMS_PER_PROVIDER = 5
_RANK_OFFSET = 20
_USERS_PER_BLOCK = 4096


def allocate(total: int, capacity: Ints, rng: np.random.Generator) -> Ints:
    """Spread `total` units at random over bins of these capacities, which must suffice."""
    allocated = np.zeros(len(capacity), np.int64)
    while left := total - int(allocated.sum()):
        bins = np.flatnonzero(allocated < capacity)
        allocated[bins] += rng.multinomial(left, np.full(len(bins), 1 / len(bins)))
        np.minimum(allocated, capacity, out=allocated)
    return allocated


def random_mask(marked: Ints, lengths: Ints, rng: np.random.Generator) -> Bools:
    """Concatenated rows of these lengths, each with `marked` true values at random positions."""
    runs = np.column_stack([marked, lengths - marked]).ravel()
    marks = np.repeat(np.tile([True, False], len(lengths)), runs)
    _shuffle_rows(marks, offsets_of(lengths), rng)
    return marks


class ItemSampler:
    """Weighted sampling without replacement. Item i has the taste i modulo `tastes`.

    The weights are the leaves of a binary tree of sums, in which node n has the children 2n and 2n + 1 and
    each taste is one subtree. A draw costs log(items), however skewed the weights or few the items left.
    """

    def __init__(self, weights: Floats, tastes: int) -> None:
        self._first_taste = _power_of_two(tastes)
        leaves_per_taste = _power_of_two(-(-len(weights) // tastes))
        n_leaves = self._first_taste * leaves_per_taste
        items = np.arange(len(weights), dtype=np.int32)
        leaves = items % tastes * leaves_per_taste + items // tastes
        self._item_of_leaf = np.zeros(n_leaves, np.int32)
        self._item_of_leaf[leaves] = items
        self._weights = np.zeros(n_leaves)
        self._weights[leaves] = weights
        levels = [self._weights]
        while len(levels[-1]) > 1:
            levels.append(levels[-1][::2] + levels[-1][1::2])
        self._sums = np.concatenate([[0.0], *reversed(levels)])

    def draw(self, counts: Ints, tastes: Ints, rng: np.random.Generator) -> Ints:
        """`counts[u]` distinct items for each user of taste `tastes[u]`, concatenated, in random order."""
        offsets = offsets_of(counts)
        leaves = _draw_leaves(self._sums, self._weights, offsets, self._first_taste + tastes, rng)
        # Popular items tend to be drawn first, which would put them in the training split.
        _shuffle_rows(leaves, offsets, rng)
        return self._item_of_leaf[leaves]


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


@kernel
def _draw_leaves(
    sums: Floats, weights: Floats, offsets: Ints, taste_nodes: Ints, rng: np.random.Generator
) -> Ints:
    n_leaves = len(weights)
    leaves = np.empty(offsets[-1], np.int32)
    for user in range(len(taste_nodes)):
        for slot in range(offsets[user], offsets[user + 1]):
            node = taste_nodes[user]
            if sums[node] == 0 or rng.random() >= OWN_TASTE_PROBABILITY:
                node = 1
            point = rng.random() * sums[node]
            while node < n_leaves:
                node *= 2
                if point >= sums[node] and sums[node + 1] > 0:
                    point -= sums[node]
                    node += 1
            leaves[slot] = node - n_leaves
            _set_weight(sums, node, 0.0)
        for leaf in leaves[offsets[user] : offsets[user + 1]]:
            _set_weight(sums, n_leaves + leaf, weights[leaf])
    return leaves


@kernel
def _set_weight(sums: Floats, node: int, weight: float) -> None:
    # Summing afresh, rather than subtracting, leaves an emptied subtree at exactly 0.
    sums[node] = weight
    while node > 1:
        weight += sums[node ^ 1]
        node //= 2
        sums[node] = weight


@kernel
def _shuffle_rows(values: Ints | Bools, offsets: Ints, rng: np.random.Generator) -> None:
    for row in range(len(offsets) - 1):
        start = offsets[row]
        for slot in range(start + 1, offsets[row + 1]):
            other = start + int(rng.random() * (slot - start + 1))
            values[slot], values[other] = values[other], values[slot]


@dataclass(frozen=True)
class SyntheticSpec:
    """The data set to generate. The shares are the minority's. Impossible sizes are refused here."""

    users: int
    items: int
    interactions: int
    catalog_share: float
    interaction_share: float
    skew: float
    tastes: int

    def __post_init__(self) -> None:
        if not self.group_items[MINORITY]:
            raise OptionError(
                f"{option('catalog_share', format(self.catalog_share, 'g'))} of {count(self.items, 'item')} "
                f"leaves the minority none. Raise {option('catalog_share')} or {option('items')}."
            )
        if self.interactions < self.users:
            raise OptionError(
                f"{option('interactions', format(self.interactions, ','))} is less than one for each of "
                f"{count(self.users, 'user')}. Raise {option('interactions')} or lower {option('users')}."
            )
        for name, items, pairs in zip(GROUPS, self.group_items, self.group_pairs, strict=True):
            if pairs > self.users * items:
                raise OptionError(
                    f"The {name} is to have {count(pairs, 'interaction')}, but its {count(items, 'item')} "
                    f"and {count(self.users, 'user')} make only "
                    f"{count(self.users * items, 'distinct pair')}. Lower {option('interactions')}, raise "
                    f"{option('users')} or {option('items')}, or bring {option('interaction_share')} nearer "
                    f"to {option('catalog_share')}."
                )
        if self.tastes > self.items:
            raise OptionError(
                f"{option('tastes', format(self.tastes, ','))} is more than the "
                f"{count(self.items, 'item')}. Lower it, or raise {option('items')}."
            )

    @property
    def group_items(self) -> tuple[int, int]:
        minority = min(round(self.catalog_share * self.items), self.items // 2)
        return self.items - minority, minority

    @property
    def group_pairs(self) -> tuple[int, int]:
        minority = round(self.interaction_share * self.interactions)
        return self.interactions - minority, minority


def synthesize(spec: SyntheticSpec, seed: int, progress: Progress) -> Run:
    """A run with no stage yet. Until the last step, items are numbered by group and then by weight."""
    rng = np.random.default_rng(seed)
    counts = _counts_per_user(spec, rng)
    lengths = counts.sum(axis=0)
    users = np.repeat(np.arange(spec.users, dtype=np.int32), lengths)
    # Histories are drawn in random order, so every row may have the same time.
    split = split_of_rows(users, np.zeros(len(users), np.int8), _RATIOS)
    training = np.bincount(users[split == TRAIN])
    is_minority = _minority_slots(spec, counts[MINORITY], lengths, training, rng)
    items = _fill_slots(spec, counts, is_minority, rng, progress)

    ids = rng.permutation(spec.items)
    order = _item_order(items[split == TRAIN], ids)
    items = np.argsort(order).astype(np.int32)[items]
    train, validation, test = (
        Interactions(users[split == part], items[split == part]) for part in (TRAIN, VALIDATION, TEST)
    )
    return Run(_names("u", np.arange(spec.users)), _catalog(spec, order, ids, rng), train, validation, test)


def _counts_per_user(spec: SyntheticSpec, rng: np.random.Generator) -> Ints:
    """Groups × users. Every user has one interaction, and the others go to users at random."""
    first_is_minority = rng.permutation(spec.users) < round(spec.interaction_share * spec.users)
    counts = np.stack([~first_is_minority, first_is_minority]).astype(np.int64)
    for row, items, pairs in zip(counts, spec.group_items, spec.group_pairs, strict=True):
        row += allocate(pairs - int(row.sum()), items - row, rng)
    return counts


def _minority_slots(
    spec: SyntheticSpec, minority: Ints, lengths: Ints, training: Ints, rng: np.random.Generator
) -> Bools:
    """Which slots hold minority items: random ones, but with the minority's exact share of training."""
    trained = rng.hypergeometric(minority, lengths - minority, training)
    missing = round(spec.interaction_share * int(training.sum())) - int(trained.sum())
    bound = np.minimum(minority, training) if missing > 0 else np.maximum(minority - lengths + training, 0)
    capacity = np.abs(bound - trained)
    trained += np.sign(missing) * allocate(min(abs(missing), int(capacity.sum())), capacity, rng)
    return random_mask(
        np.column_stack([trained, minority - trained]).ravel(),
        np.column_stack([training, lengths - training]).ravel(),
        rng,
    )


def _fill_slots(
    spec: SyntheticSpec, counts: Ints, is_minority: Bools, rng: np.random.Generator, progress: Progress
) -> Ints:
    """Draw every slot's item. In a group with a share O of them, weights are (rank + 20·O)^-skew."""
    n_tastes = max(spec.tastes, 1)
    majority, minority = (
        ItemSampler(
            (np.arange(1, items + 1) + _RANK_OFFSET * pairs / spec.interactions) ** -spec.skew, n_tastes
        )
        for items, pairs in zip(spec.group_items, spec.group_pairs, strict=True)
    )
    tastes = rng.integers(n_tastes, size=spec.users)
    offsets = offsets_of(counts.sum(axis=0))
    items = np.empty(spec.interactions, np.int32)
    for start in range(0, spec.users, _USERS_PER_BLOCK):
        users = slice(start, min(start + _USERS_PER_BLOCK, spec.users))
        slots = slice(offsets[users.start], offsets[users.stop])
        block, marks = items[slots], is_minority[slots]
        block[~marks] = majority.draw(counts[MAJORITY, users], tastes[users], rng)
        block[marks] = minority.draw(counts[MINORITY, users], tastes[users], rng) + spec.group_items[MAJORITY]
        progress(Update("Drawing interactions", users.stop, spec.users))
    return items


def _item_order(training_items: Ints, ids: Ints) -> Ints:
    """Training items by their first row, then the others by id."""
    first_row = np.full(len(ids), len(training_items))
    np.minimum.at(first_row, training_items, np.arange(len(training_items)))
    return np.lexsort((ids, first_row))


def _catalog(spec: SyntheticSpec, order: Ints, ids: Ints, rng: np.random.Generator) -> Catalog:
    """Each item has one provider. Half of a group's items are assigned round-robin, and half at random."""
    group_providers = [-(-items // _ITEMS_PER_PROVIDER) for items in spec.group_items]
    owners = []
    for items, providers in zip(spec.group_items, group_providers, strict=True):
        in_turn = np.arange(items // 2) % providers
        owners.append(rng.permutation(np.append(in_turn, rng.integers(providers, size=items - len(in_turn)))))
    owner = np.append(owners[MAJORITY], owners[MINORITY] + group_providers[MAJORITY])[order]
    group = np.repeat(np.arange(2, dtype=np.int32), group_providers)
    groups = Groups("group", GROUPS, Csr.one_hot(group[owner], 2), spec.items, of_providers=group)
    all_providers = Providers(_names("p", np.arange(len(group))), Csr.one_hot(owner, len(group)))
    return Catalog(_names("i", ids[order]), spec.items, groups, all_providers)


def _names(letter: str, numbers: Ints) -> list[str]:
    """Ids from 1, padded so that they sort as their numbers do."""
    width = len(str(len(numbers)))
    return [f"{letter}{number + 1:0{width}}" for number in numbers.tolist()]
