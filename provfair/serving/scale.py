"""The scale of the scores, followed as it changes."""

import math
from dataclasses import dataclass, field

from provfair.data.arrays import Floats
from provfair.data.constraints import SPREAD_DEPTH
from provfair.serving.document import Fields
from provfair.serving.steering import MAX_LEVEL

SMALLEST, LARGEST = 1e-150, 1e150

_BLOCK = 21
_JUMP = math.log(2)
_MEMORY = 50
_LOWEST_CEILING, _RANGES_TO_CEILING = 20, 4


@dataclass
class Typical:
    """The typical size of a positive quantity.

    Samples come in blocks, and each block's middle half is averaged, so a few wild requests move nothing. The
    value is a slow mean of the blocks, since noise in it is noise in every price. It starts afresh from a
    block that is twice or half as large.
    """

    value: float
    blocks: int = 0
    logs: list[float] = field(default_factory=list)

    def observe(self, sample: float) -> bool:
        """Returns whether the value moved."""
        self.logs.append(math.log(min(max(sample, SMALLEST), LARGEST)))
        if len(self.logs) < _BLOCK:
            return False
        middle = sorted(self.logs)[_BLOCK // 4 : -(_BLOCK // 4)]
        change, self.logs = math.fsum(middle) / len(middle) - math.log(self.value), []
        # The block with the jump holds both sizes, so the next one replaces it in full too.
        self.blocks = 0 if abs(change) > _JUMP else min(self.blocks + 1, _MEMORY)
        self.value = min(max(self.value * math.exp(change / max(self.blocks, 1)), SMALLEST), LARGEST)
        return True

    @classmethod
    def read(cls, fields: Fields) -> "Typical":
        logs = fields.numbers("logs", None, math.log(SMALLEST), math.log(LARGEST)).tolist()
        if len(logs) >= _BLOCK:
            fields.refuse("logs", f"fewer than {_BLOCK} numbers")
        return cls(fields.number("value", SMALLEST, LARGEST), fields.integer("blocks", 0, _MEMORY), logs)


class Scale:
    """`spread` is the unit of all prices, and `reach` the range of a request's utilities in spreads.

    A price of a few ranges has done all that a price can do, so that is where the `ceiling` on levels is.
    """

    def __init__(self, spread: Typical, reach: Typical) -> None:
        self.spread, self.reach = spread, reach
        self._set_ceiling()

    @classmethod
    def fitted(cls, spread: float, highest_price: float) -> "Scale":
        """Until requests show the range, the ceiling leaves room for the fitted prices."""
        return cls(Typical(spread, blocks=_MEMORY // 5), Typical(min(max(highest_price, 1.0), LARGEST)))

    def _set_ceiling(self) -> None:
        self.ceiling = min(math.asinh(max(_RANGES_TO_CEILING * self.reach.value, _LOWEST_CEILING)), MAX_LEVEL)

    def observe(self, falling: Floats) -> None:
        if spread := spread_of(falling):
            self.spread.observe(spread)
            if self.reach.observe((falling.item(0) - falling.item(-1)) / spread):
                self._set_ceiling()


def spread_of(falling: Floats) -> float:
    """The standard deviation of the best values or, if those are all tied, the range of all."""
    top = falling[:SPREAD_DEPTH].tolist()
    if top[0] == top[-1]:
        return float(top[0] - falling.item(-1))
    return math.dist(top, [sum(top) / len(top)] * len(top)) / math.sqrt(len(top))
