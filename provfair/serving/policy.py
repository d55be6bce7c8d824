"""The public face of serving."""

import os
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from provfair.core.errors import InputError
from provfair.core.text import quoted
from provfair.data.arrays import Floats
from provfair.data.placeholders import NO_PROVIDER, is_placeholder
from provfair.serving import file, pinning, request
from provfair.serving.catalog import EXCLUDED, LISTED, OUTSIDE
from provfair.serving.document import Document
from provfair.serving.engine import Engine
from provfair.serving.growing import NOBODY
from provfair.serving.labelling import Labelling, Labels, labellings
from provfair.serving.lists import falling_order

Id = TypeVar("Id", bound=str | int)


class Policy:
    """Constraints on exposure, with prices that keep steering towards them. Threads may share one.

    `provfair rerank --save-policy` fits one, and `load` opens it.

    Attributes:
        adapt: whether requests move the prices. Exposure is counted either way.
    """

    def __init__(self, engine: Engine, adapt: bool = True) -> None:
        self._engine, self.adapt = engine, adapt
        self._numbering = request.Numbering(engine.catalog.items)
        self._lock, self._saving = threading.Lock(), threading.Lock()

    @classmethod
    def load(cls, path: str | os.PathLike[str], adapt: bool = True) -> "Policy":
        """Open a policy file, and continue where it was saved.

        Raises:
            InputError: if the file is damaged, too large, or of a newer format.
        """
        return cls(file.read(path, Engine.read), adapt)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, atomically. Requests wait only while it is copied."""
        with self._saving:  # or an older state could replace a newer one
            file.write(self._document(), path)

    def _document(self) -> Document:
        with self._lock:
            return self._engine.document()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (file.dumps(self._document()), self.adapt)

    def __repr__(self) -> str:
        engine = self._engine
        return f"<Policy for lists of {engine.k} from {engine.catalog.n_listed:,} items>"

    @property
    def k(self) -> int:
        """The length of a full list."""
        return self._engine.k

    @property
    def attributes(self) -> list[str]:
        """The attributes that its constraints depend on, which new items need labels for."""
        named = [prices.limit.group[0] for prices in self._engine.limits if prices.limit.group]
        return list(dict.fromkeys([*(prices.attribute.name for prices in self._engine.shares), *named]))

    def items(self, removed: bool = False) -> list[str]:
        """The ids in its catalog or, with `removed`, those that it never lists."""
        with self._lock:
            catalog = self._engine.catalog
            return list(compress(catalog.names, catalog.states == (EXCLUDED if removed else LISTED)))

    def rerank(
        self,
        items: Iterable[Id],
        scores: Iterable[float],
        *,
        exclude: Iterable[Id] | None = None,
        pins: Mapping[Id, int] | None = None,
        weight: float = 1,
    ) -> list[Id]:
        """Serve one request: choose its list, count its exposure, and move the prices.

        Args:
            items: the candidates' ids, as text or integers, in any order. Ties go to the earlier one.
            scores: the model's score for each. `-inf` leaves an item out, and so does a mask like -1e9.
            exclude: items to leave out of this list.
            pins: items with the positions, from 1, that they must have. They need not be candidates.
            weight: how many requests this one stands for. With 0 it leaves no trace in the prices.

        Returns:
            Up to k ids as they were given, in the order to show them.

        Raises:
            InputError: if the request is malformed. The policy is then unchanged.
        """
        ids, places = self._choose(items, scores, exclude, pins, weight)
        return [ids[place] for place in places]

    def choose(
        self,
        items: Iterable[Id],
        scores: Iterable[float],
        *,
        exclude: Iterable[Id] | None = None,
        pins: Mapping[Id, int] | None = None,
        weight: float = 1,
    ) -> list[int]:
        """Like `rerank`, but returns indices into `items`. Pinned items that it lacks follow its own."""
        return self._choose(items, scores, exclude, pins, weight)[1]

    def _choose(
        self, items: object, scores: object, exclude: object, pins: object, weight: object
    ) -> tuple[Sequence[Any], list[int]]:
        ids = request.as_list(items, "items")
        keys = ids if ids and type(ids[0]) is str else request.keys_of(ids)  # the rest are checked later
        values = request.scores_of(scores, len(ids))
        times = 1 if type(weight) is int and weight == 1 else request.weight_of(weight)
        barred = () if exclude is None else set(request.keys_of(request.as_list(exclude, "exclude")))
        pinned: dict[int, int] = {}
        if pins is not None:
            ids, keys, pinned = pinning.with_pins(ids, request.keys_of(keys), pinning.pins_of(pins, self.k))
        with self._lock:
            return ids, self._serve(keys, values, barred, pinned, times)

    def _serve(
        self,
        keys: Sequence[str],
        scores: Floats,
        barred: Collection[str],
        pins: dict[int, int],
        weight: float,
    ) -> list[int]:
        """The places in `keys` of the list's items. Keys beyond the `scores` are pinned."""
        engine = self._engine
        (keys, numbers), order = self._numbering.of(keys), falling_order(scores)
        falling, states = scores[order], engine.catalog.states[numbers]
        is_plain = not len(order) or (  # NaN sorts last
            falling.item(0) <= request.LARGEST_SCORE and falling.item(-1) > request.HIGHEST_MASK
        )
        n_unlisted = len(keys) - states.tobytes().count(LISTED)
        if n_unlisted or barred or pins or not is_plain:
            allowed = states != EXCLUDED
            if barred:
                allowed &= ~np.fromiter(map(barred.__contains__, keys), np.bool_, len(keys))
            if not is_plain:
                order = order[falling >= request.lowest_usable(scores, falling, keys)]
            order = order[allowed[order]]
            falling = scores[order]
            order, pins = pinning.pins_in(order, pins, allowed)

        items, adapt = numbers[order], self.adapt and weight > 0
        chosen, plain = engine.choose(items, falling, pins, adapt)
        places, shown = order[chosen], items[chosen]
        if n_unlisted:
            engine.traffic.unknown_candidates += int(np.count_nonzero(states == OUTSIDE))
            for slot in np.flatnonzero(states[places] == OUTSIDE).tolist():
                engine.traffic.unknown_shown += 1
                shown[slot] = engine.tracked(keys[places[slot]], int(shown[slot]))
        engine.record(shown, plain, weight, adapt)
        return places.tolist()  # type: ignore[no-any-return]

    def add_item(
        self,
        item: str | int,
        providers: Iterable[str | int] | None = None,
        groups: Mapping[str, Labels] | None = None,
    ) -> None:
        """Add an item to the catalog, change a known one, or bring back one that was removed.

        Targets and limits that depend on the catalog move with it.

        Args:
            providers: the ids of its providers, known or new.
            groups: its label or labels by attribute, known or new. Known providers bring their own.

        Raises:
            InputError: for an attribute that the policy lacks, or a label that it cannot take.
        """
        key, names = request.key_of(item), None
        if providers is not None:
            several = [providers] if isinstance(providers, str | int) else providers
            names = list(dict.fromkeys(request.keys_of(request.as_list(several, "providers"))))
            names = [name for name in names if not is_placeholder(name, NO_PROVIDER)]
        with self._lock:
            catalog = self._engine.catalog
            found = labellings(catalog, key, names, groups)
            self._refuse_groups_without_a_share(found)
            self._engine.count_queued()
            former = catalog.links.of(catalog.items.get(key, NOBODY))
            number = catalog.put(key, LISTED, names, {name: own.counts for name, own in found.items()})
            for name, labelling in found.items():
                attribute = catalog.attributes[name]
                for provider, label in labelling.of_providers.items():
                    assert attribute.of_providers is not None
                    attribute.of_providers[catalog.providers[provider]] = attribute.number_of(label)
            self._engine.refresh(number, former)

    def _refuse_groups_without_a_share(self, found: Mapping[str, Labelling]) -> None:
        for prices in self._engine.shares:
            attribute = prices.attribute
            labels = found[attribute.name].counts if attribute.name in found else ()
            if not prices.target.rest and (new := [own for own in labels if attribute.find(own) is None]):
                raise InputError(
                    f"The target for {quoted(attribute.name)} leaves no share for the new group "
                    f"{quoted(new[0])}. Add the item without that label, or fit the policy again."
                )

    def remove_item(self, item: str | int, *, forget: bool = False) -> None:
        """Take an item out of the catalog that sets targets, and never list it until it is added again.

        Args:
            forget: also free its memory, for an item that will not be a candidate again. It is then unknown.
        """
        key = request.key_of(item)
        if not isinstance(forget, bool):
            raise InputError(f"`forget` must be true or false, not {quoted(forget)}.")
        with self._lock:
            catalog = self._engine.catalog
            if not forget:
                self._engine.refresh(catalog.put(key, EXCLUDED), ())
            elif key in catalog.items:
                self._engine.forget(catalog.items[key])

    def status(self) -> dict[str, Any]:
        """What was delivered against each constraint, and what is out of reach, ready for JSON."""
        with self._lock:
            engine, traffic = self._engine, self._engine.traffic
            constraints = [constraint.status(engine.scale.ceiling) for constraint in engine.constraints]
            return {
                "requests": traffic.requests,
                "adapt": self.adapt,
                "items": engine.catalog.n_listed,
                "removed": int(np.count_nonzero(engine.catalog.states == EXCLUDED)),
                "providers": engine.catalog.n_active,
                "unknown_candidates": traffic.unknown_candidates,
                "unknown_shown": traffic.unknown_shown,
                "scale": engine.scale.spread.value,
                "out_of_reach": any(own["out_of_reach"] for own in constraints),
                "constraints": constraints,
            }


def _restored(content: bytes, adapt: bool) -> Policy:
    return Policy(file.loads(content, "The pickled policy", Engine.read), adapt)
