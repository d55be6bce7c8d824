"""What the backbones from other libraries share: their options, and getting hold of the library."""

from importlib import import_module
from types import ModuleType
from typing import Annotated, Literal

from provfair.errors import OptionError
from provfair.limits import MAX_BATCH_SIZE, MAX_FACTORS
from provfair.options import Option

Size = Annotated[int, Option("Numbers for each user and item.", low=1, high=MAX_FACTORS)]
Epochs = Annotated[int, Option("Most passes over the training pairs.", low=1, high=100_000)]
Patience = Annotated[int, Option("Stop after this many epochs without a better validation NDCG.", low=1)]
LearningRate = Annotated[float, Option("Step size of the optimizer.", above=0, high=100)]
WeightDecay = Annotated[float, Option("Weight of the penalty on large parameters.", low=0)]
BatchSize = Annotated[int, Option("Examples in one step of the optimizer.", low=1, high=MAX_BATCH_SIZE)]

_PACKAGES_OF = {"lightfm": "lightfm-next", "backbones": "cornac implicit torch"}


def require(module: str, backbone: str, extra: Literal["lightfm", "backbones"]) -> ModuleType:
    """Import a module of an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise OptionError(
            f"--backbone {backbone} needs the {extra} extra ({error}). Install it with "
            f'`pip install ".[{extra}]"` in a checkout of provfair, or `pip install {_PACKAGES_OF[extra]}`.'
        ) from error
