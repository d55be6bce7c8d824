"""A small log, and its figures by plain Polars and SciPy."""

import numpy as np
import polars as pl
from scipy import stats

import provfair
from benchmarks.simulated_log import Traffic

PROVIDERS = pl.DataFrame({"item": range(50), "gender": ["female"] * 15 + ["male"] * 35}).with_columns(
    size=pl.Series(["small", "medium", "large"] * 17).head(50)
)
LOG = Traffic(days=9, requests_a_day=60, users=100, markets=("de", "fr", "uk")).log(PROVIDERS, seed=0)

_EXPOSURE = 1 / (pl.col("position") + 1).log(2)


def evaluate(*logs, by="gender", **options):
    return provfair.evaluate(*logs, providers=PROVIDERS, by=by, **options)


def measure(log, **options):
    return evaluate(log, **options).results[-1]


def share(log, column="gender", group="female"):
    rows = log.join(PROVIDERS, on="item")
    return rows.select(_EXPOSURE.filter(pl.col(column) == group).sum() / _EXPOSURE.sum()).item()


def margin(log, unit):
    """Half the 95% interval of women's share, with the cluster-robust variance of a ratio."""
    sums = (
        log.with_row_index("row")
        .join(PROVIDERS, on="item")
        .group_by(unit)
        .agg(own=_EXPOSURE.filter(pl.col("gender") == "female").sum(), total=_EXPOSURE.sum())
    )
    errors = (sums["own"] - share(log) * sums["total"]).to_numpy() / sums["total"].mean()
    return stats.t.ppf(0.975, len(sums) - 1) * np.std(errors, ddof=1) / np.sqrt(len(sums))


def upper_margin(result):
    return result.intervals["delta_e"][1] - result.metrics["delta_e"]
