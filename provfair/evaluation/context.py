"""What lists are measured against: the catalog, the groups, the target and the splits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints, Sparse
from provfair.data.groups import Groups, short_head
from provfair.data.ranked import Ranked, RankGaps
from provfair.data.run import Run
from provfair.data.target import Target
from provfair.metrics.accumulator import (
    MetricAccumulator,
    UserBlock,
    shown_lists,
    tally_similarity,
    tally_users,
)
from provfair.metrics.beyond_accuracy import item_novelty
from provfair.metrics.estimate import BUCKETS


@dataclass(frozen=True, eq=False)
class EvaluationContext:
    """Keep one to measure many lists of the same run: what they share is worked out once.

    `group` narrows the disparities to that one group, and makes it the minority.
    """

    run: Run
    groups: Groups
    target: Target
    k: int
    group: str | None = None
    rank_gaps: RankGaps | None = None

    @cached_property
    def minority(self) -> int | None:
        return self.groups.minority(self.group)

    @cached_property
    def watched(self) -> list[int]:
        """The groups whose gaps count."""
        return (
            list(range(len(self.groups)))
            if self.group is None
            else [self.groups.index(self.group, f"{option('group')}")]
        )

    @cached_property
    def train(self) -> Sparse:
        return self.run.train.matrix(self.run.shape)

    @cached_property
    def test(self) -> Sparse:
        return self.run.test.matrix(self.run.shape)

    @cached_property
    def training_counts(self) -> Ints:
        return self.run.training_counts()

    @cached_property
    def head(self) -> Bools | None:
        """Whether each item is in the short head, when there is one."""
        head = short_head(self.training_counts, self.run.catalog.size)
        return head if self.training_counts.any() and head.any() else None

    @cached_property
    def novelty(self) -> Floats | None:
        n_users = np.count_nonzero(np.diff(self.train.indptr))
        return item_novelty(self.training_counts, int(n_users)) if n_users else None

    def tally(
        self, lists: Ranked, user_numbers: Ints | None = None, similarity: bool = True
    ) -> MetricAccumulator:
        """The sums for one list per user of the run, cut at k.

        Intervals pair up across runs that give the same user the same one of `user_numbers`. Without
        `similarity`, diversity and serendipity are left out; they cost more than all the rest.
        """
        lists, unseen = shown_lists(lists, self.k, self.rank_gaps)
        buckets = (np.arange(lists.n_users) if user_numbers is None else user_numbers) % BUCKETS
        users = UserBlock(
            lists,
            buckets,
            self.train,
            self.test,
            self.run.test.has_user(lists.n_users) | np.isin(np.arange(lists.n_users), self.run.test.judged),
        )
        total = tally_users(users, self.groups, self.k, self.novelty) + unseen
        return total + tally_similarity(users, self.train) if similarity and self.train.nnz else total
