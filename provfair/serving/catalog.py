"""The items that a policy knows, with their providers and labels.

An array is longer than its content, and its last entry is spare. The number -1 therefore stands for an
unknown item, or for no provider, and needs no branch.
"""

from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from provfair.core.limits import MAX_GROUPS
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.constraints import PROVIDER
from provfair.data.fields import Stored, refuse
from provfair.data.groups import INTERSECTION, label_key
from provfair.data.slices import SliceIndex

Array = TypeVar("Array", bound=NDArray[Any])
Key = TypeVar("Key", bound=Hashable)

NOBODY = -1
_ABANDONED_CELLS = 100
"""The cells that may always be abandoned, so that a tiny table is not packed at each change."""

LISTED, EXCLUDED, OUTSIDE, GONE = range(4)
"""An item is in the catalog, is banned, may be listed but counts towards no target, or left in a `sync`."""

UNLABELLED = 0
_FEWEST_IDLE_KEPT = 20
COUNT_RANGE = 1e-30, 1e30

Signature = tuple[tuple[int, float], ...]
"""An item's groups, each with its number of the item's providers."""
InSlices = Mapping[str, Mapping[str, Mapping[str, float]]]
"""By attribute and then by a slice's key, an item's count of each label."""


def with_spare(values: Array, fill: float = 0) -> Array:
    return np.append(values, values.dtype.type(fill))  # type: ignore[return-value]


def grown(array: Array, size: int, fill: float = 0) -> Array:
    """The array with room for `size` entries. It doubles when it is full."""
    if size < len(array):
        return array
    return np.pad(array[:-1], (0, 2 * size - len(array) + 2), constant_values=fill)  # type: ignore[return-value]


class Registry(Generic[Key]):
    """Gives each key a number for as long as it is in use. A number that falls free is used again.

    Attributes:
        numbers: in the order in which the keys came.
        keys: by number. The entry of a free number is stale.
    """

    def __init__(self, keys: Sequence[Key], uses: Ints | None = None) -> None:
        self.keys, self.numbers = list(keys), {key: number for number, key in enumerate(keys)}
        self.uses: list[int] = (
            [1] * len(keys) if uses is None else np.bincount(uses, None, len(keys)).tolist()
        )
        self._free: list[int] = []

    def acquire(self, key: Key) -> int:
        if (number := self.numbers.get(key)) is None:
            number = self.numbers[key] = self._free.pop() if self._free else len(self.keys)
            self.keys[number : number + 1], self.uses[number : number + 1] = [key], [0]
        self.uses[number] += 1
        return number

    def release(self, number: int) -> None:
        self.uses[number] -= 1
        if not self.uses[number]:
            self.drop(number)

    def drop(self, number: int) -> None:
        del self.numbers[self.keys[number]]
        self._free.append(number)

    def has(self, number: int) -> bool:
        return self.numbers.get(self.keys[number]) == number

    def move_to_end(self, number: int) -> None:
        self.numbers[self.keys[number]] = self.numbers.pop(self.keys[number])

    def in_order(self) -> Ints:
        """The numbers in use, in the order in which a file has them."""
        return np.fromiter(self.numbers.values(), np.intp, len(self.numbers))

    def places(self) -> Ints:
        """Each number's place `in_order`."""
        places = np.full(len(self.keys) + 1, NOBODY)
        places[self.in_order()] = np.arange(len(self.numbers))
        return places


class Cells(NamedTuple):
    """The members of some rows, end to end. `owners` are their rows' places, unless each row has one."""

    members: Ints
    owners: Ints | None = None
    parts: Floats | None = None

    def split(self, by_row: Floats) -> Floats:
        """Each member's part of its row's value."""
        return by_row if self.parts is None else by_row[self.owners] * self.parts

    def repeat(self, by_row: Ints) -> Ints:
        return by_row if self.owners is None else by_row[self.owners]

    def mean(self, by_member: Floats) -> Floats:
        """Each row's mean over its members, by their parts."""
        if self.owners is None or self.parts is None:
            return by_member
        return np.bincount(self.owners, by_member * self.parts).astype(np.float64, copy=False)


