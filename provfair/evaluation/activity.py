"""Ids that stand for many people, told by how active they are.

Intervals are over users, so a slice whose lists all had one id could never fail. Such an id is taken for an
empty one, and each of its lists counts as a user.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from provfair.core.text import count, first_few
from provfair.data.arrays import Bools, Ints
from provfair.data.hashes import Hashes
from provfair.data.placeholders import NO_LABEL, is_placeholder
from provfair.data.slices import Labels, slice_name
from provfair.metrics.estimate import MIN_UNITS

if TYPE_CHECKING:
    from provfair.evaluation.sums import Cells

_IDS_READ = 50
"""Only the most active ids are read as words. A placeholder with fewer lists decides nothing."""
_LEAP = 30
"""Activity has a heavy tail, but the most active person seldom has this many times the next one's lists."""
_CHANCE = 0.01
"""How often real people in small slices may be taken for placeholders."""
_SLICES_NAMED = 3

_Rows = NDArray[Any]
_ROW = np.dtype([("id", "u8"), ("size", "i8"), ("slice", "i8"), ("period", "i8"), ("lists", "i8")])
"""The hash of an id, its number of lists in all, and how many of those are in one slice or cell."""


@dataclass(frozen=True)
class SharedIds:
    """The `note` names none of the `ids`, since one may be a person's after all."""

    ids: frozenset[int]
    note: str


