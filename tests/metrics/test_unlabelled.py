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
    for name in ("shortfall_e", "exposure_ratio"):
        assert result.if_labelled[name] == pytest.approx([metrics[name] for metrics in labelled])


def run_with(a, b, unlabelled):
    """One item of each kind, listed so many times. Giving a group the unlabelled one makes its target 2/3."""
    return run_of([[1, 0], [0, 1], [0, 0]], ranked_from([[0]] * a + [[1]] * b + [[2]] * unlabelled))


def reversals(run, *rules, **options):
    gate = provfair.evaluate(run, k=1, require=rules, **options).to_dict()["gate"]
    return gate["passed"], [
        (reversal["group"], round(reversal["value"], 4)) for reversal in gate["reversals"]
    ]


def test_the_verdict_says_when_labels_could_reverse_it():
    assert reversals(run_with(45, 45, 10), "delta_e<=0.05") == (True, [("a", round(2 / 3 - 0.55, 4))])
    assert reversals(run_with(45, 45, 10), "delta_e<=0.2") == (True, [])
    assert reversals(run_with(33, 57, 10), "delta_e<=0.05") == (False, [("b", round(0.67 - 2 / 3, 4))])
    assert reversals(run_with(10, 80, 10), "delta_e<=0.05") == (False, [])


def test_a_failure_that_no_label_mends_is_not_reversible():
    assert reversals(run_with(33, 57, 10), "delta_e<=0.05", "users>=500") == (False, [])
    assert reversals(run_with(33, 57, 10), "delta_e<=0.05", "unlabelled_exposure<=0.05") == (False, [])


def test_the_baseline_is_relabelled_too():
    run = run_with(45, 45, 10)
    assert reversals(run, "delta_e<=baseline+0.01", baseline=replace(run)) == (True, [])


def test_the_command_says_so(tmp_path, cli):
    run_with(45, 45, 10).save(tmp_path / "run.npz")
    for format in ("table", "json"):
        result = cli(f"evaluate {tmp_path / 'run.npz'} -k 1 --max-delta-e 0.05 --format {format}")
        assert (
            "if all their items were a, delta_e<=0.05 would fail with 11.67 pp"
            in result.stdout + result.stderr
        )
