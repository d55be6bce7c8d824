"""From the options of `balance` to its constraints, and to the further candidates that its quotas need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import scipy

from provfair.core.errors import InputError, OptionError, UnreachableError
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats, Ints, Sparse, cell_rows, distinct_rows, offsets_of
from provfair.data.catalog import Catalog
from provfair.data.constraints import (
    LIMIT_KINDS,
    PROVIDER,
    ROUNDING,
    Constraints,
    GiniBound,
    Limit,
    Slack,
    limit_of,
    require_providers,
)
from provfair.data.ranked import Ranked
from provfair.rerankers.balance.layers import Layer
from provfair.rerankers.balance.one_list import RuleFaults
from provfair.rerankers.base import Problem
from provfair.rerankers.shared import joined, listed_pairs, map_unseen_scores, seen_pairs
from provfair.runtime.jit import lean_kernel

if TYPE_CHECKING:
    from provfair.rerankers.balance import Balance

_BEST_PER_SLOT, _BEST_OF_GROUP_PER_SLOT = 4, 2  # spare ones, for items that are in several classes
_SPARE = 3  # times k: with fewer usable candidates, a user has little choice


def constraints_of(method: "Balance", problem: Problem, layers: Sequence[Layer]) -> Constraints:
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
    slack, attention = Slack(method.tolerance, method.at_least), problem.attention.weights(problem.k)
    shares = [bounds for layer in layers for bounds in layer.bounds(slack, attention)]
    return Constraints(
        catalog,
        attention,
        tuple(shares or (slack.of_all_lists(groups, target) for groups, target in aims)),
        limits,
        None if method.max_gini is None else GiniBound(method.max_gini),
        method.rules,
        slack=slack,
    )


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


def with_other_classes(problem: Problem, constraints: Constraints) -> Problem:
    """With the best candidates that the quotas let into one list, overall and of each group.

    A user's stored candidates may all come from a few large providers or genres.
    """
    (classes, most), factors = constraints.quota_classes, problem.run.factors
    if factors is None or most.min(initial=problem.k) >= problem.k:
        return problem
    n_items = len(factors.items)
    parts = [bounds.groups.parts[:n_items] for bounds in constraints.shares]
    # Items compete only with those that have the same classes and groups.
    _, kind_of = distinct_rows(scipy.sparse.hstack([classes[:n_items], *parts], "csr"))
    by_kind = offsets_of(np.bincount(kind_of)), np.argsort(kind_of, kind="stable")
    allowed_of_item = np.full(classes.shape[0], problem.k)
    np.minimum.at(allowed_of_item, cell_rows(classes), most[classes.indices])
    limits = allowed_of_item[by_kind[1][by_kind[0][:-1]]]
    pools: list[tuple[Ints, int]] = [(np.arange(n_items), _BEST_PER_SLOT * problem.k)]
    pools += [(members, _BEST_OF_GROUP_PER_SLOT * problem.k) for members in _members(parts)]

    def of_block(users: Ints, scores: Floats) -> tuple[Ints, Ints, Floats]:
        allowed, is_new = np.full_like(scores, -np.inf), np.zeros(scores.shape, np.bool_)
        _move_best(scores, allowed, *by_kind, limits)
        for items, n in pools:
            best = np.argpartition(allowed[:, items], -min(n, len(items)))[:, -n:]
            np.put_along_axis(is_new, items[best], True, axis=1)
        rows, items = np.nonzero(is_new & (allowed > -np.inf))
        return users[rows], items.astype(np.int32), allowed[rows, items]

    candidates = problem.candidates
    lacking = _lacking_users(listed_pairs(candidates, problem.run.shape[1]), constraints, problem.k)
    if not len(lacking):
        return problem
    blocks = map_unseen_scores(of_block, problem, lacking, seen_pairs(problem))
    users, items, scores = map(np.concatenate, zip(*blocks, strict=True))
    more = Ranked(offsets_of(np.bincount(users, minlength=candidates.n_users)), items, scores)
    return replace(problem, candidates=joined(candidates, more, problem.run.shape[1]))


def _lacking_users(listed: Sparse, constraints: Constraints, k: int) -> Ints:
    """Those whose stored candidates leave little choice under the quotas. Scoring everyone takes long."""
    by_item = listed.tocsc()
    quotas = [(quota.classes(constraints.catalog).parts, quota.most) for quota in constraints.rules.quotas]

    def usable(items: Ints) -> Floats:
        offered = by_item[:, items]
        under_each = [
            (offered @ parts[items]).minimum(most).sum(axis=1) + offered @ (np.diff(parts.indptr)[items] == 0)
            for parts, most in quotas
        ]
        return np.asarray(np.min(under_each, axis=0))

    is_lacking = usable(np.arange(listed.shape[1])) < _SPARE * k
    for bounds in constraints.shares:
        by_group = bounds.groups.parts.tocsc()
        for items, share in zip(
            np.split(by_group.indices, by_group.indptr[1:-1]), bounds.target.shares, strict=True
        ):
            is_lacking |= usable(items) < np.minimum(by_item[:, items].sum(axis=1), k * share + 1) - 1e-6
    return np.flatnonzero(is_lacking & (np.diff(listed.indptr) > 0))


def _members(attributes: list[Sparse]) -> Iterator[Ints]:
    """Each group's items."""
    for parts in attributes:
        by_group = parts.tocsc()
        yield from filter(len, np.split(by_group.indices, by_group.indptr[1:-1]))


