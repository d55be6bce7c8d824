"""What `balance` is asked to meet, and the prices that meet it. A serving policy is made from the two."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K
from provfair.core.options import parse_number
from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted, suggestion
from provfair.data.arrays import Bools, Floats, Ints, Sparse, gini_index, identity, side_by_side
from provfair.data.catalog import Catalog, Classes, Providers
from provfair.data.fields import Stored
from provfair.data.groups import Groups, label_key, named_group
from provfair.data.slices import Pool
from provfair.data.target import Shares, Target

LimitKind = Literal["provider_floor", "provider_cap", "item_cap"]
LIMIT_KINDS: tuple[LimitKind, ...] = ("provider_floor", "provider_cap", "item_cap")
CostName = Literal["score", "relative", "ndcg"]

PROVIDER = "provider"
MAX_MISS = 1e-4
"""A group's share this near an exact target has met it. A tolerance, a floor or a cap allows no miss."""
ROUNDING = 1e-9
"""A miss of this size comes from the order of a sum."""
NAMED = 8
"""The most groups, providers or items that a message names."""
SPREAD_DEPTH = 100
"""A user's spread is the mean of their k best scores minus the score at this rank, or their last."""
SCALE_RANGE = 1e-150, 1e150
"""Within it, the product of two scales neither overflows nor vanishes."""
_TYPICAL_LISTS, _SMALL_SHARE = 2, 5e-4  # the most that `one_list_of` gives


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
class Status:
    """How some exposure stands against one constraint.

    Attributes:
        achieved: the figure that the constraint bounds, such as the least exposure of any provider.
        exposure: that of each group, provider or item.
        outside: whether each of those breaks the constraint.
    """

    is_met: bool
    achieved: float
    exposure: Floats
    outside: Bools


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

    @property
    def on_items(self) -> bool:
        return self.kind == "item_cap"

    @property
    def noun(self) -> str:
        return "item" if self.on_items else "provider"

    @property
    def option(self) -> str:
        return option(self.kind, self.text)

    def ids(self, catalog: Catalog) -> Sequence[str]:
        return catalog.items if self.on_items or catalog.providers is None else catalog.providers.ids

    def rows(self, catalog: Catalog) -> tuple[Sparse, Floats, Floats]:
        """Items × members: each one's part of each item. Then each member's floor and cap."""
        parts = (
            identity(len(catalog.items))
            if self.on_items or not catalog.providers
            else catalog.providers.parts
        )
        low = np.where(self.members & self.is_floor, self.share, 0)
        return parts, low, np.where(self.members & (not self.is_floor), self.share, 1)

    def check(self, catalog: Catalog, item_shares: Floats) -> Status:
        exposure = (
            item_shares if self.on_items or not catalog.providers else catalog.providers.totals(item_shares)
        )
        sign = -1 if self.is_floor else 1
        outside = self.members & (sign * (exposure - self.share) > ROUNDING * self.share)
        return Status(
            not outside.any(), sign * float((sign * exposure[self.members]).max()), exposure, outside
        )

    def facts(self, status: Status) -> dict[str, Any]:
        asked = {"constraint": self.kind, "text": self.text, "asked": self.share, "achieved": status.achieved}
        return asked | {
            "members": int(self.members.sum()),
            "outside": int(status.outside.sum()),
            "met": status.is_met,
        }

    def outcome(self, before: Status, after: Status, brief: bool) -> str:
        n_members = int(self.members.sum())
        n_before, n_after = (n_members - int(status.outside.sum()) for status in (before, after))
        members = f"{'all' if after.is_met else f'{n_after:,} of'} {count(n_members, self.noun)}"
        line = f"{self.option}: {members} {'meets' if n_after == 1 else 'meet'} it; {n_before:,} did before."
        extreme = f"The {'least' if self.is_floor else 'most'} that one gets is {self._nearest(after)}."
        return line if brief else f"{line} {extreme}"

    def miss(self, catalog: Catalog, status: Status) -> str:
        return (
            f"{self.option} is missed for {count(int(status.outside.sum()), self.noun)}: "
            f"{self.named(catalog, status.outside, status.exposure)}. The nearest found is "
            f"{self._nearest(status)}."
        )

    def named(self, catalog: Catalog, outside: Bools, exposure: Floats) -> str:
        """The providers or items that are furthest outside the limit."""
        names = None if self.on_items or not catalog.providers else catalog.providers.names
        numbers, ids = np.flatnonzero(outside), self.ids(catalog)
        worst = numbers[np.argsort(exposure[numbers] * (1 if self.is_floor else -1), kind="stable")]
        return first_few(
            (
                f"{quoted(names[n])} ({quoted(ids[n])})" if names and names[n] else quoted(ids[n])
                for n in worst
            ),
            NAMED,
        )

    def _nearest(self, status: Status) -> str:
        """What was achieved, in the limit's unit and to three digits, rounded so that it would hold."""
        value = status.achieved * (self.among if self.amount.is_multiple else 100)
        unit = 10.0 ** (np.floor(np.log10(value or 1)) - 2)
        rounded = np.floor(value / unit + 1e-6) if self.is_floor else np.ceil(value / unit - 1e-6)
        return f"{rounded * unit:.3g}{'x' if self.amount.is_multiple else '%'}"


