"""Means over users with 95% intervals, from sums that merge.

Users fall into a fixed number of buckets, and only each bucket's sums are kept. Buckets are independent
samples, so their spread gives the standard error (the delta method for a ratio), and two sets of lists
that bucket their users alike give a paired one. Up to `BUCKETS` users, it is Student's interval exactly.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from provfair.data.arrays import Bools, Floats

BUCKETS = 8192


@dataclass(frozen=True, eq=False)
class Estimate:
    """A value, with each bucket's pull on it and whether the bucket holds a user who counts."""

    value: float
    influence: Floats
    present: Bools

    @classmethod
    def ratio(cls, amounts: Floats, totals: Floats) -> "Estimate":
        """Σ amounts ÷ Σ totals, from each bucket's sums."""
        value = float(amounts.sum() / totals.sum())
        return cls(value, (amounts - value * totals) / totals.sum(), totals > 0)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value, self.influence - other.influence, self.present | other.present
        )

    def affine(self, scale: float, shift: float = 0) -> "Estimate":
        """scale × the value + shift."""
        return Estimate(scale * self.value + shift, scale * self.influence, self.present)

    def interval(self) -> tuple[float, float] | None:
        """None for a single user, who has no spread."""
        n = int(self.present.sum())
        if n < 2:
            return None
        error = np.sqrt(np.square(self.influence).sum() * n / (n - 1))
        margin = float(scipy.special.stdtrit(n - 1, 0.975) * error)
        return self.value - margin, self.value + margin
