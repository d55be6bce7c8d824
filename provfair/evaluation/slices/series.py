"""One slice's sums by period, from which the totals of any stretch of time follow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from provfair.data.arrays import Bools, Floats
from provfair.metrics.slicing import Slice
from provfair.metrics.totals import Totals


@dataclass(frozen=True, eq=False)
class Series:
    """`sums` are rows × periods × buckets. `whole` are the totals of the whole log, by one attribute."""

    of: Slice
    whole: Totals
    sums: Mapping[str, Floats]

    @classmethod
    def each(cls, whole: Totals) -> Iterator["Series"]:
        """That of all the lists, and then that of each slice."""
        slicing, sums = whole.inputs.slicing, whole.sliced.sums
        assert slicing is not None
        for parts in zip(*map(slicing.series, sums.values()), strict=True):
            yield cls(parts[0][0], whole, {name: array for name, (_, array) in zip(sums, parts, strict=True)})

    def without(self, buckets: Bools) -> "Series":
        return replace(self, sums={name: array * ~buckets for name, array in self.sums.items()})

    def totals(self, periods: slice, size: tuple[int, int] | None = None) -> Totals:
        """They hold for the metrics that are `sliced`. `size` is as in `Totals`."""
        sums = {name: array[:, periods].sum(axis=1) for name, array in self.sums.items()}
        received = {name: array[:-1] for name, array in sums.items() if name in self.whole.received}
        user_sums = {name: array for name, array in sums.items() if name not in received}
        return replace(self.whole, received=received, user_sums=user_sums, size=size)
