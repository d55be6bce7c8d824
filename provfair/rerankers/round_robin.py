"""FairRec's first phase: users take turns at their best item whose owner has a copy left."""

import numpy as np

from provfair.core.progress import Update
from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.floors import Owners, seen_pairs
from provfair.rerankers.score_blocks import offers
from provfair.runtime.jit import kernel


def deal(problem: Problem, owners: Owners, copies: int) -> Ranked:
    """What each user takes, in the order taken, when every owner has this many copies.

    With factors, users choose among all of their unseen items, and else among their candidates. An item
    uses up a copy of each of its owners. A user with nothing to take is skipped. As published, the deal ends
    at a user who already holds every item that is left.
    """
    places, n_users = problem.plain.offsets, problem.candidates.n_users
    left = np.full(len(owners), copies, np.int64)
    # Each item's number of owners with a copy left.
    stock = np.diff(owners.items.indptr).astype(np.int64) * (copies > 0)
    held = np.zeros(n_users, np.int64)
    items, scores = np.full(places[-1], -1, np.int32), np.zeros(places[-1])
    seen, items_of = seen_pairs(problem), owners.items.T.tocsr()
    links = (owners.items.indptr, owners.items.indices, items_of.indptr, items_of.indices)

    def play_round() -> bool:
        before = held.sum()
        for offer in offers(problem, stock > 0):
            problem.progress(Update("Dealing", copies * len(owners) - int(left.sum()), copies * len(owners)))
            if not _take_turns(
                *offer, seen.indptr, seen.indices, *links, left, stock, places, held, items, scores
            ):
                return False
        return bool(held.sum() > before)

    while play_round():
        pass
    return Ranked(offsets_of(held), items[items >= 0], scores[items >= 0])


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
