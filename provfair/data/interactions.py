"""Who interacted with what."""

from dataclasses import dataclass

import numpy as np

from provfair.data.arrays import Ints, Sparse, sparse


@dataclass(frozen=True, eq=False)
class Interactions:
    """Pairs of a user's and an item's number (both int32), in the order of their file."""

    users: Ints
    items: Ints

    def __len__(self) -> int:
        return len(self.users)

    def __add__(self, other: "Interactions") -> "Interactions":
        return Interactions(np.append(self.users, other.users), np.append(self.items, other.items))

    def matrix(self, shape: tuple[int, int]) -> Sparse:
        """Users × items; a cell counts how often its pair occurs."""
        return sparse(self.users, self.items, shape)

    def item_counts(self, n_items: int) -> Ints:
        return np.bincount(self.items, minlength=n_items)


NO_INTERACTIONS = Interactions(np.empty(0, np.int32), np.empty(0, np.int32))
