"""FairRec's first phase: users take turns at their best item whose owner has a copy left."""

from collections.abc import Iterator

import numpy as np

from provfair.compiled import kernel
from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.ranked import Ranked
from provfair.data.run import Factors
from provfair.progress import Update
from provfair.rerankers.base import Problem
from provfair.rerankers.floors import Owners, seen_pairs
from provfair.rerankers.shared import USERS_PER_BLOCK

_SCORES_AT_ONCE = 2**20
_FEWEST_USERS_AT_ONCE = 16

Offer = tuple[int, Ints, Ints, Ints, Floats]
"""A block's first user, where each user's items start, the items, and the same two for their scores."""


def deal(problem: Problem, owners: Owners, copies: int) -> Ranked:
    """What each user takes, in the order taken, when every owner has this many copies.

    With factors, users choose among all of their unseen items, and else among their candidates. An item
    uses up a copy of each of its owners. A user with nothing to take is skipped. As published, the deal ends
    at a user who already holds every item that is left.
    """
    from threadpoolctl import threadpool_limits

    places, n_users = problem.plain.offsets, problem.candidates.n_users
    left = np.full(len(owners), copies, np.int64)
    # Each item's number of owners with a copy left.
    stock = np.diff(owners.items.indptr).astype(np.int64) * (copies > 0)
    held = np.zeros(n_users, np.int64)
    items, scores = np.full(places[-1], -1, np.int32), np.zeros(places[-1])
    seen, items_of = seen_pairs(problem), owners.items.T.tocsr()
    links = (owners.items.indptr, owners.items.indices, items_of.indptr, items_of.indices)
    factors = problem.run.factors

    def play_round() -> bool:
        before = held.sum()
        for offer in _candidates(problem) if factors is None else _scored_stock(factors, stock):
            problem.progress(Update("Dealing", copies * len(owners) - int(left.sum()), copies * len(owners)))
            if not _take_turns(
                *offer, seen.indptr, seen.indices, *links, left, stock, places, held, items, scores
            ):
                return False
        return bool(held.sum() > before)

    # How a product is split among threads could change its rounding.
    with threadpool_limits(1, "blas"):
        while play_round():
            pass
    return Ranked(offsets_of(held), items[items >= 0], scores[items >= 0])


def _candidates(problem: Problem) -> Iterator[Offer]:
    candidates = problem.candidates
    for start in range(0, candidates.n_users, USERS_PER_BLOCK):
        offsets = candidates.offsets[start : start + USERS_PER_BLOCK + 1]
        yield start, offsets, candidates.items, offsets, problem.scores


def _scored_stock(factors: Factors, stock: Ints) -> Iterator[Offer]:
    """Blocks of users, scored on the items that were in stock when the round began."""
    items = np.flatnonzero(stock[: len(factors.items)]).astype(np.int32)
    columns = factors.items[items].T
    size = min(max(_SCORES_AT_ONCE // max(len(items), 1), _FEWEST_USERS_AT_ONCE), USERS_PER_BLOCK)
    for start in range(0, len(factors.users), size):
        scores = factors.users[start : start + size] @ columns
        rows = np.arange(len(scores) + 1)
        yield start, np.zeros_like(rows), items, rows * len(items), scores.ravel()


@kernel
def _take_turns(
    first_user: int,
    item_offsets: Ints,
    offered: Ints,
    score_offsets: Ints,
    offered_scores: Floats,
    seen_offsets: Ints,
    seen: Ints,
    owner_offsets: Ints,
    owners: Ints,
    owned_offsets: Ints,
    owned: Ints,
    left: Ints,
    stock: Ints,
    places: Ints,
    held: Ints,
    items: Ints,
    scores: Floats,
) -> bool:
    """One turn for each user of a block. Returns whether the deal goes on."""
    barred_for = np.full(len(stock), -1, np.int32)
    in_stock = np.count_nonzero(stock)
    for row in range(len(score_offsets) - 1):
        user = first_user + row
        place = places[user] + held[user]
        if place == places[user + 1]:
            continue
        holds = 0
        for item in items[places[user] : place]:
            barred_for[item] = user
            holds += stock[item] > 0
        if holds == in_stock:
            return False
        for item in seen[seen_offsets[user] : seen_offsets[user + 1]]:
            barred_for[item] = user

        best, best_score = -1, -np.inf
        for column, score in enumerate(offered_scores[score_offsets[row] : score_offsets[row + 1]]):
            if score > best_score:
                item = offered[item_offsets[row] + column]
                if stock[item] and barred_for[item] != user:
                    best, best_score = item, score
        if best < 0:
            continue
        items[place], scores[place] = best, best_score
        held[user] += 1
        for owner in owners[owner_offsets[best] : owner_offsets[best + 1]]:
            if left[owner] == 1:
                for item in owned[owned_offsets[owner] : owned_offsets[owner + 1]]:
                    stock[item] -= 1
                    in_stock -= stock[item] == 0
            left[owner] = max(left[owner] - 1, 0)
    return True
