"""The baseline that every other model should beat."""

from dataclasses import dataclass

import numpy as np

from provfair.backbones.base import Backbone, Fit, Task
from provfair.core.spelling import option
from provfair.data.run import Factors


@dataclass(frozen=True)
class Popular(Backbone):
    """Most popular: everyone gets the items with most training interactions.

    An item's score is its share of the users, so that scores lie between 0 and 1.
    """

    def fit(self, task: Task) -> Fit:
        flag = option("backbone", "popular")
        notes = [f"Upsampled pairs never count as popularity, so they change nothing for {flag}."]
        return Fit(most_popular(task), notes=notes if len(task.run.added) else [])


def most_popular(task: Task) -> Factors:
    n_users, n_items = task.shape
    reach = task.run.training_counts()[:n_items] / n_users
    return Factors(np.ones((n_users, 1), np.float32), reach.astype(np.float32)[:, None])