class Links:
    """A sparse table, such as each item's providers. A row without members has the one cell `NOBODY`.

    The members of a row have even parts of it, unless `parts` has one for each cell.
    """

    def __init__(self, rows: Sequence[tuple[int, ...]], parts: Sequence[float] | None = None) -> None:
        self.rows = list(rows)
        filled = [row or (NOBODY,) for row in self.rows]
        lengths = np.fromiter(map(len, filled), np.intp, len(filled))
        cell_parts = (1 / lengths).repeat(lengths) if parts is None else np.array(parts, np.float64)
        self._pack(np.fromiter(chain.from_iterable(filled), np.intp), cell_parts, lengths)

    def _pack(self, members: Ints, parts: Floats, lengths: Ints) -> None:
        self._members, self._parts = with_spare(members, NOBODY), with_spare(parts, 1)
        self._starts, self._lengths = with_spare(np.cumsum(lengths) - lengths, -1), with_spare(lengths, 1)
        self._used, self._has_several = len(members), len(members) > len(lengths)
        self._repack_at = 2 * self._used + _ABANDONED_CELLS

    def of(self, row: int) -> tuple[int, ...]:
        return self.rows[row] if row >= 0 else ()

    def set(self, row: int, members: tuple[int, ...], parts: Sequence[float] | None = None) -> None:
        """`row` is a known row, or the next one."""
        self.rows[row : row + 1] = [members]
        self._starts, self._lengths = grown(self._starts, row + 1, -1), grown(self._lengths, row + 1, 1)
        size = len(members) or 1
        if self._starts[row] < 0 or self._lengths[row] < size:
            self._starts[row], self._used = self._used, self._used + size
            self._members, self._parts = (
                grown(self._members, self._used, NOBODY),
                grown(self._parts, self._used, 1),
            )
        cells = slice(self._starts[row], self._starts[row] + size)
        self._members[cells] = members or NOBODY
        self._parts[cells] = parts or 1 / size
        self._lengths[row] = size
        self._has_several |= size > 1
        if self._used > self._repack_at:
            _, places = self._places(np.arange(len(self.rows)))
            self._pack(self._members[places], self._parts[places], self._lengths[: len(self.rows)])

    def cells(self, rows: Ints) -> Cells:
        if not self._has_several:
            return Cells(self._members[self._starts[rows]])
        owners, places = self._places(rows)
        return Cells(self._members[places], owners, self._parts[places])

    def _places(self, rows: Ints) -> tuple[Ints, Ints]:
        lengths = self._lengths[rows]
        owners = np.arange(len(rows)).repeat(lengths)
        return owners, np.arange(len(owners)) + (self._starts[rows] + lengths - lengths.cumsum())[owners]


def is_barred(states: Ints) -> Bools:
    """Whether items in these states must not be listed."""
    return np.asarray((states == EXCLUDED) | (states == GONE))


@dataclass
class SignatureRecord:
    groups: Ints
    counts: Annotated[Floats, Stored(*COUNT_RANGE)]

    @classmethod
    def of(cls, signature: Signature) -> "SignatureRecord":
        groups, counts = np.array(signature, np.float64).reshape(-1, 2).T
        return cls(groups.astype(np.intp), counts)


@dataclass
class AttributeRecord:
    """`default` labels a new item that is given no label. Without `of_providers`, only items have any.

    Where labels depend on the slice, `of_items` has every item for each slice of the `index`, and then for
    any other.
    """

    name: str
    groups: list[str]
    default: str | None
    signatures: list[SignatureRecord]
    of_items: Ints
    of_providers: Annotated[Ints | None, Stored(NOBODY)]
    index: SliceIndex


@dataclass
class Alias:
    """A new item's `label` for the `attribute` stands for this `group`, or for none."""

    attribute: str
    label: str
    group: str | None


