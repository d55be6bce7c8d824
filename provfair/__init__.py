"""Measure, fix and gate how a recommender shares exposure among groups of providers."""

from importlib import import_module
from typing import TYPE_CHECKING

from provfair.errors import (
    CancelledError,
    DivergedError,
    InputError,
    OptionError,
    ProvfairError,
    UnreachableError,
)

if TYPE_CHECKING:
    from provfair.data.run import Run as Run
    from provfair.io.run_file import load as load
    from provfair.metrics.evaluation import Evaluation as Evaluation
    from provfair.sweeping.result import Sweep as Sweep
    from provfair.verbs.evaluate import evaluate as evaluate
    from provfair.verbs.export import export as export
    from provfair.verbs.inspect import inspect as inspect
    from provfair.verbs.prepare import prepare as prepare
    from provfair.verbs.rerank import rerank as rerank
    from provfair.verbs.sweep import sweep as sweep
    from provfair.verbs.synth import synth as synth
    from provfair.verbs.train import train as train
    from provfair.verbs.upsample import upsample as upsample

__version__ = "0.1.0"

_VERBS = ("prepare", "synth", "upsample", "train", "rerank", "evaluate", "sweep", "inspect", "export")

# Imported on first use, so that `provfair --help` does not wait for NumPy.
_MODULE_OF = {verb: f"provfair.verbs.{verb}" for verb in _VERBS} | {
    "Evaluation": "provfair.metrics.evaluation",
    "Run": "provfair.data.run",
    "Sweep": "provfair.sweeping.result",
    "load": "provfair.io.run_file",
}

__all__ = [
    "CancelledError",
    "DivergedError",
    "InputError",
    "OptionError",
    "ProvfairError",
    "UnreachableError",
]
__all__ += list(_MODULE_OF)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'provfair' has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
