import pytest

import provfair
from provfair.core.errors import InputError
from provfair_cli.tui.dials import Group, ShareDial, first_dial, next_group, next_kind
from provfair_cli.tui.plan import EditablePlan, Pipeline
from provfair_cli.tui.view import History, next_user, user_lists, user_number


@pytest.mark.parametrize("rerank", [{}, {"method": "far"}, None])
def test_the_quick_path_gives_what_the_functions_give(done, rerank):
    plan = done.plan.changed("evaluate", max_delta_e=0.01, require=["ndcg>=0.01"])
    plan = plan.switched("rerank", on=False) if rerank is None else plan.with_options("rerank", rerank)
    start = done.following(plan).evaluate()
    turned = first_dial(start.outcome).turned(start, 0.17)

    run = provfair.rerank(done.cache.results["train"].run, target="minority=0.17")
    expected = provfair.evaluate(run, target="default", **plan["evaluate"])
    quick = turned.outcome.evaluation
    assert quick.metrics == expected.metrics | {"diversity": None, "serendipity": None}
    assert quick.results[1].differences["ndcg"] == expected.results[1].differences["ndcg"]
    assert quick.gate.to_dict() == expected.gate.to_dict()
    assert [check.passed for check in quick.gate.checks] == [False, True]
    assert turned.due == ["evaluate"]
    assert turned.evaluate().outcome.evaluation.to_dict() == expected.to_dict()


def test_a_gate_on_diversity_is_still_checked(done):
    start = done.following(done.plan.changed("evaluate", require=["diversity>=0.999"])).evaluate()
    assert not first_dial(start.outcome).turned(start, 0.17).outcome.evaluation.passed


def test_stops_run_from_the_start_past_the_target(done):
    dial = first_dial(done.outcome)
    assert (dial.group.name, dial.setting(done.outcome)) == ("minority", pytest.approx(0.2))
    assert dial.stops[0] <= dial.start.position < dial.home < dial.stops[-1]
    assert dial.stepped(dial.stepped(dial.home, 1), -1) == dial.home
    assert dial.stepped(dial.home, 1000) == dial.stepped(dial.stops[-1], 1) == dial.stops[-1]
    assert dial.plan_at(dial.plan_at(done.plan, 0.1), dial.home) == done.plan
    assert not dial.outcome.fits(done.plan.changed("train", seed=1))


def test_other_groups_keep_the_proportions_of_their_targets(tmp_path):
    rows = [f"u{u},i{i},{(u * 7 + i * 13) % 31 / 31 + i / 30}" for u in range(150) for i in range(30)]
    (tmp_path / "s.csv").write_text("\n".join(["user,item,score", *rows]))
    labels = [f'i{i},"{"a" if i < 5 else "b, c" if i < 12 else "d"}"' for i in range(30)]
    (tmp_path / "p.csv").write_text("\n".join(["item,group", *labels]))
    plan = EditablePlan.of_table("scores", str(tmp_path / "s.csv"), {"providers": str(tmp_path / "p.csv")})
    start = Pipeline.of(plan.changed("evaluate", target="equal")).evaluate()
    # Each has a third as its target, and the scores rise with the item's number.
    assert first_dial(start.outcome).group.name == "a"
    assert next_group(first_dial(start.outcome), start.outcome).group.name == "b, c"
    dial = ShareDial(start.outcome, Group("group", "d"))
    outcome = dial.turned(start, 0.5).outcome
    exposure = [figures["exposure"] for figures in outcome.evaluation.results[-1].groups.values()]
    assert exposure == pytest.approx([0.25, 0.25, 0.5], abs=0.002)
    facts = outcome.run.stage("rerank").facts
    assert dial.point_of(outcome).objective == pytest.approx(facts["score_after"] / facts["score_before"])


def test_the_lists_on_target_lie_on_the_frontier(done):
    dial = first_dial(done.outcome)
    points = [dial.frontier_point(stop) for stop in dial.frontier_stops]
    assert dial.point_of(done.outcome) in points
    assert points[0].position < dial.home < points[-1].position


