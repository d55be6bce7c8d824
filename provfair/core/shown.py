"""How results show themselves in Python: as frames, as a report, at a prompt and in a notebook."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polars import DataFrame


class Shown:
    """The base of `Evaluation`, `Explanation` and `Sweep`."""

    def to_frame(self, table: str | None = None) -> "DataFrame":
        """One of the result's tables as a Polars frame. By default it is the first of these.

        An evaluation has `groups`, `metrics`, `slices`, `providers` and `checks`. An explanation has
        `groups`, `slices`, `providers` and, for one provider, `items`. A sweep has `points`.
        """
        frame: DataFrame = _module("frames").frame_of(self, table)
        return frame

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, for a reader who is not an engineer."""
        _module("notebook").save_report(self, path)

    def __repr__(self) -> str:
        return str(_module("notebook").brief_text(self))

    def _repr_html_(self) -> str:
        return str(_module("notebook").brief_html(self))


def _module(name: str) -> Any:
    """Presentation depends on the results, so they load it by name, and only when they are shown."""
    return import_module("provfair.report." + name)
