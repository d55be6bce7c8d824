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
from benchmarks.studies.runs import SEEDS, STRATEGIES, metrics_by_both_credits, trained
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

_PIPELINES = {
    "real": "upsample | train",
    "fake": "upsample --strategy fake | train",
    "reg": "train --lambda auto",
    "real + reg": "upsample | train --lambda auto",
    "fake + reg": "upsample --strategy fake | train --lambda auto",
    "fake-by-pop + reg": "upsample --strategy fake-by-pop | train --lambda auto",
    "real + reg + balance": "upsample | train --lambda auto | rerank",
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
    model = run.settings.scoring.backbone
    return {"treatment": treatment, "model": model, "top": top_item(run), **metrics_by_both_credits(run)}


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


def pipelines(frame: pl.DataFrame) -> pl.DataFrame:
    """The means of the treatments that are plain commands, with their coverage relative to the baseline's."""
    mean = means(frame, "treatment").with_columns(gain=ratio_to_first("coverage_minority"))
    commands = ["`" + command.replace("|", r"\|") + "`" for command in _PIPELINES.values()]
    named = pl.DataFrame({"treatment": list(_PIPELINES), "pipeline": commands})
    return named.join(mean, on="treatment", maintain_order="left")


def tables(frame: pl.DataFrame) -> dict[str, str]:
    treatments = markdown(
        means(frame, "treatment"),
        *("treatment", "ndcg", "exposure", "delta_r", "delta_v", "delta_e"),
        *("delta_r_provider", "delta_v_provider", "delta_e_provider"),
        *("coverage", "coverage_minority", "coverage_majority", "top"),
        top=("top item", ".0%"),
    )
    commands = markdown(
        pipelines(frame), "pipeline", "delta_e", "ndcg_kept", "gain", gain=("minority's coverage, ×", ".2f")
    )
    return {
        "Treatments, mean over seeds (Tables 1 and 2)": f"{treatments}\n\n{PROVIDER_CREDIT}",
        "Pipelines against plain BPR": commands,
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
