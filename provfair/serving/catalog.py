"""The items that a policy knows, with their providers and labels."""

from collections.abc import Mapping, Sequence
from itertools import chain, compress

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.groups import label_key
from provfair.serving.attribute import UNLABELLED, Attribute
from provfair.serving.document import Document, Fields
from provfair.serving.growing import NOBODY, Links, fill_hole, grown, with_spare

LISTED, EXCLUDED, OUTSIDE = range(3)
"""An item is in the catalog, is never to be listed, or may be listed but counts towards no target."""

Aliases = dict[tuple[str, str], str]
"""For the keys of an attribute and a label, the group that the label stands for, or "" for none."""


class LiveCatalog:
    """Items and providers are numbered without gaps. Their counts are kept current, one item at a time.

    Attributes:
        names: each item's id.
        strangers: the items of which nothing is known. They have a number only so that a cap can hold.
        provided: 1 for each item that has a provider.
        n_listed: the items in the catalog.
        n_active: the providers that have an item that is not excluded.
    """

    def __init__(
        self,
        items: Sequence[str],
        states: Ints,
        providers: Sequence[str],
        links: Sequence[tuple[int, ...]],
        attributes: Sequence[Attribute],
    ) -> None:
        self.names, self.items = list(items), {item: number for number, item in enumerate(items)}
        self.aliases: Aliases = {}
        self.providers = {provider: number for number, provider in enumerate(providers)}
        self.states, self.links = with_spare(states.astype(np.int8), OUTSIDE), Links(links)
        self.attributes = {attribute.name: attribute for attribute in attributes}
        self.provided: Floats = with_spare(np.fromiter(map(bool, links), np.float64, len(links)))
        offered = np.fromiter(chain.from_iterable(compress(links, states != EXCLUDED)), np.intp)
        self._n_offered = np.bincount(offered, minlength=len(providers) + 1)
        self.n_listed, self.n_active = int((states == LISTED).sum()), int(np.count_nonzero(self._n_offered))
        self._n_by_signature = {
            own.name: np.bincount(own.of_items[self.states == LISTED], minlength=len(own.signatures) + 1)
            for own in attributes
        }
        self.strangers = set(filter(self._is_stranger, np.flatnonzero(states == OUTSIDE).tolist()))

    def _is_stranger(self, item: int) -> bool:
        is_labelled = any(attribute.of_items[item] != UNLABELLED for attribute in self.attributes.values())
        return self.states[item] == OUTSIDE and not (is_labelled or self.links.of(item))

    def is_active(self, providers: Ints) -> Bools:
        return np.asarray(self._n_offered[providers] > 0)

    def sizes(self, attribute: Attribute) -> Floats:
        """Each group's part of the catalog, in items."""
        return attribute.by_group(self._n_by_signature[attribute.name])

    def put(
        self,
        name: str,
        state: int,
        providers: Sequence[str] | None = None,
        labels: Mapping[str, Mapping[str, float]] | None = None,
    ) -> int:
        """Add or change an item, and return its number. What is not given stays as it is."""
        is_new = name not in self.items
        item = self.items.setdefault(name, len(self.items))
        self.states, self.provided = grown(self.states, item + 1, OUTSIDE), grown(self.provided, item + 1)
        if is_new:
            self.names.append(name)
        else:
            self._count(item, -1)
        if is_new or providers is not None:
            self.links.set(item, tuple(map(self._provider, providers or ())))
        for attribute in self.attributes.values():
            if (counts := (labels or {}).get(attribute.name)) is not None or is_new:
                attribute.label(item, counts or {})
        self.states[item], self.provided[item] = state, bool(self.links.of(item))
        self._count(item, 1)
        (self.strangers.add if self._is_stranger(item) else self.strangers.discard)(item)
        return item

    def drop(self, item: int) -> None:
        """Forget an excluded item. The last one takes its number."""
        last = len(self.names) - 1
        self.items[self.names[last]] = item
        del self.items[self.names[item]]
        self.names[item] = self.names[last]
        self.names.pop()
        self.links.drop(item)
        for array in (self.states, self.provided, *(own.of_items for own in self.attributes.values())):
            fill_hole(array, item, last)
        if last in self.strangers:
            self.strangers ^= {last, item}

    def _provider(self, name: str) -> int:
        if name not in self.providers:
            self.providers[name] = len(self.providers)
            self._n_offered = grown(self._n_offered, len(self.providers))
            for attribute in self.attributes.values():
                if attribute.of_providers is not None:
                    attribute.of_providers.append(NOBODY)
        return self.providers[name]

    def _count(self, item: int, change: int) -> None:
        for provider in self.links.of(item) if self.states[item] != EXCLUDED else ():
            self.n_active -= bool(self._n_offered[provider])
            self._n_offered[provider] += change
            self.n_active += bool(self._n_offered[provider])
        self.n_listed += change * (is_listed := bool(self.states[item] == LISTED))
        for name, attribute in self.attributes.items():
            counts = self._n_by_signature[name] = grown(self._n_by_signature[name], len(attribute.signatures))
            counts[attribute.of_items[item]] += change * is_listed

    def document(self) -> Document:
        return {
            "items": list(self.names),
            "states": self.states[: len(self.items)].tolist(),
            "providers": list(self.providers),
            "links": list(self.links.rows),
            "attributes": [attribute.document(len(self.items)) for attribute in self.attributes.values()],
            "aliases": [
                {"attribute": name, "label": label, "group": group or None}
                for (name, label), group in self.aliases.items()
            ],
        }

    @classmethod
    def read(cls, fields: Fields) -> "LiveCatalog":
        items, providers = fields.names("items"), fields.names("providers")
        attributes = [Attribute.read(own, len(items), len(providers)) for own in fields.parts("attributes")]
        if len({attribute.name for attribute in attributes}) < len(attributes):
            fields.refuse("attributes", "free of repeats")
        states = fields.integers("states", len(items), OUTSIDE + 1)
        catalog = cls(items, states, providers, fields.rows("links", len(items), len(providers)), attributes)
        for own in fields.parts("aliases"):
            key = label_key(own.text("attribute")), label_key(own.text("label"))
            catalog.aliases[key] = "" if own.is_null("group") else own.text("group").strip()
        return catalog
