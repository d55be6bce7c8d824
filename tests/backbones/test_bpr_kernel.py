"""The compiled kernel against a plain NumPy statement of the same loss and the same optimizer."""

import numpy as np
import pytest

from provfair.backbones.bpr.kernel import Hyperparameters, PairBlock, Weights, draw, train_pairs
from provfair.backbones.bpr.trainer import Shards, aligned_zeros, empty_batch, regularizer_of
from provfair.data.arrays import sparse
from tests.builders import groups_of

FACTORS, WIDTH, NEGATIVES = 19, 32, 3
# Items with one provider, with providers in several groups, and with none.
GROUPS = groups_of([[1, 0, 0], [0, 1, 0], [0, 0, 2], [1, 1, 0], [0, 0, 0], [1, 0, 2]] * 2)
OTHER_GROUPS = groups_of([[1, 0], [0, 0], [0, 1], [1, 2]] * 3)
MEMBERS = np.array([0, 1, 2, 3, 4, 5, 7, 8, 9, 11], np.int32)
USERS = np.array([2, 2, 2, 2, 0, 0, 3, 3, 3, 1], np.int32)
PLACES = np.array([0, 3, 3, 4, 1, 5, 2, 3, 9, 6], np.int32)


def loss_in_numpy(users, items, triplets, weight_decay, lambda_, aim):
    user, observed, unobserved = triplets
    p, q_i, q_j = users[user], items[observed], items[unobserved]
    score = (p * q_i).sum(axis=1)
    margin = score - (p * q_j).sum(axis=1)
    accuracy = np.mean(np.logaddexp(0, -margin) + weight_decay / 2 * (p**2 + q_i**2 + q_j**2).sum(axis=1))
    penalty = 0
    for groups, shares in zip(*aimed(aim), strict=True):
        relevance = np.logaddexp(0, score) @ groups.parts.toarray()[observed]
        penalty += (np.minimum(relevance / relevance.sum() - shares, 0) ** 2).sum()
    return (1 - lambda_) * accuracy + lambda_ * penalty


def aimed(aim):
    """The attributes and their aims. Shares after the first three are those of a second attribute."""
    aims = [shares for shares in np.split(np.array(aim, float, ndmin=1), [3]) if len(shares)]
    return [GROUPS, OTHER_GROUPS][: len(aims)], aims


def slopes_of(function, point, step=1e-6):
    slopes = np.zeros_like(point)
    for cell in np.ndindex(point.shape):
        nudge = np.zeros_like(point)
        nudge[cell] = step
        slopes[cell] = (function(point + nudge) - function(point - nudge)) / (2 * step)
    return slopes


def random_weights(rows, seed):
    factors = aligned_zeros(rows, FACTORS)
    factors[:, :FACTORS] = np.random.default_rng(seed).normal(0, 0.5, (rows, FACTORS))
    return Weights(factors, aligned_zeros(rows, WIDTH + 1))


def block_of(users=USERS, places=PLACES):
    return PairBlock(users, places, MEMBERS, np.full(len(MEMBERS), -1, np.int32), np.array([7], np.uint64))


def one_step(users, items, *, rate=0.01, momentum=0.0, weight_decay=0.0, lambda_=0.0, aim=(0, 0, 0)):
    """Train on the block as one batch. Returns its triplets and its loss."""
    batch = empty_batch(len(USERS), NEGATIVES, len(MEMBERS), WIDTH, len(aim))
    settings = Hyperparameters(FACTORS, 2, *np.array([rate, momentum, weight_decay, lambda_], np.float32))
    regularizer = regularizer_of(*aimed(aim))
    loss = train_pairs(block_of(), 0, len(USERS), users, items, batch, settings, regularizer)
    drawn = MEMBERS[batch.places]
    return (USERS.repeat(NEGATIVES), drawn[:, 0].repeat(NEGATIVES), drawn[:, 1:].ravel()), loss


def gradients_in_numpy(p, q, triplets, weight_decay=0.0, lambda_=0.0, aim=(0, 0, 0)):
    def total(p, q):
        return len(triplets[0]) * loss_in_numpy(p, q, triplets, weight_decay, lambda_, np.array(aim))

    return slopes_of(lambda p: total(p, q), p), slopes_of(lambda q: total(p, q), q)


def factors_of(weights):
    return weights.factors[:, :FACTORS].astype(float)


