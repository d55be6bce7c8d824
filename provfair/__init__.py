"""Measure, fix and gate how a recommender shares exposure among groups of providers."""

from importlib import import_module
from typing import TYPE_CHECKING

from provfair.core.errors import (
    CancelledError,
    DivergedError,
    InputError,
    OptionError,
    ProvfairError,
    UnreachableError,
)

if TYPE_CHECKING:
    from provfair import metrics as metrics
    from provfair.api.apply import apply as apply
    from provfair.api.evaluate import evaluate as evaluate
    from provfair.api.export import export as export
    from provfair.api.export import inspect as inspect
    from provfair.api.prepare import prepare as prepare
    from provfair.api.rerank import balance as balance
    from provfair.api.rerank import rerank as rerank
    from provfair.api.synth import synth as synth
    from provfair.api.train import train as train
    from provfair.api.upsample import upsample as upsample
    from provfair.data.run import Run as Run
    from provfair.data.run_file import load as load
    from provfair.evaluation.evaluation import Evaluation as Evaluation
    from provfair.explanations.explain import Explanation as Explanation
    from provfair.explanations.explain import explain as explain
    from provfair.sweeps.result import Sweep as Sweep
    from provfair.sweeps.sweep import sweep as sweep

__version__ = "0.3.0"

# Imported on first use, so that `provfair --help` does not wait for NumPy.
_MODULE_OF = {
    **{
        name: f"provfair.api.{name}"
        for name in ("prepare", "synth", "upsample", "train", "apply", "evaluate")
    },
    **dict.fromkeys(("rerank", "balance"), "provfair.api.rerank"),
    **dict.fromkeys(("inspect", "export"), "provfair.api.export"),
    "sweep": "provfair.sweeps.sweep",
    "explain": "provfair.explanations.explain",
    "Explanation": "provfair.explanations.explain",
    "Evaluation": "provfair.evaluation.evaluation",
    "Run": "provfair.data.run",
    "Sweep": "provfair.sweeps.result",
    "load": "provfair.data.run_file",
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
        if name == "metrics":
            return import_module("provfair.metrics")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'provfair' has no attribute {name!r}")
        return getattr(import_module(_MODULE_OF[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "metrics", "__version__"]
