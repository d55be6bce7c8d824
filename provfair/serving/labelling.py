"""Work out the changes that `add_item` and `sync` ask for, before anything is changed."""

import ast
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

from provfair.core.errors import InputError
from provfair.core.limits import MAX_GROUPS
from provfair.core.text import quoted, sample, suggestion
from provfair.data.constraints import PROVIDER
from provfair.data.groups import INTERSECTION, POPULARITY, TAIL, label_key
from provfair.data.placeholders import NO_LABEL, NO_PROVIDER, is_placeholder
from provfair.data.slices import BETWEEN_VALUES, column_key, value_key
from provfair.serving.catalog import COUNT_RANGE, NOBODY, Attribute, LiveCatalog, Signature
from provfair.serving.request import as_list, key_of, keys_of

Labels = str | int | Sequence[str | int | None] | Mapping[str, float] | None
"""One label, several, or each with its weight."""
Counts = dict[str, float]
_Read = list[str | None] | Counts
_Cells = dict[tuple[tuple[str, ...], str], float]

_NOT_LETTERS = re.compile(r"[\W_]")
_WHOLE = re.compile(r"^(-?\d+)\.0+$")
_SAME_PART = 1e-6
"""Parts of an item that are this close are the same, since a table's may have been rounded."""


class Change(NamedTuple):
    """An item's providers, or None to keep them, and its counts and classes in the columns that are set."""

    item: str
    providers: Sequence[str] | None
    labels: dict[str, Counts]
    classes: dict[str, list[str]]
    in_slices: dict[str, dict[str, Counts]]


@dataclass(slots=True)
class _Entry:
    """What was given for an item. Its labels are kept by provider, so that each counts once.

    `in_slices` has those that were given for one slice, by its key.
    """

    providers: dict[str, None] | None = None
    labels: dict[str, _Cells] = field(default_factory=dict)
    in_slices: dict[str, dict[str, _Cells]] = field(default_factory=dict)
    classes: dict[str, dict[str, None]] = field(default_factory=dict)


