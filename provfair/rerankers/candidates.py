"""From a run to the problem that a re-ranker solves."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats, sparse
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.metrics.accuracy import discounts

_SLOTS_TRIED_FIRST = 2**16


@dataclass(frozen=True)
class CandidateStats:
    """What some users' candidates are like, once those `seen` are dropped. Surveys of other users add to it.

    Attributes:
        users: those who have a candidate left. `longest` is the most that one has.
        labelled: whether any candidate has a label.
        rises: whether any score is above the one before it in a list.
        differs: whether any list's scores are not all equal.
    """

    seen: int
    users: int
    longest: int
    labelled: bool
    scored: bool
    rises: bool
    differs: bool
    weighted: bool

    @classmethod
    def of(cls, given: Ranked, unseen: Ranked, groups: Groups) -> "CandidateStats":
        items, scores, lengths = unseen.items, unseen.scores, unseen.lengths
        labelled = any(groups.labelled[some].any() for some in (items[:_SLOTS_TRIED_FIRST], items))
        rises = differs = False
        if scores is not None:
            starts, stops = unseen.offsets[:-1][lengths > 0], unseen.offsets[1:][lengths > 0]
            rising = scores[1:] > scores[:-1]
            rising[stops[:-1] - 1] = False
            rises = bool(rising.any())
            differs = rises or bool((scores[starts] != scores[stops - 1]).any())
        users, longest = int(np.count_nonzero(lengths)), int(lengths.max(initial=0))
        seen, weighted = len(given.items) - len(items), given.weights is not None
        return cls(seen, users, longest, labelled, scores is not None, rises, differs, weighted)

    def __add__(self, other: "CandidateStats") -> "CandidateStats":
        either = map(max, astuple(self)[2:], astuple(other)[2:])
        return CandidateStats(self.seen + other.seen, self.users + other.users, *either)

    @property
    def by_rank(self) -> bool:
        """Whether the scores to rank by have to be made from the ranks."""
        return self.rises or not self.scored

    def check(self, groups: Groups) -> None:
        if self.weighted:
            raise InputError(
                "The candidates have a column of weights, and rerank counts every list once. Give "
                f"{option('column', 'weight=none')} to leave the weights out."
            )
        if not self.users:
            raise InputError("There are no candidates to re-rank: every user has seen all of theirs.")
        if self.scored and self.longest > 1 and not self.differs:
            raise InputError(
                "Each user's scores are all equal, so they carry no order. Export the model's own scores, "
                f"or use the ranks or the order of the rows with {option('column', 'score=none')}."
            )
        if groups and not self.labelled:
            raise InputError(
                f"No candidate has a label for {groups.by}, so there is no exposure to share out."
            )

    def notes(self) -> list[str]:
        notes = []
        if self.seen:
            notes.append(
                f"Dropped {count(self.seen, 'candidate')} found in the user's training interactions."
            )
        if self.by_rank:
            reason = "The scores disagree with the ranks" if self.scored else "There are no scores"
            hint = "" if self.scored else " If a column holds them, name it with --column score=NAME."
            notes.append(f"{reason}, so each candidate scores 1/log₂(rank + 1).{hint}")
        return notes


def without_pairs(candidates: Ranked, seen: Interactions, n_items: int) -> Ranked:
    """The candidates that are not among these pairs: the same object, if that is all of them."""
    if not len(seen):
        return candidates
    found = candidates.found_in(seen.matrix((candidates.n_users, n_items)))
    return candidates.keep(~found) if found.any() else candidates


def scored_by_rank(candidates: Ranked) -> Floats:
    """Scores that never rise within a list, for candidates that lack such."""
    return discounts(int(candidates.lengths.max(initial=0)))[candidates.slot_positions()]


def with_own_scores(lists: Ranked, candidates: Ranked, shape: tuple[int, int]) -> Ranked:
    """Lists that were chosen on scores made from the rank, with the candidates' own or with none."""
    if candidates.scores is None:
        return replace(lists, scores=None)
    scores = sparse(candidates.slot_users(), candidates.items, shape, candidates.scores)
    return replace(lists, scores=scores[lists.slot_users(), lists.items])
