import asyncio
import os
import pty
import sys
import threading
from functools import wraps

import pytest

import provfair
from provfair.backbones import BACKBONES
from provfair.core.options import parameters
from provfair.pipeline.plan import STAGES
from provfair_cli.main import run
from provfair_cli.tui import runner
from provfair_cli.tui.app import ProvfairApp, StartScreen
from provfair_cli.tui.dials import Dial
from provfair_cli.tui.forms import Field
from provfair_cli.tui.plan import Pipeline
from provfair_cli.tui.workbench import AppSettings
from tests.tui.driver import LARGE, in_event_loop, started

pytestmark = pytest.mark.slow


@in_event_loop
async def test_forms_show_mistakes_at_the_field_and_changes_run_only_what_is_stale():
    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        model = tui.view.pipeline.cache.results["train"]
        await tui.fill("4", tolerance="much")
        await tui.press("enter")
        assert "✗ “Tolerance” takes a number" in tui.text
        tui.app.focused.value = "0.02"
        await tui.press("ctrl+s")
        assert "Press r to run rerank, evaluate. These results are out of date." in tui.text
        await tui.press("r")
        assert tui.numbers("ΔE exposure")[1] == pytest.approx(2, abs=0.1)
        assert tui.view.pipeline.cache.results["train"] is model

        await tui.fill("4", target="nobody=0.1")
        await tui.press("enter")
        assert "✗ rerank: “Target” names 'nobody'" in tui.text
        await tui.press("4")
        assert tui.app.screen.query_one("#field-target ErrorLine").display

        await tui.press("escape")
        await tui.fill("4", target="", method="far", group="minority")
        await tui.press("enter")
        assert "“Method: far” takes no “Only this group”" in tui.text
        await tui.press("4")
        assert tui.app.screen.query_one("#field-group ErrorLine").display

        await tui.press("escape")
        await tui.fill("3", backbone="wmf")
        names = [field.parameter.name for field in tui.app.screen.query(Field)]
        assert names == [p.name for p in (*parameters(provfair.train), *parameters(BACKBONES["wmf"]))]


@in_event_loop
async def test_escape_does_not_wait_for_work_that_reports_nothing(monkeypatch):
    release, finished, train = threading.Event(), threading.Event(), provfair.train

    @wraps(train)
    def stuck(run, progress, **options):
        release.wait()
        try:
            return train(run, **options)
        finally:
            finished.set()

    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        shown, model = tui.numbers("ΔE exposure"), tui.view.pipeline.cache.results["train"]
        monkeypatch.setitem(STAGES, "train", stuck)
        try:
            await tui.fill("3", seed="1")
            await tui.pilot.press("enter")
            await tui.pilot.pause()
            assert "Esc cancels" in tui.text
            await tui.pilot.press("escape")
            await tui.pilot.pause()
            assert "Cancelled" in tui.text
        finally:
            release.set()
        await asyncio.to_thread(finished.wait)
        await tui.settle()
        assert tui.numbers("ΔE exposure") == shown
        assert tui.view.pipeline.cache.results["train"] is model


@in_event_loop
async def test_keys_that_arrive_during_a_turn_become_one_turn(monkeypatch):
    release, shares, turned = threading.Event(), [], Dial.turned

    def slow(dial, pipeline, share, progress):
        shares.append(share)
        release.wait()
        return turned(dial, pipeline, share, progress)

    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        await tui.settle()
        monkeypatch.setattr(Dial, "turned", slow)
        monkeypatch.setattr(runner, "_SECONDS_TO_FINISH", None)
        try:
            await tui.pilot.press(*["left"] * 4)
        finally:
            release.set()
        await tui.settle()
        dial = tui.view.dial
        assert shares == [dial.stepped(dial.home, -1), dial.stepped(dial.home, -4)]


@in_event_loop
async def test_a_slow_turn_is_dropped_when_the_dial_moves_on(monkeypatch):
    release, turned, steps = threading.Event(), Dial.turned, []

    def first_is_stuck(dial, pipeline, share, progress):
        steps.append(progress)
        if len(steps) == 1:
            release.wait()
        return turned(dial, pipeline, share, progress)

    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        monkeypatch.setattr(Dial, "turned", first_is_stuck)
        monkeypatch.setattr(runner, "_SECONDS_TO_FINISH", 0)
        try:
            await tui.pilot.press("left")
            assert "re-ranking…" in tui.text
            await tui.pilot.press("left")
            await tui.app.workers.wait_for_complete()
        finally:
            release.set()
        assert steps[0].is_abandoned
        assert tui.view.setting == pytest.approx(tui.view.dial.stepped(0.2, -2))


@in_event_loop
async def test_saving_and_quitting_ask_first(folder):
    (folder / "lists.csv").write_text("mine")
    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        await tui.press("q")
        await tui.sees("not saved")
        await tui.press("enter", "s", "enter")
        await tui.sees("lists.csv exists")
        await tui.press("enter")
        assert (folder / "lists.csv").read_text() == "mine"

        await tui.press("down", "down", "enter")
        await tui.sees("run.npz is also an input")
        await tui.enter("fair.npz")
        await tui.sees("Saved the run")
        assert provfair.evaluate("fair.npz").metrics == tui.view.outcome.evaluation.metrics

        await tui.press("s", "down", "down", "down", "enter")
        await tui.sees("Saved the report")
        assert "minority" in (folder / "report.html").read_text()
        await tui.press("s", "enter")
        await tui.sees("lists.csv exists")
        await tui.press("y")
        await tui.sees("Saved the lists")
        assert (folder / "lists.csv").read_text().startswith("user,item,rank,score\n")
        await tui.press("q")
        assert tui.app.return_code == 0


