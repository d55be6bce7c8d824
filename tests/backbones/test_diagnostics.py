import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from provfair import synth, train, upsample
from provfair.backbones.bpr.trainer import diagnose
from provfair.data.catalog import Providers
from provfair.data.run import Factors
from tests.builders import interactions_of, ranked_from, run_of


def hand_made_run():
    """Provider p (group a) has item 0 and half of item 1; q and r (group b) have the rest of 1, and 2.

    Each user has seen all items but one, so every triplet is known.
    """
    providers = Providers("pqr", scipy.sparse.csr_array([[1.0, 0, 0], [1, 1, 0], [0, 0, 1]]))
    lists = ranked_from([[2, 0], [1, 0]], [[3, 1], [1, 1]])
    run = run_of(
        [[1, 0], [1, 1], [0, 1]], lists, train=[[0, 1], [0, 2]], providers=providers, labels=[0, 1, 1]
    )
    model = Factors(np.array([[1], [2]], np.float32), np.array([[5], [3], [2]], np.float32))
    return replace(run, factors=model, added=interactions_of([[0, 1], [0]]))


def test_figures_worked_by_hand():
    run = hand_made_run()
    a, b = diagnose(run, run.groups(), k=2)["groups"].values()
    # Observed: item 0 four times, item 1 twice, item 2 once. Unobserved: item 2 four times, item 1 thrice.
    assert (a["triplets_as_observed"], b["triplets_as_observed"]) == (5, 2)
    assert (a["triplets_as_unobserved"], b["triplets_as_unobserved"]) == (round(1.5), round(5.5))
    assert (a["triplets_per_provider"]["mean"], b["triplets_per_provider"]["mean"]) == (5, 1)
    assert a["margins"]["mean"] == pytest.approx(np.mean([3, 3, 1, 1, 4, 4]))
    assert b["margins"] == {"mean": 0, "lower_quartile": -0.5, "median": 1, "upper_quartile": 1}
    first = 1 / (1 + 1 / np.log2(3))
    assert a["exposure_per_provider"]["mean"] == pytest.approx((2 * (1 - first) + first / 2) / 2)
    assert a["visibility_per_provider"]["mean"] == pytest.approx((0.5 + 0.5 + 0.25) / 2)
    assert b["relevance_per_provider"]["mean"] == pytest.approx((0.25 + 0.75) / 2 / 2)


def test_a_lacking_input_gives_null_and_a_note():
    run = run_of([[1, 0], [0, 1]], ranked_from([[0, 1]]))
    diagnostics = diagnose(run, run.groups(), k=2)
    assert set(diagnostics["groups"]["a"].values()) == {None}
    for lacking in "provider table", "training interactions", "scores":
        assert any(lacking in note for note in diagnostics["notes"])


def test_upsampling_gives_the_minority_more_of_bprs_triplets():
    run = synth(users=200, items=100, interactions=3000, catalog_share=0.3, interaction_share=0.1)
    groups, shares = run.groups(), []
    for trained in train(run, epochs=2, negatives=4), train(upsample(run), epochs=2, negatives=4):
        figures = json.loads(json.dumps(diagnose(trained, groups, k=10)))["groups"]
        observed = [group["triplets_as_observed"] for group in figures.values()]
        assert sum(observed) == 4 * (len(trained.train) + len(trained.added))
        assert sum(group["triplets_as_unobserved"] for group in figures.values()) == pytest.approx(
            sum(observed), 0.01
        )
        shares.append(observed[groups.minority()] / sum(observed))
    assert shares == pytest.approx([0.1, 0.3], abs=0.02)
