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
    """Half the 95% interval of women's share, from measuring it again without each unit in turn."""
    sums = (
        log.with_row_index("row")
        .join(PROVIDERS, on="item")
        .group_by(unit)
        .agg(female=_EXPOSURE.filter(pl.col("gender") == "female").sum(), total=_EXPOSURE.sum())
    )
    of_group, total, n = sums["female"].to_numpy(), sums["total"].to_numpy(), len(sums)
    others = [np.delete(of_group, unit).sum() / np.delete(total, unit).sum() for unit in range(n)]
    return stats.t.ppf(0.975, n - 1) * np.sqrt((n - 1) * np.var(others))


def upper_margin(result):
    return result.intervals["delta_e"][1] - result.metrics["delta_e"]
