"""Write examples/data/log.csv. Run it from the project's folder, as `python -m scripts.make_example_log`."""

import polars as pl

from benchmarks.simulated_log import Traffic

# From 11 March, women get 10% of the exposure in Germany in place of 30%.
TRAFFIC = Traffic(days=14, requests_a_day=90, users=3_000, markets=("de", "fr", "uk"), drop=0.2, since=10)

if __name__ == "__main__":
    log = TRAFFIC.log(pl.read_csv("examples/data/providers.csv"), seed=0)
    log.write_csv("examples/data/log.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
