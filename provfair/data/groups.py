"""The groups that each item's providers belong to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import printable, quoted, sample
from provfair.data.arrays import (
    Bools,
    Csr,
    Floats,
    Ints,
    Sparse,
    cell_rows,
    distinct_rows,
    take_rows,
    to_scipy,
)
from provfair.data.slices import NO_SLICES, SliceIndex

Credit = Literal["item", "provider"]

POPULARITY = "popularity"
INTERSECTION = "+"
NO_GROUPS = (
    f"There are no groups to measure. Give {option('providers', 'FILE')}, or {option('train', 'FILE')} with "
    f"{option('by', 'popularity')}."
)
HEAD, TAIL = "head", "tail"
_ITEMS_PER_HEAD_ITEM = 5


def label_key(label: str) -> str:
    """Labels are compared trimmed and without regard to case, as a terminal shows them."""
    return printable(label.strip()).casefold()


def is_popularity(by: str | Sequence[str] | None) -> bool:
    """Whether `by` asks for the short head and the tail, rather than for a column."""
    return isinstance(by, str) and label_key(by) == POPULARITY


@dataclass(frozen=True, eq=False)
class SliceLabels:
    """Each item's labels in each slice. Items with the same labels share a *signature*.

    Attributes:
        of_items: slices × items, the number of each one's signature. A last row holds for any other slice.
        signatures: signatures × groups, like `Groups.members`. The first is that of unlabelled items.
    """

    index: SliceIndex
    of_items: Ints
    signatures: Csr

    @classmethod
    def of(cls, index: SliceIndex, rows: Ints, members: Csr) -> "SliceLabels":
        """From slices × items of row numbers into `members`, where -1 is for no label."""
        padded = Csr(
            members.data,
            members.indices,
            np.append(members.indptr, members.indptr[-1]),
            (members.shape[0] + 1, members.shape[1]),
        )
        examples, numbers = distinct_rows(padded)
        return cls(index, numbers.astype(np.int32)[rows], take_rows(padded, examples))


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of one attribute, sorted by `label_key`.

    Attributes:
        members: items × groups, the number of each item's providers in each group (s_i(a) in Boratto et
            al.'s Eq. 1). An empty row is an unlabelled item.
        catalog_size: only this many items, the first, count towards catalog shares and coverage.
        partial: whether the provider table held only the listed items, so that neither of those is known.
        of_providers: each provider's own group or -1, if the labels are the providers'.
        excluded: the items that count towards no catalog share.
        by_slice: the labels, if they depend on the slice. `members` then has those of all slices together.
    """

    by: str
    names: tuple[str, ...]
    members: Csr
    catalog_size: int
    credit: Credit = "item"
    partial: bool = False
    of_providers: Ints | None = None
    excluded: Bools | None = None
    by_slice: SliceLabels | None = None

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def slice_labels(self) -> SliceLabels:
        """`by_slice`, also for labels that are the same in every slice."""
        return self.by_slice or SliceLabels.of(
            NO_SLICES, np.arange(self.members.shape[0])[None], self.members
        )

    @cached_property
    def signatures(self) -> "Groups":
        """The attribute over a catalog with one item for each signature of `slice_labels`."""
        members = self.slice_labels.signatures
        return Groups(self.by, self.names, members, members.shape[0], self.credit)

    @cached_property
    def counts(self) -> Sparse:
        """`members` as a SciPy matrix."""
        return to_scipy(self.members)

    @cached_property
    def parts(self) -> Sparse:
        """Items × groups as a SciPy matrix: each group's part of each item, S_i(a). A row adds up to 1."""
        return to_scipy(Csr(self.cell_parts, self.members.indices, self.members.indptr, self.members.shape))

    @cached_property
    def cell_parts(self) -> Floats:
        """The part of its item that each cell of `members` stands for."""
        return self.members.data / self.providers_per_item[self._cell_items]

    @cached_property
    def _cell_items(self) -> Ints:
        return cell_rows(self.members)

    @cached_property
    def providers_per_item(self) -> Floats:
        """Each item's number of labelled providers."""
        return np.bincount(self._cell_items, self.members.data, self.members.shape[0]).astype(np.float64)

    @cached_property
    def labelled(self) -> Bools:
        return self.providers_per_item > 0

    @cached_property
    def sole_group(self) -> Ints:
        """Each item's only group: `len(self)` if it has none, and `len(self) + 1` if it has several."""
        n_cells = np.diff(self.members.indptr)
        sole = np.full(len(n_cells), len(self), np.int16) + (n_cells > 1)
        sole[n_cells == 1] = self.members.indices[self.members.indptr[:-1][n_cells == 1]]
        return sole

    def part(self, group: int) -> Floats:
        """One group's part of every item."""
        group_parts = self.cell_parts * (self.members.indices == group)
        return np.bincount(self._cell_items, group_parts, self.members.shape[0]).astype(np.float64)

    def totals(self, item_weights: Floats | Ints | Bools) -> Floats:
        """Each group's part of some weight on items."""
        weights = self.cell_parts * item_weights[self._cell_items]
        return np.bincount(self.members.indices, weights, len(self)).astype(np.float64)

    def shares(self, item_weights: Floats | Ints) -> Floats | None:
        """The `totals` as shares, or None when no labelled item has any weight."""
        totals = self.totals(item_weights)
        return totals / totals.sum() if totals.sum() > 0 else None

    @cached_property
    def listable(self) -> Bools:
        """Whether each item is in the catalog itself, and not excluded."""
        proper = np.arange(self.members.shape[0]) < self.catalog_size
        return proper if self.excluded is None else proper & ~self.excluded

    @cached_property
    def catalog_shares(self) -> Floats:
        """Each group's share of the catalog's labelled items (C in Boratto et al.'s Eq. 2)."""
        totals = self.totals(self.listable)
        return totals / float(totals.sum())

    def count_items(self, among: Bools | None = None) -> Ints:
        """How many of the catalog's items, or of those `among` them, have a provider in each group."""
        cells = self.listable[self._cell_items]
        counted = cells if among is None else cells & among[self._cell_items]
        return np.bincount(self.members.indices[counted], minlength=len(self))

    def find(self, label: str) -> int | None:
        """The number of the group that has this label, if one does."""
        return next((g for g, name in enumerate(self.names) if label_key(name) == label_key(label)), None)

    def index(self, label: str, named_by: str) -> int:
        """Like `find`. `named_by` is the option to blame if no group has the label."""
        if (group := self.find(label)) is None:
            raise OptionError(
                f"{named_by} names {quoted(label)}, which is not a group of {quoted(self.by)}. "
                f"The groups are {sample(self.names, most=12)}."
            )
        return group

    def measured(self, group: str | None) -> list[int]:
        """The groups whose disparity counts: the named one, or else all."""
        return list(range(len(self))) if group is None else [self.index(group, option("group"))]

    def minority(self, group: str | None = None) -> int | None:
        """The named group, or else the tail or the smaller of two groups. With more groups, None."""
        if group is not None:
            return self.index(group, option("group"))
        if self.by == POPULARITY:
            return self.names.index(TAIL)
        if self.names == ("majority", "minority") and self.catalog_shares[0] == self.catalog_shares[1]:
            return 1
        return int(np.argmin(self.catalog_shares)) if len(self) == 2 else None