def require_providers(catalog: Catalog, name: str) -> Providers:
    if catalog.providers is None:
        raise OptionError(
            f"{option(name)} needs to know each item's providers. Give {option('providers', 'FILE')} a table "
            f"that names them, and if need be say where with {option('column', 'provider=NAME')}."
        )
    return catalog.providers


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


@dataclass(frozen=True)
class Slack:
    """The options that turn a target into bounds."""

    tolerance: Annotated[float, Stored(high=1)] = 0
    at_least: bool = False

    def bounds(self, target: Shares, only: int | None) -> tuple[Floats, Floats]:
        """Each row's lowest and highest shares. `only` is the one group that is held, if any."""
        low, high = target.low - self.tolerance, target.high + self.tolerance
        numbers = np.arange(low.shape[1])
        # With two groups, either one's share determines the other's.
        if only is not None and (self.at_least or len(numbers) > 2):
            low, high = np.where(numbers == only, low, -np.inf), np.where(numbers == only, high, np.inf)
        if self.at_least:
            if only is None:
                # A floor under the groups that share the rest would be a cap on the named ones.
                low = np.where(target.named | ~target.named.any(axis=1, keepdims=True), low, -np.inf)
            # Floors that add up to 1 are an exact target, and the search is faster when it knows that.
            uncapped = np.where(low.sum(axis=1, keepdims=True) > 1 - ROUNDING, low, np.inf)
            high = np.where((target.low < target.high).any(axis=1, keepdims=True), high, uncapped)
        return low, high

    def of_all_lists(self, groups: Groups, target: Target) -> "ShareBounds":
        low, high = self.bounds(target.as_row, target.only)
        return ShareBounds(groups, target, low[0], high[0])


def one_list_of(heaviest: float, n_lists: float) -> float:
    """A list's share of some exposure. A few huge users excuse no miss where the others are many."""
    return float(min(heaviest, max(_TYPICAL_LISTS / n_lists, _SMALL_SHARE)))


@dataclass(frozen=True, eq=False)
class ShareBounds:
    """Each group's share of the labelled exposure is from `low` to `high`. An infinite end does not bind.

    Labelled items keep the share `min_labelled` of all exposure, so that no group's share is won by listing
    unlabelled items.

    Attributes:
        pool: the slices that it is for, or None for all the lists.
        size: the pool's part of all the traffic. `one_list` is a list's part of the pool's.
        precision: how far an exact target may be missed. In a small pool, that is its smallest slot.
    """

    groups: Groups
    target: Target
    low: Floats
    high: Floats
    min_labelled: float = 0
    pool: Pool | None = None
    size: float = 1
    one_list: float = 0
    precision: float = MAX_MISS

    @property
    def is_exact(self) -> bool:
        return bool((self.low == self.high).all())

    def misses(self, shares: Floats) -> Floats:
        """How far each share is below (negative) or above (positive) its range."""
        return shares - np.clip(shares, self.low, self.high)

    @property
    def allowed_miss(self) -> float:
        """Only an exact target may be missed by more than rounding."""
        return self.precision if (self.low == self.high).any() else ROUNDING

    def check(self, shares: Floats) -> Status:
        misses = np.abs(self.misses(shares))
        return Status(
            bool(misses.max() <= self.allowed_miss), float(misses.max()), shares, misses > self.allowed_miss
        )

    def facts(self, status: Status) -> dict[str, Any]:
        asked: dict[str, Any] = {"constraint": "target", "by": self.groups.by, "asked": self.target.title}
        asked |= {"slice": dict(self.pool.slice), "rare": self.pool.rare} if self.pool else {}
        return asked | {"miss": status.achieved, "met": status.is_met}


