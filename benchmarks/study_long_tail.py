"""Karimi et al.'s Tables 1 to 3: four models on four data sets, before and after `ilp`.

Then BPR with `balance`. Needs the backbones extra.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl
from matplotlib.figure import Figure

import provfair
from benchmarks import datasets
from benchmarks.studies.output import GREY, IMAGES, SERIES, legend_above, publish
from benchmarks.studies.runs import SEEDS, metrics_of, trained
from benchmarks.studies.tables import markdown, means, ratio_to_first

MODELS = ("pf", "wmf", "neumf", "vaecf")

_ACCURACY = ("ndcg", "precision", "recall")
_BEYOND = ("novelty", "diversity", "coverage", "personalization", "serendipity")
_COUNTS = ("head_slots", "head_hits", "tail_slots", "tail_hits")


def measure(
    runs: Mapping[str, provfair.Run], models: Sequence[str] = MODELS, seeds: Sequence[int] = SEEDS
) -> pl.DataFrame:
    rows = [
        {"data": name, **_sizes(run), **row}
        for name, run in runs.items()
        for row in (*_models(run, models), *_bpr(run, seeds))
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _sizes(run: provfair.Run) -> dict[str, int]:
    held = provfair.inspect(run)
    sizes = {"users": held["users"], "items": held["items"], "pairs": held["interactions"]}
    return sizes | {name: group["items"] for name, group in held["groups"].items()}


def _models(run: provfair.Run, models: Sequence[str]) -> Iterator[dict[str, Any]]:
    for model in models:
        plain = trained(run, backbone=model)
        # λ = auto brings F closest to 0, and F counts slots, so choosing it reads no held-out pair.
        fair = provfair.rerank(plain, method="ilp", lambda_="auto")
        yield {"model": model, "lists": "before", **metrics_of(plain, similarity=True)}
        chosen = fair.stages[-1].facts["lambda"]
        yield {"model": model, "lists": "after", "λ": chosen, **metrics_of(fair, similarity=True)}


def _bpr(run: provfair.Run, seeds: Sequence[int]) -> Iterator[dict[str, Any]]:
    for seed in seeds:
        plain = trained(run, seed=seed)
        yield {"model": "bpr", "lists": "plain", **metrics_of(plain)}
        for method in ("ilp", "balance"):
            yield {"model": "bpr", "lists": method, **metrics_of(provfair.rerank(plain, method=method))}


def changes(frame: pl.DataFrame) -> pl.DataFrame:
    """Each metric's relative change under `ilp`, for each data set and model."""
    metrics = (*_ACCURACY, *_BEYOND, *_COUNTS)
    paired = frame.filter(pl.col("model") != "bpr").group_by("data", "model", maintain_order=True)
    return paired.agg(ratio_to_first(metric).last() - 1 for metric in metrics)


def tables(frame: pl.DataFrame) -> dict[str, str]:
    sizes = ("users", "items", "pairs", "head", "tail")
    counted = {name: (name, ",") for name in sizes} | {"pairs": ("interactions", ",")}
    change = changes(frame).unpivot(index=["data", "model"], variable_name="metric")
    summary = change.group_by("metric", maintain_order=True).agg(
        rose=(pl.col("value") > 0).sum(),
        fell=(pl.col("value") < 0).sum(),
        lowest=pl.min("value"),
        median=pl.median("value"),
        highest=pl.max("value"),
    )
    spread = {name: (name, "+.1%") for name in ("lowest", "median", "highest")}
    spread |= {name: (name, "d") for name in ("rose", "fell")}
    bpr = means(frame.filter(model="bpr"), "data", "lists")
    bpr = bpr.with_columns(ndcg_kept=ratio_to_first("ndcg").over("data"))
    return {
        "Data (Table 1)": markdown(frame.unique("data", maintain_order=True), "data", *sizes, **counted),
        "Before and after ilp (Tables 2 and 3)": markdown(
            frame.filter(pl.col("model") != "bpr"),
            *("data", "model", "lists", "λ", *_ACCURACY, *_BEYOND, *_COUNTS),
            λ=("λ", ",.0f"),
        ),
        "Changes, over data sets and models": markdown(summary, *summary.columns, **spread),
        "BPR, mean over seeds": markdown(
            bpr,
            *("data", "lists", "ndcg", "ndcg_kept", "exposure", "delta_e", "coverage_minority"),
            exposure=("tail's exposure", ".1%"),
            coverage_minority=("coverage of tail", ".1%"),
        ),
    }


def plot(frame: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 5.6))
    names = frame["data"].unique(maintain_order=True)
    panels = figure.subplots(2, len(names), sharex=True, squeeze=False)
    frame = frame.filter(pl.col("model") != "bpr")
    for name, column in zip(names, panels.T, strict=True):
        column[0].set_title(name)
        pairs = frame.filter(data=name).partition_by("model")
        for axes, metric in zip(column, ("ndcg", "coverage"), strict=True):
            axes.axvline(0.5, color=GREY, linestyle=":")
            for pair, (color, marker) in zip(pairs, SERIES, strict=False):
                x, y = pair["visibility"], pair[metric]
                axes.plot(x, y, color=color, marker=marker, label=pair["model"][0])
                axes.plot(x[0], y[0], color=color, marker=marker, markerfacecolor="white")
            axes.xaxis.set_major_formatter("{x:.0%}")
        column[0].set_ylim(0, 1.1 * max(pair["ndcg"][0] for pair in pairs))
        column[1].set_ylim(0, 1)
        column[1].yaxis.set_major_formatter("{x:.0%}")
    panels[0, 0].set_ylabel("NDCG@10")
    panels[1, 0].set_ylabel("Coverage of the catalog")
    figure.supxlabel("The tail's share of slots, before (hollow) and after (filled) ilp", fontsize="medium")
    legend_above(figure, panels[0, 0])
    return figure


if __name__ == "__main__":
    runs = {name: datasets.long_tail(folder) for folder, name in datasets.LONG_TAIL.items()}
    publish(measure(runs), tables, plot, IMAGES / "study-long-tail.png")
