"""The items with their providers and groups, and the attributes and intersections that `by` names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_ATTRIBUTES, MAX_GROUPS
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Csr, Floats, Ints, Sparse, cell_rows, offsets_of, take_rows, to_scipy
from provfair.data.groups import INTERSECTION, Groups, SliceLabels, label_key
from provfair.data.slices import SliceIndex, SliceRows, combinations

_Cells = tuple[Ints, Ints, Floats]
"""Items in rising order, a group for each, and a count."""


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
class Eligible:
    """The items that each slice can show. `links` are slices × items."""

    index: SliceIndex
    links: Csr


@dataclass(eq=False)
class AskedShares:
    """What a table of targets says of one attribute. `ranges` have a min and a max for each of the
    `groups`."""

    by: str
    groups: list[str]
    ranges: SliceRows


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
        eligible, targets: the tables that give slices their own targets.
    """

    items: Sequence[str]
    size: int
    groups: Groups | None = None
    providers: Providers | None = None
    further: tuple[Groups, ...] = ()
    chosen: tuple[str, ...] = ()
    excluded: Bools | None = None
    classes: Mapping[str, Classes] = field(default_factory=dict)
    eligible: Eligible | None = None
    targets: tuple[AskedShares, ...] = ()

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


def names_in(by: str | Sequence[str] | None) -> list[str]:
    """The attributes that `by` asks for, each once."""
    names = list({label_key(name): name for name in each(by)}.values())
    if len(names) > MAX_ATTRIBUTES:
        raise OptionError(f"{option('by')} names {len(names)} attributes, and the most is {MAX_ATTRIBUTES}.")
    return names


def parts_of(by: str, is_known: Callable[[str], object]) -> list[str]:
    """The attributes that `by` crosses. A known name that has a plus of its own stays whole.

    >>> parts_of("C++ level+age", lambda name: name in ("C++ level", "age"))
    ['C++ level', 'age']
    """
    words, parts = by.split(INTERSECTION), []
    while words:
        ends = range(len(words), 1, -1)
        end = next((end for end in ends if is_known(INTERSECTION.join(words[:end]).strip())), 1)
        parts.append(INTERSECTION.join(words[:end]).strip())
        words = words[end:]
    return list({label_key(part): part for part in parts}.values())


def crossed(parts: Sequence[Groups], catalog: Catalog) -> Groups:
    """The intersections of some attributes, such as `female+Europe`, as one attribute.

    Labels that are the providers' own are crossed provider by provider. Other counts multiply, so parts do.
    """
    if len(parts) == 1:
        return parts[0]
    by, labels = INTERSECTION.join(part.by for part in parts), list(map(catalog.provider_labels, parts))
    shape = tuple(map(len, parts))
    if np.prod(shape, dtype=np.float64) >= 2**62:
        raise _too_many(by, f"up to {np.prod(shape, dtype=np.float64):,.0f}")
    # An intersection's code has one digit for each attribute, so the codes of its parts add up to it.
    steps = np.cumprod([1, *shape[:0:-1]], dtype=np.int64)[::-1]
    factors, of_providers = [], []
    for part, step, provider_labels in zip(parts, steps, labels, strict=True):
        if provider_labels is None:
            factors.append(_cells(part.members, step))
        else:
            of_providers.append((part, step, provider_labels))
    provider_codes = None
    if of_providers:
        provider_codes, cells = _over_providers(of_providers, catalog)
        provider_codes = None if factors else provider_codes
        factors.append(cells)
    items, codes, counts = reduce(_product, factors)

    found = np.unique(codes[items < catalog.size])
    if len(found) > MAX_GROUPS:
        raise _too_many(by, f"{len(found):,}")
    spelled = [
        INTERSECTION.join(part.names[digit] for part, digit in zip(parts, digits, strict=True))
        for digits in np.transpose(np.unravel_index(found, shape))
    ]
    names = sorted(set(spelled), key=lambda name: (label_key(name), name))
    if len(names) < 2:
        given = f"only the group {quoted(names[0])}" if names else "no group"
        raise InputError(
            f"{option('by', quoted(by))} gives {given}, and it takes two groups to compare. Check that the "
            "same items have both labels."
        )
    numbers = np.array([names.index(name) for name in spelled], np.int32)

    def numbered(codes: Ints) -> Ints:
        places = np.searchsorted(found, codes).clip(max=len(found) - 1)
        return np.where(found[places] == codes, numbers[places], -1).astype(np.int32)

    def members(rows: Ints, codes: Ints, counts: Floats, n_rows: int) -> Csr:
        kept = (groups := numbered(codes)) >= 0
        return Csr.of(rows[kept], groups[kept], (n_rows, len(names)), counts[kept])

    by_slice = None
    if any(part.by_slice for part in parts):
        index, rows, cells = _in_each_slice(by, parts, steps)
        by_slice = SliceLabels.of(index, rows, members(*cells, int(rows.max()) + 1))
    return replace(
        parts[0],
        by=by,
        names=tuple(names),
        members=members(items, codes, counts, len(catalog.items)),
        by_slice=by_slice,
        partial=any(part.partial for part in parts),
        of_providers=None if provider_codes is None else numbered(provider_codes),
    )


