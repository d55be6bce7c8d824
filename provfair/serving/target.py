"""An attribute's target and bounds, which follow the catalog as it changes."""

from dataclasses import dataclass

import numpy as np

from provfair.data.arrays import Floats
from provfair.serving.document import Document, Fields, with_nulls

_ROUNDING = 1e-6


@dataclass(eq=False)
class LiveTarget:
    """Some groups have a `fixed` share. The others, with NaN there, split the rest by size or equally.

    Attributes:
        below, above: each group's bounds, less its target. An infinite one does not bind.
    """

    fixed: Floats
    is_equal: bool
    below: Floats
    above: Floats

    @property
    def rest(self) -> float:
        rest = 1 - float(np.nansum(self.fixed))
        return rest if rest > _ROUNDING else 0.0

    def shares(self, sizes: Floats) -> Floats:
        """The target for a catalog with this many items in each group."""
        sharing = np.isnan(self.fixed)
        weights = sharing * (sizes > 0 if self.is_equal else sizes)
        if not weights.any():
            weights = sharing
        return np.where(sharing, self.rest * weights / (weights.sum() or 1), self.fixed)

    def grow(self, n_groups: int) -> None:
        """A new group shares the rest, within the loosest bounds that any group has."""
        if extra := n_groups - len(self.fixed):
            self.fixed = np.pad(self.fixed, (0, extra), constant_values=np.nan)
            self.below = np.pad(self.below, (0, extra), "minimum")
            self.above = np.pad(self.above, (0, extra), "maximum")

    def document(self) -> Document:
        arrays = {"fixed": self.fixed, "below": self.below, "above": self.above}
        return {"equal": self.is_equal, **{name: with_nulls(values) for name, values in arrays.items()}}

    @classmethod
    def read(cls, fields: Fields, n_groups: int) -> "LiveTarget":
        fixed = fields.numbers("fixed", n_groups, 0, 1, null=np.nan)
        if np.nansum(fixed) > 1 + _ROUNDING:
            fields.refuse("fixed", "shares that add up to at most 1")
        below = fields.numbers("below", n_groups, -2, 2, null=-np.inf)
        above = fields.numbers("above", n_groups, -2, 2, null=np.inf)
        if (below > above).any():
            fields.refuse("below", "no higher than above")
        return cls(fixed, fields.flag("equal"), below, above)
