"""Boratto et al.'s Tables 3 and 4: every re-ranker on plain and on treated scores, on MovieLens-1M."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from matplotlib.figure import Figure

import provfair
from benchmarks import datasets
from benchmarks.studies.output import GREY, IMAGES, SERIES, legend_above, publish, trade_off_panels
from benchmarks.studies.runs import SEEDS, metrics_by_both_credits, trained
from benchmarks.studies.tables import PROVIDER_CREDIT, markdown, means

SCORES: Mapping[str, Mapping[str, Any]] = {"plain": {}, "treated": {"strategy": "real", "lambda_": "auto"}}

# Every method with its defaults, and with Boratto et al.'s settings where those differ.
METHODS: Mapping[str, Mapping[str, Any]] = {
    "balance": {"method": "balance"},
    "ilp": {"method": "ilp"},
    "far": {"method": "far"},
    "far, paper": {"method": "far", "lambda_": 8 / 9},
    "pfar": {"method": "pfar"},
    "fa-ir": {"method": "fa-ir"},
    "fa-ir, paper": {"method": "fa-ir", "p": 0.35, "window": 50},
    "fair-rec": {"method": "fair-rec"},
    "det-const-sort": {"method": "det-const-sort", "best_effort": True},
    "p-mmf": {"method": "p-mmf"},
}
_COLUMNS = (
    *("method", "ndcg", "ndcg_kept", "exposure", "delta_r", "delta_v", "delta_e", "delta_e_provider"),
    *("coverage", "coverage_minority", "provider_gini"),
)


def measure(run: provfair.Run, seeds: Sequence[int] = SEEDS) -> pl.DataFrame:
    rows = []
    for scores, treatment in SCORES.items():
        for seed in seeds:
            model = trained(run, seed=seed, **treatment)
            rows.append({"scores": scores, "method": "none", **metrics_by_both_credits(model)})
            for name, options in METHODS.items():
                rows.append({"scores": scores, "method": name, **_reranked(model, options)})
    untouched = pl.col("ndcg").filter(scores="plain", method="none").mean()
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(ndcg_kept=pl.col("ndcg") / untouched)


def _reranked(model: provfair.Run, options: Mapping[str, Any]) -> dict[str, Any]:
    start = time.process_time()
    run = provfair.rerank(model, **options)
    seconds = time.process_time() - start
    facts = run.stages[-1].facts
    row = metrics_by_both_credits(run)
    criterion = facts.get("criterion") or {
        "name": "delta_e",
        "before": provfair.evaluate(model, similarity=False).metrics["delta_e"],
        "after": row["delta_e"],
    }
    return row | criterion | {"seconds": seconds}


def tables(frame: pl.DataFrame) -> dict[str, str]:
    mean = means(frame, "scores", "method")
    by_scores = {
        scores: f"{markdown(mean.filter(scores=scores), *_COLUMNS)}\n\n{PROVIDER_CREDIT}" for scores in SCORES
    }
    stages = {
        f"{scores}, {moment}": pl.col(moment).filter(scores=scores).mean()
        for scores in SCORES
        for moment in ("before", "after")
    }
    criteria = (
        frame.drop_nulls("name")
        .group_by("method", criterion=pl.format("`{}`", "name"), maintain_order=True)
        # The median leaves out the first call's compiling and imports.
        .agg(**stages, seconds=pl.median("seconds"))
    )
    formats = {name: (name, "z.3f") for name in stages} | {"seconds": ("CPU seconds", ".2f")}
    return {
        "Plain scores (Table 3)": by_scores["plain"],
        "Treated scores (Table 4)": by_scores["treated"],
        "Each method's own criterion": markdown(criteria, *criteria.columns, **formats),
    }


def plot(frame: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 4.2))
    panels = trade_off_panels(figure, along="x")
    mean = means(frame, "scores", "method")
    for metric, axes in panels.items():
        for scores, (color, marker), size in zip(SCORES, SERIES, (9, 5), strict=False):
            rows = mean.filter(scores=scores)
            axes.plot(rows[metric], rows["method"], marker, color=color, ms=size, label=f"{scores} scores")
    panels["exposure"].invert_yaxis()
    panels["exposure"].axvline(frame["target"][0], color=GREY, linestyle=":", label="target")
    legend_above(figure, panels["exposure"])
    return figure


if __name__ == "__main__":
    publish(measure(datasets.movielens()), tables, plot, IMAGES / "study-rerankers.png")