@dataclass
class ClassesRecord:
    """The `values` of a column that a quota is on, and in `links` each item's."""

    name: str
    values: list[str]
    links: list[tuple[int, ...]]


@dataclass
class CatalogRecord:
    """A catalog as its file has it. `links` has each item's providers. `separator` divides a cell."""

    items: list[str]
    states: Annotated[Ints, Stored(high=GONE)]
    providers: list[str]
    links: list[tuple[int, ...]]
    attributes: list[AttributeRecord]
    aliases: list[Alias]
    classes: list[ClassesRecord]
    separator: str


class LiveClasses:
    """Each item's values in one column, such as its providers or its genres."""

    def __init__(self, record: ClassesRecord, n_items: int) -> None:
        linked, name = np.fromiter(chain.from_iterable(record.links), np.intp), record.name
        if len(set(record.values)) < len(record.values):
            refuse(f"the values of {name}", "free of repeats")
        has_repeats = sum(map(len, map(set, record.links))) < len(linked)
        if has_repeats or len(record.links) != n_items or linked.max(initial=NOBODY) >= len(record.values):
            refuse(f"the links of {name}", "a list of distinct numbers of its values for each item")
        self.name, self.values, self.links = name, Registry[str](record.values, linked), Links(record.links)

    def of(self, item: int) -> list[str]:
        return [self.values.keys[value] for value in self.links.of(item)]

    def link(self, item: int, values: Iterable[str]) -> list[int]:
        """Returns the values that this leaves without an item."""
        former = self.links.of(item) if item < len(self.links.rows) else ()
        self.links.set(item, tuple(map(self.values.acquire, values)))
        for value in former:
            self.values.uses[value] -= 1
        return [value for value in former if not self.values.uses[value]]

    def record(self, items: Ints) -> ClassesRecord:
        links, values = list(map(self.links.rows.__getitem__, items.tolist())), self.values.in_order()
        if (values != np.arange(len(values))).any():
            place_of = self.values.places().tolist().__getitem__
            links = [tuple(map(place_of, row)) for row in links]
        return ClassesRecord(self.name, list(self.values.numbers), links)


