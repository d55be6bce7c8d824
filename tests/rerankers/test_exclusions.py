"""Excluded items stay out of whatever is made from a run."""

import pytest

import provfair
from provfair.pipeline.plan import pipeline_command
from provfair.serving import Policy
from provfair_cli.tui.plan import Pipeline


@pytest.fixture(scope="module")
def trained():
    return provfair.train(provfair.synth(users=200, items=150, tastes=3), epochs=3)


@pytest.fixture(scope="module")
def banned(trained):
    return set(provfair.export(trained)["item"].value_counts(sort=True)["item"][:3])


@pytest.fixture(scope="module")
def reranked(trained, banned):
    return provfair.rerank(trained, exclude=sorted(banned))


def listed(run):
    return set(provfair.export(run)["item"])


@pytest.mark.parametrize("options", [{"max_per_provider": 3}, {"method": "far"}])
def test_a_saved_run_keeps_its_exclusions_through_a_later_rerank(reranked, banned, options, tmp_path):
    reranked.save(tmp_path / "run.npz")
    assert not listed(provfair.rerank(tmp_path / "run.npz", **options)) & banned


def test_none_brings_the_items_back(trained, reranked):
    again = provfair.rerank(reranked, exclude="none")
    assert provfair.export(again)["item"].equals(provfair.export(provfair.rerank(trained))["item"])


def test_a_model_that_is_trained_again_keeps_them_until_none(reranked, banned):
    retrained = provfair.train(reranked, epochs=3)
    assert not listed(provfair.rerank(retrained)) & banned
    assert listed(provfair.rerank(retrained, exclude="none")) >= banned


def test_a_later_policy_keeps_them(reranked, banned, tmp_path):
    provfair.rerank(reranked, tolerance=0.01, save_policy=tmp_path / "policy.json")
    assert set(Policy.load(tmp_path / "policy.json").items(removed=True)) == banned


def test_a_sweep_keeps_them(trained, reranked, banned):
    grid = {"vary": {"rerank.tolerance": [0.01]}, "resume": False}
    kept, given = provfair.sweep(reranked, **grid), provfair.sweep(trained, exclude=sorted(banned), **grid)
    assert kept.points[0].metrics == given.points[0].metrics
    assert kept.points[0].metrics != provfair.sweep(trained, **grid).points[0].metrics


def test_the_tui_keeps_them_until_none(reranked, banned, tmp_path):
    reranked.save(tmp_path / "run.npz")
    opened = Pipeline.of_run(str(tmp_path / "run.npz"))
    kept, lifted = (
        listed(opened.following(opened.plan.changed("rerank", **options)).evaluate().outcome.run)
        for options in ({"tolerance": 0.01}, {"exclude": "none"})
    )
    assert not kept & banned
    assert lifted >= banned


def test_the_command_of_a_run_with_two_files_of_exclusions_excludes_both(examples, shell, monkeypatch):
    monkeypatch.chdir(examples)
    (examples / "a.csv").write_text("item\ni033\n")
    (examples / "b.csv").write_text("item\ni075\n")
    first = provfair.rerank("scores.csv", providers="providers.csv", exclude="a.csv")
    run = provfair.rerank(first, exclude="b.csv")
    assert shell(f"{pipeline_command(run.stages, None)} -o again.npz").returncode == 0
    assert provfair.export(provfair.load("again.npz")).equals(provfair.export(run))
