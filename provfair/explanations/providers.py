"""Every provider's totals, and one provider's items, positions and reasons."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import first_few, quoted, sample, suggestion
from provfair.data.arrays import Floats, Ints, cell_rows
from provfair.data.catalog import Providers
from provfair.data.constraints import LIMIT_KINDS, Limit, limit_of
from provfair.data.groups import POPULARITY, label_key
from provfair.evaluation.result import GroupProviders
from provfair.explanations.funnel import Funnel, Step, Steps, expected_by_popularity

Reason = Literal["items", "candidates", "slots", "positions", "reranking"]

_NAMES_COMPARED = 20_000


def providers_of(steps: Steps) -> Providers:
    if (providers := steps.run.catalog.providers) is None:
        raise InputError(
            f"No column says who provides each item of {steps.system.name}. Give "
            f"{option('providers', 'FILE')} a table that has one, and if need be name it with "
            f"{option('column', 'provider=NAME')}."
        )
    return providers


def label_of(providers: Providers, number: int) -> str:
    """A provider's name, or else their id. An id of several words is a name."""
    provider_id, name = providers.ids[number], providers.names[number] if providers.names is not None else ""
    return name or (provider_id if " " in provider_id else f"provider {provider_id}")


def group_labels(steps: Steps) -> dict[str, list[str]]:
    """For each attribute, each provider's groups, joined with |."""
    catalog, labels = steps.run.catalog, {}
    for groups in steps.system.context.attributes:
        if groups and groups.by != POPULARITY:
            labels[groups.by] = group_names = [""] * len(providers_of(steps).ids)
            for name, members in zip(groups.names, GroupProviders(catalog, groups).numbers, strict=True):
                for provider in members.tolist():
                    group_names[provider] += f"|{name}" if group_names[provider] else name
    return labels


def provider_records(steps: Steps, baseline: Steps | None) -> Iterator[dict[str, Any]]:
    """A row for each provider, most exposed first. Those that only the baseline has come last."""
    providers, slots = providers_of(steps), steps.slots["exposure"]

    def in_full(values: Floats) -> Floats:
        """Sum by provider. A shared item counts in full for each of its providers."""
        links = providers.links
        return np.bincount(links.indices, values[cell_rows(links)], len(providers.ids)).astype(np.float64)

    def counted(step: Step) -> list[float | None]:
        if step not in steps.weights:
            return [None] * len(providers.ids)
        return list(map(plain_number, in_full(steps.weights[step].astype(np.float64)).tolist()))

    exposure, shown = providers.totals(steps.shares("exposure")), in_full(slots.counts).tolist()
    columns: dict[str, Any] = {
        "provider": providers.ids,
        "name": [None] * len(shown) if providers.names is None else providers.names,
        **{f"group:{by}": labels for by, labels in group_labels(steps).items()},
        "items": counted("catalog"),
        "items_shown": in_full((slots.counts > 0).astype(np.float64)).astype(int).tolist(),
        "interactions": counted("interactions"),
        "candidate_slots": counted("candidates"),
        "slots": list(map(plain_number, shown)),
        "mean_position": list(map(mean_position, in_full(slots.position_sums).tolist(), shown)),
        "exposure": exposure.tolist(),
    }
    earlier = {} if baseline is None else _by_id(baseline)
    for number in np.argsort(-exposure, kind="stable").tolist():
        record = {name: column[number] for name, column in columns.items()}
        if baseline is not None:
            before = earlier.pop(record["provider"], (None, 0.0))[1]
            record |= {"baseline_exposure": before, "change": record["exposure"] - before}
        yield record
    for provider, (name, before) in earlier.items():
        gone = {"provider": provider, "name": name, "items": 0, "items_shown": 0, "slots": 0, "exposure": 0.0}
        yield dict.fromkeys(columns) | gone | {"baseline_exposure": before, "change": 0 - before}


def most_exposed(steps: Steps, funnel: Funnel | None, most: int) -> list[tuple[str, float]]:
    """The providers with most of a group's exposure, or of all exposure, each with their part of it."""
    providers, exposure = steps.run.catalog.providers, steps.shares("exposure")
    if providers is None:
        return []
    numbers: Ints = np.arange(len(providers.ids))
    totals = providers.totals(exposure)
    for groups in steps.system.context.attributes:
        if funnel is not None and groups.by == funnel.by:
            members, group = GroupProviders(steps.run.catalog, groups), groups.names.index(funnel.group)
            numbers, totals = members.numbers[group], members.totals(exposure)[group]
    top = [place for place in np.argsort(-totals, kind="stable")[:most].tolist() if totals[place]]
    return [(label_of(providers, int(numbers[place])), float(totals[place] / totals.sum())) for place in top]


def mean_position(position_sum: float, slots: float) -> float | None:
    return position_sum / slots if slots else None


def plain_number(value: float) -> float:
    """A count is whole unless lists have fractional weights."""
    return int(value) if float(value).is_integer() else value


