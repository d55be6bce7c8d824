"""By default a command fits one screen, standard error included, and the rest is a flag away."""

import re
import textwrap
from types import SimpleNamespace

import polars as pl
import pytest

from provfair.evaluation.result import Difference
from provfair.pages.evaluation import change
from provfair_cli.main import COMMANDS
from tests.conftest import ROOT

TABLES = "--providers providers.csv --train train.csv --test test.csv"
TWO = f"{TABLES} --providers places.csv --by gender --by continent"
GATE = "--max-delta-e 0.01 --require 'ndcg>=0.98*baseline'"


@pytest.fixture
def screen(examples, cli, monkeypatch):
    """Runs a command at 80 columns, beside a second provider table and re-ranked lists."""
    monkeypatch.setenv("COLUMNS", "80")
    items = pl.read_csv(examples / "providers.csv")["item"]
    places = {
        "continent": [f"continent {n % 6}" for n in range(200)],
        "country": [f"c{n % 83}" for n in range(200)],
    }
    pl.DataFrame({"item": items, **places}).write_csv(examples / "places.csv")
    cli("rerank scores.csv --providers providers.csv -o fair.csv")
    return cli


def height(result):
    return sum(len(textwrap.wrap(line, 80)) or 1 for line in (result.stderr + result.stdout).splitlines())


@pytest.mark.parametrize(
    "command",
    [
        f"evaluate fair.csv --baseline lists.csv {TABLES} {GATE}",
        f"evaluate fair.csv --baseline lists.csv {TWO} {GATE}",
        "evaluate lists.csv --providers places.csv --by country --require 'exposure_ratio>=0.8'",
        "evaluate log.csv --providers providers.csv --slice market --slice surface --over day "
        "--max-delta-e 0.03",
        f"evaluate lists.csv scores.csv fair.csv {TWO} --max-delta-e 0.01",
        "explain scores.csv --providers providers.csv --providers places.csv --by gender --by continent",
        "sweep scores.csv --providers providers.csv --max-delta-e 0.01 --no-resume",
        f"rerank scores.csv {TWO} --tolerance 0.01 --provider-cap 9% --max-per-provider 3 -o out.csv",
    ],
)
@pytest.mark.slow
def test_it_fits_35_lines_with_one_for_each_file(screen, command):
    result = screen(command)
    assert result.returncode in (0, 1), result.stderr
    assert height(result) <= 35
    for name in set(re.findall(r"\w+\.csv", command)) - {"out.csv"}:
        assert len(re.findall(rf"^\w+: {name}: ", result.stderr, re.MULTILINE)) == 1
    assert max(map(len, result.stderr.splitlines())) <= 80


def test_a_whole_pipe_fits_35_lines(examples, cli, shell):
    stages = ["prepare ratings.csv --providers providers.csv", "upsample 0.npz", "train 1.npz --backbone svd"]
    said = [cli(f"{stage} -o {n}.npz").stderr for n, stage in enumerate([*stages, "rerank 2.npz"])]

    result = shell("provfair evaluate --max-delta-e 0.01 < 3.npz")

    result.stderr += re.sub(r".*Saved the run.*\n", "", "".join(said))
    assert "Gate passed" in result.stdout
    assert height(result) <= 35


def test_many_systems_get_a_row_each_and_those_that_fail_stay(screen, examples):
    files = {f"fair{n}": "fair.csv" for n in range(30)} | {"plain": "lists.csv"}
    frames = [pl.read_csv(examples / file).with_columns(model=pl.lit(name)) for name, file in files.items()]
    pl.concat(frames).write_csv(examples / "all.csv")
    command = "evaluate all.csv --compare model --providers providers.csv --max-delta-e 0.01"

    result = screen(command)

    assert height(result) <= 35
    assert re.search(r"^✗ plain +10\.14% +19\.86 pp \*", result.stdout, re.MULTILINE)
    assert "fair29" not in result.stdout
    assert "fair29" in screen(f"{command} --all").stdout


def test_a_rules_metric_is_always_shown_and_all_shows_the_rest(screen):
    command = f"evaluate fair.csv --baseline lists.csv {TABLES}"
    assert "Novelty" not in screen(command).stdout
    assert "Novelty" in screen(f"{command} --require 'novelty>=1'").stdout
    assert "Novelty" in screen(f"{command} --all").stdout
    assert "Novelty" in screen(f"{command} --format markdown").stdout


def test_every_rule_that_fails_is_given_with_its_value(screen):
    rules = ["delta_e<=0.01", "ndcg>=0.9", "recall>=0.9", "map>=0.9", "users>=301"]
    shown = screen(f"evaluate lists.csv {TABLES} " + " ".join(f"--require '{rule}'" for rule in rules)).stdout
    assert re.findall(r"fails (\S+): value", shown) == rules
    assert "delta_e<=0.01: value 19.86 pp, threshold 1.00 pp." in shown


