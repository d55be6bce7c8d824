"""Policies made by hand, with prices of zero, and streams to serve with them."""

from dataclasses import replace

import numpy as np

from provfair.api.policy import policy_from
from provfair.data.arrays import Csr
from provfair.data.attention import Attention
from provfair.data.catalog import Catalog, Providers
from provfair.data.constraints import (
    Amount,
    Constraints,
    Cost,
    GiniBound,
    Limit,
    ListRules,
    Prices,
    ShareBounds,
    Solution,
    quotas_of,
)
from provfair.data.groups import Groups
from provfair.data.target import Target

N_ITEMS, N_PROVIDERS, K = 60, 20, 5
IDS = [f"i{item}" for item in range(N_ITEMS)]
ATTENTION = 1 / np.log2(np.arange(2, K + 2))

# Item i is by provider i % 20, and every seventh also by the next. The last three have no provider.
LINKS = np.zeros((N_ITEMS, N_PROVIDERS))
for _item in range(N_ITEMS - 3):
    LINKS[_item, [_item % N_PROVIDERS, (_item + (_item % 7 == 0)) % N_PROVIDERS]] = 1
SPLIT = LINKS / np.maximum(LINKS.sum(axis=1, keepdims=True), 1)
PROVIDER_GENDER = np.array([0] * 5 + [1] * 13 + [-1] * 2)
GENDER = LINKS @ (PROVIDER_GENDER[:, None] == np.arange(2))
REGION = np.eye(3)[np.arange(N_ITEMS) % 3]
APPEAL = np.random.default_rng(0).normal(0, 0.5, N_ITEMS) - 0.8 * (GENDER[:, 0] > 0) - 0.5 * REGION[:, 0]


def _csr(matrix):
    return Csr.of(*np.nonzero(matrix), matrix.shape, matrix[matrix > 0])


CATALOG = Catalog(IDS, N_ITEMS, providers=Providers([f"p{p}" for p in range(N_PROVIDERS)], _csr(LINKS)))
CATALOG = CATALOG.with_attributes(
    [
        Groups("gender", ("female", "male"), _csr(GENDER), N_ITEMS, of_providers=PROVIDER_GENDER),
        Groups("region", ("east", "north", "west"), _csr(REGION), N_ITEMS),
    ]
)


def shares(by="gender", target=None, below=0.0, above=0.0, credit="item"):
    """The target is the catalog's, unless it is given."""
    (groups,) = (replace(attribute, credit=credit) for attribute in CATALOG.attributes if attribute.by == by)
    target = target or Target("catalog", groups.catalog_shares)
    return ShareBounds(groups, target, target.shares - below, target.shares + above)


def limit(kind, text):
    label, _, amount = text.rpartition("=")
    members = np.ones(N_ITEMS if kind == "item_cap" else N_PROVIDERS, bool)
    if label:
        members = GENDER[:, 0] > 0 if kind == "item_cap" else PROVIDER_GENDER == 0
    group = (CATALOG.groups, 0) if label else None
    return Limit(kind, text, Amount.parse(amount, ""), len(members), members, group)


def solution_of(*bounds, limits=(), gini=None, attention=ATTENTION, cost="score", catalog=CATALOG, **rules):
    constraints = Constraints(
        catalog,
        np.asarray(attention, float),
        bounds,
        tuple(limit(*terms) for terms in limits),
        gini and GiniBound(gini),
        ListRules(quotas_of(rules.pop("max_per", ()), rules.pop("max_per_provider", None)), **rules),
        Cost(cost, 1.5, 4.0, 4.5),
    )
    groups, providers = tuple(np.zeros(len(bound.low)) for bound in bounds), np.zeros(N_PROVIDERS)
    prices = Prices(groups, (0,) * len(bounds), providers, np.zeros(N_ITEMS), providers, 0, scale=1)
    return Solution(constraints, prices)


def policy_of(*bounds, **settings):
    solution = solution_of(*bounds, **settings)
    return policy_from(solution, Attention.with_weights(solution.constraints.attention))


def full_policy(cost="ndcg"):
    """One with every kind of constraint."""
    limits = [("provider_floor", "female=0.5x"), ("provider_cap", "12%"), ("item_cap", "4x")]
    bounds = shares(credit="provider"), shares("region", below=0.02, above=np.inf)
    return policy_of(*bounds, limits=limits, gini=0.3, cost=cost, max_per_provider=2, max_changes=4)


def stream(n, seed=1):
    return APPEAL + np.random.default_rng(seed).normal(size=(n, N_ITEMS))


def serve(policy, scores):
    return np.array([policy.choose(IDS, row) for row in scores])


def exposure_of(lists, weights=None):
    """Each item's share."""
    units = np.outer(np.ones(len(lists)) if weights is None else weights, ATTENTION)
    return np.bincount(lists.ravel(), units.ravel(), N_ITEMS) / units.sum()


def shares_of(lists, counts=GENDER, weights=None):
    totals = exposure_of(lists, weights) @ (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))
    return totals / totals.sum()


def plain_lists(scores):
    return np.argsort(-scores, axis=1)[:, :K]


def figures_in(value, path=""):
    """A status as a flat mapping, which `pytest.approx` can compare."""
    if not isinstance(value, dict | list):
        return {path: value}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    return {
        key: figure
        for step, member in members
        for key, figure in figures_in(member, f"{path}.{step}").items()
    }


def gini_of(lists):
    shares = exposure_of(lists) @ SPLIT
    return np.abs(shares[:, None] - shares).mean() / (2 * shares.mean())
