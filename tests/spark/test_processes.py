"""Spark with executors of their own, one of which is lost, and a job under spark-submit."""

import json
import os
import sys

import polars as pl
import pytest

import provfair
from tests.conftest import ROOT
from tests.large.tables import assert_alike
from tests.spark.conftest import session
from tests.spark.test_spark import GROUPS, LOG, SCORES, on

pytestmark = pytest.mark.spark

TIMED = SCORES.with_columns(time=1_800_000_000 + pl.col("user").rank("dense").cast(pl.Int64))


def test_tasks_that_fail_and_are_retried_change_nothing(tmp_path, monkeypatch):
    provfair.rerank(SCORES, **GROUPS, save_policy=(policy := tmp_path / "policy.json"))
    (failures := tmp_path / "failures").mkdir()
    with session("local-cluster[2,1,1024]", tmp_path) as spark:
        from provfair.io.runs import spark as parts

        expected = provfair.apply(policy, requests := on(spark, TIMED)).toArrow()
        mapped = parts.mapped

        def failing_once(rows, work):
            def attempt(batches):
                from pyspark import TaskContext

                yield from work(batches)
                if (task := TaskContext.get()).partitionId() == 1 and not task.attemptNumber():
                    (failures / str(task.stageId())).touch()
                    os._exit(1)  # after its results have been sent

            return mapped(rows, attempt)

        monkeypatch.setattr(parts, "mapped", failing_once)
        options = {**GROUPS, "slice": "market", "over": "day", "max_delta_e": 0.03}
        assert_alike(
            provfair.evaluate(on(spark, LOG), **options).to_dict(),
            provfair.evaluate(LOG, **options).to_dict(),
        )
        assert len(list(failures.iterdir())) == 2  # once in each pass
        served = provfair.apply(policy, requests).toArrow()
        assert len(list(failures.iterdir())) > 2
    assert pl.DataFrame(served).sort("user", "rank").equals(pl.DataFrame(expected).sort("user", "rank"))


def test_the_example_job(tmp_path, shell):
    pytest.importorskip("pyspark")
    LOG.write_parquet(tmp_path / "log.parquet")
    result = shell(
        "spark-submit --master local[1] --conf spark.ui.enabled=false --conf spark.driver.host=127.0.0.1 "
        f"{ROOT}/examples/spark_job.py log.parquet {GROUPS['providers']} report.json",
        SPARK_LOCAL_IP="127.0.0.1",
        PYSPARK_PYTHON=sys.executable,
    )
    expected = provfair.evaluate(LOG, **GROUPS, slice="market", over="day", max_delta_e=0.05)
    assert result.returncode == (not expected.passed), result.stderr
    assert_alike(json.loads((tmp_path / "report.json").read_text()), expected.to_dict())
