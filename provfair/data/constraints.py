"""What `balance` is asked to meet, and the prices that meet it. A serving policy is made from the two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.options import parse_number
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Floats
from provfair.data.catalog import Catalog
from provfair.data.fields import Stored
from provfair.data.groups import Groups
from provfair.data.named_group import named_group
from provfair.data.target import Target

LimitKind = Literal["provider_floor", "provider_cap", "item_cap"]
LIMIT_KINDS: tuple[LimitKind, ...] = ("provider_floor", "provider_cap", "item_cap")
CostName = Literal["score", "relative", "ndcg"]

SPREAD_DEPTH = 100
"""A user's spread is the mean of their k best scores minus the score at this rank, or their last."""
SCALE_RANGE = 1e-150, 1e150
"""Within it, the product of two scales neither overflows nor vanishes."""


@dataclass(frozen=True)
class Amount:
    """A share of all exposure or, if `is_multiple`, a multiple of an even share."""

    value: float
    is_multiple: bool = False

    @classmethod
    def parse(cls, text: str, source: str) -> "Amount":
        """`source` is the marked option that gave the text.

        >>> Amount.parse("0.2x", "").share(among=100), Amount.parse("0.5%", "").share(among=100)
        (0.002, 0.005)
        """
        number = text.strip().lower()
        is_multiple = number.endswith(("x", "×"))
        try:
            value = parse_number(number[:-1] if is_multiple else number)
        except ValueError:
            value = math.nan
        if not (0 <= value <= 1 or (is_multiple and 0 <= value < math.inf)):
            raise OptionError(
                f"{source} takes a share of all exposure from 0 to 1, as 0.005 or 0.5%, or a multiple of an "
                f"even share, as 0.2x. It cannot read {quoted(text)}."
            )
        return cls(value, is_multiple)

    def share(self, among: int) -> float:
        return self.value / among if self.is_multiple else self.value


@dataclass(frozen=True, eq=False)
class Limit:
    """A floor or a cap on the exposure of each of some providers or items.

    Attributes:
        text: the option's value, as it was given.
        among: the number of providers or items that an even share is taken over.
        members: for each provider, or for an item cap each item, whether the limit applies to it.
        group: the attribute and the number of the group that the limit is for, if it names one.
    """

    kind: LimitKind
    text: str
    amount: Amount
    among: int
    members: Bools
    group: tuple[Groups, int] | None = None

    @property
    def share(self) -> float:
        """The limit as a share of all exposure."""
        return self.amount.share(self.among)

    @property
    def is_floor(self) -> bool:
        return self.kind == "provider_floor"


def require_providers(catalog: Catalog, name: str) -> None:
    if catalog.providers is None:
        raise OptionError(
            f"{option(name)} needs to know each item's providers. Give {option('providers', 'FILE')} a table "
            f"that names them, and if need be say where with {option('column', 'provider=NAME')}."
        )


def limit_of(kind: LimitKind, text: str, catalog: Catalog, attributes: Sequence[Groups]) -> Limit:
    """Read `[GROUP=]AMOUNT`. The group may be written `ATTRIBUTE:LABEL`."""
    label, has_group, number = text.rpartition("=")
    amount, of_items = Amount.parse(number, option(kind)), kind == "item_cap"
    if not of_items:
        require_providers(catalog, kind)
    if (amount.is_multiple or kind == "provider_floor") and any(groups.partial for groups in attributes):
        raise InputError(
            "The provider table seems to hold only the items that were recommended, and "
            f"{option(kind, text)} depends on all of them. Give {option('providers')} the whole catalog."
        )
    # Candidates outside the catalog do not count towards an even share, but a cap holds for them too.
    counted = catalog.listable if of_items else catalog.active_providers
    among = int(counted.sum()) or len(counted)
    members = np.ones(len(counted), np.bool_) if of_items else counted
    if not has_group:
        return Limit(kind, text, amount, among, members)
    ((by, name),) = named_group(label, {groups.by: groups.names for groups in attributes}, kind).items()
    groups = next(groups for groups in attributes if groups.by == by)
    group = groups.names.index(name)
    members = members & (groups.part(group) > 0 if of_items else catalog.providers_in(groups, group))
    if not members.any():
        raise OptionError(f"{option(kind)} names {quoted(label)}, and no provider is in that group.")
    return Limit(kind, text, amount, among, members, (groups, group))


@dataclass(frozen=True, eq=False)
class ShareBounds:
    """Each group's share of the labelled exposure is from `low` to `high`. An infinite end does not bind.

    Labelled items keep the share `min_labelled` of all exposure, so that no group's share is won by listing
    unlabelled items.
    """

    groups: Groups
    target: Target
    low: Floats
    high: Floats
    min_labelled: float = 0

    @property
    def is_exact(self) -> bool:
        return bool((self.low == self.high).all())

    def misses(self, shares: Floats) -> Floats:
        """How far each share is below (negative) or above (positive) its range."""
        return shares - np.clip(shares, self.low, self.high)


@dataclass(frozen=True)
class GiniBound:
    """The providers' Gini index is at most `high`. They keep the share `min_provided` of all exposure."""

    high: float
    min_provided: float = 0


@dataclass(frozen=True)
class ListRules:
    """What each list obeys. The plain top k is taken after excluded items are removed.

    A pinned slot comes first, and counts towards both limits. The limits come before `keep_top`.
    """

    max_per_provider: Annotated[int | None, Stored(1)] = None
    max_changes: int | None = None
    keep_top: int = 0


@dataclass(frozen=True)
class Cost:
    """The utility that stands in for a score, and whose loss is minimized.

    `score` is the score itself, and `relative` the score over the user's spread. `ndcg` is
    (1 − exp(−p·n)) ÷ IDCG(n), where p = softmax(`sharpness` × score) and n is the number of items that the
    user is expected to like. `typical_n` stands in for a user whose history is unknown, and
    `fitted_spread` is the median spread of the scores that the sharpness is for.
    """

    name: CostName = "score"
    sharpness: Annotated[float, Stored(high=SCALE_RANGE[1])] = 1
    typical_n: Annotated[float, Stored(high=1e12)] = 1
    fitted_spread: Annotated[float, Stored(*SCALE_RANGE)] = 1


@dataclass(frozen=True, eq=False)
class Constraints:
    """Everything that the lists must meet. `attention` has a weight for each of the k positions."""

    catalog: Catalog
    attention: Floats
    shares: tuple[ShareBounds, ...] = ()
    limits: tuple[Limit, ...] = ()
    gini: GiniBound | None = None
    rules: ListRules = ListRules()
    cost: Cost = Cost()


@dataclass(frozen=True, eq=False)
class Prices:
    """The constraints' Lagrange multipliers, in units of utility. A floor's is positive, a cap's negative.

    An item's boost is the sum of these, where t is the bound that binds each group:

    - for each attribute, if the item is labelled, `labelled` + Σ `groups` × (the group's part of it − t);
    - the mean over its providers of `providers` + `gini`, and `provided` if it has any;
    - its own entry in `items`.

    Attributes:
        groups, labelled: one for each of `Constraints.shares`.
        scale: the standard deviation of a typical user's best `SPREAD_DEPTH` utilities.
    """

    groups: tuple[Floats, ...]
    labelled: tuple[float, ...]
    providers: Floats
    items: Floats
    gini: Floats
    provided: float
    scale: float


@dataclass(frozen=True, eq=False)
class Solution:
    """The constraints as they were solved, with their prices. Shares out of reach are already relaxed."""

    constraints: Constraints
    prices: Prices
