"""The rules for each list: the candidates that they need, and what is said about them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from provfair.core.errors import InputError, UnreachableError
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats, Ints, Sparse, cell_rows, offsets_of
from provfair.data.constraints import PROVIDER, Constraints
from provfair.data.ranked import Ranked
from provfair.rerankers.balance.first_lists import RuleFaults
from provfair.rerankers.base import Problem
from provfair.rerankers.merging import joined, listed_pairs
from provfair.rerankers.unseen import map_unseen_scores, seen_pairs
from provfair.runtime.jit import lean_kernel

if TYPE_CHECKING:
    from provfair.rerankers.balance import Balance

_BEST_PER_SLOT, _BEST_OF_GROUP_PER_SLOT = 4, 2  # spare ones, for items that are in several classes
_SPARE = 3  # times k: with fewer usable candidates, a user has little choice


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
    kinds = scipy.sparse.hstack([classes[:n_items], *parts], "csr")
    hashes = kinds @ np.random.default_rng(0).uniform(1, 2, kinds.shape[1])
    _, kind_of, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    by_kind = offsets_of(sizes), np.argsort(kind_of, kind="stable")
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
        notes.append(
            f"Under {options}, {count(faults.short, 'list')} ran out of candidates {others}, and came out "
            "shorter."
        )
    return notes


def rule_summary(method: "Balance", problem: Problem) -> list[str]:
    promises = method.rules.promises
    if problem.candidates.pins is not None:
        promises.append("keeps its pinned items")
    return [f"Each list {', and '.join(promises)}."] if promises else []