def test_verbose_and_quiet_change_only_standard_error(screen):
    command = f"evaluate fair.csv --baseline lists.csv {TWO} {GATE}"
    plain, verbose, quiet = (screen(f"{command} {flag}") for flag in ("", "--verbose", "--quiet"))
    assert plain.stdout == verbose.stdout == quiet.stdout
    assert ["Items in both" in result.stderr for result in (plain, verbose)] == [False, True]
    assert "contradict" in screen(f"{command} -v -q").stderr


def test_epochs_are_logged_only_when_asked_for(cli):
    cli("synth --users 100 --items 150 -o data.npz")
    plain, verbose = (cli(f"train data.npz --epochs 2 -o trained.npz {flag}").stderr for flag in ("", "-v"))
    assert ["train: epoch 2" in output for output in (plain, verbose)] == [False, True]


def test_notes_and_rows_left_out_stay_visible(screen, examples):
    rows = (examples / "lists.csv").read_text().splitlines()
    (examples / "short.csv").write_text("\n".join([*rows[:-3], rows[1]]))
    result = screen(f"evaluate short.csv --baseline lists.csv {TWO} {GATE}")
    assert "1 left out" in result.stderr
    assert "short.csv: 1 list had fewer than 10 items." in result.stdout


def test_rerank_says_what_was_achieved_at_what_cost_and_who_pays(screen):
    said = screen(f"rerank scores.csv {TABLES} --provider-cap 9% -o out.csv").stderr
    assert "female: exposure 10.14% → 30.00%, target 30.00%" in said.replace("29.99%", "30.00%")
    assert "--provider-cap 9%: all 40 providers meet it" in said
    cost, bound = re.search(r"score fell ([\d.]+)%\. It must fall at least ([\d.]+)%", said).groups()
    assert 0 < float(bound) <= float(cost)
    assert "items replaced" in said
    assert "heavy users" in said


@pytest.mark.parametrize(
    ("metric", "value", "ends", "shown"),
    [
        ("delta_e", -0.02, (-0.021, -0.019), "-2.00 pp ±0.10 *"),
        ("delta_e", -0.002, (-0.01, -0.001), "-0.20 pp [-1.00, -0.10] *"),
        ("delta_e", -0.002, (-0.01, -0.00002), "-0.200 pp [-1.000, -0.002] *"),
        ("ndcg", -0.00052, (-0.00101, -0.00003), "-0.00052 ±0.00049 *"),
        ("ndcg", -0.00048, (-0.00097, 0.00001), "-0.0005 ±0.0005"),
    ],
)
def test_a_mark_never_contradicts_its_interval(metric, value, ends, shown):
    result = SimpleNamespace(differences={metric: Difference(value, ends)})
    assert str(change(result, metric)) == shown


@pytest.mark.parametrize(
    "name", [name for name in COMMANDS if name not in ("inspect", "export", "tui", "synth", "upsample")]
)
def test_long_help_leads_with_the_common_options(cli, name):
    assert re.search(r"^\S.*:$", cli(f"{name} --help").stdout, re.MULTILINE)[0] == "Common options:"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_in_sixty_lines_and_help_all_has_every_option(cli, name):
    brief, whole = (cli(f"{name} {flag}").stdout for flag in ("--help", "--help-all"))
    assert len(brief.splitlines()) <= 60
    assert "--config" in whole
    assert brief == whole or f"provfair {name} --help-all" in brief


def test_markdown_starts_with_the_failed_rule_and_folds_the_rest(cli, monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "data")
    rules = "--max-delta-e 0.25 --require 'ndcg>=0.9'"
    page = cli(
        f"evaluate lists.csv --providers providers.csv --test test.csv {rules} --format markdown"
    ).stdout
    shown, _, folded = page.partition("<details>")
    assert shown.startswith(r"### ✗ Gate failed: ndcg\>=0.9 (")
    assert "| Metric |" in folded
    assert "| Metric |" not in shown
    assert folded.endswith("</details>\n")


def test_a_label_can_be_typed_as_the_terminal_shows_it(cli, tmp_path):
    (tmp_path / "lists.csv").write_text("user,item,rank\nu1,a,1\nu2,a,1\nu3,b,1\n")
    (tmp_path / "providers.csv").write_text("item,kind\na,x\nb,y\x1bz\n")
    result = cli(r"evaluate lists.csv --providers providers.csv -k 1 --target 'y\x1bz=0.25'")
    assert re.search(r"y\\x1bz +25.00% +33.33%", result.stdout), result.stdout + result.stderr
