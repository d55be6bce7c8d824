"""The share of exposure that each group should receive."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.options import each, parse_share
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.groups import NO_GROUPS, POPULARITY, Groups, label_key
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.slices import Slice, SliceRows

AskedTarget: TypeAlias = (
    str | Mapping[str, float] | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
)
"""The `target` option: texts or mappings, for all attributes or for those that they name."""

FREE, DEFAULT, BY_SLICE = "none", "default", "slices"
FAR_BELOW = 0.8
"""The four-fifths rule: a group with less of its target than this is harmed, however small it is."""
_WORDS = ("catalog", "equal", "interactions", FREE, DEFAULT)
# A label may hold commas, as in "Korea, South=0.1,Japan=0.2".
_NAMED_SHARE = re.compile(r"(.+?)=([^,=]+)(?:,|$)")
_ROUNDING = 1e-6
_DIGITS = 12
_TINY = 1e-15  # a weight that takes the rest only where no other group can


class Shares(NamedTuple):
    """Targets as rows × groups. Each of the `shares` is on target anywhere from `low` to `high`.

    `named` says which were given as a number or a range.
    """

    shares: Floats
    low: Floats
    high: Floats
    named: Bools

    @classmethod
    def of(cls, weights: Floats, low: Floats, high: Floats) -> "Shares":
        """Groups without a number, which have NaN, share the rest by their `weights`.

        >>> target = Shares.of(np.array([[1.0, 3, 6]]), np.array([[0.4, np.nan, np.nan]]), np.ones((1, 3)))
        >>> target.shares.round(2).tolist(), target.high.round(2).tolist()
        ([[0.4, 0.2, 0.4]], [[1.0, 0.6, 0.6]])
        """
        named = ~np.isnan(low)
        has_range = (low < high).any(axis=1, keepdims=True)
        low, high = np.where(named, low, 0), np.where(named, high, 1)
        shares = _shared_out(
            weights / np.maximum(weights.sum(axis=1, keepdims=True), _TINY) + _TINY, low, high
        )
        if not has_range.any():
            return cls(shares, shares, shares, named)
        # What the others must or may have bounds a group too.
        least = np.maximum(low, 1 + high - high.sum(axis=1, keepdims=True)).round(_DIGITS)
        most = np.minimum(high, 1 + low - low.sum(axis=1, keepdims=True)).round(_DIGITS)
        return cls(shares, np.where(has_range, least, shares), np.where(has_range, most, shares), named)

    @property
    def has_ranges(self) -> bool:
        return self.low is not self.high


def _shared_out(weights: Floats, low: Floats, high: Floats) -> Floats:
    """Shares in proportion to the weights, as far as the bounds allow (Bitran and Hax 1981)."""
    shares, is_free = low, low < high
    while True:
        rest, free = 1 - (shares * ~is_free).sum(axis=1, keepdims=True), weights * is_free
        trial = np.where(is_free, free * (rest / np.maximum(free.sum(axis=1, keepdims=True), _TINY)), shares)
        shares = np.minimum(np.maximum(trial, low), high)
        if not (moves := shares - trial).any():
            return shares.round(_DIGITS)
        is_free = is_free & ~((moves != 0) & (moves * moves.sum(axis=1, keepdims=True) >= 0))


@dataclass(eq=False)
class SliceTargets:
    """What gives each slice its own target, for one attribute.

    Attributes:
        named: the groups that keep their share of the default target in a slice that has no `ranges`.
        sizes: for each group, its weight among the items that the slice can show.
        ranges: for each group, its min and its max.
    """

    named: Ints
    sizes: SliceRows | None = None
    ranges: SliceRows | None = None

    @property
    def columns(self) -> list[str]:
        return [name for table in (self.sizes, self.ranges) if table for name in table.index.columns]

    def terms(self, keyed: Sequence[Slice], default: Floats) -> tuple[Floats, Floats, Floats]:
        """The arguments of `Shares.of` for these slices."""
        weights, low = np.tile(default, (len(keyed), 1)), np.full((len(keyed), len(default)), np.nan)
        low[:, self.named] = default[self.named]
        high = low.copy()
        if self.sizes:
            sizes = np.nan_to_num(self.sizes.of(keyed, len(default)))
            weights = np.where(sizes.any(axis=1, keepdims=True), sizes, weights)
        if self.ranges:
            ranges = self.ranges.of(keyed, 2 * len(default))
            has_row = ~np.isnan(ranges).all(axis=1)
            low[has_row], high[has_row] = ranges[has_row, ::2], ranges[has_row, 1::2]
        return weights, low, high


@dataclass(frozen=True, eq=False)
class ListTargets:
    """Each list's target: its row `of_list` among the `rows`, which the `tables` and the `default` give.

    `label_rows` has the row of `SliceLabels.of_items` that goes with each.
    """

    tables: SliceTargets
    default: Floats
    of_list: Ints
    rows: Shares
    label_rows: Ints


@dataclass(frozen=True, eq=False)
class Target:
    """`shares` add up to 1. `named` are the groups whose share was given as a number.

    `only` is the one group that has to meet its share, if the `group` option names one. A target that
    `is_free` is measured against, but not aimed at. `bound` are the groups whose disparity is measured, if a
    policy holds only some to their shares. Where each list has its own, `by_list` gives them, and
    `shares` are their mean.
    """

    name: str
    shares: Floats
    named: tuple[int, ...] = ()
    only: int | None = None
    is_free: bool = False
    bound: tuple[int, ...] = ()
    by_list: ListTargets | None = None

    @property
    def title(self) -> str:
        """What results call it."""
        return BY_SLICE if self.by_list else self.name

    @property
    def as_row(self) -> Shares:
        shares = self.shares[None]
        return Shares(shares, shares, shares, np.isin(np.arange(len(self.shares)), self.named)[None])

    def signatures_in(self, groups: Groups, first: int, lists: Ranked) -> Ints:
        """Each slot's signature, in a block of lists whose first has this number."""
        of_items = groups.slice_labels.of_items
        if groups.by_slice is None or self.by_list is None:
            return np.asarray(of_items[-1].take(lists.items))
        rows = self.by_list.label_rows[self.by_list.of_list[first : first + lists.n_users]]
        return of_items[np.repeat(rows, lists.lengths), lists.items]

    def labelled(self, groups: Groups, first: int, lists: Ranked) -> tuple[Groups, Ranked]:
        """The attribute and a block of lists. Where labels depend on the slice, signatures stand for
        items."""
        if groups.by_slice is None:
            return groups, lists
        return groups.signatures, replace(lists, items=self.signatures_in(groups, first, lists))


