"""A serving policy, from the constraints and prices that `balance` solved."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.catalog import Catalog
from provfair.data.constraints import Constraints, Limit, Prices, ShareBounds, Solution
from provfair.data.groups import INTERSECTION, POPULARITY, TAIL, Groups, label_key
from provfair.data.stages import Settings
from provfair.serving import Policy
from provfair.serving.attribute import Attribute, Signature
from provfair.serving.catalog import EXCLUDED, LISTED, OUTSIDE, Aliases, LiveCatalog
from provfair.serving.engine import Engine, Traffic
from provfair.serving.gini import GiniPrice
from provfair.serving.limits import LimitPrices, LiveLimit
from provfair.serving.scale import LARGEST, SMALLEST, Scale
from provfair.serving.shares import SharePrices
from provfair.serving.steering import MAX_LEVEL, Guard
from provfair.serving.target import LiveTarget
from provfair.serving.utility import Utility


def policy_from(solution: Solution, settings: Settings | None = None) -> Policy:
    """A policy that starts at the solution's prices, with nothing served yet."""
    constraints, prices = solution.constraints, solution.prices
    catalog, attention = _catalog(constraints), constraints.attention / constraints.attention.sum()
    if settings:
        catalog.aliases = _aliases(catalog, settings)
    spread = min(max(prices.scale, SMALLEST), LARGEST) if prices.scale > 0 else 1.0

    def level(price: Floats | float) -> Floats:
        return np.clip(np.arcsinh(np.asarray(price, np.float64) / spread), -MAX_LEVEL, MAX_LEVEL)

    def guard(price: float) -> Guard:
        return Guard(max(float(level(price)), 0.0))

    shares = []
    for bounds, own, labelled in zip(constraints.shares, prices.groups, prices.labelled, strict=True):
        attribute, by_provider = catalog.attributes[bounds.groups.by], bounds.groups.credit == "provider"
        target = _target(bounds, catalog.sizes(attribute))
        shares.append(
            SharePrices(catalog, attribute, attention, target, by_provider, level(own), guard(labelled))
        )
    limits = [
        LimitPrices(catalog, attention, *_limit(limit, catalog), level(_own(limit, constraints, prices)))
        for limit in constraints.limits
    ]
    gini = None
    if constraints.gini:
        # The ranks' coefficients average 0, and the most exposed provider's is about 1.
        strength = float(level(prices.gini.mean() - prices.gini.min()))
        prior = np.sinh(level(prices.gini))
        gini = GiniPrice(
            catalog, attention, constraints.gini.high, max(strength, 0), prior, guard(prices.provided)
        )

    fitted = (*prices.groups, prices.providers, prices.items, prices.gini)
    scale = Scale.fitted(spread, max(float(np.abs(own).max(initial=0)) for own in fitted) / spread)
    utility = Utility(constraints.cost, len(attention))
    return Policy(
        Engine(catalog, attention, constraints.rules, utility, scale, shares, limits, gini, Traffic())
    )


def _catalog(constraints: Constraints) -> LiveCatalog:
    catalog = constraints.catalog
    states = np.where(catalog.listable, LISTED, OUTSIDE)
    if catalog.excluded is not None:
        states[catalog.excluded] = EXCLUDED
    links: list[tuple[int, ...]] = [()] * len(states)
    if catalog.providers:
        cells = catalog.providers.links.indices.tolist()
        links = [tuple(cells[a:b]) for a, b in pairwise(catalog.providers.links.indptr.tolist())]
    # Stored attributes stay too, so that `add_item` can be given all of an item's labels.
    used = {
        groups.by: groups for groups in (*catalog.attributes, *(own.groups for own in constraints.shares))
    }
    attributes = {by: _attribute(groups, catalog) for by, groups in used.items()}
    for by in {limit.group[0] for limit in constraints.limits if limit.group} - set(attributes):
        attributes[by] = _attribute_of_limits(by, constraints.limits, len(states))
    providers = catalog.providers.ids if catalog.providers else ()
    return LiveCatalog(catalog.items, states, providers, links, list(attributes.values()))


def _aliases(catalog: LiveCatalog, settings: Settings) -> Aliases:
    """A label that others were merged into is a group's name, and stays so."""
    names = dict.fromkeys(label_key(part) for by in catalog.attributes for part in by.split(INTERSECTION))
    asked = [*(text.partition("=")[::2] for text in settings.merge), *((own, "") for own in settings.unknown)]
    aliases: Aliases = {}
    for old, new in asked:
        scope, colon, rest = label_key(old).partition(":")
        scopes, label = ([scope], rest) if colon and scope in names else (list(names), old)
        aliases |= {(name, label_key(label)): new.strip() for name in scopes}
    groups = {(name, label_key(new)) for (name, _), new in aliases.items()}
    return {key: new for key, new in aliases.items() if key not in groups}


def _attribute(groups: Groups, catalog: Catalog) -> Attribute:
    cells = list(
        zip(groups.members.indices.tolist(), groups.members.data.astype(float).tolist(), strict=True)
    )
    numbers: dict[Signature, int] = {(): 0}
    rows = (tuple(cells[start:stop]) for start, stop in pairwise(groups.members.indptr.tolist()))
    of_items = np.fromiter((numbers.setdefault(row, len(numbers)) for row in rows), np.intp)
    own: Ints | None = catalog.provider_labels(groups)
    default = TAIL if groups.by == POPULARITY else None
    return Attribute(
        groups.by, groups.names, list(numbers), of_items, None if own is None else own.tolist(), default
    )


def _attribute_of_limits(by: str, limits: Sequence[Limit], n_items: int) -> Attribute:
    """An attribute that only limits name. Their members are known, and new items can be given its labels."""
    labels = dict.fromkeys(limit.group[1] for limit in limits if limit.group and limit.group[0] == by)
    return Attribute(by, list(labels), [()], np.zeros(n_items, np.intp))


def _target(bounds: ShareBounds, sizes: Floats) -> LiveTarget:
    asked = bounds.target
    fixed = np.full(len(sizes), np.nan)
    if asked.name not in ("catalog", "equal"):
        named = list(asked.named) or slice(None)
        fixed[named] = asked.shares[named]
    target = LiveTarget(fixed, asked.name == "equal", bounds.low, bounds.high)
    shares = target.shares(sizes)
    target.below, target.above = bounds.low - shares, bounds.high - shares
    return target


def _limit(limit: Limit, catalog: LiveCatalog) -> tuple[LiveLimit, Bools]:
    group = limit.group and (limit.group[0], catalog.attributes[limit.group[0]].number_of(limit.group[1]))
    applies = limit.members if group else np.ones(len(limit.members), np.bool_)
    return LiveLimit(limit.kind, limit.text, limit.amount, group), applies


def _own(limit: Limit, constraints: Constraints, prices: Prices) -> Floats:
    """The size of the members' prices. Where limits overlap, a price goes to the first of the tightest."""
    sign = 1 if limit.is_floor else -1
    own = (
        np.maximum(sign * (prices.items if limit.kind == "item_cap" else prices.providers), 0) * limit.members
    )
    rivals = sorted(
        (other for other in constraints.limits if other.kind == limit.kind), key=lambda o: -sign * o.share
    )
    for other in rivals[: rivals.index(limit)]:
        own = own * ~other.members
    return own
