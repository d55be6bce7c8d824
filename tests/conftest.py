import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

from provfair.core import errors, spelling
from provfair_cli import main

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("PROVFAIR_DATA", ROOT.parent / "shared" / "data"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Property tests are slow, and so are those that start processes or read real data."""
    for item in items:
        is_property = is_hypothesis_test(getattr(item, "function", None))
        if is_property or {"shell", "cluster", "data"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def errors_in_shell_spelling(request, monkeypatch):
    """Tests of the library match options as the manual spells them. test_spelling.py covers Python's way."""
    is_interface = "cli" in request.fixturenames or "tui" in request.path.parts[-3:]
    if not is_interface and request.path.name != "test_spelling.py":
        monkeypatch.setattr(errors, "in_python", spelling.in_shell)


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which may not be redistributed."""
    if not DATA.is_dir():
        pytest.skip("no real data: set PROVFAIR_DATA")
    return DATA.resolve()


@pytest.fixture(scope="session")
def vectors():
    """Reads the cases of one file in tests/vectors, which holds other implementations' outputs."""
    return lambda name: json.loads((ROOT / "tests" / "vectors" / f"{name}.json").read_text())


@pytest.fixture
def shell(tmp_path):
    """Runs a command line in a real shell, in the test's own folder."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(command, cwd=tmp_path, **environment):
        return subprocess.run(
            ["bash", "-c", command],
            cwd=cwd,
            env=os.environ | {"PATH": path, "COLUMNS": "120"} | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def examples(tmp_path):
    """The test's own folder, with a copy of the example tables in it."""
    shutil.copytree(ROOT / "examples" / "data", tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def cli(tmp_path, monkeypatch, capsysbinary):
    """Runs one command line in this process, in the test's own folder. Quicker than `shell`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")

    def run(line):
        status = main.run(shlex.split(line))
        out, err = (stream.decode(errors="replace") for stream in capsysbinary.readouterr())
        return subprocess.CompletedProcess(line, status, out, err)

    return run


@pytest.fixture
def cluster():
    """A Dask scheduler and two worker processes on loopback. `scheduler_address` is for --cluster."""
    pytest.importorskip("distributed")
    from provfair.runtime.executors import local_cluster

    with local_cluster(2) as started:
        yield started
