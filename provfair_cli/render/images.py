"""Saving a Matplotlib figure, with its text kept as text and the same bytes each time."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A label with dollar signs is not a formula.
    "text.usetex": False,
    "svg.fonttype": "none",  # Text stays text, which a browser draws in any script.
    "svg.hashsalt": "provfair",  # The same figure then gives the same bytes.
    "axes.formatter.useoffset": False,
    "font.size": 10,
}


def image_bytes(draw: Callable[[], Figure], style: dict[Any, Any], **savefig: Any) -> bytes:
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE | style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(image, **savefig)
    return image.getvalue()
