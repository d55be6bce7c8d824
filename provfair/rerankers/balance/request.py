"""From the options of `balance` to its constraints."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from provfair.core.errors import InputError, OptionError, UnreachableError
from provfair.core.spelling import option
from provfair.data.catalog import Catalog
from provfair.data.constraints import (
    LIMIT_KINDS,
    ROUNDING,
    Constraints,
    GiniBound,
    Limit,
    ShareBounds,
    limit_of,
    require_providers,
)
from provfair.data.groups import Groups
from provfair.data.target import Target
from provfair.rerankers.base import Problem

if TYPE_CHECKING:
    from provfair.rerankers.balance import Balance


def constraints_of(method: "Balance", problem: Problem) -> Constraints:
    catalog, aims = problem.run.catalog, [(g, target) for g, target in problem.aims if not target.is_free]
    if method.max_gini is not None:
        require_providers(catalog, "max_gini")
    for quota in method.rules.quotas:
        quota.classes(catalog)
    if method.max_gini is not None and any(groups.partial for groups, _ in problem.aims):
        raise InputError(
            "The provider table seems to hold only the items that were recommended, and the Gini index "
            f"depends on all providers. Give {option('providers')} the whole catalog."
        )
    if not aims and (unused := [name for name in ("tolerance", "at_least") if getattr(method, name)]):
        raise OptionError(f"{option(unused[0])} applies to the groups' targets, and there are none here.")
    if method.keep_top > problem.k:
        raise OptionError(
            f"{option('keep_top', method.keep_top)} is more than the lists' length of {problem.k}."
        )
    attributes = list(
        {groups.by: groups for groups in (*catalog.attributes, *(g for g, _ in problem.aims))}.values()
    )
    limits = tuple(
        limit_of(kind, text, catalog, attributes) for kind in LIMIT_KINDS for text in getattr(method, kind)
    )
    _refuse_contradictions(limits, method.best_effort)
    if not method.best_effort:
        _refuse_low_caps(limits, catalog)
    return Constraints(
        catalog,
        problem.attention.weights(problem.k),
        tuple(_share_bounds(groups, target, method.tolerance, method.at_least) for groups, target in aims),
        limits,
        None if method.max_gini is None else GiniBound(method.max_gini),
        method.rules,
    )


def _share_bounds(groups: Groups, target: Target, tolerance: float, at_least: bool) -> ShareBounds:
    low, high = target.shares - tolerance, target.shares + tolerance
    numbers = np.arange(len(low))
    # With two groups, either one's share determines the other's.
    if target.only is not None and (at_least or len(numbers) > 2):
        low, high = np.where(numbers == target.only, [low, high], [[-np.inf], [np.inf]])
    if at_least:
        if target.named and target.only is None:
            # A floor under the groups that share the rest would be a cap on the named ones.
            low = np.where(np.isin(numbers, target.named), low, -np.inf)
        # Floors that add up to 1 are an exact target, and the search is faster when it knows that.
        high = low if low.sum() > 1 - ROUNDING else np.full_like(high, np.inf)
    return ShareBounds(groups, target, low, high)


def _refuse_contradictions(limits: Sequence[Limit], best_effort: bool) -> None:
    """Refuse floors above caps, and floors that need more exposure than there is, before any solving."""
    floors = [limit for limit in limits if limit.is_floor]
    for floor, cap in product(floors, (limit for limit in limits if limit.kind == "provider_cap")):
        if floor.share > cap.share and (floor.members & cap.members).any():
            raise OptionError(f"{floor.option} is above {cap.option}.")
    needed = float(np.max([limit.members * limit.share for limit in floors], axis=0).sum()) if floors else 0
    if needed > 1 + ROUNDING and not best_effort:
        raise UnreachableError(
            f"{' and '.join(limit.option for limit in floors)} would take {needed:.0%} of "
            "all exposure. The nearest that all providers can have is an even share, 1x."
        )


def _refuse_low_caps(limits: Sequence[Limit], catalog: Catalog) -> None:
    """Refuse caps on every item that leave some exposure with nowhere to go."""
    all_provided = catalog.providers is not None and np.diff(catalog.providers.links.indptr).all()
    for kind in ("item_cap", "provider_cap") if all_provided else ("item_cap",):
        if not (caps := [limit for limit in limits if limit.kind == kind]):
            continue
        counted = catalog.active_providers if kind == "provider_cap" else slice(None)
        allowed = np.min([np.where(cap.members, cap.share, 1) for cap in caps], axis=0)[counted].sum()
        if allowed < 1 - ROUNDING:
            raise UnreachableError(
                f"{' and '.join(cap.option for cap in caps)} would allow only {allowed:.1%} of "
                "all exposure. The lowest cap that all can have is an even share, 1x."
            )
