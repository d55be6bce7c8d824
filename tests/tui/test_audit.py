"""Lists and logs are measured as they are, explained, and led to a fix."""

import json
import shutil

import polars as pl
import pytest

import provfair
from provfair_cli.tui.outputs import Script
from provfair_cli.tui.plan import EditablePlan, Pipeline
from provfair_cli.tui.view import explain_provider
from provfair_cli.tui.workbench import AppSettings
from tests.conftest import ROOT
from tests.tui.driver import in_event_loop, started

pytestmark = pytest.mark.slow

PROVIDERS = {"providers": "providers.csv"}


@pytest.fixture(autouse=True)
def _examples(folder):
    shutil.copytree(ROOT / "examples" / "data", folder, dirs_exist_ok=True)


@in_event_loop
async def test_a_log_is_audited_by_slice_and_day(folder):
    expected = provfair.evaluate("log.csv", **PROVIDERS, slice="market", over="day")
    (result,) = expected.results
    worst, *periods = (row for row in result.slices if row.slice == result.changes[0].slice)
    async with started("log.csv", settings=AppSettings(tables=PROVIDERS)) as tui:
        await tui.sees("lists or a log, to audit")
        await tui.press("down", "right")
        await tui.press("r")
        await tui.sees(f"since {result.changes[0].since}")
        assert tui.view.outcome.evaluation.to_dict() == expected.to_dict()
        assert "2 evaluate ✓" in tui.text
        assert "rerank" not in tui.text

        await tui.press("tab", "tab", "slash")
        await tui.enter(f"={worst.slice['market']}")
        assert tui.text.count("market=") == 3  # its row, and the two lines above its trend
        assert tui.numbers("▸ market=")[0] == round(100 * worst.metrics["delta_e"], 2)
        await tui.press("enter")
        await tui.sees(periods[0].period)
        assert tui.numbers(periods[0].period)[0] == round(100 * periods[0].metrics["delta_e"], 2)


@in_event_loop
async def test_from_an_audit_to_one_providers_answer_and_to_the_fix(folder):
    table = pl.read_csv("providers.csv").with_columns(provider_name="Studio " + pl.col("provider"))
    table.write_csv("providers.csv")
    rows = {row["provider"]: row for row in provfair.explain("lists.csv", **PROVIDERS).providers()}
    async with started("lists.csv", settings=AppSettings(tables=PROVIDERS)) as tui:
        await tui.sees("↓ groups")
        await tui.press("r")
        await tui.fill("2", target="female=0.3")
        await tui.press("enter", "tab")
        await tui.sees("against a target of 30.00%")

        await tui.press("tab", "tab", "slash")
        await tui.enter("STUDIO P22")
        assert tui.numbers("Studio p22") == [round(100 * rows["p22"]["exposure"], 3)]
        await tui.press("enter")
        await tui.sees("Studio p22 (p22)")
        await tui.press("s", "enter")
        await tui.sees("Saved the page")
        assert "Exposure of Studio p22" in (folder / "provider.html").read_text()

        await tui.press("escape", "f")
        await tui.enter("scores.csv")
        await tui.sees("scores, to re-rank")
        await tui.press("r")
        await tui.sees("Dial: exposure for female")
        assert tui.view.outcome.result.groups["female"]["exposure"] == pytest.approx(0.3, abs=0.001)


def test_an_audit_against_earlier_lists_and_its_commands(folder, shell):
    provfair.rerank("scores.csv", **PROVIDERS, output="fair.csv")
    plan = EditablePlan.of_table("lists", "fair.csv", {**PROVIDERS, "baseline": "lists.csv"})
    outcome = Pipeline.of(plan.changed("evaluate", require=["delta_e<=0.1*baseline"], k=8)).evaluate().outcome
    command = Script.of(outcome.plan, outcome.other_model)
    explaining = command.explaining("p22").text()
    printed = shell(f"{command.text()} --format json > a.json; {explaining} --format json").stdout
    results = json.loads((folder / "a.json").read_text())["results"]
    assert [result["metrics"] for result in results] == [
        result.metrics for result in outcome.evaluation.results
    ]
    assert json.loads(printed)["provider"] == explain_provider(outcome, "p22").to_dict()["provider"]


@in_event_loop
async def test_each_market_is_held_to_its_own_range_and_the_dial_opens_it():
    tables = {"attributes": "origins.csv", "by": ["origin"], "targets": "market_targets.csv"}
    settings = AppSettings(tables=PROVIDERS | tables | {"slice": ["market"]})
    async with started("market_scores.csv", settings=settings) as tui:
        await tui.sees("↓ groups")
        await tui.press("r")
        await tui.sees("3 of 3 slices are on target (2 of 3 before)")
        await tui.sees("≥ 28.10%")
        await tui.press(*["left"] * 6)
        await tui.sees("2 of 3 slices are on target")
        # Britain started 5.47 points short, and the dial closes 40% of that.
        assert tui.view.outcome.result.metrics["slice_delta_e"] == pytest.approx(0.6 * 0.0547, abs=0.001)
