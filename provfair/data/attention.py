"""How much attention users pay to each position of a list."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_K
from provfair.core.options import parse_number
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Floats

# Far beyond any real weight. Within it, sums and squares of weights neither overflow nor vanish.
_WEIGHT_RANGE = 1e-30, 1e30


@dataclass(frozen=True)
class Attention:
    """A model of attention. `numbers` are a geometric one's ratio, or the given weights."""

    kind: Literal["log", "uniform", "geometric", "given"] = "log"
    numbers: tuple[float, ...] = ()

    @classmethod
    def of(cls, value: str | Sequence[float] | None) -> "Attention":
        """Read the `attention` option.

        >>> Attention.of("geometric:0.5").weights(3).tolist()
        [1.0, 0.5, 0.25]
        >>> Attention.of([1, 0.8]).text
        '1,0.8'
        """
        if value is None:
            return cls()
        text = value if isinstance(value, str) else ",".join(map(str, value))
        name, colon, ratio = (part.strip() for part in text.lower().partition(":"))
        if not colon and name in ("log", "uniform"):
            return cls("log" if name == "log" else "uniform")
        if name == "geometric":
            if not 0 < (number := _number(ratio)) <= 1:
                raise OptionError(
                    f"{option('attention', 'geometric:RATIO')} needs a ratio above 0 and at most 1, such as "
                    f"geometric:0.85, not {quoted(text)}."
                )
            return cls("geometric", (number,))
        return cls("given", _given_weights(text))

    @classmethod
    def with_weights(cls, weights: Floats) -> "Attention":
        """The simplest model whose first weights are in proportion to these.

        >>> Attention.with_weights(np.array([0.4, 0.2, 0.1])).text
        'geometric:0.5'
        """
        weights = weights / weights.max()
        rounded = tuple(float(f"{weight:.12g}") if weight >= _WEIGHT_RANGE[0] else 0.0 for weight in weights)
        models = [LOG, cls("uniform"), *(cls("geometric", (ratio,)) for ratio in rounded[1:2] if ratio)]
        fitting = (model for model in models if np.allclose(model.weights(len(weights)), weights, 1e-7, 0))
        return next(fitting, cls("given", rounded))

    @property
    def falls(self) -> bool:
        """Whether no position gets more attention than the one before it."""
        return self.kind != "given" or list(self.numbers) == sorted(self.numbers, reverse=True)

    @property
    def text(self) -> str:
        """The option's value that gives this model."""
        numbers = ",".join(repr(number).removesuffix(".0") for number in self.numbers)
        return {"geometric": f"geometric:{numbers}", "given": numbers}.get(self.kind, self.kind)

    @property
    def default_k(self) -> int | None:
        """The number of given weights. The other models fit lists of any length."""
        return len(self.numbers) if self.kind == "given" else None

    def weights(self, k: int) -> Floats:
        """The attention of positions 1 to k. Positions past the given weights get none.

        >>> Attention().weights(3).round(2).tolist()
        [1.0, 0.63, 0.5]
        """
        if self.kind == "log":
            return 1 / np.log2(np.arange(2, k + 2))
        if self.kind == "given":
            return np.concatenate([self.numbers[:k], np.zeros(max(k - len(self.numbers), 0))])
        return np.power(self.numbers[0] if self.numbers else 1.0, np.arange(k))


LOG = Attention()


def _number(text: str) -> float:
    try:
        return parse_number(text)
    except ValueError:
        return math.nan


def _given_weights(text: str) -> tuple[float, ...]:
    cells = text.strip().strip("[]").split(",")
    if len(cells) > MAX_K:
        raise OptionError(f"{option('attention')} has {len(cells):,} weights, and the most is {MAX_K:,}.")
    weights = tuple(map(_number, cells))
    if any(map(math.isnan, weights)):
        raise OptionError(
            f"{option('attention')} takes log, uniform, geometric:0.85, or a weight for each position such "
            f"as 1,0.8,0.6, not {quoted(text)}."
        )
    if len(weights) == 1 and 0 < weights[0] < 1:  # meant as a ratio, it would silently make k 1
        raise OptionError(
            f"{option('attention')} has a single weight. For attention that falls by this ratio at each "
            f"position, give {option('attention', f'geometric:{weights[0]:g}')}."
        )
    low, high = _WEIGHT_RANGE
    if not any(weights) or any(weight and not low <= weight <= high for weight in weights):
        raise OptionError(
            f"The weights in {option('attention')} must be 0 or from {low:g} to {high:g}, and not all 0. "
            f"They are {quoted(text)}."
        )
    return weights
