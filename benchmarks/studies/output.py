"""One look for every plot, and the end of every study: tables to standard output, a plot to the manual."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

IMAGES = Path(__file__).parents[2] / "docs" / "images"

# Okabe and Ito's colours, which stay apart under colour blindness. Markers repeat what they say.
BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#666666"
SERIES = tuple(zip((BLUE, ORANGE, GREEN, PINK), "os^D", strict=True))

_TRADE_OFF = {
    "ndcg_kept": "NDCG@10 kept",
    "exposure": "Minority's exposure",
    "coverage_minority": "Coverage of its items",
}
_STYLE = {
    "figure.constrained_layout.use": True,
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


def trade_off_panels(figure: Figure, along: Literal["x", "y"]) -> dict[str, Axes]:
    """A panel for each metric that a treatment trades off, by its name, with percentages `along` one axis."""
    panels = figure.subplots(1, len(_TRADE_OFF), sharex=along == "y", sharey=along == "x")
    for axes, title in zip(panels, _TRADE_OFF.values(), strict=True):
        axes.set_title(title)
        axes.locator_params(along, nbins=5, steps=[1, 2, 5, 10])
        (axes.xaxis if along == "x" else axes.yaxis).set_major_formatter("{x:.0%}")
    return dict(zip(_TRADE_OFF, panels, strict=True))


def legend_above(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels))


def publish(
    frame: pl.DataFrame,
    tables: Callable[[pl.DataFrame], dict[str, str]],
    plot: Callable[[pl.DataFrame], Figure],
    path: Path,
) -> None:
    for title, table in tables(frame).items():
        print(f"## {title}\n\n{table}\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(_STYLE):
        plot(frame).savefig(path, dpi=100, pil_kwargs={"optimize": True})
    print(f"Wrote {path}", file=sys.stderr)
