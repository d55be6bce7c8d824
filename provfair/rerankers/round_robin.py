"""FairRec's first phase: users take turns at their best item whose owner has a copy left."""

import numpy as np

from provfair.core.progress import Update
from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.floors import Owners
from provfair.rerankers.shared import SparseRows, row
from provfair.rerankers.unseen import ScoreBlock, score_blocks, seen_pairs
from provfair.runtime.jit import kernel


def round_robin(problem: Problem, owners: Owners, copies: int) -> Ranked:
    """The items that each user takes, in the order taken, when every owner has this many copies.

    With factors, users choose among all of their unseen items, and otherwise among their candidates. An item
    uses up one copy of each of its owners. A user with nothing to take is skipped. As published, the rounds
    end at the first user who already holds every item that is left.
    """
    list_offsets, total = problem.plain.offsets, copies * len(owners)
    copies_left = np.full(len(owners), copies, np.int64)
    stock = np.diff(owners.items.indptr).astype(np.int64) * (copies > 0)  # each item's owners with copies
    lengths = np.zeros(problem.candidates.n_users, np.int64)
    items, scores = np.full(list_offsets[-1], -1, np.int32), np.zeros(list_offsets[-1])
    seen, owners_of, items_of = map(
        SparseRows.of, (seen_pairs(problem), owners.items, owners.items.T.tocsr())
    )
    lists = list_offsets, lengths, items, scores

    def one_round() -> bool:
        before = lengths.sum()
        for block in score_blocks(problem, stock > 0):
            problem.progress(Update("Assigning items", total - int(copies_left.sum()), total))
            if not _take_turns(block, seen, owners_of, items_of, copies_left, stock, lists):
                return False
        return bool(lengths.sum() > before)

    while one_round():
        pass
    return Ranked(offsets_of(lengths), items[items >= 0], scores[items >= 0])


@kernel
def _take_turns(
    block: ScoreBlock,
    seen: SparseRows,
    owners_of: SparseRows,
    items_of: SparseRows,
    copies_left: Ints,
    stock: Ints,
    lists: tuple[Ints, Ints, Ints, Floats],
) -> bool:
    """One turn for each user of a block. Returns whether the rounds go on."""
    list_offsets, lengths, items, scores = lists
    excluded_for = np.full(len(stock), -1, np.int32)
    in_stock = np.count_nonzero(stock)
    for at in range(len(block.score_offsets) - 1):
        user = block.first_user + at
        slot = list_offsets[user] + lengths[user]
        if slot == list_offsets[user + 1]:
            continue
        holds = 0
        for item in items[list_offsets[user] : slot]:
            excluded_for[item] = user
            holds += stock[item] > 0
        if holds == in_stock:
            return False
        for item in row(seen, user):
            excluded_for[item] = user

        best, best_score = -1, -np.inf
        for column, score in enumerate(block.scores[block.score_offsets[at] : block.score_offsets[at + 1]]):
            if score > best_score:
                item = block.items[block.item_offsets[at] + column]
                if stock[item] and excluded_for[item] != user:
                    best, best_score = item, score
        if best < 0:
            continue
        items[slot], scores[slot] = best, best_score
        lengths[user] += 1
        for owner in row(owners_of, best):
            if copies_left[owner] == 1:
                for item in row(items_of, owner):
                    stock[item] -= 1
                    in_stock -= stock[item] == 0
            copies_left[owner] = max(copies_left[owner] - 1, 0)
    return True