def _by_id(steps: Steps) -> dict[str, tuple[str | None, float]]:
    """Each provider's name and exposure."""
    providers = providers_of(steps)
    names = [None] * len(providers.ids) if providers.names is None else providers.names
    exposure = providers.totals(steps.shares("exposure")).tolist()
    return dict(zip(providers.ids, zip(names, exposure, strict=True), strict=True))


@dataclass(frozen=True)
class Listing:
    """What one item, or all of a provider's, has in one set of lists. None where the input does not show it.

    `exposure` is the provider's part, as a share of all exposure. Counts are not split among providers.
    """

    items: int = 0
    items_shown: int = 0
    interactions: float | None = None
    candidate_slots: float | None = None
    slots: float = 0
    slot_share: float = 0
    mean_position: float | None = None
    exposure: float = 0


class Holdings:
    """One provider's items in one set of lists. It is empty if that catalog lacks the provider."""

    def __init__(self, steps: Steps, provider: str) -> None:
        providers, self.steps = providers_of(steps), steps
        self.number = providers.ids.index(provider) if provider in providers.ids else None
        cells = np.flatnonzero(providers.links.indices == (-1 if self.number is None else self.number))
        self._items = np.searchsorted(providers.links.indptr, cells, "right") - 1
        self._parts = 1 / np.diff(providers.links.indptr)[self._items]
        self.places = {
            steps.run.catalog.items[item]: place for place, item in enumerate(self._items.tolist())
        }
        self._sums = {step: float(step_weights.sum()) for step, step_weights in steps.weights.items()}
        self._slot_sums = {step: float(slots.counts.sum()) for step, slots in steps.slots.items()}
        listable = steps.run.catalog.listable[self._items]
        self.offered = {item for item, place in self.places.items() if listable[place]}
        self._listable = listable

    def listing(self, ids: Iterable[str], step: Step = "exposure") -> Listing:
        """Totals at this step for the given items. Items of other providers are ignored."""
        places, weights, slots = self._places_of(ids), self.steps.weights, self.steps.slots[step]
        items = self._items[places]
        interactions, candidates = (
            plain_number(float(weights[earlier][items].sum())) if earlier in weights else None
            for earlier in ("interactions", "candidates")
        )
        shown = float(slots.counts[items].sum())
        return Listing(
            items=int(self._listable[places].sum()),
            items_shown=int(np.count_nonzero(slots.counts[items])),
            interactions=interactions,
            candidate_slots=candidates,
            slots=plain_number(shown),
            slot_share=shown / (self._slot_sums[step] or 1),
            mean_position=mean_position(float(slots.position_sums[items].sum()), shown),
            exposure=float(weights[step][items] @ self._parts[places]) / (self._sums[step] or 1),
        )

    def share(self, ids: Iterable[str], of_all: Floats | Ints) -> float:
        """The provider's share of the weights `of_all`, counting only the given items."""
        places = self._places_of(ids)
        return float(of_all[self._items[places]] @ self._parts[places] / (of_all.sum() or 1))

    def broken_limits(self) -> Iterator[Limit]:
        """The run's floors and caps that the provider, or one of their items, broke before re-ranking."""
        run = self.steps.run
        if (stage := run.stage("rerank")) is None or self.number is None:
            return
        for kind in LIMIT_KINDS:
            for text in each(stage.options.get(kind)):
                with suppress(InputError, OptionError):  # Another provider table may lack the limit's group.
                    limit = limit_of(kind, text, run.catalog, run.attributes(stage.options.get("by")))
                    outside = limit.check(run.catalog, self.steps.shares(self.steps.first_lists)).outside
                    if outside[self._items if limit.on_items else self.number].any():
                        yield limit

    def _places_of(self, ids: Iterable[str]) -> list[int]:
        return sorted(self.places[item] for item in ids if item in self.places)