def no_groups(n_items: int) -> Groups:
    """For lists that came without providers or training interactions. Every item is unlabelled."""
    nothing = np.empty(0, np.int32)
    return Groups("", (), Csr.of(nothing, nothing, (n_items, 0)), 0)


def short_head(training_counts: Ints, catalog_size: int) -> Bools:
    """Whether each item is in the ⌊20%⌋ of the catalog with most training interactions.

    Items are numbered by their first training row, so the stable sort gives ties to the earlier row.
    """
    by_popularity = np.argsort(-training_counts[:catalog_size], kind="stable")
    head = np.zeros(len(training_counts), np.bool_)
    head[by_popularity[: catalog_size // _ITEMS_PER_HEAD_ITEM]] = True
    return head


def popularity_groups(training_counts: Ints, catalog_size: int) -> Groups:
    """The short head and the tail."""
    head = short_head(training_counts, catalog_size)
    if not head.any():
        raise InputError(f"A catalog of {catalog_size} items has no short head: it takes at least 5.")
    return Groups(POPULARITY, (HEAD, TAIL), Csr.one_hot(np.where(head, 0, 1), 2), catalog_size)


def named_group(
    group: str | None, labels: Mapping[str, Collection[str]], source: str = "group"
) -> dict[str, str]:
    """The group's label by its attribute, given each attribute's labels. Empty if no group is named.

    `source` is the option that names it.

    >>> named_group("Region:other", {"gender": ["female", "other"], "region": ["north", "other"]})
    {'region': 'other'}
    """
    if group is None:
        return {}
    pairs = [(by, label) for by, names in labels.items() for label in names]
    if not pairs:
        raise OptionError(f"{option(source)} needs groups. {NO_GROUPS}")
    found = [(by, label) for by, label in pairs if label_key(label) == label_key(group)]
    found = found or [(by, label) for by, label in pairs if label_key(f"{by}:{label}") == label_key(group)]
    if len(found) > 1:
        raise OptionError(
            f"{option(source)} names {quoted(group)}, which is a group of both {quoted(found[0][0])} and "
            f"{quoted(found[1][0])}. Say which, as in {quoted(':'.join(found[0]))}."
        )
    if not found:
        raise OptionError(
            f"{option(source)} names {quoted(group)}, which is not a group of "
            f"{' or '.join(map(quoted, labels))}. "
            f"The groups are {'; '.join(sample(list(names), most=12) for names in labels.values())}."
        )
    return dict(found)
