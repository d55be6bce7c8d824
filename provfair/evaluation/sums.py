"""All that a result takes from its lists, as sums that merge: any users can be measured apart from the
rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.slices import Labels
from provfair.evaluation.activity import Activity
from provfair.metrics.inputs import MetricInputs, Slicing
from provfair.metrics.totals import LEAST, MOST, SliceSums, Totals

_KINDS = ("counts", "items", "received", "user_sums", "sums")
_Places = tuple[Ints, Ints]
_Named = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Cells:
    """Counts as `Slicing.counts` lays them out.

    Attributes:
        shown, unshown: the lists with and without an item in the top k. Of the latter, some are `empty`.
        users: those who have a shown list.
    """

    slicing: Slicing
    shown: Ints
    unshown: Ints
    empty: Ints
    users: Ints

    @classmethod
    def of(
        cls, slicing: Slicing, shown: Bools, unshown: Bools, empty: Bools, people: Labels | None
    ) -> "Cells":
        counts = [slicing.counts(lists, None) for lists in (shown, unshown, empty)]
        users = slicing.counts(shown, people) if people and shown.any() else counts[0]
        return cls(slicing, counts[0], counts[1], counts[2], users)

    def __getstate__(self) -> dict[str, Any]:
        """Each list's cell stays behind."""
        return vars(self) | {"slicing": replace(self.slicing, cuts=())}

    def by_slice(self, counts: Ints) -> Ints:
        """Without the row for all the lists, if there are slices."""
        return counts[-len(self.slicing.slices) :]

    def joined(self, other: "Cells", n_groups: int) -> tuple["Cells", list[_Places]]:
        slicing, places = self.slicing.joined(other.slicing, n_groups)
        counts = np.zeros((4, len(slicing.all_slices), slicing.shape[1] + 1), np.int64)
        for side, (slices, periods) in zip((self, other), places, strict=True):
            rows = np.append(0, slices + 1) if slicing.slices[0] else slices
            counts[:, rows[:, None], np.append(periods, -1)] += [
                side.shown,
                side.unshown,
                side.empty,
                side.users,
            ]
        return Cells(slicing, *counts), places


@dataclass(frozen=True, eq=False)
class Sums:
    """The sums over one set of lists, or over the lists of some of its users.

    Attributes:
        totals: for each attribute, the parts of its `Totals` by name, with the `sliced` sums among them.
        users, test_users: how many have a list, and how many count towards accuracy.
        most_per: for the column of each quota, the most items of one class in a list.
        activity: None unless a user may have several lists.
    """

    totals: Sequence[Mapping[str, _Named]]
    users: int
    test_users: int
    most_per: Mapping[str, int]
    cells: Cells | None
    activity: Activity | None

    @staticmethod
    def parts_of(totals: Totals) -> dict[str, _Named]:
        return {kind: getattr(totals, kind) for kind in _KINDS} | {"sliced": totals.sliced.sums}

    def totals_with(self, attributes: Sequence[MetricInputs]) -> list[Totals]:
        slicing = self.cells.slicing if self.cells else None
        return [
            Totals(
                replace(inputs, slicing=slicing),
                counts=dict(parts["counts"]),
                items=dict(parts["items"]),
                received=dict(parts["received"]),
                user_sums=dict(parts["user_sums"]),
                sums=dict(parts["sums"]),
                sliced=SliceSums(dict(parts["sliced"])),
            )
            for inputs, parts in zip(attributes, self.totals, strict=True)
        ]

    def __add__(self, other: "Sums") -> "Sums":
        """The two must have no user in common."""
        sides, cells, places = (
            [list(self.totals), list(other.totals)],
            self.cells or other.cells,
            list[_Places](),
        )
        if self.cells and other.cells:
            n_groups = sum(len(parts["received"]["exposure"]) - 1 for parts in self.totals)
            cells, places = self.cells.joined(other.cells, n_groups)
            for side, where in zip(sides, places, strict=True):
                side[:] = [
                    {**parts, "sliced": _moved(parts["sliced"], where, cells.slicing)} for parts in side
                ]
        totals = [
            {kind: _added(ours[kind], theirs[kind]) for kind in ours}
            for ours, theirs in zip(*sides, strict=True)
        ]
        activity = self.activity or other.activity
        if self.activity and other.activity:
            activity = self.activity.joined(other.activity, places, cells)
        most_per = {name: max(most, other.most_per[name]) for name, most in self.most_per.items()}
        return Sums(
            totals, self.users + other.users, self.test_users + other.test_users, most_per, cells, activity
        )


def _added(ours: _Named, theirs: _Named) -> dict[str, Any]:
    """Sums that one side lacks are 0. Where no list has a range, the most that is on target is the least."""

    def of(side: _Named, name: str) -> Any:
        return side.get(name, side.get(LEAST, 0) if name == MOST else 0)

    return {name: of(ours, name) + of(theirs, name) for name in {**ours, **theirs}}


def _moved(sums: Mapping[str, Floats], places: _Places, slicing: Slicing) -> dict[str, Floats]:
    """The sums in the grid of a `slicing` that has more slices or periods."""
    (slices, periods), moved = places, dict[str, Floats]()
    for name, values in sums.items():
        grid = np.zeros((len(values), *slicing.shape))
        grid[:, slices[:, None], periods] = values.reshape(len(values), len(slices), len(periods), -1)
        moved[name] = grid.reshape(len(values), -1)
    return moved


@dataclass(frozen=True, eq=False)
class Compared:
    """The `sums` of several sets of lists, and how many users the first has `in_both` it and another."""

    sums: Sequence[Sums]
    in_both: int = 0

    def __add__(self, other: "Compared") -> "Compared":
        sums = [ours + theirs for ours, theirs in zip(self.sums, other.sums, strict=True)]
        return Compared(sums, self.in_both + other.in_both)