@dataclass
class _Request:
    """What the option says of one attribute."""

    groups: Groups
    words: set[str] = field(default_factory=set)
    shares: list[tuple[str, str]] = field(default_factory=list)


def resolve_target(asked: AskedTarget, groups: Groups, train: Interactions) -> Target:
    return resolve_targets(asked, [groups], train)[0]


def resolve_targets(asked: AskedTarget, attributes: Sequence[Groups], train: Interactions) -> list[Target]:
    """Each attribute's shares. A word without an attribute holds for all that are given nothing else."""
    if not any(attributes):
        if set(map(str, each(asked))) - {FREE, DEFAULT}:
            raise OptionError(f"{option('target')} needs groups. {NO_GROUPS}")
        return [Target("catalog", np.empty(0), is_free=FREE in each(asked)) for _ in attributes]
    requests, general = [_Request(groups) for groups in attributes], set()
    for member in each(asked):
        if isinstance(member, str) and member in _WORDS:
            general.add(member)
        else:
            _add_value(member, requests)
    unspecified = [request for request in requests if not (request.words or request.shares)]
    for request in unspecified or requests:
        request.words |= general
    return [_resolved(request, train) for request in requests]


def _add_value(member: str | Mapping[str, Any], requests: Sequence[_Request]) -> None:
    """Parse one value of `--target`, and add it to the request of each attribute that it concerns."""
    if (
        isinstance(member, str)
        and (word := member.rpartition(":")[2].strip()) in _WORDS
        and "=" not in member
    ):
        _named(member.rpartition(":")[0], requests).words.add(word)
        return
    if not isinstance(member, Mapping) and (
        not isinstance(member, str) or not member or _NAMED_SHARE.sub("", member)
    ):
        first = requests[0].groups
        label = f"{first.by}:{first.names[0]}" if len(requests) > 1 else first.names[0]
        raise OptionError(
            f"{option('target')} takes catalog, equal, interactions, none, or shares such as "
            f"{quoted(label + '=0.1')}, not {quoted(member)}."
        )
    latest = None
    for label, share in _NAMED_SHARE.findall(member) if isinstance(member, str) else member.items():
        request, group = _owner(str(label), requests, latest)
        latest = request if group != str(label) else latest
        request.shares.append((group, str(share)))


