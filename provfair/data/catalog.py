"""The items, their providers and their groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from provfair.data.arrays import Bools, Csr, Floats, Ints, Sparse, to_scipy
from provfair.data.groups import Groups, label_key


@dataclass(frozen=True, eq=False)
class Classes:
    """The values of one column, such as genres, in sorted order. An item may have several, or none.

    Attributes:
        links: items × classes, with a 1 for each of an item's classes.
    """

    ids: Sequence[str]
    links: Csr

    @classmethod
    def of_groups(cls, groups: Groups) -> "Classes":
        members = groups.members
        links = Csr(np.ones(len(members.indices)), members.indices, members.indptr, members.shape)
        return cls([label_key(name) for name in groups.names], links)

    @cached_property
    def items(self) -> Sparse:
        """`links` as a SciPy matrix."""
        return to_scipy(self.links)

    @cached_property
    def parts(self) -> Sparse:
        """Like `items`, with each item split evenly among its classes."""
        links, per_item = self.links, np.diff(self.links.indptr)
        return to_scipy(Csr(1 / np.repeat(per_item, per_item), links.indices, links.indptr, links.shape))


@dataclass(frozen=True, eq=False)
class Providers(Classes):
    """The classes that stand behind the items.

    Attributes:
        names: what people call them, if a table said. One without a name has an empty text.
        titles: what people call their items, by id.
    """

    names: Sequence[str] | None = field(default=None, kw_only=True)
    titles: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    def totals(self, item_weights: Floats) -> Floats:
        """Each provider's part of some weight on items. An item's providers split its weight evenly."""
        per_item = np.diff(self.links.indptr)
        weights = np.repeat(item_weights / np.maximum(per_item, 1), per_item)
        return np.bincount(self.links.indices, weights, len(self.ids)).astype(np.float64)

    def with_any(self, items: Bools) -> Bools:
        """Whether each provider has one of these items."""
        return self.totals(items.astype(np.float64)) > 0


@dataclass(frozen=True, eq=False)
class Catalog:
    """Items, numbered so that neither the provider table's order nor the test split moves a result.

    Training items come first, by their first row; then the catalog's other items, sorted by id. Those are
    the `size` items of the catalog itself. Items found only in the lists follow, then those found only in
    the test table.

    Attributes:
        groups: the first attribute, or None without one.
        providers: None when no column says who they are.
        further: the attributes after the first.
        chosen: the attributes to use by default, unless those are all that are stored. They may involve
            popularity, which is never stored.
        excluded: the items that must not be listed. Set it with `excluding`.
        classes: the columns that were read for `max_per`, by their `label_key`.
    """

    items: Sequence[str]
    size: int
    groups: Groups | None = None
    providers: Providers | None = None
    further: tuple[Groups, ...] = ()
    chosen: tuple[str, ...] = ()
    excluded: Bools | None = None
    classes: Mapping[str, Classes] = field(default_factory=dict)

    @property
    def attributes(self) -> tuple[Groups, ...]:
        return () if self.groups is None else (self.groups, *self.further)

    @property
    def default_names(self) -> tuple[str, ...]:
        """The attributes to use when none is named."""
        return self.chosen or tuple(groups.by for groups in self.attributes)

    def with_attributes(self, attributes: Sequence[Groups]) -> "Catalog":
        return replace(self, groups=next(iter(attributes), None), further=tuple(attributes[1:]))

    def excluding(self, excluded: Bools | None) -> "Catalog":
        """The catalog with these items excluded, and no others."""
        if excluded is self.excluded:
            return self
        attributes = [replace(groups, excluded=excluded) for groups in self.attributes]
        return replace(self, excluded=excluded).with_attributes(attributes)

    @cached_property
    def listable(self) -> Bools:
        """Whether each item is in the catalog itself, and not excluded."""
        proper = np.arange(len(self.items)) < self.size
        return proper if self.excluded is None else proper & ~self.excluded

    @cached_property
    def active_providers(self) -> Bools:
        """Whether each provider has an item that is not excluded."""
        if self.providers is None or self.excluded is None:
            return np.ones(len(self.providers.ids) if self.providers else 0, np.bool_)
        return self.providers.with_any(~self.excluded)

    def provider_labels(self, groups: Groups) -> Ints | None:
        """Each provider's own group or -1, or None if the attribute labels only items."""
        labels = groups.of_providers
        return labels if self.providers and labels is not None and (labels >= 0).any() else None

    def providers_in(self, groups: Groups, group: int) -> Bools:
        """Whether each provider has this label or, if the attribute labels items, an item that has it."""
        if self.providers is None:
            return np.zeros(0, np.bool_)
        if (labels := self.provider_labels(groups)) is not None:
            return np.asarray(labels == group)
        return self.providers.with_any((groups.part(group) > 0) & self.listable)
