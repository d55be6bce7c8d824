"""What the unlabelled items could change."""

from dataclasses import replace

import numpy as np
import pytest

import provfair
from tests.builders import ranked_from, run_of


@pytest.mark.parametrize("credit", ["item", "provider"])
@pytest.mark.parametrize("target", ["catalog", "equal", "interactions", "b=0.2"])
@pytest.mark.parametrize("group", [None, "c"])
def test_the_bounds_are_what_labelling_them_gives(credit, target, group):
    random = np.random.default_rng(2)
    counts = random.poisson(0.5, (30, 3))
    lists, train = ([random.choice(30, 4, False).tolist() for _ in range(40)] for _ in range(2))

    def measured(counts):
        run = run_of(counts, ranked_from(lists), train)
        return provfair.evaluate(run, credit=credit, target=target, group=group, similarity=False).results[0]

    result = measured(counts)
    labelled = [measured(counts + np.outer(~counts.any(axis=1), row)).metrics for row in np.eye(3)]

    gaps = [metrics["delta_e"] for metrics in labelled]
    assert (result.metrics["delta_e_best"], result.metrics["delta_e_worst"]) == pytest.approx(
        (min(gaps), max(gaps))
    )
    # At the far end of what is plausible, a group has twice its odds among the labelled.
    catalog = np.array([shares["catalog"] for shares in result.groups.values()])
    splits = [split / split.sum() for split in catalog * (1 + np.eye(3))]
    likely = [measured(counts + np.outer(~counts.any(axis=1), split)).metrics for split in splits]
    for name in ("delta_e", "shortfall_e", "exposure_ratio"):
        assert result.if_labelled[name][-3:] == pytest.approx([metrics[name] for metrics in likely])


def run_with(a, b, unlabelled):
    """One item of each kind, listed so many times. A part p of the last makes a target (1 + p) / 3."""
    return run_of([[1, 0], [0, 1], [0, 0]], ranked_from([[0]] * a + [[1]] * b + [[2]] * unlabelled))


def reversals(run, *rules, **options):
    gate = provfair.evaluate(run, k=1, require=rules, **options).to_dict()["gate"]
    found = [(each["group"], round(each["part"], 3), round(each["value"], 4)) for each in gate["reversals"]]
    return gate["passed"], found


def test_the_verdict_says_what_part_of_the_unlabelled_would_reverse_it():
    assert reversals(run_with(45, 45, 10), "delta_e<=0.02") == (True, [("a", 0.6, round(1.6 / 3 - 0.51, 4))])
    assert reversals(run_with(40, 50, 10), "delta_e<=0.03") == (False, [("b", 0.6, round(0.56 - 1.6 / 3, 4))])
    assert reversals(run_with(10, 80, 10), "delta_e<=0.05") == (False, [])


def test_labels_that_are_not_plausible_go_unmentioned():
    """The gate would fail if 72% of the unlabelled were in one group, which is over twice the odds."""
    assert reversals(run_with(45, 45, 10), "delta_e<=0.05") == (True, [])


def test_a_failure_that_no_label_mends_is_not_reversible():
    assert reversals(run_with(40, 50, 10), "delta_e<=0.03", "users>=500") == (False, [])
    assert reversals(run_with(40, 50, 10), "delta_e<=0.03", "unlabelled_exposure<=0.05") == (False, [])


def test_the_baseline_is_relabelled_too():
    run = run_with(45, 45, 10)
    assert reversals(run, "delta_e<=baseline+0.01", baseline=replace(run)) == (True, [])


def test_the_command_says_so(tmp_path, cli):
    run_with(45, 45, 10).save(tmp_path / "run.npz")
    for format in ("table", "json"):
        result = cli(f"evaluate {tmp_path / 'run.npz'} -k 1 --max-delta-e 0.02 --format {format}")
        assert (
            "if 60.00% of their items were a, delta_e<=0.02 would fail with 2.33 pp"
            in result.stdout + result.stderr
        )