@in_event_loop
async def test_a_failed_save_asks_for_a_name_again(monkeypatch):
    def full(*arguments, **options):
        raise OSError("No space left on device")

    async with started("run.npz") as tui:
        await tui.sees("ΔE exposure")
        monkeypatch.setattr(provfair, "export", full)
        await tui.press("s", "enter")
        await tui.sees("No space left on device")
        assert "Save the lists as" in tui.text


@in_event_loop
async def test_bad_files_are_messages(folder):
    (folder / "cut.npz").write_bytes((folder / "run.npz").read_bytes()[:999])
    (folder / "empty.csv").touch()
    (folder / "paper.pdf").write_text("%PDF-1.7")
    async with started() as tui:
        for name, message in {"cut": "✗ cut.npz", "empty": "is empty", "gone": "Cannot read gone"}.items():
            await tui.press("o")
            await tui.enter(name)
            await tui.sees(message)
        await tui.press("o")
        await tui.enter("paper")
        await tui.sees("is a PDF")
        await tui.press("r")
        await tui.sees("Fix this first")


@in_event_loop
async def test_lists_that_cannot_be_reranked_are_still_measured_and_their_text_stays_text(folder):
    odd, tag = "[red]\x1b[2J", "[/b]"
    rows = [f"{tag}{user},{odd}{item},{1 / (item + 2)}" for user in range(3) for item in (1, 2)]
    (folder / "[bold].csv").write_text("\n".join(["user,item,score", *rows]))
    labels = [f"{odd}{item},{tag}p{item},{tag if item < 3 else odd}" for item in (1, 2, 3, 4)]
    (folder / "groups.csv").write_text("\n".join(["item,provider,group", *labels]))
    async with started("[bold].csv", LARGE, AppSettings(tables={"providers": "groups.csv"})) as tui:
        await tui.sees("↓ groups")
        assert r"[red]\x1b[2J1" in tui.text
        await tui.press("right")
        await tui.sees("scores, to re-rank")
        await tui.press("r")
        await tui.sees("ΔE exposure")
        await tui.settle()
        assert tui.numbers("ΔE exposure")[0] == 50
        assert "5 evaluate  ✓ done" in tui.text
        assert "✗ rerank: No user has more than 10 candidates" in tui.text
        assert f"User {tag}0" in tui.text
        await tui.press("t", "g", "left")
        for view in tui.app.workbench.views.names:
            await tui.show(view)
            assert "\x1b" not in tui.text
            assert "[bold].csv" in tui.text
            assert r"[red]\x1b[2J" in tui.text


@in_event_loop
async def test_a_table_with_no_groups_is_measured_for_accuracy(trained):
    for table in ("lists", "test"):
        provfair.export(trained, table=table).write_csv(f"{table}.csv")
    async with started("lists.csv", LARGE, AppSettings(tables={"test": "test.csv"})) as tui:
        await tui.sees("↓ rank")
        await tui.press("r")
        await tui.sees("NDCG")
        assert tui.numbers("NDCG") == pytest.approx([provfair.evaluate(trained).metrics["ndcg"]], abs=0.00005)
        items = {
            item for table in ("lists", "test") for item in provfair.export(trained, table=table)["item"]
        }
        assert f"200 users, {len(items)} items" in tui.text
        await tui.fill("2", max_delta_e="0.1")
        await tui.press("enter")
        assert "Press 1 for “Provider table”" in " ".join(tui.text.split())
        await tui.press("1")
        assert tui.app.screen.query_one("#field-providers ErrorLine").display


def test_without_a_terminal_it_is_exit_2(capsys):
    assert run(["tui"]) == 2
    assert "needs a terminal" in capsys.readouterr().err


@pytest.fixture
def at_terminal(monkeypatch):
    """Runs the command on a pseudo-terminal, and gives its status and what it said."""
    monkeypatch.setattr(sys, "setswitchinterval", lambda seconds: None)
    monkeypatch.setattr(os, "_exit", lambda status: None)

    def command(*arguments):
        screen, device = pty.openpty()
        with open(device, "w") as terminal, monkeypatch.context() as patch:  # noqa: PTH123
            for stream in ("stdin", "stdout", "stderr"):
                patch.setattr(sys, stream, terminal)
            status = run(["tui", *arguments])
            print(flush=True)  # noqa: T201 (so that there is always something to read)
            said = os.read(screen, 4096).decode()
        os.close(screen)
        return status, said

    return command


def test_forms_start_from_the_configuration_file(folder, monkeypatch, at_terminal):
    given = []
    monkeypatch.setattr(ProvfairApp, "run", lambda app: given.append(app._settings))
    (folder / "provfair.toml").write_text("[prepare]\nmin-rating = 3\n[evaluate]\nmax-delta-e = 0.01\n")
    at_terminal("--header", "no")
    (settings,) = given
    assert settings.table_options()["interactions"] == {"min_rating": 3, "header": "no"}
    plan = settings.applied(Pipeline.of_run("run.npz")).plan
    assert settings.command(plan).text().endswith("| provfair evaluate --max-delta-e 0.01 --config none")

    (folder / "provfair.toml").write_text("[rerank]\ntolerance = 7\n")
    status, said = at_terminal()
    assert (status, len(given)) == (2, 1)
    assert "--tolerance takes" in said


def test_a_crash_is_exit_2(monkeypatch, at_terminal):
    def crash(self):
        raise ZeroDivisionError

    start = ProvfairApp.run
    monkeypatch.setattr(ProvfairApp, "run", lambda app: start(app, headless=True))
    monkeypatch.setattr(StartScreen, "compose", crash)
    status, said = at_terminal()
    assert status == 2
    assert "ZeroDivisionError" in said
