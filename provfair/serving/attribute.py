"""One attribute's labels, for a catalog that changes."""

from collections.abc import Mapping, Sequence

import numpy as np

from provfair.core.limits import MAX_GROUPS
from provfair.data.arrays import Floats, Ints
from provfair.data.groups import label_key
from provfair.serving.document import Document, Fields
from provfair.serving.growing import NOBODY, grown, with_spare

Signature = tuple[tuple[int, float], ...]
"""An item's groups, each with its number of the item's providers."""

UNLABELLED = 0
COUNT_RANGE = 1e-30, 1e30


class Attribute:
    """Items with the same labels share a *signature*, so prices are worked out once for all of them.

    Attributes:
        signatures: the first is that of unlabelled items.
        of_providers: each provider's own group or -1. None when the attribute labels only items.
        default: the label of a new item that is given none.
    """

    def __init__(
        self,
        name: str,
        groups: Sequence[str],
        signatures: Sequence[Signature],
        of_items: Ints,
        of_providers: Sequence[int] | None = None,
        default: str | None = None,
    ) -> None:
        self.name, self.groups, self.signatures, self.default = name, list(groups), list(signatures), default
        self.of_items = with_spare(of_items.astype(np.intp), UNLABELLED)
        self.of_providers = None if of_providers is None else list(of_providers)
        self._group_numbers = {label_key(label): group for group, label in enumerate(groups)}
        self._signature_numbers = {own: number for number, own in enumerate(signatures)}
        self._pack()

    def _pack(self) -> None:
        cells = [(number, *cell) for number, own in enumerate(self.signatures) for cell in own]
        rows, groups, counts = np.array(cells, np.float64).reshape(-1, 3).T
        self._rows, self._groups = rows.astype(np.intp), groups.astype(np.intp)
        self.n_providers = self._sums(self._rows, counts, len(self.signatures))
        self._parts = counts / self.n_providers[self._rows]

    @staticmethod
    def _sums(places: Ints, values: Floats, size: int) -> Floats:
        return np.bincount(places, values, size).astype(np.float64, copy=False)

    def by_group(self, by_signature: Floats | Ints) -> Floats:
        """Each group's part of some weight on signatures."""
        return self._sums(self._groups, self._parts * by_signature[self._rows], len(self.groups))

    def by_signature(self, by_group: Floats) -> Floats:
        """Each signature's mean over its groups, by their parts of it."""
        return self._sums(self._rows, self._parts * by_group[self._groups], len(self.signatures))

    def find(self, label: str) -> int | None:
        return self._group_numbers.get(label_key(label))

    def has(self, item: int, group: int) -> bool:
        return any(own == group for own, _ in self.signatures[self.of_items[item]])

    def number_of(self, label: str) -> int:
        """A group's number. A new label becomes a group."""
        group = self._group_numbers.setdefault(label_key(label), len(self.groups))
        if group == len(self.groups):
            self.groups.append(label.strip())
        return group

    def label(self, item: int, counts: Mapping[str, float]) -> None:
        """`item` is a known item, or the next one."""
        by_group: dict[int, float] = {}
        for label, count in counts.items():
            group = self.number_of(label)
            by_group[group] = by_group.get(group, 0.0) + count
        signature = tuple(sorted(by_group.items()))
        number = self._signature_numbers.setdefault(signature, len(self.signatures))
        if number == len(self.signatures):
            self.signatures.append(signature)
            self._pack()
        self.of_items = grown(self.of_items, item + 1)
        self.of_items[item] = number

    def document(self, n_items: int) -> Document:
        return {
            "name": self.name,
            "groups": list(self.groups),
            "default": self.default,
            "signatures": [
                {"groups": [group for group, _ in own], "counts": [count for _, count in own]}
                for own in self.signatures
            ],
            "of_items": self.of_items[:n_items].tolist(),
            "of_providers": None if self.of_providers is None else list(self.of_providers),
        }

    @classmethod
    def read(cls, fields: Fields, n_items: int, n_providers: int) -> "Attribute":
        groups = fields.names("groups")
        if not 0 < len(set(map(label_key, groups))) == len(groups) <= MAX_GROUPS:
            fields.refuse("groups", f"1 to {MAX_GROUPS} distinct labels")
        signatures = []
        for own in fields.parts("signatures"):
            counts = own.numbers("counts", None, *COUNT_RANGE).tolist()
            members = own.integers("groups", len(counts), len(groups)).tolist()
            signatures.append(tuple(zip(members, counts, strict=True)))
        if signatures[:1] != [()] or not all(signatures[1:]):
            fields.refuse("signatures", "an empty one, followed by others that are not")
        of_providers = None
        if not fields.is_null("of_providers"):
            of_providers = fields.integers("of_providers", n_providers, len(groups), NOBODY).tolist()
        default = None if fields.is_null("default") else fields.text("default", groups)
        of_items = fields.integers("of_items", n_items, len(signatures))
        return cls(fields.text("name"), groups, signatures, of_items, of_providers, default)