def _in_each_slice(by: str, parts: Sequence[Groups], steps: Ints) -> tuple[SliceIndex, Ints, _Cells]:
    """Cross the parts' signatures. Returns the slices, slices × items of their combinations, and those
    cells."""
    index, *others = (part.by_slice.index for part in parts if part.by_slice)
    if any(other.keys != index.keys for other in others):
        raise InputError(
            f"{option('by', quoted(by))} crosses labels that depend on different slices. Put them in one "
            "table."
        )
    tables = np.broadcast_arrays(*(part.slice_labels.of_items for part in parts))
    found, rows = combinations([table.ravel() for table in tables], np.ones(tables[0].size, np.bool_))
    factors = (
        _cells(take_rows(part.slice_labels.signatures, numbers), step)
        for part, numbers, step in zip(parts, found.T, steps, strict=True)
    )
    return index, rows.reshape(tables[0].shape), reduce(_product, factors)


def labelled_by_providers(links: Csr, labels: Ints, n_groups: int) -> Csr:
    """Items × groups: how many of each item's providers have each label."""
    link_labels = labels[links.indices]
    return Csr.of(
        cell_rows(links)[link_labels >= 0], link_labels[link_labels >= 0], (links.shape[0], n_groups)
    )


def without_provider(groups: Groups, links: Csr, labels: Ints) -> Csr:
    """The counts of `groups` that no provider's own label explains."""
    linked, every = labelled_by_providers(links, labels, len(groups)), groups.members
    rows = np.concatenate([cell_rows(every), cell_rows(linked)])
    columns = np.r_[every.indices, linked.indices]
    left = Csr.of(rows, columns, every.shape, np.r_[every.data, -linked.data])
    kept = left.data > 0
    return Csr.of(cell_rows(left)[kept], left.indices[kept], left.shape, left.data[kept])


def _over_providers(parts: Sequence[tuple[Groups, int, Ints]], catalog: Catalog) -> tuple[Ints, _Cells]:
    """Cross attributes provider by provider. Returns each provider's code (or -1) and the items' cells."""
    assert catalog.providers is not None
    links = catalog.providers.links
    has_all = np.all([labels >= 0 for _, _, labels in parts], axis=0)
    codes = np.where(
        has_all, np.sum([labels.astype(np.int64) * step for _, step, labels in parts], axis=0), -1
    )
    items, cell_codes = cell_rows(links), codes[links.indices]
    kept = (cell_codes >= 0) & np.all([groups.labelled for groups, _, _ in parts], axis=0)[items]
    alone = reduce(_product, (_cells(without_provider(g, links, labels), step) for g, step, labels in parts))
    items, cell_codes = np.r_[items[kept], alone[0]], np.r_[cell_codes[kept], alone[1]]
    order = np.argsort(items, kind="stable")
    return codes, (items[order], cell_codes[order], np.r_[np.ones(kept.sum()), alone[2]][order])


def _cells(members: Csr, step: int) -> _Cells:
    return cell_rows(members), members.indices.astype(np.int64) * step, members.data


def _product(one: _Cells, other: _Cells) -> _Cells:
    """Every pair of cells that have the same item."""
    starts, stops = (np.searchsorted(other[0], one[0], side) for side in ("left", "right"))
    left = np.repeat(np.arange(len(starts)), stops - starts)
    right = np.arange(len(left)) + (starts - offsets_of(stops - starts)[:-1])[left]
    return one[0][left], one[1][left] + other[1][right], one[2][left] * other[2][right]


def _too_many(by: str, number: str) -> InputError:
    return InputError(
        f"{option('by', quoted(by))} gives {number} groups, and the limit is {MAX_GROUPS}. "
        f"Name fewer columns, or join labels with {option('merge')}."
    )
