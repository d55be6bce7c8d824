import numpy as np

from provfair import evaluate, synth, train


def minority_exposure(**shares):
    run = train(synth(users=1500, items=500, **shares), epochs=10)
    return evaluate(run).results[0].groups["minority"]["exposure"]


def test_bprs_minority_exposure_rises_with_the_interaction_share():
    exposures = [minority_exposure(catalog_share=0.5, interaction_share=share) for share in (0.1, 0.3, 0.5)]
    assert (np.diff(exposures) > 0.05).all()


def test_the_default_shares_leave_a_visible_gap():
    assert minority_exposure() < 0.3 - 0.05
