"""User ids that stand for many people, such as `null`, or the `0` that a service logs for every guest.

Intervals are over users, so a slice whose lists all had one id could never fail. Such an id is taken for an
empty one, and each of its lists counts as a user.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

from provfair.core.text import count, first_few
from provfair.data.arrays import Bools, Ints
from provfair.data.log import Labels
from provfair.data.placeholders import NO_LABEL, is_placeholder
from provfair.evaluation.slices.results import slice_name
from provfair.metrics.estimate import MIN_UNITS
from provfair.metrics.slicing import Slicing

_IDS_READ = 50
"""Only the most active ids are read as words. A placeholder with fewer lists decides nothing."""
_LEAP = 30
"""Activity has a heavy tail, but the most active person seldom has this many times the next one's lists."""
_CHANCE = 0.01
"""How often real people in small slices may be taken for placeholders."""
_SLICES_NAMED = 3


@dataclass(frozen=True, eq=False)
class SharedIds:
    """`lists` says which have such an id. The `note` names none, since an id may be a person's after all."""

    lists: Bools
    note: str

    @classmethod
    def of(cls, people: Labels, shown: Bools, slicing: Slicing | None) -> "SharedIds | None":
        codes = people.codes[shown]
        sizes = np.bincount(codes, minlength=len(people.values))
        top = np.argpartition(-sizes, min(_IDS_READ, len(sizes) - 1))[:_IDS_READ]
        top = top[np.argsort(-sizes[top])]
        words = [
            person
            for person in top.tolist()
            if sizes[person] > 1 and is_placeholder(people.values[person], NO_LABEL)
        ]
        leaps = np.flatnonzero(sizes[top[:-1]] >= _LEAP * np.maximum(sizes[top[1:]], 1))
        giants = top[: leaps.max(initial=-1) + 1]
        shared, names = set(words), dict[str, None]()
        for cut in slicing.cuts if slicing else ():
            assert slicing is not None
            cells, n_periods = cut[shown], slicing.shape[1]
            found = _of_few(codes, cells // n_periods, sizes) + _of_cells(codes, cells, giants, n_periods)
            shared |= {person for person, _ in found}
            names |= {
                slice_name(slicing.slices[number]): None for person, number in found if person not in words
            }
        if not shared:
            return None
        lists = np.isin(people.codes, list(shared))
        where = (
            f", such as most of those in {first_few(names, _SLICES_NAMED)}" if set(names) - {"all"} else ""
        )
        return cls(
            lists,
            f"{count(len(shared), 'user id')} {'seems' if len(shared) == 1 else 'seem'} to stand for many "
            f"people. Each of the {np.count_nonzero(lists & shown):,} lists with such an id counts as a "
            f"user{where}.",
        )

    def parted(self, people: Labels) -> Labels:
        """With a number of its own for each of the lists. Those numbers have no id."""
        numbers = len(people.values) + np.cumsum(self.lists) - 1
        return Labels(people.values, np.where(self.lists, numbers, people.codes))


def _of_few(people: Ints, slices: Ints, sizes: Ints) -> list[tuple[int, int]]:
    """In the slices with too few ids for an interval, those too active to be people like the rest."""
    # A slice has at least this many ids, so the lists of nearly all need no sorting.
    doubtful = (np.bincount(slices, 1 / sizes[people]) < MIN_UNITS)[slices]
    keys = slices[doubtful].astype(np.int64) * len(sizes) + people[doubtful]
    keys, lists = np.unique(keys, return_counts=True)
    where, who = np.divmod(keys, len(sizes))
    is_few = np.bincount(where)[where] < MIN_UNITS
    if not len(busy := np.unique(where[is_few & (lists >= MIN_UNITS)])):
        return []
    others, found = np.delete(sizes, who[is_few]), []
    others, chance = np.sort(others[others > 0]), _CHANCE / len(np.unique(where[is_few]))
    for number in busy.tolist():
        span = slice(*np.searchsorted(where, [number, number + 1]))
        order = np.argsort(-lists[span])
        activity = lists[span][order]
        # The part of the other users who are as active. It is 0 only for an id that is far ahead of them all.
        tails = (len(others) - np.searchsorted(others, activity) + (activity < 2 * others.max(initial=0))) / (
            len(others) + 1
        )
        ranks = range(1, np.count_nonzero(activity >= MIN_UNITS) + 1)
        n_shared = max((n for n in ranks if comb(len(activity), n) * tails[n - 1] ** n < chance), default=0)
        found += [(person, number) for person in who[span][order][:n_shared].tolist()]
    return found


def _of_cells(people: Ints, cells: Ints, giants: Ints, n_periods: int) -> list[tuple[int, int]]:
    """The ids that have most of a slice's lists in a period and are `giants`, or that displace all others."""
    lists = np.bincount(cells)
    last = np.zeros(len(lists), people.dtype)
    last[cells] = people
    of_others = np.bincount(cells, people != last[cells])
    has_others = np.bincount(np.arange(len(lists)) // n_periods, of_others) >= MIN_UNITS
    alone = np.flatnonzero((of_others == 0) & (lists >= MIN_UNITS))
    alone = alone[has_others[alone // n_periods]]
    found = list(zip(last[alone].tolist(), (alone // n_periods).tolist(), strict=True))
    for person in giants.tolist():
        giant_lists = np.bincount(cells[people == person], minlength=len(lists))
        found += [(person, cell // n_periods) for cell in np.flatnonzero(2 * giant_lists > lists).tolist()]
    return found
