import json
import os
import socket
import sys

import pytest

import provfair
from provfair import OptionError, ProvfairError
from provfair.runtime.executors import executor_for

pytestmark = pytest.mark.slow

VARY = ["upsample.strategy=none,real", "train.epochs=2", "train.factors=8", "rerank.tolerance=0,0.01,0.02"]


@pytest.fixture(scope="module")
def local(prepared):
    return json.loads(json.dumps(provfair.sweep(prepared, vary=VARY, resume=False).to_dict()))


@pytest.mark.parametrize("where", ["jobs=2", "cluster='local'"])
def test_a_script_with_no_main_guard_gets_the_numbers_of_one_job(prepared, local, shell, tmp_path, where):
    prepared.save(tmp_path / "data.npz")
    (tmp_path / "script.py").write_text(
        "import json, provfair\n"
        f"print(json.dumps(provfair.sweep(provfair.load('data.npz'), vary={VARY}, {where}).to_dict()))\n"
    )
    done = shell("python script.py")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == local


def test_a_cluster_gives_the_local_numbers_though_a_worker_is_stopped(prepared, local, cluster):
    import psutil

    us = psutil.Process()
    sockets = [each for process in (us, *us.children(recursive=True)) for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert provfair.sweep(prepared, vary=VARY, cluster=cluster.scheduler_address).to_dict() == local

    stopped = []

    def stop_a_busy_worker(update):
        busy = [worker for worker in list(cluster.scheduler.workers.values()) if worker.processing]
        if update.done and busy and not stopped:
            stopped.extend(n.pid for n in cluster.workers.values() if n.worker_address == busy[0].address)
            psutil.Process(stopped[0]).kill()

    result = provfair.sweep(
        prepared, vary=VARY, cluster=cluster.scheduler_address, progress=stop_a_busy_worker
    )
    assert stopped
    assert result.to_dict() == local


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_that_does_not_answer(monkeypatch, listens):
    pytest.importorskip("distributed")
    monkeypatch.setattr("provfair.runtime.executors._SECONDS_TO_ANSWER", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with (
            pytest.raises(OptionError, match=f"No Dask scheduler answers at '{address}'"),
            executor_for(address, 1),
        ):
            pass


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(OptionError, match=r"pip install \"\.\[cluster\]\""), executor_for("local", 1):
        pass


def test_a_worker_that_dies_is_a_clear_error():
    with pytest.raises(ProvfairError) as caught, executor_for(None, 2) as executor:
        executor.submit(os._exit, 1).result()
    assert "Lower --jobs" in caught.value.shell_message
