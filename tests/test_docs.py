"""The manual's commands and snippets work, and its generated pages are current."""

import re
import shlex
import shutil
import subprocess

import click
import polars as pl
import pytest

from provfair.metrics.registry import METRICS
from provfair_cli.main import COMMANDS, cli
from scripts.make_reference import reference_files
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The others name files that stand for the reader's own, so their commands are only parsed.
RUNNABLE = ["balance", "choosing", "ci", "monitoring", "python", "run-format", "serving"]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def run_in_order(page, examples, shell):
    """Run a page's blocks, and check that each `console` block shows only lines that are printed."""
    for language, code in blocks(page, "sh", "console", "python"):
        if language == "python":
            (examples / "snippet.py").write_text(code)
        for session in re.split(r"^\$ ", code, flags=re.MULTILINE)[1:] if language == "console" else ():
            command, *shown = session.replace("\\\n", "").splitlines()
            result = shell(f"exec 2>&1; {command}")
            assert result.returncode == ("✗" in session and "exit 1" not in shown), result.stdout
            printed = {line.rstrip() for line in result.stdout.splitlines()}
            assert {line.rstrip() for line in shown} - {"…", ""} <= printed
        if language != "console" and "make " not in code:
            result = shell("python snippet.py" if language == "python" else f"set -eo pipefail\n{code}")
            assert result.returncode == 0, result.stderr
            for printed_list in re.findall(r"^# (\[.*\])$", code, re.MULTILINE):
                assert printed_list in result.stdout


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/slices.md", "docs/experiments.md"])
def test_the_output_shown_is_real(page, examples, shell):
    run_in_order(ROOT / page, examples, shell)


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_pages_snippets_run_on_the_example_data(name, examples, shell):
    page = ROOT / "docs" / f"{name}.md"
    commands, program = ("".join(code for _, code in blocks(page, language)) for language in ("sh", "python"))
    (examples / "snippets.py").write_text(program)

    result = shell(f"set -eo pipefail\n{commands}\npython snippets.py")

    assert result.returncode == 0, result.stderr
    assert result.stdout or result.stderr


# What each recipe hands to provfair.
RESHAPED = {
    "matrix.txt": [
        (u, i, r)
        for i, pair in enumerate(["50", "04", "00", "30", "02", "10"])
        for u, r in enumerate(map(int, pair))
    ],
    "behaviors.tsv": [
        *((1, "U1", place + 1, f"i00{place + 1}", click) for place, click in enumerate([0, 1, 0])),
        (2, "U1", 1, "i004", 1),
        (2, "U1", 2, "i001", 0),
    ],
    "pages.csv": [("r1", f"i00{position}", position) for position in (1, 2, 3, 4)],
    "sources.csv": [
        ("r1", "app", 1, "i001"),
        ("r1", "app", 2, "i002"),
        ("r2", "web", 1, "i003"),
        ("r2", "web", 2, "i004"),
    ],
    "features.csv": [("i001", "DE", "female"), ("i002", "FR", "male")],
    "shares.csv": [("i001", 0.25, 0.75), ("i002", None, 1.0)],
    "clicked.csv": [("r2", "i004")],
    "payloads.csv": [("u1", {"results": [{"sku": "i002", "score": 0.4}, {"sku": "i001", "score": 0.9}]})],
}


def test_each_recipe_reshapes_its_table_and_provfair_reads_it(examples, shell):
    page = ROOT / "docs" / "reshaping.md"
    samples, recipes = (blocks(page, language) for language in ("text", "sh"))
    for (name, expected), (_, sample), (_, recipe) in zip(RESHAPED.items(), samples, recipes, strict=True):
        (examples / name).write_text(sample)
        result = shell("set -eo pipefail\n" + recipe.replace("| provfair", "| tee reshaped | provfair"))
        assert result.returncode == 0, result.stderr
        read = pl.read_ndjson if name == "payloads.csv" else pl.read_csv
        assert sorted(read(examples / "reshaped").rows()) == sorted(expected)


def test_the_demo_ends_with_the_bad_market_and_a_report(examples, shell):
    result = shell(f"sh '{ROOT}/examples/demo.sh'")
    assert result.returncode == 0, result.stderr
    assert re.findall("Gate (passed|failed)", result.stdout) == ["failed", "passed", "failed"]
    assert "market=de" in result.stdout
    assert (examples / "report.html").exists()


def test_the_pipeline_with_two_attributes_runs_on_files_shaped_like_movielens(examples, shell):
    (commands,) = (code for _, code in blocks(ROOT / "docs" / "groups.md", "sh"))
    providers = pl.read_csv(examples / "providers.csv")
    providers.columns = ["movie_id", "director_id", "gender"]
    providers.drop("gender").write_csv(examples / "movie_directors.csv")
    providers.drop("movie_id").unique().write_csv(examples / "directors.csv")
    continents = pl.Series(["Asia", "Europe", "Asia|Europe", "Africa"] * 50)
    providers.select("movie_id", continent=continents).write_csv(examples / "movie_country_continent.csv")

    result = shell(f"set -eo pipefail\nsed '1d; s/,/::/g' ratings.csv > ratings.dat\n{commands}")

    assert result.returncode == 0, result.stderr
    assert "Gate passed" in result.stdout
    assert "Africa" in result.stdout


def test_the_options_file_in_the_manual_works(examples, cli):
    ((_, options),) = blocks(ROOT / "docs" / "ci.md", "toml")
    (examples / "provfair.toml").write_text(options)
    assert cli("rerank scores.csv -o fair.csv").returncode == 0
    assert [cli(f"evaluate {lists}").returncode for lists in ("lists.csv", "fair.csv")] == [1, 0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_options_that_exist_and_every_link_leads_somewhere(page):
    for _, code in blocks(page, "sh", "console"):
        for name, arguments in re.findall(
            r"(?:^|\$ |\| *)provfair (\w+)([^|#\n]*)", code.replace("\\\n", " "), re.M
        ):
            command = cli.get_command(click.Context(cli), name)
            assert command.make_context(name, shlex.split(arguments.partition(" > ")[0]))
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page_and_the_manual_every_metric():
    readme, metrics = (ROOT / "README.md").read_text(), (ROOT / "docs" / "metrics.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name}" not in readme] == []
    assert [name for name in METRICS if f"`{name}`" not in metrics] == []


def test_the_sites_index_lists_every_page():
    index = ROOT / "docs" / "index.md"
    pages = set(index.parent.glob("*.md")) - {index}
    assert [page.name for page in pages if f"({page.name})" not in index.read_text()] == []


def test_the_generated_pages_are_current():
    files = reference_files()
    assert len(files) == len(COMMANDS) + 2
    stale = [path for path, content in files.items() if (ROOT / path).read_text() != content]
    assert stale == [], "run `make reference`"


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_a_man_page_shows_examples_that_can_be_pasted():
    command = ["groff", "-man", "-ww", "-Tutf8", "-P-cbu", str(ROOT / "man" / "provfair-evaluate.1")]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--require 'ndcg>=0.98*baseline'" in result.stdout
    assert result.stderr == ""


def test_the_shell_completes_options_and_their_values(shell):
    words = {"COMP_WORDS": "provfair rerank --method fa", "COMP_CWORD": "3"}
    result = shell("provfair", _PROVFAIR_COMPLETE="bash_complete", **words)
    assert result.stdout.split() == ["plain,far", "plain,fa-ir", "plain,fair-rec"]
