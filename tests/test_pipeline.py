import numpy as np

import provfair
from provfair.pipeline.plan import Plan, options_on_run
from provfair.pipeline.workspace import StageCache, TradeOff, Workspace, pareto_front


def test_plans_that_start_alike_share_their_cached_stages():
    data = provfair.synth(users=60, items=40, interactions=600)
    plan = Plan.of({"rerank": {}, "train": {"backbone": "popular"}})
    cache = StageCache(data).advanced(plan).advanced(plan)
    other = Plan.of({**plan.options, "rerank": {"tolerance": 0.01}})

    assert [cache.due(asked) for asked in (plan, other)] == [[], ["rerank"]]
    assert cache.due(plan.switched("upsample", on=True)) == ["upsample", "train", "rerank"]
    expected = provfair.rerank(provfair.train(data, backbone="popular"), tolerance=0.01)
    assert np.array_equal(cache.run(other).lists.items, expected.lists.items)


def test_a_workspace_gives_what_the_functions_give_and_is_quick_only_for_the_same_model():
    data = provfair.synth(users=60, items=40, interactions=600)
    plan = Plan.of({"train": {"backbone": "popular"}, "rerank": {}, "evaluate": {}})
    first = Workspace(plan, StageCache(data)).evaluate(quick=True)
    assert first.due == []

    quick = first.with_options("rerank", {"tolerance": 0.01}).evaluate(quick=True)
    run = provfair.rerank(provfair.train(data, backbone="popular"), tolerance=0.01)
    assert quick.due == ["evaluate"]
    assert quick.outcome.result.metrics == provfair.evaluate(run, similarity=False).metrics
    assert quick.evaluate().outcome.evaluation.to_dict() == provfair.evaluate(run).to_dict()
    assert first.with_options("evaluate", {"k": 5}).evaluate(quick=True).outcome.evaluation.k == 5


def test_a_run_in_memory_takes_no_options_about_files():
    assert [parameter.name for parameter in options_on_run("rerank")] == [
        "method",
        "k",
        "target",
        "group",
        "attention",
        "traffic",
        "exclude",
        "sortable_scores",
    ]
    assert not {"compare", "baseline", "cluster"} & {p.name for p in options_on_run("evaluate")}


def test_the_pareto_front_by_brute_force():
    points = [TradeOff(*pair) for pair in np.random.default_rng(0).integers(12, size=(30, 2)).tolist()]
    beaten = {p for p in points for q in points if q != p and q[0] <= p[0] and q[1] >= p[1]}
    assert pareto_front([*points, None]) == set(points) - beaten