@dataclass(frozen=True, eq=False)
class ProviderExplanation:
    """One provider.

    Attributes:
        groups: their groups, by attribute.
        rank: their place by exposure, from 1, `among` all providers. None with no exposure.
        expected: their exposure if each of their items got what items of that popularity get.
        items: each item's listing now and in the baseline, most exposed first.
        titles: of those items that have one.
        reasons: the parts of the change in exposure since the baseline. They add up to it.
        limits: the floors and caps that re-ranking had to enforce on them.
    """

    id: str
    name: str | None
    groups: Mapping[str, str]
    rank: int | None
    among: int
    expected: float | None
    now: Listing
    baseline: Listing | None
    items: Mapping[str, tuple[Listing, Listing | None]]
    titles: Mapping[str, str]
    reasons: Mapping[Reason, float]
    limits: Sequence[Limit]

    @classmethod
    def of(cls, asked: str, steps: Steps, baseline: Steps | None) -> "ProviderExplanation":
        tables = [providers_of(side) for side in (steps, baseline) if side]
        provider, name = _find(asked, tables)
        now, before = Holdings(steps, provider), Holdings(baseline, provider) if baseline else None
        ids = list(dict.fromkeys([*now.places, *(before.places if before else ())]))
        items = {item: (now.listing([item]), before.listing([item]) if before else None) for item in ids}
        ids.sort(key=lambda item: _prominence(*items[item]), reverse=True)

        catalog, exposure, expected = steps.run.catalog, steps.shares("exposure"), None
        if "interactions" in steps.weights:
            among = catalog.listable | (exposure > 0)
            expected = now.share(ids, expected_by_popularity(exposure, steps.weights["interactions"], among))
        totals, number = providers_of(steps).totals(exposure), now.number
        labels = {} if number is None else {by: labels[number] for by, labels in group_labels(steps).items()}
        return cls(
            id=provider,
            name=name,
            groups={by: label for by, label in labels.items() if label},
            rank=int((totals > totals[number]).sum()) + 1 if number is not None and totals[number] else None,
            among=int(catalog.active_providers.sum()),
            expected=expected,
            now=now.listing(ids),
            baseline=before.listing(ids) if before else None,
            items={item: items[item] for item in ids},
            titles={
                item: table.titles[item] for table in tables[::-1] for item in ids if item in table.titles
            },
            reasons=_reasons(now, before) if before else {},
            limits=list(now.broken_limits()),
        )

    def item_records(self) -> list[dict[str, Any]]:
        """A row for each item."""
        columns = ("interactions", "candidate_slots", "slots", "mean_position", "exposure")
        return [
            {"provider": self.id, "name": self.name, "item": item, "title": self.titles.get(item)}
            | {column: getattr(now, column) for column in columns}
            | {f"baseline_{column}": getattr(before, column) for column in columns[1:] if before}
            for item, (now, before) in self.items.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "groups": dict(self.groups),
            "rank": self.rank,
            "among": self.among,
            "expected_by_popularity": self.expected,
            "now": vars(self.now),
            "baseline": self.baseline and vars(self.baseline),
            "reasons": dict(self.reasons),
            "limits": [
                {"constraint": limit.kind, "text": limit.text, "asked": limit.share} for limit in self.limits
            ],
            "items": [
                {key: value for key, value in record.items() if key not in ("provider", "name")}
                for record in self.item_records()
            ],
        }


def _prominence(now: Listing, before: Listing | None) -> tuple[float, float, float]:
    return (
        max(now.exposure, before.exposure if before else 0),
        now.candidate_slots or 0,
        now.interactions or 0,
    )


def _reasons(now: Holdings, before: Holdings) -> dict[Reason, float]:
    """Split the change in a provider's exposure into its causes.

    An item that was added or removed counts in full. For the other items, re-ranking explains the change in
    what it added to their exposure. Before re-ranking, exposure is slots × attention per slot. A change in
    slots is attributed to the candidates, as far as the number of candidates changed in the same direction.
    """
    kept, sides = now.offered & before.offered, (before, now)
    whole = [side.listing(side.places).exposure for side in sides]
    final = [side.listing(kept).exposure for side in sides]
    old, new = (side.listing(kept, side.steps.first_lists).exposure for side in sides)

    def scaled(earlier: float, later: float) -> float:
        """The change in exposure if it followed this share."""
        return old * (later / earlier - 1) if earlier else new - old

    by_slots = scaled(*(side.share(kept, side.steps.slots[side.steps.first_lists].counts) for side in sides))
    by_candidates = 0.0
    if all("candidates" in side.steps.weights for side in sides):
        followed = scaled(*(side.share(kept, side.steps.weights["candidates"]) for side in sides))
        by_candidates = float(np.clip(followed, min(by_slots, 0), max(by_slots, 0)))
    parts: dict[Reason, float] = {
        "items": (whole[1] - final[1]) - (whole[0] - final[0]),
        "candidates": by_candidates,
        "slots": by_slots - by_candidates,
        "positions": new - old - by_slots,
        "reranking": (final[1] - new) - (final[0] - old),
    }
    return {reason: round(part, 15) + 0.0 for reason, part in parts.items()}


def _find(asked: str, tables: Sequence[Providers]) -> tuple[str, str | None]:
    """The id and name of the provider with this id, or else of the only one with this name."""
    names: dict[str, str] = {}
    for providers in reversed(tables):
        names |= zip(providers.ids, providers.names or [""] * len(providers.ids), strict=True)
    if asked.strip() in names:
        return asked.strip(), names[asked.strip()] or None
    key = label_key(asked)
    found = [
        provider_id
        for provider_id, name in names.items()
        if key in (label_key(provider_id), label_key(name or provider_id))
    ]
    if len(found) == 1:
        return found[0], names[found[0]] or None
    if found:
        raise OptionError(
            f"Several providers are called {quoted(asked)}. Give {option('provider')} an id: {sample(found)}."
        )
    labels = [name or provider_id for provider_id, name in names.items()]
    words = key.replace(",", " ").split()
    alike = [label for label in labels if words and all(word in label.casefold() for word in words)]
    hint = f" Did you mean {first_few(map(quoted, alike), 5)}?" if alike else ""
    hint = hint or suggestion(asked, islice(labels, _NAMES_COMPARED)) or f" Ids look like {sample(names, 2)}."
    raise OptionError(f"{option('provider')} names {quoted(asked)}, which is no provider's id or name.{hint}")
