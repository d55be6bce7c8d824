import json
import shutil

import openpyxl
import polars as pl
import pytest

import provfair
from provfair.serving import Policy
from provfair_cli.tui.plan import DEMO
from provfair_cli.tui.workbench import AppSettings
from tests.conftest import ROOT
from tests.tui.driver import LARGE, SMALL, in_event_loop, started

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples" / "data"


def figures(evaluation, metric):
    """As the screen has them: ΔE in percentage points."""
    scale = 100 if metric == "delta_e" else 1
    before, after = (scale * result.metrics[metric] for result in evaluation.results)
    return pytest.approx([before, after, after - before], abs=scale * 0.00005)


@in_event_loop
async def test_one_key_leads_to_a_before_and_after_table(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setitem(DEMO, "users", 400)
    model = provfair.train(provfair.synth(**DEMO))
    expected = provfair.evaluate(provfair.rerank(model))
    async with started() as tui:
        await tui.press("enter")
        await tui.sees("ΔE exposure")
        assert tui.numbers("ΔE exposure") == figures(expected, "delta_e")
        assert tui.numbers("NDCG")[0] == round(expected.metrics["ndcg"], 4)
        assert "minority rose from" in tui.text.splitlines()[4]
        await tui.settle()
        await tui.show("training")
        last = model.stage("train").facts["history"][-1]
        shown = tui.numbers(f"{last['epoch']:>5}     ")
        assert shown == pytest.approx(
            [last["loss"], last["validation_ndcg"], round(100 * last["delta_e"], 2)], abs=0.00005
        )


@in_event_loop
async def test_from_tables_to_saved_lists(folder):
    ratings = pl.read_csv(EXAMPLES / "ratings.csv")
    ratings.rename({"user": "who"}).write_csv("ratings.csv")
    providers = pl.read_csv(EXAMPLES / "providers.csv")
    providers.select("item", "provider").write_csv("links.csv")
    providers.select("provider", "gender").drop_nulls().unique().write_csv("people.csv")
    async with started() as tui:
        await tui.press("o", *"rat", "enter")
        await tui.sees("no column for the user")
        await tui.press("down", "right")
        await tui.sees("↓ user")
        await tui.press("p", *"li", "enter")
        await tui.sees("press a")
        await tui.press("a", *"peo", "enter")
        await tui.sees("↓ groups")
        await tui.press("w")
        await tui.sees("Press r to run data, train, rerank, evaluate")
        await tui.fill("3", backbone="popular")
        await tui.press("enter")
        await tui.sees("• unsaved")
        await tui.press("s")
        await tui.enter("fair")
        await tui.sees("Saved the lists as fair.csv")
        assert "unsaved" not in tui.text
        await tui.press("s", "down", "enter")
        await tui.sees("Saved the policy as policy.json")
        assert "Saved the lists" not in tui.text

    data = provfair.prepare(ratings, providers="links.csv", attributes="people.csv")
    expected = provfair.export(
        provfair.rerank(provfair.train(data, backbone="popular"), save_policy="expected.json")
    )
    assert (folder / "policy.json").read_text() == (folder / "expected.json").read_text()
    assert Policy.load("policy.json").status()["cost"] == "relative"
    assert pl.read_csv(folder / "fair.csv").drop("score").rows() == expected.drop("score").rows()


@in_event_loop
async def test_the_shown_command_gives_the_same_metrics(folder, shell):
    scores, providers = "it's $HOME; scores.csv", "the providers.csv"
    shutil.copy(EXAMPLES / "scores.csv", scores)
    shutil.copy(EXAMPLES / "providers.csv", providers)
    (folder / "provfair.toml").write_text("[rerank]\ntolerance = 0.1\n")
    settings = AppSettings(
        tables={"providers": providers, "test": str(EXAMPLES / "test.csv")},
        configured={"rerank": {"tolerance": 0.1}},
        skips_config=True,
    )
    async with started(scores, LARGE, settings) as tui:
        await tui.sees("↓ groups")
        await tui.press("r")
        await tui.sees("balance tolerance=0.1")
        await tui.fill("4", tolerance="")
        await tui.press("enter")
        await tui.fill("5", require="ndcg>=0.5*baseline 'delta_e <= 0.001'")
        await tui.press("enter")
        await tui.press("left", "left")
        assert "✗ The recommendations fail 1 of the 2 checks." in tui.text
        shown, metrics = tui.numbers("ΔE exposure"), tui.view.outcome.evaluation.metrics
        await tui.press("c", "y")
        command = tui.app.clipboard
        assert "--config none" in tui.text

    done = shell(f"{command} --format json")
    before, after = (result["metrics"] for result in json.loads(done.stdout)["results"])
    assert (done.returncode, after) == (1, metrics)
    assert shown[:2] == pytest.approx([100 * before["delta_e"], 100 * after["delta_e"]], abs=0.005)


@in_event_loop
async def test_everything_follows_the_dial(trained):
    async with started("run.npz", LARGE) as tui:
        await tui.sees("ΔE exposure")
        await tui.press("shift+left", "right")
        share = tui.view.setting
        run = provfair.rerank(trained, target={"minority": share})
        expected = provfair.evaluate(run, target="default")
        assert share < 0.2
        assert tui.numbers("ΔE exposure")[:3] == figures(expected, "delta_e")
        await tui.press("slash")
        await tui.enter("divers")
        assert tui.numbers("Diversity")[:3] == figures(expected, "diversity")

        await tui.show("user")
        await tui.press("slash")
        await tui.enter("u007")
        lists = provfair.export(run).filter(user="u007")["item"]
        rows = tui.text.partition("after")[2].splitlines()[1:11]
        assert all(
            f"{n} {item}" in row[30:] for n, (item, row) in enumerate(zip(lists, rows, strict=True), 1)
        )

        await tui.show("trade-off")
        now = [round(100 * expected.metrics["delta_e"], 2), expected.metrics["ndcg"]]
        assert tui.numbers("│ ● ")[1:] == pytest.approx(now, abs=0.00005)

        await tui.show("compare")
        assert "… │" not in tui.text
        row = tui.numbers("● dial: ")[1:]
        await tui.press("down", "enter")
        assert row[:2] == pytest.approx(
            [now[0], 100 * expected.results[1].differences["delta_e"].value], abs=0.005
        )
        assert tui.view.setting == pytest.approx(0.2)

        await tui.press("d", "shift+right")
        floored = provfair.evaluate(provfair.rerank(trained, provider_floor="minority=0.2x"))
        assert "Dial: floor for each provider in minority" in tui.text
        assert "Its providers shown" in tui.text
        assert tui.view.outcome.evaluation.metrics == floored.metrics


@in_event_loop
async def test_providers_sort(trained):
    before, after = (r.provider_exposure for r in provfair.evaluate(provfair.rerank(trained)).results)
    ids = trained.catalog.providers.ids

    def first():
        return tui.text.partition("Change")[2].splitlines()[1].split()[2]

    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        await tui.press(*["tab"] * 5)
        best = (after - before).argmax()
        assert first() == ids[best]
        assert tui.numbers(ids[best])[:2] == pytest.approx(
            [100 * before[best], 100 * after[best]], abs=0.0005
        )
        await tui.press("v")
        assert first() == ids[(after - before).argmin()]
        await tui.press("b")
        assert first() == min(ids)
        await tui.pilot.click("ProviderPanel", offset=(44, 1))
        assert first() == ids[before.argmax()]
        await tui.pilot.click("DialPanel", offset=(1, 1))
        await tui.settle()
        assert tui.view.setting == pytest.approx(tui.view.dial.stops[0])


@in_event_loop
async def test_the_stage_cards_shrink_with_the_terminal():
    async with started("run.npz", LARGE) as tui:
        await tui.sees("5 evaluate  ✓ done")
        await tui.pilot.resize_terminal(*SMALL)
        await tui.sees("5 evaluate ✓")
        assert "…" not in tui.text.splitlines()[1]


@in_event_loop
async def test_the_palette_and_the_help_come_from_the_keys():
    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        await tui.press("left")
        commands = {command.title: command for command in tui.app.get_system_commands(tui.app.screen)}
        await commands["Return the dial to the target, or to no floor"].callback()
        await tui.settle()
        assert tui.view.setting == pytest.approx(0.2)
        await tui.press("question_mark")
        assert "g         Switch the dial to the next group" in tui.text


@in_event_loop
async def test_the_kind_is_guessed_once_a_workbooks_sheet_is_chosen():
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("model")
    for row in (["user", "item", "score"], ["u", "a", 0.31], ["u", "b", 0.27]):
        sheet.append(row)
    book.save("book.xlsx")
    async with started("book.xlsx") as tui:
        await tui.sees("has the sheets")
        await tui.fill("m", sheet="model")
        await tui.press("enter")
        await tui.sees("↓ score")


@in_event_loop
async def test_a_folder_of_parts_opens_as_one_table(folder):
    (folder / "served").mkdir()
    for number, part in enumerate(pl.read_csv(EXAMPLES / "lists.csv").iter_slices(1_000)):
        part.write_csv(folder / f"served/part-{number}.csv")
    async with started() as tui:
        await tui.press("o")
        await tui.type("served/")
        await tui.type(str(folder / "served"))
        assert tui.app.focused.value == str(folder / "served")
        await tui.press("ctrl+o")
        await tui.sees("3,000 rows")
