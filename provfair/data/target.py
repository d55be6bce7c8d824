"""The share of exposure that each group should receive."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.options import parse_share
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Floats
from provfair.data.groups import NO_GROUPS, POPULARITY, Groups
from provfair.data.interactions import Interactions

# A label may hold commas, as in "Korea, South=0.1,Japan=0.2".
_NAMED_SHARE = re.compile(r"(.+?)=([^,=]+)(?:,|$)")
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Target:
    """`shares` add up to 1. `named` are the groups whose share was given as a number.

    `only` is the one group that has to meet its share, if the `group` option names one.
    """

    name: str
    shares: Floats
    named: tuple[int, ...] = ()
    only: int | None = None


def resolve_target(asked: str | Mapping[str, float] | None, groups: Groups, train: Interactions) -> Target:
    """The shares that the `target` option asks for."""
    if asked is not None and not groups:
        raise OptionError(f"{option('target')} needs groups. {NO_GROUPS}")
    if asked is None:
        asked = "equal" if groups.by == POPULARITY else "catalog"
    if isinstance(asked, Mapping):
        return _from_shares([(str(label), str(share)) for label, share in asked.items()], groups)
    if asked == "catalog":
        return Target(asked, groups.catalog_shares)
    if asked == "equal":
        return Target(asked, np.full(len(groups), 1 / len(groups)))
    if asked == "interactions":
        if (shares := groups.shares(train.item_counts(len(groups.labelled)))) is None:
            raise OptionError(
                f"{option('target', 'interactions')} needs interactions with labelled items: give "
                f"{option('train')}."
            )
        return Target(asked, shares)
    if not isinstance(asked, str) or not asked or _NAMED_SHARE.sub("", asked):
        raise OptionError(
            f"{option('target')} takes catalog, equal, interactions, or shares such as "
            f"{quoted(groups.names[0] + '=0.1')}, not {quoted(asked)}."
        )
    return _from_shares(_NAMED_SHARE.findall(asked), groups)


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
