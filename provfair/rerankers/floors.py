"""Who has a floor on their number of slots, and how many they could fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import scipy

from provfair.backbones.candidates import scorable_items
from provfair.data.arrays import Bools, Ints, Sparse
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.unseen import seen_pairs


@dataclass(frozen=True, eq=False)
class Owners:
    """The providers, or the items, that have floors. `items` is items × owners, and `noun` names one."""

    ids: Sequence[str]
    items: Sparse
    noun: str

    @classmethod
    def of(cls, problem: Problem) -> "Owners":
        """The catalog's providers, or its items when it names none."""
        catalog = problem.run.catalog
        if catalog.providers is None or not len(catalog.providers.ids):
            return cls.each_item(problem)
        return cls(catalog.providers.ids, catalog.providers.items, "provider").among(catalog.active_providers)

    @classmethod
    def each_item(cls, problem: Problem) -> "Owners":
        """Each item as its own owner, except those that only a test table names, which come last."""
        catalog = problem.run.catalog
        n = max(catalog.size, int(problem.candidates.items.max(initial=-1)) + 1)
        owners = cls(catalog.items[:n], scipy.sparse.eye_array(len(catalog.items), n, format="csr"), "item")
        return owners if catalog.excluded is None else owners.among(~catalog.excluded[:n])

    def among(self, wanted: Bools) -> "Owners":
        return (
            self
            if wanted.all()
            else Owners(list(compress(self.ids, wanted)), self.items[:, wanted], self.noun)
        )

    def __len__(self) -> int:
        return len(self.ids)

    def appearances(self, lists: Ranked) -> Ints:
        """The slots that each owner's items fill. A shared item counts in full for all of its owners."""
        return self.totals(np.bincount(lists.items, minlength=self.items.shape[0]))

    def totals(self, item_counts: Ints) -> Ints:
        return np.asarray(self.items.T @ item_counts.astype(np.float64)).astype(np.int64)


def most_appearances(problem: Problem, cap: int | None = None) -> Ints:
    """How many lists could hold each item."""
    n_items, factors = problem.run.shape[1], problem.run.factors
    if factors is None:
        most = np.zeros(n_items, np.int64)
        for _, block in problem.candidates.blocks():
            most += np.bincount(block.items, minlength=n_items)
    else:
        listed = np.flatnonzero(problem.candidates.lengths)
        most = len(listed) - np.bincount(seen_pairs(problem)[listed].indices, minlength=n_items)
        most[~scorable_items(problem.run)] = 0
    return most if cap is None else np.minimum(most, cap)
