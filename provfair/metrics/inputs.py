"""What metrics are computed from, and the parts of it that a metric can declare as needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.attention import LOG, Attention
from provfair.data.catalog import Providers
from provfair.data.groups import Groups, short_head
from provfair.data.interactions import NO_INTERACTIONS, Interactions
from provfair.data.log import Log
from provfair.data.ranked import Ranked, RankGaps
from provfair.data.target import Target
from provfair.metrics.baseline import Baseline
from provfair.metrics.cosines import ItemCosines
from provfair.metrics.slicing import Slicing


@dataclass(frozen=True, eq=False)
class MetricInputs:
    """One set of lists, and what they are measured against.

    Attributes:
        lists: one for each user, not yet cut at k.
        groups, target: one attribute, and its groups' shares.
        group: the label of the one group whose disparity counts. By default all count.
        traffic: a weight for each user's list.
        active_providers: whether each provider counts. By default all do.
        similarity: whether to compute item cosines, which cost more than all the rest.
        empty_lists: how many users were given an empty list. In `lists` they look like users given none.
        buckets: each user's bucket for the intervals, if it does not follow from their number.
        log: the facts of lists that come from one.
        slicing: the slices and periods to keep sums for.
    """

    lists: Ranked
    k: int
    groups: Groups
    target: Target | None = None
    group: str | None = None
    providers: Providers | None = None
    train: Interactions = NO_INTERACTIONS
    test: Interactions = NO_INTERACTIONS
    attention: Attention = LOG
    traffic: Floats | None = None
    active_providers: Bools | None = None
    baseline: Baseline | None = None
    rank_gaps: RankGaps | None = None
    similarity: bool = True
    empty_lists: int = 0
    buckets: Ints | None = None
    log: Log = field(default_factory=Log)
    slicing: Slicing | None = None

    @property
    def n_items(self) -> int:
        return self.groups.members.shape[0]

    @cached_property
    def measured(self) -> list[int]:
        """The groups whose disparity counts."""
        if self.group is None and self.target and self.target.bound:
            return list(self.target.bound)
        return self.groups.measured(self.group)

    @property
    def targets(self) -> dict[int, float]:
        """The target share of each of those groups."""
        return {group: float(self.target.shares[group]) for group in self.measured} if self.target else {}

    @property
    def n_gaps(self) -> int:
        """How many gaps could be the worst. Two groups have one between them."""
        return len(self.measured) if len(self.groups) > 2 else 1

    @property
    def minority(self) -> int | None:
        return self.groups.minority(self.group)

    @property
    def is_baseline(self) -> bool:
        """Whether the lists are compared with themselves."""
        other = self.baseline
        return other is not None and other.lists is self.lists and other.rows is None and other.items is None

    @cached_property
    def training_counts(self) -> Ints:
        return self.train.item_counts(self.n_items)

    @cached_property
    def head(self) -> Bools:
        """Whether each item is among the most popular 20% of the catalog."""
        return short_head(self.training_counts, self.groups.catalog_size)

    @cached_property
    def training_shares(self) -> Floats:
        """The share of training users who have each item. An item with none counts as having one."""
        return np.maximum(self.training_counts, 1) / np.count_nonzero(self.train.has_user(self.lists.n_users))

    @cached_property
    def cosines(self) -> ItemCosines:
        return ItemCosines(self.train, self.lists.n_users, self.n_items)

    def release(self) -> None:
        """Free the memory of the arrays that are mapped from files."""
        self.lists.release()
        if self.baseline:
            self.baseline.lists.release()


class Need(NamedTuple):
    """Something that a metric cannot do without. `reason` says why the metric is null when it is not met."""

    reason: str
    is_met: Callable[[MetricInputs], object]


_NO_TABLE = f"there is no provider table ({option('providers')})"

LISTS = Need("the log has single impressions, not whole lists", lambda x: not x.log.by_row)
TEST = Need(f"there are no test interactions ({option('test')})", lambda x: x.test or len(x.test.judged))
TRAIN = Need(f"there are no training interactions ({option('train')})", lambda x: x.train)
SCORES = Need("the lists have no scores", lambda x: x.lists.scores is not None)
BASELINE = Need(f"there is no baseline ({option('baseline')})", lambda x: x.baseline)
SIMILARITY = Need("item similarities were not asked for", lambda x: x.similarity)
GROUPS = Need(_NO_TABLE, lambda x: x.groups)
MINORITY = Need(f"name the minority with {option('group')}", lambda x: x.minority is not None)
PROVIDERS = Need(
    f"no column names the providers ({option('column', 'provider=NAME')})", lambda x: x.providers
)
CATALOG = Need(_NO_TABLE, lambda x: x.groups.catalog_size)
WHOLE_CATALOG = Need("the provider table holds only the listed items", lambda x: not x.groups.partial)
HEAD = Need("the catalog is too small for a head", lambda x: x.head.any())