@dataclass(frozen=True, eq=False)
class Activity:
    """What it takes to find such ids. Its size does not grow with the number of users.

    Attributes:
        sizes, n_people: the distinct numbers of lists that people have, and how many have each.
        top: the most active ids, of which some are `words` for nobody.
        few: every id of the slices that have too few for an interval.
        leaders: the ids that have most of a cell's lists.
    """

    sizes: Ints
    n_people: Ints
    top: _Rows
    words: frozenset[int]
    few: _Rows
    leaders: _Rows

    @classmethod
    def of(cls, people: Labels, hashes: Hashes, shown: Bools, cells: "Cells | None") -> "Activity":
        """`hashes` are those of the people's ids."""
        codes = people.codes[shown]
        sizes = np.bincount(codes, minlength=len(hashes))

        def rows_of(numbers: Ints, *places: Ints | int) -> _Rows:
            rows = np.zeros(len(numbers), _ROW)
            for name, values in zip(
                _ROW.names or (), (hashes[numbers], sizes[numbers], *places), strict=False
            ):
                rows[name] = values
            return rows

        def counted(wanted: Bools, places: Ints, n_periods: int) -> _Rows:
            keys, lists = np.unique(places[wanted] * np.int64(len(sizes)) + codes[wanted], return_counts=True)
            where, who = np.divmod(keys, len(sizes))
            return rows_of(who, *np.divmod(where, n_periods), lists)

        least = np.partition(sizes, -n_top)[-n_top] if (n_top := min(_IDS_READ, len(sizes))) else 0
        active = np.flatnonzero(sizes >= max(least, 1))
        active = active[_most_active(rows_of(active))]
        repeating = np.sort(active[sizes[active] > 1])
        ids = people.values  # A table's ids are far quicker to take together.
        texts = ids.take(repeating) if hasattr(ids, "take") else [ids[number] for number in repeating]
        words = {
            key
            for key, text in zip(hashes[repeating].tolist(), texts, strict=True)
            if is_placeholder(text, NO_LABEL)
        }
        few, leaders = [np.empty(0, _ROW)], [np.empty(0, _ROW)]
        if cells:
            n_periods, is_busy = cells.slicing.shape[1], sizes[codes] >= MIN_UNITS
            lists, is_few = (
                cells.by_slice(cells.shown)[:, :-1],
                cells.by_slice(cells.users)[:, -1] < MIN_UNITS,
            )
            for places in (cut[shown] for cut in cells.slicing.cuts):
                if is_few.any():
                    few.append(counted(is_few[slices := places // n_periods], slices, 1))
                # Nobody can lead a cell that has twice the lists of the most active id.
                is_open = (lists.ravel() < 2 * sizes.max(initial=0))[places]
                leaders.append(counted(is_busy & is_open, places, n_periods))
        distinct, n_people = np.unique(sizes[sizes > 0], return_counts=True)
        found = np.concatenate(few), np.concatenate(leaders)
        return cls(distinct, n_people, rows_of(active), frozenset(words), *_still_open(*found, cells))

    def joined(self, other: "Activity", places: list[tuple[Ints, Ints]], cells: "Cells | None") -> "Activity":
        """With that of other users. `places` say where each one's slices and periods are in the `cells`."""
        sizes, numbers = np.unique(np.append(self.sizes, other.sizes), return_inverse=True)
        n_people = np.bincount(numbers, np.append(self.n_people, other.n_people)).astype(np.int64)
        top = (both := np.append(self.top, other.top))[_most_active(both)]
        few, leaders = [self.few.copy(), other.few.copy()], [self.leaders.copy(), other.leaders.copy()]
        for *tables, (slices, periods) in zip(few, leaders, places, strict=False):
            for rows in (rows for rows in tables if len(rows)):
                rows["slice"], rows["period"] = slices[rows["slice"]], periods[rows["period"]]
        words = (self.words | other.words).intersection(top["id"].tolist())
        return Activity(
            sizes, n_people, top, words, *_still_open(np.concatenate(few), np.concatenate(leaders), cells)
        )

    def shared_ids(self, cells: "Cells | None") -> SharedIds | None:
        found = np.concatenate([self.few[:0], *self._of_few(), *(self._of_cells(cells) if cells else ())])
        if not (ids := self.words.union(found["id"].tolist())):
            return None
        sizes = {key: size for key, size in np.append(self.top, found)[["id", "size"]].tolist() if key in ids}
        slices = sorted({number for key, number in found[["id", "slice"]].tolist() if key not in self.words})
        names = [slice_name(cells.slicing.slices[number]) for number in slices] if cells else []
        where = (
            f", such as most of those in {first_few(names, _SLICES_NAMED)}" if set(names) - {"all"} else ""
        )
        return SharedIds(
            ids,
            f"{count(len(ids), 'user id')} {'seems' if len(ids) == 1 else 'seem'} to stand for many "
            f"people. Each of the {sum(sizes.values()):,} lists with such an id counts as a user{where}.",
        )

    def _of_few(self) -> Iterator[_Rows]:
        """In the slices with too few ids for an interval, those too active to be people like the rest."""
        few, n_others = self.few, self.n_people.copy()
        np.subtract.at(n_others, np.searchsorted(self.sizes, few["size"][np.unique(few["id"], True)[1]]), 1)
        at_least = np.append(n_others[::-1].cumsum()[::-1], 0)
        most, chance = self.sizes[n_others > 0].max(initial=0), _CHANCE / max(len(np.unique(few["slice"])), 1)
        for number in np.unique(few["slice"][few["lists"] >= MIN_UNITS]).tolist():
            rows = np.sort(few[few["slice"] == number], order=["lists", "id"])[::-1]
            activity = rows["lists"]
            # The part of the other users who are as active. It is 0 only for an id far ahead of them all.
            tails = (at_least[np.searchsorted(self.sizes, activity)] + (activity < 2 * most)) / (
                at_least[0] + 1
            )
            ranks = range(1, np.count_nonzero(activity >= MIN_UNITS) + 1)
            yield rows[
                : max((n for n in ranks if comb(len(rows), n) * tails[n - 1] ** n < chance), default=0)
            ]

    def _of_cells(self, cells: "Cells") -> Iterator[_Rows]:
        """The leaders that are far more active than all others, or that displace all others from a cell."""
        leaders, sizes, lists = self.leaders, self.top["size"], cells.by_slice(cells.shown)
        leaps = np.flatnonzero(sizes[:-1] >= _LEAP * sizes[1:])
        is_giant = np.isin(leaders["id"], self.top["id"][: leaps.max(initial=-1) + 1])
        of_others = lists[:, -1] - np.bincount(leaders["slice"], leaders["lists"], len(lists))
        is_alone = leaders["lists"] >= np.maximum(lists[leaders["slice"], leaders["period"]], MIN_UNITS)
        yield leaders[is_giant | (is_alone & (of_others[leaders["slice"]] >= MIN_UNITS))]


def _most_active(rows: _Rows) -> Ints:
    """Ties go by the hash, so that the order of the rows decides nothing."""
    return np.lexsort((rows["id"], -rows["size"]))[:_IDS_READ]


def _still_open(few: _Rows, leaders: _Rows, cells: "Cells | None") -> tuple[_Rows, _Rows]:
    if cells is None:
        return few, leaders
    lists, users = cells.by_slice(cells.shown), cells.by_slice(cells.users)
    leads = 2 * leaders["lists"] > lists[leaders["slice"], leaders["period"]]
    return few[users[few["slice"], -1] < MIN_UNITS], leaders[leads]
