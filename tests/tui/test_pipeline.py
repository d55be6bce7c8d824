import json

import pytest

import provfair
from provfair.core.errors import CancelledError, OptionError
from provfair.pipeline.plan import PIPELINE_ORDER
from provfair.serving import Policy
from provfair_cli.tui.dials import first_dial
from provfair_cli.tui.outputs import Script, outputs_of
from provfair_cli.tui.plan import EditablePlan, Pipeline, resolved_defaults
from provfair_cli.tui.view import Explained, History, label, user_lists


def metrics(pipeline):
    return pipeline.outcome.evaluation.metrics


def test_gives_what_the_functions_give(done):
    run = provfair.train(provfair.synth(**done.plan["data"]), epochs=3, factors=8)
    assert metrics(done) == provfair.evaluate(provfair.rerank(run)).metrics
    assert [done.status(stage) for stage in PIPELINE_ORDER] == ["done", "off", "done", "done", "done"]


@pytest.mark.parametrize(
    ("stage", "options", "due"),
    [
        ("evaluate", {"k": 5}, ["evaluate"]),
        ("rerank", {"tolerance": "1%"}, ["rerank", "evaluate"]),
        ("train", {"seed": 1}, ["train", "rerank", "evaluate"]),
        ("data", {"seed": 1}, ["data", "train", "rerank", "evaluate"]),
        ("upsample", {"strategy": "fake"}, []),
        ("rerank", {"tolerance": "0"}, []),
    ],
)
def test_a_change_runs_only_what_it_made_stale(done, stage, options, due):
    changed = done.following(done.plan.changed(stage, **options))
    assert changed.due == due
    after = changed.evaluate()
    assert [
        name for name in done.cache.results if after.cache.results[name] is not done.cache.results[name]
    ] == due
    assert changed.following(done.plan).due == []


def test_a_stage_that_is_switched_off_again_leaves_no_trace(done):
    upsampled = done.following(done.plan.switched("upsample", on=True)).evaluate()
    assert len(upsampled.outcome.run.added)
    assert metrics(upsampled.following(done.plan).evaluate()) == metrics(done)


def test_cancelling_keeps_earlier_results(done):
    def cancel(update):
        raise CancelledError

    changed = done.following(done.plan.changed("train", seed=1))
    with pytest.raises(CancelledError):
        changed.advanced(cancel)
    assert changed.outcome is done.outcome
    assert changed.status("train") == "stale"


def test_another_method_drops_the_options_of_the_last(done):
    assert done.plan.changed("train", backbone="popular")["train"] == {"backbone": "popular"}
    with pytest.raises(OptionError, match="`method` takes one of"):
        done.plan.changed("rerank", method="best")


def test_a_default_is_kept_where_a_preset_would_replace_it():
    plan = EditablePlan.demo().with_options("train", {"preset": "paper", "momentum": 0.5, "negatives": 10})
    assert plan["train"] == {"preset": "paper", "momentum": 0.5}


def test_an_opened_run_starts_where_it_stopped(done, tmp_path, shell):
    path = str(tmp_path / "my run.npz")
    done.outcome.run.save(path)
    opened = Pipeline.of_run(path)
    assert opened.due == ["evaluate"]
    assert metrics(opened.evaluate()) == metrics(done)
    assert [stage.name for stage in opened.plan.steps()] == ["evaluate"]

    changed = opened.evaluate().following(opened.plan.changed("train", seed=2)).evaluate()
    command = Script.of(changed.plan, changed.outcome.other_model).text(width=40)
    assert max(map(len, command.splitlines())) <= 40
    results = json.loads(shell(f"{command} --format json").stdout)["results"]
    assert [result["metrics"] for result in results] == [
        result.metrics for result in changed.outcome.evaluation.results
    ]


