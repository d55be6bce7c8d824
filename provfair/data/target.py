"""The share of exposure that each group should receive."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.options import each, parse_share
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.arrays import Floats
from provfair.data.groups import NO_GROUPS, POPULARITY, Groups, label_key
from provfair.data.interactions import Interactions

AskedTarget: TypeAlias = (
    str | Mapping[str, float] | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
)
"""The `target` option: texts or mappings, for all attributes or for those that they name."""

FREE, DEFAULT = "none", "default"
_WORDS = ("catalog", "equal", "interactions", FREE, DEFAULT)
# A label may hold commas, as in "Korea, South=0.1,Japan=0.2".
_NAMED_SHARE = re.compile(r"(.+?)=([^,=]+)(?:,|$)")
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Target:
    """`shares` add up to 1. `named` are the groups whose share was given as a number.

    `only` is the one group that has to meet its share, if the `group` option names one. A target that
    `is_free` is measured against, but not aimed at. `bound` are the groups whose disparity is measured, if a
    policy holds only some to their shares.
    """

    name: str
    shares: Floats
    named: tuple[int, ...] = ()
    only: int | None = None
    is_free: bool = False
    bound: tuple[int, ...] = ()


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
