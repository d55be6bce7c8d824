"""What a person reads on a screen of 80 by 24, and what the command line accepts."""

import shutil

import pytest

import provfair
from provfair_cli.tui.view import AppError, Failure
from provfair_cli.tui.widgets import Plot
from provfair_cli.tui.workbench import AppSettings
from tests.conftest import ROOT
from tests.tui.driver import in_event_loop, started

pytestmark = pytest.mark.slow

PROVIDERS = {"providers": "providers.csv"}


@pytest.fixture(autouse=True)
def _examples(folder):
    shutil.copytree(ROOT / "examples" / "data", folder, dirs_exist_ok=True)


@in_event_loop
async def test_a_small_group_fills_the_axis_and_the_cost_is_a_percentage():
    aim = {"target": "female=0.15"}
    settings = AppSettings(tables=PROVIDERS, configured={"rerank": aim, "evaluate": aim})
    async with started("scores.csv", settings=settings) as tui:
        await tui.sees("↓ groups")
        await tui.press("r")
        await tui.sees("█▶")
        before, after, large, _ = (line for line in tui.text.splitlines() if "%  █" in line)
        assert after.count("█") - before.count("█") >= 8  # from 10% to 15%, on an axis to 15% or 20%
        assert "█▶" in large

        (kept,) = tui.numbers("Score kept")
        assert 99 < kept < 100
        await tui.show("compare")
        await tui.sees("ΔE exposure          Score kept")
        assert tui.numbers("● balance")[-1] == kept


@in_event_loop
async def test_the_frontier_spans_the_interval_and_a_long_error_shows_whole(trained):
    low, high = provfair.evaluate(trained).results[0].intervals["ndcg"]
    async with started("run.npz") as tui:
        await tui.sees("rerank")
        await tui.press("r")
        await tui.show("trade-off")
        bottom, top = tui.app.screen.query_one("#trade-off").query_one(Plot)._heights
        assert bottom < low < high < top

        tui.app.workbench.runner.update(failure=Failure("rerank", AppError("word " * 160 + "The end.")))
        await tui.sees("The end.")


@in_event_loop
async def test_the_trend_is_that_of_the_named_group():
    settings = AppSettings(
        tables=PROVIDERS | {"slice": ["market"]}, configured={"evaluate": {"group": "male"}}
    )
    async with started("log.csv", settings=settings) as tui:
        await tui.sees("↓ groups")
        await tui.press("r")
        await tui.show("slices")
        for _ in range(4):
            await tui.sees("Exposure of male in")
            await tui.press("down")


@in_event_loop
async def test_a_test_table_gives_accuracy(cli):
    assert "needs a terminal" in cli("tui scores.csv --train train.csv --test test.csv").stderr
    tables = PROVIDERS | {"test": "test.csv"}
    expected = provfair.evaluate("lists.csv", **tables).results[0].metrics["ndcg"]
    async with started("lists.csv", settings=AppSettings(tables=tables)) as tui:
        await tui.sees("↓ groups")
        await tui.press("r")
        await tui.sees("NDCG")
        assert tui.numbers("NDCG")[0] == round(expected, 4)
