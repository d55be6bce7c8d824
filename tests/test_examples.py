import json

import pytest
import yaml

from tests.conftest import ROOT

GATE = "--providers providers.csv --max-delta-e 0.01"
JOB = yaml.safe_load((ROOT / "examples" / "fairness.yml").read_text())["jobs"]["exposure"]
SCRIPTS = {step["name"]: step["run"] for step in JOB["steps"] if "run" in step}


def test_the_lists_fail_the_gate_and_the_reranked_scores_pass_it(examples, cli):
    failed = cli(f"evaluate lists.csv {GATE}")
    assert failed.returncode == 1
    assert "female receives" in failed.stdout
    assert "its target of 30.00%" in failed.stdout

    assert cli("rerank scores.csv --providers providers.csv -o fair.csv").returncode == 0
    assert cli(f"evaluate fair.csv {GATE}").returncode == 0


def test_the_ratings_split_into_the_example_splits(examples, cli):
    cli("prepare ratings.csv --providers providers.csv -o data.npz")
    exported = cli("export data.npz --table test").stdout
    assert sorted(exported.splitlines()) == sorted((examples / "test.csv").read_text().splitlines())


@pytest.mark.parametrize("library", ["implicit", "lightfm", "cornac"])
def test_candidates_from_another_library_can_be_made_fair(library, examples, shell, cli):
    pytest.importorskip(library)
    assert shell(f"python '{ROOT}/examples/from_{library}.py' train.csv theirs.csv").returncode == 0

    assert cli("rerank theirs.csv --providers providers.csv -o fair.csv").returncode == 0
    result = cli(f"evaluate fair.csv {GATE} --train train.csv --test test.csv --format json")

    assert result.returncode == 0
    (measured,) = json.loads(result.stdout)["results"]
    assert measured["metrics"]["ndcg"] > 0.15  # ids that were mapped back wrongly score about 0.03
    assert not any("training interactions" in note for note in measured["notes"])


@pytest.mark.parametrize(
    ("value", "status", "printed"),
    [("", 2, "::error::Set the repository variable PROVFAIR"), ("a b.whl", 0, "[install][a b.whl]")],
)
def test_the_workflow_installs_what_its_variable_names_or_asks_for_it(value, status, printed, shell):
    result = shell(f'pip() {{ printf "[%s]" "$@"; }}\n{SCRIPTS["Install provfair"]}', PROVFAIR=value)
    assert result.returncode == status
    assert result.stdout.startswith(printed)


def test_the_workflows_gate_fails_the_job_and_writes_its_summary(examples, shell):
    result = shell(SCRIPTS["Gate on exposure"], **JOB["env"], GITHUB_STEP_SUMMARY="summary.md")

    assert result.returncode == 1
    assert "fails delta_e<=0.01" in result.stderr
    assert (examples / "summary.md").read_text().startswith("### ✗ Gate failed")
    assert (examples / "report.html").exists()


def test_a_policy_or_a_run_in_the_wrong_place_is_named(examples, cli):
    cli("rerank scores.csv --providers providers.csv --save-policy policy.json -o fair.npz")
    assert "is a policy" in cli("export policy.json").stderr
    assert "is a policy" in cli("evaluate lists.csv --providers policy.json").stderr
    assert "--table providers" in cli("evaluate lists.csv --providers fair.npz").stderr


def test_apply_reports_the_smaller_group_and_one_gap(examples, cli):
    cli("rerank scores.csv --providers providers.csv --save-policy policy.json -o fair.csv")
    said = cli("apply policy.json scores.csv -o served.csv").stderr
    assert "female: exposure" in said
    assert "past the bounds" not in said
