"""A sliced log as a whole process: beside DuckDB, the same command on one core, and that without slices."""

import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.simulated_log import Traffic
from benchmarks.speed.files import FORMATS, GROUPS, ITEMS, script
from benchmarks.speed.timing import PROVFAIR, Row, side_by_side

SLICES = "--slice", "market", "--slice", "surface", "--over", "day"


def sliced_log(scale: float) -> Iterator[Row]:
    traffic = Traffic(requests_a_day=round(33_334 * scale), users=round(100_000 * scale))
    providers = pl.DataFrame({"item": [f"i{item}" for item in range(ITEMS)]}).with_columns(
        gender=pl.when(pl.int_range(ITEMS) % 4 == 0).then(pl.lit("female")).otherwise(pl.lit("male"))
    )
    log = traffic.log(providers, seed=0).with_columns(
        request_id=pl.format("r{}", "request_id"), user_id=pl.format("u{}", "user_id")
    )
    with tempfile.TemporaryDirectory() as name:
        providers.write_csv((folder := Path(name)) / "providers.csv")
        for ending, form in FORMATS.items():
            getattr(log, f"write_{ending}")(folder / f"log.{ending}")
            command = PROVFAIR, "evaluate", f"log.{ending}", *GROUPS, "--format", "json"
            others = (
                script("duckdb_sliced_log", f"log.{ending}"),
                ("taskset", "-c", "0", *command, *SLICES),
                command,
            )
            ours, duck, alone, plain = side_by_side((*command, *SLICES), *others, cwd=folder, repeats=2)
            (sliced,), (whole,) = (json.loads(timing.output)["results"] for timing in (ours, plain))
            assert math.isclose(sliced["metrics"]["delta_e"], whole["metrics"]["delta_e"])
            assert (
                sum(period["lists"] for period in sliced["slices"] if not period["slice"]) == whole["lists"]
            )
            work = f"`evaluate` by market, surface and day, {len(log):,} rows from {form}"
            assert math.isclose(sliced["groups"]["female"]["exposure"], json.loads(duck.output)["female"])
            for name, other in ("DuckDB at equal work", duck), ("one core", alone), ("without slices", plain):
                yield Row(work, str(ours), f"{name} {other}", ours.seconds / other.seconds)
