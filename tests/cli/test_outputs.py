"""Output arrives whole, or the exit status is 2, whatever it is redirected to."""

import gc
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import provfair
from provfair.data import run_file

PREPARE = "provfair prepare ratings.csv --providers providers.csv"
RERANK = "provfair rerank scores.csv --providers providers.csv"
EVALUATE = "provfair evaluate lists.csv --providers providers.csv"
PASSING, FAILING = f"{EVALUATE} --max-delta-e 0.25", f"{EVALUATE} --max-delta-e 0.01"


@pytest.mark.parametrize("command", [RERANK, PREPARE, f"{PASSING} --format json", "provfair rerank --help"])
def test_a_short_write_is_exit_2_when_python_is_unbuffered(command, examples, shell):
    result = shell(f"ulimit -f 1; {command} > out", PYTHONUNBUFFERED="1")
    assert (result.returncode, (examples / "out").stat().st_size) == (2, 1024)
    assert "File too large" in result.stderr


@pytest.mark.parametrize("command", [PASSING, FAILING, PREPARE, f"{RERANK} -o /dev/stdout"])
def test_a_closed_standard_output_is_refused_before_the_work(command, examples, shell):
    result = shell(f"{command} >&-")
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert line.endswith("it is not open for writing.")


@pytest.mark.parametrize(("command", "status"), [(PASSING, 0), (FAILING, 1)])
def test_closed_streams_that_are_not_needed_change_nothing(command, status, examples, shell):
    assert shell(f"{command} -o result.json <&- >&- 2>&-").returncode == status
    assert json.loads((examples / "result.json").read_text())["by"] == "gender"


def test_messages_for_a_closed_standard_error_stay_out_of_the_output(examples, shell):
    result = shell(f"{RERANK} -k 3 2>&-")
    lines = result.stdout.splitlines()
    assert (result.returncode, lines[0], len(lines)) == (0, "user,item,rank,score", 901)


@pytest.mark.parametrize(
    "command",
    [
        "provfair --version >&-",
        "provfair evaluate missing.csv 2>&-",
        "provfair evaluate missing.csv 2>/dev/full",
        f"{PASSING} -o /dev/stderr 2>&-",
        f"{PASSING} -o /dev/fd/9",
        f"{PASSING} --report /dev/full",
        f"{FAILING} >/dev/full",
        f"{RERANK} --save-boosts /dev/full",
    ],
)
def test_output_that_cannot_be_written_is_exit_2(command, examples, shell):
    result = shell(command)
    assert (result.returncode, result.stdout) == (2, "")
    assert "bug" not in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("command", "start"),
    [
        (f"{EVALUATE} --format json -o /dev/stdout >> log", "{"),
        (f"{EVALUATE} --format json -o /dev/stderr 2>> log", "{"),
        (f"{EVALUATE} -o link.json >> log", "{"),
        (f"exec 3>> log; {EVALUATE} --format json -o /proc/$$/fd/3; true", "{"),
        (f"{EVALUATE} --report /dev/fd/3 3>> log", "<!doctype html"),
        (f"{RERANK} --save-boosts /proc/self/fd/3 3>> log", "item,boost"),
    ],
)
def test_a_descriptor_is_appended_to_under_any_name(command, start, examples, shell):
    (examples / "log").write_text("earlier\n")
    (examples / "link.json").symlink_to("next")
    (examples / "next").symlink_to("/dev/stdout")
    assert shell(command.replace("providers.csv", "providers.csv -q")).returncode == 0
    assert (examples / "log").read_text().lower().startswith(f"earlier\n{start}")