@pytest.mark.parametrize(
    "terms",
    [
        {},
        {"weight_decay": 0.1},
        {"weight_decay": 0.1, "lambda_": 0.3, "aim": (0.8, 0.1, 0.1)},
        {"lambda_": 1.0, "aim": (0.05, 0.5, 0.45)},
        {"lambda_": 0.5, "aim": (1.5, 0.6, 0.0)},
        {"lambda_": 0.9, "aim": (0.8, 0.1, 0.1, 0.1, 0.9)},
    ],
)
def test_the_gradient_is_that_of_the_stated_loss(terms):
    users, items = random_weights(4, 0), random_weights(12, 1)
    p, q = factors_of(users), factors_of(items)
    triplets, loss = one_step(users, items, **terms)

    # With no momentum, Adam's first moment is the gradient.
    for weights, expected in zip((users, items), gradients_in_numpy(p, q, triplets, **terms), strict=True):
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(weights.moments[:, :FACTORS], expected, atol=2e-5)
        assert not weights.factors[:, FACTORS:].any()
    assert loss / len(triplets[0]) == pytest.approx(loss_in_numpy(p, q, triplets, 0, 0, 0), rel=1e-5)


def test_steps_are_adams_with_one_second_moment_for_a_row():
    users, items = random_weights(4, 0), random_weights(12, 1)
    first, second = 0, 0
    for step in 1, 2, 3:
        p, q = factors_of(users), factors_of(items)
        triplets, _ = one_step(users, items, rate=0.05, momentum=0.9)
        gradient = gradients_in_numpy(p, q, triplets)[0]
        first = 0.9 * first + 0.1 * gradient
        second = 0.999 * second + 0.001 * (gradient**2).mean(axis=1, keepdims=True)
        expected = p - 0.05 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
        np.testing.assert_allclose(factors_of(users), expected, atol=1e-5)


@pytest.mark.parametrize("hardest_of", [1, 3])
def test_an_unobserved_item_is_the_best_of_uniform_draws_among_the_unseen(hardest_of):
    users, items = random_weights(4, 0), random_weights(12, 1)
    batch = empty_batch(4, 5000, len(MEMBERS), WIDTH, 0)
    draw(block_of(), 0, 4, users.factors, items.factors, batch, hardest_of)

    scores = items.factors[MEMBERS] @ users.factors[2]
    np.testing.assert_allclose(batch.scores, scores[batch.places], atol=1e-5)
    unseen = sorted(set(range(10)) - {0, 3, 4}, key=lambda place: scores[place])
    expected = np.zeros(10)
    expected[unseen] = np.diff((np.arange(8) / 7) ** hardest_of)
    shares = np.bincount(batch.places[:, 1:].ravel(), minlength=10) / 20_000
    np.testing.assert_allclose(shares, expected, atol=0.012)
    assert not shares[[0, 3, 4]].any()


def test_a_user_who_has_seen_everything_teaches_nothing():
    users, items = random_weights(1, 0), random_weights(12, 1)
    before = users.factors.copy()
    block = block_of(np.zeros(10, np.int32), np.arange(10, dtype=np.int32))
    settings = Hyperparameters(FACTORS, 2, *np.array([0.01, 0, 0, 0], np.float32))
    batch = empty_batch(10, 1, 10, WIDTH, 0)
    loss = train_pairs(block, 0, 10, users, items, batch, settings, regularizer_of([], []))
    assert loss == pytest.approx(10 * np.log(2))
    np.testing.assert_array_equal(users.factors, before)


def test_an_epoch_has_every_pair_as_often_as_it_occurs_and_a_round_shares_no_row():
    random = np.random.default_rng(0)
    users, items = random.integers(50, size=6000), random.integers(300, size=6000)
    shards, dealt = Shards(sparse(users, items, (50, 300))), []
    assert shards.count > 1
    for blocks in shards.rounds(random, threads=2):
        for rows in [np.unique(b.users) for b in blocks], [b.members for b in blocks]:
            assert np.bincount(np.concatenate(rows)).max() == 1
        for block in blocks:
            assert np.count_nonzero(np.diff(block.users)) == len(set(block.users)) - 1
            dealt += zip(block.users.tolist(), block.members[block.places].tolist(), strict=True)
    assert sorted(dealt) == sorted(zip(users.tolist(), items.tolist(), strict=True))
