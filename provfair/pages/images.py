"""A sweep's points as an SVG or PNG image."""

import io
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from provfair.core.text import printable
from provfair.pages.sweep import column_unit, limit_of, metric_label, objective_label, plotted
from provfair.pages.verdict import scope
from provfair.pipeline.plan import value_text
from provfair.sweeps.result import Point, Sweep

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A label with dollar signs is not a formula.
    "text.usetex": False,
    "svg.fonttype": "none",  # Text stays text, which a browser draws in any script.
    "svg.hashsalt": "provfair",  # The same figure then gives the same bytes.
    "axes.formatter.useoffset": False,
    "font.size": 10,
}

_BLUE, _GREY, _ORANGE = "#1f5fa8", "#767676", "#c2570c"
_DIGIT_WIDE_SPACE = "\u2007"
_MAX_LABELS = 40
_MAX_NAMED = 20
_MEANINGS = {
    "delta_e": ", the widest gap between exposure and target",
    "provider_gini": " index of the providers' exposure",
}
_OPEN_AXES = {"axes.spines.top": False, "axes.spines.right": False}


def image_bytes(draw: Callable[[], Figure], style: dict[Any, Any], **savefig: Any) -> bytes:
    image = io.BytesIO()
    with matplotlib.rc_context(_STYLE | style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(image, **savefig)
    return image.getvalue()


def frontier_image(sweep: Sweep, format: str) -> bytes:
    def draw() -> Figure:
        figure = Figure(figsize=(8, 5))
        axes = figure.add_subplot()
        _draw_points(axes, sweep)
        _draw_labels(axes, sweep)
        return figure

    return image_bytes(draw, _OPEN_AXES, format=format, dpi=160, bbox_inches="tight", metadata={"Date": None})


def _draw_points(axes: Axes, sweep: Sweep) -> None:
    others = [point for _, point, _, _ in plotted(sweep) if not point.on_front]
    series: tuple[tuple[list[Point], str, dict[str, Any]], ...] = (
        (sweep.front, "Pareto front", {"color": _BLUE, "linestyle": "-"}),
        (others, "Other settings", {"color": _GREY, "linestyle": "", "markerfacecolor": "white"}),
    )
    for points, label, style in series:
        if points:
            gaps, objectives = (
                [p.metrics[name] for p in points] for name in (sweep.against, sweep.objective)
            )
            axes.plot(gaps, objectives, marker="o", linewidth=1.2, label=label, zorder=3, **style)
            if len(sweep.seeds) > 1:
                x_sd, y_sd = (
                    [p.deviations[name] for p in points] for name in (sweep.against, sweep.objective)
                )
                axes.errorbar(gaps, objectives, y_sd, x_sd, fmt="none", ecolor=style["color"], alpha=0.35)
    if sweep.chosen is not None:
        spot = sweep.chosen.metrics[sweep.against], sweep.chosen.metrics[sweep.objective]
        axes.plot(*spot, "D", color=_ORANGE, markersize=9, label="Chosen", zorder=4)
    if (limit := limit_of(sweep)) is not None:
        axes.axvline(limit, color=_ORANGE, linestyle=":", label="The gate's limit")


def _draw_labels(axes: Axes, sweep: Sweep) -> None:
    labelled = plotted(sweep)[:_MAX_LABELS]
    for index, point, gap, objective in labelled:
        # Nothing lies above and to the left of the front, so its numbers go there, and the others' away.
        offset, side = ((-4, 6), "right") if point.on_front else ((5, -11), "left")
        axes.annotate(str(index), (gap, objective), offset, textcoords="offset points", ha=side, fontsize=9)
    names = [
        f"{str(index).rjust(2, _DIGIT_WIDE_SPACE)}  {_described(point)}"
        for index, point, _, _ in labelled[:_MAX_NAMED]
    ]
    key = "\n".join(sorted(names, key=lambda name: int(name.split()[0])))
    axes.text(1.03, 1, key, transform=axes.transAxes, va="top", fontsize=8, linespacing=1.7)

    label = objective_label(sweep)
    axes.set_title(textwrap.fill(printable(f"Top {sweep.k}, {scope(sweep)}"), 80), loc="left")
    meaning = _MEANINGS.get(sweep.against.rpartition(".")[2], "")
    axes.set_xlabel(printable(f"{metric_label(sweep.against)}{meaning} (lower is fairer)"))
    axes.set_ylabel(label[0].upper() + label[1:])
    for axis, column in (axes.xaxis, sweep.against), (axes.yaxis, sweep.objective):
        if (unit := column_unit(column)).symbol:
            axis.set_major_formatter(PercentFormatter(1, symbol=unit.symbol))
    axes.margins(0.06)
    axes.grid(alpha=0.25)
    if labelled:
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=4)


def _described(point: Point) -> str:
    values = (f"{name.partition('.')[2]}={value_text(value)}" for name, value in point.settings.items())
    return textwrap.shorten(printable(", ".join(values)), 70, placeholder=" …")
