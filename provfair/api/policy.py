"""A serving policy, from the constraints and prices that `balance` solved."""

from itertools import pairwise

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.attention import Attention
from provfair.data.catalog import Catalog, Classes
from provfair.data.constraints import Constraints, Limit, Prices, ShareBounds, Solution
from provfair.data.fields import blank
from provfair.data.groups import INTERSECTION, POPULARITY, TAIL, Groups, label_key
from provfair.data.stages import Settings
from provfair.io.providers.labels import list_separator
from provfair.serving import Policy
from provfair.serving.catalog import (
    EXCLUDED,
    LISTED,
    OUTSIDE,
    Alias,
    AttributeRecord,
    CatalogRecord,
    ClassesRecord,
    Signature,
    SignatureRecord,
)
from provfair.serving.engine import Engine, PolicyRecord
from provfair.serving.gini import GiniPrice
from provfair.serving.limits import MEMBER, GroupOfLimit, LimitPrices
from provfair.serving.scale import LARGEST, MAX_ASINH_PRICE, SMALLEST, Scale
from provfair.serving.shares import GROUP, LiveTarget, SharePrices
from provfair.serving.steering import Guard


def policy_from(solution: Solution, attention: Attention, settings: Settings | None = None) -> Policy:
    """A policy that starts at the solution's prices, with nothing served yet."""
    constraints, prices = solution.constraints, solution.prices
    spread = min(max(prices.scale, SMALLEST), LARGEST) if prices.scale > 0 else 1.0

    def asinh(price: Floats | float) -> Floats:
        return np.clip(np.arcsinh(np.asarray(price, np.float64) / spread), -MAX_ASINH_PRICE, MAX_ASINH_PRICE)

    def guard(price: float) -> Guard:
        return Guard(max(float(asinh(price)), 0.0))

    shares = [
        blank(
            SharePrices,
            GROUP,
            len(bounds.groups),
            attribute=bounds.groups.by,
            credit=bounds.groups.credit,
            target=_target(bounds),
            asinh_prices=asinh(by_group),
            guard=guard(labelled),
        )
        for bounds, by_group, labelled in zip(constraints.shares, prices.groups, prices.labelled, strict=True)
    ]
    limits = [_limit(limit, asinh(_prices_of(limit, constraints, prices))) for limit in constraints.limits]
    gini = None
    if constraints.gini:
        # The ranks' coefficients average 0, and the most exposed provider's is about 1.
        strength = max(float(asinh(prices.gini.mean() - prices.gini.min())), 0)
        gini = blank(
            GiniPrice,
            MEMBER,
            len(prices.gini),
            high=constraints.gini.high,
            asinh_price=strength,
            prior=np.sinh(asinh(prices.gini)),
            guard=guard(prices.provided),
            sorted_exposure=np.zeros(max(int(constraints.catalog.active_providers.sum()), 1)),
        )

    fitted = (*prices.groups, prices.providers, prices.items, prices.gini)
    scale = Scale.fitted(
        constraints.cost, spread, max(float(np.abs(part).max(initial=0)) for part in fitted) / spread
    )
    k, catalog = len(constraints.attention), _catalog(constraints, settings)
    return Policy(
        Engine(PolicyRecord(k, attention.text, constraints.rules, scale, shares, limits, gini, catalog))
    )


def _catalog(constraints: Constraints, settings: Settings | None) -> CatalogRecord:
    catalog = constraints.catalog
    states = np.where(catalog.listable, LISTED, OUTSIDE)
    if catalog.excluded is not None:
        states[catalog.excluded] = EXCLUDED
    links: list[tuple[int, ...]] = _rows(catalog.providers) if catalog.providers else [()] * len(states)
    named = [limit.group[0] for limit in constraints.limits if limit.group]
    used = {groups.by: groups for groups in (*named, *(bounds.groups for bounds in constraints.shares))}
    attributes = [_attribute(groups, catalog) for groups in used.values()]
    providers = list(catalog.providers.ids) if catalog.providers else []
    aliases = _aliases(list(used), settings) if settings else []
    columns = {quota.by: quota.classes(catalog) for quota in constraints.rules.quotas}
    classes = [
        ClassesRecord(name, list(column.ids), _rows(column))
        for name, column in columns.items()
        if column is not catalog.providers
    ]
    separator = list_separator(settings.list_separator if settings else None)
    return CatalogRecord(
        list(catalog.items), states, providers, links, attributes, aliases, classes, separator
    )