def test_the_shell_writes_on_from_where_the_output_ended(examples, shell):
    shell(f"{{ echo before; {RERANK} -k 3 -o /dev/stdout; echo after; }} > log")
    lines = (examples / "log").read_text().splitlines()
    assert (lines[:2], lines[-1], len(lines)) == (["before", "user,item,rank,score"], "after", 903)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (f"{EVALUATE} --report kept >> kept", "Two outputs"),
        (f"{EVALUATE} --report -", "Two outputs"),
        (f"{RERANK} --save-boosts /dev/stdout", "Two outputs"),
        (f"{RERANK} --save-boosts - -o fair.csv", "/dev/stdout"),
        (f"{EVALUATE} -o /dev/stdin < kept", "not open for writing"),
        ("provfair evaluate kept -o /dev/stdout >> kept", "also an input"),
    ],
)
def test_an_output_that_would_spoil_another_or_an_input_is_refused(command, reason, examples, shell):
    (examples / "kept").write_text("earlier\n")
    result = shell(command)
    assert (result.returncode, result.stdout, (examples / "kept").read_text()) == (2, "", "earlier\n")
    assert reason in result.stderr


@pytest.mark.parametrize("redirection", [">> new.npz", "-o /dev/stdout >> new.npz"])
def test_a_run_is_whole_in_a_file_that_is_open_for_appending(redirection, examples, shell):
    assert shell(f"{PREPARE} {redirection}").returncode == 0
    with np.load(examples / "new.npz") as arrays:
        assert sum(len(arrays[f"{split}_items"]) for split in ("train", "validation", "test")) == 6000


def test_a_run_is_whole_in_a_pipe_that_claims_to_be_seekable():
    class Pipe(io.BytesIO):
        def seek(self, *_):
            return 0

    run = provfair.synth(users=50, items=40)
    run_file.write(run, pipe := Pipe())
    assert provfair.export(provfair.load(io.BytesIO(pipe.getvalue())), table="train").equals(
        provfair.export(run, table="train")
    )


def test_a_run_that_is_interrupted_between_two_arrays_does_not_open():
    class Pipe(io.BytesIO):
        def write(self, data):
            if bytes(data[:4]) == b"PK\x03\x04" and b"lists_offsets.npy" in data:
                raise KeyboardInterrupt
            return super().write(data)

    run = provfair.rerank(provfair.train(provfair.synth(users=200, items=100), backbone="popular"))
    with pytest.raises(KeyboardInterrupt):
        run_file.write(run, pipe := Pipe())
    gc.collect()
    with pytest.raises(provfair.InputError):
        provfair.load(io.BytesIO(pipe.getvalue()))


SIGNALLED_WHILE_WRITING = """
import os, pathlib, signal, sys
from provfair_cli.main import main

def after_a_signal(function):
    def call(*arguments, **options):
        signal.raise_signal(int(os.environ["STOP"]))
        return function(*arguments, **options)
    return call

os.fsync, pathlib.Path.unlink = after_a_signal(os.fsync), after_a_signal(pathlib.Path.unlink)
main()
"""


@pytest.mark.parametrize(
    ("stop", "inherited", "status", "left"),
    [
        (signal.SIGHUP, signal.SIG_DFL, 2, []),
        (signal.SIGTERM, signal.SIG_DFL, 2, []),
        (signal.SIGHUP, signal.SIG_IGN, 0, ["out.npz"]),
    ],
    ids=["hangup", "terminate", "nohup"],
)
def test_a_signal_during_a_write_and_again_during_the_cleanup(stop, inherited, status, left, tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", SIGNALLED_WHILE_WRITING, "synth", "--users", "50", "-o", "out.npz"],
        cwd=tmp_path,
        env=os.environ | {"STOP": str(stop.value)},
        preexec_fn=lambda: signal.signal(stop, inherited),
    )
    assert (result.returncode, [path.name for path in tmp_path.iterdir()]) == (status, left)


def test_an_unexpected_end_of_file_is_not_called_an_interrupt(cli, monkeypatch):
    def fail(*_):
        raise EOFError("Ran out of input")

    monkeypatch.setattr(run_file, "write", fail)
    result = cli("synth --users 50 -o out.npz")
    assert result.returncode == 2
    assert "EOFError: Ran out of input" in result.stderr