def test_history_compares_with_the_first_plain_lists_under_the_latest_gate(done):
    plan = done.plan.changed("train", seed=1).changed("evaluate", max_delta_e=0.01)
    second = done.following(plan).evaluate()
    (comparison,) = History().adding(done.outcome).adding(second.outcome).adding(second.outcome).comparisons
    model = "bpr epochs=3 factors=8"
    other = "bpr seed=1 epochs=3 factors=8"
    names = [label(entry.plan) for entry in comparison.entries]
    assert names == [model, f"{model} → balance", other, f"{other} → balance"]
    assert [entry.passed for entry in comparison.entries] == [False, True, False, True]
    first = done.outcome.evaluation.baseline.metrics["ndcg"]
    assert comparison.entries[-1].result.differences["ndcg"].value == metrics(second)["ndcg"] - first


def test_history_keeps_apart_what_was_measured_differently(done):
    shorter = done.following(done.plan.changed("evaluate", k=5)).evaluate()
    history = History().adding(done.outcome).adding(shorter.outcome)
    assert [comparison.evaluation.k for comparison in history.comparisons] == [10, 5]


def test_before_stays_the_same_lists_until_it_is_moved(done):
    def before(pipeline):
        outcome = pipeline.outcome
        lists = [slot.item for slot in user_lists(outcome, 3)[0]]
        return outcome.evaluation.baseline.metrics, first_dial(outcome).start, lists

    other = done.following(done.plan.changed("train", backbone="popular")).evaluate()
    turned = first_dial(other.outcome).turned(other, 0.15)
    assert before(other) == before(turned) == before(turned.evaluate()) == before(done)
    assert turned.outcome.result.metrics["rbo"] == turned.evaluate().outcome.result.metrics["rbo"]

    popular = provfair.rerank(provfair.train(done.cache.results["data"].run, backbone="popular"))
    assert before(other.rebased().evaluate())[0] == provfair.evaluate(popular).baseline.metrics


def test_both_models_are_measured_under_the_traffic_of_the_reranking(done):
    plan = done.plan.changed("train", backbone="popular").changed("rerank", traffic="activity")
    expected = provfair.evaluate(done.cache.results["train"].run, traffic="activity").metrics["delta_e"]
    assert done.following(plan).evaluate().outcome.evaluation.baseline.metrics["delta_e"] == expected


def test_a_fix_does_what_its_command_does(done):
    plain = done.following(done.plan.plain.changed("evaluate", target="equal")).evaluate()
    fix, *_ = Explained.of(plain.outcome).fixes
    remedy, *_ = provfair.explain(plain.outcome.run, target="equal").remedies
    assert fix.purpose[:-1] == remedy.purpose[:-1]
    assert [stage.name for stage in remedy.stages] == list(fix.plan.active[-1 - len(remedy.stages) : -1])
    assert metrics(plain)["delta_e"] > 0.2 > 0.002 > metrics(plain.following(fix.plan).evaluate())["delta_e"]


@pytest.mark.parametrize(("chosen", "saved"), [(None, "relative"), ("score", "score")])
def test_a_saved_policy_has_the_cost_relative_unless_one_was_chosen(done, chosen, saved):
    done.with_options("rerank", {"cost": chosen}).evaluate().outcome.run.save("fair.npz")
    opened = Pipeline.of_run("fair.npz").evaluate()
    assert opened.plan["rerank"].get("cost") == chosen
    outputs = {output.name: output for output in outputs_of(opened.outcome, Script.of(opened.plan, None))}
    outputs["policy"].write("policy.json")
    assert Policy.load("policy.json").status()["cost"] == saved


def test_an_empty_field_shows_what_it_stands_for(done):
    shorter = done.following(done.plan.changed("rerank", k=4)).evaluate()
    defaults = resolved_defaults(shorter, "evaluate")
    assert [defaults[name] for name in ("k", "target", "by")] == ["4", "catalog", done.outcome.evaluation.by]
    rate = done.outcome.run.stage("train").options["learning_rate"]
    assert float(resolved_defaults(done, "train")["learning_rate"]) == pytest.approx(rate, rel=0.001)
