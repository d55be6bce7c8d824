"""From `rerank --save-policy` to a served log that `evaluate` passes."""

import json
import re

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.data.run import Stage
from provfair.serving import Policy
from tests.builders import ranked_of
from tests.serving.policies import CATALOG, K, exposure_of, plain_lists, serve, stream

SCORES = stream(400)
RUN = provfair.Run(
    [f"u{n}" for n in range(400)], CATALOG, candidates=ranked_of(SCORES), stages=(Stage("read"),)
)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "gender+region", "tolerance": 0.01, "cost": "relative"},
        {"provider_floor": ["female=0.8x"], "item_cap": ["4%"], "max_per_provider": 1, "keep_top": 1},
        {"target": "none", "max_gini": 0.2, "attention": "0.3,1,0.8,0.5,0.1", "max_changes": 2},
        {"cost": "ndcg", "exclude": ["i19", "i47"], "provider_cap": ["6%"]},
    ],
)
def test_a_frozen_policy_gives_nearly_the_solvers_own_lists(options, tmp_path):
    run = provfair.rerank(RUN, k=K, save_policy=tmp_path / "policy.json", **options)
    assert np.array_equal(
        run.lists.items, provfair.rerank(RUN, k=K, **{"cost": "score"} | options).lists.items
    )
    solved = provfair.rerank(RUN, k=K, **{"cost": "relative"} | options).lists.items.reshape(-1, K)
    served = serve(Policy.load(tmp_path / "policy.json", adapt=False), SCORES)

    assert (served != solved).any(axis=1).mean() < 0.15 < (plain_lists(SCORES) != solved).any(axis=1).mean()
    assert np.abs(exposure_of(served) - exposure_of(solved)).max() < 0.003


def test_a_policy_serves_other_users_and_evaluate_agrees_with_its_status(examples, cli):
    scores = pl.read_csv(examples / "scores.csv")
    users = scores["user"].unique(maintain_order=True)
    scores.filter(pl.col("user").is_in(users[:150].implode())).write_csv(examples / "today.csv")
    later = scores.filter(pl.col("user").is_in(users[150:].implode()))
    days = [later.with_columns(request_id=pl.col("user").cast(str) + f"-{day}") for day in range(12)]
    pl.concat(days).write_csv(examples / "later.csv")

    fit = cli("rerank today.csv --providers providers.csv --save-policy policy.json -o fair.csv")
    assert "Saved the policy as policy.json" in fit.stderr
    assert cli("apply policy.json later.csv --save-policy policy.json -o served.parquet").returncode == 0
    result = cli("evaluate served.parquet --providers providers.csv --max-delta-e 0.005 --format json")

    assert result.returncode == 0
    (status,) = Policy.load(examples / "policy.json").status()["constraints"]
    assert json.loads(result.stdout)["results"][0]["metrics"]["delta_e"] == pytest.approx(status["delta_e"])


def test_sortable_scores_sort_into_the_new_order(examples, cli):
    for name, flag in {"fair": "", "sortable": "--sortable-scores"}.items():
        cli(f"rerank scores.csv --providers providers.csv {flag} -o {name}.csv")
    fair, sortable = (pl.read_csv(examples / f"{name}.csv") for name in ("fair", "sortable"))

    def by_score(lists):
        return lists.sort("user", -pl.col("score").cast(pl.Float32), "item")["item"].to_list()

    assert by_score(sortable) == fair.sort("user", "rank")["item"].to_list() != by_score(fair)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--save-policy p.json --method far", "takes no --save-policy"),
        ("--save-policy p.json --column score=none", "needs the model's scores"),
        ("--save-policy p.csv", "writes JSON"),
        ("--save-policy - -o fair.csv", "writes JSON"),
    ],
)
def test_a_policy_that_cannot_be_made_is_refused(options, message, examples, cli):
    result = cli(f"rerank scores.csv --providers providers.csv {options}")
    assert result.returncode == 2
    assert message in result.stderr


def test_new_items_labels_are_read_as_the_fit_read_them(tmp_path):
    providers = pl.DataFrame({"item": list("abcd"), "gender": ["F", "female", "male", "0"]})
    scores = pl.DataFrame({"user": "u", "item": list("abcd"), "score": [1, 2, 3, 4]})
    options = {"merge": "f=female", "unknown": "0", "best_effort": True, "k": 2}
    provfair.rerank(scores, providers=providers, save_policy=tmp_path / "policy.json", **options)
    policy = Policy.load(tmp_path / "policy.json")
    policy.add_item("e", groups={"gender": "F"})
    policy.add_item("f", groups={"gender": 0})
    groups = policy.status()["constraints"][0]["groups"]
    assert {label: group["target"] for label, group in groups.items()} == {"female": 0.75, "male": 0.25}


def test_the_file_holds_no_attribute_that_no_constraint_uses(tmp_path):
    options = {"by": ["gender", "region"], "target": "region:none", "save_policy": tmp_path / "policy.json"}
    provfair.rerank(RUN, k=K, **options)
    assert not re.search("region|north", (tmp_path / "policy.json").read_text())

    policy = Policy.load(tmp_path / "policy.json")
    policy.add_item("new", ["p0"], {"region": "east"})
    assert "new" in policy.items()
    with pytest.raises(provfair.InputError, match="no attribute 'sex'"):
        policy.add_item("newer", ["her"], {"sex": "female"})
