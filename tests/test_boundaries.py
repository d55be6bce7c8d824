"""Which code may import what."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import ROOT

HEAVY = {
    "cornac",
    "distributed",
    "implicit",
    "lightfm",
    "matplotlib",
    "numba",
    "polars",
    "pulp",
    "scipy.sparse",
}
HEAVY |= {"sklearn", "textual", "torch"}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").partition(".")[0]


def package_of(path):
    return ".".join(path.relative_to(ROOT).parts[:-1])


def packages_used_by(path):
    """Imports inside functions count too, and so does `import_module` with a package's name."""
    yield from re.findall(r'import_module\(f"(provfair[\w.]*)\.\{', path.read_text())
    for node in ast.walk(ast.parse(path.read_text())):
        prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            parts = (prefix + alias.name).split(".")
            while parts and not ROOT.joinpath(*parts, "__init__.py").exists():
                parts.pop()
            if parts and alias.name != "__version__":
                yield ".".join(parts)


def test_imports_between_packages_run_one_way():
    used = {}
    for path in (path for top in ("provfair", "provfair_cli") for path in (ROOT / top).rglob("*.py")):
        # A package's __init__ may import its own subpackages, as a registry does.
        is_init = path.name == "__init__.py" and package_of(path) != "provfair"
        package = package_of(path)
        others = {name for name in packages_used_by(path) if not (is_init and name.startswith(package))}
        used.setdefault(package, set()).update(others - {package})
    assert {"provfair.core", "provfair.io.tables", "provfair_cli.tui"} <= used.keys()
    assert "provfair_cli.commands" in used["provfair_cli"]
    graphlib.TopologicalSorter(used).prepare()  # raises on a cycle, and names it


def loaded_by(*arguments):
    code = "import sys, provfair_cli.main as m; m.run(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    return set(result.stderr.split())


def test_the_library_knows_no_interface():
    used = {name for path in (ROOT / "provfair").rglob("*.py") for name in imports_of(path)}
    assert "numpy" in used
    assert not used & {"click", "rich", "textual", "provfair_cli"}


def test_the_library_never_imports_its_own_top_level():
    nodes = (
        node for path in (ROOT / "provfair").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))
    )
    assert "provfair" not in {
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    }


def test_only_the_tui_imports_textual():
    paths = [path for path in (ROOT / "provfair_cli").rglob("*.py") if "textual" in set(imports_of(path))]
    assert {path.relative_to(ROOT).parts[1] for path in paths} == {"tui"}


def test_the_top_level_help_does_not_even_load_numpy():
    assert not loaded_by("--help") & {"numpy", "rich"}


def test_evaluate_loads_only_what_its_output_needs():
    data = ROOT / "examples" / "data"
    arguments = [data / "lists.csv", "--providers", data / "providers.csv", "--config=none", "--format=json"]
    unneeded = {"jinja2", "matplotlib", "provfair.pipeline", "provfair.rerankers", "rich", "textual"}
    unneeded |= {"provfair.backbones", "scipy"}
    assert not loaded_by("evaluate", *arguments) & unneeded


@pytest.mark.parametrize("command", ["train", "rerank", "evaluate", "apply", "prepare", "sweep", "tui"])
def test_reading_the_declarations_loads_no_heavy_library(command):
    loaded = loaded_by(command, "--help")
    assert f"provfair_cli.commands.{command}" in loaded
    assert not loaded & HEAVY


def test_serving_works_with_numpy_as_the_only_package(tmp_path):
    """As after `pip install --no-deps`. Without `site`, the linked folders are all that can be imported."""
    numpy = Path(np.__file__).parent
    for folder in (ROOT / "provfair", numpy, *numpy.parent.glob("numpy.libs")):
        (tmp_path / folder.name).symlink_to(folder)
    code = """if True:
        import importlib.util, sys
        from provfair.serving import Policy, lines
        assert importlib.util.find_spec("polars") is None
        policy = Policy.load(sys.argv[1])
        policy.add_item("new", ["p0"])
        print(*policy.rerank(["new"], [1.0]), len(list(lines.summary(policy.status()))) > 0)
        policy.save("saved.json")"""
    command = [sys.executable, "-S", "-E", "-c", code, ROOT / "tests" / "serving" / "format-1.json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("new True\n", "")


def test_apply_answers_json_lines_without_a_heavy_library(tmp_path):
    (requests := tmp_path / "requests.jsonl").write_text('{"items": ["i1"], "scores": [1]}\n')
    loaded = loaded_by("apply", ROOT / "tests" / "serving" / "format-1.json", requests, "--config=none")
    assert "provfair.serving" in loaded
    assert not loaded & {*HEAVY, "rich", "scipy"}
