from collections import Counter
from itertools import permutations

import numpy as np
import pytest

from provfair.data.synthesis import OWN_TASTE_PROBABILITY, ItemSampler, allocate, random_mask

USERS = 40_000


def test_pairs_come_out_as_often_as_drawing_without_replacement_predicts():
    weights = np.array([0.5, 0.25, 0.15, 0.06, 0.04])
    drawn = ItemSampler(weights, 1).draw(np.full(USERS, 2), np.zeros(USERS, int), np.random.default_rng(0))
    seen = Counter(map(tuple, drawn.reshape(-1, 2).tolist()))
    assert set(seen) == set(permutations(range(5), 2))
    for (a, b), times in seen.items():
        either_order = weights[a] * weights[b] * (1 / (1 - weights[a]) + 1 / (1 - weights[b]))
        assert times / USERS == pytest.approx(either_order / 2, abs=0.006)


def test_a_taste_takes_its_part_of_the_draws():
    drawn = ItemSampler(np.ones(9), 3).draw(np.ones(USERS, int), np.full(USERS, 2), np.random.default_rng(0))
    assert np.mean(drawn % 3 == 2) == pytest.approx(
        OWN_TASTE_PROBABILITY + (1 - OWN_TASTE_PROBABILITY) / 3, abs=0.01
    )


def test_an_urn_can_be_emptied_however_steep_its_weights():
    drawn = ItemSampler(10.0 ** -np.arange(37), 5).draw(
        np.full(5, 37), np.arange(5), np.random.default_rng(0)
    )
    assert (np.sort(drawn.reshape(5, 37)) == np.arange(37)).all()


@pytest.mark.parametrize("total", [0, 9, 104])
def test_deal_hands_out_everything_within_the_room(total):
    capacity = np.array([0, 1, 3, 100])
    allocated = allocate(total, capacity, np.random.default_rng(0))
    assert allocated.sum() == total
    assert (allocated <= capacity).all()


def test_scatter_marks_every_place_alike():
    marks = random_mask(np.ones(USERS, int), np.full(USERS, 4), np.random.default_rng(0)).reshape(-1, 4)
    assert (marks.sum(axis=1) == 1).all()
    assert marks.mean(axis=0) == pytest.approx([0.25] * 4, abs=0.01)
