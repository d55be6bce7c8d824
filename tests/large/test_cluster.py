import os
import signal

import pytest

import provfair
from provfair import InputError
from tests.large.tables import as_parts, assert_evaluated_alike, assert_reranked_alike, pairs, providers

GROUPS = {"providers": providers(), "by": "region", "merge": "south=north"}


def stopping_a_worker(cluster, task):
    """A progress callback that kills one of the cluster's workers while tasks of this name are under way."""

    def progress(update):
        if update.task.startswith(task) and update.done == 1 and not progress.stopped:
            progress.stopped = True
            nanny = next(iter(cluster.workers.values()))
            os.kill(nanny.pid, signal.SIGKILL)

    progress.stopped = False
    return progress


def test_evaluate_gets_the_local_numbers_when_a_worker_is_stopped(tmp_path, cluster):
    lists = as_parts(pairs(2_000, 10, seed=0), tmp_path / "lists")
    test = as_parts(pairs(2_000, 3, seed=1).drop("score"), tmp_path / "test")
    options = {
        "test": test,
        "baseline": pairs(2_000, 2, seed=2),
        "cluster": cluster.scheduler_address,
        **GROUPS,
    }
    assert_evaluated_alike(lists, **options)
    assert_evaluated_alike(lists, progress=(progress := stopping_a_worker(cluster, "Reading")), **options)
    assert progress.stopped

    pairs(9, 3, seed=3).with_columns(score=None).write_parquet(lists / "part-9.parquet")
    with pytest.raises(InputError, match=r"part-9\.parquet, row 1: 'score' is empty"):
        provfair.evaluate(lists, **options)


def test_rerank_gets_the_local_lists_when_a_worker_is_stopped(tmp_path, cluster):
    scores = as_parts(pairs(800, 25, seed=0), tmp_path / "scores")
    progress = stopping_a_worker(cluster, "Reading")
    options = {
        "cluster": cluster.scheduler_address,
        "progress": progress,
        "tolerance": 0.01,
        "target": "equal",
    }
    assert_reranked_alike(scores, tmp_path / "fair.parquet", k=5, **options, **GROUPS)
    assert progress.stopped
