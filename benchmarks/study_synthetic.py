"""Boratto et al.'s Fig. 2 and 3: BPR on 15 synthetic pairs of catalog and interaction shares."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import polars as pl
from matplotlib.figure import Figure

import provfair
from benchmarks.studies.output import IMAGES, publish
from benchmarks.studies.runs import metrics_of, trained
from benchmarks.studies.tables import markdown

SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)

_PANELS = {
    "relevance": "Minority's relevance",
    "delta_r": "ΔR",
    "delta_v": "ΔV",
    "delta_e": "ΔE",
}


def measure(shares: Sequence[float] = SHARES, **size: Any) -> pl.DataFrame:
    """The minority's metrics for each catalog share C, and each interaction share O up to it."""
    rows = []
    for of_interactions, of_catalog in combinations_with_replacement(shares, 2):
        run = provfair.synth(catalog_share=of_catalog, interaction_share=of_interactions, **size)
        rows.append({"C": of_catalog, "O": of_interactions, **metrics_of(trained(run))})
    return pl.DataFrame(rows).sort("C", "O")


def tables(frame: pl.DataFrame) -> dict[str, str]:
    shares = {name: (name, ".0%") for name in "CO"}
    shares |= {name: (name, ".1%") for name in ("relevance", "visibility", "exposure")}
    return {
        "The minority (Fig. 2 and 3)": markdown(frame, *shares, "delta_r", "delta_v", "delta_e", **shares)
    }


def plot(frame: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 3))
    shares = frame["C"].unique().sort()
    labels = [f"{share:.0%}" for share in shares]
    panels = figure.subplots(1, len(_PANELS), sharey=True)
    for axes, (metric, title) in zip(panels, _PANELS.items(), strict=True):
        grid = frame.pivot("O", index="C", values=metric).drop("C").to_numpy()
        axes.imshow(grid, cmap="Blues" if metric == "relevance" else "Oranges", vmin=0, vmax=0.5)
        for row in range(len(shares)):
            for column, value in enumerate(grid[row, : row + 1]):
                color = "white" if value > 0.3 else "black"
                axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=color, fontsize=9)
        axes.set_xticks(range(len(shares)), labels)
        axes.set_yticks(range(len(shares)), labels)
        axes.set(title=title, xlabel="Share of interactions, O")
        axes.grid(visible=False)
    panels[0].set_ylabel("Share of catalog, C")
    return figure


if __name__ == "__main__":
    publish(measure(), tables, plot, IMAGES / "study-synthetic.png")
