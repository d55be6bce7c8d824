"""The cost of slicing a log: whole processes, beside the same command without slices."""

import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.simulated_log import Traffic
from benchmarks.speed.files import FORMATS, GROUPS, ITEMS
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
            ours, plain = side_by_side((*command, *SLICES), command, cwd=folder)
            (sliced,), (whole,) = (json.loads(timing.output)["results"] for timing in (ours, plain))
            assert math.isclose(sliced["metrics"]["delta_e"], whole["metrics"]["delta_e"])
            assert (
                sum(period["lists"] for period in sliced["slices"] if not period["slice"]) == whole["lists"]
            )
            work = f"`evaluate` by market, surface and day, {len(log):,} rows from {form}"
            yield Row(work, str(ours), f"without slices {plain}", ours.seconds / plain.seconds)
