"""Prepare candidates for a re-ranker, one block of users at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions, PairSet
from provfair.data.ranked import Ranked
from provfair.metrics.accuracy import discounts
from provfair.runtime.storage import ArrayBuilder, Storage


class CandidateStats(NamedTuple):
    """What decides whether candidates can be re-ranked, and by which scores.

    Attributes:
        longest: the most candidates that one user has.
        rises: whether any score is above the one before it in its list.
        differs: whether any list has two different scores.
    """

    longest: int
    has_scores: bool
    rises: bool = False
    differs: bool = False

    @classmethod
    def of(cls, candidates: Ranked) -> "CandidateStats":
        def of_block(_: int, block: Ranked) -> CandidateStats:
            lengths = block.lengths
            longest = int(lengths.max(initial=0))
            if block.scores is None:
                return cls(longest, has_scores=False)
            rising = block.scores[1:] > block.scores[:-1]
            rising[block.offsets[:-1][lengths > 0][1:] - 1] = False  # from one list to the next
            rises = bool(rising.any())
            return cls(longest, True, rises, rises or bool(block.score_ranges().any()))

        return cls._make(map(max, zip(*candidates.map_blocks(of_block), strict=True)))

    @property
    def by_rank(self) -> bool:
        """Whether scores have to be made from the ranks."""
        return self.rises or not self.has_scores

    def notes(self) -> list[str]:
        made = "so each candidate scores 1/log₂(rank + 1)."
        if not self.has_scores:
            hint = f"If a column holds them, name it with {option('column', 'score=NAME')}."
            return [f"There are no scores, {made} {hint}"]
        return [f"The scores disagree with the ranks, {made}"] if self.rises else []


def check_candidates(candidates: Ranked, stats: CandidateStats, attributes: Sequence[Groups]) -> None:
    if candidates.weights is not None and any(candidates.map_blocks(_weights_vary)):
        raise InputError(
            "The candidates have a column of weights that differ within a user's rows, and a list is shown "
            "as a whole. Give each of a user's rows their number of requests, or "
            f"{option('column', 'weight=none')}."
        )
    if not stats.longest:
        raise InputError("There are no candidates to re-rank: all are excluded, or seen by their user.")
    if stats.has_scores and stats.longest > 1 and not stats.differs:
        raise InputError(
            "Each user's scores are all equal, so they carry no order. Export the model's own scores, "
            f"or use the ranks or the order of the rows with {option('column', 'score=none')}."
        )
    for groups in attributes:
        if not any(groups.labelled[block.items].any() for _, block in candidates.blocks()):
            raise InputError(
                f"No candidate has a label for {groups.by}, so there is no exposure to share out."
            )


def _weights_vary(_: int, block: Ranked) -> bool:
    assert block.weights is not None
    lengths = block.lengths[block.lengths > 0]
    return not np.array_equal(block.weights, np.repeat(block.weights[offsets_of(lengths)[:-1]], lengths))


def drop_excluded(candidates: Ranked, excluded: Bools | None, storage: Storage) -> Ranked:
    if excluded is None:
        return candidates
    return Ranked.concatenate(
        candidates.map_blocks(lambda _, block: block.keep(~excluded[block.items])), storage
    )


def by_attention(lists: Ranked, weights: Floats) -> Ranked:
    """Reorder each list, so that better items get the positions with more attention."""
    if (np.diff(weights) <= 0).all():
        return lists
    order = np.lexsort((-weights[lists.slot_positions()], lists.slot_users()))
    return lists.take(lists.offsets, np.argsort(order))


def drop_seen(candidates: Ranked, seen: Interactions, n_items: int, storage: Storage) -> Ranked:
    """The candidates that are pinned, or not among the `seen` pairs. If that is all, nothing is copied."""
    if not len(seen):
        return candidates

    def seen_slots(first: int, block: Ranked) -> Ints:
        pairs = PairSet(seen.block(first, first + block.n_users), block.n_users, n_items)
        slots = pairs.find(block.slot_users(), block.items)
        return slots if block.pins is None else slots[block.pins[slots] < 0]

    def unseen(first: int, block: Ranked) -> Ranked:
        wanted = np.ones(len(block.items), np.bool_)
        wanted[seen_slots(first, block)] = False
        return block.keep(wanted)

    if not any(map(len, candidates.map_blocks(seen_slots))):
        return candidates
    return Ranked.concatenate(candidates.map_blocks(unseen), storage)


def score_by_rank(candidates: Ranked, longest: int, storage: Storage) -> Ranked:
    """The candidates with the score 1/log₂(rank + 1)."""
    by_position, scores = discounts(longest), ArrayBuilder(np.float64, storage)
    for _, block in candidates.blocks():
        scores.append(by_position[block.slot_positions()])
    return replace(candidates, scores=scores.array())


def restore_scores(lists: Ranked, candidates: Ranked, longest: int, storage: Storage) -> Ranked:
    """Undo `score_by_rank` in the final lists: give them the candidates' own scores, or none."""
    if candidates.scores is None:
        return replace(lists, scores=None)
    by_position, scores = discounts(longest), ArrayBuilder(candidates.scores.dtype, storage)
    for first, block in candidates.blocks():
        chosen = lists.block(first, first + block.n_users)
        assert block.scores is not None
        assert chosen.scores is not None
        # A score made from a rank tells where its item stood among the candidates.
        positions = np.searchsorted(-by_position, -chosen.scores)
        scores.append(block.scores[np.repeat(block.offsets[:-1], chosen.lengths) + positions])
        lists.release()
    return replace(lists, scores=scores.array())
