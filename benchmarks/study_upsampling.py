"""Boratto et al.'s Fig. 4: what each degree of upsampling does to NDCG and exposure, on MovieLens-1M."""

from collections.abc import Sequence

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import provfair
from benchmarks import datasets
from benchmarks.studies.output import GREY, IMAGES, SERIES, legend_above, publish, trade_off_panels
from benchmarks.studies.runs import STRATEGIES, metrics_by_both_credits, trained
from benchmarks.studies.tables import PROVIDER_CREDIT, markdown, ratio_to_first

DEGREES = (0.75, 1, 1.5, 2, 2.5)
"""The minority's share of the upsampled interactions, as a multiple of its share of the catalog."""


def measure(run: provfair.Run, degrees: Sequence[float] = DEGREES) -> pl.DataFrame:
    plain = metrics_by_both_credits(trained(run))
    groups = provfair.inspect(run)["groups"]
    minority = min(groups, key=lambda name: groups[name]["catalog"])
    rows = [{"strategy": "none", "share": plain["interactions"], **plain}]
    for strategy in STRATEGIES:
        for degree in degrees:
            share = degree * plain["catalog"]
            treated = trained(run, strategy, None if degree == 1 else {minority: share})
            rows.append({"strategy": strategy, "share": share, **metrics_by_both_credits(treated)})
    return pl.DataFrame(rows).with_columns(ndcg_kept=ratio_to_first("ndcg"))


def tables(frame: pl.DataFrame) -> dict[str, str]:
    table = markdown(
        frame,
        *("strategy", "share", "ndcg", "ndcg_kept", "exposure", "delta_e", "delta_e_provider"),
        "coverage_minority",
        share=("share of interactions", ".2%"),
        coverage_minority=("minority's coverage", ".1%"),
    )
    return {"Degrees of upsampling (Fig. 4)": f"{table}\n\n{PROVIDER_CREDIT}"}


def plot(frame: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.4))
    panels = trade_off_panels(figure, along="y")
    catalog = frame["catalog"][0]
    for metric, axes in panels.items():
        for strategy, (color, marker) in zip(STRATEGIES, SERIES, strict=False):
            line = frame.filter(pl.col("strategy").is_in(["none", strategy]))
            axes.plot(line["share"], line[metric], color=color, marker=marker, markersize=5, label=strategy)
        axes.axvline(catalog, color=GREY, linestyle=":", label="its share of the catalog")
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.locator_params("x", nbins=6, steps=[1, 2, 5, 10])
    panels["exposure"].set_yscale("log")
    panels["exposure"].set_title("Minority's exposure (log scale)")
    panels["exposure"].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panels["exposure"].yaxis.set_major_formatter("{x:.0%}")
    panels["exposure"].minorticks_off()
    panels["exposure"].axhline(catalog, color=GREY, linestyle=":")
    figure.supxlabel("The minority's share of the interactions, after upsampling", fontsize="medium")
    legend_above(figure, panels["exposure"])
    return figure


if __name__ == "__main__":
    publish(measure(datasets.movielens()), tables, plot, IMAGES / "study-upsampling.png")
