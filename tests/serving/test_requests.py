"""What a request may look like, and that a bad one leaves no trace."""

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from provfair import InputError
from provfair.serving import Policy, lines
from tests.serving.policies import IDS, exposure_of, full_policy, policy_of, serve, shares, stream

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("items", "scores", "more", "message"),
    [
        (["i1", "i2"], [1, NAN], {}, "'i2' has the score nan"),
        (["i1", "i2"], [INF, 1], {}, "'i1' has the score inf"),
        (["i1", "i2"], [1, 1e300], {}, "up to 1e\\+100"),
        (["i1"], [10**400], {}, "must be a number"),
        (["i1", "i2"], [1, None], {}, "must be a number, not 'None'"),
        (["i1"], ["high"], {}, "not 'high'"),
        (["i1"], np.ones((1, 2)), {}, "must be a number"),
        (["i1", "i2"], [1], {}, "2 items and 1 score"),
        (["i1", "i2", "i1"], [1, 2, 3], {}, "'i1' is a candidate 2 times"),
        ([7, "7"], [1, 2], {}, "'7' is a candidate 2 times"),
        ([1.0], [1], {}, "text or an integer, not '1.0'"),
        ([True], [1], {}, "text or an integer"),
        (["i1", ["i2"]], [1, 2], {}, "text or an integer"),
        ("i1", [1, 2], {}, "`items` must be a list"),
        (None, [], {}, "`items` must be a list"),
        (["i1"], [1], {"exclude": "i1"}, "`exclude` must be a list"),
        (["i1"], [1], {"pins": {"i1": 0}}, "from 1 to 5"),
        (["i1"], [1], {"pins": {"i1": 1, "i2": 1}}, "Two items are pinned at position 1"),
        (["i1"], [1], {"pins": {7: 1, "7": 2}}, "at two positions"),
        *((["i1"], [1], {"k": k}, "`k` must be a whole number") for k in (0, 1.5, True, "3", 10_001)),
        (["i1"], [1], {"shown": "i2"}, "`shown` must be a list"),
        (["i1"], [1], {"shown": [7, "7"]}, "in `shown` twice"),
        (["i1"], [1], {"shown": range(9_999)}, "10,004 positions"),
        (["i1"], [1], {"shown": ["i2"], "k": 2, "pins": {"i1": 1}}, "from 2 to 3"),
        (["i1"], [1], {"pins": ["i1"]}, "must map items to positions"),
        *((["i1"], [1], {"weight": weight}, "`weight` must be") for weight in (-1, NAN, INF, "2", 10**400)),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(items, scores, more, message):
    policy = full_policy()
    before = pickle.dumps(policy)
    with pytest.raises(InputError, match=message):
        policy.rerank(items, scores, **more)
    assert pickle.dumps(policy) == before


@pytest.mark.parametrize("cost", ["score", "relative", "ndcg"])
def test_few_candidates_give_a_short_list(cost):
    policy = full_policy(cost)
    assert policy.rerank([], []) == policy.rerank(["i1"], [-INF]) == []
    assert policy.rerank([], [], pins={"ad": 3}) == ["ad"]
    assert policy.rerank(["i1", "i2", "i3"], [-3e37, -INF, 1e100]) == ["i3", "i1"]
    assert policy.rerank(["i2", "i1"], [0, 0]) == ["i2", "i1"]
    json.dumps(policy.status(), allow_nan=False)


@pytest.mark.parametrize("container", [list, tuple, iter, np.array, pl.Series])
def test_integer_ids_match_the_catalogs_text_and_come_back_as_given(container):
    policy = policy_of(max_per_provider=1)
    for item in ("1", 2):
        policy.add_item(item, [9])
    shown = policy.rerank(container([1, 2, 3]), container([0.1, 0.3, 0.2]))
    assert shown == [2, 3]
    assert policy.rerank([1, "2", "i1"], [3, 2, 1]) == [1, "i1"]
    assert (policy.status()["unknown_candidates"], policy.status()["unknown_shown"]) == (1, 1)


def test_a_request_without_weight_leaves_only_its_count():
    policy, twin = full_policy(), full_policy()
    policy.rerank(IDS, stream(1)[0], weight=0)
    assert (serve(policy, stream(80)) == serve(twin, stream(80))).all()
    assert policy.status() == twin.status() | {"requests": 81}


def test_threads_lose_no_exposure_while_others_save_and_add_items(tmp_path):
    policy, interval = policy_of(shares(), limits=[("item_cap", "5%")]), sys.getswitchinterval()

    def work(seed):
        lists = []
        for turn in range(5):
            lists.append(serve(policy, stream(40, 10 * seed + turn)))
            policy.add_item(f"new{seed}-{turn}")
            policy.save(tmp_path / "policy.json")
            Policy.load(tmp_path / "policy.json")
        return np.concatenate(lists)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            lists = np.concatenate(list(pool.map(work, range(4))))
    finally:
        sys.setswitchinterval(interval)
    status = Policy.load(tmp_path / "policy.json").status()
    assert (status["requests"], status["items"]) == (800, 80)
    assert status["constraints"][1]["worst"] == pytest.approx(exposure_of(lists).max())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"id": 7, "items": [1, "b"], "scores": [1, 2], "weight": null}', {"id": 7, "items": ["b", 1]}),
        ('{"items": [1, 2], "scores": [1, 2], "pins": {"1": 1}}', {"items": [1, 2]}),
        ('{"items": [1, 2, 3], "scores": [1, 2, 3], "k": 1, "shown": [3]}', {"items": [2]}),
        (
            '{"sync": [{"item": "x"}], "remove": false}',
            {"synced": {"added": 1, "relabelled": 0, "removed": 0}},
        ),
        ('{"add_item": "x", "providers": ["p1"], "groups": {"region": "east"}}', {"added": "x"}),
        ('{"remove_item": "i1", "user": "u"}', {"user": "u", "removed": "i1"}),
    ],
)
def test_messages_are_answered(line, expected):
    assert lines.answer(policy_of(), line) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"\xff{", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[1]", "one object"),
        (b"{}", "needs `items` and `scores`"),
        (b'{"items": ["a"]}', "needs `scores`"),
        (b'{"items": ["a"], "scores": [NaN]}', "score nan"),
        (b'{"items": [], "scores": [], "exlude": []}', "Did you mean 'exclude'"),
        (b'{"items": [], "scores": [], "id": NaN}', "`id` must be"),
        (b'{"add_item": null}', "text or an integer"),
        (b'{"add_item": "x", "groups": {"gender": [[]]}}', "must be text"),
        (b'{"items": [], "scores": [], "k": 0}', "`k` must be"),
        (b'{"sync": []}', "every item would be removed"),
        (b'{"add_item": "x", "providers": {"p1": 1}}', "must be a list"),
    ],
    ids=range(13),
)
def test_a_bad_line_gets_an_error(line, message):
    assert message in json.loads(lines.encoded(lines.answer(policy_of(shares()), line)))["error"]


@pytest.mark.parametrize("mask", [-9999, -1e9, float(np.finfo(np.float32).min), -INF])
def test_masked_scores_are_left_out_as_in_a_table(mask):
    policy, twin, masked = full_policy(), full_policy(), [f"seen{item}" for item in range(300)]
    for row in stream(40):
        assert policy.rerank([*IDS, *masked], [*row, *[mask] * 300]) == twin.rerank(IDS, row)
    assert policy.rerank(["i1", "i2"], [0.5, mask]) == ["i1"]