class Attribute:
    """Items with the same labels share a *signature*, so prices are worked out once for all of them.

    `by_slice` has each item's in each slice of the `index`. Its last row, `of_items`, is for all other
    slices.
    """

    def __init__(self, record: AttributeRecord, is_listed: Bools, n_providers: int) -> None:
        _check_attribute(record, len(is_listed), n_providers)
        self.name, self.groups, self.default = record.name, list(record.groups), record.default
        self.of_providers = None if record.of_providers is None else with_spare(record.of_providers, NOBODY)
        self.index, table = (
            record.index,
            record.of_items.astype(np.intp).reshape(len(record.index.keys) + 1, -1),
        )
        self._hold(np.pad(table, ((0, 0), (0, 1))))
        self._group_numbers = {label_key(label): group for group, label in enumerate(self.groups)}
        rows = [
            tuple(zip(row.groups.tolist(), row.counts.tolist(), strict=True)) for row in record.signatures
        ]
        if len(set(rows)) < len(rows):
            refuse(f"the signatures of {self.name}", "free of repeats")
        self.signatures = Registry[Signature](
            rows, np.append(table, UNLABELLED)
        )  # so that UNLABELLED stays in use
        parts = [part for row in rows for part in _parts(row)]
        self.links = Links([tuple(group for group, _ in row) for row in rows], parts)
        self.n_providers = with_spare(np.array([sum(count for _, count in row) for row in rows], np.float64))
        self._n_listed = np.bincount(table[:, is_listed].ravel(), minlength=len(rows) + 1)

    def _hold(self, by_slice: Ints) -> None:
        self.by_slice, self.of_items = by_slice, by_slice[-1]

    def add_slices(self, keys: Iterable[str], in_use: Ints, is_listed: Bools) -> None:
        """A new slice starts with the labels that hold for any other. `in_use` are the items' numbers."""
        for key in (key for key in keys if self.index.row_of(key) < 0):
            self.index = SliceIndex(self.index.columns, [*self.index.keys, key])
            self._hold(np.vstack([self.by_slice, self.of_items]))
            for signature in self.of_items[in_use].tolist():
                self.signatures.uses[signature] += 1
            np.add.at(self._n_listed, self.of_items[in_use[is_listed]], 1)

    def cells(self) -> Cells:
        """The groups of every signature."""
        return self.links.cells(np.arange(len(self.links.rows)))

    def by_group(self, by_signature: Floats) -> Floats:
        """Each group's part of some weight on signatures."""
        cells = self.cells()
        return np.bincount(cells.members + 1, cells.split(by_signature), len(self.groups) + 1)[1:] * 1.0

    def sizes(self) -> Floats:
        """Each group's part of the catalog, in items."""
        return self.by_group(self._n_listed[: len(self.links.rows)].astype(np.float64))

    def find(self, label: str) -> int | None:
        return self._group_numbers.get(label_key(label))

    def signature_of(self, item: int, row: int = -1) -> Signature:
        return self.signatures.keys[self.by_slice.item(row, item)]

    def has(self, item: int, group: int) -> bool:
        """In any slice."""
        return any(group in self.links.of(signature) for signature in self.by_slice[:, item].tolist())

    def number_of(self, label: str) -> int:
        """A group's number. A new label becomes a group."""
        group = self._group_numbers.setdefault(label_key(label), len(self.groups))
        if group == len(self.groups):
            self.groups.append(label.strip())
        return group

    def label(self, item: int, counts: Mapping[str, float], row: int, is_new: bool = False) -> None:
        by_group: dict[int, float] = {}
        for label, count in counts.items():
            group = self.number_of(label)
            by_group[group] = by_group.get(group, 0.0) + count
        signature = tuple(sorted(by_group.items()))
        is_known, number = signature in self.signatures.numbers, self.signatures.acquire(signature)
        if not is_known:
            self.links.set(number, tuple(sorted(by_group)), _parts(signature))
            self.n_providers, self._n_listed = (
                grown(self.n_providers, number + 1),
                grown(self._n_listed, number + 1),
            )
            self.n_providers[number] = sum(count for _, count in signature)
        if item + 1 >= len(self.of_items):
            self._hold(np.pad(self.by_slice, ((0, 0), (0, item + 2))))
        if not is_new:
            self.signatures.release(self.by_slice.item(row, item))
        self.by_slice[row, item] = number

    def count(self, item: int, change: int) -> None:
        for signature in self.by_slice[:, item].tolist():
            self._n_listed[signature] += change

    def record(self, items: Ints, providers: Ints) -> AttributeRecord:
        signatures = list(map(SignatureRecord.of, self.signatures.numbers))
        of_items = self.signatures.places()[self.by_slice[:, items].ravel()]
        of_providers = None if self.of_providers is None else self.of_providers[providers]
        return AttributeRecord(
            self.name, list(self.groups), self.default, signatures, of_items, of_providers, self.index
        )


def _parts(signature: Signature) -> list[float]:
    total = sum(count for _, count in signature)
    return [count / total for _, count in signature] or [1.0]


def _check_attribute(record: AttributeRecord, n_items: int, n_providers: int) -> None:
    name, n_groups, rows = record.name, len(record.groups), record.signatures
    if not 0 < len(set(map(label_key, record.groups))) == n_groups <= MAX_GROUPS:
        refuse(f"the groups of {name}", f"1 to {MAX_GROUPS} distinct labels")
    if not rows or len(rows[0].groups) or not all(len(row.groups) for row in rows[1:]):
        refuse(f"the signatures of {name}", "an empty one, followed by others that are not")
    for row in rows:
        _check_numbers(f"the groups in a signature of {name}", row.groups, len(row.counts), n_groups)
    _check_numbers(f"of_items of {name}", record.of_items, n_items * (len(record.index.keys) + 1), len(rows))
    if record.of_providers is not None:
        _check_numbers(f"of_providers of {name}", record.of_providers, n_providers, n_groups)
    if record.default not in (None, *record.groups):
        refuse(f"the default of {name}", "one of its groups")


