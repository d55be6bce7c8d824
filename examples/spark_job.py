"""Audit a log that is too large for one machine, and fail the job when the gate does.

    spark-submit spark_job.py LOG PROVIDERS REPORT.json

LOG is a Parquet folder that Spark can read, such as s3a://bucket/impressions. PROVIDERS is a file on the
driver. The driver and every executor need the same versions of provfair and Polars.
"""

import json
import sys
from pathlib import Path

from pyspark.sql import SparkSession

import provfair

log, providers, report = sys.argv[1:]
with SparkSession.builder.appName("provfair").getOrCreate() as spark:
    try:
        evaluation = provfair.evaluate(
            spark.read.parquet(log), providers=providers, slice="market", over="day", max_delta_e=0.05
        )
    except provfair.ProvfairError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
Path(report).write_text(json.dumps(evaluation.to_dict()))
print(
    f"ΔE is {evaluation.metrics['delta_e']:.2%}, and the gate {'passed' if evaluation.passed else 'failed'}."
)
sys.exit(0 if evaluation.passed else 1)
