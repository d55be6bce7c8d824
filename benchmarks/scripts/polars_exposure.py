"""The script that `evaluate` replaces: each group's share of exposure in a table of lists, with no checks."""

import json
import sys

import polars as pl

path = sys.argv[1]
lists = pl.scan_csv(path) if path.endswith(".csv") else pl.scan_parquet(path)
exposure = (
    lists.join(pl.scan_csv("providers.csv"), on="item")
    .group_by("gender")
    .agg(exposure=(1 / (pl.col("rank") + 1).log(2)).sum())
    .with_columns(pl.col("exposure") / pl.sum("exposure"))
)
print(json.dumps(dict(exposure.collect().rows())))
