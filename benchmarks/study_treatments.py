"""Boratto et al.'s Tables 1 and 2: the eight treatments on MovieLens-1M. Then whole pipelines, and LightFM.

Needs the lightfm extra.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from matplotlib.figure import Figure

import provfair
from benchmarks import datasets
from benchmarks.studies.output import BLUE, GREY, IMAGES, legend_above, publish, trade_off_panels
from benchmarks.studies.runs import SEEDS, STRATEGIES, figures_by_both_credits, trained
from benchmarks.studies.tables import PROVIDER_CREDIT, markdown, means, ratio_to_first

Treatments = Mapping[str, Mapping[str, Any]]

EIGHT: Treatments = {
    "baseline": {},
    **{strategy: {"strategy": strategy} for strategy in STRATEGIES},
    "reg": {"lambda_": "auto"},
    **{f"{strategy} + reg": {"strategy": strategy, "lambda_": "auto"} for strategy in STRATEGIES},
}
FIXED: Treatments = {
    **{f"λ = {weight}": {"lambda_": weight} for weight in (0.3, 0.75)},
    **{f"real + λ = {weight}": {"strategy": "real", "lambda_": weight} for weight in (0.3, 0.75)},
}
LIGHTFM: Treatments = {
    "lightfm": {"backbone": "lightfm"},
    "real + lightfm": {"strategy": "real", "backbone": "lightfm"},
}
TREATMENTS: Treatments = {**EIGHT, **FIXED, **LIGHTFM}
_RERANKED = ("baseline", "real + reg")

# Each pipeline, and what it is held to: the highest ΔE, and the least NDCG and coverage against the baseline.
_GOALS = {
    "real": ("upsample | train", None, 0.97, 1.5),
    "fake": ("upsample --strategy fake | train", None, 0.97, 1.5),
    "reg": ("train --lambda auto", 0.003, 0.97, None),
    "real + reg": ("upsample | train --lambda auto", 0.003, 0.97, None),
    "fake + reg": ("upsample --strategy fake | train --lambda auto", 0.003, 0.97, None),
    "fake-by-pop + reg": ("upsample --strategy fake-by-pop | train --lambda auto", 0.003, 0.97, None),
    "real + reg + balance": ("upsample | train --lambda auto | rerank", 0.0005, 0.98, 2.5),
}


def measure(
    run: provfair.Run, treatments: Treatments = TREATMENTS, seeds: Sequence[int] = SEEDS
) -> pl.DataFrame:
    rows, reranked = [], []
    for name, options in treatments.items():
        for seed in seeds:
            model = trained(run, seed=seed, **options)
            rows.append(_row(name, model))
            if name in _RERANKED:
                reranked.append(_row(f"{name} + balance", provfair.rerank(model)))
    frame = pl.DataFrame(rows + reranked).sort("model", maintain_order=True)
    return frame.with_columns(ndcg_kept=pl.col("ndcg") / pl.col("ndcg").filter(treatment="baseline").mean())


def _row(treatment: str, run: provfair.Run) -> dict[str, Any]:
    model = next(stage.options["backbone"] for stage in run.stages if stage.name == "train")
    return {"treatment": treatment, "model": model, "top": top_item(run), **figures_by_both_credits(run)}


def top_item(run: provfair.Run) -> float:
    """The part of the minority's exposure that goes to its most exposed item."""
    groups = run.groups()
    minority = groups.minority(None)
    assert minority is not None
    part = pl.col("item").replace_strict(list(run.catalog.items), groups.part(minority))
    lists = provfair.export(run, table="lists")
    exposure = (
        lists.group_by("item").agg(total=(part / (pl.col("rank") + 1).log(2)).sum())["total"].to_numpy()
    )
    return float(exposure.max() / exposure.sum())


def goals(frame: pl.DataFrame) -> pl.DataFrame:
    """Each pipeline's means, and whether they meet its goal."""
    mean = means(frame, "treatment").with_columns(gain=ratio_to_first("coverage_minority"))
    asked = pl.DataFrame(
        [(name, *goal) for name, goal in _GOALS.items()],
        schema=["treatment", "pipeline", "most_delta_e", "least_ndcg", "least_gain"],
        orient="row",
    )
    missed = pl.any_horizontal(
        pl.col("delta_e") > pl.col("most_delta_e"),
        pl.col("ndcg_kept") < pl.col("least_ndcg"),
        pl.col("gain") < pl.col("least_gain"),
    )
    return asked.join(mean, on="treatment", maintain_order="left").with_columns(
        pipeline=pl.format("`{}`", pl.col("pipeline").str.replace_all("|", r"\|", literal=True)),
        met=pl.when(missed).then(pl.lit("no")).otherwise(pl.lit("yes")),
    )


def tables(frame: pl.DataFrame) -> dict[str, str]:
    treatments = markdown(
        means(frame, "treatment"),
        *("treatment", "ndcg", "exposure", "delta_r", "delta_v", "delta_e"),
        *("delta_r_provider", "delta_v_provider", "delta_e_provider"),
        *("coverage", "coverage_minority", "coverage_majority", "top"),
        top=("top item", ".0%"),
    )
    pipelines = markdown(
        goals(frame),
        *("pipeline", "delta_e", "most_delta_e", "ndcg_kept", "least_ndcg", "gain", "least_gain", "met"),
        most_delta_e=("at most", "g"),
        least_ndcg=("at least", ".0%"),
        gain=("minority's coverage, ×", ".2f"),
        least_gain=("at least", "g"),
    )
    return {
        "Treatments, mean over seeds (Tables 1 and 2)": f"{treatments}\n\n{PROVIDER_CREDIT}",
        "Pipelines against plain BPR": pipelines,
    }


def plot(frame: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 4.6))
    frame = frame.filter(model="bpr")
    panels = trade_off_panels(figure, along="x")
    mean = means(frame, "treatment")
    for metric, axes in panels.items():
        axes.plot(mean[metric], mean["treatment"], "o", color=BLUE, markersize=7, label="mean")
        axes.plot(frame[metric], frame["treatment"], "|", color="black", markersize=10, label="one seed")
    panels["exposure"].invert_yaxis()
    panels["exposure"].axvline(frame["target"][0], color=GREY, linestyle=":", label="target")
    legend_above(figure, panels["exposure"])
    return figure


if __name__ == "__main__":
    publish(measure(datasets.movielens()), tables, plot, IMAGES / "study-treatments.png")
