"""Blocks of users and temporary files change nothing."""

import threading
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.core import limits
from provfair.data import ranked
from provfair.io.tables import containers
from provfair.rerankers.balance import Balance
from tests.builders import rows_of
from tests.rerankers.test_contract import drawn

SCORES = {"own": lambda scores: scores, "none": lambda _: None, "disagreeing": lambda scores: -scores}


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("scores", SCORES)
def test_small_blocks_in_files_give_the_same_run_and_table(scores, ending, monkeypatch, tmp_path):
    run = drawn(ragged=True)
    candidates = replace(run.candidates, scores=SCORES[scores](run.candidates.scores))
    run = replace(run, candidates=candidates, train=run.test)  # so that some candidates are dropped
    whole = provfair.rerank(run, k=4, best_effort=True)
    table = provfair.export(whole)

    monkeypatch.setattr(ranked, "_SLOTS_PER_BLOCK", 20)
    monkeypatch.setattr(limits, "MAX_HELD_BYTES", 64)
    output = tmp_path / f"lists.{ending}"
    blocked = provfair.rerank(run, k=4, best_effort=True, output=output)

    assert whole.stages[-1].notes[0].startswith("Dropped")
    assert blocked.stages == whole.stages
    assert rows_of(blocked.candidates) == rows_of(whole.candidates)
    assert np.array_equal(blocked.boosts, whole.boosts)
    written = pl.read_csv(output, schema=table.schema) if ending == "csv" else pl.read_parquet(output)
    assert written.equals(table)


def test_preloading_for_a_large_table_changes_nothing_even_if_it_fails(monkeypatch):
    scores = pl.DataFrame({"user": [1, 1, 2, 2], "item": list("abab"), "score": [9, 1, 5, 4]})
    providers = pl.DataFrame({"item": ["a", "b"], "gender": ["male", "female"]})
    preload, threads = Balance.preload, []

    def failing(self):
        preload(self)
        threads.append(threading.current_thread())
        raise ImportError

    monkeypatch.setattr(Balance, "preload", failing)
    for chunk_rows, calls in ((100, 0), (1, 1)):
        monkeypatch.setattr(containers, "CHUNK_ROWS", chunk_rows)
        assert provfair.rerank(scores, providers=providers, by="gender", k=1).lists.items.tolist() == [0, 1]
        assert len(threads) == calls
    assert not threads[0].is_alive()