def test_history_holds_one_setting_of_the_dial_unless_it_is_kept(done):
    dial, history = first_dial(done.outcome), History().adding(done.outcome)
    for share, kept in ((0.15, False), (0.16, True), (0.17, False), (0.18, False)):
        history = history.adding(dial.turned(done, share).outcome, kept)
    targets = [entry.plan["rerank"].get("target") for entry in history.comparisons[0].entries]
    assert targets == [None, None, "minority=0.16", "minority=0.18"]


def test_a_users_lists_are_the_exported_ones(done):
    run = done.outcome.run
    before, after = (
        dict(provfair.export(each).group_by("user").agg("item").rows())
        for each in (run.before("rerank"), run)
    )
    changed = [number for number, user in enumerate(run.users) if before[user] != after[user]]
    assert [next_user(done.outcome, user) for user in changed] == [*changed[1:], changed[0]]
    assert next_user(done.outcome, changed[0], -1) == changed[-1]

    for user in (run.users[number] for number in changed[:20]):
        was, now = user_lists(done.outcome, user_number(run, user))
        assert ([slot.item for slot in was], [slot.item for slot in now]) == (before[user], after[user])
        places = {item: place for place, item in enumerate(before[user], 1)}
        assert [slot.before for slot in now] == [places.get(item) for item in after[user]]
        assert all(slot.groups == ("minority",) for slot in now if slot.before is None)
    with pytest.raises(InputError, match="no user 'nobody'"):
        user_number(run, "nobody")


def test_the_floor_moves_alone_and_keeps_the_target_and_other_floors(done):
    start = done.following(
        done.plan.changed("rerank", target="minority=0.25", provider_floor="0.1%")
    ).evaluate()
    of_group = next_kind(first_dial(start.outcome), start.outcome)
    of_all = next_kind(of_group, start.outcome)
    providers = done.outcome.run.catalog.providers
    assert (of_group.setting(start.outcome), of_all.setting(start.outcome)) == (
        0,
        pytest.approx(0.001 * len(providers.ids)),
    )

    turned = of_group.turned(start, 0.5)
    assert turned.plan["rerank"] == {"target": "minority=0.25", "provider_floor": ("0.1%", "minority=0.5x")}
    members = done.outcome.run.catalog.providers_in(
        groups := done.outcome.run.groups(), groups.names.index("minority")
    )
    assert turned.outcome.result.provider_exposure[members].min() >= 0.5 / len(providers.ids) - 1e-9
    assert of_group.plan_at(turned.plan, 0) == start.plan
    assert isinstance(next_kind(of_all, start.outcome), ShareDial)


def test_a_floor_holds_under_the_exposure_that_is_measured(done):
    start = done.with_options("evaluate", {"traffic": "activity"}).evaluate()
    dial = next_kind(first_dial(start.outcome), start.outcome)
    turned = dial.turned(start, 0.5)
    run = provfair.rerank(done.cache.results["train"].run, provider_floor="minority=0.5x", traffic="activity")
    assert turned.plan["rerank"] == {"provider_floor": ("minority=0.5x",), "traffic": "activity"}
    assert turned.outcome.result.metrics == provfair.evaluate(run, similarity=False).metrics
    assert dial.frontier_point(0.5) == dial.point_of(turned.outcome)


def test_providers_without_groups_have_only_a_floor(done):
    provfair.export(done.outcome.run, table="candidates").write_csv("scores.csv")
    provfair.export(done.outcome.run, table="providers").select("item", "provider").write_csv("links.csv")
    start = Pipeline.of(
        EditablePlan.of_table("scores", "scores.csv", {"providers": "links.csv"}).plain
    ).evaluate()
    dial = first_dial(start.outcome)
    assert (
        next_kind(dial, start.outcome).subject
        == next_group(dial, start.outcome).subject
        == "floor for each provider"
    )
    before, after = (
        result.provider_exposure for result in dial.turned(start, 0.5).outcome.evaluation.results
    )
    assert before.min() < 0.5 / len(after) <= after.min() + 1e-9
    assert dial.frontier_point(0) == dial.start
