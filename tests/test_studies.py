"""Each study's code, from data to tables and plot, on a run small enough for a second or two."""

import math

import polars as pl
import pytest
from matplotlib.image import imread

import provfair
from benchmarks import (
    study_constraints,
    study_long_tail,
    study_rerankers,
    study_synthetic,
    study_treatments,
    study_upsampling,
)
from benchmarks.studies.output import publish
from benchmarks.studies.runs import metrics_of, trained
from benchmarks.studies.tables import markdown, means
from provfair.rerankers import RERANKERS

pytestmark = pytest.mark.slow

SIZE = {"users": 300, "items": 100, "interactions": 4500}


@pytest.fixture(scope="module")
def run():
    return provfair.synth(**SIZE, catalog_share=0.3, interaction_share=0.1)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """One folder for all of these tests, as the studies share some models."""
    monkeypatch.setenv("PROVFAIR_STUDY_CACHE", str(tmp_path_factory.getbasetemp() / "studies"))


@pytest.fixture
def published(tmp_path, capsys):
    """Publishes a study's measurements, and gives what it printed."""

    def run(study, frame):
        publish(frame, study.tables, study.plot, tmp_path / "plot.png")
        assert imread(tmp_path / "plot.png").std() > 0.05
        return capsys.readouterr().out

    return run


def test_a_table_gives_means_under_their_headings():
    frame = pl.DataFrame({"name": ["b", "a", "b"], "ndcg": [0.1, None, 0.2], "n": [1000, 5, 3000]})
    assert markdown(means(frame, "name"), "name", "ndcg", "n", n=("users", ",.0f")).splitlines() == [
        "| name | NDCG | users |",
        "| --- | ---: | ---: |",
        "| b | 0.1500 | 2,000 |",
        "| a |  | 5 |",
    ]


def test_a_cached_run_is_used_for_the_same_settings_only(run, capsys):
    first = metrics_of(trained(run, "fake", seed=7, epochs=2))
    assert "Training" in capsys.readouterr().err
    assert metrics_of(trained(run, "fake", seed=7, epochs=2)) == first
    assert not capsys.readouterr().err
    assert metrics_of(trained(run, "fake", seed=8, epochs=2)) != first
    assert metrics_of(trained(provfair.synth(**SIZE), "fake", seed=7, epochs=2)) != first


def test_synthetic_exposure_follows_the_interactions(published):
    frame = study_synthetic.measure((0.1, 0.5), **SIZE)
    assert frame.select("C", "O").rows() == [(0.1, 0.1), (0.5, 0.1), (0.5, 0.5)]
    assert frame["delta_e"][1] > 0.3 > 0.1 > max(frame["delta_e"][0], frame["delta_e"][2])
    assert f"| {frame['delta_e'][1]:.4f} |" in published(study_synthetic, frame)


def test_more_upsampling_gives_more_exposure(run, published):
    frame = study_upsampling.measure(run, degrees=(1, 2))
    for strategy in ("real", "fake", "fake-by-pop"):
        once, twice = frame.filter(strategy=strategy)["exposure"]
        assert twice > max(once, frame["exposure"][0])
    assert "| fake | 60.00% |" in published(study_upsampling, frame)


def test_treatments_close_the_gap(run, published):
    frame = study_treatments.measure(run, study_treatments.EIGHT, seeds=[0])
    gaps = dict(frame.select("treatment", "delta_e").rows())
    assert gaps["real + reg + balance"] < 0.002 < 0.1 < gaps["baseline"]
    assert gaps["reg"] < gaps["baseline"] / 2
    assert r"| `upsample \| train --lambda auto \| rerank` |" in published(study_treatments, frame)

    coverage = pl.when(treatment="baseline").then(0.2).otherwise(0.6)
    gains = study_treatments.pipelines(frame.with_columns(coverage_minority=coverage))["gain"]
    assert gains.to_list() == pytest.approx([3] * 7)


def test_the_top_item_counts_positions_and_shared_items():
    lists = pl.DataFrame({"user": list("uuvv"), "item": list("abcb"), "score": [2.0, 1.0, 2.0, 1.0]})
    providers = pl.DataFrame({"item": list("aabcde"), "provider": list("pqpqqq"), "group": list("xyxyyy")})
    run = provfair.rerank(lists, providers=providers, by="group", method="ilp", lambda_=0, k=2)
    second = 1 / math.log2(3)
    assert study_treatments.top_item(run) == pytest.approx(2 * second / (2 * second + 0.5))


def test_every_reranker_is_compared_on_its_own_criterion(run, published):
    assert {options["method"] for options in study_rerankers.METHODS.values()} == set(RERANKERS)
    frame = study_rerankers.measure(run, seeds=[0])
    plain = {row["method"]: row for row in frame.filter(scores="plain").to_dicts()}
    assert plain["none"]["ndcg_kept"] == pytest.approx(1)
    assert plain["balance"]["before"] == plain["none"]["delta_e"] > 0.1
    assert plain["balance"]["after"] < 0.002
    assert plain["fa-ir, paper"]["before"] < plain["fa-ir, paper"]["after"] == 1
    assert "| fair-rec | `providers_at_floor` |" in published(study_rerankers, frame)


def test_ilp_evens_out_head_and_tail_slots(run, published):
    pairs = {split: provfair.export(run, table=split) for split in ("train", "validation", "test")}
    plain = provfair.prepare(pairs.pop("train"), **pairs, by="popularity")
    frame = study_long_tail.measure({"tiny": plain}, models=["popular"], seeds=[0])
    before, after = frame.filter(model="popular").to_dicts()
    assert before["tail_slots"] < after["tail_slots"] == after["head_slots"] == 1500
    assert study_long_tail.changes(frame)["ndcg"][0] == pytest.approx(after["ndcg"] / before["ndcg"] - 1)
    assert frame.filter(lists="balance")["delta_e"][0] < 0.001
    assert "| tiny | 300 | 100 | 4,500 | 20 | 80 |" in published(study_long_tail, frame)


def test_the_constraints_hold_in_the_exported_lists(run, published):
    providers = provfair.export(run, table="providers").with_columns(
        gender=pl.col("group").replace({"minority": "female", "majority": "male"}),
        continent=pl.format("c{}", pl.int_range(pl.len()) % 3),
    )
    pairs = {split: provfair.export(run, table=split) for split in ("train", "validation", "test")}
    both = provfair.prepare(
        pairs.pop("train"), **pairs, providers=providers.drop("group"), by=["gender", "continent"]
    )
    requests = {name: options for name, options in study_constraints.REQUESTS.items() if "cap" not in name}
    frame = study_constraints.measure(both, seeds=[0], requests=requests)
    assert frame.drop_nulls("request")["least"][-1] >= 0.05
    ginis = frame.filter(method="balance")["provider_gini"][1:]
    assert all(gini <= bound for gini, bound in zip(ginis, study_constraints.BOUNDS, strict=True))
    assert "| fair-rec |" in published(study_constraints, frame)
