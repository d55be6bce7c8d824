"""`provfair.balance` against `rerank` on tables, and against brute force."""

import itertools

import numpy as np
import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError, UnreachableError

LABELS = ["a", "a", "a", "b", "b", "c", None, "a"]


def biased(users):
    return np.random.default_rng(0).normal(size=(users, len(LABELS))) + (np.array(LABELS) == "a")


@pytest.mark.parametrize(
    "options",
    [{}, {"target": "equal", "tolerance": 0.05}, {"target": {"c": 0.2}, "at_least": True}, {"group": "b"}],
)
def test_it_gives_the_lists_and_boosts_of_rerank(options):
    scores = biased(400)
    users, items = np.indices(scores.shape).reshape(2, -1)
    table = pl.DataFrame({"user": users, "item": items, "score": scores.ravel()})
    providers = pl.DataFrame({"item": range(len(LABELS)), "label": LABELS})
    run = provfair.rerank(table, providers=providers, by="label", k=3, **options)

    result = provfair.balance(scores, LABELS, k=3, **options)

    assert result.lists.ravel().tolist() == provfair.export(run)["item"].cast(int).to_list()
    assert result.boosts.tolist() == provfair.export(run, table="boosts").sort("item")["boost"].to_list()
    assert np.array_equal(np.argsort(-(scores + result.boosts))[:, :3], result.lists)


@pytest.mark.parametrize("seed", range(5))
def test_no_lists_with_the_same_exposure_score_higher(seed):
    scores, group = np.random.default_rng(seed).normal(size=(3, 4)), np.array([0, 0, 1, 1])
    weights = 1 / np.log2([2, 3])

    def score(lists):
        return (np.take_along_axis(scores, np.array(lists), 1) @ weights).sum()

    def share(lists):
        return (group[np.array(lists)] @ weights).mean() / weights.sum()

    target = share(np.argsort(-(scores + group))[:, :2])
    everything = itertools.product(itertools.permutations(range(4), 2), repeat=3)
    best = max(score(lists) for lists in everything if abs(share(lists) - target) < 1e-9)

    lists = provfair.balance(scores, group, k=2, target={1: target}).lists
    assert (share(lists), score(lists)) == pytest.approx((target, best))


def test_candidates_padding_and_shares_are_other_ways_to_say_the_same():
    random = np.random.default_rng(1)
    scores = np.where(random.random((400, len(LABELS))) < 0.3, -np.inf, biased(400))
    scores[0] = -np.inf
    expected = provfair.balance(scores, LABELS, k=5).lists
    assert (expected >= 0).sum(axis=1).tolist() == np.minimum(np.isfinite(scores).sum(axis=1), 5).tolist()

    order = random.random(scores.shape).argsort()
    shuffled = np.take_along_axis(scores, order, 1)
    items, padded = np.where(np.isinf(shuffled), -1, order), np.where(np.isinf(shuffled), np.nan, shuffled)
    assert np.array_equal(provfair.balance(padded, LABELS, items=items, k=5).lists, expected)
    shares = np.array(LABELS)[:, None] == np.array(["a", "b", "c"], object)
    assert np.array_equal(provfair.balance(scores, shares, k=5).lists, expected)


def test_tied_users_get_lists_but_no_boosts():
    result = provfair.balance(np.tile(np.uint8([2, 0]), (1000, 1)), [0, 1], k=1)
    assert np.bincount(result.lists.ravel()).tolist() == [500, 500]
    assert result.boosts is None


def test_an_unreachable_target_is_an_error_or_a_note():
    with pytest.raises(UnreachableError, match="cannot reach"):
        provfair.balance(biased(50), LABELS, k=3, target={"c": 0.9})
    (note,) = provfair.balance(biased(50), LABELS, k=3, target={"c": 0.9}, best_effort=True).notes
    assert "cannot reach" in note


def test_notes_spell_options_for_python():
    (note,) = provfair.balance([[9, 1], [5, 4]], [0, 1], k=1, at_least=True).notes
    assert "at_least=True asks" in note
    assert "--" not in note


@pytest.mark.parametrize(
    ("scores", "groups", "options", "message"),
    [
        ([2, 1], [0, 1], {}, "users × items"),
        ([["x", "y"]], [0, 1], {}, "users × items"),
        ([[2, 1], [1]], [0, 1], {}, "differ in length"),
        ([[3, 2, 1]], [0, 1], {}, "3 columns, and `groups` has 2 items"),
        ([[np.nan, 1]], [0, 1], {}, "finite"),
        ([[np.inf, 1]], [0, 1], {}, "finite"),
        ([[1, 1]], [0, 1], {}, "all equal"),
        ([[2, 1]], [0, 0], {}, "from 2 to"),
        ([[2, 1]], [0, 1], {"items": [[0]]}, "shape"),
        ([[2, 1]], [0, 1], {"items": [[0, 2]]}, "item 2"),
        ([[2, 1]], [0, 1], {"items": [[1, 1]]}, "`items` has item 1 twice"),
        ([[2, 1]], [0, 1], {"items": [[0.5, 1]]}, "integers"),
        ([[2, 1]], [0, 1], {"items": [[-1, -1]]}, "no candidates"),
        ([[2, 1]], [0, 1], {"k": 0}, "k"),
        ([[2, 1]], [0, 1], {"target": {7: 0.5}}, "not a group"),
    ],
)
def test_bad_input_is_refused(scores, groups, options, message):
    with pytest.raises((InputError, OptionError), match=message):
        provfair.balance(scores, groups, **options)


def test_floors_hold_under_attention_and_traffic():
    scores, owners, traffic = biased(300), np.arange(8) // 2, np.arange(300) % 4
    lists = provfair.balance(
        scores,
        LABELS,
        providers=owners,
        attention=[1, 0.5],
        traffic=traffic,
        target="none",
        provider_floor="0.9x",
    ).lists
    exposure = np.bincount(owners[lists].ravel(), np.outer(traffic, [1, 0.5]).ravel())
    assert 0.9 <= 4 * exposure.min() / exposure.sum() < 0.91
