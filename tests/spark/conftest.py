import os
import sys

import pytest

from tests.conftest import ROOT


def session(master, folder):
    """Spark on 127.0.0.1, whose executors run this Python on this checkout."""
    sql = pytest.importorskip("pyspark.sql")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "driver.bindAddress": "127.0.0.1",
        "driver.host": "127.0.0.1",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "local.dir": str(folder),
        "sql.warehouse.dir": str(folder),
        "sql.session.timeZone": "UTC",
        "sql.shuffle.partitions": "3",
        "sql.adaptive.coalescePartitions.enabled": "false",
        "executorEnv.PYTHONPATH": str(ROOT),
        "executor.memory": "600m",
    }
    builder = sql.SparkSession.builder.master(master)
    return builder.config(map={f"spark.{key}": value for key, value in settings.items()}).getOrCreate()


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with session("local[2]", tmp_path_factory.mktemp("spark")) as started:
        yield started
