"""Measuring takes the same path at any size, and loads little for a small one."""

import json
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import provfair
from provfair.data.interactions import Interactions, PairSet
from provfair.data.ranked import Ranked
from provfair.runtime import threads
from tests.builders import run_of


@pytest.mark.parametrize("n_items", [7, 2**30])
def test_a_blocks_pairs_are_found_whatever_their_order(n_items):
    random = np.random.default_rng(0)
    users, items, asked_users, asked_items = random.integers(7, size=(4, 40), dtype=np.int32)
    expected = {(user - 2, item) for user, item in zip(users, items, strict=True) if 2 <= user < 6}

    pairs = PairSet(Interactions(users, items).block(2, 6), 4, n_items)

    assert list(zip(np.repeat(range(4), pairs.counts), pairs.items, strict=True)) == sorted(expected)
    asked = zip(asked_users % 4, asked_items, strict=True)
    assert pairs.find(asked_users % 4, asked_items).tolist() == [
        i for i, p in enumerate(asked) if p in expected
    ]


def test_memory_does_not_grow_with_the_number_of_slots(monkeypatch):
    monkeypatch.setattr(threads, "available_threads", lambda: 1)
    n_users = 400_000
    items = np.arange(10 * n_users, dtype=np.int32) % 1_000
    test = Interactions(np.arange(n_users, dtype=np.int32), items[::10].copy())
    run = run_of(np.eye(2)[np.arange(1_000) % 2], Ranked(np.arange(n_users + 1) * 10, items))
    evaluate = provfair.evaluate

    tracemalloc.start()
    measured = evaluate(replace(run, test=test)).metrics
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert measured["mrr"] == 1
    assert peak < items.nbytes


def test_a_small_evaluation_loads_neither_numba_nor_scipy_and_gives_the_same(examples):
    tables = {name: str(examples / f"{name}.csv") for name in ("providers", "train", "test")}
    code = (
        f"import json, sys, provfair; e = provfair.evaluate({str(examples / 'lists.csv')!r}, **{tables}); "
        "print(json.dumps([e.metrics, list(sys.modules)]))"
    )
    interpreted, loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))

    import numba  # noqa: F401 (once it is loaded, the kernels are compiled)

    assert not {"numba", "scipy"} & set(loaded)
    assert interpreted == provfair.evaluate(examples / "lists.csv", **tables).metrics