def _named(name: str, requests: Sequence[_Request]) -> _Request:
    for request in requests:
        if label_key(request.groups.by) == label_key(name):
            return request
    raise OptionError(
        f"{option('target')} names the attribute {quoted(name)}, and the groups here are by "
        f"{sample((request.groups.by for request in requests), 12)}. Check it against {option('by')}."
    )


def _owner(label: str, requests: Sequence[_Request], latest: _Request | None) -> tuple[_Request, str]:
    """A label's attribute, and the label without its prefix. `latest` is the last attribute prefixed."""
    if latest and latest.groups.find(label) is not None:
        return latest, label
    having = [request for request in requests if request.groups.find(label) is not None]
    if len(having) == 1:
        return having[0], label
    if having:
        raise OptionError(
            f"{option('target')} names {quoted(label)}, which is a group of "
            f"{' and of '.join(quoted(request.groups.by) for request in having)}. Say which, as in "
            f"{quoted(f'{having[0].groups.by}:{label}=0.1')}."
        )
    for request, rest in _prefixed(label, requests):
        return request, rest
    if len(requests) == 1:
        return requests[0], label
    known = "; ".join(f"by {quoted(r.groups.by)}, {sample(r.groups.names, 8)}" for r in requests)
    raise OptionError(
        f"{option('target')} names {quoted(label)}, which is no group. The groups are: {known}."
    )


def _prefixed(label: str, requests: Sequence[_Request]) -> Iterator[tuple[_Request, str]]:
    """The ways to split `attribute:label`, longest attribute first, since names may hold colons too."""
    for colon in reversed([place for place, letter in enumerate(label) if letter == ":"]):
        for request in requests:
            if label_key(request.groups.by) == label_key(label[:colon]):
                yield request, label[colon + 1 :]


def _resolved(request: _Request, train: Interactions) -> Target:
    groups = request.groups
    if len(request.words) + bool(request.shares) > 1:
        given = [*sorted(request.words), *(f"{label}={share}" for label, share in request.shares[:1])]
        raise OptionError(
            f"{option('target')} gives {quoted(groups.by)} both {given[0]} and {given[1]}. Keep one."
        )
    if not groups.count_items().any() and groups.excluded is not None:
        raise InputError(f"{option('exclude')} leaves no item that has a group of {quoted(groups.by)}.")
    if request.shares:
        return _from_shares(request.shares, groups)
    default = "equal" if groups.by == POPULARITY else "catalog"
    word = next(iter(request.words), default)
    if word in (FREE, DEFAULT):
        return replace(_from_word(default, groups, train), is_free=word == FREE)
    return _from_word(word, groups, train)


def _from_word(word: str, groups: Groups, train: Interactions) -> Target:
    if word == "catalog":
        return Target(word, groups.catalog_shares)
    if word == "equal":
        present = np.ones(len(groups)) if groups.excluded is None else groups.count_items() > 0
        return Target(word, present / present.sum())
    counts = train.item_counts(len(groups.labelled))
    if (shares := groups.shares(counts if groups.excluded is None else counts * ~groups.excluded)) is None:
        raise OptionError(
            f"{option('target', 'interactions')} needs interactions with labelled items: give "
            f"{option('train')}."
        )
    return Target(word, shares)


def _from_shares(pairs: list[tuple[str, str]], groups: Groups) -> Target:
    named: dict[int, float] = {}
    for label, text in pairs:
        group = groups.index(label, option("target"))
        if group in named:
            raise OptionError(f"{option('target')} names {quoted(label)} twice.")
        named[group] = parse_share(label, text, option("target"))

    shares = groups.catalog_shares.copy()
    shares[list(named)] = 0
    total = sum(named.values())
    if total > 1 + _ROUNDING or (not shares.any() and total < 1 - _ROUNDING):
        raise OptionError(
            f"The shares in {option('target')} add up to {total:g}. Make them add up to 1, or to less and "
            "leave out the groups that share the rest."
        )
    if shares.any():
        shares *= max(1 - total, 0) / shares.sum()
    shares[list(named)] = list(named.values())
    name = ",".join(f"{groups.names[group]}={share:g}" for group, share in named.items())
    return Target(name, shares / shares.sum(), tuple(named))


def harm_of(shares: Floats, targets: Floats) -> Floats:
    """Each group's absolute shortfall × relative shortfall. The highest decides which group is named.

    The shortfall alone would always name a large group, and the ratio alone a group of one item.
    """
    harm: Floats = np.maximum(targets - shares, 0) ** 2 / np.where(targets > 0, targets, 1)
    return harm
