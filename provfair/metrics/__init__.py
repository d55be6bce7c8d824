"""The metrics, on NumPy arrays: `measure`, `per_user`, `group_exposure`, and a function for each metric.

>>> from provfair import metrics
>>> metrics.precision([[0, 1], [2, 3]], test=[{1}, {0}])
0.25
>>> metrics.delta_e([[0], [0], [0], [1]], groups=["a", "b"])
0.25
"""

from collections.abc import Callable

from provfair.metrics.arrays import function_for, group_exposure, measure, per_user
from provfair.metrics.registry import METRICS

__all__ = ["group_exposure", "measure", "per_user"]
__all__ += list(METRICS)


def __getattr__(name: str) -> Callable[..., float]:
    if name not in METRICS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return function_for(name)


def __dir__() -> list[str]:
    return __all__