def _check_numbers(name: str, numbers: Ints, size: int, stop: int) -> None:
    if len(numbers) != size or numbers.max(initial=NOBODY) >= stop:
        refuse(name, f"{size} whole numbers below {stop}")


class LiveCatalog:
    """Its counts are kept current, one item at a time.

    Attributes:
        classes: by name, the columns that quotas are on. `columns` has the providers too.
        unknown_items: those of which nothing is known. They have a number only so that a cap can hold.
        provided: 1 for each item that has a provider.
        aliases: for the keys of an attribute and a label, the group that the label stands for, or "" for
            none.
        n_listed: the items in the catalog.
        n_active: the providers that have an item that may be listed.
    """

    def __init__(self, record: CatalogRecord) -> None:
        states, links = record.states, record.links
        _check_catalog(record)
        self.items, self.states = Registry[str](record.items), with_spare(states.astype(np.int8), OUTSIDE)
        self._providers = LiveClasses(ClassesRecord(PROVIDER, record.providers, links), len(states))
        self.providers = self._providers.values
        self.links = self._providers.links
        self.providers_of = self._providers.of
        self.classes = {column.name: LiveClasses(column, len(states)) for column in record.classes}
        self.columns, self.separator = {PROVIDER: self._providers, **self.classes}, record.separator
        self.attributes = {
            attribute.name: Attribute(attribute, states == LISTED, len(record.providers))
            for attribute in record.attributes
        }
        self.aliases = {
            (label_key(alias.attribute), label_key(alias.label)): (alias.group or "").strip()
            for alias in record.aliases
        }
        self.provided: Floats = with_spare(np.fromiter(map(bool, links), np.float64, len(links)))
        offered = np.fromiter(chain.from_iterable(compress(links, ~is_barred(states))), np.intp)
        self._n_offered = np.bincount(offered, minlength=len(record.providers) + 1)
        self.n_listed, self.n_active = int((states == LISTED).sum()), int(np.count_nonzero(self._n_offered))
        self._idle_providers = OrderedDict.fromkeys(
            number for number, n in enumerate(self.providers.uses) if not n
        )
        self.unknown_items = set(filter(self._is_unknown, np.flatnonzero(states == OUTSIDE).tolist()))

    def _is_unknown(self, item: int) -> bool:
        is_labelled = any(attribute.by_slice[:, item].any() for attribute in self.attributes.values())
        return self.states[item] == OUTSIDE and not (
            is_labelled or any(column.links.of(item) for column in self.columns.values())
        )

    def ids(self, *states: int) -> list[str]:
        """The items that are in one of these states."""
        return list(compress(self.items.numbers, np.isin(self.states[self.items.in_order()], states)))

    def is_active(self, providers: Ints) -> Bools:
        return np.asarray(self._n_offered[providers] > 0)

    def put(
        self,
        name: str,
        state: int,
        providers: Sequence[str] | None = None,
        labels: Mapping[str, Mapping[str, float]] | None = None,
        classes: Mapping[str, Sequence[str]] | None = None,
        in_slices: InSlices | None = None,
    ) -> int:
        """Add or change an item, and return its number. What is not given stays as it is.

        `labels` hold in every slice, except where `in_slices` has others.
        """
        for attribute_name, by_key in (in_slices or {}).items():
            attribute = self.attributes[attribute_name]
            if any(attribute.index.row_of(key) < 0 for key in by_key):
                attribute.add_slices(by_key, in_use := self.items.in_order(), self.states[in_use] == LISTED)
        is_new = name not in self.items.numbers
        item = self.items.acquire(name) if is_new else self.items.numbers[name]
        self.states, self.provided = grown(self.states, item + 1, OUTSIDE), grown(self.provided, item + 1)
        if not is_new:
            self._count(item, -1)
        if (
            state == GONE != self.states[item]
        ):  # It goes to the end, so that the first of these has been gone the longest.
            self.items.move_to_end(item)
        if is_new or providers is not None:
            self._link(item, providers or ())
        for column in self.classes.values():
            if (values := (classes or {}).get(column.name)) is not None or is_new:
                for unused in column.link(item, values or ()):
                    column.values.drop(unused)
        for attribute in self.attributes.values():
            if (counts := (labels or {}).get(attribute.name)) is not None or is_new:
                for row in range(len(attribute.by_slice)):
                    attribute.label(item, counts or {}, row, is_new)
            for key, counts in (in_slices or {}).get(attribute.name, {}).items():
                attribute.label(item, counts, attribute.index.row_of(key))
        self.states[item], self.provided[item] = state, bool(self.links.of(item))
        self._count(item, 1)
        (self.unknown_items.add if self._is_unknown(item) else self.unknown_items.discard)(item)
        return item

    def forget(self, name: str) -> int:
        """Free an item's number, and those of any signatures that only it had."""
        item = self.put(
            name,
            EXCLUDED,
            (),
            {attribute: {} for attribute in self.attributes},
            dict.fromkeys(self.classes, ()),
        )
        for attribute in self.attributes.values():
            attribute.signatures.uses[UNLABELLED] -= len(attribute.by_slice)
        self.items.release(item)
        return item

    def _link(self, item: int, providers: Iterable[str]) -> None:
        for idle in self._providers.link(item, providers):
            self._idle_providers[idle] = None
            self.providers.move_to_end(idle)
        for provider in self.links.of(item):
            self._idle_providers.pop(provider, None)
        self._n_offered = grown(self._n_offered, len(self.providers.keys))
        for attribute in self.attributes.values():
            if attribute.of_providers is not None:
                attribute.of_providers = grown(attribute.of_providers, len(self.providers.keys), NOBODY)

    def drop_idle_providers(self) -> list[int]:
        """A provider without items may soon have another, so it keeps its label and exposure for a while.

        The longest idle are forgotten once they outnumber the providers that have items.
        """
        dropped, idle = [], self._idle_providers
        while len(idle) > max(len(self.providers.numbers) - len(idle), _FEWEST_IDLE_KEPT):
            provider, _ = idle.popitem(last=False)
            self.providers.drop(provider)
            dropped.append(provider)
            for attribute in self.attributes.values():
                if attribute.of_providers is not None:
                    attribute.of_providers[provider] = NOBODY
        return dropped

    def _count(self, item: int, change: int) -> None:
        state = self.states.item(item)
        for provider in () if state in (EXCLUDED, GONE) else self.links.of(item):
            self.n_active -= bool(self._n_offered[provider])
            self._n_offered[provider] += change
            self.n_active += bool(self._n_offered[provider])
        if state == LISTED:
            self.n_listed += change
            for attribute in self.attributes.values():
                attribute.count(item, change)

    def record(self, attributes: Collection[str]) -> CatalogRecord:
        """With the labels of these attributes only, and with no gaps in the numbers."""
        items, providers = self.items.in_order(), self.providers.in_order()
        parts = {label_key(part) for name in attributes for part in (name, *name.split(INTERSECTION))}
        return CatalogRecord(
            list(self.items.numbers),
            self.states[items],
            list(self.providers.numbers),
            self._providers.record(items).links,
            [self.attributes[name].record(items, providers) for name in attributes],
            [
                Alias(name, label, group or None)
                for (name, label), group in self.aliases.items()
                if name in parts
            ],
            [column.record(items) for column in self.classes.values()],
            self.separator,
        )


def _check_catalog(record: CatalogRecord) -> None:
    attributes, classes = ([part.name for part in parts] for parts in (record.attributes, record.classes))
    for key, names in ("items", record.items), ("attributes", attributes), ("classes", classes):
        if len(set(names)) < len(names):
            refuse(f"catalog.{key}", "free of repeats")
    _check_numbers("catalog.states", record.states, len(record.items), GONE + 1)
    if not record.separator:
        refuse("catalog.separator", "some text")
