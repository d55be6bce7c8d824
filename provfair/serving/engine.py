"""A policy's state, and the steps of one request. `Policy` adds the checks on its input, and the lock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Final, Literal

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_K
from provfair.data.arrays import Floats, Ints
from provfair.data.attention import Attention
from provfair.data.constraints import PROVIDER, ListRules
from provfair.data.fields import DamagedError, Document, Stored, dump, refuse
from provfair.serving.catalog import LISTED, NOBODY, OUTSIDE, CatalogRecord, InSlices, LiveCatalog, is_barred
from provfair.serving.limits import MEMBER, GiniPrice, LimitPrices
from provfair.serving.request import Chooser, Numbering, Request, best, usable_order
from provfair.serving.shares import SharePrices
from provfair.serving.slices import Slicer
from provfair.serving.steering import Constraint, Listing, Scale, Setting, Traffic, Weights

Arm = Literal["control", "fair"]
CONTROL: Final = "control"
FAIR: Final = "fair"

_REQUESTS_PER_SWEEP = 64
"""How often unknown items that are within their cap are forgotten."""
_NO_PAGES: tuple[Ints, Floats] = np.empty(0, np.intp), np.empty(0)


@dataclass(eq=False)
class PolicyRecord:
    """A policy as its file has it. `attention` is the option's text, and `slices` are each cut's columns."""

    k: Annotated[int, Stored(1, MAX_K)]
    attention: str
    rules: ListRules
    scale: Scale
    shares: list[SharePrices]
    limits: list[LimitPrices]
    gini: GiniPrice | None
    catalog: CatalogRecord
    traffic: Traffic = field(default_factory=Traffic)
    slices: list[list[str]] = field(default_factory=list)


class Engine:
    """Exposure is counted in lists: one of the length `k` hands out 1."""

    def __init__(self, record: PolicyRecord) -> None:
        self.k, self.rules, self.scale, self.traffic = record.k, record.rules, record.scale, record.traffic
        self.shares, self.limits, self.gini = record.shares, record.limits, record.gini
        self.catalog, self.attention = LiveCatalog(record.catalog), _attention(record)
        self._numbering = Numbering(self.catalog.items.numbers)
        self._weights = self._weights_up_to(self.k)
        self.scale.attach(self.k)
        slot = float(self._weights.dot(self._weights))
        setting = Setting(self.catalog, self.scale, self.traffic, slot, float(self._weights.max()))
        self.constraints: list[Constraint] = [*self.shares, *self.limits, *filter(None, [self.gini])]
        for constraint in self.constraints:
            try:
                constraint.attach(setting)
            except DamagedError as error:
                raise DamagedError(f"in {' '.join(constraint.title)}, {error}") from None
        self.slice_by(record.slices)
        self._prices_providers = any(constraint.needs_providers for constraint in self.constraints)
        if any(quota.by not in self.catalog.columns for quota in self.rules.quotas):
            refuse("rules.quotas", "on the providers, or on the catalog's classes")
        self._quota_links = [self.catalog.columns[quota.by].links for quota in self.rules.quotas]
        self._is_simple = self.rules == ListRules() and self.attention.falls
        self._caps_on_all = [limit for limit in self.limits if limit.kind == "item_cap" and not limit.group]
        self._is_aimed = False
        self.aim()

    def slice_by(self, cuts: Sequence[Sequence[str]]) -> None:
        self.slicer = Slicer(cuts, {prices.attribute: prices.labels for prices in self.shares})

    def _weights_up_to(self, length: int) -> Floats:
        return np.asarray(self.attention.weights(length) / self.attention.weights(self.k).sum())

    @property
    def attributes(self) -> list[str]:
        """Those that a constraint uses."""
        named = [limit.group.attribute for limit in self.limits if limit.group]
        return list(dict.fromkeys([*(prices.attribute for prices in self.shares), *named]))

    @property
    def columns(self) -> list[str]:
        """What a provider table must say of each item."""
        priced = [PROVIDER] if self._prices_providers else []
        sliced = [name for labels in self.catalog.attributes.values() for name in labels.index.columns]
        return ["item", *priced, *sliced, *(quota.by for quota in self.rules.quotas), *self.attributes]

    def terms(self) -> list[object]:
        """What replicas have in common."""
        titles = [constraint.title for constraint in self.constraints]
        return [
            self.k,
            self.attention,
            self.rules,
            self.slicer.cuts,
            *titles,
            *(prices.terms() for prices in self.shares),
        ]

    def aim(self) -> None:
        """Targets and limits follow the catalog once after any number of changes to it."""
        if not self._is_aimed:
            for constraint in self.constraints:
                constraint.aim()
            self._is_aimed = True

    def serve(
        self, request: Request, adapt: bool, slice: object, target: object, arm: Arm | None = None
    ) -> tuple[list[int], list[int]]:
        """The places in the request's keys of the items to show and, for an `arm`, of the original ranking.

        A request of the control arm leaves no trace.
        """
        is_plain = slice is None and target is None and not self.slicer.cuts
        terms = None if is_plain else self.slicer.terms(slice, target)
        keys, numbers = self._numbering.of(request.keys)
        order, falling = usable_order(request.scores, keys)
        states, pins, start = self.catalog.states[numbers], request.pins, request.n_shown
        has_unlisted = states.tobytes().count(LISTED) < len(keys)
        if has_unlisted or request.excluded or pins:
            order, falling, pins = _allowed(request, keys, order, states)
        if not self._is_aimed:
            self.aim()
        if (length := start + request.k) > len(self._weights):
            self._weights = self._weights_up_to(length)
            self.traffic.longest = max(length, self.traffic.longest)

        steers, items, values = adapt and request.weight > 0 and arm != CONTROL, numbers[order], falling
        providers = self.catalog.links.cells(items) if self._prices_providers else None
        if self.constraints and len(falling):
            utilities, unit = self.scale.utilities(falling, self.traffic.steered if steers else None)
            values = self.constraints[0].boosts(items, providers, terms)
            for constraint in self.constraints[1:]:
                values += constraint.boosts(items, providers, terms)
            values = values[: len(falling)] if pins else values
            values *= unit
            values += utilities
        elif terms:  # Pinned items alone still count in their slice.
            for prices in self.shares:
                prices.boosts(items, providers, terms)
        if self._is_simple and not pins:
            chosen, plain = best(values, length), items[:length]
        else:
            chosen, plain = self._under_rules(items, values, pins, start, length)

        original = order[self._original(len(values), pins, start, length)][start:].tolist() if arm else []
        if arm == CONTROL:
            return order[chosen[start:]].tolist(), original
        earlier = _NO_PAGES
        if start:
            earlier = items[chosen[:start]], self._weights[:start]
            chosen, plain = chosen[start:], plain[start:]
        self.traffic.requests += 1
        if has_unlisted:
            self._count_unknown(keys, states, order, items, chosen)
        if request.weight and (n_chosen := len(chosen)):
            weights = self.traffic.weigh(request.weight) if steers else Weights(request.weight)
            attention = self._weights[start : start + n_chosen]
            listing = Listing(items, providers, items[chosen], plain, attention, earlier, weights, terms)
            for constraint in self.constraints:
                constraint.record(listing)
        if self._caps_on_all and self.traffic.requests % _REQUESTS_PER_SWEEP == 0:
            self._forget_idle_unknown_items()
        return order[chosen].tolist(), original

    def _original(self, n_scored: int, pins: Mapping[int, int], n_shown: int, length: int) -> Ints | slice:
        """The list by score alone, around the pins and the earlier pages."""
        if not pins:
            return slice(length)
        return Chooser(ListRules(), np.ones(length), n_scored, pins, lambda *_: (), n_shown).plain()

    def _under_rules(
        self, items: Ints, values: Floats, pins: Mapping[int, int], n_shown: int, length: int
    ) -> tuple[Ints, Ints]:
        """The list as places in `items`, and as many items of the list without prices."""
        numbers = items.tolist()

        def classes_of(quota: int, place: int) -> tuple[int, ...]:
            return self._quota_links[quota].of(numbers[place])

        chooser = Chooser(self.rules, self._weights[:length], len(values), pins, classes_of, n_shown)
        chosen, plain = chooser.boosted(values), items[chooser.plain()]
        if len(plain) < len(chosen):
            plain = np.append(plain, [NOBODY] * (len(chosen) - len(plain)))
        return chosen, plain

    def _count_unknown(
        self, keys: Sequence[str], states: Ints, order: Ints, items: Ints, chosen: Ints
    ) -> None:
        """A cap on all items must tell unknown items apart, so the shown ones get numbers in `items`."""
        self.traffic.unknown_candidates += int(np.count_nonzero(states == OUTSIDE))
        for place in chosen[states[order[chosen]] == OUTSIDE].tolist():
            self.traffic.unknown_shown += 1
            if self._caps_on_all and items[place] == NOBODY:
                items[place] = self.put(keys[order[place]], OUTSIDE)
        self.aim()

    def _forget_idle_unknown_items(self) -> None:
        """Only so many can be past a cap at once, which bounds the memory that unknown ids take."""
        items = np.fromiter(self.catalog.unknown_items, np.intp)
        for limit in self._caps_on_all:
            items = items[limit.is_idle(items)]
        for item in items.tolist():
            self.forget(self.catalog.items.keys[item])

    def put(
        self,
        name: str,
        state: int,
        providers: Sequence[str] | None = None,
        labels: Mapping[str, Mapping[str, float]] | None = None,
        classes: Mapping[str, Sequence[str]] | None = None,
        provider_labels: Mapping[str, Mapping[str, str | None]] | None = None,
        in_slices: InSlices | None = None,
    ) -> int:
        """As `LiveCatalog.put`. `provider_labels` are by attribute and then by provider."""
        former = self._before_change(name)
        item = self.catalog.put(name, state, providers, labels, classes, in_slices)
        for attribute_name, by_provider in (provider_labels or {}).items():
            attribute = self.catalog.attributes[attribute_name]
            assert attribute.of_providers is not None
            for provider in self.catalog.links.of(item):
                if (key := self.catalog.providers.keys[provider]) in by_provider:
                    label = by_provider[key]
                    attribute.of_providers[provider] = attribute.number_of(label) if label else NOBODY
        self._after_change(item, former)
        return item

    def forget(self, name: str) -> None:
        former = self._before_change(name)
        self._after_change(self.catalog.forget(name), former)

    def _before_change(self, name: str) -> tuple[int, ...]:
        """Count the queued lists while their items' labels still hold. Returns the item's providers."""
        for prices in self.shares:
            prices.count_queued()
        return self.catalog.links.of(self.catalog.items.numbers.get(name, NOBODY))

    def _after_change(self, item: int, former_providers: Sequence[int]) -> None:
        providers = list(
            {*former_providers, *self.catalog.links.of(item), *self.catalog.drop_idle_providers()}
        )
        self._is_aimed = False
        for constraint in self.constraints:
            constraint.refresh(item, providers)

    def document(self) -> Document:
        for prices in self.shares:
            prices.count_queued()
            prices.slices = prices.by_slice.record()
        catalog = self.catalog.record(self.attributes)
        record = PolicyRecord(
            self.k,
            self.attention.text,
            self.rules,
            self.scale,
            self.shares,
            [],
            None,
            catalog,
            self.traffic,
            self.slicer.cuts,
        )
        return dump(record) | {  # type: ignore[no-any-return]
            "limits": [dump(limit, {MEMBER: limit.registry.in_order()}) for limit in self.limits],
            "gini": self.gini and dump(self.gini, {MEMBER: self.gini.registry.in_order()}),
        }


def _attention(record: PolicyRecord) -> Attention:
    try:
        attention = Attention.of(record.attention)
    except OptionError:
        refuse("attention", "log, uniform, geometric:RATIO or a list of weights")
    if not attention.weights(record.k).any():
        refuse("attention", "above 0 for one of the k positions")
    return attention


def _allowed(
    request: Request, keys: Sequence[str], order: Ints, states: Ints
) -> tuple[Ints, Floats, dict[int, int]]:
    """The order without excluded items and with any pinned ones, its scores, and the pins as places in it."""
    is_allowed = ~is_barred(states)
    if request.excluded:
        is_allowed &= ~np.fromiter(map(request.excluded.__contains__, keys), np.bool_, len(keys))
    order = order[is_allowed[order]]
    falling, pins = request.scores[order], {}
    if request.pins:
        ranks = dict(zip(order.tolist(), range(len(order)), strict=True))
        for position, place in request.pins.items():
            # Exclusion beats a pin, but what an earlier page showed has had its position.
            if is_allowed[place] or position < request.n_shown:
                pins[position] = ranks.setdefault(place, len(ranks))
        order = np.fromiter(ranks, np.intp, len(ranks))
    return order, falling, pins
