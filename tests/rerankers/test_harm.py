"""No method that takes a target leaves an under-served group clearly worse off, unless told that it may."""

import numpy as np
import pytest

import provfair
from provfair import UnreachableError
from provfair.rerankers import RERANKERS
from provfair.rerankers.base import Outcome
from tests.builders import ranked_from, ranked_of, run_of
from tests.rerankers.problems import one_hot


def one_slot_each(items, labels):
    """Each user's best item is given, and the others follow in order."""
    rows = [[item, *(other for other in range(len(labels)) if other != item)] for item in items]
    return run_of(one_hot(labels), ranked_from(rows, [list(range(len(labels), 0, -1))] * len(rows)))


def with_lists(monkeypatch, method, items):
    lists = ranked_from([[item] for item in items], [[1.0]] * len(items))
    monkeypatch.setattr(RERANKERS[method], "rerank", lambda *_: Outcome(lists))


@pytest.mark.parametrize("method", [name for name, method in RERANKERS.items() if method.aims_at_target])
def test_every_method_with_a_target_is_checked_before_anything_is_written(method, monkeypatch, tmp_path):
    run = one_slot_each([0] * 80 + [1] * 20, [0, 1])
    with_lists(monkeypatch, method, [0] * 90 + [1] * 10)
    harm = "'b' from 20.00% to 10.00%, against a target of 50.00%"

    with pytest.raises(UnreachableError, match=f"{harm}.*--best-effort"):
        provfair.rerank(run, method=method, k=1, output=tmp_path / "lists.csv")
    assert not list(tmp_path.iterdir())
    assert harm in provfair.rerank(run, method=method, k=1, best_effort=True).stages[-1].notes[-1]


@pytest.mark.parametrize(
    ("before", "after", "harmed"),
    [
        ([700, 200, 100], [700, 250, 50], "c"),
        ([700, 200, 100], [715, 185, 100], None),  # under a tenth
        ([796, 200, 4], [797, 200, 3], None),  # one slot of few
        ([796, 200, 4], [800, 200, 0], "c"),
        ([500, 400, 100], [500, 300, 200], None),  # down to its target
        ([500, 400, 100], [600, 200, 200], "b"),  # from above its target to well below
        ([700, 200, 100], [100, 500, 400], None),  # the over-served leader
    ],
)
def test_what_counts_as_clearly_worse_off(before, after, harmed, monkeypatch):
    run = one_slot_each(np.repeat([0, 1, 2], before).tolist(), [0, 1, 2])
    with_lists(monkeypatch, "p-mmf", np.repeat([0, 1, 2], after).tolist())
    notes = provfair.rerank(run, method="p-mmf", k=1, target="a=0.4,b=0.3", best_effort=True).stages[-1].notes
    assert [name for name in "abc" if f"'{name}' from" in "".join(notes)] == ([harmed] if harmed else [])


@pytest.fixture
def small_minority():
    """One item in twenty is b's, so det-const-sort owes it no place in a list of 5."""
    labels = np.arange(40) % 20 == 0
    return run_of(
        one_hot(labels * 1), ranked_of(np.random.default_rng(0).normal(size=(300, 40)) - labels / 3)
    )


def test_det_const_sort_is_status_2_when_it_drops_a_small_group(small_minority, cli, tmp_path):
    small_minority.save(tmp_path / "run.npz")
    command = "rerank run.npz --method det-const-sort -k 5 -o out.csv"
    assert cli(command).returncode == 2
    assert not (tmp_path / "out.csv").exists()
    assert cli(f"{command} --best-effort").returncode == 0


def test_in_a_sweep_it_is_a_failed_row_unless_best_effort_is_on(small_minority):
    vary = ["rerank.method=det-const-sort,far", "rerank.best-effort=false,true"]
    refused, accepted, other = provfair.sweep(small_minority, vary=vary, k=5, group="b", resume=False).points
    assert "lowers the exposure of 'b'" in refused.failure
    assert (accepted.failure, other.failure) == (None, None)
    assert "--best-effort" in accepted.command
    assert "--group" not in other.command.split("|")[0]


@pytest.mark.parametrize("options", [{"group": "b"}, {"at_least": True}])
def test_balance_does_not_lift_one_group_at_an_under_served_ones_expense(options):
    # Users who hold c's item mind least about giving it up for b's. It keeps 95% of its 200 slots.
    scores = np.array([[9, 1, 0]] * 800 + [[0, 8, 9]] * 200) + np.random.default_rng(0).random((1000, 3)) / 2
    run = provfair.rerank(run_of(one_hot([0, 1, 2]), ranked_of(scores)), k=1, target="b=0.3", **options)
    assert np.bincount(run.lists.items) == pytest.approx([510, 300, 190], abs=2)
