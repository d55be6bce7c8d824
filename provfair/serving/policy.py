"""The public face of serving."""

import os
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from operator import ne
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_GROUPS
from provfair.core.text import count, quoted, sample, suggestion
from provfair.data.fields import Document
from provfair.data.groups import label_key
from provfair.data.slices import columns_of
from provfair.files.source import Input
from provfair.serving import file
from provfair.serving.catalog import EXCLUDED, GONE, LISTED, NOBODY, is_barred
from provfair.serving.engine import CONTROL, FAIR, Arm, Engine
from provfair.serving.labelling import Change, Labels, Update
from provfair.serving.request import Request, key_of
from provfair.serving.steering import Tally

Id = TypeVar("Id", bound=str | int)

_FEWEST_GONE_KEPT = 1_000
"""`sync` keeps the ids of as many removed items as the catalog has items, and at least this many."""
_TRAFFIC = ("requests", "unknown_candidates", "unknown_shown")


@dataclass(slots=True)
class Served(Generic[Id]):
    """A list's `items`, its user's `arm`, and for each slot whether the other arm's ranking differs there."""

    items: list[Id]
    arm: Arm
    changed: list[bool]


class Policy:
    """Constraints on exposure, with prices that keep steering towards them. Threads may share one.

    `provfair rerank --save-policy` fits one, and `load` opens it.

    Attributes:
        adapt: whether requests move the prices. Exposure is counted either way.
        holdout: the share of users whom `serve` gives the original ranking, as an experiment's control.
    """

    def __init__(self, engine: Engine, adapt: bool = True, holdout: float = 0) -> None:
        if isinstance(holdout, bool) or not (isinstance(holdout, int | float) and 0 <= holdout < 1):
            raise OptionError(
                f"`holdout` must be a share from 0 up to 1, such as 0.1, not {quoted(holdout)}."
            )
        self._engine, self.adapt, self.holdout = engine, adapt, holdout
        # Saving and changing the catalog take turns under the second lock, and stop requests only briefly.
        self._lock, self._changing = threading.Lock(), threading.Lock()

    @classmethod
    def load(cls, path: str | os.PathLike[str], adapt: bool = True, holdout: float = 0) -> "Policy":
        """Open a policy file, and continue where it was saved.

        Raises:
            InputError: if the file is damaged, too large, or of a newer format.
        """
        name = os.fspath(path)
        return cls(file.loads(file.content_of(Input(name, Path(path))), name), adapt, holdout)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, atomically. Requests wait only while it is copied."""
        with self._changing:  # or an older state could replace a newer one
            file.write(self._document(), path)

    def _document(self) -> Document:
        with self._lock:
            return self._engine.document()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (file.dumps(self._document()), self.adapt, self.holdout)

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
        return self._engine.attributes

    @property
    def quota_columns(self) -> list[str]:
        """The columns of `max_per`, which new items need values for."""
        return list(self._engine.catalog.classes)

    @property
    def slices(self) -> list[str]:
        """The columns that its targets are held by, for which each request needs its values."""
        return columns_of(self._engine.slicer.cuts)

    def items(self, removed: bool = False) -> list[str]:
        """The ids in its catalog or, with `removed`, those that it never lists."""
        with self._lock:
            return self._engine.catalog.ids(EXCLUDED, GONE) if removed else self._engine.catalog.ids(LISTED)

    def rerank(
        self,
        items: Iterable[Id],
        scores: Iterable[float],
        *,
        k: int | None = None,
        shown: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        pins: Mapping[Id, int] | None = None,
        weight: float = 1,
        slice: Mapping[str, str | int] | None = None,
        target: Mapping[str, float] | Literal["candidates"] | None = None,
    ) -> list[Id]:
        """Serve one request: choose its list, count its exposure, and move the prices.

        Args:
            items: the candidates' ids, as text or integers, in any order. Ties go to the earlier one.
            scores: the model's score for each. `-inf` leaves an item out, and so does a mask like -1e9.
            k: the length of this list, if it is not the policy's.
            shown: the items of the earlier pages, in order. The result is then the next page of the same
                list.
            exclude: items to leave out of this list.
            pins: items with the positions, from 1, that they must have. They need not be candidates.
            weight: how many requests this one stands for. With 0 it leaves no trace in the prices.
            slice: its value in each of the policy's `slices`, as in {"market": "de"}.
            target: its own shares by group, or "candidates" for the shares among its `items`.

        Returns:
            Up to k ids as they were given, in the order to show them.

        Raises:
            InputError: if the request is malformed. The policy is then unchanged.
        """
        request = Request.of(items, scores, self._engine.k if k is None else k, shown, exclude, pins, weight)
        with self._lock:
            places, _ = self._engine.serve(request, self.adapt, slice, target)
        ids = request.ids
        return [ids[place] for place in places]

    def choose(
        self,
        items: Iterable[Id],
        scores: Iterable[float],
        *,
        k: int | None = None,
        shown: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        pins: Mapping[Id, int] | None = None,
        weight: float = 1,
        slice: Mapping[str, str | int] | None = None,
        target: Mapping[str, float] | Literal["candidates"] | None = None,
    ) -> list[int]:
        """Like `rerank`, but returns indices into `items`. Shown or pinned items that it lacks come last."""
        request = Request.of(items, scores, self._engine.k if k is None else k, shown, exclude, pins, weight)
        with self._lock:
            return self._engine.serve(request, self.adapt, slice, target)[0]

    def serve(
        self,
        items: Iterable[Id],
        scores: Iterable[float],
        *,
        user: str | int | None = None,
        k: int | None = None,
        shown: Iterable[Id] | None = None,
        exclude: Iterable[Id] | None = None,
        pins: Mapping[Id, int] | None = None,
        weight: float = 1,
        slice: Mapping[str, str | int] | None = None,
        target: Mapping[str, float] | Literal["candidates"] | None = None,
    ) -> Served[Id]:
        """Like `rerank`, but as an experiment: a `user` in the `holdout` gets the original ranking.

        That has the same exclusions and pins, and steers and counts nothing. Log the result's `arm` and
        `changed` with each impression.
        """
        request = Request.of(items, scores, self._engine.k if k is None else k, shown, exclude, pins, weight)
        arm = self.arm_of(user)
        with self._lock:
            places, other = self._engine.serve(request, self.adapt, slice, target, arm)
        if arm == CONTROL:
            places, other = other, places
        ids, changed = request.ids, list(map(ne, places, other))
        changed += [True] * (len(places) - len(other))
        return Served([ids[place] for place in places], arm, changed)

    def arm_of(self, user: object) -> Arm:
        """A user's arm, which is the same in every process. A larger holdout keeps those of a smaller one."""
        if not self.holdout:
            return FAIR
        if user is None or not (key := key_of(user)):
            raise InputError(
                "With a holdout, a request needs its `user`. For a visitor, give the session's id."
            )
        digest = blake2b(
            key.encode(errors="surrogatepass"), digest_size=8, person=b"provfair holdout"
        ).digest()
        return CONTROL if int.from_bytes(digest) < self.holdout * 2**64 else FAIR

    def add_item(
        self,
        item: str | int,
        providers: Iterable[str | int] | None = None,
        groups: Mapping[str, Labels] | None = None,
        slice: Mapping[str, str | int] | None = None,
    ) -> None:
        """Add an item to the catalog, change a known one, or bring back one that was removed.

        Targets and limits that depend on the catalog move with it.

        Args:
            providers: the ids of its providers, known or new.
            groups: its label or labels by attribute or by column of `max_per`, known or new. Known providers
                bring their own.
            slice: where labels depend on the slice, the one that these are for. By default all.

        Raises:
            InputError: for an attribute that the policy lacks, or a label that it cannot take.
        """
        with self._changing:
            update = Update(self._engine.catalog, relabels=False)
            update.add_item(item, providers, groups, [*self.attributes, *self.quota_columns], slice)
            self._apply(update, [key_of(item)])

    def sync(self, rows: Iterable[Mapping[str, Any]], *, remove: bool = True) -> dict[str, int]:
        """Make the catalog equal to a provider table. The prices stay, and requests are served meanwhile.

        Items that were excluded, or taken out by `remove_item`, stay out until `add_item` brings them back.

        Args:
            rows: mappings with `item`, `provider` and the policy's `attributes`. An item may have several.
            remove: whether the items that `rows` lack leave the catalog.

        Returns:
            The numbers of items that were `added`, `relabelled` and `removed`.

        Raises:
            InputError: if a row is wrong, or there are none. The policy is then unchanged.
        """
        if not isinstance(remove, bool):
            raise InputError(f"`remove` must be true or false, not {quoted(remove)}.")
        with self._changing:
            catalog = self._engine.catalog
            update = Update(catalog, relabels=True)
            update.add_rows(rows, self._engine.columns)
            if remove and not update.entries:
                raise InputError("`rows` is empty, so every item would be removed.")
            with self._lock:
                listed, excluded = dict.fromkeys(catalog.ids(LISTED)), set(catalog.ids(EXCLUDED))
            added = [item for item in update.entries if item not in listed and item not in excluded]
            removed = [item for item in listed if item not in update.entries] if remove else []
            if remove and (barred := [item for item in update.entries if item in excluded]):
                warnings.warn(
                    f"The rows have {count(len(barred), 'excluded item')}, such as {sample(barred, 2)}. "
                    "Those stay out of the lists until `add_item` brings them back.",
                    stacklevel=2,
                )
            changed = self._apply(update, added)
            self._retire(removed)
        n_relabelled = sum(item in listed for item in changed.difference(removed))
        return {"added": len(added), "relabelled": n_relabelled, "removed": len(removed)}

    def _apply(self, update: Update, to_list: Sequence[str]) -> set[str]:
        """Check every change, and then make them one at a time. Returns the items that changed."""
        engine, catalog, listing = self._engine, self._engine.catalog, set(to_list)
        followers = []
        if providers := update.relabelled_providers():
            with self._lock:
                items = catalog.items.numbers.items()
                followers = [
                    item for item, number in items if not providers.isdisjoint(catalog.links.of(number))
                ]
        must_change = listing.union(followers)
        changes = [
            change
            for change in update.changes(followers)
            if change.item in must_change or update.is_new_to(change)
        ]
        self._check_new_labels(changes)
        former: list[int] = []
        for item, item_providers, labels, classes, in_slices in changes:
            with self._lock:
                number = catalog.items.numbers.get(item, NOBODY)
                former += catalog.links.of(number)
                state = LISTED if item in listing else catalog.states.item(number)
                engine.put(item, state, item_providers, labels, classes, update.provider_labels, in_slices)
        for limit in engine.limits if update.relabels and former else ():
            with self._lock:
                limit.regroup(former)
        return {change.item for change in changes}

    def _check_new_labels(self, changes: Sequence[Change]) -> None:
        engine, messages = self._engine, []
        for name, attribute in engine.catalog.attributes.items():
            labels = dict.fromkeys(
                label
                for change in changes
                for counts in (change.labels.get(name, {}), *change.in_slices.get(name, {}).values())
                for label in counts
            )
            if not (
                new := list(
                    {label_key(label): label for label in labels if attribute.find(label) is None}.values()
                )
            ):
                continue
            if len(attribute.groups) + len(new) > MAX_GROUPS:
                raise InputError(f"{quoted(name)} would have more groups than the limit of {MAX_GROUPS}.")
            if any(prices.attribute == name and not prices.target.rest for prices in engine.shares):
                raise InputError(
                    f"The target for {quoted(name)} leaves no share for the new group {quoted(new[0])}. Add "
                    "the item without that label, or fit the policy again."
                )
            hint = suggestion(new[0], attribute.groups)
            messages.append(f"{quoted(name)} has {count(len(new), 'new group')}: {sample(new)}.{hint}")
        for message in messages:
            warnings.warn(message, stacklevel=4)

    def _retire(self, items: Sequence[str]) -> None:
        """A stale model may still offer these, so their ids are kept until many more have gone."""
        engine = self._engine
        for item in items:
            with self._lock:
                engine.put(item, GONE)
        with self._lock:
            gone = engine.catalog.ids(GONE)
        for item in gone[: -max(engine.catalog.n_listed, len(items), _FEWEST_GONE_KEPT)]:
            with self._lock:
                engine.forget(item)

    def remove_item(self, item: str | int, *, forget: bool = False) -> None:
        """Take an item out of the catalog that sets targets, and never list it until it is added again.

        Args:
            forget: also free its memory, for an item that will not be a candidate again. It is then unknown.
        """
        key = key_of(item)
        if not isinstance(forget, bool):
            raise InputError(f"`forget` must be true or false, not {quoted(forget)}.")
        with self._changing, self._lock:
            if not forget:
                self._engine.put(key, EXCLUDED)
            elif key in self._engine.catalog.items.numbers:
                self._engine.forget(key)

    def status(self, *replicas: "Policy") -> dict[str, Any]:
        """What was delivered against each constraint, and what is out of reach, ready for JSON.

        Args:
            replicas: other copies of this policy, whose traffic is added to its own.

        Raises:
            InputError: if a replica has other constraints.
        """
        engine, counted = self._engine, [policy._counted() for policy in (self, *replicas)]
        for replica in replicas:
            if replica._engine.terms() != engine.terms():
                raise InputError("These policies are not replicas: their constraints, attention or k differ.")
        with self._lock:
            constraints = [
                {
                    "kind": constraint.title[0],
                    "name": constraint.title[1],
                    **constraint.status(Tally.combined(tallies)),
                }
                for constraint, *tallies in zip(
                    engine.constraints, *(tallies for _, tallies in counted), strict=True
                )
            ]
            n_removed = int(
                np.count_nonzero(is_barred(engine.catalog.states[engine.catalog.items.in_order()]))
            )
        traffic = {key: sum(counts[key] for counts, _ in counted) for key in _TRAFFIC}
        return {
            **traffic,
            "replicas": len(counted),
            "same_catalog": all(set(replica.items()) == set(self.items()) for replica in replicas),
            "adapt": self.adapt,
            "cost": engine.scale.cost.name,
            "items": engine.catalog.n_listed,
            "removed": n_removed,
            "providers": engine.catalog.n_active,
            "scale": engine.scale.spread.value,
            "out_of_reach": any(
                part["out_of_reach"] or part.get("slices", {}).get("out_of_reach") for part in constraints
            ),
            "constraints": constraints,
        }

    def _counted(self) -> tuple[dict[str, int], list[Tally]]:
        with self._lock:
            self._engine.aim()
            counts = {key: getattr(self._engine.traffic, key) for key in _TRAFFIC}
            return counts, [constraint.tally() for constraint in self._engine.constraints]


def _restored(content: bytes, adapt: bool, holdout: float) -> Policy:
    return Policy(file.loads(content, "The pickled policy"), adapt, holdout)
