"""The script that `rerank` replaces: each user's top 10 from a table of scores, with no checks."""

import sys

import polars as pl

source, output = sys.argv[1:]
scores = pl.read_csv(source) if source.endswith(".csv") else pl.read_parquet(source)
top = scores.sort("user", "score", descending=[False, True]).group_by("user", maintain_order=True).head(10)
top.write_csv(output) if output.endswith(".csv") else top.write_parquet(output)
