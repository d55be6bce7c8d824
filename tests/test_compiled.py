import shutil
import sys

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def test_kernels_run_where_no_cache_can_be_written(tmp_path, shell):
    """Files stand where the cache folders would go, which stops even the superuser."""
    (tmp_path / "mine.py").write_text(
        "from provfair.runtime.jit import kernel\n"
        "@kernel\ndef double(x):\n    return 2 * x\nprint(double(21))\n"
    )
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))

    result = shell(f"'{sys.executable}' mine.py", **blocked)

    assert (result.stdout, result.stderr) == ("42\n", "")


PROGRAM = """
from provfair.outer import outer
print(outer(1), "cached" if outer._compiled.stats.cache_hits else "compiled")
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package, with a kernel whose helper is in another file."""
    package = tmp_path / "provfair"
    shutil.copytree(ROOT / "provfair", package, ignore=shutil.ignore_patterns("__pycache__"))
    head = "from provfair.runtime.jit import kernel\n"
    (package / "inner.py").write_text(f"{head}@kernel\ndef inner(x):\n    return x + 10\n")
    (package / "outer.py").write_text(
        f"{head}from provfair.inner import inner\n@kernel\ndef outer(x):\n    return 2 * inner(x)\n"
    )
    (tmp_path / "program.py").write_text(PROGRAM)
    return package


@pytest.fixture
def call(install, shell, tmp_path):
    def run(before=""):
        result = shell(f"{before} python -B program.py", NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert result.stderr == ""
        return result.stdout.strip()

    return run


def upgrade(install):
    helper = install / "inner.py"
    helper.write_text(helper.read_text().replace("10", "20"))


def test_an_upgrade_that_changes_only_a_helper_runs_the_new_code(install, call):
    assert call() == "22 compiled"
    (install / "outer.py").touch()  # as installing the same version again does
    assert call() == "22 cached"
    upgrade(install)
    assert call() == "42 compiled"


def test_a_full_disk_neither_fails_a_kernel_nor_brings_old_code_back(install, call):
    assert call() == "22 compiled"
    upgrade(install)
    assert call("ulimit -f 4;") == "42 compiled"  # room for the index, but not for the code
    assert call() == "42 compiled"


@pytest.mark.parametrize(("ending", "kept"), [("nbi", 0), ("nbi", 40), ("nbc", 0)])
def test_a_damaged_cache_is_compiled_again_and_repaired(ending, kept, call, tmp_path):
    call()
    files = list((tmp_path / "cache").rglob(f"*.{ending}"))
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[:kept])
    assert [call(), call()] == ["22 compiled", "22 cached"]