@dataclass(frozen=True)
class GiniBound:
    """The providers' Gini index is at most `high`. They keep the share `min_provided` of all exposure."""

    high: float
    min_provided: float = 0

    @property
    def option(self) -> str:
        return option("max_gini", f"{self.high:g}")

    def check(self, catalog: Catalog, item_shares: Floats) -> Status:
        assert catalog.providers is not None
        exposure = catalog.providers.totals(item_shares)[catalog.active_providers]
        index = gini_index(exposure)
        return Status(index <= self.high + ROUNDING, index, exposure, np.zeros(len(exposure), np.bool_))

    def facts(self, status: Status) -> dict[str, Any]:
        return {
            "constraint": "max_gini",
            "asked": self.high,
            "achieved": status.achieved,
            "met": status.is_met,
        }

    def outcome(self, before: Status, after: Status, brief: bool) -> str:
        return f"{self.option}: provider Gini {before.achieved:.4f} → {after.achieved:.4f}."

    def miss(self, catalog: Catalog, status: Status) -> str:
        return f"{self.option} is missed. The nearest found is {status.achieved:.4f}."


@dataclass(frozen=True)
class Quota:
    """No list has more than `most` items of one class. The classes are the values of the column `by`."""

    by: str
    most: Annotated[int, Stored(1)]

    @classmethod
    def parse(cls, text: str) -> "Quota":
        """
        >>> Quota.parse("Genre = 2")
        Quota(by='genre', most=2)
        """
        by, _, most = (part.strip() for part in text.rpartition("="))
        if not (by and most.isdecimal() and len(most) < 10 and 1 <= int(most) <= MAX_K):
            raise OptionError(
                f"{option('max_per')} takes a column and a whole number from 1 to {MAX_K:,}, as in genre=2. "
                f"It cannot read {quoted(text)}."
            )
        return cls(label_key(by), int(most))

    @property
    def option(self) -> str:
        if self.by == PROVIDER:
            return option("max_per_provider", self.most)
        return option("max_per", f"{self.by}={self.most}")

    def classes(self, catalog: Catalog) -> Classes:
        """An attribute's groups serve as classes too."""
        if self.by == PROVIDER and self.by not in catalog.classes:
            return require_providers(catalog, "max_per_provider")
        found = {label_key(groups.by): Classes.of_groups(groups) for groups in catalog.attributes} | dict(
            catalog.classes
        )
        if self.by not in found:
            raise OptionError(
                f"{option('max_per')} needs each item's {quoted(self.by)}. Give "
                f"{option('providers', 'FILE')} a table that has that column.{suggestion(self.by, found)}"
            )
        if not len(found[self.by].ids):
            raise InputError(
                f"{option('max_per')} would change nothing, since no item has a {quoted(self.by)}."
            )
        return found[self.by]


def quotas_of(max_per: Sequence[str], max_per_provider: int | None = None) -> tuple[Quota, ...]:
    """From the two options. The strictest quota on a column counts."""
    quotas = [
        *([] if max_per_provider is None else [Quota(PROVIDER, max_per_provider)]),
        *map(Quota.parse, max_per),
    ]
    return tuple(
        dict.fromkeys(
            Quota(quota.by, min(other.most for other in quotas if other.by == quota.by)) for quota in quotas
        )
    )


@dataclass(frozen=True)
class ListRules:
    """What each list obeys. The plain top k is taken after excluded items are removed.

    A pinned slot comes first, and counts towards the quotas and `max_changes`. Those come before `keep_top`.
    """

    quotas: tuple[Quota, ...] = ()
    max_changes: int | None = None
    keep_top: int = 0

    @property
    def options(self) -> list[str]:
        """The options that set these rules."""
        options = [quota.option for quota in self.quotas]
        if self.max_changes is not None:
            options.append(option("max_changes", self.max_changes))
        return [*options, option("keep_top", self.keep_top)] if self.keep_top else options

    @property
    def promises(self) -> list[str]:
        """What each list does, in words."""
        promises = [f"has at most {count(quota.most, 'item')} of one {quota.by}" for quota in self.quotas]
        if self.max_changes is not None:
            promises.append(f"has at most {count(self.max_changes, 'new item')}")
        return [*promises, f"keeps its top {self.keep_top}"] if self.keep_top else promises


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
    slack: Slack = Slack()

    @property
    def on_items(self) -> list[Limit | GiniBound]:
        """Those that are checked on each item's exposure."""
        return [*self.limits, *filter(None, [self.gini])]

    @cached_property
    def quota_classes(self) -> tuple[Sparse, Ints]:
        """Items × the classes of all quotas, and the most items of each class that a list may have."""
        tables = [(quota.classes(self.catalog).items, quota.most) for quota in self.rules.quotas]
        most = np.repeat([most for _, most in tables], [table.shape[1] for table, _ in tables]).astype(
            np.int32
        )
        return side_by_side([table for table, _ in tables], len(self.catalog.items)), most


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
