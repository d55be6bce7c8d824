"""Who interacted with what."""

from dataclasses import dataclass, field

import numpy as np

from provfair.data.arrays import Bools, Ints, Sparse, sparse


@dataclass(frozen=True, eq=False)
class Interactions:
    """Pairs of a user's and an item's number (both int32), in the order of their file.

    `judged` are the topics of TREC qrels. As test users, they count even if they have no pair.
    """

    users: Ints
    items: Ints
    judged: Ints = field(default_factory=lambda: np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.users)

    def __add__(self, other: "Interactions") -> "Interactions":
        return Interactions(np.append(self.users, other.users), np.append(self.items, other.items))

    def matrix(self, shape: tuple[int, int]) -> Sparse:
        """Users × items; a cell counts how often its pair occurs."""
        return sparse(self.users, self.items, shape)

    def has_user(self, n_users: int) -> Bools:
        """Whether each user has a pair, or was judged."""
        found = np.zeros(n_users, np.bool_)
        found[self.users] = found[self.judged] = True
        return found

    def item_counts(self, n_items: int) -> Ints:
        return np.bincount(self.items, minlength=n_items)


NO_INTERACTIONS = Interactions(np.empty(0, np.int32), np.empty(0, np.int32))
