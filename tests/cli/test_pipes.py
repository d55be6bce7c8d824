"""Real processes, joined by real pipes."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import provfair

PREPARE = "provfair prepare ratings.csv --providers providers.csv"
REST = "provfair train --backbone popular | provfair rerank | provfair evaluate --max-delta-e 0.01"


def at_a_terminal(arguments, folder, **environment):
    """What a command shows on a screen."""
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "provfair_cli", *arguments.split()],
        cwd=folder,
        env=os.environ | {"TERM": "xterm-256color", "COLUMNS": "100"} | environment,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
    )
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as output:  # noqa: PTH123
        try:
            while chunk := output.read(65536):
                shown += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    return process.wait(), shown.decode()


def test_the_pipe_gives_the_same_numbers_as_the_library(examples, shell):
    result = shell(f"{PREPARE} | {REST} --format json")

    run = provfair.prepare(examples / "ratings.csv", providers=examples / "providers.csv")
    expected = provfair.evaluate(provfair.rerank(provfair.train(run, backbone="popular")), max_delta_e=0.01)
    assert result.returncode == 0
    assert json.loads(result.stdout) == expected.to_dict()


def test_a_failing_first_stage_ends_in_exit_2_and_never_in_a_pass(examples, shell):
    result = shell(f"provfair prepare missing.csv | {REST}")
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("Error: Cannot read missing.csv")
    assert "Traceback" not in result.stderr


def test_a_run_that_is_cut_off_in_the_pipe_is_exit_2(examples, shell):
    result = shell(f"{PREPARE} -q | head -c 9000 | provfair evaluate --max-delta-e 0.01")
    assert result.returncode == 2
    assert "cut off" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_table_in_gives_a_table_out(examples, shell):
    result = shell("gzip -c scores.csv | provfair rerank --providers <(cat providers.csv) -k 3 -q")
    assert result.stdout.splitlines()[0] == "user,item,rank,score"
    assert (len(result.stdout.splitlines()), result.stderr) == (901, "")


@pytest.mark.parametrize(
    "command",
    ["evaluate lists.csv --providers providers.csv", "rerank scores.csv --providers providers.csv", "--help"],
)
def test_a_closed_pipe_is_quiet_and_never_exit_1(command, examples):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-m", "provfair_cli", *command.split()]
    result = subprocess.run(arguments, cwd=examples, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    assert "Exception" not in result.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_exit_2_with_the_cause(examples, shell):
    result = shell(f"{PREPARE} -q > /dev/full")
    assert result.returncode == 2
    assert "No space left" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("output", ["out.npz", "out.csv", "out.parquet"])
def test_a_write_that_runs_out_of_room_keeps_the_old_file(output, examples, shell, cli):
    command = f"rerank scores.csv --providers providers.csv -q -o {output}"
    cli(command)  # so that the kernels are cached before files are limited
    (examples / output).write_text("old")
    before = set(examples.iterdir())

    result = shell(f"ulimit -f 4; provfair {command}")

    assert result.returncode == 2
    assert f"Cannot write {output}" in result.stderr
    assert ((examples / output).read_text(), set(examples.iterdir())) == ("old", before)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_is_exit_2_and_leaves_nothing(stop, tmp_path):
    provfair.synth(users=3000, items=300).save(tmp_path / "data.npz")
    process = subprocess.Popen(
        [sys.executable, "-m", "provfair_cli", "train", "data.npz", "-o", "out.npz", "--verbose"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert "epoch 1" in process.stderr.readline()
    process.send_signal(stop)
    rest = process.communicate()[1]

    assert (process.returncode, rest.splitlines()[-1]) == (2, "Interrupted.")
    assert [path.name for path in tmp_path.iterdir()] == ["data.npz"]


def test_at_a_terminal_a_stage_shows_a_table_and_never_binary(examples):
    status, shown = at_a_terminal(
        "rerank scores.csv --providers providers.csv --format run", examples, NO_COLOR="1"
    )
    assert status == 0
    assert shown.index("Nothing will be saved") < shown.index("scores.csv") < shown.index("ΔE exposure")
    assert "before" in shown
    assert "\x1b[3" not in shown


def test_at_a_terminal_export_shows_the_first_rows_and_counts_all(tmp_path, cli):
    cli("synth --users 50 --items 100 --interactions 1000 -o data.npz")
    cli("train data.npz --backbone popular -o run.npz")
    status, shown = at_a_terminal("export run.npz", tmp_path)
    assert status == 0
    assert "500 rows of 4 columns in all" in shown


def test_at_a_terminal_no_input_is_an_error_and_not_a_wait(tmp_path):
    status, shown = at_a_terminal("evaluate", tmp_path)
    assert status == 2
    assert "There is no input" in shown


def test_named_files_are_read_when_standard_input_is_closed(examples, shell):
    done = shell("provfair evaluate lists.csv --providers providers.csv --format json <&-")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["by"] == "gender"
