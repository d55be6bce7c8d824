"""One list: the rules, pins, exclusions and attention."""

from itertools import permutations

import numpy as np
import pytest

from provfair.data.constraints import ListRules, quotas_of
from provfair.serving.request import Chooser, best, falling_order
from tests.serving.policies import policy_of

ITEMS, SCORES = ["i1", "i41", "i2", "i3", "i4", "i5", "i6"], [7, 6, 5, 4, 3, 2, 1]  # the first two share p1


@pytest.mark.parametrize(
    ("settings", "request_", "expected"),
    [
        ({}, {}, "i1 i41 i2 i3 i4"),
        ({"max_per_provider": 1}, {}, "i1 i2 i3 i4 i5"),
        ({"max_per_provider": 1, "max_changes": 0}, {}, "i1 i2 i3 i4"),
        ({"attention": [0.2, 1, 0.5]}, {}, "i2 i1 i41"),
        ({"attention": [0.2, 1, 0.5], "keep_top": 1}, {}, "i1 i41 i2"),
        ({"attention": [0.2, 0.5, 1]}, {"exclude": ITEMS[2:]}, "i41 i1"),
        ({}, {"exclude": {"i41", "other"}}, "i1 i2 i3 i4 i5"),
        ({}, {"pins": {"i6": 2, "ad": 5}}, "i1 i6 i41 i2 ad"),
        ({}, {"pins": {"i6": 1}, "exclude": ["i6"]}, "i1 i41 i2 i3 i4"),
        ({}, {"pins": {"ad": 5}, "exclude": ITEMS[1:]}, "i1 ad"),
        ({"max_per_provider": 1}, {"pins": {"i41": 3}}, "i2 i3 i41 i4 i5"),
        ({"keep_top": 2}, {"pins": {"i6": 1}}, "i6 i1 i41 i2 i3"),
    ],
)
def test_lists_worked_by_hand(settings, request_, expected):
    assert policy_of(**settings).rerank(ITEMS[::-1], SCORES[::-1], **request_) == expected.split()


@pytest.mark.parametrize("seed", range(120))
def test_a_list_obeys_the_rules_and_under_one_limit_is_the_best_of_all(seed):
    random, n, k = np.random.default_rng(seed), 7, 3
    attention, values, is_matroid = random.random(k), random.normal(size=n), seed % 3 < 2
    most, changes = (None if seed % 3 == 0 else 1), (None if seed % 3 == 1 else int(random.integers(1, 3)))
    owners = [tuple(set(random.integers(0, 6, 1 if is_matroid else 2).tolist())) for _ in range(n)]
    pins = {int(random.integers(k)): int(random.integers(n))} if seed % 2 else {}
    keep = int(seed % 5 == 0 and 0 not in pins)
    chooser = Chooser(
        ListRules(quotas_of((), most), changes, keep), attention, n, pins, lambda _, place: owners[place]
    )
    plain, chosen = chooser.plain().tolist(), chooser.boosted(values).tolist()

    def is_allowed(places):
        providers = [provider for place in places for provider in owners[place]]
        return (
            (most is None or len(set(providers)) == len(providers))
            and (changes is None or sum(place >= k for place in places) <= changes)
            and all(places[min(position, len(places) - 1)] == place for position, place in pins.items())
            and list(places[:keep]) == plain[:keep]
        )

    assert is_allowed(plain)
    assert is_allowed(chosen)
    assert len(set(chosen)) == len(chosen) >= len(plain)
    if is_matroid:
        allowed = filter(is_allowed, permutations(range(n), len(chosen)))
        worth = [values[list(places)] @ attention[: len(places)] for places in (chosen, *allowed)]
        assert worth[0] == pytest.approx(max(worth))


def test_a_candidate_that_would_block_two_others_does_not_shorten_the_list():
    owners = [(0,), (1,), (0, 1), (0,)]
    chooser = Chooser(ListRules(quotas_of((), 1)), np.array([1, 0.5]), 4, {}, lambda _, place: owners[place])
    assert chooser.boosted(np.array([0.0, 1, 9, 5])).tolist() == [3, 1]


@pytest.mark.parametrize("distinct", [5, 10**9])
def test_many_candidates_sort_as_a_stable_sort_does(distinct):
    values = np.random.default_rng(0).integers(distinct, size=2_000).astype(float)
    expected = sorted(range(2_000), key=lambda place: -values[place])
    assert falling_order(values).tolist() == expected
    assert best(values, 10).tolist() == expected[:10]