def _rows(classes: Classes) -> list[tuple[int, ...]]:
    cells = classes.links.indices.tolist()
    return [tuple(cells[start:stop]) for start, stop in pairwise(classes.links.indptr.tolist())]


def _aliases(attributes: list[str], settings: Settings) -> list[Alias]:
    """A label that others were merged into is a group's name, and stays so."""
    names = dict.fromkeys(label_key(part) for by in attributes for part in by.split(INTERSECTION))
    asked = [
        *(text.partition("=")[::2] for text in settings.merge),
        *((label, "") for label in settings.unknown),
    ]
    aliases: dict[tuple[str, str], str] = {}
    for old, new in asked:
        scope, colon, rest = label_key(old).partition(":")
        scopes, label = ([scope], rest) if colon and scope in names else (list(names), old)
        aliases |= {(name, label_key(label)): new.strip() for name in scopes}
    groups = {(name, label_key(new)) for (name, _), new in aliases.items()}
    return [Alias(*key, new or None) for key, new in aliases.items() if key not in groups]


def _attribute(groups: Groups, catalog: Catalog) -> AttributeRecord:
    cells = list(
        zip(groups.members.indices.tolist(), groups.members.data.astype(float).tolist(), strict=True)
    )
    numbers: dict[Signature, int] = {(): 0}
    rows = (tuple(cells[start:stop]) for start, stop in pairwise(groups.members.indptr.tolist()))
    of_items = np.fromiter((numbers.setdefault(row, len(numbers)) for row in rows), np.intp)
    signatures, default = list(map(SignatureRecord.of, numbers)), TAIL if groups.by == POPULARITY else None
    return AttributeRecord(
        groups.by, list(groups.names), default, signatures, of_items, catalog.provider_labels(groups)
    )


def _target(bounds: ShareBounds) -> LiveTarget:
    asked, fixed = bounds.target, np.full(len(bounds.groups), np.nan)
    if asked.name not in ("catalog", "equal"):
        named = list(asked.named) or slice(None)
        fixed[named] = asked.shares[named]
    target = LiveTarget(asked.name == "equal", fixed, bounds.low, bounds.high)
    shares = target.shares(bounds.groups.totals(bounds.groups.listable))
    target.below, target.above = bounds.low - shares, bounds.high - shares
    return target


def _limit(limit: Limit, asinh_prices: Floats) -> LimitPrices:
    group = limit.group and GroupOfLimit(limit.group[0].by, limit.group[1])
    applies = limit.members.copy() if group else np.ones(len(limit.members), np.bool_)
    terms = {"kind": limit.kind, "text": limit.text, "amount": limit.amount, "group": group}
    return blank(LimitPrices, MEMBER, len(applies), **terms, applies=applies, asinh_prices=asinh_prices)


def _prices_of(limit: Limit, constraints: Constraints, prices: Prices) -> Floats:
    """The size of the members' prices. Where limits overlap, a price goes to the first of the tightest."""
    sign = 1 if limit.is_floor else -1
    sizes = (
        np.maximum(sign * (prices.items if limit.kind == "item_cap" else prices.providers), 0) * limit.members
    )
    rivals = sorted(
        (other for other in constraints.limits if other.kind == limit.kind),
        key=lambda other: -sign * other.share,
    )
    for other in rivals[: rivals.index(limit)]:
        sizes = sizes * ~other.members
    return np.asarray(sizes)
