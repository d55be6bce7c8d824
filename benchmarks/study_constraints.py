"""`balance` under many constraints on MovieLens-1M, and its frontier of NDCG against the providers' Gini."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from matplotlib.figure import Figure

import provfair
from benchmarks import datasets
from benchmarks.studies.output import IMAGES, SERIES, legend_above, publish
from benchmarks.studies.runs import SEEDS, trained
from benchmarks.studies.tables import markdown, means

REQUESTS: Mapping[str, Mapping[str, Any]] = {
    "`--by gender`": {"by": "gender"},
    "`--by gender --by continent`": {},
    "`--by gender --provider-floor female=0.2x --item-cap female=0.5%`": {
        "by": "gender",
        "provider_floor": "female=0.2x",
        "item_cap": "female=0.5%",
    },
    "`--by gender --by continent --provider-floor 0.05x`": {"provider_floor": "0.05x"},
}
BOUNDS = (0.9, 0.85, 0.75, 0.6, 0.5)
FRONTIERS: Mapping[str, Sequence[Mapping[str, Any]]] = {
    "balance --cost ndcg": [{"target": "none", "cost": "ndcg", "max_gini": bound} for bound in BOUNDS],
    "balance": [{"target": "none", "max_gini": bound} for bound in BOUNDS],
    "fair-rec": [{"method": "fair-rec", "alpha": alpha} for alpha in (0.1, 0.2, 0.4, 0.6, 0.8)],
    "p-mmf": [
        {"method": "p-mmf", "among": "providers", "by": "gender", "target": target, "best_effort": True}
        for target in ("interactions", "catalog", "equal")
    ],
}
_CANDIDATES_FOR_P_MMF = 1500  # it has only the stored candidates, and the others take any unseen item


def measure(
    run: provfair.Run, seeds: Sequence[int] = SEEDS, requests: Mapping[str, Mapping[str, Any]] = REQUESTS
) -> pl.DataFrame:
    """The requests for every seed, and the frontiers for the first."""
    rows = []
    for seed in seeds:
        model = trained(run, seed=seed)
        plain = _from_lists(model, model, {})
        rows += [_reranked(model, options, plain) | {"request": name} for name, options in requests.items()]
        for method, settings in FRONTIERS.items() if seed == seeds[0] else ():
            rows.append(plain | {"method": method, "ndcg_kept": 1.0})
            scored = _with_more_candidates(model) if method == "p-mmf" else model
            rows += [_reranked(scored, options, plain) | {"method": method} for options in settings]
    return pl.DataFrame(rows, infer_schema_length=None)


def _with_more_candidates(model: provfair.Run) -> provfair.Run:
    factors = provfair.export(model, table="factors")
    return provfair.train(model, backbone="embeddings", embeddings=factors, candidates=_CANDIDATES_FOR_P_MMF)


def _reranked(model: provfair.Run, options: Mapping[str, Any], plain: Mapping[str, Any]) -> dict[str, Any]:
    start = time.perf_counter()
    run = provfair.rerank(model, **options)
    seconds, facts = time.perf_counter() - start, run.stages[-1].facts
    row = _from_lists(model, run, options)
    bound = facts["given_up"] / facts["least_given_up"] - 1 if facts.get("least_given_up") else None
    costs = {"ndcg_kept": row["ndcg"] / plain["ndcg"], "mostly_changed": facts["lists_mostly_changed"]}
    return row | costs | {"seconds": seconds, "over_bound": bound}


def _from_lists(model: provfair.Run, run: provfair.Run, options: Mapping[str, Any]) -> dict[str, Any]:
    """Metrics of the exported lists, and the providers' exposure worked out from the exported tables."""
    lists, owners = provfair.export(run), provfair.export(model, table="providers").drop_nulls("provider")
    metrics = provfair.evaluate(lists, baseline=model, by=options.get("by"), similarity=False).metrics
    exposure = 1 / (pl.col("rank") + 1).log(2)
    items = lists.with_columns(share=exposure / exposure.sum()).group_by("item").agg(pl.sum("share"))
    providers = (
        owners.unique(["item", "provider"])
        .join(items, on="item", how="left")
        .with_columns(pl.col("share").fill_null(0) / pl.len().over("item"))
        .group_by("provider")
        .agg(pl.sum("share"), pl.col("gender").first())
        .with_columns(pl.col("share") * pl.len())
    )
    least = {
        "least": providers["share"].min(),
        "least_female": providers.filter(gender="female")["share"].min(),
    }
    return {name: metrics[name] for name in ("ndcg", "delta_e", "provider_gini")} | least


def tables(frame: pl.DataFrame) -> dict[str, str]:
    requests = frame.drop_nulls("request")
    worst = requests.group_by("request", maintain_order=True).agg(
        pl.max("delta_e"), pl.min("least", "least_female"), pl.median("seconds")
    )
    formats = {
        "least": ("least, any director", ".3f"),
        "least_female": ("least, women", ".3f"),
        "mostly_changed": ("lists mostly changed", ".1%"),
        "over_bound": ("cost over its bound", ".1%"),
        "seconds": ("seconds", ".1f"),
    }
    averaged = means(requests, "request").select("request", "ndcg_kept", "mostly_changed", "over_bound")
    both, frontier = averaged.join(worst, on="request"), frame.drop_nulls(["method", "seconds"])
    columns = "provider_gini", "ndcg", "ndcg_kept", "mostly_changed", "over_bound", "seconds"
    return {
        "Several constraints at once": markdown(both, "request", "ndcg_kept", "delta_e", *formats, **formats),
        "NDCG against the Gini": markdown(frontier, "method", *columns, **formats),
    }


def plot(frame: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(6.5, 4))
    axes = figure.subplots()
    for method, (color, marker) in zip(FRONTIERS, SERIES, strict=True):
        rows = frame.filter(method=method).sort("provider_gini")
        axes.plot(rows["provider_gini"], rows["ndcg"], marker=marker, color=color, label=method)
    axes.set(xlabel="Provider Gini (lower is more even)", ylabel="Test NDCG@10")
    legend_above(figure, axes)
    return figure


if __name__ == "__main__":
    run = datasets.movielens_by("gender", "continent")
    publish(measure(run), tables, plot, IMAGES / "study-constraints.png")