@lean_kernel
def _move_best(scores: Floats, allowed: Floats, offsets: Ints, items: Ints, limits: Ints) -> None:
    """Move each user's best scores of each kind of item to `allowed`, as many as the kind's limit."""
    for user in range(len(scores)):
        for kind in range(len(limits)):
            for _ in range(min(limits[kind], offsets[kind + 1] - offsets[kind])):
                best = items[offsets[kind]]
                for item in items[offsets[kind] : offsets[kind + 1]]:
                    if scores[user, item] > scores[user, best]:
                        best = item
                allowed[user, best] = max(allowed[user, best], scores[user, best])
                scores[user, best] = -np.inf


def rule_notes(method: "Balance", problem: Problem, faults: RuleFaults, has_shared_items: bool) -> list[str]:
    notes = []
    if faults.pins_past_end:
        raise InputError(
            f"In {count(faults.pins_past_end, 'list')}, an item is pinned past the end: there are "
            f"{problem.k} positions, or fewer if the user has too few candidates. Raise {option('k')}, or "
            "move the pins."
        )
    if faults.conflicts:
        names = method.rules.options
        if problem.candidates.pins is not None:
            names.append("the pinned items")
        # Filling a list from the top is sure to find a full one only if each item is in one class.
        verdict = "were not all met" if has_shared_items else "cannot all hold"
        notes.append(f"{' and '.join(names)} {verdict} in {count(faults.conflicts, 'full list')}.")
        if not method.best_effort:
            raise UnreachableError(
                f"{notes[0]} Loosen one of them. With {option('best_effort', True)}, pinned slots stay, the "
                f"limits come before {option('keep_top')}, and those lists may be short."
            )
    if faults.short:
        options = " and ".join(quota.option for quota in method.rules.quotas)
        others = "from other providers" if method.columns == (PROVIDER,) else "with other values"
        cause = "found no candidates that fit" if has_shared_items else f"ran out of candidates {others}"
        notes.append(f"Under {options}, {count(faults.short, 'list')} {cause}, and came out shorter.")
    return notes


def rule_summary(method: "Balance", problem: Problem) -> list[str]:
    promises = method.rules.promises
    if problem.candidates.pins is not None:
        promises.append("keeps its pinned items")
    return [f"Each list {', and '.join(promises)}."] if promises else []
