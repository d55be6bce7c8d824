"""From a run to the problem that a re-ranker solves."""

from dataclasses import replace

import numpy as np

from provfair.data.arrays import sparse
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.errors import InputError
from provfair.metrics.disparity import position_weights
from provfair.text import count


def without_seen(run: Run, candidates: Ranked) -> tuple[Ranked, list[str]]:
    """A table's candidates may hold training items. A model's never do."""
    if run.stage("train") is not None:
        return candidates, []
    seen = candidates.found_in(run.train.matrix(run.shape))
    if not seen.any():
        return candidates, []
    note = f"Dropped {count(int(seen.sum()), 'candidate')} found in the user's training interactions."
    return candidates.keep(~seen), [note]


def with_ordered_scores(candidates: Ranked) -> tuple[Ranked, list[str]]:
    """Candidates whose scores never rise within a list: their own, or else scores made from the rank."""
    if not len(candidates.items):
        raise InputError("There are no candidates to re-rank: every user has seen all of theirs.")
    if candidates.scores is None:
        return _scored_by_rank(candidates, "There are no scores")
    within_list = np.ones(len(candidates.items) + 1, np.bool_)
    within_list[candidates.offsets] = False
    scores, within_list = candidates.scores, within_list[1:-1]
    if (within_list & (scores[1:] > scores[:-1])).any():
        return _scored_by_rank(candidates, "The scores disagree with the ranks")
    if within_list.any() and not (within_list & (scores[1:] < scores[:-1])).any():
        raise InputError(
            "Each user's scores are all equal, so they carry no order. Export the model's own scores, or "
            "use the ranks or the order of the rows with --column score=none."
        )
    return candidates, []


def with_own_scores(lists: Ranked, candidates: Ranked, shape: tuple[int, int]) -> Ranked:
    """Lists that were chosen on scores made from the rank, with the candidates' own where they have any."""
    if candidates.scores is None:
        return lists
    scores = sparse(candidates.slot_users(), candidates.items, shape, candidates.scores)
    return replace(lists, scores=scores[lists.slot_users(), lists.items])


def _scored_by_rank(candidates: Ranked, reason: str) -> tuple[Ranked, list[str]]:
    scores = position_weights(int(candidates.lengths.max()))[candidates.slot_positions()]
    return replace(candidates, scores=scores), [f"{reason}, so each candidate scores 1/log₂(rank + 1)."]
