"""P-MMF's budgets: the share of the slots that each group or provider may take."""

from dataclasses import dataclass

import numpy as np
import scipy

from provfair.data.arrays import Floats, Sparse
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.floors import Owners


@dataclass(frozen=True, eq=False)
class Budgets:
    """`parts` is items × budgets: how a slot is charged. `rates` is ρ, each budget's share of the slots."""

    parts: Sparse
    rates: Floats
    noun: str

    @classmethod
    def of_groups(cls, problem: Problem) -> "Budgets":
        return cls._with_slack(problem.groups.parts, problem.target.shares, "group")

    @classmethod
    def of_providers(cls, problem: Problem) -> "Budgets":
        """The providers' shares follow the kind of target that the groups' do."""
        owners = Owners.of(problem)
        split = scipy.sparse.diags_array(1 / np.maximum(np.diff(owners.items.indptr), 1))
        parts = (split @ owners.items).tocsr()
        match problem.target.name:
            case "catalog":
                weights = parts.sum(axis=0)
            case "equal":
                weights = np.ones(len(owners))
            case _:
                weights = parts.T @ problem.run.training_counts()
        return cls._with_slack(parts, weights / weights.sum(), owners.noun)

    @classmethod
    def _with_slack(cls, parts: Sparse, shares: Floats, noun: str) -> "Budgets":
        return cls(parts, (1 + 1 / len(shares)) * shares, noun)

    def used(self, lists: Ranked) -> Floats:
        """The fraction of each budget that these lists use, for the budgets above 0."""
        taken = self.parts.T @ np.bincount(lists.items, minlength=self.parts.shape[0])
        funded = self.rates > 0
        return np.asarray(taken[funded] / (self.rates[funded] * max(taken.sum(), 1)))
