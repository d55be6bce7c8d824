"""A policy that runs its own experiment."""

import json
import pickle
from hashlib import blake2b

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.core.errors import InputError, OptionError
from provfair.serving import Policy, lines
from tests.conftest import ROOT

DATA = ROOT / "examples" / "data"
REQUESTS = pl.read_csv(DATA / "scores.csv").group_by("user", maintain_order=True).agg("item", "score").rows()
FITS = {
    "shares": {},
    "floors": {"provider_floor": "0.5x", "item_cap": "3%", "cost": "score"},
    "rules": {"max_per_provider": 1, "max_gini": 0.3},
}


@pytest.fixture(scope="module", params=FITS)
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("holdout") / "policy.json"
    options = {"providers": DATA / "providers.csv", "best_effort": True, **FITS[request.param]}
    provfair.rerank(DATA / "scores.csv", save_policy=path, **options)
    return path


def by_score(items, scores, left_out=()):
    return [
        item
        for _, item in sorted(zip(scores, items, strict=True), key=lambda pair: -pair[0])
        if item not in left_out
    ]


def test_control_gets_the_original_ranking_and_leaves_no_trace(path, tmp_path):
    held, plain, arms = Policy.load(path, holdout=0.3), Policy.load(path), []
    for user, items, scores in REQUESTS * 2:
        served, original = held.serve(items, scores, user=user), by_score(items, scores)[:10]
        fair = plain.rerank(items, scores, weight=int(served.arm == "fair"))
        assert served.items == (fair if served.arm == "fair" else original)
        assert served.changed == [ours != theirs for ours, theirs in zip(fair, original, strict=True)]
        arms.append(served.arm)
    assert held.status()["requests"] == arms.count("fair") < len(arms)

    held.save(tmp_path / "before.json")
    for (user, items, scores), arm in zip(REQUESTS, arms, strict=False):
        if arm == "control":
            held.serve([*items, "new"], [*(100 * score for score in scores), 900], user=user)
    held.save(tmp_path / "after.json")
    assert (tmp_path / "after.json").read_text() == (tmp_path / "before.json").read_text()


def test_control_keeps_exclusions_pins_and_pages(path):
    policy, (_, items, scores) = Policy.load(path, holdout=0.5), REQUESTS[0]
    user = next(user for user in range(99) if policy.arm_of(user) == "control")
    best = by_score(items, scores)
    policy.remove_item(best[1])
    first = policy.serve(items, scores, user=user, k=4, exclude=[best[0]], pins={"ad": 2})
    assert first.items == [best[2], "ad", best[3], best[4]]
    assert not first.changed[1]
    second = policy.serve(items, scores, user=user, k=3, exclude=[best[0]], shown=first.items)
    assert (second.items, len(second.changed)) == (best[5:8], 3)


def test_arms_are_stable_nested_and_of_the_planned_size(path):
    small, large = (Policy.load(path, holdout=share) for share in (0.1, 0.25))
    held = {user for user in range(40_000) if small.arm_of(user) == "control"}
    assert len(held) == pytest.approx(4_000, abs=180)
    assert all(large.arm_of(str(user)) == "control" for user in held)
    assert pickle.loads(pickle.dumps(small)).holdout == 0.1
    # A running experiment must keep its arms through an upgrade.
    digests = [
        blake2b(b"%d" % user, digest_size=8, person=b"provfair holdout").digest() for user in range(500)
    ]
    expected = np.flatnonzero(np.frombuffer(b"".join(digests), ">u8") / 2**64 < 0.1)
    assert sorted(user for user in held if user < 500) == expected.tolist()


def test_bad_input(path):
    for holdout in (1, 10, -0.1, "10%", True, float("nan")):
        with pytest.raises(OptionError, match="a share from 0 up to 1"):
            Policy.load(path, holdout=holdout)
    for user in (None, "", 1.5):
        with pytest.raises(InputError, match=r"needs its `user`|must be text or an integer"):
            Policy.load(path, holdout=0.1).serve(["i001"], [1], user=user)
    assert Policy.load(path).serve(["i001"], [1]).arm == "fair"
    with pytest.raises(InputError, match="writes the column 'arm'"):
        provfair.apply(path, pl.read_csv(DATA / "scores.csv").with_columns(arm=pl.lit("a")), holdout=0.1)


def test_tables_and_lines_serve_as_python_does(path, cli):
    policy, of_lines, rows = Policy.load(path, holdout=0.2), Policy.load(path, holdout=0.2), []
    for user, items, scores in REQUESTS:
        served = policy.serve(items, scores, user=user)
        rows += [
            (user, item, served.arm, flag) for item, flag in zip(served.items, served.changed, strict=True)
        ]
        answer = lines.answer(of_lines, json.dumps({"user": user, "items": items, "scores": scores}))
        assert answer == {"user": user, "items": served.items, "arm": served.arm, "changed": served.changed}

    given = Policy.load(path)
    frame = provfair.apply(given, DATA / "scores.csv", holdout=0.2)
    assert (frame.select("user", "item", "arm", "changed").rows(), given.holdout) == (rows, 0)
    cli(f"apply {path} {DATA / 'scores.csv'} --holdout 20% -o served.parquet")
    assert pl.read_parquet("served.parquet").equals(frame)
