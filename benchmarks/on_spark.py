"""`evaluate` and `apply` on Spark with two executor processes: the driver's part of the work and its
memory."""

import os
import sys
import tempfile
import time
from pathlib import Path

import psutil
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

import provfair
from benchmarks.slices import tables

K, N_ITEMS = 10, 20_000


def log_of(spark: SparkSession, n_rows: int) -> DataFrame:
    """Ten requests for each user, in three markets over 30 days."""
    request = (sql.col("id") / K).cast("long")
    user = sql.pmod(sql.hash(request), n_rows // K // 10)
    return spark.range(n_rows, numPartitions=n_rows // 2_500_000 + 1).select(
        request.alias("request_id"),
        sql.concat(sql.lit("u"), user).alias("user_id"),
        (user % 3).alias("market"),
        sql.timestamp_seconds(1_772_323_200 + request % 30 * 86_400).alias("timestamp"),
        (sql.col("id") % K + 1).alias("position"),
        sql.pmod(sql.hash(request, sql.lit(1)).cast("long") + sql.col("id") * 37, N_ITEMS).alias("item"),
    )


def main(sizes: list[int]) -> None:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"driver.host": "127.0.0.1", "ui.enabled": False, "ui.showConsoleProgress": False}
    settings |= {"sql.shuffle.partitions": 16, "sql.adaptive.coalescePartitions.enabled": False}
    builder = SparkSession.builder.config(map={f"spark.{key}": value for key, value in settings.items()})
    scores, providers = tables()
    with (
        builder.master("local-cluster[2,1,1024]").getOrCreate() as spark,
        tempfile.TemporaryDirectory() as name,
    ):
        driver = [psutil.Process(), *psutil.Process().children()]  # Python and its JVM

        def cpu_seconds() -> tuple[float, float]:
            machine = psutil.cpu_times()
            return sum(sum(process.cpu_times()[:2]) for process in driver), machine.user + machine.system

        for n_rows in sizes:
            start, (of_driver, of_all) = time.perf_counter(), cpu_seconds()
            evaluation = provfair.evaluate(
                log_of(spark, n_rows), providers=providers, slice="market", over="day"
            )
            assert evaluation.results[0].lists == n_rows // K
            part = (cpu_seconds()[0] - of_driver) / (cpu_seconds()[1] - of_all)
            python, jvm = (process.memory_info().rss / 1e9 for process in driver)
            print(
                f"evaluate, {n_rows:,} rows: {time.perf_counter() - start:.0f} s. The driver takes "
                f"{part:.1%} of the CPU time, and holds {python:.2f} GB in Python and {jvm:.2f} GB in Java."
            )

        policy, requests = Path(name, "policy.json"), Path(name, "requests.parquet")
        provfair.rerank(scores.head(len(scores) // 20), providers=providers, save_policy=policy)
        scores.write_parquet(requests)
        served = provfair.apply(policy, spark.read.parquet(str(requests)))
        gap = provfair.evaluate(served, providers=providers).metrics["delta_e"]
        print(
            f"apply, {len(scores):,} rows in {served.rdd.getNumPartitions()} partitions: ΔE is "
            f"{100 * gap:.3f} pp."
        )


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5_000_000, 50_000_000])
