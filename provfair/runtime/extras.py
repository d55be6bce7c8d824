"""The optional libraries, and how to install them."""

from importlib import import_module
from types import ModuleType
from typing import Literal

from provfair.core.errors import OptionError

_PACKAGES_OF = {
    "lightfm": "lightfm-next",
    "backbones": "cornac implicit torch",
    "delta": "deltalake",
    "cluster": "cryptography distributed",
}


def require(
    module: str, needed_by: str, extra: Literal["lightfm", "backbones", "cluster", "delta"]
) -> ModuleType:
    """Import a module of an optional library, or say that this option needs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise OptionError(
            f"{needed_by} needs the {extra} extra ({error}). Install it with "
            f'`pip install ".[{extra}]"` in a checkout of provfair, or `pip install {_PACKAGES_OF[extra]}`.'
        ) from error
