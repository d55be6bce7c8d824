"""`evaluate` on shards: each is tallied as a block of users is in memory."""

from dataclasses import dataclass, replace
from functools import partial

from provfair.core.spelling import option
from provfair.data.arrays import Floats, Ints
from provfair.data.groups import Groups
from provfair.data.ranked import RankGaps
from provfair.evaluation.result import Result
from provfair.evaluation.systems import System
from provfair.metrics.accumulator import (
    NO_TALLY,
    MetricAccumulator,
    UserBlock,
    shown_lists,
    tally_empty,
    tally_users,
)
from provfair.metrics.beyond_accuracy import item_novelty
from provfair.metrics.definitions import NEED_SIMILARITY
from provfair.metrics.estimate import BUCKETS
from provfair.parts.run import Shard, ShardedRun, fetch_pairs
from provfair.parts.workers import fetch

_NEED_ALL_USERS = dict.fromkeys(
    NEED_SIMILARITY, f"item similarities need all of {option('train')} at once ({option('in_memory', True)})"
)


@dataclass(frozen=True, eq=False)
class ShardedSystem(System):
    """The lists of a `ShardedRun`, whose users have their numbers already."""

    def measure(self, user_numbers: Ints | None = None, similarity: bool = True) -> Result:
        result = super().measure(user_numbers, similarity)
        if not similarity or result.metrics["novelty"] is None:
            return result
        return replace(result, missing={**result.missing, **_NEED_ALL_USERS})

    def tally(self, user_numbers: Ints | None, similarity: bool) -> MetricAccumulator:
        run, context = self.run, self.context
        assert isinstance(run, ShardedRun)
        novelty = item_novelty(run.item_counts, run.training_users) if run.training_users else None
        work = partial(_tally_shard, context.groups, context.k, context.rank_gaps, novelty)
        total = sum(run.workers.map(f"Measuring {self.name}", work, run.shards), NO_TALLY)
        return total + tally_empty(self.padded_lists())


def _tally_shard(
    groups: Groups, k: int, rank_gaps: RankGaps | None, novelty: Floats | None, shard: Shard
) -> MetricAccumulator:
    lists, unseen = shown_lists(shard.candidates(), k, rank_gaps)
    train, test = (
        fetch_pairs(pairs).matrix((lists.n_users, len(groups.labelled)))
        for pairs in (shard.train, shard.test)
    )
    tested = fetch_pairs(shard.test).has_user(lists.n_users)
    block = UserBlock(lists, fetch(shard.numbers) % BUCKETS, train, test, tested)
    return tally_users(block, groups, k, novelty) + unseen