class Update:
    """Collects items with their providers and labels. It reads the catalog, and changes nothing.

    Attributes:
        relabels: whether what is given replaces the labels of known providers. If not, it must agree with
            them.
        provider_labels: by attribute, the labels that were given to providers.
    """

    def __init__(self, catalog: LiveCatalog, relabels: bool) -> None:
        self._catalog, self.relabels = catalog, relabels
        self.entries: dict[str, _Entry] = {}
        self.provider_labels: dict[str, dict[str, str | None]] = {}
        self._parts = {
            label_key(part): part for name in catalog.attributes for part in (name, *name.split(INTERSECTION))
        }
        self._parts |= {name: self._parts.get(name, name) for name in catalog.classes}
        self._slice_columns = [
            name for labels in catalog.attributes.values() for name in labels.index.columns
        ]
        self._meanings: dict[tuple[str, str], str | None] = {}
        self._is_provider: dict[str, bool] = {}

    def add_item(
        self, item: object, providers: object, groups: object, needed: Collection[str], slice: object = None
    ) -> None:
        """An attribute that the policy lacks is ignored, unless it may be meant for a `needed` one."""
        if not isinstance(groups, Mapping | None):
            raise InputError("`groups` must map attributes to labels, as in {'gender': 'female'}.")
        given = {label_key(str(name)): labels for name, labels in (groups or {}).items()}
        self._add(
            key_of(item),
            providers,
            {name: given[name] for name in given if name in self._parts},
            self._slice(slice),
        )
        missing = [name for name in needed if not self._is_covered(name, given)]
        for name in (name for name in groups or () if label_key(str(name)) not in self._parts):
            change = self._change(key_of(item))
            is_bare = any(
                change.labels.get(other) == {} or other in self._catalog.classes for other in missing
            )
            if (hint := suggestion(str(name), missing)) or is_bare:
                known = sample(sorted(self._parts.values()), 12)
                raise InputError(f"The policy has no attribute {quoted(name)}. It has {known}.{hint}")

    def _slice(self, given: object) -> dict[str, object]:
        if given is None:
            return {}
        values = (
            {column_key(str(name)): value for name, value in given.items()}
            if isinstance(given, Mapping)
            else {}
        )
        if not self._slice_columns or any(
            values.get(column_key(name)) in (None, "") for name in self._slice_columns
        ):
            wanted = (
                f"a value for {sample(self._slice_columns)}"
                if self._slice_columns
                else "labels that depend on it"
            )
            raise InputError(f"An item's `slice` needs {wanted}.")
        return values

    def add_rows(self, rows: object, needed: Collection[str]) -> None:
        """Each row must say what the policy needs, since a misspelt column would else clear every label."""
        if not isinstance(rows, Iterable) or isinstance(rows, str | Mapping) or hasattr(rows, "columns"):
            raise InputError(
                "`rows` must be an iterable of mappings, such as a csv.DictReader. From a data frame, give "
                "`frame.to_dict('records')` for pandas, or `frame.iter_rows(named=True)` for Polars."
            )
        layouts: dict[tuple[Any, ...], dict[str, Any]] = {}
        for number, row in enumerate(rows, 1):
            try:
                if not isinstance(row, Mapping):
                    raise InputError(f"It must be a mapping with an `item`, not {quoted(row)}.")
                if (columns := layouts.get(names := tuple(row))) is None:
                    columns = layouts[names] = self._columns(names, needed)
                self._add_row({name: _cell(row, column) for name, column in columns.items()})
            except InputError as error:
                raise InputError(f"Row {number:,} of the catalog is wrong. {error.message}") from None

    def _add_row(self, cells: dict[str, Any]) -> None:
        if all(cell == "" for cell in cells.values()):
            return
        if (item := cells.pop("item")) == "":
            raise InputError("It has no item.")
        providers = cells.pop(PROVIDER) if PROVIDER in cells else None
        values = {column_key(name): cells.get(label_key(name)) for name in self._slice_columns}
        groups = {name: cell for name, cell in cells.items() if name in self._parts}
        self._add(
            key_of(item), self._split(providers) if isinstance(providers, str) else providers, groups, values
        )

    def _columns(self, names: Sequence[object], needed: Collection[str]) -> dict[str, Any]:
        """Each role's column. An attribute such as `a,b` has a column of numbers for each group."""
        columns: dict[str, Any] = {label_key(str(name).lstrip("\ufeff")): name for name in names}
        by_letters = {_NOT_LETTERS.sub("", key): name for key, name in columns.items()}
        columns |= {
            key: by_letters[letters]
            for key in {*self._parts, *map(label_key, self._slice_columns)} - columns.keys()
            if (letters := _NOT_LETTERS.sub("", key)) in by_letters and INTERSECTION not in key
        }
        for name, attribute in self._catalog.attributes.items():
            if (
                "," in name
                and label_key(name) not in columns
                and all(label_key(group) in columns for group in attribute.groups)
            ):
                columns[label_key(name)] = {group: columns[label_key(group)] for group in attribute.groups}
        for name in (name for name in needed if not self._is_covered(name, columns)):
            raise InputError(f"It needs {quoted(name)}, and has only {sample(names, 12)}.")
        return {
            name: column
            for name, column in columns.items()
            if name in ("item", PROVIDER, *map(label_key, self._slice_columns)) or name in self._parts
        }

    @staticmethod
    def _is_covered(attribute: str, given: Collection[str]) -> bool:
        """Popularity need not be given: a new item is in the tail, and a known one stays where it is."""
        name = label_key(attribute)
        return name in given or all(part in given or part == POPULARITY for part in name.split(INTERSECTION))

    def _add(
        self, item: str, providers: object, groups: Mapping[str, Any], slice: Mapping[str, object]
    ) -> None:
        entry, names = self.entries.setdefault(item, _Entry()), tuple[str, ...]()
        if providers is not None:
            names = self._providers(providers)
            entry.providers = (entry.providers or {}) | dict.fromkeys(names)
        given = {name: self._read(labels, self._parts[name]) for name, labels in groups.items()}
        for name in given.keys() & self._catalog.classes.keys():
            entry.classes[name] = entry.classes.get(name, {}) | dict.fromkeys(
                map(label_key, _counts(given[name]))
            )
        for name, attribute in self._catalog.attributes.items():
            if (labels := given.get(label_key(name))) is None and (
                labels := _crossed(attribute, given, self._popularity(item, attribute))
            ) is None:
                continue
            if attribute.of_providers is not None and names and isinstance(labels, list):
                self._label_providers(attribute, names, labels)
                continue
            cells = {(names, label): count for label, count in _counts(labels).items()}
            keys = self._slice_keys(attribute, slice)
            if not keys or self.relabels:  # A table has all of an item's labels, in whichever slices.
                entry.labels.setdefault(name, {}).update({} if keys else cells)
            for key in keys if cells or not self.relabels else ():
                entry.in_slices.setdefault(name, {}).setdefault(key, {}).update(cells)

    def _slice_keys(self, attribute: Attribute, slice: Mapping[str, object]) -> list[str]:
        """The slices that some labels are for. With none, they are for all."""
        cells = [slice.get(key) for key in attribute.index.column_keys]
        if not cells or any(cell in (None, "") for cell in cells):
            return []
        return [
            BETWEEN_VALUES.join(map(value_key, values))
            for values in product(*(self._split(str(cell)) for cell in cells))
        ]

    def _providers(self, given: object) -> tuple[str, ...]:
        names = keys_of(as_list([given] if isinstance(given, str | Real) else given, "providers"))
        for name in names:
            if name not in self._is_provider:
                self._is_provider[name] = name in self._catalog.providers.numbers or not is_placeholder(
                    name, NO_PROVIDER
                )
        return tuple(filter(self._is_provider.__getitem__, dict.fromkeys(names)))

    def _split(self, cell: str) -> list[str]:
        """As a cell of the table that the policy was fitted on."""
        cell = unicodedata.normalize("NFC", cell)
        if cell.startswith(("['", '["', "[]")):  # a list as Python or JSON prints it
            with suppress(ValueError, SyntaxError):
                return [str(value) for value in ast.literal_eval(cell) if value is not None] or [""]
        separator = self._catalog.separator
        if separator not in cell or is_placeholder(cell, NO_LABEL):
            return [cell]
        return [value.strip() for value in cell.split(separator)]

    def _read(self, labels: Labels, attribute: str) -> _Read:
        if isinstance(labels, str):
            labels = self._split(labels)
        if not isinstance(labels, Mapping):
            return [
                self._label(label, attribute)
                for label in (labels if isinstance(labels, list | tuple) else [labels])
            ]
        (low, high), counts = COUNT_RANGE, Counts()
        for label, weight in labels.items():
            if not (
                isinstance(weight, Real) and (weight == 0 or low <= weight <= high / len(labels) / MAX_GROUPS)
            ):
                raise InputError(f"The weights of the labels of {quoted(attribute)} must be numbers from 0.")
            if weight and (name := self._label(label, attribute)):
                counts[name] = counts.get(name, 0.0) + float(weight)
        return counts

    def _label(self, label: object, attribute: str) -> str | None:
        """The group that a label stands for, as it would in the table that the policy was fitted on."""
        if _is_blank(label):
            return None
        if not isinstance(label, str | Real):
            raise InputError(f"A label of {quoted(attribute)} must be text or a number, not {quoted(label)}.")
        if (key := (attribute, str(label))) not in self._meanings:
            names = attribute.split(INTERSECTION)
            parts = [_WHOLE.sub(r"\1", part) for part in str(label).split(INTERSECTION)]
            pairs = zip(names, parts, strict=True) if len(names) == len(parts) else [key]
            groups = [
                self._catalog.aliases.get((label_key(name), label_key(part)), part.strip())
                for name, part in pairs
            ]
            self._meanings[key] = (
                None
                if any(is_placeholder(group, NO_LABEL) for group in groups)
                else INTERSECTION.join(groups)
            )
        return self._meanings[key]

    def _popularity(self, item: str, attribute: Attribute) -> str:
        """An item's part of a label such as `female+head`."""
        names, signature = attribute.name.split(INTERSECTION), attribute.signature_of(self._number(item))
        parts = attribute.groups[signature[0][0]].split(INTERSECTION) if signature else []
        return dict(zip(names, parts, strict=False)).get(POPULARITY, TAIL)

    def _number(self, item: str) -> int:
        return self._catalog.items.numbers.get(item, NOBODY)

    def _label_providers(
        self, attribute: Attribute, providers: Sequence[str], labels: list[str | None]
    ) -> None:
        if len(labels) not in (1, len(providers)):
            raise InputError(
                f"The labels of {quoted(attribute.name)} are the providers'. Give one, or one for each "
                "provider."
            )
        given = self.provider_labels.setdefault(attribute.name, {})
        for provider, label in zip(providers, labels * (len(providers) // len(labels)), strict=True):
            had = given.get(provider) if self.relabels else self._known_label(attribute, provider)
            if had and label and label_key(had) != label_key(label):
                remedy = (
                    "Give each provider one label" if self.relabels else "`sync` changes a provider's label"
                )
                raise InputError(
                    f"The provider {quoted(provider)} is {quoted(had)}, not {quoted(label)}. {remedy}."
                )
            given[provider] = had or label

    def _known_label(self, attribute: Attribute, provider: str) -> str | None:
        assert attribute.of_providers is not None
        group = attribute.of_providers.item(self._catalog.providers.numbers.get(provider, NOBODY))
        return None if group == NOBODY else attribute.groups[group]

    def relabelled_providers(self) -> set[int]:
        """The known providers whose labels change."""
        numbers, attributes = self._catalog.providers.numbers, self._catalog.attributes
        return {
            numbers[provider]
            for name, given in self.provider_labels.items()
            for provider, label in given.items()
            if provider in numbers
            and label_key(label or "") != label_key(self._known_label(attributes[name], provider) or "")
        }

    def changes(self, others: Iterable[str] = ()) -> Iterator[Change]:
        """Those of the entries, and of `others`, which are items whose providers' labels change."""
        for item in others:
            self.entries.setdefault(
                item, _Entry(dict.fromkeys(self._catalog.providers_of(self._number(item))))
            )
        return map(self._change, self.entries)

    def _change(self, item: str) -> Change:
        """A known item keeps its labels where nothing that was given bears on them."""
        entry, labels = self.entries[item], {}
        for name, attribute in self._catalog.attributes.items():
            counts = Counts()
            if name in entry.labels:
                counts = _added(entry.labels[name])
            elif attribute.of_providers is not None and entry.providers is not None:
                given = self.provider_labels.get(name, {})
                counts = _counts(
                    [given[p] if p in given else self._known_label(attribute, p) for p in entry.providers]
                )
            elif self._number(item) == NOBODY:
                counts = _counts([attribute.default])
            else:
                continue
            labels[name] = counts
        # A quota on an attribute follows its labels, which may be the providers'.
        followed = {
            label_key(name): counts
            for name, counts in labels.items()
            if label_key(name) in self._catalog.classes
        }
        classes = {name: list(map(label_key, values)) for name, values in (entry.classes | followed).items()}
        in_slices = {
            name: {key: _added(_beside(cells, entry.labels.get(name, {}))) for key, cells in by_key.items()}
            for name, by_key in entry.in_slices.items()
        }
        return Change(
            item, None if entry.providers is None else list(entry.providers), labels, classes, in_slices
        )

    def is_new_to(self, change: Change) -> bool:
        """Whether a known item's providers or labels are not yet as this change has them."""
        catalog, item = self._catalog, self._number(change.item)
        if change.providers is not None and set(change.providers) != set(catalog.providers_of(item)):
            return True
        if any(set(values) != set(catalog.classes[name].of(item)) for name, values in change.classes.items()):
            return True
        for name, attribute in catalog.attributes.items():
            by_row = (
                dict.fromkeys(range(len(attribute.by_slice)), change.labels[name])
                if name in change.labels
                else {}
            )
            by_row |= {
                attribute.index.row_of(key): counts for key, counts in change.in_slices.get(name, {}).items()
            }
            if not all(
                row >= 0 and _has_parts(attribute, attribute.signature_of(item, row), counts)
                for row, counts in by_row.items()
            ):
                return True
        return False


def _added(cells: _Cells) -> Counts:
    counts = Counts()
    for (_, label), count in cells.items():
        counts[label] = counts.get(label, 0.0) + count
    return counts


def _beside(cells: _Cells, general: _Cells) -> _Cells:
    """A slice's labels, with the general ones of the item's other providers."""
    named = {providers for providers, _ in cells}
    return cells | {cell: count for cell, count in general.items() if cell[0] not in named}


def _has_parts(attribute: Attribute, signature: Signature, counts: Counts) -> bool:
    if len(signature) != len(counts):
        return False
    had, total = dict(signature), sum(counts.values())
    ratio = sum(had.values()) / (total or 1)
    return all(
        math.isclose(had.get(attribute.find(label), 0), count * ratio, rel_tol=_SAME_PART)  # type: ignore[arg-type]
        for label, count in counts.items()
    )


def _crossed(attribute: Attribute, given: Mapping[str, _Read], popularity: str) -> _Read | None:
    """The labels of `a+b` from those of a and of b. Providers' own labels pair up by their places."""
    names = attribute.name.split(INTERSECTION)
    if not any(label_key(name) in given for name in names):
        return None
    given = {POPULARITY: [popularity], **given}
    sides = [given[label_key(name)] for name in names if label_key(name) in given]
    if len(sides) < len(names):
        raise InputError(f"The policy crosses {quoted(attribute.name)}: give a label for each, or None.")
    lists = [side for side in sides if isinstance(side, list)]
    if attribute.of_providers is not None and len(lists) == len(sides):
        size = max(map(len, lists))
        if all(len(side) in (1, size) for side in lists):
            pairs = zip(*(side * size if len(side) == 1 else side for side in lists), strict=True)
            return [INTERSECTION.join(map(str, pair)) if all(pair) else None for pair in pairs]
    parts = [
        {label: n / sum(counts.values()) for label, n in counts.items()} for counts in map(_counts, sides)
    ]
    if math.prod(map(len, parts)) > MAX_GROUPS:
        raise InputError(f"{quoted(attribute.name)} would have more groups than the limit of {MAX_GROUPS}.")
    crossed = {
        INTERSECTION.join(labels): math.prod(map(dict.__getitem__, parts, labels))
        for labels in product(*parts)
    }
    return {label: part for label, part in crossed.items() if part >= COUNT_RANGE[0]}


def _counts(labels: _Read) -> Counts:
    if len(labels) == 1 and isinstance(labels, list):  # as most items have, and quicker
        return {labels[0]: 1.0} if labels[0] else {}
    return {label: float(count) for label, count in Counter(labels).items() if label}


def _cell(row: Mapping[Any, Any], column: Any) -> Any:
    """A row's value as the reader of tables has it: trimmed, whole if it can be, and empty if blank."""
    if isinstance(column, dict):
        try:
            return {group: float(_cell(row, name) or 0) for group, name in column.items()}
        except (TypeError, ValueError):
            raise InputError(f"{sample(column.values())} must be numbers.") from None
    if isinstance(value := row[column], str):
        return value.strip()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return "" if _is_blank(value) else value


def _is_blank(value: object) -> bool:
    """None, or what pandas has for an empty cell."""
    return (
        value is None or (isinstance(value, float) and math.isnan(value)) or type(value).__name__ == "NAType"
    )
