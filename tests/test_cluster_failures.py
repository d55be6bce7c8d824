"""A Dask cluster that is slow to stop, loses its processes, or lacks provfair. All of it is on loopback."""

import json
import subprocess
import sys
import time
from concurrent.futures import wait
from contextlib import ExitStack

import pytest

import provfair
from provfair import ProvfairError
from provfair.runtime.executors import executor_for

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")

WITHOUT_PROVFAIR = "import sys; sys.modules['provfair'] = None"
OLD_PROVFAIR = "import provfair; provfair.__version__ = '0.0.1'"


@pytest.fixture
def start(tmp_path):
    """Starts a scheduler and one worker as a user would, each after some Python. Gives both processes too."""
    address_file = tmp_path / "scheduler.json"
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def process(role, code, *options):
        program = f"{code}\nfrom distributed.cli.dask_{role} import main\nmain()"
        arguments = [sys.executable, "-c", program, *common, "--scheduler-file", address_file, *options]
        started = stack.enter_context(subprocess.Popen(arguments, cwd=tmp_path))
        stack.callback(started.kill)
        return started

    def cluster(scheduler="", worker=""):
        processes = (
            process("scheduler", scheduler, "--port", "0"),
            process("worker", worker, "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path),
        )
        while not (address_file.exists() and address_file.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        return json.loads(address_file.read_text())["address"], *processes

    with ExitStack() as stack:
        yield cluster


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ({"scheduler": WITHOUT_PROVFAIR}, "The scheduler at .* cannot import provfair"),
        ({"worker": WITHOUT_PROVFAIR}, "The worker at .* cannot import provfair"),
        ({"worker": OLD_PROVFAIR}, "The worker at .* has provfair 0.0.1"),
    ],
)
def test_a_cluster_without_this_version_of_provfair_is_refused(setup, message, start):
    address, *_ = start(**setup)
    with pytest.raises(ProvfairError, match=message):
        provfair.sweep(provfair.synth(users=100, items=50), cluster=address, resume=False)


@pytest.mark.parametrize(("lost", "message"), [(0, "Lost the connection"), (1, "lost its last worker")])
def test_losing_the_scheduler_or_the_last_worker_is_an_error_and_not_a_wait(
    lost, message, start, monkeypatch
):
    monkeypatch.setattr("provfair.runtime.executors._SECONDS_FOR_A_REPLACEMENT", 1)
    address, *processes = start()

    def work(executor):
        task = executor.submit(time.sleep, 600)
        processes[lost].kill()
        assert wait([task], timeout=120).done
        task.result()

    with pytest.raises(ProvfairError, match=message), executor_for(address, 1) as executor:
        work(executor)


def test_a_local_worker_that_does_not_stop_is_killed(shell, tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, signal, psutil\n"
        "from provfair.runtime.executors import executor_for\n"
        "with executor_for('local', 1) as executor:\n"
        "    worker = psutil.Process(executor.submit(os.getpid).result())\n"
        "    worker.suspend()\n"
        "print(worker.is_running())\n"
    )
    result = shell("python script.py")
    assert (result.returncode, result.stdout, result.stderr) == (0, "False\n", "")


def test_a_local_cluster_admits_no_other_process(cluster, shell):
    connect = "import sys, distributed; distributed.Client(sys.argv[1], timeout=2); print('admitted')"
    assert cluster.scheduler_address.startswith("tls://127.0.0.1:")
    result = shell(f'python -c "{connect}" {cluster.scheduler_address.replace("tls", "tcp")}')
    assert (result.returncode, result.stdout) == (1, "")
