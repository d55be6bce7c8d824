"""Each group's exposure against its target, as SVG."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from markupsafe import Markup
from matplotlib.figure import Figure

from provfair.evaluation.evaluation import Evaluation
from provfair_cli.render.images import image_bytes
from provfair_cli.render.plain import printable
from provfair_cli.render.verdict import percent

Width = Literal["wide", "narrow"]

GROUPS_CHARTED = 12

INCHES: dict[Width, float] = {"wide": 7.6, "narrow": 3.7}
_LONGEST_NAME = {"wide": 48, "narrow": 22}
_LONGEST_BAR = 2.5  # in targets
_BASELINE_COLOUR = "#a9b1bc"
COLOURS = ("#2667b5", "#e08a1e", "#1b8f73", "#b9568f", "#6fb4e0", "#8a6d3b", "#7a5fc0", "#c84a31")
TEXT_COLOUR = "#1d2430"
_STYLE = {"text.color": TEXT_COLOUR}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def exposure_chart(evaluation: Evaluation, width: Width) -> Markup:
    """Bars are scaled to each group's own target, so that a small group's gap is easy to see."""
    return svg(partial(_figure, evaluation, width))


def svg(draw: Callable[[], Figure]) -> Markup:
    image = image_bytes(draw, _STYLE, format="svg", transparent=True, metadata=_NO_METADATA)
    return Markup(image[image.index(b"<svg") :].decode())


def short(name: str, width: Width) -> str:
    text, most = printable(name), _LONGEST_NAME[width]
    return text if len(text) <= most else text[: most - 1] + "…"


def _figure(evaluation: Evaluation, width: Width) -> Figure:
    results = evaluation.results
    groups = [list(result.groups.values()) for result in results]
    names = list(results[-1].groups)

    def gap(index: int) -> float:
        return max(abs((rows[index]["exposure"] or 0) - (rows[index]["target"] or 0)) for rows in groups)

    charted = sorted(sorted(range(len(names)), key=gap, reverse=True)[:GROUPS_CHARTED])
    rows_per_group = len(results) + 1.6
    figure = Figure((INCHES[width], 0.27 * rows_per_group * len(charted) + 0.1))
    axes = figure.add_axes((0.005, 0, 0.99, 1))
    colours = list(COLOURS) * len(results)
    if evaluation.has_baseline:
        colours.insert(0, _BASELINE_COLOUR)
    tags = [f"  {short(result.name, width)}" if len(results) > 1 else "" for result in results]
    longest = 1.0
    for row, index in enumerate(charted):
        top, target = row * rows_per_group, groups[-1][index]["target"] or 0
        axes.text(
            0, top, f"{short(names[index], width)} · target {percent(target)}", weight="bold", va="center"
        )
        bottom = top + len(results)
        axes.plot([1, 1], [top + 0.45, bottom + 0.55], color=TEXT_COLOUR, linewidth=1.6)
        for offset, (tag, rows) in enumerate(zip(tags, groups, strict=True), 1):
            exposure = rows[index]["exposure"] or 0
            length = min(exposure / target, _LONGEST_BAR) if target else _LONGEST_BAR * (exposure > 0)
            longest = max(longest, length)
            axes.barh(top + offset, length, 0.78, color=colours[offset - 1])
            label = f"{'» ' if length == _LONGEST_BAR else ''}{percent(exposure)}{tag}"
            bar_end = (max(length, 1), top + offset)
            axes.annotate(label, bar_end, (6, 0), textcoords="offset points", va="center", fontsize=9)
    label_inches = 0.6 + 0.075 * max(len(tag.removeprefix("  ")) for tag in tags)
    axes.set_xlim(0, longest / (1 - label_inches / INCHES[width]))
    axes.set_ylim(len(charted) * rows_per_group - 0.9, -0.6)
    axes.set_axis_off()
    return figure
