import csv
import io
import json
from xml.etree import ElementTree

import pytest

import provfair
from provfair_cli.main import run


@pytest.fixture
def sweep(tmp_path, monkeypatch, capsys, prepared, trained):
    """Runs the command in this process, beside a prepared and a trained run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    (tmp_path / ".git").mkdir()
    prepared.save("my data.npz")
    trained.save("trained.npz")

    def call(*arguments, status=0):
        assert run(["sweep", *arguments]) == status
        return capsys.readouterr()

    return call


def assert_reproduced(shell, output):
    result = json.loads(output.out)
    done = shell(f"{result['command']} --format json")
    assert done.returncode == 0, done.stderr
    measured = json.loads(done.stdout)["results"][-1]["metrics"]
    reported = result["points"][result["chosen"]]["test"]
    shared = [name for name in measured if reported[name] is not None]
    if "--baseline" in result["command"] or "rerank" not in result["command"]:  # not their own plain lists
        shared = [name for name in shared if name not in ("rbo", "lists_mostly_changed")]
    assert {"delta_e", "coverage"} <= set(shared)
    assert [measured[name] for name in shared] == [reported[name] for name in shared]
    return result["command"]


def test_the_pipeline_gives_the_metrics_and_passes_whatever_is_configured(sweep, shell, tmp_path):
    (tmp_path / "provfair.toml").write_text("[train]\nseed = 7\n")
    vary = ["upsample.strategy=none,real", "train.epochs=2", "train.lambda=0.3", "rerank.tolerance=0.01"]
    gate = ["--max-delta-e", "0.02", "--require", "coverage_minority>baseline", "--target", "minority=0.35"]
    output = sweep("my data.npz", *(f"--vary={v}" for v in vary), *gate, "-k", "5", "--format", "json")
    assert "--config none" in assert_reproduced(shell, output)


def test_the_pipeline_of_a_setting_that_skips_a_stage_of_the_input(sweep, shell, prepared):
    provfair.upsample(prepared).save("more.npz")
    vary = ["--vary=upsample.strategy=none", "--vary=train.backbone=popular"]
    output = sweep("more.npz", *vary, "--require", "ndcg>=baseline", "--format", "json")
    command = assert_reproduced(shell, output)
    assert command.startswith("provfair synth")
    assert "upsample" not in command


def test_the_pipeline_for_a_table_with_awkward_names(sweep, shell, tmp_path, trained):
    provfair.export(trained, table="candidates").write_csv(tmp_path / "-it's.csv")
    labels = ["$a_$ <b>", "[red]x", "-1"]
    rows = [f"{item},{labels[place % 3]}" for place, item in enumerate(trained.catalog.items)]
    (tmp_path / "p.csv").write_text("\n".join(["item,$kind_$ <i>", *rows]))
    options = ["--providers", "p.csv", "--merge=-1=[red]x", "--group", labels[0], "--max-delta-e", "0.002"]
    output = sweep(
        *options, "--vary=tolerance=0,0.5", "--format", "json", "--plot", "plot.svg", "--", "-it's.csv"
    )
    assert json.loads(output.out)["objective"] == "score_kept"
    assert_reproduced(shell, output)
    assert "by $kind_$ <i>" in "".join(ElementTree.parse("plot.svg").getroot().itertext())


def test_the_table_and_plot_fit_80_columns(sweep, tmp_path):
    out = sweep("trained.npz", "--max-delta-e", "0.01", "--plot", "plot.png", "--all").out
    table, _, rest = out.partition("● is on the Pareto front")
    assert max(map(len, table.splitlines())) <= 80
    assert table.count("✓ best") == table.count("Test NDCG") == 1
    assert table.count("◆") == 2
    assert rest.splitlines()[-1].startswith("provfair rerank trained.npz")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_no_passing_setting_is_status_1(sweep):
    output = sweep(
        "trained.npz", "--vary=rerank.method=none", "--max-delta-e=1e-4", "--format=csv", "-q", status=1
    )
    assert output.err == "sweep: No setting meets delta_e<=0.0001.\n"
    (row,) = csv.DictReader(io.StringIO(output.out))
    assert (row["rerank.method"], row["passed"], row["on_front"]) == ("none", "false", "true")
    assert float(row["test_delta_e"]) > 1e-4


def test_a_bad_plot_ending_is_refused(sweep, calls):
    assert ".svg or .png" in sweep("my data.npz", "--plot", "plot.jpg", status=2).err
    assert not calls


def test_seeds_add_a_table_of_deviations(sweep, trained):
    lines = sweep("trained.npz", "--vary", "train.lambda=0,0.3", "--seeds", "2").out.splitlines()
    point = provfair.sweep(trained, vary=["train.lambda=0"], seeds=2).points[0]
    start = next(place for place, line in enumerate(lines) if line.startswith("Standard deviation"))
    gap, ndcg = (point.deviations[metric] for metric in ("delta_e", "ndcg"))
    assert lines[start + 1].split()[:4] == ["1", f"{100 * gap:.2f}", "pp", f"{ndcg:.4f}"]


def test_a_wrong_ending_is_refused_before_any_setting_is_tried(examples, cli, calls):
    result = cli("sweep scores.csv --providers providers.csv -o sweep.html")
    assert (result.returncode, calls) == (2, [])
    assert "what its ending says" in result.stderr


def test_lists_that_evaluate_would_not_judge_do_not_pass(examples, cli):
    rows = (examples / "scores.csv").read_text().splitlines()[:51]
    (examples / "thin.csv").write_text("\n".join([*rows, *(f"z{user},-1,0" for user in range(7))]))
    result = cli("sweep thin.csv --providers providers.csv --max-delta-e 0.1 --vary tolerance=0.1,0.5")
    assert result.returncode == 2
    assert "7 of its 9 lists are empty" in result.stderr
