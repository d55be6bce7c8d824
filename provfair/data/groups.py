"""Which groups of providers stand behind each item."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.arrays import Bools, Floats, Ints, Sparse, sparse

Credit = Literal["item", "provider"]

POPULARITY = "popularity"
NO_GROUPS = (
    f"There are no groups to measure. Give {option('providers', 'FILE')}, or {option('train', 'FILE')} with "
    f"{option('by', 'popularity')}."
)
HEAD, TAIL = "head", "tail"
_ITEMS_PER_HEAD_ITEM = 5


def label_key(label: str) -> str:
    """Labels are compared trimmed and without regard to case."""
    return label.strip().casefold()


def is_popularity(by: str | None) -> bool:
    """Whether `--by` asks for the short head and the tail, rather than for a column."""
    return by is not None and label_key(by) == POPULARITY


def by_for_run(by: str | None) -> str | None:
    """What is left of `--by` once tables are read: a column that it named is now the run's own groups."""
    return POPULARITY if is_popularity(by) else None


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of one attribute, sorted by `label_key`.

    `counts` is items × groups, float64: s_i(a), the number of item i's providers in group a (Boratto's
    Eq. 1). An empty row is an unlabelled item. Only the first `catalog_size` items count towards catalog
    shares and coverage; see `Catalog`. `partial` says that the provider table held only the listed items,
    so that neither is known.
    """

    by: str
    names: tuple[str, ...]
    counts: Sparse
    catalog_size: int
    credit: Credit = "item"
    partial: bool = False

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def providers_per_item(self) -> Floats:
        """Each item's number of labelled providers."""
        return np.asarray(self.counts.sum(axis=1))

    @cached_property
    def labelled(self) -> Bools:
        return self.providers_per_item > 0

    @cached_property
    def parts(self) -> Sparse:
        """Items × groups: S_i(a), group a's part of item i. A labelled item's row adds up to 1."""
        parts = self.counts.copy()
        parts.data = parts.data / np.repeat(self.providers_per_item, np.diff(parts.indptr))
        return parts

    def part(self, group: int) -> Floats:
        """One group's part of every item."""
        return np.asarray(self.parts[:, [group]].toarray()).ravel()

    def shares(self, item_weights: Floats | Ints) -> Floats | None:
        """Each group's share of some weight on items, or None when no labelled item has any."""
        totals: Floats = self.parts.T @ item_weights.astype(np.float64)
        return totals / totals.sum() if totals.sum() > 0 else None

    @cached_property
    def catalog_shares(self) -> Floats:
        """C, Boratto's Eq. 2, over labelled items."""
        totals: Floats = self.parts[: self.catalog_size].sum(axis=0)
        return totals / float(totals.sum())

    def index(self, label: str, flag: str) -> int:
        """The number of the group that the option `flag` names."""
        keys = [label_key(name) for name in self.names]
        if label_key(label) not in keys:
            raise OptionError(
                f"{flag} names {quoted(label)}, which is not a group of {quoted(self.by)}. "
                f"The groups are {sample(self.names, most=12)}."
            )
        return keys.index(label_key(label))

    def minority(self, group: str | None = None) -> int | None:
        """The group that `--group` names, or the tail, or the smaller of two. Among more there is none."""
        if group is not None:
            return self.index(group, f"{option('group')}")
        if self.by == POPULARITY:
            return self.names.index(TAIL)
        if self.names == ("majority", "minority") and self.catalog_shares[0] == self.catalog_shares[1]:
            return 1
        return int(np.argmin(self.catalog_shares)) if len(self) == 2 else None


def no_groups(n_items: int) -> Groups:
    """For a table with nothing beside it that could give groups. Every item is unlabelled."""
    nothing = np.empty(0, np.int32)
    return Groups("", (), sparse(nothing, nothing, (n_items, 0), np.empty(0)), 0)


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
    items = np.arange(len(head), dtype=np.int32)
    counts = sparse(items, (~head).astype(np.int32), (len(items), 2), np.ones(len(items)))
    return Groups(POPULARITY, (HEAD, TAIL), counts, catalog_size)
