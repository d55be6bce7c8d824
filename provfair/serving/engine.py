"""A policy's state, and the steps of one request. `Policy` adds the checks on its input, and the lock."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, replace

import numpy as np

from provfair.core.limits import MAX_K
from provfair.data.arrays import Floats, Ints
from provfair.data.constraints import ListRules
from provfair.serving.catalog import EXCLUDED, OUTSIDE, LiveCatalog
from provfair.serving.document import Document, Fields
from provfair.serving.gini import GiniPrice
from provfair.serving.limits import LimitPrices
from provfair.serving.lists import Chooser, best
from provfair.serving.scale import Scale, Typical
from provfair.serving.shares import SharePrices
from provfair.serving.steering import Constraint, Listing
from provfair.serving.utility import Utility

_REQUESTS_PER_SAMPLE = 7
_REQUESTS_PER_SWEEP = 64
_WEIGHT_KEPT = 0.9998


@dataclass
class Traffic:
    """What was served. `weight` and `squared_weight` are fading sums over the requests that steered."""

    requests: int = 0
    unknown_candidates: int = 0
    unknown_shown: int = 0
    steered: int = 0
    weight: float = 0.0
    squared_weight: float = 0.0

    def unit_with(self, weight: float) -> float:
        """The weight of the request that an average impression is in. Steps measured in it are as steady
        under heavy-tailed weights as under none. It fades, or one huge weight would stop them for good."""
        self.steered += 1
        self.weight = self.weight * _WEIGHT_KEPT + weight
        self.squared_weight = self.squared_weight * _WEIGHT_KEPT + weight * weight
        return unit if (unit := self.squared_weight / self.weight) > 1e-30 else 1e-30

    @classmethod
    def read(cls, fields: Fields) -> "Traffic":
        counts = {key: fields.integer(key) for key, value in asdict(cls()).items() if type(value) is int}
        return cls(**counts, weight=fields.number("weight"), squared_weight=fields.number("squared_weight"))


@dataclass(eq=False)
class Engine:
    """`attention` adds up to 1."""

    catalog: LiveCatalog
    attention: Floats
    rules: ListRules
    utility: Utility
    scale: Scale
    shares: Sequence[SharePrices]
    limits: Sequence[LimitPrices]
    gini: GiniPrice | None
    traffic: Traffic

    def __post_init__(self) -> None:
        self.k = len(self.attention)
        self.constraints: list[Constraint] = [*self.shares, *self.limits, *filter(None, [self.gini])]
        has_rules = astuple(self.rules) != astuple(ListRules())
        self._is_simple = not has_rules and bool((np.diff(self.attention) <= 0).all())
        self._caps_on_all = [
            own for own in self.limits if own.limit.kind == "item_cap" and not own.limit.group
        ]

    def choose(self, items: Ints, scores: Floats, pins: Mapping[int, int], adapt: bool) -> tuple[Ints, Ints]:
        """The list as places in `items`, and the items of the plain list.

        `scores` fall. Any items beyond them are in `pins`, which maps positions to places.
        """
        values = scores
        if len(scores):
            values = self.utility.of(scores)
            if adapt and self.traffic.steered % _REQUESTS_PER_SAMPLE == 0:
                self.scale.observe(values)
                self.utility.observe(scores)
            scored = items[: len(scores)] if pins else items
            for constraint in self.constraints:
                values = values + constraint.boosts(scored, self.scale.spread.value, self.scale.ceiling)
        if self._is_simple and not pins:
            return best(values, self.k), items[: self.k]
        links, numbers = self.catalog.links, items.tolist()
        chooser = Chooser(
            self.rules, self.attention, len(scores), pins, lambda place: links.of(numbers[place])
        )
        return chooser.boosted(values), items[chooser.plain()]

    def record(self, items: Ints, plain: Ints, weight: float, adapt: bool) -> None:
        self.traffic.requests += 1
        if weight and len(items):
            unit = self.traffic.unit_with(weight) if adapt else None
            listing = Listing(items, plain, weight, unit, self.scale.ceiling)
            for constraint in self.constraints:
                constraint.record(listing)
        if self._caps_on_all and self.traffic.requests % _REQUESTS_PER_SWEEP == 0:
            self._forget_idle_strangers()

    def tracked(self, key: str, item: int) -> int:
        """The number to count an unknown item under. A cap on all items has to tell such items apart."""
        if item < 0 and self._caps_on_all:
            item = self.catalog.put(key, OUTSIDE)
            self.refresh(item, ())
        return item

    def _forget_idle_strangers(self) -> None:
        """Only so many can be past a cap at once, which bounds the memory that unknown ids take."""
        items = np.sort(np.fromiter(self.catalog.strangers, np.intp))[::-1]
        for prices in self._caps_on_all:
            items = items[prices.is_idle(items, self.scale.ceiling)]
        for item in items.tolist():
            self.forget(item)

    def forget(self, item: int) -> None:
        """Make an item unknown. The last one takes its number."""
        self.count_queued()
        catalog = self.catalog
        self.refresh(catalog.put(catalog.names[item], EXCLUDED), ())
        catalog.drop(item)
        for prices in self.limits:
            prices.drop(item, len(catalog.names))

    def count_queued(self) -> None:
        """Call this before an item's labels or number change."""
        for prices in self.shares:
            prices.count_queued()

    def refresh(self, item: int, former_providers: Sequence[int]) -> None:
        providers = np.array(sorted({*former_providers, *self.catalog.links.of(item)}), np.intp)
        for constraint in self.constraints:
            constraint.refresh(item, providers)

    def document(self) -> Document:
        return {
            "attention": self.attention.tolist(),
            "rules": asdict(self.rules),
            "cost": self.utility.document(),
            "scale": {"spread": asdict(self.scale.spread), "reach": asdict(self.scale.reach)},
            "traffic": asdict(self.traffic),
            "shares": [own.document() for own in self.shares],
            "limits": [own.document() for own in self.limits],
            "gini": self.gini and self.gini.document(),
            "catalog": self.catalog.document(),
        }

    @classmethod
    def read(cls, fields: Fields) -> "Engine":
        attention = fields.numbers("attention", None, 0, 1)
        if len(attention) > MAX_K or abs(attention.sum() - 1) > 1e-6:
            fields.refuse("attention", f"at most {MAX_K:,} weights that add up to 1")
        catalog, scale = LiveCatalog.read(fields.part("catalog")), fields.part("scale")
        return cls(
            catalog,
            attention,
            _rules(fields.part("rules")),
            Utility.read(fields.part("cost"), len(attention)),
            Scale(Typical.read(scale.part("spread")), Typical.read(scale.part("reach"))),
            [SharePrices.read(own, catalog, attention) for own in fields.parts("shares")],
            [LimitPrices.read(own, catalog, attention) for own in fields.parts("limits")],
            None if fields.is_null("gini") else GiniPrice.read(fields.part("gini"), catalog, attention),
            Traffic.read(fields.part("traffic")),
        )


def _rules(fields: Fields) -> ListRules:
    lowest = {"max_per_provider": 1, "max_changes": 0}
    limits = {key: fields.integer(key, low) for key, low in lowest.items() if not fields.is_null(key)}
    return replace(ListRules(keep_top=fields.integer("keep_top")), **limits)
