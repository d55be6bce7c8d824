"""Results in Python: their frames, their report, and how a prompt and a notebook show them."""

from html.parser import HTMLParser

import nbclient
import nbformat
import pandas as pd
import polars as pl
import pytest

import provfair
from tests.conftest import ROOT

SCORES = pl.DataFrame(
    {"user": [1, 1, 1, 2, 2, 2], "item": [10, 20, 30, 20, 10, 40], "score": [3.0, 2.0, 1.0, 3.0, 2.0, 1.0]},
    schema_overrides={"user": pl.Int32},
)
PROVIDERS = pd.DataFrame(
    {"item": [10, 20, 30, 40], "provider": [7, 7, 8, 9], "size": ["<b>big", "<b>big", "small", "small"]}
)
OPTIONS = {"providers": PROVIDERS, "by": "size", "k": 1}


@pytest.fixture(scope="module")
def results():
    return {
        "evaluation": provfair.evaluate(SCORES, max_delta_e=0.1, **OPTIONS),
        "explanation": provfair.explain(SCORES, **OPTIONS),
        "sweep": provfair.sweep(SCORES, vary={"rerank.tolerance": [0.01, 0.2]}, **OPTIONS),
    }


def tags_in(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page)
    return set(tags)


def test_the_frames_of_a_hand_worked_case(results):
    """Both top items are the big provider's, and it has half of the catalog."""
    frame = results["evaluation"].to_frame
    assert frame().select("group", "target", "exposure").rows() == [("small", 0.5, 0), ("<b>big", 0.5, 1)]
    assert frame("metrics").filter(metric="delta_e")["value"].to_list() == [0.5]
    assert frame("providers").select("provider", "exposure").rows() == [(7, 1), (8, 0), (9, 0)]
    assert frame("checks").select("value", "threshold", "passed").rows() == [(0.5, 0.1, False)]
    assert frame("slices").is_empty()
    assert results["explanation"].to_frame().filter(group="small")["exposure"].to_list() == [0]
    assert results["explanation"].to_frame("providers")["provider"].to_list() == [7, 8, 9]
    assert results["sweep"].to_frame()["rerank.tolerance"].to_list() == [0.01, 0.2]


def test_the_frames_of_a_log():
    log = pl.DataFrame({"user": range(200), "item": [10, 10, 10, 30] * 50, "market": ["de", "fr"] * 100})
    evaluation = provfair.evaluate(log.with_columns(rank=1), slice="market", max_delta_e=0.3, **OPTIONS)
    slices = evaluation.to_frame("slices")
    assert slices.select("lists", "delta_e", "failed").rows()[:2] == [(100, 0.5, True), (100, 0, False)]
    assert evaluation.to_frame("checks").filter(passed=False)["slice"].to_list() == [slices["slice"][0]]


def test_an_unknown_table_is_refused_with_the_choices(results):
    with pytest.raises(provfair.OptionError, match="groups, metrics, slices, providers, checks"):
        results["evaluation"].to_frame("group")


def test_ids_come_back_in_their_own_types(tmp_path):
    provfair.rerank(SCORES, **OPTIONS).save(tmp_path / "run.npz")
    lists = provfair.export(tmp_path / "run.npz")
    assert len(lists.join(SCORES, on=["user", "item"])) == 2
    assert lists.select("user", "item").dtypes == [pl.Int32, pl.Int64]
    as_text = provfair.rerank(SCORES.cast({"user": pl.String}), **OPTIONS)
    assert provfair.export(as_text)["user"].to_list() == ["1", "2"]


def test_served_ids_come_back_in_their_own_types(tmp_path):
    provfair.rerank(SCORES, save_policy=tmp_path / "policy.json", **OPTIONS)
    assert provfair.apply(tmp_path / "policy.json", SCORES).select("user", "item").dtypes == [
        pl.Int32,
        pl.Int64,
    ]


def test_an_id_that_is_no_integer_is_not_lost():
    providers = pl.DataFrame({"item": ["10", "20", "30", "40", "new"], "size": list("aabbb")})
    table = provfair.export(provfair.rerank(SCORES, providers=providers, k=1), table="providers")
    assert sorted(table["item"]) == ["10", "20", "30", "40", "new"]


@pytest.mark.parametrize("name", ["evaluation", "explanation", "sweep"])
def test_every_view_is_short_and_keeps_text_as_text(results, name, tmp_path):
    result = results[name]
    result.report(tmp_path / "report.html")
    page, cell = (tmp_path / "report.html").read_text(encoding="utf-8"), result._repr_html_()
    assert repr(result).startswith(f"<{name.title()}: ")
    assert len(repr(result)) < 400
    assert {"html", "table"} <= tags_in(page)
    assert "table" in tags_in(cell)
    assert tags_in(cell) & {"figure", "img"}
    assert not tags_in(cell) & {"html", "body", "b"}
    assert "b" not in tags_in(page)


def test_a_result_without_groups_can_be_shown():
    evaluation = provfair.evaluate(SCORES, test=SCORES.head(1), k=1)
    assert "No groups" in repr(evaluation)
    assert "accuracy score" in evaluation._repr_html_()


@pytest.mark.slow
def test_the_example_notebook_runs():
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(ROOT / "examples"))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [output.data["text/html"] for output in outputs if "data" in output]
    assert ["✗ Failed" in page for page in pages].count(True) == 1
    assert ["✓ Passed" in page for page in pages].count(True) == 1
